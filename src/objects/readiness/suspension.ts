// The ways in which people put an object at rest on purpose.

import { trueCondition } from '../conditions.ts';
import { at } from '../data/values.ts';
import type { KubeObject } from '../types.ts';
import { PAUSED_ANNOTATION } from '../well-known.ts';

const FIELDS: readonly [path: string, value: unknown, state: string][] = [
  ['spec.paused', true, 'paused'],
  ['spec.suspend', true, 'suspended'],
  ['spec.suspended', true, 'suspended'],
  // KubeVirt
  ['spec.runStrategy', 'Halted', 'halted'],
];

/** Without a value, the annotation counts by being there. */
const ANNOTATIONS: readonly [name: string, value?: string][] = [
  [PAUSED_ANNOTATION],
  ['cluster.x-k8s.io/paused'],
  ['crossplane.io/paused', 'true'],
  ['autoscaling.keda.sh/paused', 'true'],
  ['autoscaling.keda.sh/paused-replicas'],
  ['cnpg.io/hibernation', 'on'],
  ['strimzi.io/pause-reconciliation', 'true'],
];

/** How the object has been put at rest, if it has. */
export function suspensionOf(object: KubeObject): string | undefined {
  const { labels, annotations = {} } = object.metadata;
  // Kueue holds a queued Job suspended, and starts it by itself.
  if (labels?.['kueue.x-k8s.io/queue-name']) return undefined;
  const field = FIELDS.find(([path, value]) => at(object, path) === value);
  if (field) return field[2];
  const mark = ANNOTATIONS.find(
    ([name, value]) => name in annotations && (value ? annotations[name] === value : annotations[name] !== 'false'),
  );
  if (mark) return `paused by ${mark[0]}`;
  return trueCondition(object, 'Suspended') ? 'suspended' : undefined;
}
