import { limiter, scoped } from '../base/async.ts';
import { byText } from '../base/collections.ts';
import { messageOf } from '../base/errors.ts';
import { ConnectionError, hasStatus } from '../kube/api-error.ts';
import type { Client } from '../kube/client.ts';
import type { Cluster } from '../kube/cluster.ts';
import { discover } from '../kube/discovery.ts';
import { SECRETS } from '../kube/resource.ts';
import { statusReaderFor } from '../objects/readiness/rules.ts';
import type { KubeObject } from '../objects/types.ts';
import { healthOf, type AppRecord, type Health } from './health.ts';
import { APP_LABEL, appNamed, parentNameOf } from './model/app.ts';
import type { RunState } from './model/changes.ts';
import { DEFAULT_CONCURRENCY } from './plan/planner.ts';
import { commitInForce } from './record/history.ts';
import { lastRunOf, openApplySetParent, summaryOf } from './record/parent.ts';
import { listSyncRecords, openSyncRecord, syncRecordName } from './record/sync-record.ts';
import { summariseSync, checkSyncStatus, type SyncState } from './sync-report.ts';

/** One app, as its records and its live objects describe it. */
export interface AppSummary {
  readonly name: string;
  readonly namespace: string;
  readonly objects: number;
  /** How the last run that wrote anything ended. `running` is also what a killed run leaves. */
  readonly lastRun: RunState;
  readonly updated: string | undefined;
  readonly created: string | undefined;
  /** The time since `created`, as a duration in seconds, such as `3600s`. */
  readonly age: string;
  readonly health: Health;
  /** Why it is not healthy. */
  readonly healthReason?: string | undefined;
  readonly sync: SyncState;
  readonly syncReason?: string | undefined;
  /** The commit that is in the cluster, if a sync took the app from git. */
  readonly commit?: string | undefined;
}

/** For `listApps`. */
export interface ListOptions {
  /** The default is every namespace, or the context's for a user who may not list them all. */
  namespace?: string | undefined;
  signal?: AbortSignal | undefined;
}

type SyncSummary = Pick<AppSummary, 'sync' | 'syncReason' | 'commit'>;

/** The apps in a cluster, by namespace and name. */
export async function listApps(cluster: Cluster, { namespace, signal }: ListOptions = {}): Promise<AppSummary[]> {
  return scoped(signal, async (stop) => {
    const client = cluster.client.with({ signal: stop, limit: limiter(DEFAULT_CONCURRENCY) });
    const parentsIn = async (where: string | undefined) => ({ where, secrets: await listParents(client, where) });
    const { where, secrets } = await parentsIn(namespace).catch((error: unknown) => {
      if (namespace || !hasStatus(error, 403)) throw error;
      return parentsIn(cluster.namespace);
    });
    const apps = secrets.length > 0 ? await summariseApps(client, secrets, where) : [];
    stop.throwIfAborted();
    return apps.sort(byText((app) => `${app.namespace} ${app.name}`));
  });
}

/** @internal The apps' parent Secrets. With no namespace, those of the whole cluster. */
export async function listParents(client: Client, namespace: string | undefined): Promise<KubeObject[]> {
  const { items } = await client.list(SECRETS, { namespace, labelSelector: `${APP_LABEL},applyset.kubernetes.io/id` });
  return items.filter((secret) => secret.metadata.name === parentNameOf(nameOf(secret)));
}

function nameOf({ metadata }: KubeObject): string {
  return metadata.labels?.[APP_LABEL] ?? '';
}

/** @internal One summary for each parent Secret, in their order. `namespace` is set if they are all in that one. */
export async function summariseApps(
  client: Client,
  secrets: readonly KubeObject[],
  namespace: string | undefined,
): Promise<AppSummary[]> {
  const [discovery, syncRecords, records] = await Promise.all([
    discover(client).catch(reasonOf),
    listSyncRecords(client, namespace).catch(reasonOf),
    Promise.all(secrets.map((secret) => openRecord(client, secret).catch(reasonOf))),
  ]);
  const readable = records.filter((record) => typeof record !== 'string');
  const syncOf = async (record: AppRecord | string): Promise<SyncSummary> => {
    if (typeof record === 'string') return unknownSync(record);
    if (typeof syncRecords === 'string') return unknownSync(syncRecords);
    const { namespace: where, name } = syncRecordName(record.app);
    return summariseSyncOf(client, record, syncRecords.get(`${where}/${name}`)).catch((error: unknown) =>
      unknownSync(reasonOf(error)),
    );
  };
  const [verdicts, syncs] = await Promise.all([
    typeof discovery === 'string' ? undefined : healthOf(client, discovery, readable),
    Promise.all(records.map(syncOf)),
  ]);
  return secrets.map((secret, index) => {
    const [{ metadata }, record] = [secret, records[index] as AppRecord | string];
    const { objects, updated } = summaryOf(metadata);
    const unknown = { health: 'unknown', reason: [record, discovery].find((one) => typeof one === 'string') } as const;
    const { health, reason } = (typeof record !== 'string' && verdicts?.get(record.app.id)) || unknown;
    const created = metadata.creationTimestamp;
    return {
      name: nameOf(secret),
      namespace: metadata.namespace ?? '',
      objects,
      lastRun: lastRunOf(metadata),
      updated,
      created,
      age: `${Math.max(Math.floor((client.clock.now() - Date.parse(created ?? '')) / 1000), 0)}s`,
      health,
      healthReason: reason,
      ...(syncs[index] as SyncSummary),
    };
  });
}

async function openRecord(client: Client, secret: KubeObject): Promise<AppRecord> {
  const app = appNamed(nameOf(secret), secret.metadata.namespace ?? '');
  const parent = await openApplySetParent(client, app, secret);
  return { app, parent, statusReader: await statusReaderFor(parent.readiness) };
}

async function summariseSyncOf(
  client: Client,
  { app, parent }: AppRecord,
  secret: KubeObject | undefined,
): Promise<SyncSummary> {
  const record = secret && openSyncRecord(secret);
  const report = await checkSyncStatus(client, app, record, parent.history);
  if (report) {
    const [sync, syncReason] = summariseSync(report);
    return { sync, syncReason, commit: report.commit };
  }
  const commit = commitInForce(parent.history);
  return record?.paused
    ? { sync: 'paused', syncReason: `paused since ${record.paused}; no sync has run`, commit }
    : { sync: 'none', commit };
}

function unknownSync(syncReason: string): SyncSummary {
  return { sync: 'unknown', syncReason };
}

/** One app's damaged record, or one refusal, must not hide the other apps. */
function reasonOf(error: unknown): string {
  if (error instanceof ConnectionError || hasStatus(error, 401)) throw error;
  return messageOf(error);
}
