// How parameters reach Helm.

import { jsonForYaml } from '../../../objects/data/json.ts';
import { child, type Location } from '../../../objects/data/path.ts';
import type { JsonObject } from '../../../objects/data/values.ts';
import type { SourceContext } from '../../context.ts';
import { integersIn, integersOf } from '../../params.ts';

export interface ChartValues {
  readonly args: readonly string[];
  /** For Helm's standard input, which unlike its arguments no other user can read. */
  readonly input: string;
}

export function chartValues({ params }: SourceContext): ChartValues {
  return {
    args: ['--values=-', ...integerSettings(params).map((setting) => `--set=${setting}`)],
    // Helm 4 loses a last line with no line break, and so every value, if its length is a multiple of 4096.
    input: `${jsonForYaml(params)}\n`,
  };
}

/**
 * Helm reads the numbers of a values file as floats, and only its arguments can give an int64. That is for the integers
 * that were set as such, and for large ones, since it would print a build number as 2.0261225e+07.
 */
function integerSettings(params: JsonObject): string[] {
  const set = new Set(integersOf(params).map(helmKey));
  return integersIn(params).flatMap((path) => {
    const [key, value] = [helmKey(path), path.reduce<unknown>(child, params)];
    return set.has(key) || Math.abs(Number(value)) >= 1e6 ? `${key}=${String(value)}` : [];
  });
}

function helmKey(path: Location): string {
  const steps = path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${step.replace(/[^\w-]/gu, '\\$&')}`));
  return steps.join('').slice(1);
}
