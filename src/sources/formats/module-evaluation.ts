// Imports a user's TypeScript or JavaScript, and makes plain data of its default export.

import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { codeOf, describePlace, messageOf, TrueupError } from '../../base/errors.ts';
import { formatPath } from '../../objects/data/path.ts';
import { NotJson, toPlain } from '../../objects/data/plain.ts';
import type { ModuleContext } from './module-context.ts';
import { ImportResolver, isInstalled } from './module-imports.ts';
import { nameBeside, placesOf, type Literals, type ObjectLiteral } from './module-places.ts';
import { aliasPlugin, literalPlugin } from './module-transform.ts';

/** What a module's default export gave, as plain data, and the literal of each Kubernetes object in it that has one. */
export interface ModuleResult {
  readonly value: unknown;
  readonly literals: ReadonlyMap<unknown, ObjectLiteral>;
}

type Exports = { default?: unknown };

/** Imports a file. Node caches the JavaScript and JSON that it imports in turn. `alias` maps package names to paths. */
export function importModule(file: string, alias?: Record<string, string>): Promise<Exports> {
  return new ModuleLoader(file).import(alias);
}

/** Loads one module with all that it imports, and says where any of that fails. */
class ModuleLoader {
  readonly #file: string;
  readonly #literals: Literals | undefined;
  readonly #imports = new ImportResolver();
  readonly #compiled = new Set<string>();

  constructor(file: string, literals?: Literals) {
    this.#file = file;
    this.#literals = literals;
  }

  async import(alias?: Record<string, string>): Promise<Exports> {
    const path = resolve(this.#file);
    const { createJiti } = await import('jiti');
    // The caches are off, so that no copy of a file with a secret in it is left in a temporary folder.
    const options = { fsCache: false, moduleCache: false, interopDefault: false };
    const compiler = createJiti(path, options);
    const jiti = createJiti(path, {
      ...options,
      ...(alias && { alias }),
      transform: (request) => ({
        code: compiler.transform({
          ...request,
          babel: { ...request.babel, plugins: this.#pluginsFor(request.filename) },
        }),
      }),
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

  #pluginsFor(path = ''): unknown[] {
    this.#compiled.add(path);
    const [literals, file] = [this.#literals, nameBeside(this.#file, path)];
    return [
      aliasPlugin((name) => this.#imports.aliasOf(name, path)),
      ...(literals && !isInstalled(path) ? [literalPlugin((lines) => literals.add({ file, lines }))] : []),
    ];
  }
}

export async function evaluateModule(
  file: string,
  argumentOf: () => Promise<ModuleContext>,
  literals: Literals,
): Promise<ModuleResult> {
  const loader = new ModuleLoader(file, literals);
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
  try {
    const result: unknown = await (argument ? (entry as (context: ModuleContext) => unknown)(argument) : entry);
    // A function that forgot to return would otherwise have its component pruned.
    if (result === undefined) throw new Error('its default export returned nothing; return [] for no objects');
    const value = toPlain(result, false);
    return { value, literals: literals.of(result, value) };
  } catch (error) {
    throw loader.failure(error);
  }
}

/** `module.exports = …` gives the value itself, not a namespace of exports. */
function isCommonJs(exported: unknown): boolean {
  return typeof exported === 'function' || Array.isArray(exported) || 'kind' in Object(exported);
}
