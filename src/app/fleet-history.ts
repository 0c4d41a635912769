// Reads the histories of a fleet's clusters as one history of releases. Pure.
//
// Revision numbers differ between clusters, because a release adds a revision only where it changes something, and a
// cluster may have missed it. Each revision therefore records its release, with a digest for every cluster.

import { byText, getOrSet, groupBy, sortedUnique } from '../base/collections.ts';
import { TrueupError, type Problem } from '../base/errors.ts';
import { findRevision, isFleetWide, isGood, noSuchRevision, releaseIn, type StoredRevision } from '../engine/index.ts';
import type { TargetParent } from './connect.ts';
import type { Fleet } from './spec.ts';

export interface ClusterHistory {
  readonly cluster: string;
  readonly revisions: readonly StoredRevision[];
  /** A run was killed before it recorded anything, so the latest revision is not what the cluster holds. */
  readonly wasKilled?: boolean;
}

/** Runs that could not see each other's clusters may have numbered one release differently. The first ID holds. */
export function historiesOf(parents: readonly Pick<TargetParent, 'target' | 'parent'>[]): ClusterHistory[] {
  const releases = parents.flatMap(({ parent }) => parent?.history ?? []).flatMap(({ release }) => release ?? []);
  const firstIds = new Map<string, string>();
  for (const { fingerprint, id } of releases.sort(byText(({ time }) => time)))
    getOrSet(firstIds, fingerprint, () => id);
  const withFirstId = ({ release, ...revision }: StoredRevision): StoredRevision =>
    release ? { ...revision, release: { ...release, id: firstIds.get(release.fingerprint) ?? release.id } } : revision;
  return parents.map(({ target, parent }) => ({
    cluster: target.name,
    revisions: parent?.history.map(withFirstId) ?? [],
    wasKilled: parent?.state === 'running',
  }));
}

/** The revision whose release was made last. A rollback restores a release, and does not make it again. */
export function latestOf(revisions: readonly (StoredRevision | undefined)[]): StoredRevision | undefined {
  return revisions
    .filter((revision) => revision !== undefined)
    .sort(byText((revision) => releaseIn(revision).time))
    .at(-1);
}

/** The latest revision of each cluster that has any. */
export function headsOf(histories: readonly ClusterHistory[]): { cluster: string; head: StoredRevision }[] {
  return histories.flatMap(({ cluster, revisions }) => revisions.slice(-1).map((head) => ({ cluster, head })));
}

/** A revision of the fleet's current release: the latest one made, unless every cluster has returned to another. */
export function currentOf(histories: readonly ClusterHistory[]): StoredRevision | undefined {
  const heads = headsOf(histories);
  const lastWritten = heads.toSorted(byText(({ head }) => head.time)).at(-1)?.head;
  const isEverywhere = lastWritten && heads.every(({ cluster, head }) => hasRelease(cluster, head, lastWritten));
  return isEverywhere ? lastWritten : latestOf(heads.map(({ head }) => head));
}

/** As `currentOf`, but a rollback counts as soon as it has begun, so the clusters that it missed are the ones behind. */
export function expectedOf(histories: readonly ClusterHistory[]): StoredRevision | undefined {
  const heads = headsOf(histories);
  // A rollout's ID starts with its time.
  const startOf = (revision: StoredRevision): string => revision.rollout?.id ?? releaseIn(revision).time;
  const last = heads.toSorted(byText(({ head }) => startOf(head))).at(-1)?.head;
  const isForAll = heads.every(
    ({ cluster, head }) =>
      last?.rollout && (last.rollout.clusters.includes(cluster) || hasRelease(cluster, head, last)),
  );
  return isForAll ? last : currentOf(histories);
}

