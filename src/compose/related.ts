// Related objects: those that a parent's customize hook asks for. Hooks read them, and a change to one brings a sync.

import { byText, getOrSet } from '../base/collections.ts';
import { TrueupError } from '../base/errors.ts';
import { contentVersionOf } from '../engine/index.ts';
import type { Client } from '../kube/client.ts';
import type { InformerCache } from '../kube/informer-cache.ts';
import type { ResolveKind } from '../kube/kind-resolver.ts';
import { NAMESPACES, type Resource } from '../kube/resource.ts';
import { isNewVersion, type InformerOptions } from '../kube/shared-informer.ts';
import { equal } from '../objects/data/values.ts';
import { matches, type LabelSelector } from '../objects/selectors.ts';
import type { KubeObject } from '../objects/types.ts';
import type { Runtime } from '../runtime/index.ts';
import type { CustomizeHook, ObjectGroup, RelatedRule, ResolvedRule } from './definition.ts';
import { typeKeyOf } from './hooks/request.ts';
import { parseCustomizeResponse } from './hooks/response.ts';
import { listInNamespace, syncedInformer } from './informers.ts';

type Rule = ResolvedRule<RelatedRule>;

/** As in Metacontroller, a webhook's rules hold this long, unless the parent's generation changes. */
const RULES_TTL = 20 * 60_000;
/** The topic of the parents that have a `namespaceSelector`. */
const NAMESPACE_LABELS = 'namespace labels';

export async function callCustomizeHook(
  hook: CustomizeHook,
  parent: KubeObject,
  resolve: ResolveKind,
  signal: AbortSignal,
): Promise<Rule[]> {
  const bound = hook.isNamespaceBound ? parent.metadata.namespace : undefined;
  const rules = parseCustomizeResponse(await hook.call({ parent }, signal), hook.isStrict);
  const resolveRule = async (rule: RelatedRule): Promise<Rule> => {
    const resource = await resolve(rule);
    if (rule.namespaceSelector && !resource.namespaced)
      throw new TrueupError({
        code: 'InvalidHookResponse',
        message: `${resource.kind} is cluster-scoped, so a namespaceSelector cannot select it`,
      });
    if (bound && (rule.namespaceSelector || (rule.namespace ?? bound) !== bound))
      throw new TrueupError({
        code: 'InvalidHookResponse',
        message: `a v1 customize hook cannot ask for ${resource.plural} outside its parent's namespace`,
        hint: "set the hook's version to v2",
      });
    return { ...rule, resource, namespace: resource.namespaced ? (rule.namespace ?? bound) : undefined };
  };
  return Promise.all(rules.map(resolveRule));
}

export function matchesRelatedRule(
  rule: Rule,
  { metadata }: KubeObject,
  getNamespace: (name: string) => KubeObject | undefined,
): boolean {
  const { names, namespace = metadata.namespace, labelSelector, namespaceSelector } = rule;
  return (
    namespace === metadata.namespace &&
    (names?.includes(metadata.name) ?? true) &&
    matches(labelSelector, metadata.labels) &&
    (!namespaceSelector || isSelected(namespaceSelector, getNamespace(metadata.namespace ?? '')))
  );
}

interface RelatedObjectsOptions {
  readonly hook: CustomizeHook;
  readonly runtime: Runtime;
  readonly client: Client;
  readonly signal: AbortSignal;
  readonly informerOptions: InformerOptions;
  readonly resolve: ResolveKind;
  /** Called with the key of each parent whose related objects have changed. */
  readonly enqueue: (parentKey: string) => void;
}

/** The related objects of one controller's parents. A kind is watched from the first time that a parent asks for it. */
export class RelatedObjects {
  readonly #options: RelatedObjectsOptions;
  readonly #cache: InformerCache;
  readonly #rulesByParent = new Map<string, { version: string; expires: number; rules: readonly Rule[] }>();
  /** The keys of parents by topic, so that a change is not matched against the rules of every parent. */
  readonly #subscribers = new Map<string, Set<string>>();

