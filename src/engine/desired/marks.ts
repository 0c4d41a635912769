// What an app's source says through the marks of other tools, in trueup's own terms. Pure.

import type { Problem } from '../../base/errors.ts';
import { CachedDocument } from '../../objects/document-cache.ts';
import { exclusionMarkOf, markedUpdatePolicy, unhonouredMarks } from '../../objects/foreign-marks.ts';
import { hookSpecOf, SYNC_WAVE } from '../../objects/hooks.ts';
import { UPDATE_ANNOTATION } from '../../objects/well-known.ts';
import { problemAt, type PreparedObject } from '../model/desired-object.ts';
import type { PreparedObjects } from './prepare.ts';
import { expectsItsKind } from './resolve.ts';

export interface MarkedObjects {
  readonly members: PreparedObjects['objects'];
  /** With the objects that are marked to be left out. */
  readonly hooks: readonly PreparedObject[];
  readonly warnings: readonly Problem[];
}

/** A document with any such mark stays out of the document cache, which knows nothing of them. */
export function readMarks(objects: PreparedObjects['objects']): MarkedObjects {
  const [hooks, warnings]: [PreparedObject[], Problem[]] = [[], []];
  const uncacheable = new Set<string | undefined>();
  const members = objects.flatMap((item): MarkedObjects['members'] => {
    if (item instanceof CachedDocument) return [item];
    const { object, documentId } = item;
    const { metadata } = object;
    const unhonoured = unhonouredMarks(object).map(({ key, word }) => {
      const message = `${word === undefined ? `the annotation ${key}` : `"${word}" in ${key}`} has no effect in trueup`;
      return problemAt(item, ['metadata', 'annotations', key], 'AnnotationIgnored', message);
    });
    warnings.push(...unhonoured);
    const isHook = Boolean(hookSpecOf(object) ?? exclusionMarkOf(metadata));
    const update = markedUpdatePolicy(metadata);
    const isOrdered = metadata.annotations?.[SYNC_WAVE] ?? expectsItsKind(object);
    if (isHook || update || isOrdered || unhonoured.length > 0) uncacheable.add(documentId);
    if (isHook) hooks.push(item);
    if (isHook || !update) return isHook ? [] : [item];
    const annotations = { [UPDATE_ANNOTATION]: update, ...metadata.annotations };
    return [{ ...item, object: { ...object, metadata: { ...metadata, annotations } } }];
  });
  const forgotten = (item: (typeof members)[number]): typeof item =>
    'object' in item && uncacheable.has(item.documentId) ? { ...item, documentId: undefined } : item;
  return { members: uncacheable.size > 0 ? members.map(forgotten) : members, hooks, warnings };
}
