// The `proof` in a FederatedObject's status: a hash of what an app's inventory would record about a copy. It leaves out
// the resourceVersion, so that a copy's status does not change it. Pure.

import { hash } from 'node:crypto';
import { refuseNewer } from '../../base/formats.ts';
import { entryFor, hashFields, type FieldHashes } from '../../engine/index.ts';
import type { KubeObject } from '../../objects/types.ts';
import { DIGEST_ANNOTATION } from '../../objects/well-known.ts';

/** Format 1 has no prefix. It hashed no values, so it never matches, and its copy gets one dry run. */
const FORMAT = 2;

/** A copy without its body. */
export type HashedCopy = Pick<KubeObject, 'metadata'> & { readonly hashes?: FieldHashes | undefined };

/** Undefined for an object that the hub has not applied. */
export function hashesOfCopy(copy: KubeObject, digestKey: Buffer): FieldHashes | undefined {
  const entry = entryFor(copy.metadata);
  return entry.digest ? hashFields(copy, entry, digestKey) : undefined;
}

/** Under an autoscaler the generation counts too, so that a change of replicas brings a check that it is still there. */
export function proofOf({ metadata, hashes }: HashedCopy, isAutoscaled: boolean): string {
  const state = [entryFor(metadata), hashes, isAutoscaled && metadata.generation];
  return `${FORMAT}.${hash('sha256', JSON.stringify(state), 'base64url').slice(0, 16)}`;
}

export function checkProofFormat(proof: string | undefined): void {
  refuseNewer("the copy's proof", /^(\d+)\./.exec(proof ?? '')?.[1] ?? 1, FORMAT);
}

/** Whether the copy has this digest, and its fields are as they were when `proof` was made. */
export function isUpToDate(live: HashedCopy, digest: string, proof: string | undefined): boolean {
  return (
    !live.metadata.deletionTimestamp &&
    live.metadata.annotations?.[DIGEST_ANNOTATION] === digest &&
    (proof === proofOf(live, false) || proof === proofOf(live, true))
  );
}
