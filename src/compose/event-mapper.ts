// Which parents a change concerns.

import { getOrSet } from '../base/collections.ts';
import { controllerOf, keyFor, kindKey, kindKeyOf, objectKey } from '../objects/identity.ts';
import { matches } from '../objects/selectors.ts';
import type { KubeObject } from '../objects/types.ts';
import { equal, omit } from '../objects/data/values.ts';
import { UID_LABEL } from './caches.ts';
import { finalizerOf, type ControllerDefinition, type ParentRule, type ResolvedRule } from './definition.ts';
import { selectorOf } from './reconcile/desired.ts';
import { withoutSyncError } from './reconcile/status.ts';
import { matchesParentRule, type WatchedRule } from './reconcile/context.ts';

export class EventMapper {
  /** By kind. */
  readonly rules = new Map<string, WatchedRule<ParentRule>>();
  readonly #definition: ControllerDefinition;
  readonly #keyByUid = new Map<string | undefined, string>();
  /** By the key of a foreign object: the parents that want its name. */
  readonly #nameConflicts = new Map<string, Set<string>>();

  constructor(definition: ControllerDefinition) {
    this.#definition = definition;
  }

  isManaged(rule: ResolvedRule<ParentRule>, parent: KubeObject): boolean {
    return (
      matchesParentRule(rule, parent) || (parent.metadata.finalizers?.includes(finalizerOf(this.#definition)) ?? false)
    );
  }

  /** Every parent that the controller handles. */
  *all(): Iterable<string> {
    for (const rule of this.rules.values())
      for (const parent of rule.collection.informer.values()) if (this.isManaged(rule, parent)) yield objectKey(parent);
  }

  /** After each sync. */
  synced(key: string, parent: KubeObject, nameConflicts: readonly string[]): void {
    this.#keyByUid.set(parent.metadata.uid, key);
    for (const nameConflict of nameConflicts) getOrSet(this.#nameConflicts, nameConflict, () => new Set()).add(key);
  }

  forParentEvent(now: KubeObject | undefined, before: KubeObject | undefined): string[] {
    const parent = (now ?? before) as KubeObject;
    const rule = this.rules.get(kindKeyOf(parent));
    if (before && before.metadata.uid !== now?.metadata.uid) this.#keyByUid.delete(before.metadata.uid);
    if (!rule || ![now, before].some((state) => state && this.isManaged(rule, state))) return [];
    return now && before && isIgnoredUpdate(rule, now, before) ? [] : [objectKey(parent)];
  }

  forChildEvent(now: KubeObject | undefined, before: KubeObject | undefined): string[] {
    const key = objectKey((now ?? before) as KubeObject);
    const rivals = [...(this.#nameConflicts.get(key) ?? [])];
    this.#nameConflicts.delete(key);
    const owners = [now, before].flatMap((state) => (state && this.#ownerOf(state)) ?? []);
    // A busy orphan that matched nobody still matches nobody.
    const isNewOrphan =
      now &&
      !controllerOf(now.metadata) &&
      (!before || controllerOf(before.metadata) || !equal(now.metadata.labels, before.metadata.labels));
    return [...rivals, ...owners, ...(isNewOrphan ? this.#adoptersOf(now) : [])];
  }

  #ownerOf({ metadata }: KubeObject): string | undefined {
    const reference = controllerOf(metadata);
    const resource = reference && this.rules.get(kindKeyOf(reference))?.resource;
    return resource && keyFor(kindKey(resource), resource.namespaced ? (metadata.namespace ?? '') : '', reference.name);
  }

  #adoptersOf({ metadata }: KubeObject): string[] {
    const [rule] = this.rules.values();
    if (!rule || this.#definition.kind !== 'CompositeController' || metadata.deletionTimestamp) return [];
    if (this.#definition.generateSelector) return [this.#keyByUid.get(metadata.labels?.[UID_LABEL] ?? '') ?? []].flat();
    const wants = (parent: KubeObject): boolean => {
      try {
        return matches(selectorOf(this.#definition, parent), metadata.labels);
      } catch {
        return false; // its own sync says what is wrong with its selector
      }
    };
    return rule.collection
      .in(rule.resource.namespaced ? metadata.namespace : undefined)
      .filter(wants)
      .map((parent) => objectKey(parent));
  }
}

function isIgnoredUpdate(
  { ignoreStatusChanges }: ResolvedRule<ParentRule>,
  now: KubeObject,
  before: KubeObject,
): boolean {
  const [is, was] = [withoutSyncError(now), withoutSyncError(before)];
  // Our own report of a failure must not cut its backoff short.
  const isOurReport = (is !== now || was !== before) && equal(is.status, was.status);
  if (!isOurReport && (!ignoreStatusChanges || now.metadata.deletionTimestamp)) return false;
  const essence = (parent: KubeObject): unknown => {
    const { uid, generation, labels, annotations, deletionTimestamp } = parent.metadata;
    return [uid, generation ?? omit(parent, ['metadata', 'status']), labels, annotations, deletionTimestamp];
  };
  return equal(essence(now), essence(before));
}
