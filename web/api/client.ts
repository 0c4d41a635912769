import { parseJson } from '../../src/objects/data/json.ts';
import { withQuery, type Query } from '../lib/router.ts';
import { Store } from '../lib/store.ts';
import type { ErrorDocument, Problem, Routes, RunEvent, RunRequest, SessionDocument } from './types.ts';

export class Failure extends Error {
  /** 0 if no answer came. */
  readonly status: number;
  readonly problems: readonly Problem[];
  readonly login: string | undefined;

  constructor(status: number, { errors, login }: Pick<ErrorDocument, 'errors' | 'login'>) {
    super(errors[0]?.message);
    this.status = status;
    this.problems = errors;
    this.login = login;
  }

  static from(error: unknown): Failure {
    if (error instanceof Failure) return error;
    return new Failure(0, { errors: [{ code: 'Unreachable', message: 'trueup does not answer' }] });
  }
}

/** Undefined until the server has answered. */
export const session = new Store<SessionDocument | Failure | undefined>(undefined);

type Request<Route extends keyof Routes> = Omit<Routes[Route], 'response'> & { id?: string; signal?: AbortSignal };
type AnyRequest = { id?: string; query?: object; body?: unknown; signal?: AbortSignal };

export function currentContext(): string | undefined {
  return new URLSearchParams(location.search).get('context') ?? undefined;
}

async function send(route: keyof Routes, { id = '', query, body, signal }: AnyRequest): Promise<Response> {
  const [method = '', path = ''] = route.replace('{id}', () => id).split(' ');
  const token = session.value instanceof Failure ? undefined : session.value?.csrfToken;
  const context = path.endsWith('/session') ? undefined : currentContext();
  const response = await fetch(withQuery(path, { context, ...(query as Query) }), {
    method,
    signal,
    ...(method === 'POST' && {
      body: JSON.stringify(body),
      headers: { 'Content-Type': 'application/json', ...(token && { 'X-CSRF-Token': token }) },
    }),
  });
  if (response.ok) return response;
  // A proxy in between answers with a page of its own.
  const document = (await response.json().catch(() => undefined)) as ErrorDocument | undefined;
  const errors = document?.errors ?? [{ code: 'Unexpected', message: `the answer was HTTP ${response.status}` }];
  const failure = new Failure(response.status, { errors, login: document?.login });
  if (response.status === 401) session.set(failure);
  throw failure;
}

export async function call<Route extends keyof Routes>(
  route: Route,
  request: Request<Route>,
): Promise<Routes[Route]['response']> {
  return parseJson(await (await send(route, request)).text()) as Routes[Route]['response'];
}

/** Yields the events in the batches in which they arrive. */
export async function* run(id: string, body: RunRequest): AsyncGenerator<RunEvent[]> {
  const response = await send('POST /api/v1/apps/{id}/run', { id, body });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (let chunk = await reader?.read(); chunk?.value !== undefined; chunk = await reader?.read()) {
    const lines = (rest + chunk.value).split('\n');
    rest = lines.pop() ?? '';
    yield lines.filter(Boolean).map((line) => JSON.parse(line) as RunEvent);
  }
}
