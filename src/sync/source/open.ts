// A sync's source: local files, or a git repository. The app is resolved afresh for each rendering, since the project
// file is part of the source.

import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { Readable } from 'node:stream';
import { resolveApp, type AppEnv, type AppSpec, type ResolveOptions } from '../../app/index.ts';
import { TrueupError } from '../../base/errors.ts';
import type { Timings } from '../../base/timings.ts';
import {
  confinedTo,
  findUpwards,
  isOciAddress,
  PROJECT_FILE,
  readStream,
  Repository,
  withFiles,
  type SourceAccess,
} from '../../sources/index.ts';
import { fileWatcher } from './files.ts';
import { gitWatcher, inRepository, problemInRepository } from './git.ts';
import { watchingParams } from './params.ts';
import type { WatcherFactory } from './watcher.ts';

export interface SyncSourceOptions extends ResolveOptions {
  readonly git?: GitOptions | undefined;
  /** Milliseconds between two polls of git, or two tries of files that fail to load. */
  readonly interval?: number | undefined;
  readonly timings: Timings;
}

export interface GitOptions {
  readonly url: string;
  /** The default is HEAD. */
  readonly ref?: string | undefined;
  /** The folder of the repository that the other paths are relative to. */
  readonly path?: string | undefined;
  /** Whether the repository may hold code, such as TypeScript or Jsonnet, that this process then runs. */
  readonly allowCode?: boolean | undefined;
  /** The URLs at or below which it may take charts, even if it may hold no code. */
  readonly chartRepositories?: readonly string[] | undefined;
}

export interface SyncSource {
  /** The paths or the repository, as the log and the status show them. */
  readonly name: string;
  readonly options: SyncSourceOptions;
  /** Fixes the app and its clusters. A later spec that names another app is refused. */
  readonly initialSpec: AppSpec;
  readonly watcherFor: WatcherFactory;
}

const DEFAULT_INTERVAL = 30_000;

export async function openSource(env: AppEnv, options: SyncSourceOptions): Promise<SyncSource> {
  const source = await (options.git ? openRepository(env, options, options.git) : openFiles(env, options));
  return { ...source, watcherFor: watchingParams(source.watcherFor, options.interval ?? DEFAULT_INTERVAL) };
}

async function openFiles(env: AppEnv, options: SyncSourceOptions): Promise<SyncSource> {
  const { paths = [], kustomizations = [], project, interval = DEFAULT_INTERVAL, timings } = options;
  const name = [...paths, ...kustomizations].join(', ') || project;
  const exists = Boolean(name ?? findUpwards(resolve(), PROJECT_FILE));
  // Standard input can be read only once, so each rendering gets a copy.
  const input = env.stdin && (await readStream(env.stdin, '<stdin>', env.signal));
  return {
    name: name ?? PROJECT_FILE,
    options,
    initialSpec: await ((exists && resolveWithoutSource(options)) || resolveApp(options, 'apply')),
    watcherFor: (render) =>
      fileWatcher(interval, timings, async (access, signal) => {
        const spec = await resolveApp({ ...options, access }, 'apply');
        return render({ ...env, signal, stdin: input && Readable.from([input]) }, spec, { access });
      }),
  };
}

async function openRepository(env: AppEnv, options: SyncSourceOptions, git: GitOptions): Promise<SyncSource> {
  const { url, ref = 'HEAD', path = '.' } = git;
  const repository = new Repository(url, ref, env.variables, env.onWarning);
  const resolveIn = async (checkout: string): Promise<AppSpec> =>
    resolveApp({ ...withPathsIn(checkout, path, options), access: accessIn(checkout, git, options) }, 'apply');
  const resolveFromTip = (): Promise<AppSpec> =>
    repository.withCheckout(env.signal, ({ folder }) =>
      resolveIn(folder).catch((error: unknown) => {
        if (!(error instanceof TrueupError)) throw error;
        throw new TrueupError(error.problems.map((problem) => problemInRepository(problem, folder)));
      }),
    );
  return {
    name: [repository.name, git.path].filter(Boolean).join(', '),
    options,
    initialSpec: await (resolveWithoutSource(options) ?? resolveFromTip()),
    watcherFor: (render) =>
      gitWatcher(repository, options.interval ?? DEFAULT_INTERVAL, async (folder, signal) => {
        const onWarning: AppEnv['onWarning'] = (warning) => env.onWarning(problemInRepository(warning, folder));
        const nameOf = (file: string): string => inRepository(file, folder);
        const context = { access: accessIn(folder, git, options), root: join(folder, path), nameOf };
        return render({ ...env, signal, onWarning }, await resolveIn(folder), context);
      }),
  };
}

/**
 * A download goes wherever a commit says, with this process's network and logins. So it needs the same trust as code,
 * unless whoever runs the sync has named the chart or its repository.
 */
function accessIn(checkout: string, git: GitOptions, { paths = [] }: ResolveOptions): SourceAccess {
  const confined = confinedTo(checkout, git.allowCode ?? false);
  const named = paths.filter(isOciAddress).map((address) => address.replace(/[:@][^/]*$/, ''));
  const allowed = [...(git.chartRepositories ?? []), ...named].map((url) => {
    if (/^(https?|oci):\/\/[^/@]+(\/|$)/.test(url) && URL.canParse(url)) return new URL(url).href.replace(/\/*$/, '/');
    const message = 'an allowed chart repository must be an https:// or oci:// URL, with no login';
    throw new TrueupError({ code: 'InvalidArgument', message });
  });
  return {
    read: (path, only) => confined.read(path, only),
    run: (file, why) => (allowed.some((url) => `${file}/`.startsWith(url)) ? undefined : confined.run(file, why)),
  };
}

/**
 * Undefined unless the options alone name the app and its cluster. If they do, a sync whose source is broken can
 * still start, and enforce the latest revision.
 */
function resolveWithoutSource(options: ResolveOptions): Promise<AppSpec> | undefined {
  const { app, namespace, context, inCluster, environment, clusters } = options;
  const namesCluster = namespace && (inCluster ?? (context && !clusters));
  if (!app || (environment && !namesCluster)) return undefined;
  return resolveApp({ app, namespace, context, inCluster }, 'inspect');
}

/** If the options name no path, the folder itself is the source: as a project if it has one, or else as manifests. */
function withPathsIn(checkout: string, folder: string, options: ResolveOptions): ResolveOptions {
  const confined = (path: string): string => {
    const absolute = resolve(join(checkout, folder), path);
    confinedTo(checkout, false).read(absolute);
    return absolute;
  };
  const { project, environment, components } = options;
  const paths = options.paths?.map((path) => (isOciAddress(path) ? path : confined(path)));
  const kustomizations = options.kustomizations?.map(confined);
  const settings = options.settings?.map((setting) => withFiles(setting, confined));
  const rebased = { ...options, paths, kustomizations, settings, valuesFiles: options.valuesFiles?.map(confined) };
  if (paths ?? kustomizations) return rebased;
  const isProject =
    (project ?? environment ?? components) !== undefined || existsSync(join(confined('.'), PROJECT_FILE));
  return isProject ? { ...rebased, project: confined(project ?? '.') } : { ...rebased, paths: [confined('.')] };
}
