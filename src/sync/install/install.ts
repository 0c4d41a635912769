import type { AppEnv } from '../../app/index.ts';
import { TrueupError } from '../../base/errors.ts';
import { checkProtectable } from '../../engine/index.ts';
import { discover } from '../../kube/discovery.ts';
import type { KubeObject } from '../../objects/types.ts';
import { hasPassword, readKeyFile } from '../../sources/index.ts';
import { openSource, type SyncSourceOptions } from '../source/open.ts';
import { watchForOneCluster } from '../source/render.ts';
import { loadOnce } from '../source/watcher.ts';
import { syncManifests, type SyncInstallOptions } from './manifests.ts';

/** Renders the source once, to learn which rights its sync needs, and returns the manifests that run that sync. */
export async function installSync(
  env: AppEnv,
  sourceOptions: SyncSourceOptions,
  options: SyncInstallOptions,
): Promise<KubeObject[]> {
  const { git, components } = sourceOptions;
  if (!git && components)
    throw new TrueupError({
      code: 'ComponentsNeedGit',
      message:
        'selecting components needs git: the Pod would take the rendered components for the whole app, and prune the rest',
    });
  if (git && hasPassword(git.url))
    throw new TrueupError({
      code: 'LoginInUrl',
      message: 'the URL contains credentials, which would be printed in the manifests',
      hint: 'put it in a Secret',
    });
  checkProtectable(options.policy.protectable);

  const { connected, watchSource } = await watchForOneCluster(env, await openSource(env, sourceOptions));
  const { app, cluster } = connected;
  const [{ objects, readiness, namespaces, paramsReads }, discovery] = await Promise.all([
    loadOnce(watchSource, env.signal),
    discover(cluster.client.with({ signal: env.signal })),
  ]);
  if (!git && readiness?.length)
    env.onWarning({
      code: 'ReadinessRulesOmitted',
      message: "the project's readiness rules are left out",
      hint: 'sync from git, so that the Pod reads the project itself',
    });
  const keys = await Promise.all(git?.signers?.keyFiles.map((file) => readKeyFile(file, env.signal)) ?? []);
  const source = { objects, namespaces, paramsReads, keys, readsGit: Boolean(git) };
  return syncManifests({ ...source, app, discovery, options, warn: env.onWarning });
}
