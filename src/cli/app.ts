// Between the flags and the application layer, for every command that is about an app.

import { connectApp, type ConnectedApp } from '../app/connect.ts';
import { headerFields, perClusterFields } from '../app/documents.ts';
import { whereInstalled } from '../app/each-target.ts';
import { resolveApp, type ResolveOptions } from '../app/resolve.ts';
import type { AppEnv, AppSpec } from '../app/spec.ts';
import { getOrSet, listSome, plural } from '../base/collections.ts';
import { failOn } from '../base/errors.ts';
import type { App } from '../engine/model/app.ts';
import type { Cluster } from '../kube/cluster.ts';
import type { AppFlags, ClusterFlags, SourceFlags } from './definitions/flags.ts';
import type { Session } from './session.ts';
import { parseSetting } from './settings.ts';
import type { Line } from './terminal/stream.ts';

export function resolveOptionsOf(flags: AppFlags & SourceFlags): ResolveOptions {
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
    components: flags.component,
    valuesFiles: flags.values,
    settings: flags.set?.map(parseSetting),
  };
}

/** `open` makes a connection, which is then kept for its context. */
export function appEnvOf(
  session: Session,
  flags: ClusterFlags & SourceFlags,
  open = (given: ClusterFlags): Promise<Cluster> => session.open(given),
): AppEnv {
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
  flags: ClusterFlags & SourceFlags,
  spec: AppSpec,
): Promise<ConnectedApp> {
  const { name, fleet, targets, source } = spec;
  const environment = source.environment?.name;
  if (fleet) {
    const all = plural(fleet.targets.length, 'cluster');
    const count = targets.length < fleet.targets.length ? `${targets.length} of ${all}` : all;
    const names = targets.map((target) => target.name);
    session.heading([['bold', environment ?? ''], ['dim', ` (${count}: ${listSome(names, 6)})`], `: app ${name}`]);
    session.report(headerFields(spec));
    return connectApp(appEnvOf(session, flags), spec);
  }
  const app = await connectApp(
    appEnvOf(session, flags, (given) => session.connect(given)),
    spec,
  );
  for (const {
    cluster,
    app: { namespace },
  } of app.connected)
    session.announce(
      cluster,
      `app ${name} in namespace ${namespace}${environment ? `, environment ${environment}` : ''}`,
    );
  session.report(headerFields(spec, app.connected));
  return app;
}

/** For a command that needs no source. */
export async function inspectApp(session: Session, flags: AppFlags): Promise<ConnectedApp> {
  return openApp(session, flags, await resolveApp(resolveOptionsOf(flags), 'inspect'));
}

/** What a command has to say about one cluster. */
interface ClusterOutput {
  readonly lines: readonly Line[];
  readonly json: object;
}

/** Prints each cluster's output, under the cluster's name in a fleet. */
export function printClusters(
  session: Session,
  spec: AppSpec,
  outputs: readonly (ClusterOutput & { cluster: string })[],
): void {
  session.report(
    perClusterFields(
      spec,
      outputs.map(({ cluster, json }) => ({ cluster, ...json })),
    ),
  );
  session.print(
    outputs.flatMap(({ cluster, lines }): readonly Line[] =>
      cluster ? [[['bold', `In ${cluster}:`]], ...lines] : lines,
    ),
  );
}

/** `name` is the cluster's in a fleet. */
export type ClusterTask = (cluster: Cluster, app: App, name?: string) => Promise<ClusterOutput>;

/** Runs a task in each of the app's clusters. `isInTurn` is for a task that may ask a question. */
export async function inClusters(session: Session, flags: AppFlags, task: ClusterTask, isInTurn = false): Promise<0> {
  const app = await inspectApp(session, flags);
  const { results, problems } = await whereInstalled(
    app,
    async ({ target: { name }, ...one }) => ({
      cluster: name,
      ...(await task(one.cluster, one.app, name || undefined)),
    }),
    isInTurn ? 1 : Infinity,
  );
  printClusters(session, app.spec, results);
  failOn(problems);
  return 0;
}
