import { basename, resolve } from 'node:path';
import { TrueupError, type Problem } from '../base/errors.ts';
import { LIMITS } from '../objects/limits.ts';
import { decodeText } from '../objects/text.ts';
import type { KubeObject } from '../objects/types.ts';
import { isFolder, manifestsIn, readBytes, readStream } from './files.ts';
import { objectsIn, tooManyObjects, type Reading } from './manifests.ts';

export interface LoadOptions {
  /** What the path `-` reads. The default is the process's standard input. */
  stdin?: AsyncIterable<Uint8Array | string>;
  /** Told of files that were passed over, and of YAML that may not mean what it seems to. */
  onWarning?: (warning: Problem) => void;
  signal?: AbortSignal;
}

/**
 * Reads YAML and JSON from files, from folders (recursively) and from standard input (`-`). The objects remember
 * their file and line for later errors. They are validated when they are planned.
 */
export async function load(
  paths: string | readonly string[],
  { stdin, onWarning, signal }: LoadOptions = {},
): Promise<KubeObject[]> {
  return (await loadPaths([paths].flat(), { stdin, onWarning, signal })) as KubeObject[];
}

/** @internal */
export async function loadPaths(paths: readonly string[], options: LoadOptions & Reading): Promise<object[]> {
  const objects: object[] = [];
  const problems: Problem[] = [];
  const seen = new Set<string>();
  const collecting = async (task: () => Promise<void>): Promise<void> => {
    try {
      await task();
    } catch (error) {
      if (!(error instanceof TrueupError) || options.signal?.aborted) throw error;
      problems.push(...error.problems);
    }
  };

  const loadFile = async (path: string, inFolder: boolean): Promise<void> => {
    if (seen.size === seen.add(resolve(path)).size) return;
    const file = path === '-' ? '<stdin>' : path;
    refuseOtherTools(file);
    const bytes = await (path === '-' ? readStream(options.stdin ?? process.stdin, file) : readBytes(path));
    for (const object of await objectsIn(decodeText(bytes, file), file, options, inFolder)) objects.push(object);
    if (objects.length > LIMITS.objects) throw tooManyObjects(file);
  };

  for (const path of paths) {
    await collecting(async () => {
      if (path === '-' || !isFolder(path)) return loadFile(path, false);
      for (const file of manifestsIn(path)) {
        if (objects.length <= LIMITS.objects) await collecting(() => loadFile(file, true));
      }
    });
  }
  if (problems.length > 0) throw new TrueupError(problems);
  return objects;
}

/** The files beside these are patches and templates, which would be misread as whole objects. */
function refuseOtherTools(file: string): void {
  const name = basename(file);
  if (/^kustomization\.ya?ml$/.test(name)) {
    throw new TrueupError({
      file,
      message: 'is a Kustomize file, not a manifest',
      hint: 'pipe `kubectl kustomize` to -f -',
    });
  }
  if (name === 'Chart.yaml')
    throw new TrueupError({ file, message: 'is a Helm chart, not a manifest', hint: 'pipe `helm template` to -f -' });
}
