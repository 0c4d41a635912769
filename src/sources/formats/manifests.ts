// Parses one YAML or JSON file, or a renderer's output, into objects.

import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { TrueupError, type Problem } from '../../base/errors.ts';
import { LIMITS } from '../../objects/data/limits.ts';
import { at, isMap } from '../../objects/data/values.ts';
import { CachedDocument } from '../../objects/document-cache.ts';
import { withEmptyFiles } from '../../objects/empty-files.ts';
import { flattenLists } from '../../objects/lists.ts';
import { placeOf, type Origin } from '../../objects/origin.ts';
import { notAnObject } from '../../objects/validate.ts';
import { splitDocuments, type YamlDocument } from '../../objects/yaml/documents.ts';
import { addAnnotations, annotationsCacheKey } from '../annotations.ts';
import type { SourceContext } from '../context.ts';
import { spoiltValuesIn } from '../inputs.ts';

interface TextOptions {
  /** A file with nothing like a Kubernetes object in it is skipped with a warning, instead of failing. */
  readonly maySkip?: boolean;
  /** Says where a rendered document comes from, since its own line numbers mean nothing to the user. */
  readonly originFor?: (text: string, index: number) => Omit<Origin, 'lineOf'>;
  /** The text is Helm's output: repeated keys are allowed. */
  readonly isChart?: boolean;
}

export const STDIN = '<stdin>';
/** Parsing yields to the event loop this often, so that requests in flight make progress. */
const SLICE_MILLISECONDS = 4;
const MOST_PROBLEMS = 20;

export async function objectsIn(
  text: string,
  file: string,
  context: SourceContext,
  { maySkip, originFor, isChart }: TextOptions = {},
): Promise<object[]> {
  const { onWarning, signal, annotations = {} } = context;
  if (!originFor && !/\S/.test(text)) onWarning?.({ code: 'SuspiciousSource', file, message: 'is empty' });
  const documentLookup = await context.documentLookup;
  const cacheKey = annotationsCacheKey(context) + (isChart ? 'chart' : '');
  // Helm takes the last of a repeated key, and users cannot correct someone else's chart.
  const repeatedKeys = isChart ? 'last-wins' : undefined;
  const objects: object[] = [];
  const problems: Problem[] = [];
  const itemsOf = (
    document: YamlDocument,
    rendered: Omit<Origin, 'lineOf'> | undefined,
    documentId?: string,
  ): object[] => {
    const origin = rendered ? { ...rendered, lineOf: () => undefined } : document.origin;
    const items = flattenLists(document.value, documentId ? { ...origin, documentId } : origin);
    for (const item of items) {
      if (isMap(item)) addAnnotations(item, context);
      else problems.push({ code: 'InvalidObject', ...placeOf(origin), message: notAnObject(item) });
      problems.push(...spoiltValuesIn(item, originFor !== undefined || file === STDIN));
    }
    return items.filter(isMap);
  };
  let [isManifest, isEmpty, isData] = [!maySkip, true, false];
  let [pauseAt, index] = [0, 0];
  for (const raw of splitDocuments(text, file)) {
    const rendered = originFor?.(raw.text, index++);
    const cached = documentLookup?.(raw.text, cacheKey);
    if (cached?.isKnown) {
      const read = () => raw.parse({ repeatedKeys }).flatMap((document) => itemsOf(document, rendered, cached.id));
      objects.push(new CachedDocument(cached.id, read, annotations, rendered ?? { file }));
      isManifest = true;
      continue;
    }
    try {
      const warnings: Problem[] = [];
      const documents = raw.parse({ repeatedKeys, warn: (warning) => warnings.push(warning) });
      for (const warning of warnings) onWarning?.(warning);
      for (const document of documents) {
        // A document with a warning is not cached, so that the warning is shown on every run.
        for (const item of itemsOf(document, rendered, warnings.length > 0 ? undefined : cached?.id))
          objects.push(item);
        isManifest ||= resemblesManifest(document.value);
        isEmpty = false;
        isData ||= typeof document.value === 'object' && Object.keys(document.value ?? {}).length > 0;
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
  if (!isManifest && !isEmpty)
    onWarning?.({ code: 'SuspiciousSource', file, message: 'skipped: it holds no Kubernetes objects' });
  if (originFor || (isManifest && objects.length > 0)) return objects;
  return withEmptyFiles([], [{ file, isData: isData && !isManifest }]);
}

/** Lenient, because skipping a manifest with a typo in it would prune its object. */
function resemblesManifest(value: unknown): boolean {
  if (Array.isArray(value)) return value.some(resemblesManifest);
  return ['apiVersion', 'kind', 'metadata.name'].some((path) => at(value, path) !== undefined);
}

export function tooManyObjects(file: string): TrueupError {
  const message = `brings the input past the limit of ${LIMITS.objects} objects`;
  return new TrueupError({ code: 'LimitExceeded', file, message, hint: 'split it into several apps' });
}
