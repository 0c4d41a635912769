// What each object needs before it can be written. Pure.

import { getOrSet, groupBy } from '../../base/collections.ts';
import { describeRef, type Problem } from '../../base/errors.ts';
import { findCycle } from '../../base/graph.ts';
import { mapAt, own } from '../../objects/data/values.ts';
import { isContainer, keyFor, kindKey, parseRefKey, refKey } from '../../objects/identity.ts';
import { podTemplateOf } from '../../objects/pods.ts';
import { referencesOf, servicesBehind } from '../../objects/references.ts';
import type { ObjectRef } from '../../objects/types.ts';
import { DEPENDS_ON_ANNOTATION } from '../../objects/well-known.ts';
import { problemAt, type DesiredObject } from '../model/desired-object.ts';
import { isFromCache } from './document-cache.ts';
import type { GraphNode } from './order.ts';
import { Waves } from './waves.ts';

const ANNOTATION_PATH = ['metadata', 'annotations', DEPENDS_ON_ANNOTATION];

export function namespaceKey(name: string): string {
  return keyFor('Namespace', '', name);
}

export function dependsOnTargets(annotation: string | undefined): string[] {
  return annotation?.split(/[\s,]+/).filter(Boolean) ?? [];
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

const COMPONENT = 'component';

/** One node for all the objects of a component, so that the number of edges stays linear. */
export function componentKey(name: string): string {
  return keyFor(COMPONENT, '', name);
}

/** A Namespace or a CRD never waits: the component that it would wait for may well need it. */
export function componentsBefore(kind: string, needs: string | undefined): string[] {
  return needs && !isContainer(kind) ? needs.split(',').map(componentKey) : [];
}

export class Dependencies {
  readonly problems: Problem[] = [];
  readonly waves: Waves;
  readonly #desired: ReadonlyMap<string, DesiredObject>;
  readonly #awaited = new Map<string, string[]>();
  /** The part of what an object awaits that its whole component or wave awaits. */
  readonly #gates = new Map<string, string[]>();
  readonly #awaitedByHooks = new Map<DesiredObject, string[]>();
  readonly #needs = new Map<string, string[]>();
  #allAwaited: Set<string> | undefined;
  readonly #components: Map<string, DesiredObject[]>;

  /** `isComplete` is false if some objects were invalid, so that a dependency on one of them is not reported too. */
  constructor(
    desired: ReadonlyMap<string, DesiredObject>,
    unselected: ReadonlyMap<string, DesiredObject>,
    isComplete: boolean,
    hooks: readonly DesiredObject[] = [],
  ) {
    const all = [...desired.values(), ...unselected.values()];
    this.#components = groupBy(
      all.filter(({ component }) => component),
      ({ component = '' }) => componentKey(component),
    );
    this.#desired = desired;
    const members = [...desired.values()];
    const hasWaves = members.some(({ wave }) => wave) || hooks.some(({ wave }) => wave);
    this.waves = new Waves(hasWaves ? members : []);
    const dependants = members.filter(({ dependsOn, componentNeeds }) => hasWaves || (dependsOn ?? componentNeeds));
    if (dependants.length + hooks.length === 0) return;

    const report = (item: DesiredObject, message: string, hint: string): number =>
      this.problems.push(problemAt(item, ANNOTATION_PATH, 'InvalidDependency', message, hint));
    const [find, findHook] = [targetFinder(all.map(({ ref }) => ref)), targetFinder(hooks.map(({ ref }) => ref))];
    const named = (item: DesiredObject): string[] =>
      dependsOnTargets(item.dependsOn).flatMap((target) => {
        const found = find(target, item.ref);
        // A hook's event says when it runs.
        if (found.length === 1 || !isComplete || (!found[0] && findHook(target, item.ref)[0])) return found;
        const complaint = found.length > 1 ? 'could be more than one object' : 'is not an object of the app';
        report(item, `depends on ${target}, which ${complaint}`, 'write KIND/NAME or KIND.GROUP/NAMESPACE/NAME');
        return [];
      });
    for (const hook of hooks)
      this.#awaitedByHooks.set(hook, [...named(hook), ...componentsBefore('', hook.componentNeeds)]);
    for (const item of dependants) {
      const waves = isContainer(item.kind) ? [] : this.waves.before(item);
      const gates = [...componentsBefore(item.kind, item.componentNeeds), ...waves];
      this.#gates.set(item.key, gates);
      this.#awaited.set(item.key, [...named(item), ...gates]);
    }
    if (dependants.length === 0) return;
    // Cached documents had no cycle last time, so there is nothing to search for unless one has been parsed.
    const cycle = all.every(isFromCache) ? undefined : findCycle(this.nodesOf([...desired.values()]));
    const start = desired.get(cycle?.find((key) => this.#awaited.has(key)) ?? '');
    if (cycle && start) {
      const path = cycle.map((key) => describeRef(parseRefKey(key))).join(' -> ');
      const hint = `remove a ${DEPENDS_ON_ANNOTATION} or a dependsOn, or move the object that is needed`;
      report(start, `the dependencies form a cycle: ${path}`, hint);
    }
  }

  /** The objects that must be ready, not just written, before this one. */
  awaitedBy(key: string): readonly string[] {
    return this.#awaited.get(key) ?? [];
  }

  awaitedByHook(hook: DesiredObject): readonly string[] {
    return this.#awaitedByHooks.get(hook) ?? [];
  }

  /** Whether some object waits for this one to be ready. */
  isAwaited(key: string): boolean {
    this.#allAwaited ??= new Set([...new Set([...this.#awaited.values()].flat())].flatMap((one) => this.behind(one)));
    return this.#allAwaited.has(key);
  }

  needsOf(item: DesiredObject): readonly string[] {
    return getOrSet(this.#needs, item.key, () => {
      const backends = servicesBehind(item.object).flatMap((service) => this.#workloadsBehind(service));
      const keys = [namespaceKey(item.ref.namespace), item.provider ?? '', ...referencesOf(item.object), ...backends];
      // Waves are the author's own order, so a reference gives way to them.
      const isInLaterWave = ({ component, wave = 0, kind }: DesiredObject): boolean =>
        component === item.component && wave > (item.wave ?? 0) && !isContainer(kind);
      return keys.filter((key) => this.#desired.has(key) && !isInLaterWave(this.#desired.get(key) as DesiredObject));
    });
  }

  /** The components that something waits for, but that have no objects. */
  absentComponents(): string[] {
    const absent = [...new Set([...this.#awaited.values()].flat())].filter((key) => this.behind(key).length === 0);
    return absent.map((key) => parseRefKey(key).name);
  }

  /** The keys of the objects of a component or of some waves, or an object's own key. */
  behind(key: string): string[] {
    if (key === componentKey('')) return [...this.#desired.keys()];
    if (parseRefKey(key).kind !== COMPONENT) return this.waves.behind(key) ?? [key];
    return (this.#components.get(key) ?? []).map((item) => item.key);
  }

  nodesOf(items: readonly DesiredObject[]): GraphNode[] {
    const nodes = items.map((item): GraphNode => {
      const [awaited, gates] = [this.awaitedBy(item.key), this.#gates.get(item.key)];
      const [needs, waits] = [[...this.needsOf(item), ...awaited], awaited.length > (gates?.length ?? 0)];
      return { key: item.key, kind: item.kind, namespace: item.ref.namespace, needs, waits, gates };
    });
    const components = [...this.#components.keys()].map((key) => ({
      key,
      kind: '',
      namespace: '',
      needs: this.behind(key),
    }));
    return [...nodes, ...[...components, ...this.waves.nodes()].map((gate) => ({ ...gate, waits: true }))];
  }

  #workloadsBehind(serviceKey: string): string[] {
    const service = this.#desired.get(serviceKey);
    const selector = Object.entries(mapAt(service?.object, 'spec.selector'));
    if (selector.length === 0) return [];
    const selected = [...this.#desired.values()].filter(({ ref, object }) => {
      const labels = ref.namespace === service?.ref.namespace ? mapAt(podTemplateOf(object), 'metadata.labels') : {};
      return selector.every(([name, value]) => own(labels, name) === value);
    });
    return selected.map(({ key }) => key);
  }
}
