// Connects an App to its clusters, with its own identity and no other.

import type { AppEnv } from '../app/index.ts';
import { TrueupError } from '../base/errors.ts';
import type { Client } from '../kube/client.ts';
import type { Cluster } from '../kube/cluster.ts';
import type { KubeObject } from '../objects/types.ts';
import type { AppObject } from './api/types.ts';
import type { RemoteClusters } from './clusters.ts';
import { impersonationFor, readSecret } from './tenant.ts';

export interface AppEnvRequest {
  /** The server's client. Its signal ends the App's work, and its fence holds for the App's writes in any cluster. */
  readonly client: Client;
  /** Ends the connections, if they are to outlast the client's signal. */
  readonly closing?: AbortSignal | undefined;
  /** Is told of the kubeconfig's Secret, once that has been read. */
  readonly onSecret?: ((secret: KubeObject) => void) | undefined;
}

export async function appEnvFor(
  home: Cluster,
  remotes: RemoteClusters,
  app: AppObject,
  { client, closing, onSecret }: AppEnvRequest,
): Promise<AppEnv> {
  const { signal = new AbortController().signal, beforeWrite } = client.policy;
  const env = { signal, variables: {}, onWarning: () => {} };
  const ref = app.spec.kubeConfig?.secretRef;
  if (!ref) {
    const cluster = home.with({ beforeWrite, impersonate: impersonationFor(app) });
    return { ...env, connect: async (context) => (context === undefined ? cluster : Promise.reject(noContexts())) };
  }
  // A kubeconfig is an identity that the namespace offers, as a ServiceAccount is. So the server reads it itself.
  const secret = await readSecret(client, app, ref);
  onSecret?.(secret);
  const connect = remotes.open(secret, ref.key, closing ?? signal);
  return { ...env, connect: async (context) => (await connect(context)).with({ beforeWrite }) };
}

function noContexts(): TrueupError {
  return new TrueupError({ code: 'InvalidApp', message: 'a context needs spec.kubeConfig' });
}
