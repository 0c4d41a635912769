// The order of the Apps: Flux's `dependsOn`, and what follows from one object declaring another. Pure.

import { keyFor, kindKey, kindKeyOf, objectKey, refKey } from '../../../objects/identity.ts';
import type { Draft } from '../draft.ts';
import { isOnlyAParent } from './nesting.ts';
import type { KustomizationContents } from './contents.ts';
import { isFluxKind } from './kinds.ts';
import { targetOf } from './sources.ts';

/** Kinds that are ready as soon as they exist. */
const NEVER_WAITS =
  /^(Namespace|ConfigMap|Secret|ServiceAccount|ResourceQuota|LimitRange)$|\.rbac\.|^(NetworkPolicy|PriorityClass|StorageClass|CustomResourceDefinition)\./;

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
    const isReadyAtOnce = refs.every((ref) => isFluxKind(ref) || NEVER_WAITS.test(kindKey(ref)));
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