/** Whether a cluster's revision is what the release of `other`, a revision of any cluster, gives that cluster. */
export function hasRelease(cluster: string, revision: StoredRevision, other: StoredRevision): boolean {
  const [own, wanted] = [releaseIn(revision), releaseIn(other)];
  if (own.fingerprint === wanted.fingerprint) return true;
  const isInRollout = other.rollout?.clusters.includes(cluster);
  // Equal digests do not prove that a run of some components has written what another run set out to write.
  if (isInRollout && (own.partial ?? wanted.partial)) return false;
  const [ownDigest, wantedDigest] = [own.clusters[cluster], wanted.clusters[cluster]];
  if (ownDigest && wantedDigest) return ownDigest === wantedDigest;
  // Without digests, only the rollout's list of clusters and the times are left to go by.
  return isInRollout ? revision.rollout?.id === other.rollout?.id : own.time <= wanted.time;
}

/** Whether each cluster's part of a release depends on which other clusters there are. */
export function dividesWork({ placement = [] }: Pick<Fleet, 'placement'>): boolean {
  return placement.some(({ replicas, maxClusters }) => replicas?.mode === 'divide' || maxClusters !== undefined);
}

interface ReleaseChoice {
  /** By cluster. One that is missing is left as it is. */
  readonly revisions: ReadonlyMap<string, StoredRevision>;
  readonly warnings: readonly Problem[];
}

export const NOWHERE_TO_RETURN = { code: 'NoRevision', message: 'no cluster has a revision to roll back to' };

/** The revisions that a rollback returns the clusters to. `wanted` is a revision's number, a release's ID or a commit. */
export function chooseRelease(
  histories: readonly ClusterHistory[],
  wanted: number | string | undefined,
  fleet: Pick<Fleet, 'placement' | 'targets'>,
): ReleaseChoice {
  const installed = histories.filter(({ revisions }) => revisions.length > 0);
  const { release, revisions, warnings } =
    wanted === undefined ? choosePrevious(installed) : chooseNamed(installed, wanted);
  if (!release || revisions.size === 0) throw new TrueupError(NOWHERE_TO_RETURN);

  const { id, clusters, divided = dividesWork(fleet) } = releaseIn(release);
  const isGone = (name: string): boolean =>
    !fleet.targets.some((target) => target.name === name) ||
    histories.some((history) => history.cluster === name && !installed.includes(history));
  const gone = sortedUnique(Object.keys(clusters), release.rollout?.clusters ?? []).filter(isGone);
  if (gone.length === 0) return { revisions, warnings };
  const message = `release ${id} was also for ${gone.join(', ')}, which the app has left`;
  if (!divided) return { revisions, warnings: [...warnings, { code: 'IncompleteRelease', message }] };
  throw new TrueupError({
    code: 'IncompleteRelease',
    message: `${message}, so rolling back would lose the replicas or objects that were placed there`,
    hint: "apply that release's source instead, which places them in the current clusters",
  });
}

type Choice = ReleaseChoice & { readonly release: StoredRevision | undefined };

/** Takes the clusters that have the current release to the one before it that failed nowhere. */
function choosePrevious(histories: readonly ClusterHistory[]): Choice {
  const headOf = ({ revisions }: ClusterHistory): StoredRevision => revisions.at(-1) as StoredRevision;
  const current = currentOf(histories);
  if (!current) return { release: undefined, revisions: new Map(), warnings: [] };
  const hasCurrent = (history: ClusterHistory): boolean => hasRelease(history.cluster, headOf(history), current);
  const passedOver = failedReleases(histories);
  // If a later run was killed, the current release is itself the one to return to.
  if (!histories.some((history) => history.wasKilled && hasCurrent(history)))
    passedOver.add(releaseIn(current).fingerprint);
  // Revisions that record neither a release nor a rollout cannot be matched, so each cluster goes back by itself.
  const isMatchable = isFleetWide(current);
  const previousIn = (history: ClusterHistory): StoredRevision | undefined =>
    history.revisions.findLast(
      (revision) =>
        isGood(revision) &&
        (isMatchable ? !passedOver.has(releaseIn(revision).fingerprint) : revision.digest !== headOf(history).digest),
    );
  const release = expectedOf(histories.map((one) => ({ ...one, revisions: [previousIn(one) ?? []].flat() })));

  const [revisions, warnings]: [Map<string, StoredRevision>, Problem[]] = [new Map(), []];
  for (const history of histories.filter((one) => one.wasKilled || hasCurrent(one))) {
    const [{ cluster, wasKilled }, head] = [history, headOf(history)];
    const shared = isMatchable ? release : undefined;
    const exact = shared && history.revisions.findLast((one) => isGood(one) && hasRelease(cluster, one, shared));
    // A cluster that missed that release, and has had nothing newer since, is already as it was then.
    const hasStayed = shared && isGood(head) && releaseIn(head).time < releaseIn(shared).time;
    const revision = exact ?? (hasStayed ? head : previousIn(history));
    if (!revision) {
      const message = 'has no earlier revision that succeeded, and is left as it is';
      warnings.push({ code: 'NoRevision', cluster, message });
      continue;
    }
    const moves = revision.digest !== head.digest || wasKilled;
    if (moves) revisions.set(cluster, revision);
    if (shared && !exact) {
      const outcome = `${moves ? 'returns to' : 'stays at'} ${releaseIn(revision).id}`;
      const message = `has no revision of release ${releaseIn(shared).id}, and ${outcome}`;
      warnings.push({ code: 'IncompleteRelease', cluster, message });
    }
  }
  return { release, revisions, warnings };
}

