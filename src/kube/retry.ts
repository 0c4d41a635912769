import { backoff, type Clock } from '../base/clock.ts';
import { messageOf } from '../base/errors.ts';
import { ApiError, ConnectionError } from './api-error.ts';

/** Long enough for an API server to restart. */
const OUTAGE_TIMEOUT = 60_000;
/** A throttling server sends Retry-After of up to 32 s, so a minute would allow only one retry. */
const THROTTLE_TIMEOUT = 5 * 60_000;
const WEBHOOK_TIMEOUT = 30_000;
/** Short, since a 500 that names no storage error is as likely to be the request's fault as the server's. */
const INTERNAL_ERROR_TIMEOUT = 5000;
const FIRST_CONNECTION_TIMEOUT = 1000;

const STORAGE_ERROR =
  /etcd|rpc error|deadline exceeded|time(d )?out|connection|shutting down|HTTP 500|try again|not yet ready/i;

/** Every cluster has this role, so an API server that lacks it has only just started. */
const ROLES_NOT_LOADED = /"system:basic-user" not found/;

/** For how many milliseconds a request that fails with this error is retried; 0 for not at all. */
export function retryTimeoutFor(error: unknown, everConnected: boolean): number {
  if (error instanceof ConnectionError) return everConnected ? OUTAGE_TIMEOUT : FIRST_CONNECTION_TIMEOUT;
  if (!(error instanceof ApiError)) return 0;
  if (error.unreachableWebhook) return WEBHOOK_TIMEOUT;
  if (error.isSchemaMismatch || error.isVersionGone || /too large|larger than max/.test(error.message)) return 0;
  if (error.status === 500) return STORAGE_ERROR.test(error.message) ? OUTAGE_TIMEOUT : INTERNAL_ERROR_TIMEOUT;
  if (error.status === 403) return ROLES_NOT_LOADED.test(error.message) ? INTERNAL_ERROR_TIMEOUT : 0;
  if (error.status === 429) return THROTTLE_TIMEOUT;
  return [408, 502, 503, 504].includes(error.status) ? OUTAGE_TIMEOUT : 0;
}

export function retryDelay(attempt: number, error: unknown): number {
  const asked = error instanceof ApiError ? (error.retryAfter ?? 0) : 0;
  return asked + backoff(attempt, 50, asked ? 500 : 2000);
}

/** Makes a client's `onRetry`, which reports a lasting failure at most every ten seconds. */
export function retryReporter(
  clock: Clock,
  report: (message: string) => void,
): (error: unknown, failingFor: number) => void {
  let reportedAt = -Infinity;
  return (error, failingFor) => {
    if (failingFor < 2000 || clock.now() - reportedAt < 10_000) return;
    reportedAt = clock.now();
    report(`still trying: ${describeRetry(error)}`);
  };
}

/** Never quotes the server's message, which could quote a Secret. */
function describeRetry(error: unknown): string {
  if (!(error instanceof ApiError)) return messageOf(error);
  return error.unreachableWebhook
    ? `the webhook ${error.unreachableWebhook} does not answer`
    : `the server answers with HTTP ${error.status}`;
}
