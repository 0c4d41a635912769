// What a source gives, for a person to read: its objects, its parameters, its placement, and how environments differ.

import { allOrProblems } from '../base/async.ts';
import { describePlace, failOn, messageOf, TrueupError, type ObjectRef } from '../base/errors.ts';
import { nearest } from '../base/nearest.ts';
import { compare, describeDifferences, type Change, type FieldChange } from '../engine/index.ts';
import { capabilitiesOf, type Capabilities } from '../kube/capabilities.ts';
import { isCreatedByApply } from '../objects/hooks.ts';
import { isKindCalled, refOf } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';
import { explainLayers, type ChartCluster, type ParamsCluster, type SourceContext } from '../sources/index.ts';
import { chartClusterOf, connectTargets, unreachableProblem } from './connect.ts';
import { merged } from './each-target.ts';
import type { FleetRendering } from './render-fleet.ts';
import { agreed, checkContext, resolveApp, type ResolveOptions } from './resolve.ts';
import { loadSource, paramsClusterOf, resolveSource } from './source.ts';
import type { AppEnv, AppSource, AppSpec, Fleet, Target } from './spec.ts';

export type TargetObjects = { readonly target: Target; readonly objects: readonly KubeObject[] };

/** The objects of each selected target. Clusters are asked only if the source needs them, and may be down. */
export async function previewApp(env: AppEnv, spec: AppSpec, offline = false): Promise<TargetObjects[]> {
  const { fleet, source, targets } = spec;
  const rendering = fleet && (await previewFleet(env, { ...spec, fleet }, offline));
  for (const warning of rendering?.warnings ?? []) env.onWarning(warning);
  let reaching: Promise<{ cluster: ChartCluster; capabilities: Capabilities } | undefined> | undefined;
  const reach = async (): Promise<Awaited<typeof reaching>> => {
    try {
      if (offline) return undefined;
      checkContext({ context: targets[0]?.context }, source.environment);
      const [only] = (await connectTargets(env, spec, targets)).connected;
      const cluster = only && chartClusterOf(env, only);
      return cluster && { cluster, capabilities: await capabilitiesOf(cluster.client) };
    } catch (error) {
      const message = `rendering without the cluster's version and APIs: ${messageOf(error)}`;
      env.onWarning({ code: 'RenderedOffline', message });
      return undefined;
    }
  };
  const capabilities = async (): Promise<Capabilities | undefined> => (await (reaching ??= reach()))?.capabilities;
  const cluster = async (): Promise<ChartCluster | undefined> => (await (reaching ??= reach()))?.cluster;
  const paramsCluster = offline || fleet ? undefined : await reachParams(env, spec);
  const context = { ...shownHooks(source), cluster, paramsCluster };
  const objectsOf = async ({ name, namespace }: Target): Promise<readonly object[]> =>
    rendering?.desired.get(name)?.objects ?? loadSource(env, source, { namespace, capabilities, context });
  return Promise.all(targets.map(async (target) => ({ target, objects: (await objectsOf(target)) as KubeObject[] })));
}

/** The first target, if the project has `paramsFrom`. Objects without those parameters would be wrong, so it must answer. */
async function reachParams(env: AppEnv, spec: AppSpec): Promise<ParamsCluster | undefined> {
  const { source, fleet, targets } = spec;
  if (!source.environment?.readsCluster) return undefined;
  if (!fleet) checkContext({ context: targets[0]?.context }, source.environment);
  const { connected, unreachable } = await connectTargets(env, spec, targets.slice(0, 1));
  failOn(unreachable.map(unreachableProblem));
  return connected[0] && paramsClusterOf(env, connected[0]);
}

/** For `params` and a comparison, which are of use without the cluster too. Each `paramsFrom` that is left out warns. */
async function tryReachParams(env: AppEnv, spec: AppSpec): Promise<ParamsCluster | undefined> {
  try {
    const reached = await reachParams(env, spec);
    if (reached) await capabilitiesOf(reached.client);
    return reached;
  } catch {
    env.signal.throwIfAborted();
    return undefined;
  }
}

/** The objects may be piped to kubectl, which would run a chart's delete hook at once. */
function shownHooks({ skipHooks }: AppSource): Partial<SourceContext> {
  return { showsHook: (hook) => !skipHooks && isCreatedByApply(hook) };
}

async function previewFleet(
  env: AppEnv,
  spec: AppSpec & { fleet: Fleet },
  offline: boolean,
  explains?: (object: KubeObject) => boolean,
): Promise<FleetRendering> {
  const { renderFleet } = await import('./render-fleet.ts');
  const options = { explains, context: shownHooks(spec.source) };
  const relevant = spec.fleet.needsEveryone ? spec.fleet.targets : spec.targets;
  if (spec.source.environment?.readsCluster && !offline) {
    const all = await connectTargets(env, spec, relevant);
    failOn(all.unreachable.filter(({ target }) => spec.targets.includes(target)).map(unreachableProblem));
    return renderFleet(env, spec, all.connected, options);
  }
  const unasked = await renderFleet(env, spec, [], options);
  const worthAsking = offline ? [] : relevant.filter(({ name }) => unasked.provisional.has(name));
  const { connected, unreachable } = await connectTargets(env, spec, worthAsking);
  for (const problem of merged(unreachable.map(unreachableProblem)))
    env.onWarning({
      ...problem,
      code: 'RenderedOffline',
      hint: "the objects are rendered without the cluster's version and APIs",
    });
  return connected.length > 0 ? renderFleet(env, spec, connected, options) : unasked;
}

