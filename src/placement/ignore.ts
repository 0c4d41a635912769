// A project's `ignore` rules become annotations, which are all that the engine knows of them.

import { splitNames, withListed } from '../objects/annotation-lists.ts';
import { formatPath, parsePath } from '../objects/data/path.ts';
import { isSecret } from '../objects/redact.ts';
import type { KubeObject } from '../objects/types.ts';
import { IGNORE_ANNOTATION, IGNORE_MANAGERS_ANNOTATION } from '../objects/well-known.ts';
import type { IgnoreRule } from './rules.ts';

/** A copy with the rule's annotations, or the object itself if it has them. */
export function ignoring(object: KubeObject, { paths = [], managers = [] }: IgnoreRule): KubeObject {
  const stored = paths.map((text) => {
    const [first = '', ...rest] = parsePath(text) ?? [];
    // The server keeps a Secret's `stringData` under `data`.
    return formatPath([first === 'stringData' && isSecret(object) ? 'data' : first, ...rest]);
  });
  return withListed(withListed(object, IGNORE_ANNOTATION, stored), IGNORE_MANAGERS_ANNOTATION, managers, splitNames);
}
