// Imports a user's TypeScript or JavaScript, and makes plain data of its default export.

import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import type { Jiti, TransformOptions } from 'jiti';
import { codeOf, describePlace, messageOf, TrueupError } from '../../base/errors.ts';
import { formatPath } from '../../objects/data/path.ts';
import { NotJson, toPlain } from '../../objects/data/plain.ts';
import { ModuleCacheEntry, type CompiledModule } from './module-cache.ts';
import type { ModuleContext } from './module-context.ts';
import { ImportResolver, isInstalled } from './module-imports.ts';
import { nameBeside, placesOf, type Literals } from './module-places.ts';
import { aliasPlugin, literalPlugin, type LineTree } from './module-transform.ts';
import { findNested, type NestedObject } from './nested.ts';

type Exports = { default?: unknown };

/** Imports a file. Node caches the JavaScript and JSON that it imports in turn. `alias` maps package names to paths. */
export function importModule(file: string, alias?: Record<string, string>): Promise<Exports> {
  return new ModuleLoader(file).import(alias);
}

/** Loads one module with all that it imports, and says where any of that fails. */
class ModuleLoader {
  readonly #file: string;
  readonly #literals: Literals | undefined;
  readonly #cacheFolder: string | undefined;
  readonly #imports = new ImportResolver();
  readonly #compiled = new Set<string>();

  constructor(file: string, literals?: Literals, cacheFolder?: string) {
    this.#file = file;
    this.#cacheFolder = cacheFolder;
    this.#literals = literals;
  }

  async import(alias?: Record<string, string>): Promise<Exports> {
    const path = resolve(this.#file);
    const { createJiti } = await import('jiti');
    // jiti's caches are off, so that no copy of a file with a secret in it is left in a temporary folder.
    const options = { fsCache: false, moduleCache: false, interopDefault: false };
    const compiler = createJiti(path, options);
    const jiti = createJiti(path, {
      ...options,
      ...(alias && { alias }),
      transform: (request) => ({ code: this.#codeOf(request, compiler) }),
    });
    try {
      // jiti leaves plain JavaScript to Node, which caches it for good and ignores the aliases.
      const loading = alias
        ? jiti.evalModule(await readFile(path, 'utf8'), { filename: path, async: true, forceTranspile: true })
        : jiti.import(path);
      return (await loading) as object;
    } catch (error) {
      throw this.failure(error);
    }
  }

  failure(error: unknown): TrueupError {
    const file = this.#file;
    if (error instanceof NotJson)
      return new TrueupError({
        code: 'RenderFailed',
        file,
        message: `${formatPath(error.path)} ${error.message}`.trim(),
      });
    const [summary = ''] = messageOf(error).split('\nRequire stack', 1);
    const [place = { file }, ...callers] = placesOf(error, file, this.#compiled);
    const caller = callers.find((one) => one.file !== place.file);
    const [config, { failure } = {}] = [...this.#imports.configs].find(([, one]) => one.failure) ?? [];
    const hint =
      config && codeOf(error)?.endsWith('MODULE_NOT_FOUND')
        ? `the paths of ${nameBeside(file, config)} were not followed: ${failure}`
        : caller && `called from ${describePlace(caller)}`;
    return new TrueupError({ code: 'RenderFailed', ...place, message: summary.trim(), ...(hint && { hint }) });
  }

  #codeOf(request: TransformOptions, compiler: Jiti): string {
    const { filename: path = '' } = request;
    this.#compiled.add(path);
    const entry = this.#cacheFolder
      ? new ModuleCacheEntry(this.#cacheFolder, path, JSON.stringify(request))
      : undefined;
    let compiled = entry?.read();
    if (!compiled || [...compiled.aliases].some(([name, file]) => this.#imports.aliasOf(name, path) !== file)) {
      compiled = this.#compile(request, compiler);
      entry?.write(compiled);
    }
    this.#literals?.set(path, nameBeside(this.#file, path), compiled.literals);
    return compiled.code;
  }

  #compile(request: TransformOptions, compiler: Jiti): CompiledModule {
    const { filename: path = '' } = request;
    const [aliases, literals] = [new Map<string, string | undefined>(), [] as LineTree[]];
    const plugins = [
      aliasPlugin((name) => aliases.set(name, this.#imports.aliasOf(name, path)).get(name)),
      ...(this.#literals && !isInstalled(path) ? [literalPlugin(path, (lines) => literals.push(lines) - 1)] : []),
    ];
    return { code: compiler.transform({ ...request, babel: { ...request.babel, plugins } }), aliases, literals };
  }
}

export async function evaluateModule(
  file: string,
  argumentOf: () => Promise<ModuleContext>,
  literals: Literals,
  cacheFolder?: string,
): Promise<NestedObject[]> {
  const loader = new ModuleLoader(file, literals, cacheFolder);
  const exported = await loader.import();
  const isWholeValue = /\.c[jt]s$/.test(file) || (!('default' in Object(exported)) && isCommonJs(exported));
  const entry = isWholeValue ? (exported.default ?? exported) : exported.default;
  if (entry === undefined)
    throw new TrueupError({
      code: 'RenderFailed',
      file,
      message: 'has no default export',
      hint: 'export objects, a cdk8s App or Chart, or a function that returns those',
    });
  const argument = typeof entry === 'function' ? await argumentOf() : undefined;
  let [result, value]: unknown[] = [];
  try {
    result = await (argument ? (entry as (context: ModuleContext) => unknown)(argument) : entry);
    // A function that forgot to return would otherwise have its component pruned.
    if (result === undefined) throw new Error('its default export returned nothing; return [] for no objects');
    value = toPlain(result, false);
  } catch (error) {
    throw loader.failure(error);
  }
  const written = literals.of(result, value);
  return findNested(value, file, (object) => written.get(object));
}

/** `module.exports = …` gives the value itself, not a namespace of exports. */
function isCommonJs(exported: unknown): boolean {
  return typeof exported === 'function' || Array.isArray(exported) || 'kind' in Object(exported);
}
