// Each cluster's objects in a fleet: the source rendered with the cluster's parameters, then placed and overridden.

import { allOrProblems, limiter } from '../base/async.ts';
import { getOrSet } from '../base/collections.ts';
import { failOn, TrueupError, type Problem } from '../base/errors.ts';
import { isSelected, prepare, readApplySetParent, type DesiredState } from '../engine/index.ts';
import { capabilitiesOf, type Capabilities } from '../kube/capabilities.ts';
import { discover } from '../kube/discovery.ts';
import { stringifyJson } from '../objects/data/json.ts';
import { isExported } from '../objects/exported.ts';
import { generateName, hasGeneratedName } from '../objects/generated-name.ts';
import { keyFor, kindKeyOf } from '../objects/identity.ts';
import { dropServerFields } from '../objects/normalise.ts';
import type { KubeObject } from '../objects/types.ts';
import {
  distribute,
  needsPresence,
  replicasOf,
  selectsObject,
  untolerated,
  type Distribution,
  type PlacementTarget,
  type Presence,
} from '../placement/index.ts';
import { carrying, withModuleThread, type ChartCluster } from '../sources/index.ts';
import { chartClusterOf, type ConnectedTarget } from './connect.ts';
import { merged } from './each-target.ts';
import { describeSource, loadSource, paramsClusterOf, selectedComponents } from './source.ts';
import type { AppEnv, AppSource, Fleet, Rendering, RenderOptions, Target } from './spec.ts';

export interface FleetRendering extends Rendering, Pick<Distribution, 'explanations'> {
  readonly warnings: readonly Problem[];
}

/** A chart or Jsonnet file takes a process of its own. */
const RENDERINGS_AT_ONCE = 4;

/** Every cluster takes part, connected or not, so that one which is down keeps its share. */
export async function renderFleet(
  env: AppEnv,
  { fleet, source }: { fleet: Fleet; source: AppSource },
  connected: readonly ConnectedTarget[],
  { context, without = [], explains }: RenderOptions & { explains?: ((object: KubeObject) => boolean) | undefined },
): Promise<FleetRendering> {
  const components = selectedComponents(source);
  const { targets, provisional } = await withModuleThread(undefined, (modules) =>
    loadForEach(env, { fleet, source }, connected, { ...context, modules }),
  );
  const everywhere = distribute(targets, fleet, explains);
  const staying = targets.filter(({ name }) => !without.includes(name));
  const { objects, unneeded, explanations, warnings } =
    staying.length < targets.length ? distribute(staying, fleet) : everywhere;
  const returning = without
    .filter((name) => everywhere.objects.get(name)?.length)
    .map((cluster) => ({
      code: 'InvalidProject',
      cluster,
      message: 'is still in the project, so the next apply brings the app back',
      hint: "remove the cluster from the environment's `clusters`",
    }));

  const desiredIn = (cluster: string, all: readonly KubeObject[]): DesiredState => ({
    objects: carrying(
      components ? all.filter((object) => isSelected(object, components)) : all,
      targets.find(({ name }) => name === cluster)?.objects ?? [],
    ),
    ...describeSource(source, async (others) => [
      ...all.filter((object) => !isSelected(object, components ?? [])),
      // A workload of another component, which this run leaves as it is, may still be using these.
      ...((all.length > 0 && others.length > 0 && unneeded.get(cluster)) || []),
    ]),
  });
  const desired = new Map([...objects].map(([cluster, all]) => [cluster, desiredIn(cluster, all)]));
  return { desired, whole: objects, provisional, explanations, warnings: [...warnings, ...returning] };
}

/**
 * Loads every component, selected or not, since a Secret of one may follow a workload of another. Clusters share a
 * rendering if they have the same parameters and namespace, and the same capabilities where the source asks for those.
 * A chart has a release of its own in each cluster, and `paramsFrom` is read in each.
 */
