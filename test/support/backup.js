// Copies objects out of one control plane and into another, as nearly unchanged as an API server allows. Only UIDs,
// resource versions, generations and creation times are new.

import { gunzipSync, gzipSync } from 'node:zlib';
import { eventually } from './process.js';

export const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const UID = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/g;

/** `paths` are collections, or single objects. Returns `{ collection, object }` for each object, in that order. */
export async function backUp(api, paths) {
  const entries = [];
  for (const path of paths) {
    const { apiVersion, kind, items, ...object } = await api('GET', path);
    const collection = items ? path : path.slice(0, path.lastIndexOf('/'));
    for (const item of items ?? [object]) {
      if (item.metadata.name === 'kube-root-ca.crt') continue;
      const { resourceVersion: _version, creationTimestamp: _time, ...metadata } = item.metadata;
      // Kubernetes writes the status of its own kinds again.
      const status = /(example\.com|trueup\.dev)\//.test(apiVersion) ? item.status : undefined;
      entries.push({ collection, object: { apiVersion, kind: kind.replace(/List$/, ''), ...item, metadata, status } });
    }
  }
  return entries;
}

/** An owner must come before what it owns. */
export async function restore(api, entries) {
  await emptyNamespaces(api, entries);
  const uids = new Map();
  const withNewUids = (text) => text.replace(UID, (uid) => uids.get(uid) ?? uid);
  // An app's inventory has the UIDs of its members, so its parent Secret goes last.
  const isParent = ({ object }) => Boolean(object.data?.inventory);
  for (const entry of entries.toSorted((a, b) => isParent(a) - isParent(b))) {
    const { collection } = entry;
    const { status, ...object } = JSON.parse(withNewUids(JSON.stringify(entry.object)));
    const { uid, managedFields, ...metadata } = object.metadata;
    if (isParent(entry)) {
      const inventory = gunzipSync(Buffer.from(object.data.inventory, 'base64')).toString();
      object.data.inventory = gzipSync(withNewUids(inventory)).toString('base64');
    }
    // A kind is served a moment after its CRD is created.
    const created = await eventually(() => api('POST', collection, { body: { ...object, metadata }, tolerated: 404 }));
    uids.set(uid, created.metadata.uid);
    const path = `${collection}/${metadata.name}`;
    if (status) await api('PATCH', `${path}/status`, { body: { status } });
    // A create takes every field for its own manager.
    await api('PATCH', path, { body: { metadata: { managedFields } } });
  }
}

/** The namespaces exist already if the tests have run before on this control plane, as they do in watch mode. */
async function emptyNamespaces(api, entries) {
  const byNamespace = new Map();
  for (const { collection, object } of entries) {
    const { namespace } = object.metadata;
    if (namespace) byNamespace.set(namespace, (byNamespace.get(namespace) ?? new Set()).add(collection));
  }
  for (const [name, collections] of byNamespace) {
    if (await api('POST', '/api/v1/namespaces', { body: { metadata: { name } }, tolerated: 409 })) continue;
    for (const collection of collections) await api('DELETE', collection, { tolerated: 404 });
  }
}
