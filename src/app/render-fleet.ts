// Each cluster's objects: the source rendered with its parameters, then placed and overridden.

import { allOrProblems, limiter } from '../base/async.ts';
import { getOrSet } from '../base/collections.ts';
import { describeProblem, failOn, TrueupError } from '../base/errors.ts';
import { prepare } from '../engine/desired/prepare.ts';
import { readApplySetParent } from '../engine/record/parent.ts';
import { capabilitiesOf, type Capabilities } from '../kube/capabilities.ts';
import { discover } from '../kube/discovery.ts';
import { isExported } from '../objects/exported.ts';
import { keyFor, kindKeyOf } from '../objects/identity.ts';
import { stringifyJson } from '../objects/data/json.ts';
import { dropServerFields } from '../objects/normalise.ts';
import type { KubeObject } from '../objects/types.ts';
import type { Fleet, Target, ConnectedTarget } from './connect.ts';
import { distribute, type PlacementTarget, type Distribution } from '../placement/distribute.ts';
import { needsPresence, replicasOf, type Presence } from '../placement/place.ts';
import { selectsObject, untolerated } from '../placement/rules.ts';

export interface FleetSource {
  /** Clusters for which this is the same get the same objects, unless a chart or a module asks about the cluster. */
  readonly paramsOf: (member: Target) => unknown;
  readonly render: (
    member: Target,
    namespace: string,
    capabilities: () => Promise<Capabilities | undefined>,
  ) => Promise<object[]>;
}

export interface FleetRendering extends Distribution {
  /** Clusters that are out of touch, and whose objects would depend on what they say of themselves. */
  readonly provisional: ReadonlySet<string>;
  /** How many objects each cluster of `without` would have got. */
  readonly wouldGet: ReadonlyMap<string, number>;
}

export interface RenderOptions {
  readonly reached: readonly ConnectedTarget[];
  readonly signal: AbortSignal | undefined;
  readonly explains?: ((object: KubeObject) => boolean) | undefined;
  /** Clusters that the app is leaving, whose shares go to the others. */
  readonly without?: readonly string[];
}

/** A chart or Jsonnet file takes a process of its own. */
const RENDERINGS_AT_ONCE = 4;

/** Every cluster takes part, reached or not, so that one which is down keeps its share. */
export async function renderFleet(
  fleet: Fleet,
  source: FleetSource,
  { reached, signal, explains, without = [] }: RenderOptions,
): Promise<FleetRendering> {
  const limit = limiter(RENDERINGS_AT_ONCE);
  const renderings = new Map<string, Promise<{ objects: KubeObject[]; about: string | undefined }>>();
  const capabilities = new Map<ConnectedTarget | undefined, Promise<Capabilities | undefined>>();
  const checked = new WeakSet<object>();
  const provisional = new Set<string>();

  const destinationOf = async (member: Target): Promise<PlacementTarget> => {
    const contact = reached.find((candidate) => candidate.target.name === member.name);
    const namespace = contact?.app.namespace ?? member.namespace ?? reached[0]?.app.namespace ?? 'default';
    const informant = contact ?? reached[0];
    const ask = (): Promise<Capabilities | undefined> =>
      getOrSet(
        capabilities,
        informant,
        async () => informant && capabilitiesOf(informant.cluster.client.with({ signal })),
      );
    const rendered = (key: string) =>
      getOrSet(renderings, key, async () => {
        let about: string | undefined;
        const noting = async (): Promise<Capabilities | undefined> => {
          about = stringifyJson((await ask()) ?? null);
          return ask();
        };
        return {
          objects: await limit(async () => valid(await source.render(member, namespace, noting), checked)),
          about,
        };
      });

    const key = stringifyJson([source.paramsOf(member), namespace]);
    const first = await rendered(key);
    const { about } = first;
    const own = about && stringifyJson((await ask()) ?? null);
    const { objects } = own === about ? first : await rendered(`${key} ${own}`);
    const needsState = fleet.placement?.some((rule) => needsPresence(rule, member)) ?? false;
    if (!contact && (about || needsState || member.namespace === undefined)) provisional.add(member.name);
    return {
      ...member,
      namespace,
      objects,
      presenceOf: contact && needsState ? await readPresence(fleet, contact, objects, signal) : undefined,
    };
  };

  const destinations = await allOrProblems(fleet.members.map(destinationOf)).catch((error: unknown) => {
    // Clusters with different parameters mostly fail in the same way.
    throw error instanceof TrueupError
      ? new TrueupError([...new Map(error.problems.map((problem) => [describeProblem(problem), problem])).values()])
      : error;
  });
  const whole = distribute(destinations, fleet, explains);
  const wouldGet = new Map(without.map((name) => [name, whole.objects.get(name)?.length ?? 0]));
  const staying = destinations.filter(({ name }) => !without.includes(name));
  return { ...(staying.length < destinations.length ? distribute(staying, fleet) : whole), provisional, wouldGet };
}

/** Rules need objects with a name and a kind, and overrides should not see what another cluster assigned. */
function valid(objects: readonly object[], checked: WeakSet<object>): KubeObject[] {
  const unchecked = objects.filter((object) => !checked.has(object)) as KubeObject[];
  const { problems } = prepare(unchecked);
  failOn(problems);
  for (const object of unchecked) {
    if (isExported(object)) dropServerFields(object);
    checked.add(object);
  }
  return objects as KubeObject[];
}

/** What the app has in a cluster now, by its inventory; and for what may not grow there, its replicas. */
async function readPresence(
  { placement = [] }: Fleet,
  { target: member, cluster, app }: ConnectedTarget,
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
    return (
      rule?.replicas?.mode === 'divide' &&
      untolerated(rule, member, 'NoSchedule') &&
      replicasOf(object) !== undefined &&
      isThere(object)
    );
  });
  const discovery = capped.length > 0 ? await discover(client) : undefined;
  const replicas = new Map<string, number | undefined>();
  await Promise.all(
    capped.map(async (object) => {
      const [resource] = discovery?.versionsOf(kindKeyOf(object)) ?? [];
      const live =
        resource &&
        (await client.get(resource, {
          namespace: object.metadata.namespace || app.namespace,
          name: object.metadata.name,
        }));
      replicas.set(keyOf(object), live && replicasOf(live));
    }),
  );
  // With its inventory lost, an app that exists may have anything.
  return (object) =>
    parent && !parent.inventory ? undefined : { isThere: isThere(object), replicas: replicas.get(keyOf(object)) };
}
