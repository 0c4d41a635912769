// A source in a tree of fetched files, such as a checkout. The tree is in another temporary folder each time, so paths are
// taken from its root, in the options as well as in origins, warnings and errors.

import { existsSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { TrueupError, withTexts, type Problem } from '../base/errors.ts';
import { originOf, setOrigin } from '../objects/origin.ts';
import { confinedTo, isOciAddress, PROJECT_FILE, withFiles, type Checkout } from '../sources/index.ts';
import type { OpenedSource } from './opened-source.ts';
import type { ResolveOptions } from './resolve.ts';
import type { AppEnv } from './spec.ts';

/** The paths in `options` are relative to `path`, which is relative to `folder`. `options.access` must confine them. */
export function openTree(
  folder: string,
  path: string,
  options: ResolveOptions,
  onWarning: AppEnv['onWarning'],
): OpenedSource {
  const nameOf = (file: string): string => inTree(file, folder);
  const renameOrigins = (objects: readonly object[]): void => {
    for (const object of objects) {
      const origin = originOf(object);
      if (origin) setOrigin(object, { ...origin, file: nameOf(origin.file) });
    }
  };
  // A document that is known, and so not parsed, would keep its temporary name.
  const context = { access: options.access, root: join(folder, path), nameOf, documentLookup: undefined };
  return {
    options: withPathsIn(folder, path, options),
    env: { tree: { context, renameOrigins }, onWarning: (warning) => onWarning(problemInTree(warning, folder)) },
  };
}

/** What to throw for an error of a source that `openTree` has opened. */
export function failureInTree(error: unknown, { folder, excluded }: Pick<Checkout, 'folder' | 'excluded'>): unknown {
  if (!(error instanceof TrueupError)) return error;
  const problems = error.problems.map((problem) => problemInTree(problem, folder));
  // A path that was left out of the tree is reported only if the failure names it.
  const said = problems.flatMap(({ object, file = '', message }) => (object ? [] : [file, message])).join(' ');
  const isMentioned = ({ file = '' }: Problem): boolean => said.includes(basename(file));
  return new TrueupError([...problems, ...excluded.filter(isMentioned)]);
}

export function problemInTree(problem: Problem, folder: string): Problem {
  return withTexts(problem, (text) => inTree(text, folder));
}

function inTree(text: string, folder: string): string {
  return text.replaceAll(`${folder}/`, '').replaceAll(folder, '.').replaceAll(dirname(folder), '..');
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
