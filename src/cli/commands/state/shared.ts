// From the flags of `trueup state` to a request.

import { TrueupError } from '../../../base/errors.ts';
import { readRequested, type Checkpoint, type SaveRequest } from '../../../state/index.ts';
import type { ClusterFlags } from '../../definitions/flags.ts';
import { collectEarlyOnceLarge } from '../../heap.ts';
import type { Session } from '../../session.ts';

export interface StoreFlags extends ClusterFlags {
  store?: string | undefined;
  storeNamespace?: string;
  file?: string;
  identity?: string[];
  revision?: number;
}

export interface SaveFlags extends StoreFlags {
  kind?: string[];
  policy?: string;
  recipient?: string[];
  plaintext?: boolean;
  startOver?: boolean;
}

/** Connects to the store's cluster. */
export async function requestFrom(session: Session, flags: SaveFlags): Promise<Omit<SaveRequest, 'name'>> {
  collectEarlyOnceLarge();
  const { store: context, storeNamespace, file, namespace, policy, plaintext, startOver } = flags;
  if (!file && !context)
    throw new TrueupError({
      code: 'InvalidArgument',
      message: 'no location for the checkpoint is given',
      hint: 'pass --store CONTEXT or --file PATH',
    });
  return {
    store: file ? undefined : await session.open({ ...flags, context }),
    storeNamespace,
    file,
    identityFiles: flags.identity,
    recipients: flags.recipient,
    plaintext,
    namespace,
    kinds: flags.kind,
    policy,
    startOver,
    signal: session.signal,
  };
}

export async function readCheckpoint(session: Session, flags: StoreFlags, name: string): Promise<Checkpoint> {
  const checkpoint = await readRequested({ ...(await requestFrom(session, flags)), name, revision: flags.revision });
  const { id, time, namespace, missing } = checkpoint;
  session.report({ checkpoint: { name, id, time, namespace, complete: missing.length === 0 } });
  return checkpoint;
}

export function describeBytes(bytes: number): string {
  return bytes < 1e6 ? `${Math.ceil(bytes / 1000)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}
