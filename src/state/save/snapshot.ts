// Reads the objects that a policy selects, with all that they refer to or own.

import { getOrSet, groupBy, listSome, sortedUnique } from '../../base/collections.ts';
import { describeRef, type Problem } from '../../base/errors.ts';
import { SECRETS, type Resource } from '../../kube/resource.ts';
import { clusterUid } from '../../kube/uids.ts';
import { parsePath, valuesAt } from '../../objects/data/path.ts';
import { isBuiltInGroup, kindKey, parseKindKey, parseRefKey } from '../../objects/identity.ts';
import { isOwnRecord } from '../../objects/redact.ts';
import { matches } from '../../objects/selectors.ts';
import type { KubeObject } from '../../objects/types.ts';
import { keyIn, problemWith, type CheckpointEntry, type MissingReference } from '../checkpoint.ts';
import { isNamed, type StateRule } from '../policy/rules.ts';
import { checkpointEntryOf } from './entry.ts';
import { readExistingNamespace, type StateReader } from './reader.ts';
import type { OwnershipSurvey } from './survey.ts';

export interface SnapshotItem {
  readonly key: string;
  readonly resource: Resource;
  readonly object: KubeObject;
  readonly rule: StateRule;
  readonly entry: CheckpointEntry;
  /** The policy selects the object. Any other is here because an item owns it or refers to it. */
  readonly isSelected: boolean;
}

export interface Snapshot {
  readonly namespace: string;
  readonly namespaceUid: string | undefined;
  /** The rules of the kinds that have a policy, and of every other kind that has an object here. */
  readonly rules: readonly StateRule[];
  readonly objects: ReadonlyMap<string, SnapshotItem>;
  readonly missing: readonly MissingReference[];
  /** The custom kinds whose objects may have been missed. */
  readonly unlisted: OwnershipSurvey['unlisted'];
  readonly warnings: readonly Problem[];
}

/** Caches entries, for a reader whose informers return the same object until it changes. */
export type EntryCache = WeakMap<KubeObject, ReturnType<typeof checkpointEntryOf>>;

export function takeSnapshot(reader: StateReader, known: EntryCache = new WeakMap()): Promise<Snapshot> {
  return new SnapshotBuilder(reader, known).build();
}

class SnapshotBuilder {
  readonly #reader: StateReader;
  readonly #known: EntryCache;
  readonly #lists = new Map<string, Promise<Map<string, KubeObject>>>();
  readonly #objects = new Map<string, SnapshotItem>();
  readonly #rules = new Map<string, StateRule>();
  readonly #missing: MissingReference[] = [];
  /** The items whose references have yet to be followed, and those whose dependents have yet to be found. */
  readonly #due = { referrers: [] as SnapshotItem[], owners: [] as SnapshotItem[] };
  /** The keys of the items that bring their dependents. */
  readonly #owners = new Set<string>();

  constructor(reader: StateReader, known: EntryCache) {
    this.#reader = reader;
    this.#known = known;
  }

