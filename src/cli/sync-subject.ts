// What a sync is about. Its app and its cluster are settled at the start, and its source is read again and again.

import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { systemClock } from '../base/clock.ts';
import { TrueupError, type Problem } from '../base/errors.ts';
import { appNamed, type App } from '../engine/app.ts';
import type { Cluster } from '../kube/cluster.ts';
import type { KubeObject } from '../objects/types.ts';
import type { Access } from '../sources/context.ts';
import { findUpwards, isFolder, readStream } from '../sources/files.ts';
import { confinedTo, Repository } from '../sources/git.ts';
import { Snapshot } from '../sources/snapshot.ts';
import { fileFeed } from '../sync/file-feed.ts';
import { gitFeed, problemInRepository } from '../sync/git-feed.ts';
import type { Feed, Source } from '../sync/source.ts';
import type { PlanFlags } from './flags.ts';
import type { Session } from './session.ts';
import { Subject } from './subject.ts';

export interface SyncSourceFlags extends PlanFlags {
  git?: string;
  ref?: string;
  path?: string;
  interval?: number;
  allowCode?: boolean;
}

export interface SyncSubject {
  readonly cluster: Cluster;
  readonly app: App;
  readonly sourceName: string;
  readonly feed: Feed;
}

const PROJECT_FILE = 'trueup.yaml';
const DEFAULT_INTERVAL = 30_000;

export async function openSyncSubject(
  session: Session,
  flags: SyncSourceFlags,
  onWarning: (warning: Problem) => void,
): Promise<SyncSubject> {
  const { git, ref = 'HEAD', interval = DEFAULT_INTERVAL, allowCode = false, filename = [], kustomize = [] } = flags;
  if (git === undefined && (flags.ref ?? flags.path ?? flags.allowCode) !== undefined)
    throw new TrueupError('--ref, --path and --allow-code need --git');
  const repository = git === undefined ? undefined : new Repository(git, ref, process.env);
  const stdin = filename.includes('-') && !repository ? await readStream(process.stdin, '<stdin>') : undefined;

  const first = await settle(session, flags, repository);
  const cluster = await first.connect();
  const app = appNamed(first.app, first.namespace ?? cluster.namespace);

  const load = async (
    subject: Subject,
    access: Access,
    signal: AbortSignal,
    root: string,
    warn: typeof onWarning,
  ): Promise<Source> => {
    subject.checkLeadsTo(cluster, app);
    const { environment } = subject;
    const capabilities = () => subject.capabilitiesOf(cluster);
    const render = (components?: readonly string[]): Promise<object[]> =>
      subject.render({
        namespace: app.namespace,
        capabilities,
        components,
        context: { access, signal, root, onWarning: warn, stdin: stdin && replay(stdin) },
      });
    const components = flags.component && environment?.select(flags.component);
    const [objects, elsewhere] = await Promise.all([
      render(),
      // A checkout is gone by the time that a plan asks for these.
      components && Promise.allSettled([render(environment?.components.filter((name) => !components.includes(name)))]),
    ]);
    const declaredElsewhere = async (): Promise<KubeObject[]> => {
      if (elsewhere?.[0].status !== 'fulfilled') throw elsewhere?.[0].reason;
      return elsewhere[0].value as KubeObject[];
    };
    return {
      objects,
      readiness: environment?.project.readiness,
      selection: components && { components, declaredElsewhere },
    };
  };

  const shared = { interval, clock: systemClock };
  const feed = repository
    ? gitFeed({
        ...shared,
        repository,
        load: async (folder, signal) => {
          const access = confinedTo(folder, allowCode);
          const warn = (warning: Problem): void => onWarning(problemInRepository(warning, folder));
          return load(await subjectIn(session, flags, folder), access, signal, join(folder, flags.path ?? '.'), warn);
        },
      })
    : fileFeed({
        ...shared,
        load: async (access, signal) =>
          load(await localSubject(session, flags, access), access, signal, '.', onWarning),
      });
  const paths = [...filename, ...kustomize].join(', ') || (flags.project ?? PROJECT_FILE);
  return {
    cluster,
    app,
    feed,
    sourceName: repository ? [repository.name, flags.path].filter(Boolean).join(', ') : paths,
  };
}

/** Where the flags say it all, a source that is broken at the start does not keep the last good revision from being enforced. */
async function settle(session: Session, flags: SyncSourceFlags, repository: Repository | undefined): Promise<Subject> {
  const isSaid = flags.app && (!flags.env || (flags.namespace && (flags.context ?? flags.inCluster)));
  if (
    isSaid &&
    (repository ?? flags.filename ?? flags.kustomize ?? flags.project ?? findUpwards(process.cwd(), PROJECT_FILE))
  )
    return Subject.of(session, { ...flags, env: undefined, project: undefined, component: undefined }, 'app');
  if (!repository) return localSubject(session, flags, new Snapshot());
  return repository.withCheckout(session.signal, ({ folder }) =>
    subjectIn(session, flags, folder).catch((error: unknown) => {
      throw error instanceof TrueupError
        ? new TrueupError(error.problems.map((problem) => problemInRepository(problem, folder)))
        : error;
    }),
  );
}

function localSubject(session: Session, flags: SyncSourceFlags, access: Access): Promise<Subject> {
  const project = flags.project ?? findUpwards(process.cwd(), PROJECT_FILE);
  if (project && !(flags.filename ?? flags.kustomize))
    access.read(existsSync(project) && isFolder(project) ? join(project, PROJECT_FILE) : project);
  return Subject.of(session, flags, 'source');
}

/** Paths are taken from `--path`. With none named, that is the source: a project, or whatever `-f` would make of it. */
async function subjectIn(session: Session, flags: SyncSourceFlags, checkout: string): Promise<Subject> {
  const base = join(checkout, flags.path ?? '.');
  const inside = (path: string): string => {
    confinedTo(checkout, false).read(resolve(base, path));
    return resolve(base, path);
  };
  const [filename, kustomize] = [flags.filename?.map(inside), flags.kustomize?.map(inside)];
  if (filename ?? kustomize) return Subject.of(session, { ...flags, filename, kustomize }, 'source');
  const isProject =
    (flags.project ?? flags.env ?? flags.component) !== undefined || existsSync(join(inside('.'), PROJECT_FILE));
  return Subject.of(
    session,
    isProject ? { ...flags, project: inside(flags.project ?? '.') } : { ...flags, filename: [inside('.')] },
    'source',
  );
}

async function* replay(bytes: Uint8Array): AsyncIterable<Uint8Array> {
  yield bytes;
}
