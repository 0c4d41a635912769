// What an app, a controller and a hub have in common: declared objects that others edit, guard and imitate. This says
// how the cluster differs from the declarations, with none of trueup's code.

import { expect } from 'vitest';
import { annotated, configMap } from '../objects.js';
import { EDITS, orRefusal, suits } from './edits.js';
import { nameOf } from './site.js';
import { withoutStringData } from './source.js';

const PART_OF = 'applyset.kubernetes.io/part-of';
/** From the fifth repair of an object, a process backs off for up to minutes. That has its own tests. */
const MOST_EDITS = 3;

const isMarked = (live, mark) => live?.metadata.annotations?.[`trueup.dev/${mark}`] === 'true';
export const isProtected = (live) => isMarked(live, 'protect');
export const isForeign = ({ metadata }) => metadata.name.startsWith('foreign');
export const isGuarded = (live) =>
  live.kind === 'PersistentVolumeClaim' || isMarked(live, 'keep') || isProtected(live) || isForeign(live);

/** With its managedFields wiped before an inventory could record it, an object cannot be told from a copy. */
export const isApplySetMember = ({ metadata }) =>
  Boolean(metadata.labels?.[PART_OF]) &&
  Boolean(metadata.managedFields?.some(({ manager, operation }) => manager === 'trueup' && operation === 'Apply'));

export function isReady({ kind, metadata, spec, status = {} }) {
  if (kind === 'PersistentVolumeClaim') return status.phase === 'Bound';
  if (kind !== 'Deployment') return true;
  const counts = [status.replicas, status.updatedReplicas, status.availableReplicas];
  return status.observedGeneration === metadata.generation && counts.every((count = 0) => count === spec.replicas);
}

/** Where `live` lacks a declared value. A list may have others' items too, but the declared ones keep their order. */
function mismatches(live, declared, path) {
  if (Array.isArray(declared)) {
    const idOf = (item) => item.name ?? item;
    const ours = (live ?? []).filter((item) => declared.map(idOf).includes(idOf(item)));
    const [is, should] = [ours, declared].map((list) => list.map(idOf).join());
    if (is !== should) return [`${path} is [${is}], and not [${should}]`];
    return declared.flatMap((item, index) => mismatches(ours[index], item, `${path}[${idOf(item)}]`));
  }
  if (typeof declared === 'object')
    return Object.entries(declared).flatMap(([key, value]) => mismatches(live?.[key], value, `${path}.${key}`));
  return live === declared ? [] : [`${path} is ${JSON.stringify(live)}, and not ${JSON.stringify(declared)}`];
}

const ignores = ({ metadata }) => metadata.annotations?.['trueup.dev/ignore'] !== undefined;

export function driftOf(live, declared) {
  const { data, ...rest } = withoutStringData(declared);
  const enforced = Object.entries(data ?? {}).filter(([key]) => key !== 'p' || !ignores(declared));
  return mismatches(live, { ...rest, data: Object.fromEntries(enforced) }, '');
}

/** The fields that come and go between two versions of a declaration. */
const optionalFields = ({ metadata, data, stringData, spec }) => [
  ...['team', 'tier'].filter((label) => metadata.labels?.[label]),
  ...Object.keys({ ...data, ...stringData }),
  ...(spec?.template?.spec.containers[0].env ?? []).map(({ name }) => name),
];
const contentOf = ({ metadata, data, spec }) => ({ labels: metadata.labels, data, spec });

/**
 * `declaredIn(site)` gives the objects that belong there. `isOurs(live)` says whether an object bears its owner's marks,
 * and `imitate(metadata)` gives the metadata of somebody else's object that is as like a member as it can be.
 */
