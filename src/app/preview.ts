// What a source gives, for a person to read: its objects, its parameters, its placement, and how environments differ.

import { allOrProblems } from '../base/async.ts';
import { describePlace, messageOf, TrueupError, type ObjectRef } from '../base/errors.ts';
import { nearest } from '../base/nearest.ts';
import { compare, describeDifferences, type Change, type FieldChange } from '../engine/index.ts';
import { capabilitiesOf, type Capabilities } from '../kube/capabilities.ts';
import { isCreatedByApply } from '../objects/hooks.ts';
import { isKindCalled, refOf } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';
import { explainLayers, type ChartCluster, type SourceContext } from '../sources/index.ts';
import { chartClusterOf, connectTargets, unreachableProblem } from './connect.ts';
import { merged } from './each-target.ts';
import type { FleetRendering } from './render-fleet.ts';
import { agreed, checkContext, type ResolveOptions } from './resolve.ts';
import { loadSource, resolveSource } from './source.ts';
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
  const context = { ...shownHooks(source), cluster };
  const objectsOf = async ({ name, namespace }: Target): Promise<readonly object[]> =>
    rendering?.desired.get(name)?.objects ?? loadSource(env, source, { namespace, capabilities, context });
  return Promise.all(targets.map(async (target) => ({ target, objects: (await objectsOf(target)) as KubeObject[] })));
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
  const unasked = await renderFleet(env, spec, [], options);
  const relevant = spec.fleet.needsEveryone ? spec.fleet.targets : spec.targets;
  const worthAsking = offline ? [] : relevant.filter(({ name }) => unasked.provisional.has(name));
  const { connected, unreachable } = await connectTargets(env, spec, worthAsking);
  for (const problem of merged(unreachable.map(unreachableProblem)))
    env.onWarning({ ...problem, code: 'RenderedOffline', hint: 'its objects are rendered without it' });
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
      message: 'explain is about an environment that has clusters',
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
  options: ResolveOptions,
): Promise<(ReturnType<typeof explainLayers>[number] & { component: string })[]> {
  const { environment } = await resolveSource(options, 'objects');
  const [cluster, ...more] = options.clusters ?? [];
  if (cluster !== undefined && (more.length > 0 || !Object.hasOwn(environment?.settings.clusters ?? {}, cluster)))
    throw new TrueupError({
      code: 'NotOneCluster',
      message: "exactly one of the environment's clusters must be named",
    });
  if (!environment) return [];
  return environment
    .select(options.components)
    .flatMap((component) =>
      explainLayers(environment.layersOf(component, cluster)).map((one) => ({ component, ...one })),
    );
}

/** The change from the environment `against` to the one in `options`, before placement and overrides. */
export async function compareEnvironments(env: AppEnv, options: ResolveOptions, against: string): Promise<Change[]> {
  const load = async (name: string | undefined): Promise<{ objects: KubeObject[]; namespace: string }> => {
    const source = await resolveSource({ ...options, environment: name }, 'objects');
    const { environment } = source;
    const namespace = agreed('namespace', options, environment) ?? 'default';
    // A component may be enabled on one side only, which is a difference and not a mistake.
    const isDisabled = (component: string): boolean =>
      Object.hasOwn(environment?.project.components ?? {}, component) && !environment?.components.includes(component);
    const components = environment?.select(options.components?.filter((component) => !isDisabled(component)));
    return { objects: (await loadSource(env, source, { namespace, components })) as KubeObject[], namespace };
  };
  const [from, to] = await allOrProblems([load(against), load(options.environment)]);
  return from && to ? compare(from, to) : [];
}
