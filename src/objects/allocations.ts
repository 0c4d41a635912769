// The addresses and node ports of a Service, of which each can have only one holder in a cluster. Pure.

import { at, copyOf, drop, listAt } from './data/values.ts';
import type { KubeObject } from './types.ts';

export function allocationsOf(service: KubeObject): unknown[] {
  const addresses = [at(service, 'spec.clusterIP'), ...listAt(service, 'spec.clusterIPs')];
  const ports = listAt(service, 'spec.ports').map((port) => at(port, 'nodePort'));
  return [...addresses, ...ports, at(service, 'spec.healthCheckNodePort')].filter((value) => value && value !== 'None');
}

/** The server allocates before it validates, so a Service whose port is taken can be validated only without it. */
export function withoutAllocations(service: KubeObject): KubeObject {
  const copy = copyOf(service);
  drop(copy.spec, [
    'healthCheckNodePort',
    ...(at(copy, 'spec.clusterIP') === 'None' ? [] : ['clusterIP', 'clusterIPs']),
  ]);
  for (const port of listAt(copy, 'spec.ports')) drop(port, ['nodePort']);
  return copy;
}
