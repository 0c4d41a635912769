// A client for a process that has no credentials. It asks another, which reads for it, and does nothing else.

import { systemClock } from '../base/clock.ts';
import { attempt, problemsOf, TrueupError, type Problem } from '../base/errors.ts';
import { DEFAULT_TIMINGS, type Timings } from '../base/timings.ts';
import { ApiError } from './api-error.ts';
import { Client } from './client.ts';
import { RestClient, type ApiRequest, type ApiResponse, type RequestPolicy } from './rest-client.ts';
import type { Transport } from './transport/transport.ts';

export interface RelayedRead extends Pick<ApiRequest, 'path' | 'query' | 'accept'> {
  /** Whether the caller expects that the server may refuse, so that only a 429 is worth a retry. */
  readonly takesRefusal: boolean;
}

export type RelayedAnswer =
  | { readonly response: ApiResponse }
  | { readonly status: number; readonly body: object }
  | { readonly problems: readonly Problem[] };

type Relay = (read: RelayedRead) => Promise<RelayedAnswer>;

/** The server's description, a collection or an object. No subresource fits, and nor do the old `/watch` and `/proxy`. */
const READABLE =
  /^\/(version|api|apis|(api\/v1|apis\/[\w.-]+\/[\w-]+)((\/namespaces\/[^/]+)?\/(?!(watch|proxy)(\/|$))[\w.-]+(\/[^/]+)?)?)$/;
const LIST_PARAMETERS = ['labelSelector', 'fieldSelector', 'limit', 'continue', 'resourceVersion'];

export function relayedClient(server: string, relay: Relay): Client {
  return new Client(new RelayedRestClient(server, relay, {}));
}

/** Never rejects. The read may come from a process that is not trusted. */
export async function answerRead(client: Client, read: RelayedRead): Promise<RelayedAnswer> {
  try {
    const { path, query = {}, accept, takesRefusal } = read;
    if (!isReadable(path) || !Object.entries(query).every(isListParameter)) throw notARead();
    const isFinal = (error: unknown): boolean => takesRefusal && error instanceof ApiError && error.status !== 429;
    return { response: await client.rest.send({ method: 'GET', path, query, accept, isFinal }) };
  } catch (error) {
    if (!(error instanceof ApiError) || error.status === 401) return { problems: problemsOf(error) };
    const { status, message, reason, details } = error;
    return { status, body: { message, reason, details: { kind: details.resource, name: details.name } } };
  }
}

/** The API server decodes a path before it splits it, so an encoded slash would lead to a subresource. */
function isReadable(path: string): boolean {
  const decoded = attempt(() => decodeURIComponent(path));
  return decoded !== undefined && READABLE.test(decoded) && !/\/\.\.?(\/|$)/.test(decoded) && !/[?#\s]|%2f/i.test(path);
}

function isListParameter([key, value]: [string, string | undefined]): boolean {
  return value === undefined || LIST_PARAMETERS.includes(key);
}

function notARead(): TrueupError {
  return new TrueupError({ code: 'Forbidden', message: 'a renderer may only get and list objects' });
}

/** It has no transport. The other process does the retries. */
class RelayedRestClient extends RestClient {
  readonly #server: string;
  readonly #relay: Relay;

  constructor(server: string, relay: Relay, policy: RequestPolicy) {
    super(undefined as unknown as Transport, systemClock, policy);
    this.#server = server;
    this.#relay = relay;
  }

  override get server(): string {
    return this.#server;
  }

  override get timings(): Timings {
    return DEFAULT_TIMINGS;
  }

  override isSameUserAs(other: RestClient): boolean {
    return other instanceof RelayedRestClient && other.#relay === this.#relay;
  }

  override replacing(policy: RequestPolicy): RestClient {
    return new RelayedRestClient(this.#server, this.#relay, { ...this.policy, ...policy });
  }

  override async send<Body>({ method, path, query, accept, isFinal }: ApiRequest): Promise<ApiResponse<Body>> {
    if (method !== 'GET') throw notARead();
    this.policy.signal?.throwIfAborted();
    const answer = await this.#relay({ path, query, accept, takesRefusal: isFinal !== undefined });
    if ('response' in answer) return answer.response as ApiResponse<Body>;
    throw 'status' in answer ? new ApiError(answer.status, answer.body) : new TrueupError(answer.problems);
  }

  override stream(): Promise<void> {
    return Promise.reject(notARead());
  }
}
