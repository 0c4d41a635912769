// What each object needs before it can be written. Pure.

import { getOrSet, groupBy } from '../../base/collections.ts';
import { describeRef, type Problem } from '../../base/errors.ts';
import { keyFor, kindKey, parseRefKey, refKey } from '../../objects/identity.ts';
import { DEPENDS_ON_ANNOTATION } from '../../objects/marks.ts';
import { podTemplateOf } from '../../objects/pods.ts';
import { referencesOf, servicesBehind } from '../../objects/references.ts';
import type { ObjectMeta, ObjectRef } from '../../objects/types.ts';
import { mapAt, own } from '../../objects/values.ts';
import { findCycle, type Node } from '../order.ts';
import { problemAt, type Declared } from './declared.ts';

const ANNOTATION_PATH = ['metadata', 'annotations', DEPENDS_ON_ANNOTATION];

export function namespaceKey(name: string): string {
  return keyFor('Namespace', '', name);
}

export function dependsOnTargets(metadata: ObjectMeta): string[] {
  return metadata.annotations?.[DEPENDS_ON_ANNOTATION]?.split(/[\s,]+/).filter(Boolean) ?? [];
}

/**
 * Looks up `KIND/NAME` or `KIND/NAMESPACE/NAME`, where a kind may have its `.GROUP`. `NAMESPACE/KIND/NAME` and the
 * spellings of cli-utils' own annotation are read too.
 */
export function targetFinder(refs: Iterable<ObjectRef>): (target: string, from: ObjectRef) => string[] {
  const byName = groupBy(refs, ({ name }) => name);
  return (target, from) => {
    const qualifiers = target.toLowerCase().split('/');
    const candidates = byName.get(target.slice(target.lastIndexOf('/') + 1)) ?? [];
    const written = qualifiers.slice(0, -1).join('/');
    const matches = candidates.filter((ref) => {
      const { group, namespace } = ref;
      const kinds = [ref.kind.toLowerCase(), kindKey(ref).toLowerCase()];
      const isNear = namespace === '' || namespace === from.namespace || from.namespace === '';
      const spellings = [
        ...(isNear ? [...kinds, `${group}/${kinds[0]}`] : []),
        ...kinds.flatMap((kind) => [`${kind}/${namespace}`, `${namespace}/${kind}`]),
        `${group}/namespaces/${namespace}/${kinds[0]}`,
      ];
      return spellings.includes(written);
    });
    return matches.map(refKey);
  };
}

export class Dependencies {
  readonly problems: Problem[] = [];
  readonly #declared: ReadonlyMap<string, Declared>;
  readonly #awaited = new Map<string, string[]>();
  readonly #needs = new Map<string, string[]>();

  /** `isComplete` is false if some objects were refused, and so cannot be found. */
  constructor(declared: ReadonlyMap<string, Declared>, isComplete: boolean) {
    this.#declared = declared;
    const dependants = [...declared.values()].filter(({ dependsOn }) => dependsOn);
    if (dependants.length === 0) return;

    const find = targetFinder([...declared.values()].map(({ ref }) => ref));
    for (const item of dependants) {
      const keys = dependsOnTargets(item.object.metadata).flatMap((target) => {
        const found = find(target, item.ref);
        if (found.length === 1 || !isComplete) return found;
        const complaint = found.length > 1 ? 'could be more than one object' : 'is not an object of the app';
        this.problems.push(
          problemAt(
            item,
            ANNOTATION_PATH,
            `depends on ${target}, which ${complaint}`,
            'write KIND/NAME or KIND.GROUP/NAMESPACE/NAME',
          ),
        );
        return [];
      });
      this.#awaited.set(item.key, keys);
    }
    const cycle = findCycle([...declared.values()].map((item) => this.nodeOf(item)));
    const start = declared.get(cycle?.find((key) => this.#awaited.has(key)) ?? '');
    if (cycle && start) {
      const path = cycle.map((key) => describeRef(parseRefKey(key))).join(' -> ');
      this.problems.push(
        problemAt(
          start,
          ANNOTATION_PATH,
          `the dependencies form a cycle: ${path}`,
          `remove one ${DEPENDS_ON_ANNOTATION}`,
        ),
      );
    }
  }

  /** The objects that must be ready, not just written, before this one. */
  awaitedBy(key: string): readonly string[] {
    return this.#awaited.get(key) ?? [];
  }

  needsOf(item: Declared): readonly string[] {
    return getOrSet(this.#needs, item.key, () => {
      const backends = servicesBehind(item.object).flatMap((service) => this.#workloadsBehind(service));
      const keys = [
        namespaceKey(item.ref.namespace),
        item.provider ?? '',
        ...referencesOf(item.object),
        ...backends,
        ...this.awaitedBy(item.key),
      ];
      return keys.filter((key) => this.#declared.has(key));
    });
  }

  nodeOf(item: Declared): Node {
    const waits = this.awaitedBy(item.key).length > 0;
    return { key: item.key, kind: item.kind, namespace: item.ref.namespace, needs: this.needsOf(item), waits };
  }

  #workloadsBehind(serviceKey: string): string[] {
    const service = this.#declared.get(serviceKey);
    const selector = Object.entries(mapAt(service?.object, 'spec.selector'));
    if (selector.length === 0) return [];
    const selected = [...this.#declared.values()].filter(({ ref, object }) => {
      const labels = ref.namespace === service?.ref.namespace ? mapAt(podTemplateOf(object), 'metadata.labels') : {};
      return selector.every(([name, value]) => own(labels, name) === value);
    });
    return selected.map(({ key }) => key);
  }
}
