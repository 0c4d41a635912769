import { getOrSet } from '../../base/collections.ts';
import { ApiError, hasStatus } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import type { Discovery } from '../../kube/discovery.ts';
import type { Resource } from '../../kube/resource.ts';
import { keyFor, kindKey, parseKindKey } from '../../objects/identity.ts';
import type { App } from '../model/app.ts';
import type { LiveObject } from '../model/live-object.ts';
import type { Scope } from '../model/scope.ts';

/** A kind that could not be listed: in one namespace, or in any if `namespace` is empty. */
export interface ListFailure {
  readonly kind: string;
  readonly namespace: string;
  readonly reason: string;
}

/** An aggregated API can fail while discovery still calls it healthy. That must not hold up the rest for long. */
const LIST_RETRY_TIMEOUT = 10_000;

/** Finds the objects with an app's label, with one request for each kind where the user's rights allow. */
export class LabelSearch {
  readonly found = new Map<string, LiveObject>();
  readonly failures: ListFailure[] = [];
  readonly #client: Client;
  readonly #discovery: Discovery;
  readonly #selector: string;
  readonly #needsBody: ((resource: Resource) => boolean) | undefined;
  /** By kind and namespace. Each resolves to false if the list was forbidden. */
  readonly #requests = new Map<string, Promise<boolean>>();

  constructor(client: Client, discovery: Discovery, app: App, needsBody?: (resource: Resource) => boolean) {
    this.#client = client;
    this.#discovery = discovery;
    this.#selector = app.selector;
    this.#needsBody = needsBody;
  }

  /** Searches whatever part of the scope has not been searched yet. */
  async cover({ kinds, namespaces }: Scope, everywhere = false): Promise<void> {
    await Promise.all(
      kinds.map(async (kind) => {
        const resource = this.#discovery.versionsOf(kind).find(({ verbs }) => verbs.includes('list'));
        if (!resource) {
          if (this.#discovery.isUnavailable(parseKindKey(kind).group))
            this.#noteFailure(kind, '', 'its API is unavailable');
        } else if (!resource.namespaced) {
          await this.#list(resource, '', true);
        } else if (!((everywhere || namespaces.length > 1) && (await this.#list(resource, '', false)))) {
          await Promise.all(namespaces.map((namespace) => this.#list(resource, namespace, true)));
        }
      }),
    );
  }

  #list(resource: Resource, namespace: string, isLastResort: boolean): Promise<boolean> {
    const kind = kindKey(resource);
    return getOrSet(this.#requests, `${kind}/${namespace}`, async () => {
      const client = resource.group.includes('.')
        ? this.#client.with({ retryTimeout: LIST_RETRY_TIMEOUT })
        : this.#client;
      try {
        const options = { namespace, labelSelector: this.#selector, metadataOnly: !this.#needsBody?.(resource) };
        const { items } = await client.list(resource, options);
        for (const object of items) {
          const key = keyFor(kind, object.metadata.namespace ?? '', object.metadata.name);
          this.found.set(key, { key, resource, object });
        }
      } catch (error) {
        if (!(error instanceof ApiError) || error.status === 401) throw error;
        if (hasStatus(error, 403) && !isLastResort) return false;
        // 404: the kind has just been removed, and its objects with it.
        if (error.status !== 404) this.#noteFailure(kind, namespace, error.message);
      }
      return true;
    });
  }

  #noteFailure(kind: string, namespace: string, reason: string): void {
    if (!this.failures.some((failure) => failure.kind === kind && failure.namespace === namespace))
      this.failures.push({ kind, namespace, reason });
  }

  failureAt(kind: string, namespace: string): ListFailure | undefined {
    return this.failures.find(
      (failure) => failure.kind === kind && (failure.namespace === '' || failure.namespace === namespace),
    );
  }
}
