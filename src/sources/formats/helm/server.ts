// Stands in for the API server while Helm renders. Helm gets trueup's identity but not its credentials, can only read,
// and sees the kinds that the run is about to add. Its lookups are recorded.

import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { getOrSet, groupBy } from '../../../base/collections.ts';
import { messageOf } from '../../../base/errors.ts';
import { ApiError } from '../../../kube/api-error.ts';
import type { Client } from '../../../kube/client.ts';
import type { Resource } from '../../../kube/resource.ts';
import { stringifyJson } from '../../../objects/data/json.ts';
import { listAt, stringAt, type JsonObject } from '../../../objects/data/values.ts';
import { joinApiVersion } from '../../../objects/identity.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { lookUp, type ChartView, type LookupRequest } from './lookups.ts';

const PATH = /^\/(?:api\/(v1)|apis\/([\w.-]+\/[\w-]+))(?:(?:\/namespaces\/([^/]+))?\/([\w.-]+)(?:\/([^/]+))?)?$/;

export class ChartServer {
  /** The kinds that are added to the cluster's own. */
  promised: readonly Resource[] = [];
  /** By path. Each is read once, so that several renders see one state. */
  readonly lookups = new Map<string, { request: LookupRequest; answer: Promise<KubeObject[]> }>();
  /** The first failure that was no answer of the API server, such as a lost connection. */
  failure: unknown;
  readonly #client: Client;
  readonly #view: ChartView;
  readonly #documents = new Map<string, Promise<JsonObject>>();
  /** Other users of the machine can reach the port, but cannot know this. */
  readonly #prefix = `/${randomBytes(16).toString('hex')}`;
  readonly #server = createServer((request, response) => {
    const send = (status: number, body: unknown): void =>
      void response.writeHead(status, { 'content-type': 'application/json' }).end(stringifyJson(body));
    this.#answer(request).then(
      (body) => send(200, body),
      (error: unknown) => {
        if (!(error instanceof ApiError)) this.failure ??= error;
        const { status: code = 502, reason = '' } = error instanceof ApiError ? error : {};
        send(code, { apiVersion: 'v1', kind: 'Status', status: 'Failure', code, reason, message: messageOf(error) });
      },
    );
  });

  constructor(client: Client, view: ChartView) {
    this.#view = view;
    this.#client = client;
  }

  /** Returns the address. */
  async listen(): Promise<string> {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}${this.#prefix}`;
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }

  async #answer({ method, url = '' }: IncomingMessage): Promise<unknown> {
    const [whole = ''] = url.split('?');
    if (method !== 'GET' || !whole.startsWith(`${this.#prefix}/`)) throw notFound();
    const path = whole.slice(this.#prefix.length);
    if (path === '/version' || path === '/api') return this.#describe(path);
    if (path === '/apis') return this.#groups();
    const [, core, grouped, ...rest] = PATH.exec(path) ?? [];
    const apiVersion = core ?? grouped;
    if (!apiVersion || /(^|\/)\.\.?(\/|$)/.test(path)) throw notFound();
    const resources = await this.#resources(apiVersion);
    const [namespace, plural, name] = rest.map((part) => part && decodeURIComponent(part));
    if (!plural) return { apiVersion: 'v1', kind: 'APIResourceList', groupVersion: apiVersion, resources };

    const kind = stringAt(
      resources.find((one) => stringAt(one, 'name') === plural),
      'kind',
    );
    if (!kind || `${namespace}${name}`.includes('/')) throw notFound();
    const request = { apiVersion, kind, plural, namespace, name };
    const { answer } = getOrSet(this.lookups, path, () => ({ request, answer: lookUp(this.#client, request) }));
    const items = (await answer).flatMap(this.#view);
    if (name === undefined) return { apiVersion, kind: `${kind}List`, metadata: {}, items };
    return items[0] ?? Promise.reject(notFound());
  }

  #describe(path: string): Promise<JsonObject> {
    return getOrSet(this.#documents, path, () => this.#client.describe(path));
  }

  async #groups(): Promise<unknown> {
    const groups = new Map(listAt(await this.#describe('/apis'), 'groups').map((one) => [stringAt(one, 'name'), one]));
    for (const [name, promised] of groupBy(
      this.promised.filter(({ group }) => group),
      ({ group }) => group,
    )) {
      const added = promised.map((one) => ({ groupVersion: joinApiVersion(one), version: one.version }));
      const all = [...listAt(groups.get(name), 'versions'), ...added];
      const versions = [...new Map(all.map((one) => [stringAt(one, 'version'), one])).values()];
      groups.set(name, { name, versions, preferredVersion: versions[0] });
    }
    return { apiVersion: 'v1', kind: 'APIGroupList', groups: [...groups.values()] };
  }

  async #resources(apiVersion: string): Promise<unknown[]> {
    const promised = this.promised.filter((one) => joinApiVersion(one) === apiVersion);
    const document = await this.#describe(apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`).catch(
      (error: unknown) => (promised.length > 0 && error instanceof ApiError ? {} : Promise.reject(error)),
    );
    const served = listAt(document, 'resources');
    const added = promised.filter(({ kind }) => !served.some((one) => stringAt(one, 'kind') === kind));
    return [
      ...served,
      ...added.map(({ plural, kind, namespaced, verbs }) => ({ name: plural, kind, namespaced, verbs })),
    ];
  }
}

function notFound(): ApiError {
  return new ApiError(404, { reason: 'NotFound', message: 'not found' });
}
