import { bookkeepingManager } from '../../engine/index.ts';
import type { Client } from '../../kube/client.ts';
import { withFinalizer } from '../../objects/metadata.ts';
import { APPS, DELETE_FINALIZER, type AppObject } from '../api/types.ts';
import type { ServerContext } from '../context.ts';

/** An App that only reports writes nothing, and nor does one that is suspended. */
export function deletesObjects({ spec }: AppObject): boolean {
  return spec.deletionPolicy === 'Delete' && !spec.reportOnly && !spec.suspend;
}

export function hasFinalizer({ metadata }: AppObject): boolean {
  return metadata.finalizers?.includes(DELETE_FINALIZER) ?? false;
}

export async function setFinalizer(
  { apps }: ServerContext,
  client: Client,
  app: AppObject,
  isWanted: boolean,
): Promise<void> {
  if (hasFinalizer(app) === isWanted) return;
  const { finalizers, resourceVersion } = withFinalizer(app, DELETE_FINALIZER, isWanted).metadata;
  const patched = await bookkeepingManager(client).patch(APPS, app, { metadata: { finalizers, resourceVersion } });
  if (!patched.metadata.deletionTimestamp) apps.assume(patched);
}
