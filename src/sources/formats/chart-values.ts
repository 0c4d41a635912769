// How parameters reach Helm.

import { jsonForYaml } from '../../objects/data/json.ts';
import { isMap } from '../../objects/data/values.ts';
import type { SourceContext } from '../context.ts';

export interface ChartValues {
  readonly args: readonly string[];
  /** For Helm's standard input, which unlike its arguments no other user can read. */
  readonly input: string;
}

export function chartValues({ params }: SourceContext): ChartValues {
  return {
    args: ['--values=-', ...largeIntegers(params, '').map((setting) => `--set=${setting}`)],
    // Helm 4 loses a last line with no line break, and so every value, if its length is a multiple of 4096.
    input: `${jsonForYaml(params)}\n`,
  };
}

/** Helm reads the numbers of a values file as floats, and would print a build number as 2.0261225e+07. */
function largeIntegers(value: unknown, path: string): string[] {
  if (typeof value === 'bigint' || Number.isSafeInteger(value))
    return Math.abs(Number(value)) >= 1e6 ? [`${path}=${String(value)}`] : [];
  if (Array.isArray(value)) return value.flatMap((item, index) => largeIntegers(item, `${path}[${index}]`));
  return Object.entries(isMap(value) ? value : {}).flatMap(([key, item]) =>
    largeIntegers(item, (path && `${path}.`) + key.replace(/[^\w-]/gu, '\\$&')),
  );
}
