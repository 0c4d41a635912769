// From the text of one file to its objects.

import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { TrueupError, type Problem } from '../base/errors.ts';
import { Unread, type Recognise } from '../objects/fragments.ts';
import { LIMITS } from '../objects/limits.ts';
import { flattenLists } from '../objects/lists.ts';
import { placeOf } from '../objects/origin.ts';
import { at, describeType, isMap, own } from '../objects/values.ts';
import { sectionsOf, type Document } from '../objects/yaml/documents.ts';

export interface Reading {
  readonly onWarning?: ((warning: Problem) => void) | undefined;
  readonly signal?: AbortSignal | undefined;
  /** With it, documents that the engine knows come back as `Unread`. */
  readonly recognise?: Promise<Recognise | undefined> | undefined;
}

/** Parsing pauses this often, so that requests already under way can go on beside it. */
const SLICE_MILLISECONDS = 4;
const MOST_PROBLEMS = 20;

/** With `mayPassOver`, a file that holds nothing like a Kubernetes object gives a warning instead of errors. */
export async function objectsIn(text: string, file: string, reading: Reading, mayPassOver = false): Promise<object[]> {
  const { onWarning, signal } = reading;
  const recognise = await reading.recognise;
  const objects: object[] = [];
  const problems: Problem[] = [];
  let [isManifest, isEmpty] = [!mayPassOver, true];
  let pauseAt = 0;
  for (const section of sectionsOf(text, file)) {
    const recognition = recognise?.(section.text);
    if (recognition?.isKnown) {
      objects.push(
        new Unread(recognition.id, () => section.parse().flatMap((document) => itemsOf(document, recognition.id, []))),
      );
      isManifest = true;
      continue;
    }
    try {
      const warnings: Problem[] = [];
      const documents = section.parse({ warn: (warning) => warnings.push(warning) });
      for (const warning of warnings) onWarning?.(warning);
      for (const document of documents) {
        // A document with a warning is not remembered, so that the warning comes every time.
        for (const item of itemsOf(document, warnings.length > 0 ? undefined : recognition?.id, problems))
          objects.push(item);
        isManifest ||= resemblesManifest(document.value);
        isEmpty = false;
      }
    } catch (error) {
      if (!(error instanceof TrueupError)) throw error;
      problems.push(...error.problems);
      isManifest = true;
    }
    if (objects.length > LIMITS.objects) throw tooManyObjects(file);
    if (isManifest && problems.length >= MOST_PROBLEMS) break;
    if (performance.now() < pauseAt) continue;
    await yieldToEventLoop();
    signal?.throwIfAborted();
    pauseAt = performance.now() + SLICE_MILLISECONDS;
  }
  if (isManifest && problems.length > 0) throw new TrueupError(problems.slice(0, MOST_PROBLEMS));
  if (!isManifest && !isEmpty) onWarning?.({ file, message: 'passed over: it holds no Kubernetes objects' });
  return isManifest ? objects : [];
}

function itemsOf({ value, origin }: Document, fragment: string | undefined, problems: Problem[]): object[] {
  return flattenLists(value, fragment ? { ...origin, fragment } : origin).filter((item): item is object => {
    if (!isMap(item))
      problems.push({ ...placeOf(origin), message: `expected a Kubernetes object, but found ${describeType(item)}` });
    return isMap(item);
  });
}

/** Generous, because passing over a manifest with a typo in it would prune its object. */
function resemblesManifest(value: unknown): boolean {
  if (Array.isArray(value)) return value.some(resemblesManifest);
  return [own(value, 'apiVersion'), own(value, 'kind'), at(value, 'metadata.name')].some(
    (field) => field !== undefined,
  );
}

export function tooManyObjects(file: string): TrueupError {
  return new TrueupError({
    file,
    message: `brings the input past the limit of ${LIMITS.objects} objects`,
    hint: 'split it into several apps',
  });
}
