// From objects, clusters and rules to each cluster's objects. An object that no rule changes is shared, not copied.

import { getOrSet } from '../base/collections.ts';
import { describeProblem, describeRef, TrueupError, type Problem } from '../base/errors.ts';
import { mapAt, own } from '../objects/data/values.ts';
import { diffObjects, type Difference } from '../objects/diff.ts';
import { isSameDeclaration } from '../objects/duplicates.ts';
import { keyFor, kindKeyOf, refOf } from '../objects/identity.ts';
import { originOf, placeOf, setOrigin } from '../objects/origin.ts';
import { podReferences, podTemplateOf } from '../objects/pods.ts';
import type { KubeObject } from '../objects/types.ts';
import { ignoring } from './ignore.ts';
import { override } from './override.ts';
import { place, replicasOf, type PlacementDecision, type Presence } from './place.ts';
import { problemIn, selectsObject, whyNotSelected, type Candidate, type PlacementRules } from './rules.ts';

export interface PlacementTarget extends Candidate {
  /** Where objects go that name no namespace. */
  readonly namespace: string;
  /** The source's objects for this cluster's parameters. Clusters with the same objects should share the array. */
  readonly objects: readonly KubeObject[];
  readonly presenceOf?: ((object: KubeObject) => Presence) | undefined;
}

export interface Explanation extends PlacementDecision {
  readonly cluster: string;
  /** The index of the placement rule. */
  readonly rule: number | undefined;
  readonly overrides: readonly {
    readonly rule: number;
    readonly before: KubeObject;
    readonly after: KubeObject;
    readonly differences: readonly Difference[];
  }[];
}

export interface Distribution {
  /** By cluster. */
  readonly objects: ReadonlyMap<string, readonly KubeObject[]>;
  /** By cluster: the followers that are left out only because no workload there uses them. */
  readonly unneeded: ReadonlyMap<string, readonly KubeObject[]>;
  /** About rules that select no object. */
  readonly warnings: readonly Problem[];
  /** By the key of each object that `explains` asked for. */
  readonly explanations: ReadonlyMap<string, { readonly object: KubeObject; readonly clusters: Explanation[] }>;
}

/** One object of one rendering. */
interface Item {
  readonly key: string;
  readonly object: KubeObject;
  readonly rule: number;
  readonly overrides: readonly number[];
  readonly references: readonly string[];
  readonly mayGainReferences: boolean;
}

interface Rendering {
  readonly items: ReadonlyMap<string, Item>;
  /** The keys of the objects that some workload uses. They go only where such a workload goes. */
  readonly followers: ReadonlySet<string>;
}

const FOLLOWING = /^(ConfigMap|Secret|PersistentVolumeClaim|ServiceAccount)\//;
const EVERYWHERE: PlacementDecision = { isChosen: true, why: 'no placement rule selects it' };
const NOT_NEEDED: PlacementDecision = {
  isChosen: false,
  why: 'it follows the workloads that use it, and none of them is placed in this cluster',
};
const NOT_RENDERED: PlacementDecision = {
  isChosen: false,
  why: "the source does not render it with this cluster's parameters",
};

/** The rules must have passed `checkRules`. */
export function distribute(
  targets: readonly PlacementTarget[],
  rules: PlacementRules,
  explains?: (object: KubeObject) => boolean,
): Distribution {
  return new Distributor(targets, rules).run(explains);
}

class Distributor {
  readonly #targets: readonly PlacementTarget[];
  readonly #rules: PlacementRules;
  readonly #renderings = new Map<PlacementTarget, Rendering>();
  /** By an object's key and its rule. */
  readonly #decisions = new Map<string, Map<string, PlacementDecision>>();
  /** Clusters that make the same changes to an object share the result. */
  readonly #derived = new Map<KubeObject, Map<string, KubeObject>>();
  readonly #problems = new Map<string, Problem>();
  readonly #used = new Set<string>();

