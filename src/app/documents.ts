// The fields of the JSON documents. A fleet's are listed under `clusters`, and an only cluster's are at the top.

import type { Plan } from '../engine/index.ts';
import type { AppPlan } from './app-plan.ts';
import type { RolloutResult } from './apply.ts';
import type { ConnectedTarget } from './connect.ts';
import type { AppSpec } from './spec.ts';
import type { ClusterStatus } from './status.ts';

/** Where a command's result is from. An only cluster's context and namespace are known once it is connected. */
export function headerFields({ name, source, fleet }: AppSpec, [only]: readonly ConnectedTarget[] = []): object {
  return { app: name, ...(!fleet && { namespace: only?.app.namespace }), environment: source.environment?.name };
}

export function perClusterFields({ fleet }: AppSpec, clusters: readonly { readonly cluster: string }[]): object {
  if (fleet) return { clusters };
  const { cluster: _, ...fields } = clusters[0] ?? {};
  return fields;
}

export function statusFields(spec: AppSpec, clusters: readonly ClusterStatus[]): object {
  return spec.fleet ? { clusters } : { ...perClusterFields(spec, clusters), state: undefined, release: undefined };
}

/** `replanned` has the plans that were made again under the Lease, by cluster. */
export function runFields(plan: AppPlan, result?: RolloutResult, replanned?: ReadonlyMap<string, Plan>): object {
  const runs = plan.targets.map((one) => {
    const { name } = one.target;
    const { state = 'planned', result: own } = result?.clusters.find(({ cluster }) => cluster === name) ?? {};
    const fields = {
      ...planFields(replanned?.get(name) ?? one.plan),
      ...(own && { counts: own.counts, outcomes: own.outcomes, hookOutcomes: own.hooks, notes: own.notes }),
    };
    return { one, state, own, fields };
  });
  if (!plan.app.spec.fleet) {
    const [[only], [refused]] = [runs, plan.refused ?? []];
    const revision = only?.one.restores?.metadata.undoes && only.one.restores.revision.number;
    return refused ? planFields(refused) : { revision, ...only?.fields, state: only?.own?.state };
  }
  const reached = runs.map(({ one: { target, cluster, app }, state, fields }) => ({
    cluster: target.name,
    context: cluster.context,
    server: cluster.server,
    namespace: app.namespace,
    state,
    ...fields,
  }));
  const unreachable = plan.unreachable.map(({ target: { name, context }, reason }) => ({
    cluster: name,
    context,
    state: 'unreachable',
    reason,
  }));
  return { hasChanges: plan.hasChanges, clusters: [...reached, ...unreachable], state: result?.state };
}

function planFields({ hasChanges, counts, changes, hooks }: Plan): object {
  return { hasChanges, counts, changes, ...(hooks.length > 0 && { hooks }) };
}
