import { SERVICES } from '../kube/resource.ts';
import type { Writer } from '../kube/writer.ts';
import { at, listAt, stringAt } from '../objects/data/values.ts';
import type { KubeObject } from '../objects/types.ts';
import { SIMULATE_ANNOTATION } from './pod-simulation.ts';

/** Gives a load balancer a loopback address, on which nothing listens. Its cluster IP makes the address unique. */
export async function advanceService(writer: Writer, service: KubeObject): Promise<void> {
  const { metadata } = service;
  const isOurs = at(service, 'spec.type') === 'LoadBalancer' && !at(service, 'spec.loadBalancerClass');
  if (!isOurs || metadata.annotations?.[SIMULATE_ANNOTATION] === 'not-ready') return;
  if (listAt(service, 'status.loadBalancer.ingress').length > 0) return;
  const ip = stringAt(service, 'spec.clusterIP')?.replace(/^\d+\.\d+/, '127.97');
  const patch = {
    metadata: { resourceVersion: metadata.resourceVersion },
    status: { loadBalancer: { ingress: [{ ip }] } },
  };
  await writer.patch(SERVICES, metadata, patch, { subresource: 'status' });
}
