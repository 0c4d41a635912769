// A sync's source: local files, or a git repository. The app is resolved afresh for each rendering, since the project
// file is part of the source.

import { resolve } from 'node:path';
import { Readable } from 'node:stream';
import {
  openGitSource,
  resolveApp,
  type AppEnv,
  type AppSpec,
  type GitOptions,
  type OpenedSource,
  type ResolveOptions,
  type SourceRequest,
} from '../../app/index.ts';
import type { Timings } from '../../base/timings.ts';
import { findUpwards, PROJECT_FILE, readStream } from '../../sources/index.ts';
import { DEFAULT_INTERVAL } from '../options.ts';
import { fileWatcher } from './files.ts';
import { gitWatcher } from './git.ts';
import { watchingParams, type LocalWatcherFactory } from './params.ts';
import type { SyncSource } from './watcher.ts';

export interface SyncSourceOptions extends SourceRequest {
  /** Milliseconds between two polls of git, or two tries of files that fail to load. */
  readonly interval?: number | undefined;
  readonly timings: Timings;
}

type LocalSource = Omit<SyncSource, 'watcherFor'> & { readonly watcherFor: LocalWatcherFactory };

export async function openSource(env: AppEnv, options: SyncSourceOptions): Promise<SyncSource> {
  const source = await (options.git ? openRepository(env, options, options.git) : openFiles(env, options));
  return { ...source, watcherFor: watchingParams(source.watcherFor, options.interval ?? DEFAULT_INTERVAL) };
}

async function openFiles(env: AppEnv, options: SyncSourceOptions): Promise<LocalSource> {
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

async function openRepository(env: AppEnv, options: SyncSourceOptions, git: GitOptions): Promise<LocalSource> {
  const repository = await openGitSource(env, git);
  const resolveIn = (source: OpenedSource): Promise<AppSpec> => resolveApp(source.options, 'apply');
  return {
    name: repository.name,
    options,
    initialSpec: await (resolveWithoutSource(options) ?? repository.withCheckout(env.signal, options, resolveIn)),
    watcherFor: (render) =>
      gitWatcher(repository, options, options.interval ?? DEFAULT_INTERVAL, async (source, signal) =>
        render({ ...env, ...source.env, signal }, await resolveIn(source), {}),
      ),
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
