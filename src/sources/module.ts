import { resolve } from 'node:path';
import { messageOf, TrueupError } from '../base/errors.ts';
import { formatPath } from '../objects/path.ts';
import { NotJson, toPlain } from '../objects/plain.ts';
import type { SourceContext } from './context.ts';
import type { ModuleContext } from './module-context.ts';
import { nestedObjects } from './nested.ts';

/** Runs a TypeScript or JavaScript file, with all the rights of this process. */
export async function loadModule(file: string, context: SourceContext): Promise<object[]> {
  const path = resolve(file);
  const { createJiti } = await import('jiti');
  // Without its caches, so that no copy of a file with a secret in it is left in a temporary folder.
  const jiti = createJiti(path, { fsCache: false, moduleCache: false, interopDefault: false });
  const fail = (error: unknown): never => {
    const line =
      error instanceof Error
        ? Number(/^\d+/.exec(`${error.message}${error.stack}`.split(`${path}:`)[1] ?? '')?.[0])
        : NaN;
    const message =
      error instanceof NotJson
        ? `${formatPath(error.path)} ${error.message}`
        : (messageOf(error).split('\nRequire stack', 1)[0] ?? '');
    throw new TrueupError({ file, ...(line > 0 && { line }), message: message.trim() });
  };

  const exported = await jiti.import<{ default?: unknown }>(path).catch(fail);
  const entry =
    /\.c[jt]s$/.test(file) || (!('default' in Object(exported)) && isCommonJs(exported))
      ? (exported.default ?? exported)
      : exported.default;
  if (entry === undefined)
    throw new TrueupError({
      file,
      message: 'has no default export',
      hint: 'export objects, a cdk8s App or Chart, or a function that returns those',
    });
  const capabilities = typeof entry === 'function' ? await context.capabilities() : undefined;
  const argument: ModuleContext = {
    params: structuredClone(context.params),
    env: context.environment,
    cluster: {
      namespace: context.namespace,
      version: capabilities?.version,
      apiVersions: capabilities?.apiVersions ?? [],
    },
  };
  const evaluate = async (): Promise<unknown> => {
    const result: unknown = await (typeof entry === 'function'
      ? (entry as (given: ModuleContext) => unknown)(argument)
      : entry);
    // A function that forgot to return would otherwise have its component pruned.
    if (result === undefined) throw new Error('its default export returned nothing; return [] for no objects');
    return toPlain(result, false);
  };
  return nestedObjects(await evaluate().catch(fail), file, context);
}

/** `module.exports = …` gives the value itself, not a namespace of exports. */
function isCommonJs(exported: unknown): boolean {
  return typeof exported === 'function' || Array.isArray(exported) || 'kind' in Object(exported);
}
