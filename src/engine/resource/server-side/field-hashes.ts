// Hashes the values of our fields in a stored object. Pure.

import { hash } from 'node:crypto';
import { getOrSet } from '../../../base/collections.ts';
import { parseJson, stringifyJson } from '../../../objects/data/json.ts';
import { isMap, own, type JsonObject } from '../../../objects/data/values.ts';
import { isOurEntry, ourEntry, stepsOf } from '../../../objects/fields.ts';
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

/** The `metadata` of `hashFields`, for an object that was read as metadata only and has lost none of those fields. */
export function hashMetadata(object: KubeObject, ours: OurFields, key: Buffer): string {
  const tree = ours.ceded ? treeOf(ours) : ourEntry(object.metadata)?.fieldsV1;
  return hashOf(object, { 'f:metadata': tree?.['f:metadata'] ?? {} }, key);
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

/** An unchanged apply runs this for every workload, so the usual case of a map of scalars allocates little. */
function hashOf(object: KubeObject, tree: FieldsV1, key: Buffer): string {
  const parts: unknown[] = [];
  const path: string[] = [];
  const visit = (container: unknown, ours: FieldsV1): void => {
    if (!Array.isArray(container)) {
      for (const step in ours) if (step !== '.') add(step, own(container, step.slice(2)), ours[step]);
      return;
    }
    // Items go in the list's order, and all that share a key do.
    const stepsAt = stepFinder(Object.keys(ours));
    for (const [index, item] of container.entries())
      for (const step of stepsAt(item, index)) add(step, item, ours[step]);
  };
  const add = (step: string, value: unknown, below: FieldsV1 = {}): void => {
    parts.push(step);
    path.push(step);
    if (!isLeaf(below)) visit(value, below);
    else if (value !== undefined)
      parts.push(...(typeof value === 'object' ? wholeValue(object, path, value) : [[value]]));
    path.pop();
    parts.push(null);
  };
  visit(object, tree);
  return hash('sha256', key.toString('hex') + stringifyJson(parts), 'base64url').slice(0, 11);
}

/** A map or list that is ours as a whole, or nothing if it is as good as absent. */
function wholeValue(object: KubeObject, path: readonly string[], value: unknown): [unknown][] {
  const theirs = (object.metadata.managedFields ?? []).flatMap((entry) =>
    isOurEntry(entry) ? [] : Object.keys(path.reduce((tree, step) => tree?.[step], entry.fieldsV1) ?? {}),
  );
  const ours = withoutSteps(value, new Set(theirs));
  // The server leaves these out while they are empty, and returns them once somebody has added to them.
  const mayVanish = Array.isArray(ours) || (isMap(ours) && SAME_WHEN_EMPTY.test(path.at(-1) ?? ''));
  const isBuiltIn = isBuiltInGroup(splitApiVersion(object.apiVersion).group);
  return isBuiltIn && mayVanish && Object.keys(ours).length === 0 ? [] : [[sorted(ours)]];
}

/** Indexes the steps by their keys, so that a long list takes linear time. */
function stepFinder(steps: readonly string[]): (item: unknown, index: number) => string[] {
  const identities = new Map<string, (item: unknown, index: number) => unknown>();
  const byIdentity = new Map<string, string>();
  for (const step of steps) {
    if (step === '.' || step.startsWith('f:')) continue;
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
function withoutSteps(value: unknown, steps: ReadonlySet<string>): unknown {
  if (steps.size === 0) return value;
  if (isMap(value)) return Object.fromEntries(Object.entries(value).filter(([name]) => !steps.has(`f:${name}`)));
  if (!Array.isArray(value)) return value;
  const stepsAt = stepFinder([...steps]);
  return value.filter((item, index) => stepsAt(item, index).length === 0);
}

/** The order of a map's keys means nothing, and another release of the server may change it. */
function sorted(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(sorted);
  if (!isMap(value)) return value;
  const names = Object.keys(value).sort();
  return Object.fromEntries(names.map((name) => [name, sorted(value[name])]));
}
