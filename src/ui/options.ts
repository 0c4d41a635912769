import type { Environment } from '../base/programs.ts';
import type { Policy } from '../engine/index.ts';
import type { Cluster } from '../kube/cluster.ts';
import type { Log } from '../runtime/index.ts';
import type { ServerOptions } from '../server/index.ts';

export interface UiOptions {
  /** The cluster that is shown first, with the process's own identity. */
  readonly home: Cluster;
  /** The kubeconfig's contexts, and the way to one of them. A server has none. */
  readonly contexts?: { readonly names: readonly string[]; readonly connect: (name: string) => Promise<Cluster> };
  /** Show only this namespace. */
  readonly namespace?: string | undefined;
  readonly project?: ProjectOptions | undefined;
  readonly readOnly: boolean;
  /** For the clusters that Apps' kubeconfig Secrets name. */
  readonly allowedHosts: ServerOptions['allowedHosts'];
  /** Words the problems in a document as the command line does. */
  readonly reword: <Value>(value: Value) => Value;
  readonly log: Log;
  readonly signal: AbortSignal;
}

interface ProjectOptions {
  /** Its file or its folder. The default is the nearest, if there is one. */
  readonly path: string | undefined;
  readonly policy: Policy;
  /** For the programs that render it. */
  readonly variables: Environment;
}

export interface OidcOptions {
  readonly issuer: URL;
  readonly clientId: string;
  /** The name of a Secret in the server's namespace, whose `clientSecret` is the client's. A public client has none. */
  readonly secretName: string | undefined;
  readonly scopes: readonly string[];
  readonly usernameClaim: string;
  readonly usernamePrefix: string;
  readonly groupsClaim: string;
  readonly groupsPrefix: string;
}