  async build(): Promise<Snapshot> {
    const { client, namespace, rules, survey } = this.#reader;
    await Promise.all(rules.selectedKinds.map((resource) => this.#list(resource)));
    for (const resource of rules.givenKinds) this.#rules.set(kindKey(resource), await rules.of(resource));
    for (const resource of rules.selectedKinds) {
      const { selector } = (await rules.of(resource)).policy;
      const isSelected = (object: KubeObject): boolean =>
        (!resource.namespaced || object.metadata.namespace === namespace) &&
        matches(selector, object.metadata.labels) &&
        !isOwnRecord(object);
      await this.#take(resource, [...(await this.#list(resource)).values()].filter(isSelected), 'selected');
    }
    // The other kinds are listed after the selected ones, so that no reference seems missing only because it is newer.
    while (this.#due.referrers.length + this.#due.owners.length > 0) {
      await this.#takeDependents(this.#due.owners.splice(0));
      await this.#takeReferred(this.#due.referrers.splice(0));
    }
    // The Namespace is read last: if its deletion has removed any object, it is terminating by now.
    const namespaceUid = namespace ? (await readExistingNamespace(client, namespace))?.uid : await clusterUid(client);
    const [objects, met, { unlisted }] = [this.#objects, [...this.#rules.values()], survey];
    const warnings = [
      ...[...objects.values()].flatMap((item) => this.#notFollowedWarnings(item)),
      ...met.flatMap((rule) => unusedPathWarnings(rule, objects.values())),
      ...unlistedWarnings(unlisted),
    ];
    return { namespace, namespaceUid, rules: met, objects, missing: this.#missing, unlisted, warnings };
  }

  /** By key. */
  #list(resource: Resource): Promise<Map<string, KubeObject>> {
    const { list, namespace } = this.#reader;
    return getOrSet(
      this.#lists,
      kindKey(resource),
      async () => new Map([...(await list(resource))].map((object) => [keyIn(namespace, object), object])),
    );
  }

  async #take(resource: Resource, found: readonly KubeObject[], how: 'selected' | 'owned' | 'referred'): Promise<void> {
    if (found.length === 0) return;
    const rule = await this.#reader.rules.of(resource);
    this.#rules.set(kindKey(resource), rule);
    for (const object of found) {
      const key = keyIn(this.#reader.namespace, object);
      let item = this.#objects.get(key);
      if (!item) {
        item = {
          key,
          resource,
          object,
          rule,
          entry: await this.#entryOf(object, rule),
          isSelected: how === 'selected',
        };
        this.#objects.set(key, item);
        this.#due.referrers.push(item);
      }
      // An object that is only referred to, and that a move cannot pause, stays at the source with its dependents.
      if (this.#owners.has(key) || (how === 'referred' && !rule.pause && !isNamed(rule.policy))) continue;
      this.#owners.add(key);
      this.#due.owners.push(item);
    }
  }

  async #entryOf(object: KubeObject, rule: StateRule): Promise<CheckpointEntry> {
    const made = this.#known.get(object) ?? checkpointEntryOf(object, rule, this.#reader);
    this.#known.set(object, made);
    const [{ entry }, { name, namespace }, label] = [made, object.metadata, rule.secretLabel];
    if (!label) return entry;
    const labelled = [...(await this.#list(SECRETS))].flatMap(([key, { metadata }]) =>
      metadata.namespace === namespace && metadata.labels?.[label] === name ? key : [],
    );
    return labelled.length > 0 ? { ...entry, references: sortedUnique(entry.references ?? [], labelled) } : entry;
  }

  async #takeDependents(owners: readonly SnapshotItem[]): Promise<void> {
    const { rules, survey, scope } = this.#reader;
    const ownerUids = new Map<Resource, Set<string | undefined>>();
    for (const [rule, items] of groupBy(owners, (item) => item.rule)) {
      // What a Pod or a claim owns, such as a network plugin's record of it, describes the cluster that it is in.
      const ownsCustomKinds = isNamed(rule.policy) || !isBuiltInGroup(parseKindKey(rule.policy.kind).group);
      const custom = ownsCustomKinds ? await survey.ownedKinds(rule, rules, scope) : [];
      for (const resource of [...rules.ownedKinds(rule), ...custom])
        for (const { entry } of items) getOrSet(ownerUids, resource, () => new Set()).add(entry.uid);
    }
    await Promise.all([...ownerUids.keys()].map((resource) => this.#list(resource)));
    for (const [resource, uids] of ownerUids) {
      const isOwned = ({ metadata }: KubeObject) => metadata.ownerReferences?.some(({ uid }) => uids.has(uid));
      await this.#take(resource, [...(await this.#list(resource)).values()].filter(isOwned), 'owned');
    }
  }

  async #takeReferred(referrers: readonly SnapshotItem[]): Promise<void> {
    for (const { key: from, entry } of referrers) {
      for (const to of entry.references ?? []) {
        const resource = this.#reader.rules.resourceOf(kindKey(parseRefKey(to)));
        const target = resource && (await this.#list(resource)).get(to);
        if (resource && target) await this.#take(resource, [target], 'referred');
        else this.#missing.push({ from, to });
      }
    }
  }

  #notFollowedWarnings(item: SnapshotItem): Problem[] {
    const outside = this.#known.get(item.object)?.outside.filter((key) => !this.#objects.has(key)) ?? [];
    return outside.map(parseRefKey).map((ref) => {
      const where = ref.namespace ? 'in another namespace' : 'cluster-scoped';
      const hint = ref.namespace ? undefined : 'to save it too, name its kind in the policy, with `select: false`';
      return problemWith(
        item,
        'NotSaved',
        `refers to ${describeRef(ref)}, which is ${where}, and so is not saved`,
        hint,
      );
    });
  }
}

/** A path in the policy that no object has is probably misspelt. */
function unusedPathWarnings(rule: StateRule, all: Iterable<SnapshotItem>): Problem[] {
  const { kind, status = [], references = [] } = rule.policy;
  const written = [
    ...status.map((field) => `status.${field.replace(/^status\./, '')}`),
    ...references.map(({ path }) => path),
  ];
  const objects = written.length > 0 ? [...all].filter((item) => item.rule === rule) : [];
  if (objects.length === 0) return [];
  return written
    .filter((path) => objects.every(({ object }) => valuesAt(object, parsePath(path) ?? []).length === 0))
    .map((path) => ({ code: 'UnusedPath', message: `no ${kind} has ${path}, which the policy names` }));
}

function unlistedWarnings(unlisted: Snapshot['unlisted']): Problem[] {
  if (unlisted.size === 0) return [];
  const message = `cannot be listed, so whatever the objects own of these kinds is not saved: ${listSome([...unlisted.keys()].sort())}`;
  const hint = "with `recreated: ['*']` in the policy, no custom kind is listed";
  return [{ code: 'NotSaved', message, hint }];
}
