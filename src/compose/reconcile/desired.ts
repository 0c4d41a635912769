// From the children that a hook returned to those that the engine is to write. Pure.

import { TrueupError, type Problem } from '../../base/errors.ts';
import type { DesiredChild } from '../../engine/resource/children/types.ts';
import { at, isMap } from '../../objects/data/values.ts';
import { isBuiltInGroup, joinApiVersion, refKey, refOf } from '../../objects/identity.ts';
import { isEmptySelector, selectorFlaw, unmetRequirement, type LabelSelector } from '../../objects/selectors.ts';
import type { KubeObject } from '../../objects/types.ts';
import { validateObject } from '../../objects/validate.ts';
import type { ChildRule, ControllerDefinition, ResolvedRule, UpdateMethod } from '../definition.ts';
import { UID_LABEL } from '../informers.ts';

export const DECORATOR_ANNOTATION = 'metacontroller.k8s.io/decorator-controller';

const UPDATES: Record<UpdateMethod, DesiredChild['update']> = {
  OnDelete: 'never',
  Recreate: 'recreate',
  RollingRecreate: 'recreate',
  InPlace: 'in-place',
  RollingInPlace: 'in-place',
};

export interface ManagedChild extends DesiredChild {
  readonly rule: ResolvedRule<ChildRule>;
}

/** A composite's. A decorator has none. */
export function selectorOf(
  { kind, generateSelector }: ControllerDefinition,
  parent: KubeObject,
): LabelSelector | undefined {
  if (kind === 'DecoratorController') return undefined;
  if (generateSelector) return { matchLabels: { [UID_LABEL]: parent.metadata.uid ?? '' } };
  const written = at(parent, 'spec.selector') ?? {};
  // A Service's and a ReplicationController's are bare labels.
  const isBare =
    isBuiltInGroup(refOf(parent).group) &&
    isMap(written) &&
    Object.values(written).every((value) => typeof value === 'string');
  const selector = isBare ? { matchLabels: written } : written;
  const flaw =
    selectorFlaw(selector) ?? (isEmptySelector(selector) ? 'is empty, and would claim every object' : undefined);
  if (flaw)
    throw new TrueupError({
      message: `spec.selector ${flaw}`,
      hint: "correct it, or set the controller's generateSelector",
    });
  return selector;
}

/** `strays` are children that could never be observed. Each may be a slip of the hook's, so none is deleted meanwhile. */
export function desiredChildren(
  definition: ControllerDefinition,
  rules: readonly ResolvedRule<ChildRule>[],
  parent: KubeObject,
  children: readonly KubeObject[],
): { desired: Map<string, ManagedChild>; unownable: Problem[] } {
  const selector = selectorOf(definition, parent);
  const home = parent.metadata.namespace;
  const desired = new Map<string, ManagedChild>();
  const unownable: Problem[] = [];
  for (const child of children) {
    const rule = rules.findLast(
      ({ resource }) => resource.kind === child.kind && joinApiVersion(resource) === child.apiVersion,
    );
    const object = withControllerMetadata(definition, parent, child, rule?.resource.namespaced ?? true);
    const ref = refOf(object);
    const stray = (message: string): number =>
      unownable.push({ object: ref, message: `is not created, since ${message}` });
    if (!rule) stray(`${child.kind} in ${child.apiVersion} is not among the controller's kinds of child`);
    else if (home && ref.namespace !== home) stray(`a parent can own nothing outside its namespace`);
    else if (rule.resource.namespaced && !ref.namespace) stray('it needs a namespace');
    else {
      const unmet = unmetRequirement(selector, object.metadata.labels);
      if (unmet)
        throw new TrueupError({ object: ref, message: `does not match its parent's selector, which needs ${unmet}` });
      const flaws = validateObject(object).map(({ message }) => ({ object: ref, message }));
      const key = refKey(ref);
      desired.set(key, {
        key,
        rule,
        resource: rule.resource,
        object,
        update: UPDATES[rule.method],
        problems: flaws.length > 0 ? flaws : undefined,
      });
    }
  }
  return { desired, unownable };
}

function withControllerMetadata(
  { kind, name, generateSelector }: ControllerDefinition,
  parent: KubeObject,
  child: KubeObject,
  isNamespaced: boolean,
): KubeObject {
  const metadata = { ...child.metadata };
  metadata.namespace = isNamespaced ? metadata.namespace || parent.metadata.namespace : undefined;
  if (metadata.namespace === undefined) delete metadata.namespace;
  if (kind === 'DecoratorController') metadata.annotations = { ...metadata.annotations, [DECORATOR_ANNOTATION]: name };
  else if (generateSelector) metadata.labels = { [UID_LABEL]: parent.metadata.uid ?? '', ...metadata.labels };
  return { ...child, metadata };
}
