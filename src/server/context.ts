// What the server's controllers share.

import type { AppEnv } from '../app/index.ts';
import type { Client, NamespacedName } from '../kube/client.ts';
import type { SharedInformer } from '../kube/shared-informer.ts';
import type { Runtime } from '../runtime/index.ts';
import type { AppObject } from './api/types.ts';
import type { AppEnvRequest } from './app-env.ts';
import type { ServerOptions } from './options.ts';
import type { Renderers } from './render/types.ts';
import type { Sources } from './sources/types.ts';

export interface ServerContext {
  readonly runtime: Runtime;
  readonly options: ServerOptions;
  /** The server's own identity. It must read and write nothing on a tenant's behalf. */
  readonly client: Client;
  readonly signal: AbortSignal;
  /** Every App, whichever replica runs it. It has synced before any controller starts. */
  readonly apps: SharedInformer;
  readonly shards: ShardOwnership;
  readonly sources: Sources;
  readonly renderers: Renderers;
  /** Connections to the App's clusters, with its own identity. */
  readonly envOf: (app: AppObject, request: AppEnvRequest) => Promise<AppEnv>;
  /** The paths that the App's last rendering read, if this replica runs it. */
  readonly inputsOf: (app: AppObject) => readonly string[] | undefined;
  /** Has every replica fetch the repository with this `repositoryIdOf`. */
  readonly announcePush: (repository: string) => Promise<void>;
  /** `listener` hears of each push that any replica has announced. */
  readonly onPush: (listener: (repository: string) => void) => void;
}

/** Each key, such as an App's, belongs to one replica at a time. */
export interface ShardOwnership {
  /** The server's client while this replica has the key. It can write only until then, and is aborted afterwards. */
  clientFor(key: string): Client | undefined;
  /** `listener` is called whenever this replica has gained keys. */
  onAcquired(listener: () => void): void;
  /** The Lease that whichever replica has the key renews. */
  leaseFor(key: string): Required<NamespacedName>;
  /** The replica gives the key up only after `ended`, so that its last writes never overlap with the next replica's. */
  keepUntil(key: string, ended: Promise<unknown>): void;
}
