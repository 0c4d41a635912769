// The requests that carry out one step.

import { rejectionOf } from '../../../kube/api-error.ts';
import type { ApiResponse } from '../../../kube/rest-client.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { withOwnerMetadata } from '../../guards/ownership.ts';
import { candidateOf } from '../../model/live-object.ts';
import type { Step } from '../../model/steps.ts';
import { CONFLICTS_BEFORE_RELAXING, type Attempt } from '../strategy.ts';
import { waitUntilGone } from '../wait-until-gone.ts';
import { sendApply } from './apply-request.ts';
import { creationOf, type DiffContext } from './diff.ts';
import { takeOverFields } from './field-takeover.ts';
import { ignoredPaths } from './ignored-fields.ts';
import { ignoredManagersOf } from './ignored-managers.ts';
import { wholePatch } from './nulls.ts';
import { replacementOf } from './replacement.ts';

/** For an object that somebody else deleted. One that we replace gets the run's usual timeout. */
const TERMINATION_TIMEOUT = 30_000;

/** Every request has a precondition, so nothing that the diff did not see is overwritten. */
export async function write(
  { writer, app, progress }: DiffContext,
  step: Step,
  { conflicts, isTerminating }: Attempt<Step>,
): Promise<ApiResponse<KubeObject>> {
  const { desired, live, body, takeover = [] } = step;
  const { resource, ref } = desired;

  if (step.action === 'create' || step.action === 'replace' || !live || !body) {
    const timeout = isTerminating ? undefined : TERMINATION_TIMEOUT;
    if (live && (isTerminating || step.action === 'create'))
      await waitUntilGone(writer, progress, candidateOf(resource, live), timeout);
    const object = step.action === 'replace' ? replacementOf(step) : desired.object;
    try {
      return await sendApply(writer, resource, creationOf({ object, digest: desired.digest }, app));
    } catch (error) {
      // Some aggregated APIs refuse the version that makes an apply create-only.
      if (!/resourceVersion (should|must) not be set/.test(rejectionOf(error).message)) throw error;
      return writer.apply(resource, withOwnerMetadata(object, app, desired.digest));
    }
  }

  let { uid, resourceVersion } = live.metadata;
  if (takeover.length > 0 || step.repairsManagedFields) {
    const patch = { metadata: { uid, resourceVersion, managedFields: takeOverFields(live, takeover) } };
    ({ uid, resourceVersion } = (await writer.patch(resource, ref, patch, { metadataOnly: true })).body.metadata);
  }
  if (step.whole) {
    const precondition = { op: 'add', path: '/metadata/resourceVersion', value: resourceVersion };
    const patch = [...wholePatch(live, step.whole), precondition];
    ({ resourceVersion } = (await writer.patch(resource, ref, patch, { metadataOnly: true })).body.metadata);
  }
  // The body has the live values of ignored fields, which are current only at the version that was read.
  const mayRelax =
    conflicts >= CONFLICTS_BEFORE_RELAXING &&
    step.action === 'update' &&
    ignoredManagersOf(desired.object.metadata).length === 0 &&
    ignoredPaths(desired.object, step.autoscaled ?? false).length === 0;
  const metadata = { ...body.metadata, uid, resourceVersion: mayRelax ? undefined : resourceVersion };
  return sendApply(writer, resource, { ...body, metadata });
}
