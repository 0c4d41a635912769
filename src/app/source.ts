// Where an app's objects come from: a project's environment, or paths.

import { TrueupError } from '../base/errors.ts';
import type { DesiredState } from '../engine/index.ts';
import type { Capabilities } from '../kube/capabilities.ts';
import type { KubeObject } from '../objects/types.ts';
import {
  concatenated,
  isKustomization,
  loadPaths,
  loadProjects,
  mergeLayers,
  readOverrides,
  valuesInputs,
  withModuleThread,
  withSettings,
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
  const overrides = await readOverrides(valuesFiles, settings, { env: process.env, ...options.decryption, access });
  const source = { app, paths, kustomizations, components, skipHooks, overrides, kustomize: options.kustomize };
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
  const declaredElsewhere = async (): Promise<readonly KubeObject[]> =>
    (await objectsOf(enabled.filter((name) => !components?.includes(name)))) as readonly KubeObject[];
  return {
    readiness: project?.readiness,
    selection: components && { components, declaredElsewhere },
    description: components && `only ${components.join(', ')}`,
  };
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

/** The source's objects, before placement and overrides. */
export async function loadSource(env: AppEnv, source: AppSource, options: LoadOptions): Promise<object[]> {
  const context = { ...options.context, ...env.checkout?.context };
  const objects = await withModuleThread(context.modules, (modules) =>
    loadObjects(env, source, { ...options, context: { ...context, modules } }),
  );
  env.checkout?.renameOrigins(objects);
  return concatenated([objects, valuesInputs(source.overrides.files)], context.nameOf);
}

async function loadObjects(env: AppEnv, source: AppSource, options: LoadOptions): Promise<object[]> {
  const { environment, overrides, paths = [], kustomizations = [], app = 'app' } = source;
  let capabilities: Promise<Capabilities | undefined> | undefined;
  const context = {
    namespace: options.namespace ?? 'default',
    capabilities: async () => (capabilities ??= options.capabilities?.()),
    helm: source.skipHooks ? { hooks: 'run' as const } : undefined,
    kustomize: source.kustomize,
    decrypted: overrides.files.flatMap(({ decrypted }) => (decrypted ? [decrypted] : [])),
    env: env.variables,
    stdin: env.stdin,
    signal: env.signal,
    onWarning: env.onWarning,
    ...options.context,
  };
  if (environment)
    return environment.render(options.components ?? environment.select(source.components), context, options.cluster);

  const file = kustomizations.find((folder) => !isKustomization(folder));
  if (file)
    throw new TrueupError({ code: 'InvalidSource', file, message: 'is not a folder with a kustomization.yaml' });
  if (overrides.settings.some(({ component }) => component))
    throw new TrueupError({ code: 'ComponentWithoutProject', message: "a component's parameter needs a project" });
  const params = mergeLayers(withSettings([], overrides));
  return loadPaths([...paths, ...kustomizations], { root: '.', ...context, name: app, environment: '', params });
}
