// Readiness for custom kinds, written by users in CEL.

import { messageOf, TrueupError } from '../../base/errors.ts';
import { at, isMap, mapValues, stringAt } from '../data/values.ts';
import { kindKey, kindKeyOf, type GroupKind } from '../identity.ts';
import { hidingFieldsOf } from '../redact.ts';
import type { KubeObject } from '../types.ts';
import { SELECTED_NODE_ANNOTATION } from '../well-known.ts';
import { hasReadiness, readinessOf } from './readiness.ts';
import { failed, progressing, ready, suspended, type Readiness } from './state.ts';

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
  /** The StorageClasses whose claims get a volume only once a Pod uses them. */
  readonly lateBindingClasses: readonly string[];
  readonly covers: (kind: GroupKind) => boolean;
  hasRuleFor(kind: GroupKind): boolean;
  readinessOf(object: KubeObject): Readiness;
}

type Predicate = (object: KubeObject) => boolean | string;

export async function statusReaderFor(
  rules: readonly ReadinessRule[],
  lateBindingClasses: readonly string[] = [],
): Promise<StatusReader> {
  const compiled = new Map<string, (object: KubeObject) => Readiness>();
  for (const rule of rules) compiled.set(rule.kind, await compileRule(rule));
  const hasRuleFor = (kind: GroupKind): boolean => compiled.has(kindKey(kind)) || compiled.has(kind.kind);
  return {
    rules,
    lateBindingClasses,
    hasRuleFor,
    covers: (kind) => hasReadiness(kind) || hasRuleFor(kind),
    readinessOf(object) {
      const readiness = readinessOf(object, compiled.get(kindKeyOf(object)) ?? compiled.get(object.kind));
      if (readiness.state === 'progressing' && awaitsConsumer(object, lateBindingClasses))
        return suspended('it gets a volume once a Pod uses it');
      return readiness.message ? { ...readiness, message: hidingFieldsOf(object)(readiness.message) } : readiness;
    },
  };
}

/** The scheduler annotates a claim when it has chosen a node for its first Pod. */
function awaitsConsumer(object: KubeObject, lateBindingClasses: readonly string[]): boolean {
  return (
    kindKeyOf(object) === 'PersistentVolumeClaim' &&
    lateBindingClasses.includes(stringAt(object, 'spec.storageClassName') ?? '') &&
    !at(object, 'spec.volumeName') &&
    !object.metadata.annotations?.[SELECTED_NODE_ANNOTATION]
  );
}

async function compileRule(rule: ReadinessRule): Promise<(object: KubeObject) => Readiness> {
  const isReady = await compileCel(rule.ready);
  const hasFailed = rule.failed ? await compileCel(rule.failed) : undefined;
  return (object) => {
    if (hasFailed?.(object) === true) return failed(`${rule.failed} is true`);
    const verdict = isReady(object);
    return verdict === true ? ready() : progressing(`${rule.ready} is not true yet${verdict ? ` (${verdict})` : ''}`);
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
