// The objects that a parent's customize hook asks for, and the parents that a change to one of them concerns.

import { byText, getOrSet } from '../base/collections.ts';
import { messageOf, TrueupError } from '../base/errors.ts';
import { contentVersionOf } from '../engine/model/live-object.ts';
import type { ResolveKind } from '../kube/kind-resolver.ts';
import { NAMESPACES, type Resource } from '../kube/resource.ts';
import { equal } from '../objects/data/values.ts';
import { joinApiVersion } from '../objects/identity.ts';
import { matches } from '../objects/selectors.ts';
import type { KubeObject } from '../objects/types.ts';
import type { Caches, Collection } from './caches.ts';
import type { CustomizeHook, ObjectGroup, RelatedRule, ResolvedRule } from './definition.ts';
import { parseCustomizeResponse } from './hooks/response.ts';

type Rule = ResolvedRule<RelatedRule>;

const CACHED_FOR = 20 * 60_000;
const NAMESPACE_LABELS = 'the labels of namespaces';

export async function callCustomizeHook(
  hook: CustomizeHook,
  parent: KubeObject,
  resolve: ResolveKind,
  signal: AbortSignal,
): Promise<Rule[]> {
  const home = hook.isNamespaceBound ? parent.metadata.namespace : undefined;
  const rules = parseCustomizeResponse(await hook.call({ parent }, signal), hook.isStrict).map(
    async (rule): Promise<Rule> => {
      const resource = await resolve(rule);
      if (rule.namespaceSelector && !resource.namespaced)
        throw new TrueupError(`${resource.kind} is cluster-scoped, so it cannot be asked for by a namespaceSelector`);
      if (home && (rule.namespaceSelector || (rule.namespace ?? home) !== home))
        throw new TrueupError({
          message: `a v1 customize hook cannot ask for ${resource.plural} outside its parent's namespace`,
          hint: 'set its version to v2',
        });
      return { ...rule, resource, namespace: resource.namespaced ? (rule.namespace ?? home) : undefined };
    },
  );
  return Promise.all(rules);
}

export function matchesRelatedRule(
  rule: Rule,
  { metadata }: KubeObject,
  namespaceNamed: (name: string) => KubeObject | undefined,
): boolean {
  const { names, namespace = metadata.namespace, labelSelector, namespaceSelector } = rule;
  if (
    namespace !== metadata.namespace ||
    !(names?.includes(metadata.name) ?? true) ||
    !matches(labelSelector, metadata.labels)
  )
    return false;
  const home = namespaceSelector && namespaceNamed(metadata.namespace ?? '');
  return !namespaceSelector || (home !== undefined && matches(namespaceSelector, home.metadata.labels));
}

export interface RelatedOptions {
  readonly hook: CustomizeHook;
  readonly caches: Caches;
  readonly resolve: ResolveKind;
  readonly signal: AbortSignal;
  readonly now: () => number;
  readonly onChange: (parent: string) => void;
}

export class RelatedObjects {
  readonly #options: RelatedOptions;
  readonly #asked = new Map<string, { version: string; expires: number; rules: readonly Rule[] }>();
  /** Parents by what they may be interested in: see `interestsOf`. */
  readonly #interested = new Map<string, Set<string>>();
  readonly #collections = new Map<string, Promise<Collection>>();

  constructor(options: RelatedOptions) {
    this.#options = options;
  }

