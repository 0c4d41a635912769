import { byText } from '../base/collections.ts';
import { hasStatus } from '../kube/api-error.ts';
import type { Cluster } from '../kube/cluster.ts';
import { SECRETS } from '../kube/resource.ts';
import { APP_LABEL } from './model/app.ts';
import type { RunState } from './model/changes.ts';
import { lastRunOf, summaryOf } from './record/parent.ts';

/** One app, as its parent Secret describes it. */
export interface AppSummary {
  readonly name: string;
  readonly namespace: string;
  readonly objects: number;
  /** How the last run that wrote anything ended. `running` is also what a killed run leaves. */
  readonly lastRun: RunState;
  readonly updated: string | undefined;
}

/** For `listApps`. */
export interface ListOptions {
  /** The default is every namespace, or the context's for a user who may not list them all. */
  namespace?: string | undefined;
  signal?: AbortSignal | undefined;
}

/** The apps in a cluster, by namespace and name. */
export async function listApps(cluster: Cluster, { namespace, signal }: ListOptions = {}): Promise<AppSummary[]> {
  const client = cluster.client.with({ signal });
  const options = { labelSelector: `${APP_LABEL},applyset.kubernetes.io/id`, metadataOnly: true };
  const { items } = await client.list(SECRETS, { ...options, namespace }).catch((error: unknown) => {
    if (namespace || !hasStatus(error, 403)) throw error;
    return client.list(SECRETS, { ...options, namespace: cluster.namespace });
  });
  const apps = items.flatMap(({ metadata }) => {
    const name = metadata.labels?.[APP_LABEL] ?? '';
    const { objects, updated } = summaryOf(metadata);
    return metadata.name === `trueup.${name}`
      ? [{ name, namespace: metadata.namespace ?? '', objects, lastRun: lastRunOf(metadata), updated }]
      : [];
  });
  return apps.sort(byText((app) => `${app.namespace} ${app.name}`));
}
