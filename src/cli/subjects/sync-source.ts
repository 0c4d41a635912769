// Where a sync's source is: in files, or in a repository. It is read again and again.

import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { resolveApp } from '../../app/resolve.ts';
import type { AppSpec } from '../../app/spec.ts';
import { systemClock } from '../../base/clock.ts';
import { TrueupError, type Problem } from '../../base/errors.ts';
import type { SourceAccess, SourceContext } from '../../sources/context.ts';
import { FileTracker } from '../../sources/file-tracker.ts';
import { findUpwards, readStream } from '../../sources/files.ts';
import { confinedTo, Repository } from '../../sources/git.ts';
import { PROJECT_FILE } from '../../sources/project/read.ts';
import { fileWatcher } from '../../sync/source/files.ts';
import { gitWatcher, problemInRepository } from '../../sync/source/git.ts';
import type { RenderedSource, SourceWatcher } from '../../sync/source/watcher.ts';
import { resolveOptionsOf } from '../app.ts';
import type { PlanFlags } from '../definitions/flags.ts';
import type { Session } from '../session.ts';

export interface SyncSourceFlags extends PlanFlags {
  git?: string;
  ref?: string;
  path?: string;
  interval?: number;
  allowCode?: boolean;
}

/** Renders what one reading of the flags and the project names. */
export type Load<Loaded> = (
  subject: AppSpec,
  context: Partial<SourceContext> & { signal: AbortSignal },
) => Promise<Loaded>;

export interface SyncSource {
  /** For people. */
  readonly name: string;
  /** As things stood at the start, which settles the app and where it goes. */
  readonly first: AppSpec;
  readonly watchSource: <Loaded extends RenderedSource>(load: Load<Loaded>) => SourceWatcher<Loaded>;
}

const DEFAULT_INTERVAL = 30_000;

export async function openSyncSource(
  session: Session,
  flags: SyncSourceFlags,
  onWarning: (warning: Problem) => void,
): Promise<SyncSource> {
  const { git, ref = 'HEAD', interval = DEFAULT_INTERVAL, allowCode = false, filename = [], kustomize = [] } = flags;
  if (git === undefined && (flags.ref ?? flags.path ?? flags.allowCode) !== undefined)
    throw new TrueupError('--ref, --path and --allow-code need --git');
  const repository = git === undefined ? undefined : new Repository(git, ref, session.io.env);
  const input = filename.includes('-') && !repository ? await readStream(session.io.stdin, '<stdin>') : undefined;
  const pace = { interval, clock: systemClock };

  const watchSource = <Loaded extends RenderedSource>(load: Load<Loaded>): SourceWatcher<Loaded> => {
    const fromFiles = async (access: SourceAccess, signal: AbortSignal): Promise<Loaded> =>
      load(await localSubject(flags, access), { access, signal, onWarning, stdin: input && replay(input) });
    const fromCheckout = async (folder: string, signal: AbortSignal): Promise<Loaded> =>
      load(await subjectIn(flags, folder), {
        access: confinedTo(folder, allowCode),
        signal,
        root: join(folder, flags.path ?? '.'),
        onWarning: (warning) => onWarning(problemInRepository(warning, folder)),
      });
    return repository
      ? gitWatcher({ ...pace, repository, load: fromCheckout })
      : fileWatcher({ ...pace, timings: session.timings, load: fromFiles });
  };
  const paths = [...filename, ...kustomize].join(', ') || (flags.project ?? PROJECT_FILE);
  return {
    name: repository ? [repository.name, flags.path].filter(Boolean).join(', ') : paths,
    first: await settle(session, flags, repository),
    watchSource,
  };
}

/** Where the flags say it all, a source that is broken at the start does not keep the last good revision from being enforced. */
async function settle(session: Session, flags: SyncSourceFlags, repository: Repository | undefined): Promise<AppSpec> {
  const isSaid =
    flags.app && (!flags.env || (flags.namespace && (flags.inCluster ?? (flags.context && !flags.cluster))));
  if (
    isSaid &&
    (repository ?? flags.filename ?? flags.kustomize ?? flags.project ?? findUpwards(process.cwd(), PROJECT_FILE))
  )
    return resolveApp(
      resolveOptionsOf({
        ...flags,
        env: undefined,
        project: undefined,
        component: undefined,
        cluster: undefined,
        values: undefined,
      }),
      'inspect',
    );
  if (!repository) return localSubject(flags, new FileTracker());
  return repository.withCheckout(session.signal, ({ folder }) =>
    subjectIn(flags, folder).catch((error: unknown) => {
      throw error instanceof TrueupError
        ? new TrueupError(error.problems.map((problem) => problemInRepository(problem, folder)))
        : error;
    }),
  );
}

function localSubject(flags: SyncSourceFlags, access: SourceAccess): Promise<AppSpec> {
  return resolveApp({ ...resolveOptionsOf(flags), access }, 'apply');
}

/** Paths are taken from `--path`. With none named, that is the source: a project, or whatever `-f` would make of it. */
async function subjectIn(given: SyncSourceFlags, checkout: string): Promise<AppSpec> {
  const base = join(checkout, given.path ?? '.');
  const inside = (path: string): string => {
    confinedTo(checkout, false).read(resolve(base, path));
    return resolve(base, path);
  };
  const flags = { ...given, values: given.values?.map(inside) };
  const [filename, kustomize] = [flags.filename?.map(inside), flags.kustomize?.map(inside)];
  if (filename ?? kustomize) return resolveApp(resolveOptionsOf({ ...flags, filename, kustomize }), 'apply');
  const isProject =
    (flags.project ?? flags.env ?? flags.component) !== undefined || existsSync(join(inside('.'), PROJECT_FILE));
  return resolveApp(
    resolveOptionsOf(
      isProject ? { ...flags, project: inside(flags.project ?? '.') } : { ...flags, filename: [inside('.')] },
    ),
    'apply',
  );
}

async function* replay(bytes: Uint8Array): AsyncIterable<Uint8Array> {
  yield bytes;
}
