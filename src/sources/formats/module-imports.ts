// Finds the file that an import of a module means. Loading a module and listing its inputs both ask here.

import { statSync } from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import { dirname, isAbsolute, resolve } from 'node:path';
import { createPathsMatcher, parseTsconfig } from 'get-tsconfig';
import { getOrSet } from '../../base/collections.ts';
import { attempt, messageOf } from '../../base/errors.ts';
import { findUpwards } from '../files.ts';

/** In the order in which jiti tries them. */
const ENDINGS = ['.js', '.mjs', '.cjs', '.ts', '.tsx', '.mts', '.cts', '.json'];

export class ImportResolver {
  /** Each tsconfig.json that was asked, with the reason if it could not be read. */
  readonly configs = new Map<string, { readonly match?: (name: string) => string[]; readonly failure?: string }>();

  /** Undefined for Node's own modules and for installed packages. A package of the same workspace is found. */
  fileOf(name: string, importer: string): string | undefined {
    // Even if it is linked, as by `npm link`, it is no part of a user's code.
    if (/^trueup(\/|$)/.test(name)) return undefined;
    const local = isPath(name) ? fileAt(resolve(dirname(importer), name)) : this.aliasOf(name, importer);
    const found = local ?? attempt(() => createRequire(importer).resolve(name));
    return found && isAbsolute(found) && !isInstalled(found) ? found : local;
  }

  /** By `paths` and `baseUrl` of the importer's nearest tsconfig.json. An entry that leads only to types does not count. */
  aliasOf(name: string, importer: string): string | undefined {
    if (isPath(name) || isBuiltin(name) || isInstalled(importer)) return undefined;
    const path = findUpwards(dirname(importer), 'tsconfig.json');
    const { match } = path ? getOrSet(this.configs, path, () => readConfig(path)) : {};
    return match?.(name)
      .map(fileAt)
      .find((file) => file && !/\.d\.[cm]?ts$/.test(file) && !isInstalled(file));
  }
}

/** A module that uses no alias must load even if its tsconfig.json extends a package that is not installed. */
function readConfig(path: string): { match?: (name: string) => string[]; failure?: string } {
  try {
    return { match: createPathsMatcher({ path, config: parseTsconfig(path) }) ?? undefined };
  } catch (error) {
    return { failure: messageOf(error) };
  }
}

function fileAt(path: string): string | undefined {
  const spellings = [path, ...['', '/index'].flatMap((file) => ENDINGS.map((ending) => path + file + ending))];
  return [...spellings, path.replace(/js(x?)$/, 'ts$1')].find(isFile);
}

function isPath(name: string): boolean {
  return /^[./]/.test(name);
}

export function isInstalled(path: string): boolean {
  return /[\\/]node_modules[\\/]/.test(path);
}

export function isFile(path: string): boolean {
  return attempt(() => statSync(path, { throwIfNoEntry: false })?.isFile()) ?? false;
}
