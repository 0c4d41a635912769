import { basename, resolve } from 'node:path';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { TrueupError, type Problem } from '../base/errors.ts';
import { LIMITS } from '../objects/limits.ts';
import { flattenLists } from '../objects/lists.ts';
import { placeOf } from '../objects/origin.ts';
import { decodeText } from '../objects/text.ts';
import type { KubeObject } from '../objects/types.ts';
import { at, describeType, isMap, own } from '../objects/values.ts';
import { parseDocuments, type Document } from '../objects/yaml/documents.ts';
import { isFolder, manifestsIn, readBytes, readStream } from './files.ts';

export interface LoadOptions {
  /** What the path `-` reads. The default is the process's standard input. */
  stdin?: AsyncIterable<Uint8Array | string>;
  /** Told of files that were passed over, and of YAML that may not mean what it seems to. */
  onWarning?: (warning: Problem) => void;
  signal?: AbortSignal;
}

/** Parsing pauses this often, so that requests already under way can go on beside it. */
const SLICE_MILLISECONDS = 2;

/**
 * Reads YAML and JSON from files, from folders (recursively) and from standard input (`-`). The objects remember
 * their file and line for later errors. They are validated when they are planned.
 */
export async function load(paths: string | readonly string[], options: LoadOptions = {}): Promise<KubeObject[]> {
  const objects: unknown[] = [];
  const problems: Problem[] = [];
  const seen = new Set<string>();
  const collecting = async (task: () => Promise<void>): Promise<void> => {
    try {
      await task();
    } catch (error) {
      if (!(error instanceof TrueupError)) throw error;
      problems.push(...error.problems);
    }
  };

  const loadFile = async (path: string, inFolder: boolean): Promise<void> => {
    if (seen.size === seen.add(resolve(path)).size) return;
    const file = path === '-' ? '<stdin>' : path;
    refuseOtherTools(file);
    const bytes = await (path === '-' ? readStream(options.stdin ?? process.stdin, file) : readBytes(path));
    const documents = await parse(decodeText(bytes, file), file, options);
    if (inFolder && documents.length > 0 && !documents.some(({ value }) => resemblesManifest(value))) {
      return options.onWarning?.({ file, message: 'passed over: it holds no Kubernetes objects' });
    }
    for (const { value, origin } of documents) {
      for (const item of flattenLists(value, origin)) {
        if (isMap(item)) objects.push(item);
        else
          problems.push({
            ...placeOf(origin),
            message: `expected a Kubernetes object, but found ${describeType(item)}`,
          });
      }
    }
    if (objects.length > LIMITS.objects) throw tooMany(file);
  };

  for (const path of [paths].flat()) {
    await collecting(async () => {
      if (path === '-' || !isFolder(path)) return loadFile(path, false);
      for (const file of manifestsIn(path)) {
        if (objects.length <= LIMITS.objects) await collecting(() => loadFile(file, true));
      }
    });
  }
  if (problems.length > 0) throw new TrueupError(problems);
  return objects as KubeObject[];
}

async function parse(text: string, file: string, { onWarning, signal }: LoadOptions): Promise<Document[]> {
  const documents: Document[] = [];
  let pauseAt = 0;
  for (const document of parseDocuments(text, file, { warn: onWarning })) {
    if (documents.push(document) > LIMITS.objects) throw tooMany(file);
    if (performance.now() < pauseAt) continue;
    await yieldToEventLoop();
    signal?.throwIfAborted();
    pauseAt = performance.now() + SLICE_MILLISECONDS;
  }
  return documents;
}

/** Generous, because passing over a manifest with a typo in it would prune its object. */
function resemblesManifest(value: unknown): boolean {
  if (Array.isArray(value)) return value.some(resemblesManifest);
  return [own(value, 'apiVersion'), own(value, 'kind'), at(value, 'metadata.name')].some(
    (field) => field !== undefined,
  );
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

function tooMany(file: string): TrueupError {
  return new TrueupError({
    file,
    message: `brings the input past the limit of ${LIMITS.objects} objects`,
    hint: 'split it into several apps',
  });
}
