// Finds a revision by what a person calls it: its number, its release's ID, or the start of its commit. Pure.

import { TrueupError } from '../../base/errors.ts';
import { releaseIn } from './fleet-release.ts';
import { commitOf, recordedCommit, type StoredRevision } from './history.ts';

/** As in git. */
const SHORTEST_COMMIT = 4;

function startsCommit(wanted: number | string, id: string | undefined): boolean {
  return typeof wanted === 'string' && wanted.length >= SHORTEST_COMMIT && Boolean(id?.startsWith(wanted));
}

/** The latest revision that `wanted` fits. Throws if it fits several whose objects differ. `cluster` is for that error. */
export function findRevision(
  history: readonly StoredRevision[],
  wanted: number | string,
  cluster?: string,
): StoredRevision | undefined {
  const numbered = history.find(({ number }) => /^\d+$/.test(String(wanted)) && number === Number(wanted));
  const released = history.findLast((revision) => releaseIn(revision).id === wanted);
  const meaningOf = (revision: StoredRevision): string | undefined => {
    const [name, commit] = [`revision ${revision.number}`, commitOf(revision)];
    if (revision === numbered) return name;
    if (revision === released) return `release ${wanted} (${name})`;
    return startsCommit(wanted, commit) ? `commit ${commit?.slice(0, 12)} (${name})` : undefined;
  };
  const fitting = history.filter(meaningOf);
  if (new Set(fitting.map(({ digest }) => digest)).size <= 1) return numbered ?? fitting.at(-1);
  throw new TrueupError({
    code: 'AmbiguousRevision',
    ...(cluster && { cluster }),
    message: `${wanted} is ambiguous: it fits ${fitting.map(meaningOf).join(' and ')}, whose objects differ`,
    hint: "name one by its number or its release's ID, as `trueup history` shows them",
  });
}

/** Why `wanted` fits none of these revisions. */
export function noSuchRevision(revisions: readonly StoredRevision[], wanted: number | string): string {
  if (revisions.some((revision) => startsCommit(wanted, recordedCommit(revision)?.id)))
    return `commit ${wanted} was applied only with uncommitted changes`;
  const mayBeCommit = typeof wanted === 'string' && /^[\da-f]{7,}$/.test(wanted);
  return `there is no revision ${wanted}${mayBeCommit ? '; a commit has a revision only if it changed the app' : ''}`;
}
