// Notices a change of a Secret or a ConfigMap that an App has read, with no poll and no watch of its own.

import { RECORD_OF_LABEL } from '../../engine/index.ts';
import { InformerCache } from '../../kube/informer-cache.ts';
import { isOlderVersion } from '../../kube/resource.ts';
import type { SharedInformer } from '../../kube/shared-informer.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { ServerContext } from '../context.ts';
import type { ObjectRead } from '../render/types.ts';

/** trueup's own records are most of a cluster's Secrets, and no App may read one. */
const NOT_RECORDS = { labelSelector: `!${RECORD_OF_LABEL}` };

function versionOnly({
  apiVersion,
  kind,
  metadata: { namespace, name, uid, resourceVersion },
}: KubeObject): KubeObject {
  return { apiVersion, kind, metadata: { namespace, name, uid, resourceVersion } };
}

/**
 * Calls `onChange` whenever the object is not at the version that was read, until the signal is aborted. That is all that
 * the App learns, so in its own cluster the server watches, and the App needs only the right to `get`.
 */
export function watchObject(context: ServerContext, read: ObjectRead, signal: AbortSignal, onChange: () => void): void {
  const { resource, namespace, name, resourceVersion } = read;
  const watcher = read.client.sharesConnectionsWith(context.client) ? context.client : read.client;
  const check = (informer: SharedInformer): void => {
    const seen = informer.get(read)?.metadata.resourceVersion;
    // The informer may have yet to hear of the version that was read.
    if (seen !== resourceVersion && !isOlderVersion(seen, resourceVersion)) onChange();
  };
  const handler = { onSync: check, onChange: (_: unknown, __: unknown, informer: SharedInformer) => check(informer) };
  new InformerCache(watcher.detached().with({ signal }), handler, context.runtime.informerPool).informerFor(resource, {
    namespace,
    name,
    metadataOnly: true,
    within: NOT_RECORDS,
    transform: versionOnly,
  });
}
