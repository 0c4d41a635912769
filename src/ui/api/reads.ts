// The routes that only read.

import {
  appHistory,
  diffRevisions,
  headerFields,
  inspectObject,
  perClusterFields,
  readPodLog,
  showRevision,
  unreachableProblem,
  type AppSpec,
  type ConnectedApp,
  type ConnectedTarget,
} from '../../app/index.ts';
import { TrueupError } from '../../base/errors.ts';
import { countActions } from '../../engine/index.ts';
import { readHubOverview } from '../../hub/index.ts';
import { PODS } from '../../kube/resource.ts';
import { loadYamlWriter } from '../../objects/yaml/lazy.ts';
import type { Call } from './call.ts';
import type * as api from './types.ts';

const DEFAULT_LOG_LINES = 500;

export async function getAppList(call: Call): Promise<api.AppListDocument> {
  const { viewer, address } = call.caller;
  return call.document('AppList', await viewer.appsIn(await viewer.view(address.context)).read());
}

export async function getHub(call: Call): Promise<api.HubDocument> {
  const { viewer, address } = call.caller;
  const [view, { namespace }] = [await viewer.view(address.context), viewer.options];
  const overview = await readHubOverview(view.cached.client, async (resource) =>
    namespace ? [namespace] : view.namespacesOf(resource),
  );
  return call.document('Hub', overview);
}

export async function getObject(call: Call, query: api.ObjectQuery): Promise<api.ObjectDocument> {
  const { located, app } = await call.connect('cached');
  const { cluster, group = '', kind, namespace = '', name } = query;
  const [one, object] = [targetNamed(app, cluster), { group, kind, namespace, name }];
  const { live, containers, ...rest } = await inspectObject(app.env, one, object);
  const { rights } = await located.viewOf(one.target.context);
  const hasLogs =
    containers && (await rights.allows({ verb: 'get', resource: PODS, subresource: 'log', namespace, name }));
  const yaml = live && (await loadYamlWriter()).yamlWriter()(live);
  return call.document('Object', { object, yaml, ...rest, containers: hasLogs ? containers : undefined });
}

export async function getLogs(call: Call, query: api.LogsQuery): Promise<api.LogsDocument> {
  const { app } = await call.connect('cached');
  const { cluster, container, previous, tailLines = DEFAULT_LOG_LINES } = query;
  const options = { container, previous: Boolean(previous), tailLines: Number(tailLines) };
  return call.document('Logs', await readPodLog(app.env, targetNamed(app, cluster), query, options));
}

function targetNamed({ connected, unreachable }: ConnectedApp, name = ''): ConnectedTarget {
  const found = connected.find(({ target }) => target.name === name);
  if (found) return found;
  const down = unreachable.find(({ target }) => target.name === name);
  if (down) throw new TrueupError(unreachableProblem(down));
  const message = name ? `the app has no cluster "${name}"` : 'the app has several clusters, so one must be named';
  throw new TrueupError({ code: 'InvalidArgument', message });
}

/** The fields with which the command's document begins, and then those of each cluster. */
export function appFields(
  { spec, connected }: ConnectedApp,
  clusters: readonly { cluster: string }[],
): { app: string } {
  return { ...headerOf(spec, connected), ...perClusterFields(spec, clusters) };
}

export function headerOf(spec: AppSpec, connected: readonly ConnectedTarget[] = []): api.Header {
  const only = spec.fleet ? undefined : connected[0]?.cluster;
  return { app: spec.name, context: only?.context, server: only?.server, ...headerFields(spec, connected) };
}

export async function getHistory(call: Call): Promise<api.HistoryDocument> {
  const { app } = await call.connect('direct');
  const { clusters, problems } = await appHistory(app);
  return call.document('History', appFields(app, clusters), problems);
}

export async function getRevision(call: Call, { revision }: { revision: string }): Promise<api.RevisionDocument> {
  const { app } = await call.connect('direct');
  const { clusters, problems } = await showRevision(app, revision);
  return call.document('Revision', appFields(app, clusters), problems);
}

export async function getDiff(
  call: Call,
  { from, to }: { from: string; to?: string },
): Promise<api.ComparisonDocument> {
  const { app } = await call.connect('direct');
  const { clusters, problems } = await diffRevisions(app, from, to);
  const counted = clusters.map((one) => {
    const counts = countActions(one.changes.map(({ action }) => action));
    return { ...one, counts, hasChanges: counts.unchanged < one.changes.length };
  });
  const hasChanges = counted.some((one) => one.hasChanges);
  return call.document('RevisionComparison', { ...appFields(app, counted), hasChanges }, problems);
}
