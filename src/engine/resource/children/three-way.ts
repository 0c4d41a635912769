// Metacontroller's "dynamic apply": a three-way merge of the live, last-applied and desired object, then a plain update.
// The merge cannot know what the server will default or drop. So a difference that the hook has not caused leads to a
// write only if `managedFields`, and then a dry run, confirm it.

import { ApiError, hasStatus } from '../../../kube/api-error.ts';
import type { Resource } from '../../../kube/resource.ts';
import type { ApiResponse } from '../../../kube/rest-client.ts';
import type { Writer } from '../../../kube/writer.ts';
import { equal, omit } from '../../../objects/data/values.ts';
import { diffObjects, type Difference } from '../../../objects/diff.ts';
import { controllerOf, isBuiltInGroup } from '../../../objects/identity.ts';
import { mergeThreeWay } from '../../../objects/merging/three-way.ts';
import { withOwner } from '../../../objects/metadata.ts';
import { foldStringData, SERVER_METADATA } from '../../../objects/normalise.ts';
import { isSecret } from '../../../objects/redact.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { differencesOf, managerFinder } from '../field-changes.ts';
import type { StrategyContext } from '../strategy.ts';
import {
  CHILD_LAST_APPLIED_ANNOTATION,
  encodeLastApplied,
  LAST_APPLIED_WRITERS,
  readLastApplied,
  withLastApplied,
  withoutServerFields,
} from './last-applied.ts';
import {
  changedPaths,
  ChildStrategy,
  dryRunDigest,
  type ChildDiff,
  type ChildInput,
  type ChildStep,
} from './strategy.ts';

/** Hooks that were written for Metacontroller count on unknown fields being dropped. */
const LENIENT = { fieldValidation: 'Warn' } as const;
const EMPTY_VALUES = [false, 0, '', {}, []];

export class ThreeWayChildStrategy extends ChildStrategy {
  async write({ writer }: StrategyContext, { input, live, fields }: ChildStep): Promise<ApiResponse<KubeObject>> {
    const { resource, object } = input.desired;
    const desired = withoutServerFields(object);
    const update = (current: KubeObject): Promise<ApiResponse<KubeObject>> => {
      const content = fields.length > 0 ? merge(input, current, readLastApplied(current)) : current;
      return writer.update(resource, withLastApplied(content, encodeLastApplied(desired).text), LENIENT);
    };
    const response = await (live ? update(live) : writer.create(resource, this.bodyToCreate(input), LENIENT));
    // Whatever still differs in the response is the server's doing, and another write would not change it.
    const remaining = diffObjects(response.body, merge(input, response.body, desired));
    if (remaining.length > 0) input.dryRuns.set(response.body, dryRunDigest(remaining), []);
    return response;
  }

  protected async compare(writer: Writer, input: ChildInput, live: KubeObject): Promise<ChildDiff> {
    const { recreates, isQuery, dryRuns } = input;
    const desired = withoutServerFields(input.desired.object);
    const { text, isComplete } = encodeLastApplied(desired);
    const isSameText = live.metadata.annotations?.[CHILD_LAST_APPLIED_ANNOTATION] === text;
    const last = isSameText ? desired : readLastApplied(live);
    const wasApplied = isSameText || (last !== undefined && encodeLastApplied(last).text === text);
    let staleLastApplied: string[] | undefined;
    if (!wasApplied)
      staleLastApplied = last ? changedPaths(diffObjects(last, desired)) : [CHILD_LAST_APPLIED_ANNOTATION];

    const merged = merge(input, live, last);
    const differences = diffObjects(live, merged);
    // The annotation needs an update in any case, so a dry run would save nothing.
    const updatesAnyway = !wasApplied && !recreates && !isQuery;
    if (differences.length === 0 || updatesAnyway) return { fields: changedPaths(differences), staleLastApplied };

    const digest = dryRunDigest(differences);
    const cached = dryRuns.get(live, digest);
    if (cached) return { fields: cached, staleLastApplied };
    const suspect = wasApplied && isComplete ? notCausedByServer(differences, live, recreates) : differences;
    const confirmed = suspect.length > 0 ? await dryRun(writer, input.desired.resource, live, merged) : [];
    return { fields: dryRuns.set(live, digest, changedPaths(confirmed ?? suspect)), staleLastApplied };
  }

  protected bodyToCreate({ desired: { object }, owner }: ChildInput): KubeObject {
    const desired = withoutServerFields(object);
    return withOwner(withLastApplied(withoutStringData(desired), encodeLastApplied(desired).text), owner);
  }
}

function withoutStringData(object: KubeObject): KubeObject {
  if (!isSecret(object) || object.stringData === undefined) return object;
  const copy = { ...object };
  foldStringData(copy);
  return copy;
}

function merge({ desired, owner }: ChildInput, live: KubeObject, last: KubeObject | undefined): KubeObject {
  const mergeable = (object: KubeObject): unknown => {
    const { labels, annotations, ...metadata } = object.metadata;
    // Null merges as an empty map. An absent map would remove other people's labels along with the hook's last one.
    return {
      ...omit(withoutStringData(object), ['status']),
      metadata: { ...omit(metadata, SERVER_METADATA), labels: labels ?? null, annotations: annotations ?? null },
    };
  };
  const merged = mergeThreeWay(live, last && mergeable(last), mergeable(withoutServerFields(desired.object)), {
    isTyped: isBuiltInGroup(desired.resource.group),
  }) as KubeObject;
  return controllerOf(merged.metadata)?.uid === owner.metadata.uid ? merged : withOwner(merged, owner);
}

/** For a desired state that has been applied: a value that nobody else has written since is what the server made of it. */
function notCausedByServer(differences: readonly Difference[], live: KubeObject, recreates: boolean): Difference[] {
  const wasWrittenByUs = live.metadata.managedFields?.some(({ manager = '' }) => LAST_APPLIED_WRITERS.has(manager));
  const managersAt = managerFinder(live);
  return differences.filter(({ path, before, after }) => {
    // The server leaves out most empty values, so a missing one is no reason to delete a child.
    if (before === undefined) return !(recreates && EMPTY_VALUES.some((empty) => equal(after, empty)));
    const managers = managersAt(path);
    // Scaling to zero takes the replicas from us, and gives them to nobody.
    const isReleased = managers.length === 0 && before === 0;
    return !wasWrittenByUs || isReleased || managers.some((manager) => !LAST_APPLIED_WRITERS.has(manager));
  });
}

/** What the update would change. Undefined if the server rejects it, as for an immutable field. */
async function dryRun(writer: Writer, resource: Resource, live: KubeObject, merged: KubeObject) {
  try {
    const { body } = await writer.update(resource, merged, { ...LENIENT, dryRun: true });
    return differencesOf(live, body, resource.hasStatus);
  } catch (error) {
    if (!(error instanceof ApiError) || error.status >= 500 || hasStatus(error, 401, 404, 409, 429)) throw error;
    return undefined;
  }
}