  async of(key: string, parent: KubeObject): Promise<ObjectGroup[]> {
    const rules = await this.#rulesOf(key, parent);
    if (rules.some(({ namespaceSelector }) => namespaceSelector)) await this.#open(NAMESPACES);
    const collections = await Promise.all(rules.map(({ resource }) => this.#open(resource)));
    return rules.map((rule, index) => {
      const { resource, names, namespace } = rule;
      const collection = collections[index] as Collection;
      const { error, isServed } = collection.informer;
      // An empty answer would be taken for the truth, and children deleted over it.
      if (!isServed) throw new TrueupError(`${resource.kind} is no longer served: ${messageOf(error)}`);
      const candidates =
        names && (namespace || !resource.namespaced)
          ? names.flatMap((name) => collection.informer.get({ namespace, name }) ?? [])
          : collection.in(namespace);
      const objects = candidates.filter((object) => this.#isSelected(rule, object));
      return { resource, objects: objects.sort(byText(({ metadata }) => `${metadata.namespace}/${metadata.name}`)) };
    });
  }

  forget(key: string): void {
    for (const interest of this.#asked.get(key)?.rules.flatMap(interestsOf) ?? []) {
      const parents = this.#interested.get(interest);
      if (parents?.delete(key) && parents.size === 0) this.#interested.delete(interest);
    }
    this.#asked.delete(key);
  }

  async #rulesOf(key: string, parent: KubeObject): Promise<readonly Rule[]> {
    const { hook, resolve, signal, now } = this.#options;
    const { uid, generation } = parent.metadata;
    const version = generation ? `${uid} ${generation}` : contentVersionOf(parent.metadata);
    const known = this.#asked.get(key);
    if (hook.isCached && known?.version === version && known.expires > now()) return known.rules;
    const rules = await callCustomizeHook(hook, parent, resolve, signal);
    this.forget(key);
    this.#asked.set(key, { version, expires: now() + CACHED_FOR, rules });
    for (const interest of rules.flatMap(interestsOf)) getOrSet(this.#interested, interest, () => new Set()).add(key);
    return rules;
  }

  #open(resource: Resource): Promise<Collection> {
    const { caches, signal } = this.#options;
    const type = typeOf(resource);
    return getOrSet(this.#collections, type, () =>
      caches
        .open(resource, (now, before) => this.#changed(type, now, before), signal)
        .catch((error: unknown) => {
          this.#collections.delete(type);
          throw error;
        }),
    );
  }

  #changed(type: string, now: KubeObject | undefined, before: KubeObject | undefined): void {
    const { onChange } = this.#options;
    const states = [now, before].filter((state) => state !== undefined);
    const { namespace = '', name = '' } = states[0]?.metadata ?? {};
    for (const interest of new Set([
      `${type}//`,
      `${type}/${namespace}/`,
      `${type}//${name}`,
      `${type}/${namespace}/${name}`,
    ])) {
      for (const parent of this.#interested.get(interest) ?? []) {
        const rules = this.#asked.get(parent)?.rules.filter(({ resource }) => typeOf(resource) === type);
        if (rules?.some((rule) => states.some((state) => this.#isSelected(rule, state)))) onChange(parent);
      }
    }
    if (type !== typeOf(NAMESPACES) || equal(now?.metadata.labels, before?.metadata.labels)) return;
    const isTurned = ({ namespaceSelector: selector }: Rule): boolean =>
      selector !== undefined &&
      Boolean(now && matches(selector, now.metadata.labels)) !==
        Boolean(before && matches(selector, before.metadata.labels));
    for (const parent of this.#interested.get(NAMESPACE_LABELS) ?? [])
      if (this.#asked.get(parent)?.rules.some(isTurned)) onChange(parent);
  }

  #isSelected(rule: Rule, object: KubeObject): boolean {
    return matchesRelatedRule(rule, object, (name) => this.#options.caches.get(NAMESPACES, { name }));
  }
}

function typeOf(resource: Resource): string {
  return `${resource.kind}.${joinApiVersion(resource)}`;
}

/** A type, a namespace and a name, of which the last two may be empty for any. */
function interestsOf({ resource, namespace = '', names = [''], namespaceSelector }: Rule): string[] {
  return [
    ...names.map((name) => `${typeOf(resource)}/${namespace}/${name}`),
    ...(namespaceSelector ? [NAMESPACE_LABELS] : []),
  ];
}
