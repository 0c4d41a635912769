// The order of the Apps: Flux's `dependsOn`, and what follows from one object declaring another. Pure.

import { sortedUnique } from '../../../base/collections.ts';
import { isBuiltInGroup, keyFor, kindKey, kindKeyOf, objectKey, refKey } from '../../../objects/identity.ts';
import { hasReadiness } from '../../../objects/readiness/readiness.ts';
import type { ObjectRef } from '../../../objects/types.ts';
import type { Draft } from '../draft.ts';
import type { KustomizationContents } from './contents.ts';
import { isFluxKind, KUSTOMIZATION } from './kinds.ts';
import { isOnlyAParent } from './nesting.ts';
import { targetOf } from './sources.ts';

/** These are ready within moments, whatever else is. */
const SOON_READY = /^(Namespace|CustomResourceDefinition)$/;

const mayStayUnready = (ref: ObjectRef): boolean => !isFluxKind(ref) && hasReadiness(ref) && !SOON_READY.test(ref.kind);

type Dependency = Draft['dependsOn'][number];

export class FluxGraph {
  readonly #drafts: ReadonlyMap<string, Draft>;
  readonly #contents: ReadonlyMap<string, KustomizationContents>;
  readonly #parents = new Map<Draft, Draft>();

  constructor(drafts: readonly Draft[], contents: ReadonlyMap<string, KustomizationContents>) {
    this.#drafts = new Map(drafts.map((draft) => [objectKey(draft.original), draft]));
    this.#contents = contents;
    for (const draft of drafts) for (const child of this.#childrenOf(draft)) this.#parents.set(child, draft);
  }

  parentOf(draft: Draft): Draft | undefined {
    return this.#parents.get(draft);
  }

  /** `seen` ends a cycle, which the server then names. */
  dependenciesOf(draft: Draft, seen = new Set<Draft>()): Dependency[] {
    if (seen.size === seen.add(draft).size) return [];
    const named = draft.root
      .at('spec.dependsOn')
      .items()
      .flatMap((entry): Dependency[] => {
        const { namespace, name } = targetOf(entry);
        const other = this.#drafts.get(keyFor(kindKeyOf(draft.original), namespace, name));
        return other ? this.#readyWith(other, seen) : [{ namespace, name }];
      });
    const parent = this.parentOf(draft);
    if (!parent) return named;
    // In Flux, an object starts once its parent has been applied. A workload there may not be ready without it.
    const { refs = [] } = this.#contentsOf(parent);
    const isReadyAtOnce = !refs.some(mayStayUnready);
    return [...(isReadyAtOnce && !parent.omitted ? [parent] : this.dependenciesOf(parent, seen)), ...named];
  }

  /** A Kustomization's `healthChecks` that name none of its own objects. */
  checkHealthChecks(draft: Draft): void {
    const { refs } = this.#contentsOf(draft);
    for (const check of draft.root.at('spec.healthChecks').items()) {
      const { kind, name } = targetOf(check);
      const isOwn = refs?.some((ref) => ref.kind === kind && ref.name === name);
      if (!isOwn && !draft.spec.wait)
        check.drop('an App is ready when all its own objects are, and waits for no others');
    }
  }

  /**
   * Without `wait`, Flux calls a Kustomization ready once it is applied, but for its `healthChecks`. A custom resource
   * there may never become ready, or only through a dependant, so the App does not wait for it either.
   */
  relaxReadiness(draft: Draft): void {
    const { spec, root, original } = draft;
    if (spec.wait || kindKeyOf(original) !== KUSTOMIZATION) return;
    const checked = root
      .at('spec.healthChecks')
      .items()
      .map((check) => targetOf(check).kind);
    const { refs } = this.#contentsOf(draft);
    const unchecked = refs?.filter((ref) => mayStayUnready(ref) && !checked.includes(ref.kind));
    const kinds = sortedUnique(unchecked?.filter(({ group }) => !isBuiltInGroup(group)).map(kindKey) ?? []);
    const others = spec.readiness?.filter(({ kind }) => !kinds.includes(kind)) ?? [];
    spec.readiness = [...others, ...kinds.map((kind) => ({ kind, ready: 'true' }))];
    if (kinds.length > 0)
      root
        .at('spec.wait')
        .remark('is off, so rules of readiness keep dependants from waiting for its custom resources');
    if (unchecked?.some(({ group }) => isBuiltInGroup(group)) ?? true)
      root.at('spec.wait').remark('is off, but dependants wait until the App is ready');
  }

  /** The Apps that are all ready when Flux would call the object ready. */
  #readyWith(draft: Draft, seen: Set<Draft>, path: readonly Draft[] = []): Dependency[] {
    const checks = draft.root.at('spec.healthChecks').items().map(targetOf);
    const isAwaited = ({ original: { kind, metadata } }: Draft): boolean =>
      Boolean(draft.spec.wait) || checks.some((check) => check.kind === kind && check.name === metadata.name);
    const children = this.#childrenOf(draft).filter((child) => isAwaited(child) && !path.includes(child));
    const own = isOnlyAParent(this.#contentsOf(draft)) ? this.dependenciesOf(draft, seen) : [draft];
    return [...own, ...children.flatMap((child) => this.#readyWith(child, seen, [...path, draft]))];
  }

  #contentsOf({ original }: Draft): KustomizationContents {
    return this.#contents.get(objectKey(original)) ?? { refs: undefined };
  }

  /** The Kustomization that bootstraps Flux declares itself. */
  #childrenOf(draft: Draft): Draft[] {
    const { refs = [] } = this.#contentsOf(draft);
    return refs.flatMap((ref) => this.#drafts.get(refKey(ref)) ?? []).filter((child) => child !== draft);
  }
}
