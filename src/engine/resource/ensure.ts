// What has to exist before anything else can be written: a namespace for a record, and a service's own CRDs.

import { pollUntil } from '../../base/retry.ts';
import { hasStatus, rejectionOf, tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { discover } from '../../kube/discovery.ts';
import { CRDS, NAMESPACES } from '../../kube/resource.ts';
import { retryOnConflict } from '../../kube/retry-on-conflict.ts';
import { NEVER_STORED, Writer } from '../../kube/writer.ts';
import { toPlain } from '../../objects/data/plain.ts';
import { stringAt } from '../../objects/data/values.ts';
import { digestOf } from '../../objects/digest.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import { PART_OF_LABEL } from '../../objects/well-known.ts';
import { isMarkedProtected } from '../guards/protection.ts';
import type { App } from '../model/app.ts';
import { rejectedError } from '../model/rejections.ts';

const SCHEMA_DIGEST = 'trueup.dev/schema-digest';

/** So that a controller can tell whether a CRD that somebody else applied is the one that it would apply. */
export function withSchemaDigest(crd: KubeObject): KubeObject {
  const digest = digestOf(toPlain(crd, false) as KubeObject, Buffer.alloc(0));
  const annotations = { ...crd.metadata.annotations, [SCHEMA_DIGEST]: digest };
  return { ...crd, metadata: { ...crd.metadata, annotations } };
}

/** Creates a namespace unless it exists. It does not become a member of any app. */
export async function ensureNamespace(client: Client, { namespace: name }: Pick<App, 'namespace'>): Promise<void> {
  await new Writer(client)
    .create(NAMESPACES, { apiVersion: 'v1', kind: 'Namespace', metadata: { name } })
    .catch(tolerate(409));
}

/**
 * Applies a CRD that a controller brings, and returns whether it did. The live CRD is left to whoever installed it if
 * no controller generated it, if it belongs to an app or is protected, or if we may not read it.
 */
export async function ensureCrd(client: Client, crd: KubeObject, when: 'if missing' | 'if changed'): Promise<boolean> {
  const marked = withSchemaDigest(crd);
  const isOutdated = (live: ObjectMeta): boolean =>
    ![undefined, marked.metadata.annotations?.[SCHEMA_DIGEST]].includes(live.annotations?.[SCHEMA_DIGEST]) &&
    live.labels?.[PART_OF_LABEL] === undefined &&
    !isMarkedProtected(live);
  try {
    return await retryOnConflict(client, async (conflicts) => {
      const live = (await client.get(CRDS, crd.metadata, { metadataOnly: true }))?.metadata;
      const isDue = !live || (when === 'if changed' && isOutdated(live));
      const metadata = { ...marked.metadata, resourceVersion: live?.resourceVersion ?? NEVER_STORED };
      if (isDue) await new Writer(client).apply(CRDS, { ...marked, metadata }, { metadataOnly: true });
      // After a conflict, another process has just written it.
      if (isDue || conflicts > 0) await untilServed(client, crd);
      return isDue;
    });
  } catch (error) {
    if (hasStatus(error, 403)) return false;
    throw rejectedError(rejectionOf(error), { object: crd });
  }
}

/** Gives up quietly after a moment: the caller finds out for itself when it uses the kind. */
async function untilServed(client: Client, crd: KubeObject): Promise<void> {
  const kind = `${stringAt(crd, 'spec.names.kind')}.${stringAt(crd, 'spec.group')}`;

  const isServed = async (): Promise<boolean> => (await discover(client)).versionsOf(kind).length > 0;
  await pollUntil(client, { interval: 100, deadline: client.clock.now() + 2000 }, isServed);
}
