// sync, and the command that installs it in a cluster.

import { policyOf } from '../../engine/index.ts';
import {
  loadSync,
  loadSyncInstaller,
  type SyncInstallOptions,
  type SyncOptions,
  type SyncSourceOptions,
} from '../../sync/index.ts';
import { appEnvOf, invalidFlags, sourceRequestOf } from '../app.ts';
import type { PlanFlags } from '../definitions/flags.ts';
import { runService, type ServiceFlags } from '../service.ts';
import type { Session } from '../session.ts';

type SyncFlags = PlanFlags & ServiceFlags & Omit<SyncOptions, 'policy'> & { interval?: number };

export async function syncCommand(session: Session, flags: SyncFlags): Promise<0> {
  const reportOnly = flags.reportOnly ?? flags.dryRun;
  if (reportOnly && flags.leaderElect)
    throw invalidFlags('--report-only writes nothing, so it cannot hold the Lease of --leader-elect');
  const [source, options] = [sourceOptionsOf(session, flags), { ...flags, reportOnly, policy: policyOf(flags) }];
  const { startSync } = await loadSync();
  return runService(session, flags, (runtime) => startSync(appEnvOf(session, flags), runtime, source, options));
}

/** The flags that say how the source is rendered. Files are rendered at installation, so their Pod needs none. */
const RENDERING = ['filename', 'kustomize', 'project', 'env', 'cluster', 'component'];
const PARAMETERS = ['values', 'set', 'setString', 'setJson', 'setFile', 'setLiteral'];
/** The flags that concern this command or this machine's connection, and are not passed on to the Pod. */
const LOCAL = ['app', 'namespace', 'output', 'image', 'gitSecret', 'signedBy', 'createNamespace', 'leaderElect'];
const CONNECTION = ['kubeconfig', 'context', 'as', 'asGroup', 'asUid'];

export async function installSyncCommand(
  session: Session,
  flags: SyncFlags & { image?: string; gitSecret?: string },
): Promise<0> {
  if (flags.git === undefined && flags.gitSecret !== undefined) throw invalidFlags('--git-secret needs --git');
  const argsFor: SyncInstallOptions['argsFor'] = (app, sourceFolder, keyFiles) => [
    'sync',
    `--app=${app.name}`,
    `--namespace=${app.namespace}`,
    ...session.flagsAsGiven([...LOCAL, ...CONNECTION, ...(sourceFolder ? [...RENDERING, ...PARAMETERS] : [])]),
    ...(sourceFolder ? [`--filename=${sourceFolder}`] : flags.env ? ['--in-cluster'] : []),
    ...keyFiles.map((file) => `--signed-by=${file}`),
    ...(flags.reportOnly ? [] : ['--leader-elect']),
  ];
  const { installSync } = await loadSyncInstaller();
  const options = { ...flags, policy: policyOf(flags), argsFor };
  const manifests = await installSync(appEnvOf(session, flags), sourceOptionsOf(session, flags), options);
  await session.printObjects(manifests, flags);
  return 0;
}

function sourceOptionsOf(session: Session, flags: SyncFlags): SyncSourceOptions {
  return { ...sourceRequestOf(session, flags), interval: flags.interval, timings: session.timings };
}
