import { TrueupError } from '../../base/errors.ts';
import { ApiError } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { discover } from '../../kube/discovery.ts';
import { CRDS } from '../../kube/resource.ts';
import { Writer } from '../../kube/writer.ts';
import { toPlain } from '../../objects/data/plain.ts';
import { stringAt } from '../../objects/data/values.ts';
import { digestOf } from '../../objects/digest.ts';
import type { KubeObject } from '../../objects/types.ts';
import { PART_OF_LABEL } from '../../objects/well-known.ts';
import { explainRejection } from '../model/rejections.ts';

const SCHEMA_DIGEST = 'trueup.dev/schema-digest';

/** So that a controller can tell whether a CRD that somebody else applied is the one that it would apply. */
export function withSchemaDigest(crd: KubeObject): KubeObject {
  const digest = digestOf(toPlain(crd, false) as KubeObject, Buffer.alloc(0));
  return {
    ...crd,
    metadata: { ...crd.metadata, annotations: { ...crd.metadata.annotations, [SCHEMA_DIGEST]: digest } },
  };
}

/**
 * Applies a CRD that a controller brings, and says whether it did. One that a controller did not generate, that
 * belongs to an app, or that we may not read, is left to whoever installed it.
 */
export async function ensureCrd(client: Client, crd: KubeObject, when: 'if missing' | 'if changed'): Promise<boolean> {
  const marked = withSchemaDigest(crd);
  try {
    const live = await client.get(CRDS, crd.metadata, { metadataOnly: true });
    const { labels, annotations } = live?.metadata ?? {};
    const isLeft = when === 'if missing' || labels?.[PART_OF_LABEL] !== undefined;
    if (
      live &&
      (isLeft || [undefined, marked.metadata.annotations?.[SCHEMA_DIGEST]].includes(annotations?.[SCHEMA_DIGEST]))
    )
      return false;
    await new Writer(client).apply(CRDS, marked, { metadataOnly: true });
    await untilServed(client, crd);
    return true;
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (error.status === 403) return false;
    throw new TrueupError(explainRejection(error, crd));
  }
}

/** It takes a moment. If it takes longer, the caller finds out for itself. */
async function untilServed(client: Client, crd: KubeObject): Promise<void> {
  const kind = `${stringAt(crd, 'spec.names.kind')}.${stringAt(crd, 'spec.group')}`;
  for (let looks = 0; looks < 20 && (await discover(client)).versionsOf(kind).length === 0; looks++)
    await client.clock.sleep(100, client.signal);
}