/** A rule of the project, such as `placement[0]`, and its file and line. */
interface RuleRef {
  readonly rule: string;
  readonly place: string | undefined;
}

export interface ObjectExplanation {
  readonly object: ObjectRef;
  readonly clusters: readonly (Partial<RuleRef> & {
    readonly cluster: string;
    readonly chosen: boolean;
    readonly why: string;
    readonly replicas: number | undefined;
    readonly overrides: readonly (RuleRef & { readonly fields: readonly FieldChange[] })[];
  })[];
}

/** Which clusters get the objects called `KIND/NAME` or `KIND/NAMESPACE/NAME`, why, and what overrides do to them. */
export async function explainObject(
  env: AppEnv,
  spec: AppSpec,
  wanted: string,
  { offline = false, namespace: given }: { offline?: boolean | undefined; namespace?: string | undefined },
): Promise<ObjectExplanation[]> {
  const { fleet, targets, source } = spec;
  if (!fleet)
    throw new TrueupError({
      code: 'NotAFleet',
      message: 'explain needs an environment that has clusters',
      hint: 'name one',
    });
  const [, kind = '', namespace, name] = /^([^/]+)\/(?:([^/]+)\/)?([^/]+)$/.exec(wanted) ?? [];
  if (!name)
    throw new TrueupError({
      code: 'InvalidArgument',
      message: `"${wanted}" must be KIND/NAME, or KIND/NAMESPACE/NAME`,
    });
  const appNamespace = given ?? source.environment?.settings.namespace;
  const seen = new Set<string>();
  const { explanations } = await previewFleet(env, { ...spec, fleet }, offline, (object) => {
    seen.add(`${object.kind}/${object.metadata.name}`);
    const isInNamespace = namespace === undefined || namespace === (object.metadata.namespace ?? appNamespace);
    return object.metadata.name === name && isKindCalled(refOf(object), kind) && isInNamespace;
  });
  if (explanations.size === 0)
    throw new TrueupError({
      code: 'NotFound',
      message: `the source has no ${wanted}`,
      hint: `did you mean ${nearest(wanted, seen)}?`,
    });

  const ruleAt = (list: string, index: number): RuleRef => ({
    rule: `${list}[${index}]`,
    place: describePlace(fleet.placeOf?.([list, index]) ?? {}),
  });
  return [...explanations.values()].map(({ object, clusters }) => ({
    object: refOf(object),
    clusters: clusters
      .filter(({ cluster }) => targets.some((target) => target.name === cluster))
      .map(({ cluster, isChosen, why, replicas, rule, overrides }) => ({
        cluster,
        chosen: isChosen,
        why,
        replicas,
        ...(rule !== undefined && ruleAt('placement', rule)),
        overrides: overrides.map((step) => ({
          ...ruleAt('overrides', step.rule),
          fields: describeDifferences(step.differences, step.before, step.after),
        })),
      })),
  }));
}

/** Each parameter of the selected components, with the layer that it comes from. */
export async function explainParams(
  env: AppEnv,
  options: ResolveOptions,
): Promise<(ReturnType<typeof explainLayers>[number] & { component: string })[]> {
  const { clusters, ...others } = options;
  const spec = await resolveApp(others, 'render');
  const { environment } = spec.source;
  const [cluster, ...more] = clusters ?? [];
  if (cluster !== undefined && (more.length > 0 || !Object.hasOwn(environment?.settings.clusters ?? {}, cluster)))
    throw new TrueupError({
      code: 'NotOneCluster',
      message: "exactly one of the environment's clusters must be named",
    });
  if (!environment) return [];
  const targets = spec.targets.filter(({ name }) => name === (cluster ?? name));
  const paramsCluster = await tryReachParams(env, { ...spec, targets });
  const context = { env: env.variables, signal: env.signal, onWarning: env.onWarning, paramsCluster };
  const layers = await environment.layersOf(environment.select(options.components), context, cluster);
  return [...layers].flatMap(([component, own]) => explainLayers(own).map((one) => ({ component, ...one })));
}

/** The change from the environment `against` to the one in `options`, before a fleet's placement and overrides. */
export async function compareEnvironments(env: AppEnv, options: ResolveOptions, against: string): Promise<Change[]> {
  const load = async (name: string | undefined): Promise<{ objects: KubeObject[]; namespace: string }> => {
    const source = await resolveSource({ ...options, environment: name }, 'objects');
    const { environment } = source;
    const namespace = agreed('namespace', options, environment) ?? 'default';
    // A component may be enabled on one side only, which is a difference and not a mistake.
    const isDisabled = (component: string): boolean =>
      Object.hasOwn(environment?.project.components ?? {}, component) && !environment?.components.includes(component);
    const components = environment?.select(options.components?.filter((component) => !isDisabled(component)));
    const reading = environment?.readsCluster && (await resolveApp({ ...options, environment: name }, 'render'));
    const context = { paramsCluster: reading ? await tryReachParams(env, reading) : undefined };
    return { objects: (await loadSource(env, source, { namespace, components, context })) as KubeObject[], namespace };
  };
  const [from, to] = await allOrProblems([load(against), load(options.environment)]);
  return from && to ? compare(from, to) : [];
}
