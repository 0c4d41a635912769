import type { IncomingHttpHeaders } from 'node:http';
import { anySignal, deferred, type Limiter } from '../base/async.ts';
import { onAbort, type Clock } from '../base/clock.ts';
import { messageOf, TrueupError } from '../base/errors.ts';
import type { Timings } from '../base/timings.ts';
import { parseJson, tryParseJson } from '../objects/data/json.ts';
import { equal } from '../objects/data/values.ts';
import { ApiError, ConnectionError, hasStatus, StallError } from './api-error.ts';
import type { Credentials } from './auth/credentials.ts';
import { impersonationHeaders, type Impersonation } from './auth/impersonation.ts';
import type { CachedReads } from './cached-reads.ts';
import { retryDelay, retryTimeoutFor } from './retry.ts';
import { readBody, type Exchange, type HttpRequest, type HttpResponse } from './transport/channel.ts';
import type { Transport } from './transport/transport.ts';

export interface ApiRequest {
  readonly method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  readonly path: string;
  readonly query?: Readonly<Record<string, string | undefined>>;
  readonly accept?: string | undefined;
  /** The answer's body is plain text. */
  readonly isText?: boolean;
  readonly contentType?: string;
  /** Keeps the answer by its ETag. While the server says that it still holds, the very same body is returned. */
  readonly isCached?: boolean;
  /** The ETag of the answer that is kept. */
  readonly ifNoneMatch?: string | undefined;
  /** Serialises the body once the limiter admits the request, so that thousands of queued requests hold no text. */
  readonly body?: () => string;
  /** Whether an error is one that the caller expects, and that must not be retried. */
  readonly isFinal?: ((error: unknown) => boolean) | undefined;
}

export interface ApiResponse<Body = unknown> {
  readonly status: number;
  readonly body: Body;
  readonly warnings: string[];
  /** The `Date` header, in milliseconds since the epoch. */
  readonly date: number;
}

/** Settings for every request of a client. */
export interface RequestPolicy {
  /** Ends the requests. It adds to the signal that the client already has. */
  readonly signal?: AbortSignal | undefined;
  /** Each attempt waits for this limiter, and then for those that the client already has. */
  readonly limit?: Limiter | undefined;
  /** Awaited before every attempt at a write, after the one that the client already has. */
  readonly beforeWrite?: ((signal: AbortSignal | undefined) => Promise<void>) | undefined;
  /** Replaces any impersonation that the client has, the kubeconfig's included. */
  readonly impersonate?: Impersonation | undefined;
  /** The field manager of the writes that name none, other than applies, whose manager decides what they remove. */
  readonly fieldManager?: (() => string | undefined) | undefined;
  /** How long the first attempt may receive nothing. The second gets twice as long, and later ones four times. */
  readonly stallLimit?: number;
  /** The longest time to retry a request for, from its first failure. */
  readonly retryTimeout?: number;
  /** A time on the clock after which no request is retried. */
  readonly retryUntil?: number | undefined;
  readonly onRetry?: (error: unknown, failingFor: number) => void;
  /** Is asked before the server. It knows the client's user, so set it after any impersonation. */
  readonly cache?: CachedReads | undefined;
}

/** After an abort, a write in flight gets this long to finish, so that the run can report whether it happened. */
const WRITE_GRACE = 2000;
const NOT_MODIFIED = 304;

/**
 * Sends API requests, and repeats those that can still succeed. That is safe for writes because each carries a
 * precondition: if the first attempt landed, the second is a conflict.
 */
export class RestClient {
  readonly clock: Clock;
  readonly policy: RequestPolicy;
  readonly #transport: Transport;
  readonly #impersonationHeaders: HttpRequest['headers'] | undefined;

  constructor(transport: Transport, clock: Clock, policy: RequestPolicy = {}) {
    this.#transport = transport;
    this.clock = clock;
    this.policy = policy;
    this.#impersonationHeaders = policy.impersonate && impersonationHeaders(policy.impersonate);
  }

  get server(): string {
    return this.#transport.server;
  }

  get timings(): Timings {
    return this.#transport.timings;
  }

  sharesConnectionsWith(other: RestClient): boolean {
    return this.#transport === other.#transport;
  }

