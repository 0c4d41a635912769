// Takes each request through the checks, to the page, the sign-in or a route of the API.

import type { IncomingMessage, ServerResponse } from 'node:http';
import { childController, NO_LONGER_NEEDED } from '../base/async.ts';
import { attempt, TrueupError } from '../base/errors.ts';
import { API_VERSION } from '../base/formats.ts';
import { VERSION } from '../base/version.ts';
import { whoAmI } from '../kube/whoami.ts';
import { stringifyJson } from '../objects/data/json.ts';
import { Call, type ApiCaller } from './api/call.ts';
import { streamEvents } from './api/events.ts';
import { prepareRun } from './api/plans.ts';
import { getAppList } from './api/reads.ts';
import { matchRoute, parseInput, ROUTES, type Route, type RouteKey } from './api/routes.ts';
import type { SessionDocument } from './api/types.ts';
import { derive, isSameSecret } from './auth/cookies.ts';
import { LOGIN_PATH, type Login, type UserSession } from './auth/login.ts';
import { failureOf, notSignedIn } from './http/errors.ts';
import { Page } from './http/page.ts';
import { checkSameOrigin, siteOriginOf, readJson } from './http/request.ts';
import { openStream, sendJson } from './http/respond.ts';
import type { UiOptions } from './options.ts';
import { describeProject } from './view/locate.ts';
import { Viewers, type Viewer } from './view/viewers.ts';

const MOST_STREAMS = 32;

interface ApiCall {
  readonly key: RouteKey;
  readonly input: unknown;
  readonly session: UserSession;
  readonly response: ServerResponse;
}

export class Site {
  readonly #options: UiOptions;
  readonly #login: Login;
  readonly #viewers: Viewers;
  readonly #page = new Page();
  readonly #requests = new Set<Promise<void>>();
  readonly #streams = new WeakMap<Viewer, number>();
  #ownName: string | undefined;

