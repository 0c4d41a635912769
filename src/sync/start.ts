import type { AppEnv } from '../app/index.ts';
import { describeProblem, type Problem } from '../base/errors.ts';
import { checkProtectable, type Policy } from '../engine/index.ts';
import type { Runtime } from '../runtime/index.ts';
import { runClusterSync } from './cluster-sync.ts';
import type { SyncConfig, SyncOptions } from './options.ts';
import { openSource, type SyncSourceOptions } from './source/open.ts';
import { watchForOneCluster } from './source/render.ts';
import type { SyncService } from './service.ts';
import { reloadable, type SyncSource } from './source/watcher.ts';

/** Opens local files or a repository, and syncs from there. The source's warnings go to the runtime's log. */
export async function startSync(
  callerEnv: AppEnv,
  runtime: Runtime,
  sourceOptions: SyncSourceOptions,
  options: SyncOptions,
): Promise<SyncService> {
  checkProtectable(options.policy.protectable);
  const env = { ...callerEnv, onWarning: warnOnce(runtime) };
  return runSync(env, runtime, await openSource(env, sourceOptions), options);
}

/** Keeps an app in step with a source, until the signal of `env` is aborted. */
export async function runSync(
  env: AppEnv,
  runtime: Runtime,
  source: SyncSource,
  options: SyncOptions,
): Promise<SyncService> {
  const { environment, clusters, components, inCluster } = source.options;
  const { name: app, fleet } = source.initialSpec;

  // A sync plans again and again with nobody watching. So an object that the cluster rejects fails by itself, and a
  // Job that its TTL has removed is not run again. A fleet runs no Job again, as when it is applied.
  const missingJobs = (fleet ?? clusters) ? 'skip' : 'skip-ttl';
  const policy: Policy = { ...options.policy, onRejection: 'fail-object', missingJobs };
  const wait = options.wait ?? options.rollbackOnFailure;
  const config: SyncConfig = { ...options, policy, wait, components, sourceName: source.name };
  const logStart = (where: object): void =>
    runtime.log.write('info', 'starting', { app, ...where, source: source.name, reportOnly: options.reportOnly });

  if (fleet && !inCluster) {
    logStart({ environment });
    return (await import('./fleet/fleet-sync.ts')).startFleetSync({ env, runtime, config }, source);
  }
  const { connected, watchSource } = await watchForOneCluster(env, source);
  const { context, server } = connected.cluster;
  logStart({ namespace: connected.app.namespace, context, server });
  const client = connected.cluster.client.with({ signal: env.signal });
  const service = runClusterSync({ runtime, client, app: connected.app, config, watchSource: reloadable(watchSource) });
  return {
    ...service,
    reports: () => [
      { target: connected.target, namespace: connected.app.namespace, sync: service.current()?.report() },
    ],
    recheck: () => service.current()?.recheck(),
    untilIdle: async () => service.current()?.untilIdle(),
  };
}

/** The source is rendered many times, and would repeat its warnings each time. */
export function warnOnce({ log }: Runtime): (warning: Problem) => void {
  const logged = new Set<string>();
  return (warning) => {
    if (!logged.has(describeProblem(warning))) log.write('warn', 'warning', { problems: [warning] });
    logged.add(describeProblem(warning));
  };
}