/** The fingerprints of the releases whose last revision in some cluster is not good, or was undone. */
function failedReleases(histories: readonly ClusterHistory[]): Set<string> {
  const failed = histories.flatMap(({ revisions }) => {
    const hasFailed = new Map<string, boolean>();
    for (const [index, revision] of revisions.entries())
      hasFailed.set(releaseIn(revision).fingerprint, !isGood(revision) || revisions[index + 1]?.undoes !== undefined);
    return [...hasFailed].flatMap(([fingerprint, isBad]) => (isBad ? fingerprint : []));
  });
  return new Set(failed);
}

/** The one release that `wanted` names, and its revision in each cluster that has it. */
export function findRelease(
  histories: readonly ClusterHistory[],
  wanted: number | string,
): { release: StoredRevision; revisions: Map<string, StoredRevision> } {
  const named = histories.flatMap(({ cluster, revisions }) => {
    const revision = findRevision(revisions, wanted, cluster);
    return revision ? { cluster, revision } : [];
  });
  const candidates = [...groupBy(named, ({ revision }) => releaseIn(revision).fingerprint).values()];
  const release = named[0]?.revision;
  if (!release) {
    const message = noSuchRevision(
      histories.flatMap(({ revisions }) => revisions),
      wanted,
    );
    throw new TrueupError({ code: 'NoRevision', message, hint: '`trueup history` lists them' });
  }
  if (candidates.length > 1) {
    const list = candidates.map(
      (same) => `${releaseIn(same[0]?.revision ?? release).id} in ${same.map(({ cluster }) => cluster).join(', ')}`,
    );
    const message = `revision ${wanted} is not the same release everywhere: ${list.join('; ')}`;
    throw new TrueupError({ code: 'NoRevision', message, hint: 'name the release instead' });
  }
  const revisions = new Map<string, StoredRevision>();
  for (const { cluster, revisions: own } of histories) {
    const revision = findRevision(own, wanted) ?? own.findLast((one) => hasRelease(cluster, one, release));
    if (revision) revisions.set(cluster, revision);
  }
  return { release, revisions };
}

/** Takes every cluster to one release, or refuses. */
function chooseNamed(histories: readonly ClusterHistory[], wanted: number | string): Choice {
  const { release, revisions } = findRelease(histories, wanted);
  const lacking = histories.flatMap(({ cluster }) => (revisions.has(cluster) ? [] : cluster));
  if (lacking.length === 0) return { release, revisions, warnings: [] };
  throw new TrueupError({
    code: 'IncompleteRelease',
    message: `release ${releaseIn(release).id} is in the history of ${[...revisions.keys()].join(', ')}, but not of ${lacking.join(', ')}`,
    hint: 'select the clusters that have it, or apply its source',
  });
}
