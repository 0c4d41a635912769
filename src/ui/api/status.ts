// One app: the document of `trueup status`, with its row and the actions that are on offer.

import { appStatus, statusFields, type ClusterStatus, type ConnectedApp } from '../../app/index.ts';
import { TrueupError, type Problem } from '../../base/errors.ts';
import { AppNotFoundError } from '../../engine/index.ts';
import { actionsFor } from '../view/actions.ts';
import { describeDeployed } from '../view/app-list.ts';
import { connectTo, type LocatedApp } from '../view/locate.ts';
import { findingOf, rowOf, worstOf, type Deployed, type Finding } from '../view/rows.ts';
import type { Call } from './call.ts';
import { headerOf } from './reads.ts';
import type { AppDocument } from './types.ts';

/** `onApplySets` is told the IDs of the app in its clusters, before their members are read. */
export async function getApp(call: Call, onApplySets?: (ids: ReadonlySet<string>) => void): Promise<AppDocument> {
  const located = await call.locate();
  const { id, spec, appObject, isProject, home, policy } = located;
  const errors: Problem[] = [];
  // An App or an environment is worth showing even if it has deployed nothing, or its objects are closed to the user.
  const orNote = (error: unknown): undefined => {
    if (!(error instanceof TrueupError) || !(appObject ?? isProject)) throw error;
    if (!(error instanceof AppNotFoundError)) errors.push(...error.problems);
  };
  const app = await connectTo(located, 'cached', call.env).catch(orNote);
  onApplySets?.(new Set(app?.connected.map((one) => one.app.id)));
  const deployed = app ? await deployedIn(located, app) : new Map<string, Deployed>();
  const [status, actions] = await Promise.all([
    app && appStatus(app, policy).catch(orNote),
    call.caller.viewer.options.readOnly ? [] : actionsFor(located, app),
  ]);

  const findings = spec.fleet && status?.clusters.flatMap((one) => findingsIn(one, deployed.get(one.cluster)));
  const worst = worstOf([...deployed.values()].map((one) => ({ ...findingOf(one), one })))?.one;
  const namespace = app?.connected[0]?.app.namespace ?? spec.targets[0]?.namespace ?? '';
  const row = rowOf(
    { id, name: spec.name, namespace, appObject, deployed: worst, findings },
    home.direct.client.clock.now(),
  );
  const fields = {
    ...headerOf(spec, app?.connected),
    ...(status && statusFields(spec, status.clusters)),
    summary: spec.fleet ? { ...row, clusters: spec.targets.map(({ name }) => name) } : row,
    actions,
    waves: status?.waves.length ? status.waves.map(({ clusters, soak }) => ({ clusters, soak })) : undefined,
  };
  return call.document('Status', fields, errors);
}

/** By cluster. One that cannot be read is left out, and its status says why. */
async function deployedIn({ viewOf }: LocatedApp, { connected }: ConnectedApp): Promise<Map<string, Deployed>> {
  const entries = connected.map(async ({ target, cluster, app }): Promise<[string, Deployed][]> => {
    try {
      const parent = await (await viewOf(target.context)).parentOf(app);
      const described = await describeDeployed(cluster.client, parent ? [parent] : [], app.namespace);
      return described.map((deployed) => [target.name, deployed]);
    } catch (error) {
      if (error instanceof TrueupError) return [];
      throw error;
    }
  });
  return new Map((await Promise.all(entries)).flat());
}

function findingsIn({ cluster, state, reason }: ClusterStatus, deployed: Deployed | undefined): Finding[] {
  if (state === 'unreachable')
    return [{ attention: 'trouble', message: `the cluster ${cluster} cannot be read: ${reason}` }];
  if (!deployed) return [];
  const { attention, message } = findingOf(deployed);
  const behind = { attention: 'waiting', message: `the cluster ${cluster} does not have the latest release` } as const;
  const isHealthy = attention === 'none' && deployed.summary.health === 'healthy';
  const own = {
    attention,
    message: isHealthy ? 'the app is healthy in each of its clusters' : `in ${cluster}, ${message}`,
  };
  return state === 'behind' ? [own, behind] : [own];
}
