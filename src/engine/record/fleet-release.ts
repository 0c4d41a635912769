// Which release a revision belongs to. See docs/reference/formats.md.

import { hash } from 'node:crypto';
import type { Revision } from '../model/changes.ts';
import { recordedCommit, type Release, type StoredRevision } from './history.ts';

export const RELEASE_ID_LENGTH = 8;

/**
 * Only a fleet stores its releases. A revision without one is known by its rollout, which the other clusters share,
 * or else by its digest. That digest is keyed wherever it covers a Secret, so it is safe to show.
 */
export function releaseIn({ release, rollout, digest, time }: StoredRevision): Release {
  if (release) return release;
  const fingerprint = rollout ? hash('sha256', rollout.id, 'hex').slice(0, 16) : digest;
  const started = rollout?.id.split(' ')[0] ?? time.replace('Z', '.000Z');
  return { id: fingerprint.slice(0, RELEASE_ID_LENGTH), fingerprint, time: started, clusters: {} };
}

/** Whether the revision can be matched with those of other clusters. */
export function isFleetWide({ release, rollout }: StoredRevision): boolean {
  return (release ?? rollout) !== undefined;
}

/** A history without what only the engine may see. */
export function shownRevisions(history: readonly StoredRevision[]): Revision[] {
  return history.map((revision, index) => {
    const { number, time, state, ready, objects, changed, description, user, rollout } = revision;
    const commit = recordedCommit(revision);
    return {
      number,
      release: releaseIn(revision).id,
      time,
      state,
      ...(ready !== undefined && { ready }),
      objects,
      changed,
      ...(description && { description }),
      ...(commit && { commit }),
      ...(user && { user }),
      ...(rollout && { rollout }),
      ...(history[index + 1]?.undoes && { rolledBack: true as const }),
    };
  });
}
