// Readiness for custom kinds, written by users in CEL.

import { messageOf, TrueupError } from '../../base/errors.ts';
import { isMap, mapValues } from '../data/values.ts';
import { kindKey, kindKeyOf, type GroupKind } from '../identity.ts';
import type { KubeObject } from '../types.ts';
import {
  failed,
  hasReadiness,
  isOutdated,
  progressing,
  readinessOf,
  ready,
  syncErrorOf,
  type Readiness,
} from './readiness.ts';

/** The expressions see the object as `self`, and its `metadata`, `spec` and `status` by those names. */
export interface ReadinessRule {
  /** `KIND.GROUP`, or a bare `KIND` for any group. */
  readonly kind: string;
  readonly ready: string;
  /** When true, waiting stops early. */
  readonly failed?: string | undefined;
}

/** Computes readiness by the user's rule for a kind, or else by the built-in one. */
export interface StatusReader {
  readonly rules: readonly ReadinessRule[];
  covers(kind: GroupKind): boolean;
  hasRuleFor(kind: GroupKind): boolean;
  readinessOf(object: KubeObject): Readiness;
}

type Predicate = (object: KubeObject) => boolean | string;

export async function statusReaderFor(rules: readonly ReadinessRule[]): Promise<StatusReader> {
  const compiled = new Map<string, { rule: ReadinessRule; ready: Predicate; failed: Predicate | undefined }>();
  for (const rule of rules)
    compiled.set(rule.kind, {
      rule,
      ready: await compileCel(rule.ready),
      failed: rule.failed ? await compileCel(rule.failed) : undefined,
    });
  const hasRuleFor = (kind: GroupKind): boolean => compiled.has(kindKey(kind)) || compiled.has(kind.kind);
  return {
    rules,
    hasRuleFor,
    covers: (kind) => hasReadiness(kind) || hasRuleFor(kind),
    readinessOf(object) {
      const custom = compiled.get(kindKeyOf(object)) ?? compiled.get(object.kind);
      if (!custom || isOutdated(object) || syncErrorOf(object) || object.metadata.deletionTimestamp)
        return readinessOf(object);
      if (custom.failed?.(object) === true) return failed(`${custom.rule.failed} is true`);
      const verdict = custom.ready(object);
      if (verdict === true) return ready();
      return progressing(`${custom.rule.ready} is not true yet${verdict ? ` (${verdict})` : ''}`);
    },
  };
}

/** The predicate returns a message in place of a boolean if evaluation fails, as when the status is still missing. */
export async function compileCel(expression: string): Promise<Predicate> {
  const { Environment } = await import('@marcbachmann/cel-js');
  const environment = new Environment({ enableOptionalTypes: true, homogeneousAggregateLiterals: false });
  for (const name of ['self', 'metadata', 'spec', 'status']) environment.registerVariable(name, 'dyn');
  const summary = (error: unknown): string => messageOf(error).split('\n', 1)[0] ?? '';
  const { valid, error, type } = environment.check(expression);
  if (!valid) throw new TrueupError({ code: 'InvalidArgument', message: `is not valid CEL: ${summary(error)}` });
  if (type !== 'bool' && type !== 'dyn')
    throw new TrueupError({ code: 'InvalidArgument', message: `must be true or false, but gives a ${type}` });
  const evaluate = environment.parse(expression);
  return (object) => {
    const self = withIntegers(object) as KubeObject;
    const { metadata, spec, status } = self;
    try {
      const result: unknown = evaluate({ self, metadata, spec: spec ?? {}, status: status ?? {} });
      return typeof result === 'boolean' ? result : 'it does not give true or false';
    } catch (failure) {
      return summary(failure);
    }
  };
}

/** CEL takes a JavaScript number for a double, and will not subtract 1 from it. */
function withIntegers(value: unknown): unknown {
  if (Number.isInteger(value)) return BigInt(value as number);
  if (Array.isArray(value)) return value.map(withIntegers);
  return isMap(value) ? mapValues(value, withIntegers) : value;
}
