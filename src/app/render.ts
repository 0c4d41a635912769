// What each of an app's clusters should hold.

import type { DesiredState, PlannerReads } from '../engine/index.ts';
import { capabilitiesOf, type Capabilities } from '../kube/capabilities.ts';
import type { ChartCluster, SourceContext } from '../sources/index.ts';
import { chartClusterOf, type ConnectedTarget } from './connect.ts';
import { describeSource, loadSource, paramsClusterOf } from './source.ts';
import type { AppEnv, AppSource, AppSpec, Rendering, RenderOptions } from './spec.ts';

export async function renderApp(
  env: AppEnv,
  spec: AppSpec,
  connected: readonly ConnectedTarget[],
  options: RenderOptions = {},
): Promise<Rendering> {
  const { fleet, source } = spec;
  if (fleet) {
    const { renderFleet } = await import('./render-fleet.ts');
    const rendering = await renderFleet(env, { fleet, source }, connected, options);
    for (const warning of rendering.warnings) (options.context?.onWarning ?? env.onWarning)(warning);
    return rendering;
  }
  const desired = new Map<string, DesiredState>();
  for (const one of connected) {
    const { load, ...rest } = renderLazily(env, source, one, options.context);
    desired.set(one.target.name, { ...rest, objects: await load() });
  }
  return { desired, whole: new Map(), provisional: new Set() };
}

/** With no placement to decide, the planner can read the cluster while the source loads, and skip known documents. */
export function renderLazily(
  env: AppEnv,
  source: AppSource,
  target: ConnectedTarget,
  context?: Partial<SourceContext>,
): Omit<DesiredState, 'objects'> & { load: (reads?: PlannerReads) => Promise<object[]> } {
  const capabilities = (): Promise<Capabilities> => capabilitiesOf(target.cluster.client.with({ signal: env.signal }));
  // A chart may have to be rendered again, and standard input cannot be read twice.
  const reusable = new Map<string, Promise<object[]>>();
  const load = (reads?: PlannerReads, components?: readonly string[]): Promise<object[]> => {
    const cluster = async (): Promise<ChartCluster> => chartClusterOf(env, target, reads?.parent);
    const own = {
      ...context,
      reusable,
      cluster,
      paramsCluster: paramsClusterOf(env, target),
      documentLookup: reads?.documentLookup,
    };
    return loadSource(env, source, { namespace: target.app.namespace, capabilities, components, context: own });
  };
  return {
    ...describeSource(source, (components) => load(undefined, components)),
    load,
  };
}