  /** Whether both reach the same cluster as the same user, so that one may be shown what the other has read. */
  isSameUserAs(other: RestClient): boolean {
    return this.sharesConnectionsWith(other) && equal(this.#impersonationHeaders, other.#impersonationHeaders);
  }

  with(policy: RequestPolicy): RestClient {
    const { signal, limit, beforeWrite, impersonate } = this.policy;
    return this.replacing({
      ...policy,
      impersonate: policy.impersonate ?? impersonate,
      signal: anySignal(signal, policy.signal),
      limit: combine(limit, policy.limit, (outer, inner) => (task) => inner(() => outer(task))),
      beforeWrite: combine(beforeWrite, policy.beforeWrite, (first, second) => async (stop) => {
        await first(stop);
        await second(stop);
      }),
    });
  }

  /** Unlike `with`, this drops the settings that `policy` names. */
  replacing(policy: RequestPolicy): RestClient {
    return new RestClient(this.#transport, this.clock, { ...this.policy, ...policy });
  }

  send<Body>(request: ApiRequest): Promise<ApiResponse<Body>> {
    const { cachedAnswers } = this.#transport;
    const cached = request.isCached ? cachedAnswers.get(request.path) : undefined;
    const sent = cached ? { ...request, ifNoneMatch: cached.etag } : request;
    return this.#retrying(sent, (credentials, attempt) =>
      this.#exchange(sent, credentials, attempt, async (response, progress) => {
        const { status, headers } = response;
        const fresh = await this.#bodyOf(response, progress, sent);
        const body = (status === NOT_MODIFIED ? cached?.body : fresh) as Body;
        if (request.isCached && headers.etag) cachedAnswers.set(request.path, { etag: headers.etag, body });
        return { status, body, warnings: warningsOf(headers), date: Date.parse(headers.date ?? '') };
      }),
    );
  }

  /** Calls `onLine` for each line of a response that stays open, until the server ends it or it stalls. */
  stream(request: ApiRequest, onLine: (value: unknown) => void, onOpen?: () => void): Promise<void> {
    return this.#retrying({ ...request, isFinal: (error) => !hasStatus(error, 401) }, (credentials) =>
      this.#exchange(request, credentials, 0, async (response, progress, isCancelled) => {
        if (response.status >= 300) await this.#bodyOf(response, progress);
        onOpen?.();
        let partial = '';
        // If `onLine` throws, the exchange is cancelled. The loop must not destroy the body itself.
        const chunks = response.body.setEncoding('utf8').iterator({ destroyOnReturn: false });
        for await (const chunk of chunks as AsyncIterable<string>) {
          if (isCancelled()) return;
          progress();
          const lines = chunk.split('\n');
          lines[0] = partial + lines[0];
          partial = lines.pop() ?? '';
          for (const line of lines) if (line) onLine(parseLine(line));
        }
      }),
    );
  }

  async #retrying<Result>(
    request: ApiRequest,
    attempt: (credentials: Credentials, attempt: number) => Promise<Result>,
  ): Promise<Result> {
    const {
      signal,
      limit = unlimited,
      beforeWrite,
      retryTimeout = Infinity,
      retryUntil = Infinity,
      onRetry,
    } = this.policy;
    const cache = this.#transport.credentials;
    let failingSince: number | undefined;
    let refreshes = 0;
    for (let count = 0; ; count++) {
      let credentials: Credentials | undefined;
      try {
        return await limit(async () => {
          signal?.throwIfAborted();
          credentials = await cache.get(signal);
          if (isWrite(request)) await beforeWrite?.(signal);
          return attempt(credentials, count);
        });
      } catch (error) {
        if (error instanceof ApiError && request.isFinal?.(error)) throw error;
        signal?.throwIfAborted();
        if (credentials && hasStatus(error, 401) && cache.renewable && refreshes++ < 2) {
          cache.invalidate(credentials);
          continue;
        }
        failingSince ??= this.clock.now();
        const delay = retryDelay(count, error);
        const allowed = request.isFinal?.(error)
          ? 0
          : Math.min(retryTimeout, retryTimeoutFor(error, this.#transport.everConnected));
        if (this.clock.now() + delay > Math.min(failingSince + allowed, retryUntil)) throw error;
        onRetry?.(error, this.clock.now() - failingSince);
        await this.clock.sleep(delay, signal);
      }
    }
  }

  /** One attempt, cancelled if it stalls or the run is aborted. */
  async #exchange<Result>(
    request: ApiRequest,
    credentials: Credentials,
    attempt: number,
    read: (response: HttpResponse, progress: () => void, isCancelled: () => boolean) => Promise<Result>,
  ): Promise<Result> {
    const { signal, stallLimit = this.timings.stallLimit } = this.policy;
    const httpRequest = this.#toHttp(request);
    let exchange: Exchange | undefined;
    let timer: NodeJS.Timeout | undefined;
    let grace: NodeJS.Timeout | undefined;
    let hasStalled = false;
    let isCancelled = false;
    // A cancelled stream may emit no further event, so the attempt races against this promise.
    const cancelled = deferred<Error>();
    const cancel = (why: string) => (): void => {
      isCancelled = true;
      exchange?.cancel(new Error(why));
      cancelled.resolve(new Error(why));
    };
    const forget = onAbort(signal, () => (grace = setTimeout(cancel('aborted'), isWrite(request) ? WRITE_GRACE : 0)));
    try {
      exchange = await this.#transport.send(httpRequest, credentials, () => signal?.throwIfAborted());
      const onStall = (): void => {
        hasStalled = true;
        cancel('the server did not answer in time')();
      };
      timer = setTimeout(onStall, stallLimit * 2 ** Math.min(attempt, 2));
      const reading = exchange.response.then((response) =>
        read(
          response,
          () => timer?.refresh(),
          () => isCancelled,
        ),
      );
      return await Promise.race([reading, cancelled.promise.then((reason) => Promise.reject(reason))]);
    } catch (error) {
      cancel('abandoned')();
      if (error instanceof TrueupError) throw error;
      throw new (hasStalled ? StallError : ConnectionError)({
        code: 'Unreachable',
        message: `cannot reach ${this.#transport.server}: ${messageOf(error)}`,
        hint: 'check that the cluster is up, and that this is the right context',
      });
    } finally {
      clearTimeout(timer);
      clearTimeout(grace);
      forget();
    }
  }

  #toHttp({ method, path, query = {}, accept, contentType, body, ifNoneMatch }: ApiRequest): HttpRequest {
    const terms = Object.entries(query).flatMap(([key, value]) =>
      value === undefined ? [] : [`${key}=${encodeURIComponent(value)}`],
    );
    const headers = {
      ...this.#impersonationHeaders,
      accept: accept ?? 'application/json',
      ...(ifNoneMatch && { 'if-none-match': ifNoneMatch }),
      ...(body && { 'content-type': contentType ?? 'application/json' }),
      ...(this.#transport.compresses && !query.watch && { 'accept-encoding': 'gzip' }),
    };
    return { method, path: terms.length > 0 ? `${path}?${terms.join('&')}` : path, headers, body: body?.() };
  }

  async #bodyOf(
    response: HttpResponse,
    progress: () => void,
    { accept = '', isText, ifNoneMatch }: Partial<ApiRequest> = {},
  ): Promise<unknown> {
    const { status, headers } = response;
    let bytes = await readBody(response, progress);
    if (ifNoneMatch && status === NOT_MODIFIED) return undefined;
    if (headers['content-encoding'] === 'gzip') bytes = (await import('node:zlib')).gunzipSync(bytes);
    if (isText && status < 300) return bytes.toString();
    let body: unknown;
    try {
      // Metadata has no 64-bit integers, and `parseJson` takes half as long again as `JSON.parse` to look for them.
      body = (accept.includes('as=PartialObjectMetadata') ? JSON.parse : parseJson)(bytes.toString());
    } catch {
      // The parser's message would quote the text, which may be a Secret.
      if (status < 300 && headers['content-type']?.includes('json')) throw new Error('the answer was cut short');
      if (status < 300 && accept !== '*/*')
        throw new TrueupError({
          code: 'Unreachable',
          message: `${this.#transport.server} does not answer like a Kubernetes API server`,
        });
    }
    if (status >= 300) throw new ApiError(status, body, Number(headers['retry-after']) || undefined);
    return body;
  }
}

const unlimited: Limiter = (task) => task();

function combine<T>(a: T | undefined, b: T | undefined, both: (a: T, b: T) => T): T | undefined {
  return a && b && a !== b ? both(a, b) : (a ?? b);
}

function isWrite({ method, query }: ApiRequest): boolean {
  return method !== 'GET' && !query?.dryRun;
}

/** The parser's own message would quote the text, which may be a Secret. */
function parseLine(line: string): unknown {
  const value = tryParseJson(line);
  if (value === undefined) throw new Error('the answer is not JSON');
  return value;
}

function warningsOf({ warning }: IncomingHttpHeaders): string[] {
  if (!warning) return [];
  const decoded = Buffer.from(warning, 'latin1').toString();
  return [...decoded.matchAll(/299 \S+ "((?:[^"\\]|\\.)*)"/g)].map(([, text = '']) => text.replace(/\\(.)/g, '$1'));
}
