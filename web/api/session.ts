import { navigate } from '../lib/router.ts';
import { call, Failure, session } from './client.ts';

/** Signs in with the address's one-time token, if it has one. */
export async function openSession(): Promise<void> {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (token) navigate(location.pathname + location.search, { replace: true });
  const existing = () => call('GET /api/v1/session', {});
  const opened = token ? call('POST /api/v1/session', { body: { token } }).catch(existing) : existing();
  const result = await opened.catch((error: unknown) => Failure.from(error));
  // While the server is away, the page keeps what it shows.
  const isAway = result instanceof Failure && result.status !== 401;
  if (!isAway || !session.value) session.set(result);
}

export async function signOut(): Promise<void> {
  await call('POST /api/v1/logout', { body: {} });
  location.assign('/');
}
