// Checks the children that a hook returned, and gives them their namespace and the controller's label or annotation.

import { TrueupError, type ObjectRef, type Problem } from '../../base/errors.ts';
import type { Resource } from '../../kube/resource.ts';
import { at, isMap, type JsonObject } from '../../objects/data/values.ts';
import { isBuiltInGroup, joinApiVersion, refKey, refOf } from '../../objects/identity.ts';
import { isEmptySelector, selectorError, unmetRequirement, type LabelSelector } from '../../objects/selectors.ts';
import type { KubeObject } from '../../objects/types.ts';
import { validateObject } from '../../objects/validate.ts';
import type { ChildRule, ControllerDefinition, ResolvedRule, UpdateMethod } from '../definition.ts';
import type { HookResponse } from '../hooks/response.ts';
import { UID_LABEL } from '../informers.ts';

export const DECORATOR_ANNOTATION = 'metacontroller.k8s.io/decorator-controller';

export interface DesiredChild {
  readonly key: string;
  readonly ref: ObjectRef;
  readonly resource: Resource;
  readonly object: KubeObject;
  readonly rule: ResolvedRule<ChildRule>;
  /** Its rule's, but `OnDelete` while the child waits its turn in a rolling update. */
  readonly method: UpdateMethod;
  /** Why the child is invalid, if it is. It is not written then, but it is still wanted, and so is not deleted either. */
  readonly problems: readonly Problem[];
}

export interface DesiredChildren {
  readonly desired: ReadonlyMap<string, DesiredChild>;
  /**
   * Children that the parent could never observe. Each may be a misspelling of a child that exists, so while there are
   * any, no child is deleted.
   */
  readonly unownable: readonly Problem[];
}

/** The hook's response, with its children ready to be written. */
export interface SyncDecision extends HookResponse, DesiredChildren {
  /** The condition `Updated`, which only rolling updates have. */
  readonly updated?: JsonObject;
}

/** The selector of a composite's children. A decorator has none. */
export function selectorOf(
  { kind, generateSelector }: ControllerDefinition,
  parent: KubeObject,
): LabelSelector | undefined {
  if (kind === 'DecoratorController') return undefined;
  if (generateSelector) return { matchLabels: { [UID_LABEL]: parent.metadata.uid ?? '' } };
  const written = at(parent, 'spec.selector') ?? {};
  // The selector of a Service or a ReplicationController is a plain map of labels.
  const isBare =
    isBuiltInGroup(refOf(parent).group) &&
    isMap(written) &&
    Object.values(written).every((value) => typeof value === 'string');
  const selector = isBare ? { matchLabels: written } : written;
  const flaw =
    selectorError(selector) ?? (isEmptySelector(selector) ? 'is empty, and would claim every object' : undefined);
  if (flaw)
    throw new TrueupError({
      code: 'InvalidObject',
      message: `spec.selector ${flaw}`,
      hint: "correct the selector, or set the controller's generateSelector",
    });
  return selector;
}

export function desiredChildren(
  definition: ControllerDefinition,
  rules: readonly ResolvedRule<ChildRule>[],
  parent: KubeObject,
  children: readonly KubeObject[],
): DesiredChildren {
  const selector = selectorOf(definition, parent);
  const parentNamespace = parent.metadata.namespace;
  const desired = new Map<string, DesiredChild>();
  const unownable: Problem[] = [];
  for (const child of children) {
    const rule = rules.findLast(
      ({ resource }) => resource.kind === child.kind && joinApiVersion(resource) === child.apiVersion,
    );
    const object = withControllerMetadata(definition, parent, child, rule?.resource.namespaced ?? true);
    const ref = refOf(object);
    const refuse = (message: string): number =>
      unownable.push({ code: 'InvalidHookResponse', object: ref, message: `is not created, since ${message}` });
    if (!rule) refuse(`${child.kind} in ${child.apiVersion} is not one of the controller's child kinds`);
    else if (parentNamespace && ref.namespace !== parentNamespace)
      refuse(`a parent can own nothing outside its namespace`);
    else if (rule.resource.namespaced && !ref.namespace) refuse('it needs a namespace');
    else {
      const unmet = unmetRequirement(selector, object.metadata.labels);
      if (unmet)
        throw new TrueupError({
          code: 'InvalidHookResponse',
          object: ref,
          message: `does not match its parent's selector, which needs ${unmet}`,
        });
      const problems = validateObject(object).map(({ message }) => ({ code: 'InvalidObject', object: ref, message }));
      const key = refKey(ref);
      desired.set(key, { key, ref, rule, resource: rule.resource, object, method: rule.method, problems });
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
