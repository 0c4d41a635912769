// A three-way merge and a plain update. The merge cannot know what the server will make of its result, so before a
// difference leads to a write that the hook has not asked for, the object's owners and then a dry run are consulted.

import { hash } from 'node:crypto';
import { ApiError } from '../../../kube/api-error.ts';
import { Writer } from '../../../kube/writer.ts';
import { stringifyJson } from '../../../objects/data/json.ts';
import { formatPath } from '../../../objects/data/path.ts';
import { equal, omit } from '../../../objects/data/values.ts';
import { diffObjects, type Difference } from '../../../objects/diff.ts';
import { isBuiltInGroup } from '../../../objects/identity.ts';
import { mergeThreeWay } from '../../../objects/merging/three-way.ts';
import { foldStringData, SERVER_METADATA } from '../../../objects/normalise.ts';
import { isSecret } from '../../../objects/redact.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { ConflictError } from '../../model/rejections.ts';
import { differencesOf, managerFinder } from '../field-changes.ts';
import {
  CHILD_LAST_APPLIED_ANNOTATION,
  readLastApplied,
  LAST_APPLIED_WRITERS,
  encodeLastApplied,
  withoutServerFields,
  withLastApplied,
} from './last-applied.ts';
import { remember, withOwner, type Answer, type ChildStrategy, type DesiredChild, type OwnerScope } from './types.ts';

/** Hooks that were written for Metacontroller count on unknown fields being dropped. */
const LENIENT = { fieldValidation: 'Warn' } as const;

export const dynamicApply: ChildStrategy = {
  async compare(family, child, live, isExact) {
    const desired = withoutServerFields(child.object);
    const record = encodeLastApplied(desired);
    const isVerbatim = live.metadata.annotations?.[CHILD_LAST_APPLIED_ANNOTATION] === record.text;
    const last = isVerbatim ? desired : readLastApplied(live);
    const isRecorded = isVerbatim || (last !== undefined && encodeLastApplied(last).text === record.text);
    const unrecorded = isRecorded
      ? {}
      : { unrecorded: last ? pathsOf(diffObjects(last, desired)) : [CHILD_LAST_APPLIED_ANNOTATION] };

    const merged = merge(family, child, live, last);
    const differences = diffObjects(live, merged);
    if (differences.length === 0) return { fields: [], ...unrecorded };
    if (!isRecorded && !isExact) return { fields: pathsOf(differences) };

    const question = questionOf(differences);
    const known = family.verdicts.get(live.metadata.uid ?? '')?.get(question);
    const doubts = !known && isRecorded && record.isWhole ? withoutServersDoing(differences, child, live) : differences;
    const fields =
      known ??
      remember(
        family,
        live.metadata,
        question,
        doubts.length > 0 ? await dryRun(family, child, live, merged, doubts) : [],
      );
    return { fields, ...unrecorded };
  },

  creationOf({ owner }, { object }) {
    const desired = withoutServerFields(object);
    return withOwner(withLastApplied(folded(desired), encodeLastApplied(desired).text), owner);
  },

  async create(family, child) {
    return settled(
      family,
      child,
      await new Writer(family.client).create(child.resource, this.creationOf(family, child), LENIENT),
    );
  },

  async update(family, child, live, recordOnly) {
    const content = recordOnly ? live : merge(family, child, live, readLastApplied(live));
    const object = withLastApplied(content, encodeLastApplied(withoutServerFields(child.object)).text);
    return settled(family, child, await new Writer(family.client).update(child.resource, object, LENIENT));
  },
};

function folded(object: KubeObject): KubeObject {
  if (!isSecret(object) || object.stringData === undefined) return object;
  const copy = { ...object };
  foldStringData(copy);
  return copy;
}

function merge(
  { owner }: OwnerScope,
  { object, resource }: DesiredChild,
  live: KubeObject,
  last: KubeObject | undefined,
): KubeObject {
  const ours = (desired: KubeObject): unknown => {
    const { labels, annotations, ...metadata } = desired.metadata;
    // Others' labels and annotations must outlast the last of ours.
    return {
      ...omit(folded(desired), ['status']),
      metadata: { ...omit(metadata, SERVER_METADATA), labels: labels ?? null, annotations: annotations ?? null },
    };
  };
  const merged = mergeThreeWay(live, last && ours(last), ours(withoutServerFields(object)), {
    isTyped: isBuiltInGroup(resource.group),
  }) as KubeObject;
  return merged.metadata.ownerReferences?.some(({ uid, controller }) => uid === owner.metadata.uid && controller)
    ? merged
    : withOwner(merged, owner);
}

/** We have written this very declaration. A value that nobody else has touched since is what the server made of it. */
function withoutServersDoing(
  differences: readonly Difference[],
  { update }: DesiredChild,
  live: KubeObject,
): Difference[] {
  const wasWrittenByUs = live.metadata.managedFields?.some(({ manager = '' }) => LAST_APPLIED_WRITERS.has(manager));
  const managersAt = managerFinder(live);
  return differences.filter(({ path, before, after }) => {
    // The server leaves out most empty values. To be wrong about one is not worth a deletion.
    if (before === undefined)
      return !(update === 'recreate' && [false, 0, '', {}, []].some((empty) => equal(after, empty)));
    return !wasWrittenByUs || managersAt(path).some((manager) => !LAST_APPLIED_WRITERS.has(manager));
  });
}

async function dryRun(
  { client }: OwnerScope,
  { resource }: DesiredChild,
  live: KubeObject,
  merged: KubeObject,
  doubts: readonly Difference[],
): Promise<string[]> {
  try {
    const { body } = await new Writer(client).update(resource, merged, { ...LENIENT, dryRun: true });
    return pathsOf(differencesOf(live, body, resource.hasStatus));
  } catch (error) {
    if (!(error instanceof ApiError) || error.status === 401 || error.status === 429 || error.status >= 500)
      throw error;
    if (error.status === 404 || error.status === 409) throw new ConflictError();
    return pathsOf(doubts);
  }
}

/** Whatever still differs in the answer to our own write is as near as the server lets it come. */
function settled(family: OwnerScope, child: DesiredChild, answer: Answer): Answer {
  const { body } = answer;
  const differences = diffObjects(body, merge(family, child, body, withoutServerFields(child.object)));
  if (differences.length > 0) remember(family, body.metadata, questionOf(differences), []);
  return answer;
}

function questionOf(differences: readonly Difference[]): string {
  return hash('sha256', stringifyJson(differences), 'base64').slice(0, 22);
}

function pathsOf(differences: readonly Difference[]): string[] {
  return differences.map(({ path }) => formatPath(path));
}