async function loadForEach(
  env: AppEnv,
  { fleet, source }: { fleet: Fleet; source: AppSource },
  connected: readonly ConnectedTarget[],
  given: RenderOptions['context'],
): Promise<{ targets: PlacementTarget[]; provisional: Set<string> }> {
  const { components, settings, readsCluster } = source.environment ?? {};
  const { signal } = env;
  const context = { ...given, reusable: new Map<string, Promise<object[]>>() };
  const limit = limiter(RENDERINGS_AT_ONCE);
  const renderings = new Map<
    string,
    Promise<{ objects: KubeObject[]; usedCapabilities: string | undefined; releasedIn?: Target }>
  >();
  const knownCapabilities = new Map<ConnectedTarget, Promise<Capabilities>>();
  const checked = new WeakSet<object>();
  const provisional = new Set<string>();

  const load = async (target: Target): Promise<PlacementTarget> => {
    const own = connected.find((one) => one.target.name === target.name);
    // A cluster that is not connected is taken to be like the first that is.
    const informant = own ?? connected[0];
    const namespace = own?.app.namespace ?? target.namespace ?? informant?.app.namespace ?? 'default';
    const ask = async (): Promise<Capabilities | undefined> =>
      informant &&
      getOrSet(knownCapabilities, informant, () => capabilitiesOf(informant.cluster.client.with({ signal })));
    const paramsCluster = informant && paramsClusterOf(env, informant);
    const rendered = (key: string) =>
      getOrSet(renderings, key, async () => {
        let usedCapabilities: string | undefined;
        const capabilities = async (): Promise<Capabilities | undefined> => {
          usedCapabilities = stringifyJson((await ask()) ?? null);
          return ask();
        };
        let releasedIn: Target | undefined;
        const cluster = async (): Promise<ChartCluster | undefined> => {
          releasedIn = target;
          return own && chartClusterOf(env, own);
        };
        const options = {
          namespace,
          capabilities,
          components,
          cluster: target.name,
          context: { ...context, cluster, paramsCluster },
        };
        const objects = await limit(async () => validated(await loadSource(env, source, options), checked));
        return { objects, usedCapabilities, releasedIn };
      });

    const { params = {}, valuesFiles = [] } = settings?.clusters?.[target.name] ?? {};
    const key = stringifyJson([params, valuesFiles, namespace, (readsCluster && informant?.target.name) ?? '']);
    const first = await rendered(key);
    const ownCapabilities = first.usedCapabilities && stringifyJson((await ask()) ?? null);
    const fits = first.releasedIn ? first.releasedIn === target : ownCapabilities === first.usedCapabilities;
    const release = first.releasedIn && own ? target.name : '';
    const { objects } = fits ? first : await rendered(`${key} ${ownCapabilities} ${release}`);
    const usesPresence = fleet.placement?.some((rule) => needsPresence(rule, target)) ?? false;
    if (!own && (first.usedCapabilities || readsCluster || usesPresence || target.namespace === undefined))
      provisional.add(target.name);
    const presenceOf = own && usesPresence ? await readPresence(fleet, own, objects, signal) : undefined;
    return { ...target, namespace, objects, presenceOf };
  };

  const targets = await allOrProblems(fleet.targets.map(load)).catch((error: unknown) => {
    // Clusters with different parameters mostly fail in the same way.
    throw error instanceof TrueupError ? new TrueupError(merged(error.problems)) : error;
  });
  return { targets, provisional };
}

/** Rules need objects with a name and a kind, and overrides must not see fields that another API server assigned. */
function validated(objects: readonly object[], checked: WeakSet<object>): KubeObject[] {
  const unchecked = objects.filter((object) => !checked.has(object)) as KubeObject[];
  const { problems } = prepare(unchecked);
  failOn(problems);
  for (const object of unchecked) {
    // Each cluster's plan names it again, after the overrides.
    if (hasGeneratedName(object)) generateName(object);
    if (isExported(object)) dropServerFields(object);
    checked.add(object);
  }
  return objects as KubeObject[];
}

/** Which objects a cluster has, by its inventory, and the replicas of the workloads that a taint keeps from growing. */
async function readPresence(
  { placement = [] }: Fleet,
  { target, cluster, app }: ConnectedTarget,
  objects: readonly KubeObject[],
  signal: AbortSignal | undefined,
): Promise<(object: KubeObject) => Presence> {
  const client = cluster.client.with({ signal });
  const parent = await readApplySetParent(client, app);
  const keyOf = (object: KubeObject, namespace = object.metadata.namespace || app.namespace): string =>
    keyFor(kindKeyOf(object), namespace, object.metadata.name);
  const isThere = (object: KubeObject): boolean =>
    [keyOf(object), keyOf(object, '')].some(
      (key) => parent?.inventory?.has(key) && !parent.inventory.get(key)?.retired,
    );
  const capped = objects.filter((object) => {
    const rule = placement.find((candidate) => selectsObject(candidate, object, app.namespace));
    const isCapped = rule?.replicas?.mode === 'divide' && untolerated(rule, target, 'NoSchedule');
    return isCapped && replicasOf(object) !== undefined && isThere(object);
  });
  const discovery = capped.length > 0 ? await discover(client) : undefined;
  const replicas = new Map<string, number | undefined>();
  await Promise.all(
    capped.map(async (object) => {
      const [resource] = discovery?.versionsOf(kindKeyOf(object)) ?? [];
      const { name, namespace } = object.metadata;
      const live = resource && (await client.get(resource, { namespace: namespace || app.namespace, name }));
      replicas.set(keyOf(object), live && replicasOf(live));
    }),
  );
  // With its inventory lost, an app that exists may have anything.
  return (object) =>
    parent && !parent.inventory ? undefined : { isThere: isThere(object), replicas: replicas.get(keyOf(object)) };
}
