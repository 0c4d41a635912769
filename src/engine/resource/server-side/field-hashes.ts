// Hashes the values of our fields in a stored object. Pure.

import { createHmac } from 'node:crypto';
import { getOrSet } from '../../../base/collections.ts';
import { parseJson, stringifyJson } from '../../../objects/data/json.ts';
import { isMap, own, type JsonObject } from '../../../objects/data/values.ts';
import { isOurEntry, stepsOf } from '../../../objects/fields.ts';
import { isBuiltInGroup, splitApiVersion } from '../../../objects/identity.ts';
import type { FieldsV1, KubeObject } from '../../../objects/types.ts';
import type { FieldHashes, InventoryEntry } from '../../model/inventory.ts';
import { SAME_WHEN_EMPTY } from './nulls.ts';

type OurFields = Pick<InventoryEntry, 'fields' | 'ceded'>;

/** The hashes are keyed, since the values may be a Secret's. `object` is whole, and in the version that we applied. */
export function hashFields(object: KubeObject, ours: OurFields, key: Buffer): FieldHashes {
  const { 'f:metadata': metadata = {}, ...body } = treeOf(ours);
  const replicas = body['f:spec']?.['f:replicas'];
  const hasReplicas = replicas !== undefined && isLeaf(replicas);
  if (hasReplicas) remove(body, ['f:spec', 'f:replicas']);
  return {
    metadata: hashOf(object, { 'f:metadata': metadata }, key),
    body: hashOf(object, body, key),
    ...(hasReplicas && { replicas: stringifyJson(own(object.spec, 'replicas') ?? null) }),
  };
}

/** The `metadata` of `hashFields`, for an object that was read as metadata only. */
export function hashMetadata(object: KubeObject, ours: OurFields, key: Buffer): string {
  return hashOf(object, { 'f:metadata': treeOf(ours)['f:metadata'] ?? {} }, key);
}

function treeOf({ fields, ceded = [] }: OurFields): FieldsV1 {
  const tree = JSON.parse(fields) as FieldsV1;
  for (const field of ceded) remove(tree, stepsOf(field));
  return tree;
}

/** Also removes the maps that this empties, which would otherwise count as owned whole. */
function remove(tree: FieldsV1, [step = '', ...rest]: readonly string[]): void {
  const below = tree[step];
  if (below && rest.length > 0) remove(below, rest);
  if (below && (rest.length === 0 || isLeaf(below))) delete tree[step];
}

function isLeaf(tree: FieldsV1): boolean {
  for (const step in tree) if (step !== '.') return false;
  return true;
}

function hashOf(object: KubeObject, tree: FieldsV1, key: Buffer): string {
  const isBuiltIn = isBuiltInGroup(splitApiVersion(object.apiVersion).group);
  const parts: unknown[] = [];
  const visit = (container: unknown, ours: FieldsV1, theirs: readonly FieldsV1[]): void => {
    for (const [step, value] of childrenOf(container, ours)) {
      const [below = {}, theirsBelow] = [ours[step], theirs.flatMap((other) => other[step] ?? [])];
      parts.push(step);
      if (isLeaf(below)) {
        const leaf = withoutFields(value, theirsBelow);
        // The server leaves these out while they are empty, and returns them once somebody has added to them.
        const mayVanish = isBuiltIn && (Array.isArray(leaf) || (isMap(leaf) && SAME_WHEN_EMPTY.test(step)));
        parts.push(leaf === undefined || (mayVanish && Object.keys(leaf).length === 0) ? [] : [sorted(leaf)]);
      } else {
        visit(value, below, theirsBelow);
        parts.push(null);
      }
    }
  };
  const others = object.metadata.managedFields?.flatMap((entry) => (isOurEntry(entry) ? [] : (entry.fieldsV1 ?? [])));
  visit(object, tree, others ?? []);
  return createHmac('sha256', key).update(stringifyJson(parts)).digest('base64url').slice(0, 11);
}

/** The value that each step of `tree` names. A list's items come in the list's order, and all that share a key do. */
function childrenOf(container: unknown, tree: FieldsV1): [step: string, value: unknown][] {
  const steps = Object.keys(tree).filter((step) => step !== '.');
  if (!Array.isArray(container)) return steps.sort().map((step) => [step, own(container, step.slice(2))]);
  const stepsAt = stepFinder(steps);
  return container.flatMap((item, index) => stepsAt(item, index).map((step): [string, unknown] => [step, item]));
}

/** Indexes the steps by their keys, so that a long list takes linear time. */
function stepFinder(steps: readonly string[]): (item: unknown, index: number) => string[] {
  const identities = new Map<string, (item: unknown, index: number) => unknown>();
  const byIdentity = new Map<string, string>();
  for (const step of steps) {
    if (step.startsWith('f:')) continue;
    const wanted = parseJson(step.slice(2));
    const names = step.startsWith('k:') ? Object.keys(wanted as JsonObject) : undefined;
    const type = names ? stringifyJson(names) : step.slice(0, 2);
    const identityOf = getOrSet(identities, type, () => (item, index) => {
      if (names) return names.map((name) => own(item, name));
      return type === 'i:' ? index : sorted(item);
    });
    byIdentity.set(type + stringifyJson(identityOf(wanted, wanted as number)), step);
  }
  return (item, index) =>
    [...identities].flatMap(
      ([type, identityOf]) => byIdentity.get(type + stringifyJson(identityOf(item, index))) ?? [],
    );
}

/** Declaring an empty map or list makes it ours, but not what other managers put in it. */
function withoutFields(value: unknown, theirs: readonly FieldsV1[]): unknown {
  const steps = new Set(theirs.flatMap((tree) => Object.keys(tree)));
  if (steps.size === 0) return value;
  if (isMap(value)) return Object.fromEntries(Object.entries(value).filter(([name]) => !steps.has(`f:${name}`)));
  if (!Array.isArray(value)) return value;
  const stepsAt = stepFinder([...steps].filter((step) => step !== '.'));
  return value.filter((item, index) => stepsAt(item, index).length === 0);
}

/** The order of a map's keys means nothing, and another release of the server may change it. */
function sorted(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(sorted);
  if (!isMap(value)) return value;
  const names = Object.keys(value).sort();
  return Object.fromEntries(names.map((name) => [name, sorted(value[name])]));
}
