// Namespaces that the hub makes in a member only because copies need them.

import { TrueupError } from '../../base/errors.ts';
import { copyFor, deleteCopy, putCopy, type Withdrawn } from './copies.ts';
import { isApplySetMember, AlreadyOwnedError } from '../../engine/guards/ownership.ts';
import { NAMESPACES } from '../../kube/resource.ts';
import type { ObjectMeta } from '../../objects/types.ts';
import { MANAGED_LABEL, OWNER_ANNOTATION } from '../api/types.ts';
import type { Link } from '../clusters/link.ts';
import type { Shared } from '../shared.ts';

const namespaceOf = (metadata: ObjectMeta) => ({ apiVersion: 'v1', kind: 'Namespace', metadata });

export function isMadeForCopies(link: Link, metadata: ObjectMeta): boolean {
  return isApplySetMember(metadata, link.app, undefined) && !metadata.annotations?.[OWNER_ANNOTATION];
}

export async function ensureMemberNamespace({ identity }: Shared, link: Link, name: string): Promise<void> {
  const known = link.namespaceOf(name);
  if (known?.deletionTimestamp) throw new TrueupError(`the namespace ${name} is being deleted`);
  if (known) return;
  const copy = copyFor(namespaceOf({ name, labels: { [MANAGED_LABEL]: 'true' } }), identity.digestKey);
  try {
    const put = await putCopy(link, NAMESPACES, copy, { adopts: false, isLikelyNew: true });
    if ('metadata' in put) link.namespaces.assume(namespaceOf(put.metadata));
  } catch (error) {
    if (!(error instanceof AlreadyOwnedError)) throw error;
  }
}

/** The engine's guards keep one that holds anything else. Undefined if it is not ours to delete. */
export async function tidyNamespace(link: Link, name: string, isNeeded: () => boolean): Promise<Withdrawn | undefined> {
  const known = link.namespaceOf(name);
  if (!known || isNeeded() || known.deletionTimestamp || !isMadeForCopies(link, known)) return undefined;
  // The guards take a moment, in which a copy may have set out for it.
  const client = link.client.fencedBy(async () => {
    if (isNeeded()) throw new TrueupError(`the namespace ${name} is needed again`);
  });
  const { app, discover } = link;
  return deleteCopy({ client, app, discover, namespaceOf: link.namespaceOf }, NAMESPACES, namespaceOf(known));
}
