// Maps each watch event to the keys of the parents that it concerns.

import { getOrSet } from '../base/collections.ts';
import type { SharedInformer } from '../kube/shared-informer.ts';
import { equal, omit } from '../objects/data/values.ts';
import { controllerOf, keyFor, kindKey, kindKeyOf, objectKey } from '../objects/identity.ts';
import { matches } from '../objects/selectors.ts';
import type { KubeObject } from '../objects/types.ts';
import {
  hasFinalizer,
  matchesParentRule,
  type ControllerDefinition,
  type ParentRule,
  type ResolvedRule,
} from './definition.ts';
import { listInNamespace, UID_LABEL } from './informers.ts';
import type { WatchedRule } from './reconcile/context.ts';
import { selectorOf } from './reconcile/desired.ts';
import { withoutSyncError } from './reconcile/status.ts';

export class EventMapper {
  /** The controller's parent rules, by kind. */
  readonly rules = new Map<string, WatchedRule<ParentRule>>();
  /** The informers of children and ControllerRevisions. */
  readonly owned = new Set<SharedInformer>();
  readonly #definition: ControllerDefinition;
  readonly #keyByUid = new Map<string | undefined, string>();
  /** By the key of somebody else's object: the parents that want a child of that name. */
  readonly #nameConflicts = new Map<string, Set<string>>();

  constructor(definition: ControllerDefinition) {
    this.#definition = definition;
  }

  /** A parent that has stopped matching is still managed until it has been finalized. */
  isManaged(rule: ResolvedRule<ParentRule>, parent: KubeObject): boolean {
    return matchesParentRule(rule, parent) || hasFinalizer(this.#definition, parent);
  }

  *managedParents(): Iterable<string> {
    for (const rule of this.rules.values())
      for (const parent of rule.informer.list()) if (this.isManaged(rule, parent)) yield objectKey(parent);
  }

  /** Notes what a sync has learnt, so that events on orphans and on others' objects can find the parent. */
  recordSync(key: string, parent: KubeObject, nameConflicts: readonly string[]): void {
    this.#keyByUid.set(parent.metadata.uid, key);
    for (const childKey of nameConflicts) getOrSet(this.#nameConflicts, childKey, () => new Set()).add(key);
  }

  /** One kind can be both a parent's and a child's. */
  forEvent(object: KubeObject | undefined, old: KubeObject | undefined, informer: SharedInformer): string[] {
    const rule = this.rules.get(kindKey(informer.resource));
    return [
      ...(rule?.informer === informer ? this.#forParentEvent(rule, object, old) : []),
      ...(this.owned.has(informer) ? this.#forChildEvent(object, old) : []),
    ];
  }

  /** The parents that are in a namespace, or have children in it. */
  forNamespace(name: string): string[] {
    const parents = [...this.rules.values()].flatMap(({ informer }) => listInNamespace(informer, name));
    const children = [...this.owned].flatMap((informer) => listInNamespace(informer, name));
    return [...parents.map((parent) => objectKey(parent)), ...children.flatMap((child) => this.#ownerOf(child) ?? [])];
  }

  #forParentEvent(rule: ResolvedRule<ParentRule>, object?: KubeObject, old?: KubeObject): string[] {
    if (old && old.metadata.uid !== object?.metadata.uid) this.#keyByUid.delete(old.metadata.uid);
    if (![object, old].some((state) => state && this.isManaged(rule, state))) return [];
    return object && old && isIgnoredUpdate(rule, object, old) ? [] : [objectKey((object ?? old) as KubeObject)];
  }

  #forChildEvent(object?: KubeObject, old?: KubeObject): string[] {
    const key = objectKey((object ?? old) as KubeObject);
    const waitingForName = [...(this.#nameConflicts.get(key) ?? [])];
    this.#nameConflicts.delete(key);
    const owners = [object, old].flatMap((state) => (state && this.#ownerOf(state)) ?? []);
    // An orphan that matched no parent cannot start to match unless its labels change.
    const isNewOrphan =
      object &&
      !controllerOf(object.metadata) &&
      (!old || controllerOf(old.metadata) || !equal(object.metadata.labels, old.metadata.labels));
    return [...waitingForName, ...owners, ...(isNewOrphan ? this.#adoptersOf(object) : [])];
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
    const selectsOrphan = (parent: KubeObject): boolean => {
      try {
        return matches(selectorOf(this.#definition, parent), metadata.labels);
      } catch {
        return false; // The parent's own sync reports an invalid selector.
      }
    };
    return listInNamespace(rule.informer, rule.resource.namespaced ? metadata.namespace : undefined)
      .filter(selectsOrphan)
      .map((parent) => objectKey(parent));
  }
}

function isIgnoredUpdate(rule: ResolvedRule<ParentRule>, parent: KubeObject, old: KubeObject): boolean {
  const [is, was] = [withoutSyncError(parent), withoutSyncError(old)];
  // Writing the SyncError condition must not bring a sync, which would cut the backoff short.
  const isOnlySyncError = (is !== parent || was !== old) && equal(is.status, was.status);
  if (!isOnlySyncError && (!rule.ignoreStatusChanges || parent.metadata.deletionTimestamp)) return false;
  const allButStatus = (state: KubeObject): unknown => {
    const { uid, generation, labels, annotations, deletionTimestamp } = state.metadata;
    return [uid, generation ?? omit(state, ['metadata', 'status']), labels, annotations, deletionTimestamp];
  };
  return equal(allButStatus(parent), allButStatus(old));
}