  constructor(options: UiOptions, login: Login) {
    [this.#options, this.#login, this.#viewers] = [options, login, new Viewers(options)];
  }

  readonly handle = (request: IncomingMessage, response: ServerResponse): void => {
    const handling = this.#dispatch(request, response)
      .catch((error: unknown) => this.#fail(response, error))
      .finally(() => this.#requests.delete(handling));
    this.#requests.add(handling);
  };

  readonly isPublic = (request: IncomingMessage): boolean => {
    const { publicUrl } = this.#login;
    return publicUrl !== undefined && attempt(() => siteOriginOf(request, publicUrl)) !== undefined;
  };

  /** Starts the informers while the browser is still opening. A failure is left for the page to find. */
  warmUp(): void {
    const address = { context: undefined, namespace: '', name: '' };
    const read = (viewer: Viewer) =>
      getAppList(new Call({ viewer, user: '', salt: '', address, signal: this.#options.signal }));
    this.#viewers.use(undefined, read).catch(() => {});
  }

  /** A run that is aborted still records what it did, and frees its Lease. */
  async settled(): Promise<void> {
    await Promise.all(this.#requests);
  }

  async #dispatch(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const origin = siteOriginOf(request, this.#login.publicUrl);
    const url = request.url?.startsWith('/') ? attempt(() => new URL(origin + request.url)) : undefined;
    if (!url) throw new TrueupError({ code: 'InvalidArgument', message: 'the request has no valid path' });
    if (url.pathname.startsWith('/api/')) return this.#dispatchApi(request, response, url);
    const page = this.#login.pages?.get(url.pathname);
    if (page && request.method === 'GET') return page(response, url);
    if (request.method !== 'GET' && request.method !== 'HEAD') throw noRoute(request);
    return this.#page.serve(response, url.pathname);
  }

  async #dispatchApi(request: IncomingMessage, response: ServerResponse, url: URL): Promise<void> {
    checkSameOrigin(request, url.origin);
    const { cookie, redeem, key: secret } = this.#login;
    const route = matchRoute(request.method, url.pathname);
    if (route?.key === 'POST /api/v1/session' && redeem) {
      const session = redeem(parseInput(route.key, await readJson(request)).token);
      cookie.write(response, session);
      return sendJson(response, 200, await this.#describe(session));
    }

    const session = cookie.read(request);
    if (!session) throw notSignedIn();
    if (!route) throw noRoute(request);
    const [{ key }, isPost] = [route, request.method === 'POST'];
    if (isPost && !isSameSecret(String(request.headers['x-csrf-token']), session.csrfToken))
      throw new TrueupError({ code: 'CrossSiteRequest', message: "the request lacks the session's X-CSRF-Token" });
    const { acts } = ROUTES[key];
    if (acts && this.#options.readOnly) throw new TrueupError({ code: 'ReadOnly', message: 'this site is read-only' });

    const { context, ...query } = Object.fromEntries(url.searchParams);
    const input = isPost ? await readJson(request) : query;
    const [namespace = '', name = ''] = (route.id || (query.app ?? '')).split('/');
    const stop = childController(this.#options.signal);
    if (!acts) response.on('close', () => stop.abort(NO_LONGER_NEEDED));
    const rest = {
      user: isPost ? await this.#nameOf(session) : '',
      salt: derive(secret, 'plans').toString('hex'),
      address: { context: context || undefined, namespace, name },
      signal: stop.signal,
    };
    await this.#viewers
      .use(session.user, (viewer) => this.#answer({ viewer, ...rest }, { key, input, session, response }))
      .finally(() => stop.abort(NO_LONGER_NEEDED));
  }

  async #answer(caller: ApiCaller, { key, input, session, response }: ApiCall): Promise<void> {
    const parsed = parseInput(key, input);
    const { answer } = ROUTES[key] as Route<RouteKey>;
    if (answer) return sendJson(response, 200, await answer(new Call(caller), parsed as never));
    switch (key) {
      case 'POST /api/v1/apps/{id}/run': {
        const run = await prepareRun(new Call(caller), parseInput(key, input));
        const stream = openStream(response, 'application/x-ndjson');
        await run((event) => void stream.write(`${stringifyJson(event)}\n`));
        return stream.end();
      }
      case 'GET /api/v1/events': {
        const { app, hub } = parseInput(key, input);
        return this.#stream(caller, response, { hasApp: Boolean(app), hasHub: Boolean(hub), expires: session.expires });
      }
      case 'GET /api/v1/session':
        return sendJson(response, 200, await this.#describe(session));
      case 'POST /api/v1/logout':
        this.#login.cookie.clear(response);
        return sendJson(response, 200, { apiVersion: API_VERSION, kind: 'Logout' });
      case 'GET /api/v1/openapi.json':
        return sendJson(response, 200, (await import('./api/openapi.ts')).describeApi());
      default:
        throw noRoute(response.req);
    }
  }

  async #stream(
    caller: ApiCaller,
    response: ServerResponse,
    request: Parameters<typeof streamEvents>[1],
  ): Promise<void> {
    const count = (change: number): number => {
      const open = (this.#streams.get(caller.viewer) ?? 0) + change;
      this.#streams.set(caller.viewer, open);
      return open;
    };
    try {
      if (count(1) > MOST_STREAMS)
        throw new TrueupError({
          code: 'TooManyStreams',
          message: `a user may have ${MOST_STREAMS} pages open at most`,
        });
      const stream = openStream(response, 'text/event-stream');
      await streamEvents(caller, request, stream);
      stream.end();
    } finally {
      count(-1);
    }
  }

  async #nameOf({ user }: UserSession): Promise<string> {
    const { home, signal } = this.#options;
    return user?.user ?? (this.#ownName ??= await whoAmI(home.client.with({ signal }))) ?? home.context;
  }

  async #describe(session: UserSession): Promise<SessionDocument> {
    const { home, contexts, readOnly, project: options } = this.#options;
    const warnings: TrueupError['problems'][number][] = [];
    // A project that is being edited must not keep anybody from signing in.
    const project = await describeProject(options).catch((error: unknown) => {
      if (!(error instanceof TrueupError)) throw error;
      return void warnings.push(...error.problems);
    });
    return {
      apiVersion: API_VERSION,
      kind: 'Session',
      mode: this.#login.mode,
      version: VERSION,
      user: await this.#nameOf(session),
      groups: session.user?.groups ?? [],
      readOnly,
      csrfToken: session.csrfToken,
      context: home.context,
      contexts: contexts?.names ?? [],
      project,
      warnings,
    };
  }

  async #fail(response: ServerResponse, error: unknown): Promise<void> {
    if (response.destroyed || this.#options.signal.aborted) return void response.destroy();
    const { status, document } = failureOf(this.#options, error);
    if (response.headersSent) return void response.destroy();
    // What is left of a body that was refused is not read.
    if (!response.req.readableEnded && response.req.method === 'POST') response.setHeader('connection', 'close');
    await sendJson(
      response,
      status,
      status === 401 && this.#login.pages ? { ...document, login: LOGIN_PATH } : document,
    );
  }
}

function noRoute({ method }: IncomingMessage): TrueupError {
  return new TrueupError({
    code: 'NotFound',
    message: `there is no ${method} at this path`,
    hint: 'see /api/v1/openapi.json',
  });
}
