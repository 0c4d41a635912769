import type { Environment } from '../../base/programs.ts';
import type { Client, ListRequest } from '../../kube/client.ts';
import type { GroupKind } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { Checkouts } from './checkouts.ts';
import type { Draft } from './draft.ts';
import type { PeerObjects } from './input.ts';
import type { Omissions } from './unread.ts';

export interface ImportContext {
  readonly objects: PeerObjects;
  readonly checkouts: Checkouts;
  /** Only the objects in this namespace become Apps. Those elsewhere are there to be referred to. */
  readonly namespace: string | undefined;
  /** Where the Apps go, in place of their originals' namespaces. */
  readonly appNamespace: string | undefined;
  readonly env: Environment;
  readonly signal: AbortSignal;
}

/** A tool that can be imported from. */
export interface Peer {
  /** What becomes an App, in words. */
  readonly imports: string;
  readonly isOwnKind: (kind: GroupKind) => boolean;
  /** For an object of a file that names none. */
  readonly namespace: string;
  /** By kind: the fields that no conversion reads. */
  readonly omissions: Readonly<Record<string, Omissions>>;
  /** By kind: why such an object gives no App. */
  readonly unconverted: Readonly<Record<string, string>>;
  list(client: Client, request: ListRequest): Promise<KubeObject[]>;
  /** Each of `objects` that no draft has read is reported. */
  convert(context: ImportContext): Promise<{ drafts: Draft[]; objects: KubeObject[] }>;
}
