import { unlessAborted, withTimeout } from '../../base/async.ts';
import { cachePath } from '../../base/cache.ts';
import { describeDuration, systemClock } from '../../base/clock.ts';
import { TrueupError } from '../../base/errors.ts';
import type { SourceContext } from '../context.ts';
import { codeInputs } from './code-inputs.ts';
import { loadNested } from './load-nested.ts';
import type { ModuleContext } from './module-context.ts';
import { withModuleThread } from './module-thread.ts';

/** For a service, which nobody is there to interrupt. */
const TIMEOUT = 120_000;

/** Runs a TypeScript or JavaScript file, with all the rights of this process. */
export async function loadModule(file: string, context: SourceContext): Promise<object[]> {
  const { access, signal, params, environment, namespace } = context;
  const argumentOf = async (): Promise<ModuleContext> => {
    const { version, apiVersions = [] } = (await context.capabilities()) ?? {};
    return { params, env: environment, cluster: { namespace, version, apiVersions } };
  };
  access?.run(file, 'it is code');
  const inputs = codeInputs(file, [], access);
  inputs.addParams(params);
  // A service's sources are other people's, in folders that do not last.
  const cacheFolder = access ? undefined : cachePath(context.env, 'modules');
  return inputs.render(() =>
    withModuleThread(context.modules, async (thread) => {
      const loading = thread
        .evaluate(file, argumentOf, cacheFolder)
        .then(async (found) => loadNested(found, context, await context.documentLookup));
      const objects = await (access
        ? withTimeout(systemClock, TIMEOUT, signal, () => loading)
        : unlessAborted(signal, loading));
      if (objects) return objects;
      throw new TrueupError({ code: 'RenderFailed', file, message: `did not finish in ${describeDuration(TIMEOUT)}` });
    }),
  );
}
