// Calls one webhook: its credentials, its ETags, and the meaning of each HTTP status.

import { describeDuration, onAbort } from '../../base/clock.ts';
import { codeOf, messageOf } from '../../base/errors.ts';
import { certificatesIn } from '../../kube/transport/tls/roots.ts';
import { parseJson, stringifyJson } from '../../objects/data/json.ts';
import { objectKey } from '../../objects/identity.ts';
import { scrubberForValues } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import type {
  ControllerHook,
  ControllerHooks,
  CredentialRef,
  CustomizeHook,
  HookContext,
  SyncRequest,
} from '../definition.ts';
import type { WebhookEndpoint } from './endpoint.ts';
import { HookError, ThrottledError } from './errors.ts';
import { requestBody } from './request.ts';
import {
  WebhookClient,
  WebhookTimeoutError,
  type WebhookRequest,
  type WebhookResponse,
  type WebhookTls,
} from './webhook-client.ts';

/** After a 429 with no usable `Retry-After`. */
const DEFAULT_RETRY_AFTER = 1000;
const MAX_RETRY_AFTER = 1_000_000;

export class Webhook implements ControllerHook<SyncRequest>, CustomizeHook {
  readonly isStrict: boolean;
  readonly isNamespaceBound: boolean;
  readonly isCached = true;
  readonly #controller: KubeObject;
  readonly #title: string;
  readonly #endpoint: WebhookEndpoint;
  readonly #context: HookContext;
  readonly #client: WebhookClient;
  /** The last response for each parent that came with an ETag, by the parent's key. */
  readonly #etags = new Map<string, { tag: string; text: string; expires: number }>();
  #sweptAt = performance.now();

