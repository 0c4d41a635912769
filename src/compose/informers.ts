// How controllers use the shared informers: their options, their indexes, and waiting for the first list.

import { getOrSet } from '../base/collections.ts';
import { TrueupError } from '../base/errors.ts';
import type { IndexFunc } from '../kube/indexer.ts';
import type { InformerCache } from '../kube/informer-cache.ts';
import type { Resource } from '../kube/resource.ts';
import type { InformerOptions, SharedInformer } from '../kube/shared-informer.ts';
import { controllerOf } from '../objects/identity.ts';
import type { FieldsV1, KubeObject } from '../objects/types.ts';

/** With `generateSelector`, the label that ties a child to its parent's UID. */
export const UID_LABEL = 'controller-uid';

const MAX_INTERNED_FIELD_SETS = 2000;

export const byNamespace: IndexFunc = ({ metadata }) => [metadata.namespace ?? ''];

export const byControllerUid: IndexFunc = ({ metadata }) => {
  const controller = controllerOf(metadata);
  return controller ? [controller.uid] : [];
};

/** Objects that have no controller, under their namespace and under `''`, which stands for every namespace. */
export const orphansByNamespace: IndexFunc = ({ metadata }) =>
  controllerOf(metadata) ? [] : ['', metadata.namespace ?? ''];

export const orphansByUidLabel: IndexFunc = ({ metadata }) => {
  const uid = metadata.labels?.[UID_LABEL];
  return uid && !controllerOf(metadata) ? [uid] : [];
};

/** With no namespace, every object. */
export function listInNamespace(informer: SharedInformer, namespace: string | undefined): KubeObject[] {
  return namespace ? informer.byIndex(byNamespace, namespace) : informer.list();
}

/**
 * The options for every informer of parents, children and related objects. Controllers share informers only if they
 * are given the same value.
 */
export function controllerInformerOptions(namespace: string | undefined): InformerOptions {
  // Hooks are sent whole objects, so `managedFields` cannot be dropped. Its field sets are a third of an object and
  // mostly alike, so equal ones are stored once.
  const fieldSets = new Map<string, FieldsV1>();
  const transform = (object: KubeObject): KubeObject => {
    if (fieldSets.size > MAX_INTERNED_FIELD_SETS) fieldSets.clear();
    for (const entry of object.metadata.managedFields ?? []) {
      const { fieldsV1 } = entry;
      if (fieldsV1) entry.fieldsV1 = getOrSet(fieldSets, JSON.stringify(fieldsV1), () => fieldsV1);
    }
    return object;
  };
  return { namespace, transform };
}

/** The informer of a kind, once it has been listed. Throws if the kind cannot be listed or is not served. */
export async function syncedInformer(
  cache: InformerCache,
  resource: Resource,
  options: InformerOptions,
): Promise<SharedInformer> {
  if (options.namespace && !resource.namespaced)
    throw new TrueupError({
      code: 'ClusterScopedKind',
      message: `${resource.kind} is cluster-scoped, so a process that is limited to one namespace cannot use it`,
    });
  const informer = cache.informerFor(resource, options);
  if (informer.hasSynced && informer.isServed) return informer;
  try {
    await cache.waitForCacheSync(informer);
    return informer;
  } catch (error) {
    // A list that is forbidden would otherwise be retried for ever, and make the process unhealthy.
    if (!informer.hasSynced) cache.release(informer);
    throw error;
  }
}
