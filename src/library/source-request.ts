// From the options of `openApp` and of one call to the source that the application layer resolves.

import type { GitOptions, SourceRequest } from '../app/opened-source.ts';
import { TrueupError } from '../base/errors.ts';
import { formatPath } from '../objects/data/path.ts';
import { NotJson, toPlain } from '../objects/data/plain.ts';
import type { Setting } from '../sources/params.ts';
import type { ClusterSelection, OpenAppOptions, RenderingOptions, GitSourceOptions } from './app-handle.ts';

/** Its `git` has only the call's `ref`, since a saved plan's commit comes before the app's: see `withDefaultRef`. */
export function sourceRequestFor(
  opening: OpenAppOptions,
  call: RenderingOptions & ClusterSelection & { skipHooks?: boolean | undefined },
): SourceRequest {
  const { project, environment, paths, git, app, namespace, context, inCluster, kustomize } = opening;
  const { params, componentParams = {}, valuesFiles, components, clusters, skipHooks, ref, signal } = call;
  if (ref && !git) throw new TrueupError({ code: 'InvalidArgument', message: 'the option ref needs the option git' });
  const settings = [
    ...(params ? [settingOf('params', undefined, params)] : []),
    ...Object.entries(componentParams).map(([component, own]) => settingOf('componentParams', component, own)),
  ];
  return {
    project,
    environment,
    paths,
    app,
    namespace,
    context,
    inCluster: inCluster || undefined,
    kustomize,
    valuesFiles,
    components,
    clusters,
    skipHooks,
    settings,
    decryption: { env: opening.env ?? process.env, signal },
    git: git && gitOptionsOf({ ...git, ref }),
  };
}

export function withDefaultRef({ git, ...request }: SourceRequest, opening: OpenAppOptions): SourceRequest {
  return { ...request, git: git && { ...git, ref: git.ref ?? opening.git?.ref } };
}

function gitOptionsOf({ allowRepositories, signedBy, signed, ...rest }: GitSourceOptions): GitOptions {
  return { ...rest, chartRepositories: allowRepositories, signers: signedBy && { keyFiles: signedBy, signed } };
}

/** The parameters are copied, so that a later change to them does not reach a plan or a sync. */
function settingOf(name: string, component: string | undefined, params: object): Setting {
  try {
    return { name, component, path: [], value: toPlain(params, false), form: 'typed' };
  } catch (error) {
    if (!(error instanceof NotJson)) throw error;
    const path = formatPath([name, ...(component ? [component] : []), ...error.path]);
    throw new TrueupError({ code: 'InvalidArgument', message: `the option ${path} ${error.message}` });
  }
}
