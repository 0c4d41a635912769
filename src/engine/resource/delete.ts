// Deletes or releases one member, unless it has stopped being ours since the plan was made.

import { TrueupError } from '../../base/errors.ts';
import { ApiError } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { Writer } from '../../kube/writer.ts';
import { difference, fieldsOf, isOurEntry, namedField, toFieldsV1 } from '../../objects/fields.ts';
import { joinApiVersion } from '../../objects/identity.ts';
import type { ManagedFieldsEntry, ObjectMeta } from '../../objects/types.ts';
import { APP_ANNOTATION, DIGEST_ANNOTATION, KEEP_ANNOTATION, PART_OF_LABEL } from '../../objects/well-known.ts';
import { isApplySetMember, isMarkedKeep } from '../guards/ownership.ts';
import type { Protection } from '../guards/protection.ts';
import type { App } from '../model/app.ts';
import { explainRejection } from '../model/rejections.ts';
import type { Removal } from '../model/steps.ts';
import { explainDeletion } from '../plan/removals.ts';
import { CONFLICTS_BEFORE_RELAXING, MOST_CONFLICTS } from './server-side/write.ts';

export type Removed = 'gone' | 'terminating' | 'released' | { readonly spared: string; readonly isMember: boolean };

export async function remove(client: Client, app: App, removal: Removal, protection: Protection): Promise<Removed> {
  const { resource, ref, action } = removal;
  let { metadata } = removal;
  for (let conflicts = 0; ; conflicts++) {
    const spared = action === 'delete' && (await protection.reasonFor(ref, metadata));
    if (spared) return { spared, isMember: true };
    const resourceVersion = conflicts < CONFLICTS_BEFORE_RELAXING ? metadata.resourceVersion : undefined;
    try {
      if (action === 'delete') return await new Writer(client).delete(resource, { ...metadata, resourceVersion });
      await new Writer(client).patch(resource, ref, releasePatch({ ...metadata, resourceVersion }), {
        metadataOnly: true,
      });
      return 'released';
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (error.status === 404) return 'gone';
      if (error.status !== 409 || conflicts >= MOST_CONFLICTS) {
        const object = { apiVersion: joinApiVersion(resource), kind: resource.kind, metadata };
        throw new TrueupError(
          action === 'delete'
            ? await explainDeletion({ client }, removal, object, error)
            : explainRejection(error, object),
        );
      }
    }
    const live = await client.get(resource, ref, { metadataOnly: true });
    if (!live || live.metadata.uid !== metadata.uid) return 'gone';
    metadata = live.metadata;
    if (metadata.deletionTimestamp) return 'terminating';
    if (!isApplySetMember(metadata, app, metadata.uid))
      return action === 'release' ? 'released' : { spared: 'it has left the app', isMember: false };
    if (action === 'delete' && isMarkedKeep(metadata))
      return { spared: `it is annotated ${KEEP_ANNOTATION}`, isMember: true };
  }
}

const MARKS = new Set([
  namedField('metadata', 'labels', PART_OF_LABEL),
  namedField('metadata', 'annotations', APP_ANNOTATION),
  namedField('metadata', 'annotations', DIGEST_ANNOTATION),
]);

/**
 * Our fields go to the manager `kubectl`, as if it had applied them. Left with us they would conflict with the next
 * tool, and left with nobody they could never be removed; kubectl's are what every tool knows how to take over.
 */
function releasePatch({ uid, resourceVersion, managedFields = [] }: ObjectMeta): object {
  const isHandedOver = (entry: ManagedFieldsEntry): boolean =>
    isOurEntry(entry) || (entry.manager === 'kubectl' && entry.operation === 'Apply' && !entry.subresource);
  const ours = managedFields.filter(isHandedOver);
  const fields = difference(fieldsOf(...ours), MARKS);
  const entries = [
    ...managedFields.filter((entry) => !isHandedOver(entry)),
    ...(fields.length > 0 ? [{ ...ours[0], manager: 'kubectl', fieldsV1: toFieldsV1(fields) }] : []),
  ];
  return {
    metadata: {
      uid,
      resourceVersion,
      labels: { [PART_OF_LABEL]: null },
      annotations: { [APP_ANNOTATION]: null, [DIGEST_ANNOTATION]: null },
      // An empty list would mean "no change".
      managedFields: entries.length > 0 ? entries : [{}],
    },
  };
}
