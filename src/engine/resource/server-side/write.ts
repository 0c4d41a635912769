// Carries out one step. Every write has a precondition, so nothing that the plan did not see is overwritten.

import { backoff } from '../../../base/clock.ts';
import { TrueupError } from '../../../base/errors.ts';
import { ApiError, hasStatus } from '../../../kube/api-error.ts';
import type { ApiResponse } from '../../../kube/rest-client.ts';
import { Writer } from '../../../kube/writer.ts';
import type { KubeObject, ObjectMeta } from '../../../objects/types.ts';
import { withOwnerMetadata } from '../../guards/ownership.ts';
import { problemAt, type DesiredObject } from '../../model/desired-object.ts';
import { explainRejection } from '../../model/rejections.ts';
import type { Step } from '../../model/steps.ts';
import { dryRunOnly } from '../../plan/deferred-validation.ts';
import { contentVersionOf } from '../../plan/saved-plan-filter.ts';
import type { InventoryEntry } from '../../record/inventory.ts';
import type { RunContext } from '../../run/context.ts';
import { waitUntilGone } from '../../run/polling.ts';
import { creationOf, diff, entryOf, serverWarnings, type DiffContext } from './diff.ts';
import { takeOverFields } from './field-takeover.ts';
import { ignoredPaths } from './ignored-fields.ts';
import { applyDroppingNulls, wholePatch } from './nulls.ts';
import { replacementOf } from './replacement.ts';

export interface Written {
  readonly action: Step['action'];
  readonly desired: DesiredObject;
  readonly entry: InventoryEntry;
  readonly metadata: ObjectMeta | undefined;
}

export const MOST_CONFLICTS = 12;
/** After this many, an object's status is changing faster than we can read and write; the UID alone guards the write. */
export const CONFLICTS_BEFORE_RELAXING = 3;
/** The server's caches take a moment to learn of a new CRD, schema, role or ServiceAccount. */
const CATCHING_UP = 5000;
/** For an object that somebody else deleted. One that we replace gets the usual patience. */
const TERMINATION_PATIENCE = 30_000;

/** With `isExact`, an object that has changed since the plan is refused instead of being planned afresh. */
export async function write(
  run: RunContext,
  context: DiffContext,
  planned: Step,
  isExact = false,
): Promise<Written | { spared: string }> {
  const { client } = run;
  const { desired } = planned;
  let refusedSince: number | undefined;
  let step: Step | undefined = planned;
  for (let conflicts = 0, attempt = 0; ; attempt++) {
    try {
      step ??= await checkAgain(run, context, planned);
      // Our own earlier attempt landed, and its answer was lost.
      if (step.entry) return { action: planned.action, desired, entry: step.entry, metadata: step.live?.metadata };
      const spared =
        step.live && step.action !== 'create' && (await context.protection.reasonFor(desired.ref, step.live.metadata));
      if (spared) return { spared };
      if (
        isExact &&
        planned.live &&
        step.live &&
        contentVersionOf(step.live.metadata) !== contentVersionOf(planned.live.metadata)
      ) {
        throw new TrueupError(problemAt(desired, [], 'has changed since the plan was saved'));
      }
      const { body, warnings } = await perform(run, context, step, conflicts >= CONFLICTS_BEFORE_RELAXING);
      if (planned.unchecked)
        for (const warning of serverWarnings(desired, warnings, step.live)) run.emit({ type: 'warning', warning });
      const action = planned.action === 'replace' ? 'replace' : step.action;
      return { action, desired, entry: entryOf(desired, body, step.autoscaled), metadata: body.metadata };
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      const isConflict =
        error.status === 409 || (error.status === 404 && step?.action !== 'create' && !planned.unchecked);
      const mayCatchUp =
        (planned.unchecked !== undefined || planned.action === 'replace') &&
        client.clock.now() - (refusedSince ??= client.clock.now()) < CATCHING_UP &&
        isStaleCache(error, planned);
      if (isConflict ? ++conflicts > MOST_CONFLICTS : !mayCatchUp) {
        throw new TrueupError(explainRejection(error, desired.object, desired.origin, step?.live));
      }
      if (isConflict) step = undefined;
      if (attempt > 0 || !isConflict) await client.clock.sleep(backoff(attempt, 20, 1000), client.signal);
    }
  }
}

function isStaleCache(error: ApiError, { desired }: Step): boolean {
  if (desired.provider && (error.isSchemaMismatch || hasStatus(error, 400, 405, 422))) return true;
  return (
    [403, 404].includes(error.status) &&
    /not found|was found|could not find|not currently held|quota|PodSecurity|marked as default/.test(error.message)
  );
}

/** The object is not as the plan saw it. It is planned afresh, but nothing is deleted that the plan did not announce. */
async function checkAgain(run: RunContext, context: DiffContext, { desired, action }: Step): Promise<Step> {
  const step = await diff(
    { ...context, client: run.client, deferValidation: dryRunOnly, warn: () => {} },
    desired,
    false,
  );
  if (step.problems) throw new TrueupError(step.problems);
  if (step.action !== 'replace' || action === 'replace') return step;
  throw new TrueupError(
    problemAt(desired, [], 'changed after the plan was made, and now needs replacing', 'run the command again'),
  );
}

async function perform(
  run: RunContext,
  { app }: DiffContext,
  step: Step,
  relaxed: boolean,
): Promise<ApiResponse<KubeObject>> {
  const { client } = run;
  const { desired, live, body, takeover = [] } = step;
  const { resource, ref } = desired;
  // Finding the ceded fields in the answer takes all of it.
  const options = { metadataOnly: ignoredPaths(desired.object, step.autoscaled ?? false).length === 0 };

  if (step.action === 'create' || step.action === 'replace' || !live || !body) {
    if (live && step.action === 'replace') {
      const state = await new Writer(client).delete(
        resource,
        relaxed ? { ...live.metadata, resourceVersion: undefined } : live.metadata,
      );
      if (state === 'terminating') await waitUntilGone(run, resource, ref, live.metadata.uid);
    } else if (live) {
      await waitUntilGone(run, resource, ref, live.metadata.uid, TERMINATION_PATIENCE);
    }
    const object = step.action === 'replace' ? replacementOf(step) : desired.object;
    return applyDroppingNulls(client, resource, creationOf({ object, digest: desired.digest }, app), options).catch(
      (error: unknown) => {
        // Some aggregated APIs refuse the version that makes an apply create-only.
        if (!(error instanceof ApiError) || !/resourceVersion (should|must) not be set/.test(error.message))
          throw error;
        return new Writer(client).apply(resource, withOwnerMetadata(object, app, desired.digest), options);
      },
    );
  }

  let { uid, resourceVersion } = live.metadata;
  if (takeover.length > 0) {
    const patch = { metadata: { uid, resourceVersion, managedFields: takeOverFields(live, takeover) } };
    ({ uid, resourceVersion } = (
      await new Writer(client).patch(resource, ref, patch, { metadataOnly: true })
    ).body.metadata);
  }
  if (step.whole) {
    const patch = [
      ...wholePatch(live, step.whole),
      { op: 'add', path: '/metadata/resourceVersion', value: resourceVersion },
    ];
    ({ resourceVersion } = (
      await new Writer(client).patch(resource, ref, patch, { metadataOnly: true })
    ).body.metadata);
  }
  const mayRelax = relaxed && step.action === 'update' && options.metadataOnly;
  return applyDroppingNulls(
    client,
    resource,
    { ...body, metadata: { ...body.metadata, uid, resourceVersion: mayRelax ? undefined : resourceVersion } },
    options,
  );
}
