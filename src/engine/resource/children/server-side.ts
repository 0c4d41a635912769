// Writes children by forced server-side apply. A dry run tells whether a child differs.

import { hasStatus, rejectionOf } from '../../../kube/api-error.ts';
import type { ApiResponse } from '../../../kube/rest-client.ts';
import { NEVER_STORED, type Writer } from '../../../kube/writer.ts';
import { child, formatPath } from '../../../objects/data/path.ts';
import { toPlain } from '../../../objects/data/plain.ts';
import { isMap, omit } from '../../../objects/data/values.ts';
import { locateField, pathOf, type FieldPath } from '../../../objects/fields.ts';
import { isBuiltInGroup } from '../../../objects/identity.ts';
import { withOwner } from '../../../objects/metadata.ts';
import { normalise } from '../../../objects/normalise.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { contentVersionOf } from '../../model/live-object.ts';
import { differencesOf } from '../field-changes.ts';
import { sendApply } from '../server-side/apply-request.ts';
import { takeOverFields } from '../server-side/field-takeover.ts';
import { inOneVersion } from '../server-side/other-versions.ts';
import type { StrategyContext } from '../strategy.ts';
import { CHILD_LAST_APPLIED_ANNOTATION, lastAppliedFields, withoutServerFields } from './last-applied.ts';
import {
  changedPaths,
  ChildStrategy,
  dryRunDigest,
  type ChildDiff,
  type ChildInput,
  type ChildStep,
} from './strategy.ts';

export class ServerSideChildStrategy extends ChildStrategy {
  readonly #fieldManager: string;

  constructor(fieldManager: string) {
    super();
    this.#fieldManager = fieldManager;
  }

  async write({ writer }: StrategyContext, { input, live }: ChildStep): Promise<ApiResponse<KubeObject>> {
    const current = live && (await this.#migrateFromThreeWay(writer, input, live));
    const response = await this.#apply(writer, input, current, false).catch(async (error: unknown) => {
      if (!current || !rejectionOf(error).isVersionGone) throw error;
      return this.#apply(writer, input, await this.#repairManagedFields(writer, input, current), false);
    });
    input.dryRuns.set(response.body, digestFor(input, response.body), []);
    return response;
  }

  protected async compare(writer: Writer, input: ChildInput, live: KubeObject): Promise<ChildDiff> {
    const { desired, dryRuns } = input;
    const digest = digestFor(input, live);
    const cached = dryRuns.get(live, digest);
    if (cached) return { fields: cached };
    // A dry run would not show the removal of fields that the three-way strategy wrote.
    const wanted = this.bodyToCreate(input);
    const dropped = lastAppliedFields(live).filter((field) => !locateField(wanted, field) && !isMapAt(live, field));
    if (dropped.length > 0) return { fields: dropped.map((field) => formatPath(pathOf(field))) };
    try {
      const { body } = await this.#apply(writer, input, live, true);
      return { fields: dryRuns.set(live, digest, changedPaths(differencesOf(live, body, desired.resource.hasStatus))) };
    } catch (error) {
      if (rejectionOf(error).isVersionGone) return { fields: [], staleLastApplied: ['metadata.managedFields'] };
      if (!hasStatus(error, 422)) throw error;
      // The change is either invalid or not possible in place. Only a dry-run create can tell which.
      return { fields: dryRuns.set(live, digest, [error.causes[0]?.field || 'spec']) };
    }
  }

  protected bodyToCreate({ desired: { object, resource }, owner }: ChildInput): KubeObject {
    const copy = toPlain(omit(withoutServerFields(object), ['status']), isBuiltInGroup(resource.group)) as KubeObject;
    copy.metadata = toPlain(copy.metadata, true) as KubeObject['metadata'];
    normalise(copy);
    return withOwner(copy, owner);
  }

  #apply(writer: Writer, input: ChildInput, live: KubeObject | undefined, dryRun: boolean) {
    const body = this.bodyToCreate(input);
    // With no precondition, a forced apply that is meant to create would take over whatever object has the name.
    const { uid, resourceVersion = NEVER_STORED } = live?.metadata ?? {};
    const object = { ...body, metadata: { ...body.metadata, uid, resourceVersion } };
    return sendApply(writer, input.desired.resource, object, { fieldManager: this.#fieldManager, dryRun });
  }

  async #repairManagedFields(writer: Writer, { desired }: ChildInput, live: KubeObject): Promise<KubeObject> {
    const { managedFields } = inOneVersion((await writer.get(desired.resource, live.metadata)) ?? live).metadata;
    const metadata = { uid: live.metadata.uid, resourceVersion: live.metadata.resourceVersion, managedFields };
    return (await writer.patch(desired.resource, live.metadata, { metadata }, { fieldManager: this.#fieldManager }))
      .body;
  }

  /** Takes over the fields in the last-applied annotation, so that an apply can remove them, and drops the annotation. */
  async #migrateFromThreeWay(writer: Writer, { desired }: ChildInput, live: KubeObject): Promise<KubeObject> {
    const { uid, resourceVersion, annotations } = live.metadata;
    if (annotations?.[CHILD_LAST_APPLIED_ANNOTATION] === undefined) return live;
    const fieldManager = this.#fieldManager;
    const managedFields = takeOverFields(live, lastAppliedFields(live), fieldManager);
    const metadata = { uid, resourceVersion, managedFields, annotations: { [CHILD_LAST_APPLIED_ANNOTATION]: null } };
    return (await writer.patch(desired.resource, live.metadata, { metadata }, { fieldManager })).body;
  }
}

function digestFor({ desired }: ChildInput, { metadata }: KubeObject): string {
  return dryRunDigest([contentVersionOf(metadata), withoutServerFields(desired.object)]);
}

/** A map that the hook has dropped may rightly stay, with what others have put in it. */
function isMapAt(live: KubeObject, field: FieldPath): boolean {
  return isMap(locateField(live, field)?.reduce<unknown>(child, live));
}
