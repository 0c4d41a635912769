import { mapAt } from '../data/values.ts';
import { hiddenValuesOf } from '../hidden-fields.ts';
import { scrubberForValues, type Scrub } from '../redact.ts';
import type { KubeObject } from '../types.ts';
import type { ChildFinder } from './workload.ts';

/**
 * For what is said about a workload or its Pods, which may quote a hidden value that the workload has since dropped.
 * Its ReplicaSets or ControllerRevisions still hold each old template, with the annotations that it had then.
 */
export function hidingFieldsBelow(workload: KubeObject, childrenOf: ChildFinder): Scrub {
  // A Set visits what is added while it is iterated, and each object once, even in a cycle.
  const objects = new Set([workload]);
  for (const owner of objects) for (const child of childrenOf(owner)) objects.add(child);
  const unwrapped = (object: KubeObject): KubeObject =>
    object.kind === 'ControllerRevision' ? { ...object, spec: mapAt(object, 'data.spec') } : object;
  return scrubberForValues([...objects].map(unwrapped).flatMap(hiddenValuesOf));
}
