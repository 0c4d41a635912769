// What `startController` takes and gives.

import type { Problem } from '../../base/errors.ts';
import type { Cluster } from '../../kube/cluster.ts';
import type { WebhookSettings } from '../admission/define.ts';

/** For `startController`. */
export interface StartControllerOptions {
  /** What `connect` from `trueup` returns. The default is the current context, or the Pod's own cluster. */
  readonly cluster?: Cluster | undefined;
  /** Stops the controllers. */
  readonly signal?: AbortSignal | undefined;
  /** Work in this namespace alone, with rights there alone. */
  readonly namespace?: string | undefined;
  /** Run only while this process holds a Lease. By default it is the one that `trueup controller` would take. */
  readonly leaderElect?: boolean | { readonly name?: string; readonly namespace?: string } | undefined;
  /** How many parents each controller syncs at once. The default is 16. */
  readonly workers?: number | undefined;
  /** Write children by server-side apply, in place of a three-way merge. */
  readonly serverSideApply?: boolean | undefined;
  /** Where to serve `/healthz`, `/readyz` and `/metrics`. The default host is 127.0.0.1. */
  readonly listen?: { readonly host?: string; readonly port: number } | undefined;
  /** How the API server reaches `validate` and `mutate`. The default suits one on this machine. False serves none. */
  readonly webhooks?: WebhookSettings | false | undefined;
  /** Gets every entry of the log. By default all but `debug` go to standard error, each as a line of JSON. */
  readonly log?: ((entry: ControllerLogEntry) => void) | undefined;
}

/** One entry of a controller's log. It holds no value of a Secret. */
export interface ControllerLogEntry {
  readonly level: 'debug' | 'info' | 'warn' | 'error';
  /** A fixed phrase, such as `sync failed`. */
  readonly message: string;
  readonly problems?: readonly Problem[] | undefined;
  readonly [field: string]: unknown;
}

/** Controllers that `startController` has started. */
export interface RunningController {
  /** Why they are not all running, such as a kind that is not served yet, or another leader. Empty once they are. */
  unready(): string[];
  /** Resolves once they are all running. Rejects with the reasons if they are stopped before that. */
  ready(): Promise<void>;
  /** Like aborting the signal, and then waiting for `stopped`. */
  stop(): Promise<void>;
  /** Resolves once they have been stopped, every sync has ended and the Lease is free. */
  readonly stopped: Promise<void>;
}
