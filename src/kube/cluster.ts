import { systemClock, type Clock } from '../base/clock.ts';
import { TrueupError } from '../base/errors.ts';
import { nearest } from '../base/nearest.ts';
import type { Environment } from '../base/programs.ts';
import { DEFAULT_TIMINGS, type Timings } from '../base/timings.ts';
import type { OnSlowPlugin } from './auth/exec-plugin.ts';
import { impersonationOf } from './auth/impersonation.ts';
import { loadRestConfig, type RestConfig } from './auth/kubeconfig.ts';
import { Client } from './client.ts';
import { RestClient, type RequestPolicy } from './rest-client.ts';
import { Transport } from './transport/transport.ts';

/** For `connect`. */
export interface ConnectOptions {
  /** One kubeconfig file. The default is `KUBECONFIG`, then `~/.kube/config`, then the Pod's ServiceAccount. */
  kubeconfig?: string | undefined;
  /**
   * A kubeconfig's YAML or JSON, in place of any file. Several are merged as `KUBECONFIG` merges files. Like a file,
   * it may name programs to run and files to read, so take it only from somebody whom you trust.
   */
  kubeconfigText?: string | readonly string[] | undefined;
  /** The default is the current context. */
  context?: string | undefined;
  /** A user to impersonate, with these groups and this UID. */
  as?: string | undefined;
  asGroups?: readonly string[] | undefined;
  asUid?: string | undefined;
  /** Where `KUBECONFIG`, `HOME` and the proxy variables are read, and what plugins get. The default is `process.env`. */
  env?: Readonly<Record<string, string | undefined>> | undefined;
  /** @internal */
  timings?: Timings;
  /** @internal */
  onSlowPlugin?: OnSlowPlugin;
}

/** One cluster, as one user. Its connections open on first use, and do not keep a program from ending. */
export class Cluster {
  readonly context: string;
  readonly server: string;
  /** The context's namespace: the default for an app. */
  readonly namespace: string;
  /** @internal */
  readonly client: Client;
  readonly #transport: Transport;

  /** @internal */
  constructor(
    config: RestConfig,
    env: Environment,
    clock: Clock = systemClock,
    timings: Timings = DEFAULT_TIMINGS,
    onSlowPlugin?: OnSlowPlugin,
  ) {
    this.#transport = new Transport(config, env, clock, timings, onSlowPlugin);
    this.client = new Client(new RestClient(this.#transport, clock, { impersonate: impersonationOf(config.user) }));
    this.context = config.context;
    this.server = this.#transport.server;
    this.namespace = config.namespace;
  }

  /** @internal The same connections, as another user or with another fence. Closing either cluster closes both. */
  with(policy: RequestPolicy): Cluster {
    const own = { client: this.client.with(policy), close: () => this.close(), settled: () => this.settled() };
    return Object.assign(Object.create(this) as Cluster, own);
  }

  /** Ends every connection and request. */
  close(): void {
    this.#transport.close();
  }

  /** @internal To be awaited between `close` and `process.exit`, so that tokens which are being refreshed get stored. */
  settled(): Promise<void> {
    return this.#transport.credentials.settled();
  }
}

function isMisspeltKubeconfigText(name: string): boolean {
  return name !== 'kubeconfigText' && nearest(name, ['kubeconfigText'], 2) !== undefined;
}

/** Finds a cluster and its credentials as kubectl does. */
export async function connect(options: ConnectOptions = {}): Promise<Cluster> {
  const { kubeconfig, kubeconfigText, context, as, asGroups, asUid, env = process.env } = options;
  // Other unknown options are passed over, but without this one the program would write to the user's own cluster.
  const misspelt = kubeconfigText === undefined && Object.keys(options).find(isMisspeltKubeconfigText);
  if (misspelt)
    throw new TrueupError({
      code: 'InvalidArgument',
      message: `${misspelt} is no option`,
      hint: 'write kubeconfigText',
    });
  const config = loadRestConfig({ kubeconfig, kubeconfigText, context, env });
  const overrides = {
    ...(as && { as }),
    ...(asGroups?.length && { 'as-groups': [...asGroups] }),
    ...(asUid && { 'as-uid': asUid }),
  };
  return new Cluster(
    { ...config, user: { ...config.user, ...overrides } },
    env,
    systemClock,
    options.timings,
    options.onSlowPlugin,
  );
}
