// Imports a user's TypeScript or JavaScript, and makes plain data of its default export.

import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { messageOf, TrueupError } from '../../base/errors.ts';
import { formatPath } from '../../objects/data/path.ts';
import { NotJson, toPlain } from '../../objects/data/plain.ts';
import type { ModuleContext } from './module-context.ts';

/** Imports a file. Node caches the JavaScript and JSON that it imports in turn. `alias` maps package names to paths. */
export async function importModule(file: string, alias?: Record<string, string>): Promise<{ default?: unknown }> {
  const path = resolve(file);
  const { createJiti } = await import('jiti');
  // The caches are off, so that no copy of a file with a secret in it is left in a temporary folder.
  const jiti = createJiti(path, { fsCache: false, moduleCache: false, interopDefault: false, ...(alias && { alias }) });
  try {
    // jiti leaves plain JavaScript to Node, which caches it for good and ignores the aliases.
    const loading = alias
      ? jiti.evalModule(await readFile(path, 'utf8'), { filename: path, async: true, forceTranspile: true })
      : jiti.import(path);
    return (await loading) as object;
  } catch (error) {
    throw failureIn(file, error);
  }
}

function failureIn(file: string, error: unknown): TrueupError {
  const trace = error instanceof Error ? `${error.message}${error.stack}` : '';
  const line = parseInt(trace.split(`${resolve(file)}:`)[1] ?? '', 10);
  const [summary = ''] = messageOf(error).split('\nRequire stack', 1);
  const message = error instanceof NotJson ? `${formatPath(error.path)} ${error.message}` : summary;
  return new TrueupError({ code: 'RenderFailed', file, ...(line > 0 && { line }), message: message.trim() });
}

export async function evaluateModule(file: string, argumentOf: () => Promise<ModuleContext>): Promise<unknown> {
  const exported = await importModule(file);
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
    return toPlain(result, false);
  } catch (error) {
    throw failureIn(file, error);
  }
}

/** `module.exports = …` gives the value itself, not a namespace of exports. */
function isCommonJs(exported: unknown): boolean {
  return typeof exported === 'function' || Array.isArray(exported) || 'kind' in Object(exported);
}
