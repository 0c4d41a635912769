// The HTTPS server that speaks AdmissionReview. It knows nothing of hooks.

import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer, type Server } from 'node:https';
import type { AddressInfo } from 'node:net';
import * as z from 'zod';
import { messageOf, TrueupError } from '../../base/errors.ts';
import { readAtMost } from '../../base/streams.ts';
import { stringifyJson, tryParseJson } from '../../objects/data/json.ts';
import { isMap, type JsonObject } from '../../objects/data/values.ts';
import { respond, type ListenAddress } from '../../runtime/index.ts';
import type { KeyPair } from './certificates.ts';
import { OPERATIONS } from './hook.ts';
import type { AdmissionVerdict } from './review.ts';

const REVIEW = { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview' } as const;
/** A review holds the new and the old object, and the API server takes 3 MiB for one. controller-runtime has the same limit. */
const MAX_BODY_BYTES = 7 * 1024 * 1024;
/** Longer than Go's 90 seconds, so that a connection is never closed just as the API server sends a request on it. */
const KEEP_ALIVE = 120_000;
/** The longest that an API server waits for a webhook. */
const REQUEST_TIMEOUT = 30_000;

const object = z.custom<JsonObject>(isMap).nullish();
const reviewSchema = z.object({
  apiVersion: z.literal(REVIEW.apiVersion),
  request: z.object({
    uid: z.string(),
    resource: z.object({ group: z.string(), version: z.string(), resource: z.string() }),
    kind: z.object({ kind: z.string() }),
    subResource: z.string().optional(),
    namespace: z.string().optional(),
    name: z.string().default(''),
    operation: z.enum(OPERATIONS),
    userInfo: z.looseObject({ username: z.string().default(''), groups: z.array(z.string()).default([]) }),
    object,
    oldObject: object,
    dryRun: z.boolean().default(false),
  }),
});

export type ReviewRequest = z.infer<typeof reviewSchema>['request'];
export type ReviewResponse = Partial<Pick<AdmissionVerdict, 'denials' | 'warnings' | 'patch'>>;
export type ReviewHandler = (path: string, request: ReviewRequest) => Promise<ReviewResponse>;

export class WebhookServer {
  readonly #server: Server;
  #served: KeyPair | undefined;

  /** `onBadRequest` hears why a request was not reviewed, and never what it held. */
  constructor(handle: ReviewHandler, onBadRequest: (reason: string) => void) {
    const options = { keepAliveTimeout: KEEP_ALIVE, requestTimeout: REQUEST_TIMEOUT, headersTimeout: REQUEST_TIMEOUT };
    this.#server = createServer(options, (request, response) => {
      const refuse = (status: number, reason: string): void => {
        onBadRequest(reason);
        respond(response.setHeader('connection', 'close'), status, `${reason}\n`);
      };
      this.#answer(request, response, handle, refuse).catch(() => refuse(500, 'the request could not be reviewed'));
    });
  }

  /** Returns the port. No handshake succeeds until there is a certificate to `serve`. */
  async listen({ host, port }: ListenAddress): Promise<number> {
    try {
      await once(this.#server.listen(port, host), 'listening');
    } catch (error) {
      const message = `cannot listen for webhooks on ${host ?? ''}:${port}: ${messageOf(error)}`;
      throw new TrueupError({ code: 'ListenFailed', message });
    }
    return (this.#server.address() as AddressInfo).port;
  }

  /** For new connections. Those that are open go on. */
  serve(pair: KeyPair): void {
    if (pair.cert !== this.#served?.cert) this.#server.setSecureContext({ ...pair });
    this.#served = pair;
  }

  /** Answers the requests under way, for at most `grace` milliseconds. */
  async close(grace: number): Promise<void> {
    await once(this.#server.close(), 'close', { signal: AbortSignal.timeout(grace) }).catch(() => {});
    this.#server.closeAllConnections();
  }

  async #answer(
    request: IncomingMessage,
    response: ServerResponse,
    handle: ReviewHandler,
    refuse: (status: number, reason: string) => void,
  ): Promise<void> {
    if (request.method !== 'POST') return refuse(405, 'a review must be posted');
    const body = await readAtMost(request.iterator({ destroyOnReturn: false }), MAX_BODY_BYTES);
    if (!body) return refuse(413, 'a review may have 7 MiB at most');
    const review = reviewSchema.safeParse(tryParseJson(body.toString())).data?.request;
    if (!review || !(review.object ?? review.oldObject))
      return refuse(400, `the body is not an ${REVIEW.kind} of ${REVIEW.apiVersion}`);

    const { denials = [], warnings = [], patch = [] } = await handle(request.url?.split('?', 1)[0] ?? '', review);
    const allowed = denials.length === 0;
    const answer = {
      uid: review.uid,
      allowed,
      status: allowed ? undefined : { code: 403, reason: 'Forbidden', message: denials.join('; ') },
      // A warning travels in a header, and the API server drops one that has a control character.
      warnings: warnings.map((text) => text.replace(/\p{Cc}+/gu, ' ')),
      ...(allowed &&
        patch.length > 0 && { patchType: 'JSONPatch', patch: Buffer.from(stringifyJson(patch)).toString('base64') }),
    };
    if (!this.#server.listening) response.setHeader('connection', 'close');
    respond(response, 200, JSON.stringify({ ...REVIEW, response: answer }), 'application/json');
  }
}
