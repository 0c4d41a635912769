// Where an app's objects come from: a project's environment, or paths.

import { TrueupError } from '../base/errors.ts';
import type { App, DesiredState } from '../engine/index.ts';
import type { Capabilities } from '../kube/capabilities.ts';
import type { Cluster } from '../kube/cluster.ts';
import type { KubeObject } from '../objects/types.ts';
import {
  concatenated,
  isKustomization,
  loadComponent,
  loadPaths,
  loadProjects,
  readOverrides,
  unusedParamWarnings,
  withModuleThread,
  withSettings,
  type ParamsCluster,
  type SourceContext,
} from '../sources/index.ts';
import type { AppEnv, AppSource, SourceOptions } from './spec.ts';

/** Looks for a project only if the options do not name what is needed: the app, or its objects. */
export async function resolveSource(options: SourceOptions, needs: 'app' | 'objects'): Promise<AppSource> {
  const { app, paths, kustomizations, components, skipHooks, valuesFiles = [], settings = [], access } = options;
  const hasPaths = Boolean(paths ?? kustomizations);
  const namesProject = Boolean(options.project ?? options.environment ?? components);
  if (hasPaths && namesProject)
    throw new TrueupError({
      code: 'PathsWithProject',
      message: 'paths cannot be used with a project',
      hint: 'the rest of the project would be pruned; select a component instead',
    });
  const read = await readOverrides(valuesFiles, settings, { env: process.env, ...options.decryption, access });
  const overrides = { ...read, files: [...(options.layers ?? []), ...read.files] };
  const { kustomize, helm, substitute, rules, readiness } = options;
  const rendering = { skipHooks, overrides, kustomize, helm, substitute, rules, readiness };
  const source = { app, paths, kustomizations, components, ...rendering };
  if (hasPaths || (needs === 'app' && app && !namesProject)) return { ...source, environment: undefined };

  const projects = await loadProjects();
  const project = await projects.findProject(options.project, access);
  if (project)
    return { ...source, environment: new projects.ProjectEnvironment(project, options.environment, overrides) };
  throw new TrueupError({
    code: needs === 'app' ? 'NoApp' : 'NoSource',
    message: `no ${needs === 'app' ? 'app' : 'source'} is named, and there is no trueup.yaml in this folder or above it`,
    hint: 'start a project with `trueup init`',
  });
}

/** The components that were asked for. Undefined means the whole app. */
export function selectedComponents({ environment, components }: AppSource): readonly string[] | undefined {
  return components && environment?.select(components);
}

/** All of a desired state but its objects. `objectsOf` gives the objects of the components that are not selected. */
export function describeSource(
  source: AppSource,
  objectsOf: (components: readonly string[]) => Promise<readonly object[]>,
): Omit<DesiredState, 'objects'> {
  const { project, components: enabled = [] } = source.environment ?? {};
  const components = selectedComponents(source);
  // Rendered once: when a program's plan is made again, a repository's checkout is gone.
  let elsewhere: Promise<readonly object[]> | undefined;
  const declaredElsewhere = async (): Promise<readonly KubeObject[]> =>
    (await (elsewhere ??= objectsOf(enabled.filter((name) => !components?.includes(name))))) as readonly KubeObject[];
  return {
    readiness: source.readiness ? [...(project?.readiness ?? []), ...source.readiness] : project?.readiness,
    namespaces: source.environment?.namespaces,
    selection: components && { components, declaredElsewhere },
    description: components && `only ${components.join(', ')}`,
  };
}

export function paramsClusterOf({ signal }: AppEnv, { cluster, app }: { cluster: Cluster; app: App }): ParamsCluster {
  return { client: cluster.client.with({ signal }), namespace: app.namespace };
}

interface LoadOptions {
  readonly namespace: string | undefined;
  readonly capabilities?: () => Promise<Capabilities | undefined>;
  /** The default is the selected ones. */
  readonly components?: readonly string[] | undefined;
  /** The cluster of a fleet whose parameters are added. */
  readonly cluster?: string;
  readonly context?: Partial<SourceContext> | undefined;
}

/** The source's objects, before a fleet's placement and overrides. */
export async function loadSource(env: AppEnv, source: AppSource, options: LoadOptions): Promise<object[]> {
  const context = { ...options.context, ...env.tree?.context };
  const load = (documentLookup: SourceContext['documentLookup']): Promise<object[]> =>
    withModuleThread(context.modules, (modules) =>
      loadObjects(env, source, { ...options, context: { ...context, documentLookup, modules } }),
    );
  const ruleContext = { namespace: options.namespace ?? 'default', onWarning: env.onWarning, ...context };
  const objects = await (source.rules
    ? (await import('./project-rules.ts')).withGivenRules(source.rules, ruleContext, load)
    : load(context.documentLookup));
  env.tree?.renameOrigins(objects);
  return concatenated([objects], context.nameOf);
}

async function loadObjects(env: AppEnv, source: AppSource, options: LoadOptions): Promise<object[]> {
  const { environment, overrides, paths = [], kustomizations = [], app = 'app', helm, substitute } = source;
  let capabilities: Promise<Capabilities | undefined> | undefined;
  const context = {
    namespace: options.namespace ?? 'default',
    capabilities: async () => (capabilities ??= options.capabilities?.()),
    helm: source.skipHooks && helm?.hooks !== 'skip' ? { ...helm, hooks: 'run' as const } : helm,
    kustomize: source.kustomize,
    env: env.variables,
    stdin: env.stdin,
    signal: env.signal,
    onWarning: env.onWarning,
    ...options.context,
  };
  if (environment) {
    const components = options.components ?? environment.select(source.components);
    const render = (documentLookup: SourceContext['documentLookup']): Promise<object[]> =>
      environment.render(components, { ...context, documentLookup }, options.cluster);
    if (Object.values(environment.rules).flat().length === 0) return render(context.documentLookup);
    return (await import('./project-rules.ts')).withProjectRules(environment, components, context, render);
  }

  const file = kustomizations.find((folder) => !isKustomization(folder));
  if (file)
    throw new TrueupError({ code: 'InvalidSource', file, message: 'is not a folder with a kustomization.yaml' });
  if (overrides.settings.some(({ component }) => component))
    throw new TrueupError({ code: 'ComponentWithoutProject', message: "a component's parameter needs a project" });
  const loaded = await loadComponent(
    { layers: withSettings([], overrides), substitute },
    { root: '.', ...context, name: app, environment: '' },
    (own) => loadPaths([...paths, ...kustomizations], own),
  );
  for (const warning of await unusedParamWarnings([loaded])) context.onWarning?.(warning);
  return loaded.objects;
}