export function trackMembers({
  sites,
  source,
  declaredIn,
  isOurs = isApplySetMember,
  imitate = () => ({}),
  keepsOrder = true,
}) {
  const keyOf = (site, object) => `${site.name}: ${nameOf(object)}`;
  /** By UID. */
  const guarded = new Map();
  /** A field that somebody has edited is theirs, and outlasts its declaration. */
  const edited = new Set();
  /** An object that has lost its marks is no longer pruned. */
  const disowned = new Set();
  const editCounts = new Map();
  let foreigners = 0;

  const guard = (site, live) => {
    if (isGuarded(live) && !live.metadata.deletionTimestamp) guarded.set(live.metadata.uid, { site, was: live });
  };

  /** A move on one declared object, unless that is missing or protected just now. */
  const onMember = (isSuited, act) => async (random) => {
    const targets = sites.flatMap((site) =>
      declaredIn(site).flatMap((object) => (isSuited(object, keyOf(site, object)) ? { site, object } : [])),
    );
    if (targets.length === 0) return undefined;
    const { site, object } = random.pick(targets);
    const [key, live] = [keyOf(site, object), await site.get(object)];
    if (!live || live.metadata.deletionTimestamp || isProtected(live)) return [key, 'passed over'];
    return [key, await orRefusal(act({ site, key, live, random }))];
  };

  const editing = (style) =>
    onMember(
      (object, key) => suits(style, object) && (editCounts.get(key) ?? 0) < MOST_EDITS,
      ({ site, key, live, random }) => {
        editCounts.set(key, (editCounts.get(key) ?? 0) + 1);
        edited.add(key);
        if (style.disowns) disowned.add(key);
        if (style.deletes) guarded.delete(live.metadata.uid);
        return style.edit(site, live, random);
      },
    );

  /** The source then goes for the object at once, when the service may not have heard of the mark. */
  const marking = (mark) =>
    onMember(
      ({ metadata }) => ['a', 'b'].includes(metadata.name),
      async ({ site, key, live, random }) => {
        guard(site, await site.patch(live, { metadata: annotated({ [mark]: 'true' }) }));
        // The hub releases a copy that it keeps.
        if (mark === 'keep') disowned.add(key);
        return random.chance(60) ? ['drop', await source.drop(live)] : source.redeclare(random, live);
      },
    );

  const unmark = async () => {
    const marked = [...guarded.values()].filter(({ was }) => ['a', 'b'].includes(was.metadata.name));
    for (const { site, was } of marked) {
      guarded.delete(was.metadata.uid);
      await site.patch(was, { metadata: annotated({ keep: null, protect: null }) });
    }
    return marked.map(({ site, was }) => keyOf(site, was));
  };

  const copyMarks = onMember(
    ({ metadata }) => metadata.name !== 'kept',
    async ({ site, live: { metadata } }) => {
      const { labels, annotations } = metadata;
      const marks = { labels, annotations: { ...annotations, 'trueup.dev/keep': undefined }, ...imitate(metadata) };
      guard(site, await site.create(configMap(`foreign-${++foreigners}`, { a: 'b' }, marks)));
    },
  );

  const styles = Object.entries(EDITS).filter(([name]) => keepsOrder || name !== 'reorder');
  const edits = Object.fromEntries(styles.map(([name, style]) => [name, editing(style)]));
  const guards = { protect: marking('protect'), keep: marking('keep'), unmark, 'copy the marks': copyMarks };

  return {
    /** Half are edits, and a third change the source, with the model's own ways of doing that. */
    moves: (own) => [edits, edits, edits, guards, ...Array(2).fill({ ...source.moves, ...own })],
    unmark,
    onNewProcess: () => editCounts.clear(),

    /** The objects of each site. This must never fail, not even for a moment: nothing guarded has been lost. */
    read: async () => {
      const cluster = new Map(await Promise.all(sites.map(async (site) => [site, await site.read()])));
      for (const { site, was } of guarded.values()) {
        const [live, key] = [cluster.get(site).get(nameOf(was)), keyOf(site, was)];
        const isThere = live?.metadata.uid === was.metadata.uid && !live.metadata.deletionTimestamp;
        expect(isThere, `${key} is guarded, and was deleted`).toBe(true);
        if (isForeign(was)) expect(live, `${key} is somebody else's, and was changed`).toEqual(was);
        // A controller still writes owner references, so those are left out.
        if (isProtected(was)) expect(contentOf(live), `${key} is protected, and was changed`).toEqual(contentOf(was));
      }
      for (const [site, objects] of cluster) for (const live of objects.values()) guard(site, live);
      return cluster;
    },

    /** What the service has yet to do in a site. It leaves alone a name that `isTaken`. */
    differences: (site, objects, declared = declaredIn(site), isTaken = () => false) => {
      const wrong = declared.flatMap((object) => {
        const [key, live] = [keyOf(site, object), objects.get(nameOf(object))];
        if (ignores(object)) edited.add(key);
        if (!live || live.metadata.deletionTimestamp) return `${key} is missing`;
        if (isProtected(live) || isTaken(live)) return [];
        const stale = edited.has(key)
          ? []
          : optionalFields(live).filter((field) => !optionalFields(object).includes(field));
        return [
          ...(isOurs(live) ? [] : ['lacks its marks']),
          ...driftOf(live, object),
          ...stale.map((field) => `still has ${field}`),
        ].map((text) => `${key} ${text}`);
      });
      const leaked = [...objects.values()].filter(
        (live) =>
          !declared.some((object) => nameOf(object) === nameOf(live)) &&
          !isGuarded(live) &&
          (isOurs(live) || !disowned.has(keyOf(site, live))),
      );
      return [...wrong, ...leaked.map((live) => `${keyOf(site, live)} should be gone`)];
    },

    /** After a check: deletes the objects that have left their owner, and forgets the edits that no longer count. */
    tidy: async (cluster) => {
      for (const [site, objects] of cluster) {
        for (const live of objects.values()) {
          if (!isGuarded(live) && !isOurs(live)) await site.delete(live);
          else if (!isGuarded(live)) disowned.delete(keyOf(site, live));
        }
        const present = new Set([...objects.values()].map((live) => keyOf(site, live)));
        for (const key of edited) if (key.startsWith(`${site.name}:`) && !present.has(key)) edited.delete(key);
      }
    },
  };
}
