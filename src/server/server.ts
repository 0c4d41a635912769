// Starts the server's controllers, and what they share.

import { ensureCrd } from '../engine/index.ts';
import type { Cluster } from '../kube/cluster.ts';
import { WatchMultiplexer } from '../kube/watch-multiplexer.ts';
import { omit } from '../objects/data/values.ts';
import type { KubeObject } from '../objects/types.ts';
import { LAST_APPLIED_ANNOTATION } from '../objects/well-known.ts';
import type { Runtime, Service } from '../runtime/index.ts';
import { serverCrds } from './api/crds.ts';
import { APPS } from './api/types.ts';
import { appEnvFor } from './app-env.ts';
import { AppController } from './app/controller.ts';
import { startAppSetController } from './appset/controller.ts';
import { RemoteClusters } from './clusters.ts';
import type { ServerContext } from './context.ts';
import { startForges } from './forge/start.ts';
import type { ServerOptions } from './options.ts';
import { Pushes } from './pushes.ts';
import { RendererPool } from './render/pool.ts';
import { Replicas } from './replicas.ts';
import { Shards } from './shards.ts';
import { SourceCache } from './sources/cache.ts';

/** Runs until the signal is aborted. An App's trouble is in its status, and never makes the server unready. */
export async function runServer(
  runtime: Runtime,
  home: Cluster,
  options: ServerOptions,
  signal: AbortSignal,
): Promise<Service> {
  const client = home.client.with({ signal });
  runtime.monitorServer(client);
  runtime.informerPool.listWatcher = new WatchMultiplexer(client).listAndWatch;
  await Promise.all(serverCrds().map((crd) => ensureCrd(client, crd, 'if changed')));
  const cache = runtime.informerCache(client);
  const apps = cache.informerFor(APPS, { transform: withoutBulk });
  await cache.waitForCacheSync(apps);

  const replicas = new Replicas(runtime, client, options.namespace);
  const [shards, pushes] = [new Shards(runtime, client, replicas), new Pushes(client, replicas)];
  const [sources, remotes] = [new SourceCache(runtime, options, signal), new RemoteClusters(options, client.timings)];
  pushes.onPush((repository) => sources.refreshRepository(repository));
  const context: ServerContext = {
    runtime,
    options,
    client,
    signal,
    apps,
    shards,
    sources,
    renderers: new RendererPool(runtime, options, signal),
    announcePush: (repository) => pushes.announce(repository),
    onPush: (listener) => pushes.onPush(listener),
    envOf: (app, request) => appEnvFor(home, remotes, app, request),
    inputsOf: (app) => appController.inputsOf(app),
  };
  const appController = new AppController(context);
  startAppSetController(context);
  startForges(context);

  return {
    unready: () => (replicas.alive() ? [] : ['this replica does not hold its Lease']),
    stopped: Promise.all([replicas.stopped, shards.stopped, sources.stopped]).then(() => {}),
  };
}

/** These two are most of an App, and the server only ever patches one. */
function withoutBulk(app: KubeObject): KubeObject {
  const annotations = app.metadata.annotations && omit(app.metadata.annotations, [LAST_APPLIED_ANNOTATION]);
  return {
    ...app,
    metadata: {
      ...app.metadata,
      annotations: annotations as Record<string, string> | undefined,
      managedFields: undefined,
    },
  };
}
