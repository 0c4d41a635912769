// Connections to the clusters that Apps' kubeconfig Secrets name.

import { hash } from 'node:crypto';
import type { AppEnv } from '../app/index.ts';
import { onAbort, systemClock } from '../base/clock.ts';
import { getOrSet } from '../base/collections.ts';
import { TrueupError } from '../base/errors.ts';
import type { Timings } from '../base/timings.ts';
import { kubeconfigIn } from '../kube/auth/kubeconfig-secret.ts';
import { mistypedField } from '../kube/auth/kubeconfig-types.ts';
import type { RestConfig } from '../kube/auth/kubeconfig.ts';
import { Cluster } from '../kube/cluster.ts';
import { proxyFor } from '../kube/transport/proxy.ts';
import type { KubeObject } from '../objects/types.ts';
import { checkHost } from './hosts.ts';
import type { ServerOptions } from './options.ts';

/** A tenant's connection gets nothing of the server's environment, not even its proxy, which may hold a login. */
const NO_VARIABLES = {};
/** A tenant may name a server of its own, which could otherwise fill the memory with one answer. */
const MAX_ANSWER_BYTES = 128 << 20;

/** Apps with the same credentials for a context share one `Cluster`, and so its connections and watches. */
export class RemoteClusters {
  readonly #options: Pick<ServerOptions, 'allowedHosts'>;
  readonly #timings: Timings;
  /** By a hash of everything that the Secret says about the context. */
  readonly #shared = new Map<string, { cluster: Cluster; users: Set<AbortSignal> }>();

  constructor(options: Pick<ServerOptions, 'allowedHosts'>, timings: Timings) {
    this.#options = options;
    this.#timings = timings;
  }

  /** A Secret that cannot be used makes the returned function reject. Its clusters last until `signal` is aborted. */
  open(secret: KubeObject, key: string | undefined, signal: AbortSignal): AppEnv['connect'] {
    let configOf: ReturnType<typeof kubeconfigIn> | undefined;
    return async (context) => {
      signal.throwIfAborted();
      configOf ??= kubeconfigIn(secret, key);
      return this.#acquire(configOf(context), signal);
    };
  }

  #acquire(config: RestConfig, signal: AbortSignal): Cluster {
    checkTypes(config);
    const id = hash('sha256', JSON.stringify(config), 'base64');
    const { cluster, users } = getOrSet(this.#shared, id, () => ({ cluster: this.#connect(config), users: new Set() }));
    if (users.has(signal)) return cluster;
    users.add(signal);
    onAbort(signal, () => {
      users.delete(signal);
      if (users.size > 0) return;
      this.#shared.delete(id);
      cluster.close();
    });
    return cluster;
  }

  #connect(config: RestConfig): Cluster {
    const checkAddress = (url: URL): void => checkHost(this.#options.allowedHosts, 'cluster', url);
    const cluster = new Cluster(
      { ...config, checkAddress, maxAnswerBytes: MAX_ANSWER_BYTES },
      NO_VARIABLES,
      systemClock,
      this.#timings,
    );
    // The transport checks these too, but only at the first request, when a fleet would take it for an outage.
    const server = new URL(cluster.server);
    for (const url of [server, proxyFor(server, config.cluster['proxy-url'], NO_VARIABLES)]) if (url) checkAddress(url);
    return cluster;
  }
}

function checkTypes({ context: name, namespace, cluster, user }: RestConfig): void {
  const contexts = [{ name, context: { namespace } }];
  const { path } = mistypedField({ contexts, clusters: [{ cluster }], users: [{ user }] }) ?? {};
  if (path)
    throw new TrueupError({
      code: 'InvalidCredentials',
      message: `the kubeconfig's ${path.slice(2, 4).join('.')} has the wrong type`,
    });
}
