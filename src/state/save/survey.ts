// Kubernetes cannot be asked what an object owns, so the custom kinds are listed, as metadata, to see which have owners.

import { getOrSet } from '../../base/collections.ts';
import { ApiError, ConnectionError, StallError } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import type { Resource } from '../../kube/resource.ts';
import { isBuiltInGroup, kindKey, kindKeyOf } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import { recreates, type RuleResolver, type StateRule } from '../policy/rules.ts';

/** A kind that is down, as behind a broken conversion webhook, must not hold up every save for long. */
const RETRY_TIMEOUT = 5000;

const withOnlyOwners = ({ apiVersion, kind, metadata: { name, ownerReferences } }: KubeObject): KubeObject => ({
  apiVersion,
  kind,
  metadata: { name, ownerReferences },
});

/** Which custom kinds each kind owns. A kind that has been found is never forgotten. */
export class OwnershipSurvey {
  /** By kind: why the last survey could not list it. */
  unlisted = new Map<string, ApiError | StallError>();
  readonly #client: Client;
  readonly #byOwnerKind = new Map<string, Set<string>>();
  #isTaken = false;

  constructor(client: Client) {
    this.#client = client;
  }

  /** The custom kinds in which to look for the dependents of the rule's objects. `scope` is empty for the cluster. */
  async ownedKinds(rule: StateRule, rules: RuleResolver, scope: string): Promise<Resource[]> {
    if (rule.policy.recreated?.includes('*')) return [];
    if (!this.#isTaken) await this.#take(rules, scope);
    const found = [...(this.#byOwnerKind.get(rule.policy.kind) ?? [])].flatMap((kind) => rules.resourceOf(kind) ?? []);
    return [...new Set([...rules.givenKinds, ...found])].filter(
      (kind) =>
        !isBuiltInGroup(kind.group) && (kind.namespaced || rule.policy.isClusterScoped) && !recreates(rule, kind),
    );
  }

  /** Looks again, unless no rule has needed a survey. Returns whether it has found anything new. */
  async repeat(rules: RuleResolver, scope: string): Promise<boolean> {
    return this.#isTaken && this.#take(rules, scope);
  }

  async #take(rules: RuleResolver, scope: string): Promise<boolean> {
    const given = new Set(rules.givenKinds);
    const kinds = rules.discovery
      .deletableKinds()
      .filter((kind) => !isBuiltInGroup(kind.group) && (kind.namespaced || !scope) && !given.has(kind));
    const unlisted: typeof this.unlisted = new Map();
    let hasGrown = false;
    const lists = kinds.map(async (resource) => {
      const kind = kindKey(resource);
      try {
        const { items } = await this.#list(resource, scope);
        for (const owner of items.flatMap(({ metadata }) => metadata.ownerReferences ?? [])) {
          const owned = getOrSet(this.#byOwnerKind, kindKeyOf(owner), () => new Set());
          hasGrown ||= !owned.has(kind);
          owned.add(kind);
        }
      } catch (error) {
        if (error instanceof StallError) unlisted.set(kind, error);
        else if (!(error instanceof ApiError) || error.status === 401) throw error;
        // 404: the kind has just been removed, and its objects with it.
        else if (error.status !== 404) unlisted.set(kind, error);
      }
    });
    await Promise.all(lists);
    [this.unlisted, this.#isTaken] = [unlisted, true];
    return hasGrown;
  }

  async #list(resource: Resource, namespace: string): ReturnType<Client['list']> {
    const options = { namespace, metadataOnly: true, transform: withOnlyOwners };
    try {
      return await this.#client.with({ retryTimeout: RETRY_TIMEOUT }).list(resource, options);
    } catch (error) {
      // A lost connection says nothing of the kind, and gets the usual time.
      if (!(error instanceof ConnectionError) || error instanceof StallError) throw error;
      return this.#client.list(resource, options);
    }
  }
}
