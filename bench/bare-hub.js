// The hub's floor: the writes that it cannot do without, with bodies of the same shape, and no other work.

import { hash } from 'node:crypto';
import { inParallel } from './convergence.js';

const FINALIZERS = ['trueup.dev/propagation'];

function collectionOf({ apiVersion, kind, metadata: { namespace } }) {
  const root = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
  return `${root}${namespace ? `/namespaces/${namespace}` : ''}/${kind.toLowerCase()}s`;
}

const pathOf = (object) => `${collectionOf(object)}/${object.metadata.name}`;
/** Without `managedFields`, the server keeps its own. */
const forUpdate = (object, metadata) => ({
  ...object,
  metadata: { ...object.metadata, managedFields: undefined, ...metadata },
});

function templateOf(source) {
  const { name, namespace, labels } = source.metadata;
  const template = { ...source, metadata: { name, namespace, labels }, status: undefined };
  // Each cluster allocates a Service's address for itself.
  if (source.kind === 'Service') template.spec = { selector: source.spec.selector, ports: source.spec.ports };
  return template;
}

function federatedObjectFor(source, template, clusters) {
  const { apiVersion, kind, metadata } = source;
  const { name, namespace, uid, generation, resourceVersion } = metadata;
  const ownerReferences = [{ apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true }];
  return {
    apiVersion: 'trueup.dev/v1',
    kind: namespace ? 'FederatedObject' : 'ClusterFederatedObject',
    metadata: { name: `${name}-${kind.toLowerCase()}`, namespace, finalizers: FINALIZERS, ownerReferences },
    spec: {
      ...(kind === 'Secret'
        ? { template: { ...template, data: undefined }, dataVersion: resourceVersion }
        : { template }),
      sourceGeneration: generation,
      placements: [{ controller: 'trueup.dev/scheduler', placement: clusters.map((cluster) => ({ cluster })) }],
    },
  };
}

function copyOf(template, federated, digest) {
  const { labels } = template.metadata;
  const metadata = {
    ...template.metadata,
    labels: { ...labels, 'trueup.dev/managed': 'true', 'applyset.kubernetes.io/part-of': 'applyset-bench-v1' },
    annotations: {
      'trueup.dev/app': 'trueup-system/hub-bench',
      'trueup.dev/digest': digest,
      'trueup.dev/federated-object': pathOf(federated),
      'trueup.dev/source-generation': '1',
    },
  };
  return { ...template, metadata };
}

function withStatus(federated, clusters, entry) {
  const isDone = entry.status === 'OK';
  const conditions = ['Propagated', 'Placed', 'Ready'].map((type) => ({
    type,
    status: isDone || type === 'Placed' ? 'True' : 'False',
    reason: entry.status,
    message: `in ${clusters.join(', ')}`,
    lastTransitionTime: federated.metadata.creationTimestamp,
  }));
  const status = { observedGeneration: 1, clusters: clusters.map((cluster) => ({ cluster, ...entry })), conditions };
  return { ...forUpdate(federated), status };
}

/** `members` are clients, by the names of their clusters. */
export async function propagateBarely(hub, members, sources) {
  const clusters = [...members.keys()];
  const propagate = async (source) => {
    const template = templateOf(source);
    await hub.send('PUT', pathOf(source), forUpdate(source, { finalizers: FINALIZERS }));
    const wanted = federatedObjectFor(source, template, clusters);
    const statusPath = `${pathOf(wanted)}/status`;
    const created = await hub.send('POST', collectionOf(wanted), wanted);
    const sent = await hub.send('PUT', statusPath, withStatus(created, clusters, { status: 'Pending', sent: true }));
    const digest = hash('sha256', source.metadata.uid, 'base64url').slice(0, 22);
    const copy = copyOf(template, wanted, digest);
    await Promise.all([...members.values()].map((member) => member.apply(pathOf(copy), copy)));
    const done = { status: 'OK', sent: true, ready: true, digest, proof: digest.slice(0, 18) };
    await hub.send('PUT', statusPath, withStatus(sent, clusters, done));
  };
  for (const isNamespace of [true, false])
    await inParallel(
      sources.filter(({ kind }) => (kind === 'Namespace') === isNamespace),
      propagate,
    );
}

/** What a policy's `resources` select. */
export async function sourcesOf(hub, resources) {
  const lists = resources.map(async ({ apiVersion, kind, name, labelSelector }) => {
    const query = name
      ? { fieldSelector: `metadata.name=${name}` }
      : { labelSelector: new URLSearchParams(labelSelector.matchLabels) };
    const path = collectionOf({ apiVersion, kind, metadata: {} });
    const { items } = await hub.send('GET', `${path}?${new URLSearchParams(query)}`);
    return items.map((item) => ({ apiVersion, kind, ...item }));
  });
  return (await Promise.all(lists)).flat();
}
