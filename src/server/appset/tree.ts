// The parameters that a repository's folders or files give.

import { readdir, stat } from 'node:fs/promises';
import { basename, dirname, extname, join } from 'node:path';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { problemInTree } from '../../app/index.ts';
import { problemsOf, TrueupError } from '../../base/errors.ts';
import { findText, hasSopsValue } from '../../objects/ciphertext.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import { isMap, type JsonObject } from '../../objects/data/values.ts';
import { readDocuments } from '../../sources/index.ts';
import type { SourceTree } from '../sources/types.ts';
import { descend, globsOf, hasMatched, type Globs } from './glob.ts';
import { APP_SET_LIMITS, checkAppCount, overLimit, type GitGeneratorSpec, type ParameterSet } from './types.ts';

/** Throws if any file is spoilt, since the App of a file that was passed over would be removed. */
export async function parametersIn(tree: SourceTree, spec: GitGeneratorSpec): Promise<ParameterSet[]> {
  try {
    const paths = await matchingPaths(tree, spec);
    if (spec.files) return await parametersOfFiles(tree.folder, paths);
    return paths.map((path) => ({ origin: `the folder ${path}`, params: { folder: { path, name: basename(path) } } }));
  } catch (error) {
    throw new TrueupError(problemsOf(error).map((problem) => problemInTree(problem, tree.folder)));
  }
}

async function matchingPaths({ folder, excluded }: SourceTree, spec: GitGeneratorSpec): Promise<string[]> {
  const leftOut = new Map(excluded.map((problem) => [problem.file, problem]));
  const paths: string[] = [];
  let entries = 0;
  const walk = async (parent: string, wanted: Globs, unwanted: Globs): Promise<void> => {
    for (const entry of await readdir(join(folder, parent), { withFileTypes: true })) {
      if (++entries > APP_SET_LIMITS.entries)
        throw overLimit(`the globs lead through more than ${APP_SET_LIMITS.entries} files and folders`);
      if (entries % 100 === 0) await yieldToEventLoop();
      const [path, left, exclusions] = [
        join(parent, entry.name),
        descend(wanted, entry.name),
        descend(unwanted, entry.name),
      ];
      if (left.size === 0 || hasMatched(exclusions) || entry.name === '.git') continue;
      const problem = leftOut.get(path);
      if (problem) throw new TrueupError(problem);
      const isFolder = (entry.isSymbolicLink() ? await stat(join(folder, path)) : entry).isDirectory();
      if (hasMatched(left) && isFolder === !spec.files) checkAppCount(paths.push(path));
      // `**` does not follow a link, which could lead in a circle.
      const below = [...left].filter((glob) => glob && !(entry.isSymbolicLink() && glob.startsWith('**')));
      if (isFolder && below.length > 0) await walk(path, new Set(below), exclusions);
    }
  };
  await walk('', globsOf(spec.files ?? spec.folders), globsOf(spec.exclude));
  return paths.sort();
}

async function parametersOfFiles(root: string, paths: readonly string[]): Promise<ParameterSet[]> {
  const sets: ParameterSet[] = [];
  let bytes = 0;
  for (const path of paths) {
    const content = await readParameters(join(root, path));
    // Aliases can make the content far larger than its file.
    bytes += stringifyJson(content).length;
    if (bytes > APP_SET_LIMITS.parameterBytes)
      throw overLimit(`the files hold more than ${APP_SET_LIMITS.parameterBytes >> 20} MiB of parameters`);
    const folder = { path: dirname(path), name: basename(dirname(path)) };
    const file = { path, name: basename(path, extname(path)), folder };
    sets.push({ origin: `the file ${path}`, params: { ...content, file } });
  }
  return sets;
}

async function readParameters(file: string): Promise<JsonObject> {
  const invalid = (message: string, code = 'InvalidSource'): TrueupError => new TrueupError({ code, file, message });
  if ((await stat(file)).size > APP_SET_LIMITS.fileBytes)
    throw invalid(`is larger than the limit of ${APP_SET_LIMITS.fileBytes >> 10} KiB`, 'LimitExceeded');
  const [first, ...others] = await readDocuments(file);
  if (!first) throw invalid('is empty; delete it if its App is to go');
  if (!isMap(first.value) || others.length > 0) throw invalid('must hold one map of parameters');
  if (findText(first.value, hasSopsValue)) throw invalid('is encrypted by SOPS, and an App is no place for secrets');
  if (Object.hasOwn(first.value, 'file')) throw invalid('sets the parameter "file", which describes the file itself');
  return first.value;
}