  constructor(controller: KubeObject, name: keyof ControllerHooks, endpoint: WebhookEndpoint, context: HookContext) {
    const { url } = endpoint;
    // The URL's user info and its query may hold a secret.
    const shown = url.origin + url.pathname;
    const port = url.port || (url.protocol === 'https:' ? '443' : '80');
    this.isStrict = endpoint.isStrict;
    this.isNamespaceBound = endpoint.version === 'v1';
    this.#controller = controller;
    this.#title = `the ${name} hook at ${shown}`;
    this.#endpoint = endpoint;
    this.#context = context;
    const address = context.hosts.get(`${url.hostname}:${port}`) ?? context.hosts.get(url.hostname);
    this.#client = new WebhookClient(endpoint, address, context.observe?.(name, shown));
    onAbort(context.signal, () => this.#client.close());
  }

  async call(request: SyncRequest | { parent: KubeObject }, signal: AbortSignal): Promise<unknown> {
    const key = objectKey(request.parent);
    const cached = this.#cached(key);
    const [tls, authorization] = await Promise.all([this.#tls(), this.#authorization()]);
    const headers = { ...(authorization && { authorization }), ...(cached && { 'if-none-match': cached.tag }) };
    const body = stringifyJson(requestBody(this.#controller, request, this.#endpoint.version));
    const { status, headers: received, text } = await this.#send({ body, headers, tls, signal });

    if (cached && (status === 304 || status === 412)) return this.#parse(cached.text);
    if (status === 429) throw new ThrottledError(delayOf(received['retry-after']));
    if (status !== 200) {
      // Basic authentication encodes two values as one, which no Secret holds.
      const output = scrubberForValues([authorization?.slice(authorization.indexOf(' ') + 1)])(text);
      throw new HookError('HookFailed', `${this.#title} answered with HTTP ${status}`, output);
    }
    const response = this.#parse(text);
    const { enabled, cacheTimeoutSeconds = 0 } = this.#endpoint.etag ?? {};
    const expires = cacheTimeoutSeconds > 0 ? performance.now() + cacheTimeoutSeconds * 1000 : Infinity;
    if (enabled && received.etag) this.#etags.set(key, { tag: received.etag, text, expires });
    else this.#etags.delete(key);
    return response;
  }

  forget(parent: string): void {
    this.#etags.delete(parent);
  }

  async #send(request: WebhookRequest): Promise<WebhookResponse> {
    try {
      return await this.#client.post(request);
    } catch (error) {
      request.signal.throwIfAborted();
      if (error instanceof WebhookTimeoutError)
        throw new HookError(
          'HookFailed',
          `${this.#title} did not answer in ${describeDuration(this.#endpoint.timeout)}`,
        );
      const code = /^(ENOTFOUND|EAI_AGAIN)$/.test(codeOf(error) ?? '') ? 'HookHostNotFound' : 'HookFailed';
      throw new HookError(code, `${this.#title} failed: ${messageOf(error)}`);
    }
  }

  #parse(text: string): unknown {
    let response: unknown;
    try {
      response = parseJson(text);
    } catch {
      // The parser's message would quote the text.
      throw new HookError('InvalidHookResponse', `${this.#title} did not answer with JSON`);
    }
    const repeated = this.isStrict ? repeatedField(text) : undefined;
    if (repeated)
      throw new HookError('InvalidHookResponse', `${this.#title} answered with a duplicate field`, repeated);
    return response;
  }

  #cached(key: string): { tag: string; text: string } | undefined {
    const now = performance.now();
    if (now - this.#sweptAt > (this.#endpoint.etag?.cacheCleanupSeconds || Infinity) * 1000) {
      this.#sweptAt = now;
      for (const [other, { expires }] of this.#etags) if (expires <= now) this.#etags.delete(other);
    }
    const entry = this.#etags.get(key);
    return entry && entry.expires > now ? entry : undefined;
  }

  async #read(ref: Omit<CredentialRef, 'kind'>, key: string, kind: CredentialRef['kind'] = 'Secret'): Promise<string> {
    return (await this.#context.credential({ ...ref, kind }, key)).trim();
  }

  async #tls(): Promise<WebhookTls> {
    const { caBundle: { inline, secretRef, configMapRef } = {}, clientTLS } = this.#endpoint;
    const bundle = secretRef ?? configMapRef;
    const [ca, cert, key] = await Promise.all([
      bundle ? this.#read(bundle, bundle.key || 'ca.crt', secretRef ? 'Secret' : 'ConfigMap') : Promise.resolve(inline),
      clientTLS && this.#read(clientTLS.secretRef, clientTLS.certKey || 'tls.crt'),
      clientTLS && this.#read(clientTLS.secretRef, clientTLS.privateKeyKey || 'tls.key'),
    ]);
    const roots = ca === undefined ? undefined : certificatesIn(ca);
    if (roots?.length === 0)
      throw new HookError('InvalidCredentials', `the caBundle of ${this.#title} holds no certificate`);
    return { roots, cert, key };
  }

  async #authorization(): Promise<string | undefined> {
    const { authorization, basicAuth } = this.#endpoint;
    if (authorization)
      return `${authorization.type?.trim() || 'Bearer'} ${await this.#read(authorization.secretRef, authorization.secretRef.key)}`;
    if (!basicAuth) return undefined;
    const { secretRef, usernameKey, passwordKey } = basicAuth;
    const parts = await Promise.all(
      [usernameKey || 'username', passwordKey || 'password'].map((key) => this.#read(secretRef, key)),
    );
    return `Basic ${Buffer.from(parts.join(':')).toString('base64')}`;
  }
}

function delayOf(retryAfter = ''): number {
  const delay = /^\d+$/.test(retryAfter) ? Number(retryAfter) * 1000 : Date.parse(retryAfter) - Date.now();
  return delay > 0 ? Math.min(delay, MAX_RETRY_AFTER) : DEFAULT_RETRY_AFTER;
}

/** A key that the outermost object has twice, which `JSON.parse` hides. The text must be valid JSON. */
export function repeatedField(json: string): string | undefined {
  const seen = new Set<string>();
  let [depth, lastString] = [0, ''];
  for (let index = 0; index < json.length; index++) {
    const character = json[index];
    if (character === '"') {
      const start = index++;
      while (json[index] !== '"') index += json[index] === '\\' ? 2 : 1;
      if (depth === 1) lastString = JSON.parse(json.slice(start, index + 1)) as string;
    } else if (character === '{' || character === '[') depth++;
    else if (character === '}' || character === ']') depth--;
    else if (character === ':' && depth === 1 && seen.size === seen.add(lastString).size) return lastString;
  }
  return undefined;
}
