// Reads the objects that a policy selects, with all that they refer to or own.

import { getOrSet, sortedUnique } from '../../base/collections.ts';
import { describeRef, TrueupError, type Problem } from '../../base/errors.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { discover } from '../../kube/discovery.ts';
import { NAMESPACES, SECRETS, type Resource } from '../../kube/resource.ts';
import { parsePath, valuesAt } from '../../objects/data/path.ts';
import { kindKey, parseRefKey } from '../../objects/identity.ts';
import { isOwnRecord } from '../../objects/redact.ts';
import { matches } from '../../objects/selectors.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import { localKeyOf, problemWith, type CheckpointEntry, type MissingReference } from '../checkpoint.ts';
import { RuleResolver, type StateRule } from '../policy/rules.ts';
import type { ResolvedKindPolicy } from '../policy/schema.ts';
import { checkpointEntryOf } from './entry.ts';

/** Lists the objects of one namespace, by requests or from informers. */
export interface NamespaceReader {
  readonly client: Client;
  readonly namespace: string;
  readonly rules: RuleResolver;
  readonly list: (resource: Resource) => Promise<Iterable<KubeObject>>;
}

export interface SnapshotItem {
  readonly resource: Resource;
  readonly object: KubeObject;
  readonly rule: StateRule;
  readonly entry: CheckpointEntry;
  /** The policy selects the object. Any other is here because an item owns it or refers to it. */
  readonly isSelected: boolean;
}

export interface NamespaceSnapshot {
  readonly namespace: string;
  readonly namespaceUid: string | undefined;
  /** The rules of the selected kinds, and of every other kind that has an object here. */
  readonly rules: readonly StateRule[];
  readonly objects: ReadonlyMap<string, SnapshotItem>;
  readonly missing: readonly MissingReference[];
  readonly warnings: readonly Problem[];
}

/** A reader that sends a request for each list. */
export async function directReader(
  client: Client,
  namespace: string,
  policies: readonly ResolvedKindPolicy[],
): Promise<NamespaceReader> {
  const rules = new RuleResolver(client, await discover(client), policies);
  return { client, namespace, rules, list: async (resource) => (await client.list(resource, { namespace })).items };
}

/** `known` caches entries, for a reader whose informers return the same object until it changes. */
export async function takeSnapshot(
  reader: NamespaceReader,
  known = new WeakMap<KubeObject, ReturnType<typeof checkpointEntryOf>>(),
): Promise<NamespaceSnapshot> {
  const { client, namespace, rules } = reader;
  const lists = new Map<string, Promise<Map<string, KubeObject>>>();
  const listOf = (resource: Resource): Promise<Map<string, KubeObject>> =>
    getOrSet(
      lists,
      kindKey(resource),
      async () => new Map([...(await reader.list(resource))].map((object) => [localKeyOf(object), object])),
    );
  const [objects, met] = [new Map<string, SnapshotItem>(), new Map<string, StateRule>()];
  const [missing, warnings]: [MissingReference[], Problem[]] = [[], []];

  let fresh: SnapshotItem[] = [];
  const take = async (resource: Resource, found: readonly KubeObject[], isSelected = false): Promise<void> => {
    const rule = await rules.of(resource);
    for (const object of found) {
      if (objects.has(localKeyOf(object))) continue;
      const made = known.get(object) ?? checkpointEntryOf(object, rule);
      known.set(object, made);
      const label = rule.secretLabel;
      const claimed = label
        ? [...(await listOf(SECRETS))].flatMap(([key, { metadata }]) =>
            metadata.labels?.[label] === object.metadata.name ? key : [],
          )
        : [];
      const entry =
        claimed.length > 0
          ? { ...made.entry, references: sortedUnique(made.entry.references ?? [], claimed) }
          : made.entry;
      const captured = { resource, object, rule, entry, isSelected };
      objects.set(localKeyOf(object), captured);
      met.set(kindKey(resource), rule);
      fresh.push(captured);
      for (const key of made.outside) warnings.push(notFollowed(object, key, 'in another namespace'));
    }
  };

  const selected = await Promise.all(
    rules.selectedKinds.map(async (resource) => [resource, await listOf(resource)] as const),
  );
  for (const [resource, all] of selected) {
    const rule = await rules.of(resource);
    met.set(kindKey(resource), rule);
    const isSelected = (object: KubeObject): boolean =>
      matches(rule.policy.selector, object.metadata.labels) && !isOwnRecord(object);
    await take(resource, [...all.values()].filter(isSelected), true);
  }
  // The other kinds are listed after the selected ones, so that no reference seems missing only because it is newer.
  for (let round = fresh; round.length > 0; round = fresh) {
    fresh = [];
    const owners = new Map<Resource, Set<string | undefined>>();
    const ownedKinds = new Map(
      [...new Set(round.map(({ rule }) => rule))].map((rule) => [rule, rules.ownedKinds(rule)]),
    );
    for (const { rule, object } of round)
      for (const resource of ownedKinds.get(rule) ?? [])
        getOrSet(owners, resource, () => new Set()).add(object.metadata.uid);
    await Promise.all([...owners.keys()].map(listOf));
    for (const [resource, uids] of owners) {
      const isOwned = ({ metadata }: KubeObject) => metadata.ownerReferences?.some(({ uid }) => uids.has(uid));
      await take(resource, [...(await listOf(resource)).values()].filter(isOwned));
    }
    for (const { object, entry } of round) {
      for (const to of entry.references ?? []) {
        const resource = rules.resourceOf(kindKey(parseRefKey(to)));
        const target = resource?.namespaced ? (await listOf(resource)).get(to) : undefined;
        if (resource && target) await take(resource, [target]);
        else if (resource?.namespaced === false) warnings.push(notFollowed(object, to, 'cluster-scoped'));
        else missing.push({ from: localKeyOf(object), to });
      }
    }
  }

  warnings.push(...[...met.values()].flatMap((rule) => unusedPathWarnings(rule, objects.values())));
  // The Namespace is read last: if its deletion has removed any object, it is terminating by now.
  const metadata = await readExistingNamespace(client, namespace);
  return { namespace, namespaceUid: metadata?.uid, rules: [...met.values()], objects, missing, warnings };
}

export class NamespaceTerminatingError extends TrueupError {}

/** Undefined if the user may not read the Namespace. Throws if it is being deleted. */
export async function readNamespace(client: Client, name: string): Promise<ObjectMeta | 'missing' | undefined> {
  const metadata = await client
    .get(NAMESPACES, { name }, { metadataOnly: true })
    .then((found) => found?.metadata ?? ('missing' as const), tolerate(403));
  if (metadata !== 'missing' && metadata?.deletionTimestamp)
    throw new NamespaceTerminatingError({ code: 'Terminating', message: `the namespace "${name}" is being deleted` });
  return metadata;
}

export async function readExistingNamespace(client: Client, name: string): Promise<ObjectMeta | undefined> {
  const metadata = await readNamespace(client, name);
  if (metadata !== 'missing') return metadata;
  throw new TrueupError({ code: 'NamespaceNotFound', message: `the namespace "${name}" does not exist` });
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

function notFollowed(object: KubeObject, key: string, why: string): Problem {
  const message = `refers to ${describeRef(parseRefKey(key))}, which is ${why}, and so is not saved`;
  return problemWith({ object }, 'NotSaved', message);
}