  constructor(targets: readonly PlacementTarget[], rules: PlacementRules) {
    this.#targets = targets;
    this.#rules = rules;
    const itemsByNamespace = new Map<string, Map<KubeObject, Item>>();
    const shared = new Map<readonly KubeObject[], Map<string, Rendering>>();
    for (const target of targets) {
      const { objects, namespace } = target;
      const known = getOrSet(itemsByNamespace, namespace, () => new Map<KubeObject, Item>());
      const itemOf = (object: KubeObject): Item => getOrSet(known, object, () => this.#itemOf(object, namespace));
      const byNamespace = getOrSet(shared, objects, () => new Map<string, Rendering>());
      const rendering = getOrSet(byNamespace, namespace, () => this.#renderingOf(objects.map(itemOf)));
      this.#renderings.set(target, rendering);
    }
  }

  run(explains: ((object: KubeObject) => boolean) | undefined): Distribution {
    const [objects, unneeded] = [new Map<string, KubeObject[]>(), new Map<string, KubeObject[]>()];
    const explanations = new Map<string, { object: KubeObject; clusters: Explanation[] }>();
    const all = explains ? [...new Set(this.#renderings.values())].flatMap(({ items }) => [...items.values()]) : [];
    for (const { key, object } of all)
      if (explains?.(object)) getOrSet(explanations, key, () => ({ object, clusters: [] }));

    for (const [target, { items, followers }] of this.#renderings) {
      const placed = new Map<string, KubeObject>();
      const leaders = new Map<string, KubeObject>();
      const decisionOf = (item: Item): PlacementDecision => {
        const own =
          item.rule >= 0 ? this.#decisionFor(item, target) : followers.has(item.key) ? NOT_NEEDED : EVERYWHERE;
        const leader = own.isChosen ? undefined : leaders.get(item.key);
        return leader ? { isChosen: true, why: `it follows ${describeRef(refOf(leader))}` } : own;
      };
      // Workloads go first, since what follows them depends on where they went and on what overrides made them use.
      for (const isLeading of [true, false]) {
        for (const item of items.values()) {
          const decision = item.references.length > 0 === isLeading ? decisionOf(item) : undefined;
          if (decision === NOT_NEEDED) getOrSet(unneeded, target.name, () => []).push(item.object);
          if (!decision?.isChosen) continue;
          const object = this.#finished(item, decision, target);
          placed.set(item.key, object);
          const added = isLeading && item.mayGainReferences ? referencesOf(object, target.namespace) : [];
          for (const reference of [...item.references, ...added]) leaders.set(reference, object);
        }
      }
      objects.set(
        target.name,
        [...items.keys()].flatMap((key) => placed.get(key) ?? []),
      );
      for (const [key, { clusters }] of explanations) {
        const item = items.get(key);
        const decision = item ? decisionOf(item) : NOT_RENDERED;
        const overrides: Explanation['overrides'][number][] = [];
        if (item && decision.isChosen) this.#finished(item, decision, target, overrides);
        const rule = item && item.rule >= 0 ? item.rule : undefined;
        clusters.push({ ...decision, cluster: target.name, rule, overrides });
      }
    }
    if (this.#problems.size > 0) throw new TrueupError([...this.#problems.values()]);
    return { objects, unneeded, explanations, warnings: this.#unusedRuleWarnings() };
  }

  #renderingOf(items: readonly Item[]): Rendering {
    const byKey = new Map(items.map((item) => [item.key, item]));
    const problem = {
      code: 'InvalidObject',
      message: 'is declared twice, and the two differ',
      hint: 'remove one of them',
    } as const;
    for (const { key, object } of items)
      if (byKey.get(key)?.object !== object && !isSameDeclaration((byKey.get(key) as Item).object, object))
        this.#fail({ ...problem, object: refOf(object), ...placeOf(originOf(object)) });
    return { items: byKey, followers: new Set(items.flatMap(({ references }) => references)) };
  }

  #itemOf(object: KubeObject, appNamespace: string): Item {
    const { placement = [], overrides = [] } = this.#rules;
    const rule = placement.findIndex((candidate) => selectsObject(candidate, object, appNamespace));
    const matching = overrides.flatMap((candidate, index) =>
      selectsObject(candidate, object, appNamespace) ? index : [],
    );
    this.#used.add(`placement ${rule}`);
    for (const index of matching) this.#used.add(`overrides ${index}`);
    return {
      key: keyFor(kindKeyOf(object), localNamespace(object, appNamespace), object.metadata.name),
      object,
      rule,
      overrides: matching,
      references: referencesOf(object, appNamespace),
      mayGainReferences: matching.some((index) => !overrides[index]?.image),
    };
  }

  #decisionFor({ key, object, rule }: Item, { name }: PlacementTarget): PlacementDecision {
    const decisions = getOrSet(this.#decisions, `${key} ${rule}`, () => {
      const placement = this.#rules.placement?.[rule] ?? {};
      const copyIn = (target: PlacementTarget): Item | undefined => this.#renderings.get(target)?.items.get(key);
      const candidates = this.#targets.filter((target) => copyIn(target)?.rule === rule);
      const selected =
        placement.replicas?.mode === 'divide'
          ? candidates.filter((cluster) => !whyNotSelected(placement, cluster))
          : [];
      const [total, ...others] = new Set(selected.map((target) => replicasOf(copyIn(target)?.object ?? object)));
      const presenceIn = (cluster: string): Presence =>
        candidates.find((candidate) => candidate.name === cluster)?.presenceOf?.(object);
      const outcome =
        others.length > 0
          ? "cannot divide its replicas, since the clusters' parameters give it different totals"
          : place(key, total, placement, candidates, presenceIn);
      if (typeof outcome !== 'string') return outcome;
      this.#fail({ object: refOf(object), ...problemIn(this.#rules, ['placement', rule], outcome) });
      return new Map<string, PlacementDecision>();
    });
    return decisions.get(name) ?? NOT_RENDERED;
  }

  #finished(
    item: Item,
    { replicas }: PlacementDecision,
    target: PlacementTarget,
    trace?: Explanation['overrides'][number][],
  ): KubeObject {
    let { object } = item;
    if (replicas !== undefined)
      object = this.#derive(object, `replicas ${replicas}`, (from) => ({
        ...from,
        spec: { ...mapAt(from, 'spec'), replicas },
      }));
    for (const index of item.overrides) {
      const rule = this.#rules.overrides?.[index] ?? {};
      if (whyNotSelected(rule, target)) continue;
      const before = object;
      object = this.#derive(before, `override ${index}`, (from) => {
        const outcome = override(from, rule);
        if (typeof outcome !== 'string') return outcome;
        this.#fail({
          object: refOf(from),
          ...problemIn(this.#rules, ['overrides', index], `${outcome} (for the cluster ${target.name})`),
        });
        return from;
      });
      trace?.push({ rule: index, before, after: object, differences: diffObjects(before, object) });
    }
    for (const [index, rule] of (object === item.object ? [] : (this.#rules.ignore ?? [])).entries())
      if (selectsObject(rule, object, target.namespace))
        object = this.#derive(object, `ignore ${index}`, (from) => ignoring(from, rule));
    return object;
  }

  #derive(from: KubeObject, change: string, make: (from: KubeObject) => KubeObject): KubeObject {
    const byChange = getOrSet(this.#derived, from, () => new Map<string, KubeObject>());
    return getOrSet(byChange, change, () => {
      const [made, origin] = [make(from), originOf(from)];
      if (origin && made !== from) setOrigin(made, { ...origin, documentId: undefined });
      return made;
    });
  }

  #unusedRuleWarnings(): Problem[] {
    return (['placement', 'overrides'] as const).flatMap((list) =>
      (this.#rules[list] ?? []).flatMap((_, index) =>
        this.#used.has(`${list} ${index}`) ? [] : problemIn(this.#rules, [list, index], 'applies to no object'),
      ),
    );
  }

  #fail(problem: Problem): void {
    this.#problems.set(describeProblem(problem), problem);
  }
}

/** Clusters may keep the app in namespaces of different names, and its objects are the same objects in each. */
function localNamespace({ metadata }: KubeObject, appNamespace: string): string {
  const namespace = metadata.namespace ?? '';
  return namespace === appNamespace ? '' : namespace;
}

function referencesOf(object: KubeObject, appNamespace: string): string[] {
  return followersOf(object, localNamespace(object, appNamespace));
}

/** The keys of the objects that go wherever this workload goes. */
export function followersOf(workload: KubeObject, namespace: string): string[] {
  const template = podTemplateOf(workload);
  return template ? podReferences(own(template, 'spec'), namespace).filter((key) => FOLLOWING.test(key)) : [];
}
