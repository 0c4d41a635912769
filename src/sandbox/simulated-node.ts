// The sandbox's fourth process: a scheduler and a kubelet that run no container, with storage and load balancers to
// match. Its argument is a kubeconfig.

import { limiter } from '../base/async.ts';
import { timestampOf } from '../base/clock.ts';
import { describeRef, messageOf } from '../base/errors.ts';
import { tolerate } from '../kube/api-error.ts';
import type { NamespacedName } from '../kube/client.ts';
import { connect } from '../kube/cluster.ts';
import { InformerCache } from '../kube/informer-cache.ts';
import { CLAIMS, EVENTS, NODES, PODS, SERVICES, VOLUMES, type Resource } from '../kube/resource.ts';
import type { SharedInformer } from '../kube/shared-informer.ts';
import { Writer } from '../kube/writer.ts';
import { at, equal, listAt, stringAt } from '../objects/data/values.ts';
import { refOf } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';
import { simulate, type Warning } from './pod-simulation.ts';
import { advanceService } from './simulated-load-balancer.ts';
import { advanceClaim, advanceVolume, createDefaultClass } from './simulated-storage.ts';

const NODE = 'simulated';

async function register(writer: Writer): Promise<void> {
  const labels = { 'kubernetes.io/hostname': NODE, 'kubernetes.io/os': 'linux', 'kubernetes.io/arch': 'amd64' };
  const capacity = { cpu: '1000', memory: '1000Gi', pods: '100000' };
  const status = {
    capacity,
    conditions: [{ type: 'Ready', status: 'True', reason: 'Simulated', message: 'No container runs here.' }],
  };
  await writer
    .create(NODES, { apiVersion: 'v1', kind: 'Node', metadata: { name: NODE, labels }, status })
    .catch(tolerate(409));
  // The server taints every new node as not ready.
  await writer.patch(NODES, { name: NODE }, { spec: { taints: null } });
}

/** Makes a Pod's next transition: bind, set its status, or delete. The watch event for it triggers the one after. */
async function advancePod(writer: Writer, pod: KubeObject): Promise<void> {
  const { name, namespace, uid, resourceVersion, deletionTimestamp } = pod.metadata;
  const isOver = ['Succeeded', 'Failed'].includes(stringAt(pod, 'status.phase') ?? '');
  const node = stringAt(pod, 'spec.nodeName');
  if ((node && node !== NODE) || listAt(pod, 'spec.schedulingGates').length > 0) return;
  if (deletionTimestamp) {
    if (at(pod, 'metadata.deletionGracePeriodSeconds') !== 0)
      await writer.delete(PODS, { name, namespace, uid }, { gracePeriodSeconds: 0 });
    return;
  }
  if (isOver) return;

  const { isScheduled, status, warning } = simulate(pod, timestampOf(Date.now()));
  if (isScheduled && !node) {
    const binding = { apiVersion: 'v1', kind: 'Binding', metadata: { name, namespace, uid } };
    await writer.create(PODS, { ...binding, target: { kind: 'Node', name: NODE } }, { subresource: 'binding' });
  } else if (summarise(status) !== summarise(pod.status)) {
    // The event comes first, so that whoever sees the status finds it.
    if (warning) await report(writer, pod, warning);
    await writer.patch(PODS, pod.metadata, { metadata: { resourceVersion }, status }, { subresource: 'status' });
  }
}

/** The claims of a Pod that has been scheduled. */
function claimsOf(pod: KubeObject): NamespacedName[] {
  const { namespace, name: podName } = pod.metadata;
  return (at(pod, 'spec.nodeName') ? listAt(pod, 'spec.volumes') : []).flatMap((volume) => {
    const name = at(volume, 'ephemeral')
      ? `${podName}-${stringAt(volume, 'name')}`
      : stringAt(volume, 'persistentVolumeClaim.claimName');
    return name ? { namespace, name } : [];
  });
}

function summarise(status: unknown): string {
  const conditions = listAt(status, 'conditions').filter((condition) =>
    ['PodScheduled', 'Ready'].includes(stringAt(condition, 'type') ?? ''),
  );
  const containers = listAt(status, 'containerStatuses').map((container) => [
    at(container, 'image'),
    at(container, 'state.waiting.reason'),
  ]);
  return JSON.stringify([at(status, 'phase'), conditions.map((condition) => at(condition, 'status')), containers]);
}

async function report(writer: Writer, pod: KubeObject, warning: Warning): Promise<void> {
  const { name, namespace, uid } = pod.metadata;
  const metadata = { name: `${uid}.${warning.reason.toLowerCase()}`, namespace };
  const involvedObject = { apiVersion: 'v1', kind: 'Pod', name, namespace, uid };
  const event = { metadata, involvedObject, type: 'Warning', ...warning, source: { component: NODE } };
  await writer.create(EVENTS, { apiVersion: 'v1', kind: 'Event', ...event }).catch(tolerate(403, 409));
}

async function main(): Promise<never> {
  const cluster = await connect({ kubeconfig: process.argv[2], env: {} });
  const client = cluster.client.with({ limit: limiter(16) });
  const writer = new Writer(client);
  const follow = (resource: Resource, advance: (object: KubeObject) => Promise<unknown>): SharedInformer => {
    const handle = (object: KubeObject): void =>
      void advance(object)
        .catch(tolerate(404, 409))
        .catch((error: unknown) => console.error(`${describeRef(refOf(object))}: ${messageOf(error)}`));
    return new InformerCache(client, {
      onSync: (informer, isInitial) => isInitial && informer.list().forEach(handle),
      onChange: (object) => object && handle(object),
      onError: (error) => console.error(messageOf(error)),
    }).informerFor(resource);
  };
  await createDefaultClass(writer);
  await register(writer);
  // A claim and its Pod may come in either order.
  const pods = follow(PODS, async (pod) => {
    await advancePod(writer, pod);
    for (const claim of claimsOf(pod).flatMap((name) => claims.get(name) ?? []))
      await advanceClaim(writer, claim, NODE);
  });
  const claims = follow(CLAIMS, (claim) => {
    const { namespace, name } = claim.metadata;
    const isUsed = pods.list().some((pod) => claimsOf(pod).some((used) => equal(used, { namespace, name })));
    return advanceClaim(writer, claim, isUsed ? NODE : undefined);
  });
  follow(VOLUMES, (volume) => advanceVolume(writer, volume));
  follow(SERVICES, (service) => advanceService(writer, service));
  // The watch's connection alone does not keep the process alive.
  for (;;) await client.clock.sleep(60_000);
}

void main();