  constructor(options: RelatedObjectsOptions) {
    this.#options = options;
    this.#cache = options.runtime.informerCache(options.client, {
      onChange: (object, old, { resource }) => isNewVersion(object, old) && this.#onChange(resource, object, old),
    });
  }

  /** Throws if a kind cannot be read, since a hook would take an empty group for the truth and drop children. */
  async of(key: string, parent: KubeObject): Promise<ObjectGroup[]> {
    const { informerOptions } = this.#options;
    const rules = await this.#rulesOf(key, parent);
    if (rules.some(({ namespaceSelector }) => namespaceSelector))
      await syncedInformer(this.#cache, NAMESPACES, informerOptions);
    const groups = rules.map(async (rule): Promise<ObjectGroup> => {
      const { resource, names, namespace } = rule;
      const informer = await syncedInformer(this.#cache, resource, informerOptions);
      const candidates =
        names && (namespace || !resource.namespaced)
          ? names.flatMap((name) => informer.get({ namespace, name }) ?? [])
          : listInNamespace(informer, namespace);
      const objects = candidates.filter((object) => this.#matches(rule, object));
      return { resource, objects: objects.sort(byText(({ metadata }) => `${metadata.namespace}/${metadata.name}`)) };
    });
    return Promise.all(groups);
  }

  forget(key: string): void {
    for (const topic of this.#rulesByParent.get(key)?.rules.flatMap(topicsOf) ?? []) {
      const parents = this.#subscribers.get(topic);
      if (parents?.delete(key) && parents.size === 0) this.#subscribers.delete(topic);
    }
    this.#rulesByParent.delete(key);
  }

  async #rulesOf(key: string, parent: KubeObject): Promise<readonly Rule[]> {
    const { hook, resolve, signal, client } = this.#options;
    const { uid, generation } = parent.metadata;
    const version = generation ? `${uid} ${generation}` : contentVersionOf(parent.metadata);
    const cached = this.#rulesByParent.get(key);
    if (hook.isCached && cached?.version === version && cached.expires > client.clock.now()) return cached.rules;
    const rules = await callCustomizeHook(hook, parent, resolve, signal);
    this.forget(key);
    this.#rulesByParent.set(key, { version, expires: client.clock.now() + RULES_TTL, rules });
    for (const topic of rules.flatMap(topicsOf)) getOrSet(this.#subscribers, topic, () => new Set()).add(key);
    return rules;
  }

  #onChange(resource: Resource, object: KubeObject | undefined, old: KubeObject | undefined): void {
    const type = typeKeyOf(resource);
    const states = [object, old].filter((state) => state !== undefined);
    const { namespace = '', name = '' } = states[0]?.metadata ?? {};
    const selectsObject = (rule: Rule): boolean =>
      typeKeyOf(rule.resource) === type && states.some((state) => this.#matches(rule, state));
    for (const topic of new Set(['/', `${namespace}/`, `/${name}`, `${namespace}/${name}`]))
      this.#enqueueSubscribers(`${type}/${topic}`, selectsObject);
    if (type === typeKeyOf(NAMESPACES) && !equal(object?.metadata.labels, old?.metadata.labels))
      this.#enqueueSubscribers(
        NAMESPACE_LABELS,
        ({ namespaceSelector }) => isSelected(namespaceSelector, object) !== isSelected(namespaceSelector, old),
      );
  }

  #enqueueSubscribers(topic: string, isAffected: (rule: Rule) => boolean): void {
    for (const parent of this.#subscribers.get(topic) ?? [])
      if (this.#rulesByParent.get(parent)?.rules.some(isAffected)) this.#options.enqueue(parent);
  }

  #matches(rule: Rule, object: KubeObject): boolean {
    return matchesRelatedRule(rule, object, (name) => this.#cache.get(NAMESPACES, { name }));
  }
}

function isSelected(selector: LabelSelector | undefined, namespace: KubeObject | undefined): boolean {
  return selector !== undefined && namespace !== undefined && matches(selector, namespace.metadata.labels);
}

/** A topic is `type/namespace/name`, where an empty namespace or name stands for any. */
function topicsOf({ resource, namespace = '', names = [''], namespaceSelector }: Rule): string[] {
  return [
    ...names.map((name) => `${typeKeyOf(resource)}/${namespace}/${name}`),
    ...(namespaceSelector ? [NAMESPACE_LABELS] : []),
  ];
}
