import { getOrSet, groupBy } from '../../base/collections.ts';
import { ApiError, hasStatus } from '../../kube/api-error.ts';
import type { Client, NamespacedName } from '../../kube/client.ts';
import type { Discovery } from '../../kube/discovery.ts';
import type { Resource } from '../../kube/resource.ts';
import { keyFor, kindKey, parseKindKey } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { App } from '../model/app.ts';
import type { LiveObject } from '../model/live-object.ts';
import type { Scope } from '../model/scope.ts';
import { kindsWithHiddenObjects, type HiddenKind } from './hidden-kinds.ts';

/** A kind that could not be listed: in one namespace, or in any if `namespace` is empty. */
export interface ListFailure extends HiddenKind {
  readonly namespace: string;
}

/** An aggregated API can fail while discovery still calls it healthy. That must not hold up the rest for long. */
const LIST_RETRY_TIMEOUT = 10_000;

/** Finds the objects with an app's label, with one request for each kind where the user's rights allow. */
export class LabelSearch {
  readonly found = new Map<string, LiveObject>();
  readonly failures: ListFailure[] = [];
  /** Lets the server answer from its cache. */
  mayBeStale = false;
  readonly #client: Client;
  readonly #discovery: Discovery;
  readonly #selector: string;
  readonly #needsBody: ((resource: Resource) => boolean) | undefined;
  /** The kinds that the server does not serve. */
  readonly #unserved = new Set<string>();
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
            this.noteFailure({ kind, namespace: '', reason: 'its API is unavailable' });
          else this.#unserved.add(kind);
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
      try {
        const metadataOnly = !this.#needsBody?.(resource);
        const options = { namespace, labelSelector: this.#selector, metadataOnly, mayBeStale: this.mayBeStale };
        const { items } = await this.#clientFor(resource).list(resource, options);
        for (const object of items) {
          const key = keyFor(kind, object.metadata.namespace ?? '', object.metadata.name);
          this.found.set(key, { key, resource, object });
        }
      } catch (error) {
        if (!(error instanceof ApiError) || error.status === 401) throw error;
        if (hasStatus(error, 403) && !isLastResort) return false;
        if (error.status === 404) this.#unserved.add(kind);
        else this.noteFailure({ kind, namespace, reason: error.message });
      }
      return true;
    });
  }

  #clientFor({ group }: Resource): Client {
    return group.includes('.') ? this.#client.with({ retryTimeout: LIST_RETRY_TIMEOUT }) : this.#client;
  }

  /** Adds a failure for each of these kinds that is not served, but may still have objects. */
  async explainUnserved(kinds: readonly string[]): Promise<void> {
    const unserved = kinds.filter((kind) => this.#unserved.has(kind));
    for (const hidden of await kindsWithHiddenObjects(this.#client, unserved))
      this.noteFailure({ ...hidden, namespace: '' });
  }

  /**
   * Reads objects that the search has found again, whole and in this version, with one request where the user's rights
   * allow. It leaves out those that are gone or cannot be read.
   */
  async readWhole(resource: Resource, names: readonly NamespacedName[]): Promise<KubeObject[]> {
    const client = this.#clientFor(resource);
    const read = async (namespace: string, wanted: readonly NamespacedName[]): Promise<KubeObject[]> => {
      const [only, another] = wanted;
      try {
        if (only && !another) return [(await client.get(resource, only)) ?? []].flat();
        // The answer is no larger than the app's own objects of the kind, which a plan holds in memory anyway.
        return (await client.list(resource, { namespace, labelSelector: this.#selector, pageSize: Infinity })).items;
      } catch (error) {
        if (!(error instanceof ApiError) || error.status === 401) throw error;
        return [];
      }
    };
    const byNamespace = groupBy(names, ({ namespace = '' }) => namespace);
    if (byNamespace.size > 1 && (await this.#requests.get(`${kindKey(resource)}/`))) return read('', names);
    return (await Promise.all([...byNamespace].map(([namespace, wanted]) => read(namespace, wanted)))).flat();
  }

  noteFailure(failure: ListFailure): void {
    if (!this.failures.some(({ kind, namespace }) => failure.kind === kind && failure.namespace === namespace))
      this.failures.push(failure);
  }

  failureAt(kind: string, namespace: string): ListFailure | undefined {
    return this.failures.find(
      (failure) => failure.kind === kind && (failure.namespace === '' || failure.namespace === namespace),
    );
  }
}
