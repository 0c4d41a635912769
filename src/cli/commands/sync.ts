// sync, and the command that installs it in a cluster.

import { describeProblem, TrueupError, type Problem } from '../../base/errors.ts';
import { checkProtectable } from '../../engine/guards/protection.ts';
import { discover } from '../../kube/discovery.ts';
import { hasPassword } from '../../sources/git.ts';
import { AppSync } from '../../sync/app-sync.ts';
import type { SyncOptions } from '../../sync/options.ts';
import { loadOnce, runSync } from '../../sync/run.ts';
import { appEnvOf } from '../app.ts';
import { runService, type ServiceFlags } from '../service.ts';
import type { Session } from '../session.ts';
import { openSyncSource, type SyncSourceFlags } from '../subjects/sync-source.ts';
import { openSyncSubject } from '../subjects/sync-subject.ts';

type Flags = SyncSourceFlags & ServiceFlags & Omit<SyncOptions, 'sourceName'>;

export async function syncCommand(session: Session, flags: Flags): Promise<0> {
  const reportOnly = flags.reportOnly ?? flags.dryRun;
  if (reportOnly && flags.leaderElect)
    throw new TrueupError('--report-only writes nothing, so it cannot hold the Lease of --leader-elect');
  checkProtectable(flags.protectable);
  return runService(session, flags, async (runtime) => {
    const said = new Set<string>();
    const warn = (warning: Problem): void => {
      if (said.size < said.add(describeProblem(warning)).size)
        runtime.log.write('warn', 'warning', { problems: [warning] });
    };
    const source = await openSyncSource(session, flags, warn);
    const { name: sourceName } = source;
    const [options, leaderElect] = [{ ...flags, reportOnly, sourceName }, flags.leaderElect ?? false];
    if (source.first.fleet && !flags.inCluster) {
      runtime.log.write('info', 'starting', {
        app: source.first.name,
        environment: flags.env,
        source: sourceName,
        reportOnly,
      });
      return (await import('./fleet/sync.ts')).startFleetSync(appEnvOf(session, flags), source, {
        runtime,
        options,
        leaderElect,
        signal: session.signal,
      });
    }
    const { cluster, app, watchSource } = await openSyncSubject(appEnvOf(session, flags), source, flags);
    const { context, server } = cluster;
    runtime.log.write('info', 'starting', {
      app: app.name,
      namespace: app.namespace,
      context,
      server,
      source: sourceName,
      reportOnly,
    });
    return runSync({
      runtime,
      client: cluster.client.with({ signal: session.signal }),
      app,
      watchSource,
      start: (client) => new AppSync(runtime, client, app, { ...options, missingJobs: flags.cluster && 'skip' }),
      leaderElect,
      createNamespace: flags.createNamespace ?? false,
    });
  });
}

/** These say how the source is rendered. Files are rendered now, so for them the Pod needs none. */
const RENDERING = ['filename', 'kustomize', 'project', 'env', 'cluster', 'component', 'values', 'set', 'skipHooks'];
/** These are about this machine, or this command. */
const LOCAL = [
  'app',
  'namespace',
  'kubeconfig',
  'context',
  'as',
  'asGroup',
  'asUid',
  'output',
  'image',
  'gitSecret',
  'createNamespace',
  'leaderElect',
];

export async function installSyncCommand(
  session: Session,
  flags: Flags & { image?: string; gitSecret?: string },
): Promise<0> {
  const { git, gitSecret, image } = flags;
  if (git === undefined && gitSecret !== undefined) throw new TrueupError('--git-secret needs --git');
  if (git === undefined && flags.component)
    throw new TrueupError(
      '-c needs --git: the Pod would take the rendered components for the whole app, and prune the rest',
    );
  if (git !== undefined && hasPassword(git))
    throw new TrueupError({
      message: 'the URL holds a login, which would be printed',
      hint: 'put it in a Secret, and pass --git-secret',
    });
  checkProtectable(flags.protectable);
  const warn = (warning: Problem): void => session.warn(warning);
  const { cluster, app, watchSource } = await openSyncSubject(
    appEnvOf(session, flags),
    await openSyncSource(session, flags, warn),
    flags,
  );
  const [{ objects, readiness }, discovery, { syncManifests }] = await Promise.all([
    loadOnce(watchSource, session.signal),
    discover(cluster.client.with({ signal: session.signal })),
    import('../../sync/install/manifests.ts'),
  ]);
  const readsGit = git !== undefined;
  if (!readsGit && readiness?.length)
    warn({
      message: "the project's readiness rules are left out",
      hint: 'with --git, the Pod reads the project itself',
    });
  const passedOn = [
    `--app=${app.name}`,
    `--namespace=${app.namespace}`,
    ...session.flagsAsGiven(readsGit ? LOCAL : [...LOCAL, ...RENDERING]),
    ...(readsGit && flags.env ? ['--in-cluster'] : []),
  ];
  await session.printObjects(
    syncManifests({ app, objects, discovery, options: flags, flags: passedOn, readsGit, gitSecret, image, warn }),
    flags,
  );
  return 0;
}
