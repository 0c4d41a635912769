import { TrueupError } from '../base/errors.ts';
import type { Cluster } from '../kube/cluster.ts';
import { parseJson } from '../objects/json.ts';
import { appNamed, noSuchApp } from './app.ts';
import type { Revision } from './changes.ts';
import { planSource, type AppOptions, type Plan, type PlanOptions } from './plan.ts';
import { readRevision, type StoredRevision } from './record/history.ts';
import { readParent, type Parent } from './record/parent.ts';

export interface RollbackOptions extends Omit<PlanOptions, 'objects' | 'readiness' | 'description'> {
  /** The default is the latest revision that succeeded, apart from the one that is in force. */
  revision?: number | undefined;
}

async function parentOf(
  cluster: Cluster,
  { app: name, namespace = cluster.namespace, signal }: AppOptions,
): Promise<Parent> {
  const app = appNamed(name, namespace);
  const parent = await readParent(cluster.client.with({ signal }), app);
  if (!parent) throw noSuchApp(app);
  return parent;
}

/** The revisions that are kept, oldest first. */
export async function history(cluster: Cluster, options: AppOptions): Promise<Revision[]> {
  return (await parentOf(cluster, options)).history.map(
    ({ digest: _digest, pieces: _pieces, only: _only, ...revision }) => revision,
  );
}

/** An ordinary plan, with the usual guards, whose source is a stored revision. Applying it adds a new revision. */
export async function planRollback(cluster: Cluster, options: RollbackOptions): Promise<Plan> {
  const parent = await parentOf(cluster, options);
  const revision = chooseRevision(parent, options.revision);
  const app = appNamed(options.app, options.namespace ?? cluster.namespace);
  const lines = await readRevision(cluster.client.with({ signal: options.signal }), app, revision);
  if (!lines)
    throw new TrueupError({
      message: `revision ${revision.number} is damaged, or one of its Secrets is missing`,
      hint: 'choose another',
    });
  const objects = [...lines.values()].map((json) => parseJson(json) as object);
  const selection = revision.only && { components: revision.only, declaredElsewhere: async () => [] };
  return planSource(
    cluster,
    { ...options, selection, readiness: parent.readiness, description: `rollback to ${revision.number}` },
    async () => objects,
  );
}

function chooseRevision({ history: revisions, state }: Parent, wanted: number | undefined): StoredRevision {
  // A run that was killed recorded nothing, so the latest revision is no longer the one in force.
  const inForce = state === 'running' ? undefined : revisions.at(-1);
  const chosen = revisions.findLast((revision) =>
    wanted === undefined ? revision.state === 'succeeded' && revision !== inForce : revision.number === wanted,
  );
  if (chosen) return chosen;
  throw new TrueupError({
    message: wanted === undefined ? 'there is no earlier revision that succeeded' : `there is no revision ${wanted}`,
    hint:
      revisions.length > 0
        ? `the revisions are ${revisions.map(({ number }) => number).join(', ')}`
        : 'the app has no history',
  });
}
