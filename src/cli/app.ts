// Between the flags and the application layer, for every command that is about an app.

import {
  connectApp,
  headerFields,
  perClusterFields,
  resolveApp,
  whereInstalled,
  withSource,
  type AppEnv,
  type AppSpec,
  type ConnectedApp,
  type ConnectedTarget,
  type GitOptions,
  type OpenedSource,
  type ResolveOptions,
  type SourceRequest,
} from '../app/index.ts';
import { getOrSet } from '../base/collections.ts';
import { failOn, TrueupError } from '../base/errors.ts';
import type { App } from '../engine/index.ts';
import type { Cluster } from '../kube/cluster.ts';
import { appHeading, fleetHeading } from '../views/heading.ts';
import type { AppFlags, GitFlags, SourceFlags } from './definitions/flags.ts';
import type { Session } from './session.ts';
import { settingsOf } from './settings.ts';
import type { Line } from './terminal/stream.ts';

export function resolveOptionsOf(session: Session, flags: AppFlags & SourceFlags): ResolveOptions {
  const { io, signal } = session;
  const { app, namespace, context, inCluster, project, skipHooks } = flags;
  return {
    app,
    namespace,
    context,
    inCluster,
    project,
    skipHooks,
    environment: flags.env,
    clusters: flags.cluster,
    paths: flags.filename,
    kustomizations: flags.kustomize,
    kustomize: { ...(flags.helmCharts && { helmCharts: true }), ...(flags.filesAbove && { filesAbove: true }) },
    components: flags.component,
    valuesFiles: flags.values,
    decryption: { env: io.env, signal },
    settings: settingsOf(flags, (warning) => session.warn(warning)),
  };
}

export function sourceRequestOf(session: Session, flags: AppFlags & SourceFlags & GitFlags): SourceRequest {
  return { ...resolveOptionsOf(session, flags), git: gitOptionsOf(flags) };
}

function gitOptionsOf(flags: GitFlags): GitOptions | undefined {
  const { git: url, ref, path, allowCode, allowRepository: chartRepositories, signedBy: keyFiles, signed } = flags;
  if (signed && !keyFiles) throw invalidFlags('--signed needs --signed-by');
  if (url !== undefined)
    return { url, ref, path, allowCode, chartRepositories, signers: keyFiles && { keyFiles, signed } };
  if (chartRepositories) throw invalidFlags('--allow-repository needs --git');
  if (keyFiles) throw invalidFlags('--signed-by needs --git');
  if ((ref ?? path ?? allowCode) !== undefined) throw invalidFlags('--ref, --path and --allow-code need --git');
  return undefined;
}

export function invalidFlags(message: string): TrueupError {
  return new TrueupError({ code: 'InvalidArgument', message });
}

/** Fetches the source first, if it is in a repository. */
export function usingSource<Result>(
  session: Session,
  request: SourceRequest,
  task: (source: OpenedSource) => Promise<Result>,
): Promise<Result> {
  return withSource(appEnvOf(session, {}), request, task);
}

/** `open` makes a connection, which is then kept for its context. */
export function appEnvOf(session: Session, flags: AppFlags & SourceFlags, open = session.open.bind(session)): AppEnv {
  const connections = new Map<string | undefined, Promise<Cluster>>();
  return {
    connect: (context) =>
      getOrSet(connections, context, () =>
        open({ ...flags, context }).catch((error: unknown) => {
          connections.delete(context);
          throw error;
        }),
      ),
    signal: session.signal,
    variables: session.io.env,
    stdin: flags.filename?.includes('-') ? session.io.stdin : undefined,
    onWarning: (warning) => session.warn(warning),
    onRetry: (message) => session.err.line(['dim', message]),
  };
}

/** Connects, and opens the output with where that has led. */
export async function openApp(
  session: Session,
  flags: AppFlags & SourceFlags,
  spec: AppSpec,
  sourceEnv: OpenedSource['env'] = {},
): Promise<ConnectedApp> {
  const commit = sourceEnv.checkout?.commit;
  if (spec.fleet) {
    session.heading(fleetHeading(spec, commit));
    session.report({ ...headerFields(spec), commit });
    return connectApp({ ...appEnvOf(session, flags), ...sourceEnv }, spec);
  }
  const app = await connectApp({ ...appEnvOf(session, flags, session.connect.bind(session)), ...sourceEnv }, spec);
  for (const one of app.connected) session.heading(appHeading(spec, one, commit));
  session.report({ ...headerFields(spec, app.connected), commit });
  return app;
}

/** For a command that needs no source. */
export async function inspectApp(session: Session, flags: AppFlags): Promise<ConnectedApp> {
  return openApp(session, flags, await resolveApp(resolveOptionsOf(session, flags), 'inspect'));
}

/** What a command has to say about one cluster. */
type ClusterOutput = { readonly lines: readonly Line[]; readonly json: object };
type NamedOutput = ClusterOutput & { readonly cluster: string };

/** Prints each cluster's output, under the cluster's name in a fleet. */
export function printClusters(session: Session, spec: AppSpec, outputs: readonly NamedOutput[]): void {
  const fields = outputs.map(({ cluster, json }) => ({ cluster, ...json }));
  session.report(perClusterFields(spec, fields));
  for (const { cluster, lines } of outputs) session.print(cluster ? [[['bold', `In ${cluster}:`]], ...lines] : lines);
}

/** `name` is the cluster's in a fleet. */
export type ClusterTask = (cluster: Cluster, app: App, name?: string) => Promise<ClusterOutput>;

/** Runs a task in each of the app's clusters. `isInTurn` is for a task that may ask a question. */
export async function inClusters(session: Session, flags: AppFlags, task: ClusterTask, isInTurn = false): Promise<0> {
  const opened = await inspectApp(session, flags);
  const run = async ({ target: { name }, cluster, app }: ConnectedTarget): Promise<NamedOutput> => ({
    cluster: name,
    ...(await task(cluster, app, name || undefined)),
  });
  const { results, problems } = await whereInstalled(opened, run, isInTurn ? 1 : Infinity);
  printClusters(session, opened.spec, results);
  failOn(problems);
  return 0;
}
