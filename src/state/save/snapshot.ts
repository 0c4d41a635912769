// Reads the objects that a policy selects, with all that they refer to or own.

import { getOrSet, sortedUnique } from '../../base/collections.ts';
import { describeRef, TrueupError, type Problem } from '../../base/errors.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { NAMESPACES, SECRETS, type Resource } from '../../kube/resource.ts';
import { parsePath, valuesAt } from '../../objects/data/path.ts';
import { kindKey, parseRefKey, refOf } from '../../objects/identity.ts';
import { isOwnRecord } from '../../objects/redact.ts';
import { matches } from '../../objects/selectors.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import { localKeyOf, type CheckpointEntry, type MissingReference } from '../checkpoint.ts';
import type { StateRule, RuleResolver } from '../policy/rules.ts';
import { checkpointEntryOf } from './entry.ts';

/** One namespace of one cluster, by requests or from watches. */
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
  /** The policy selects it for its own sake. */
  readonly isSelected: boolean;
}

export interface NamespaceSnapshot {
  readonly namespace: string;
  readonly namespaceUid: string | undefined;
  /** Those of the selected kinds, and of every kind that was met. */
  readonly rules: readonly StateRule[];
  readonly objects: ReadonlyMap<string, SnapshotItem>;
  readonly missing: readonly MissingReference[];
  readonly warnings: readonly Problem[];
}

export function directReader(client: Client, namespace: string, rules: RuleResolver): NamespaceReader {
  return { client, namespace, rules, list: async (resource) => (await client.list(resource, { namespace })).items };
}

/** `known` spares the work for objects that a watch has not replaced since the last time. */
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
  const take = async (
    resource: Resource,
    found: (rule: StateRule) => Iterable<KubeObject>,
    isSelected = false,
  ): Promise<void> => {
    const rule = await rules.of(resource);
    for (const object of found(rule)) {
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
    met.set(kindKey(resource), await rules.of(resource));
    await take(
      resource,
      ({ policy }) =>
        [...all.values()].filter((object) => matches(policy.selector, object.metadata.labels) && !isOwnRecord(object)),
      true,
    );
  }
  // Only now are the other kinds listed, so that whatever these objects refer to had been created by then.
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
      const all = await listOf(resource);
      await take(resource, () =>
        [...all.values()].filter(({ metadata }) => metadata.ownerReferences?.some(({ uid }) => uids.has(uid))),
      );
    }
    for (const { object, entry } of round) {
      for (const to of entry.references ?? []) {
        const resource = rules.resourceOf(kindKey(parseRefKey(to)));
        const target = resource?.namespaced ? (await listOf(resource)).get(to) : undefined;
        if (resource && target) await take(resource, () => [target]);
        else if (resource?.namespaced === false) warnings.push(notFollowed(object, to, 'cluster-scoped'));
        else missing.push({ from: localKeyOf(object), to });
      }
    }
  }

  warnings.push(...[...met.values()].flatMap((rule) => unusedPathWarnings(rule, objects.values())));
  // Last, since a namespace that is being emptied is marked before the first object goes.
  const home = await readNamespace(client, namespace);
  if (home === 'missing') throw new TrueupError(`the namespace "${namespace}" does not exist`);
  return { namespace, namespaceUid: home?.uid, rules: [...met.values()], objects, missing, warnings };
}

/** Undefined if we may not read it. Throws if it is being deleted. */
export async function readNamespace(client: Client, name: string): Promise<ObjectMeta | 'missing' | undefined> {
  const home = await client
    .get(NAMESPACES, { name }, { metadataOnly: true })
    .then((found) => found?.metadata ?? ('missing' as const), tolerate(403));
  if (home !== 'missing' && home?.deletionTimestamp) throw new TrueupError(`the namespace "${name}" is being deleted`);
  return home;
}

/** A path that somebody wrote, and that leads nowhere in any object, is likely misspelt. */
function unusedPathWarnings(rule: StateRule, all: Iterable<SnapshotItem>): Problem[] {
  const { kind, status = [], references = [] } = rule.policy;
  const written = [
    ...status.map((field) => `status.${field.replace(/^status\./, '')}`),
    ...references.map(({ path }) => path),
  ];
  const objects = written.length > 0 ? [...all].filter((item) => item.rule === rule) : [];
  return written
    .filter(
      (path) =>
        objects.length > 0 && objects.every(({ object }) => valuesAt(object, parsePath(path) ?? []).length === 0),
    )
    .map((path) => ({ message: `no ${kind} has ${path}, which the policy names` }));
}

function notFollowed(object: KubeObject, key: string, why: string): Problem {
  return {
    object: refOf(object),
    message: `refers to ${describeRef(parseRefKey(key))}, which is ${why}, and so is not saved`,
  };
}
