import { backoff, type Clock } from '../base/clock.ts';
import { messageOf } from '../base/errors.ts';
import { ApiError, ConnectionError } from './api-error.ts';

/** Long enough for an API server to restart. */
const OUTAGE_PATIENCE = 60_000;
/** A server that sheds load asks for waits of up to 32 s, and a minute would hold only one of those. */
const THROTTLE_PATIENCE = 5 * 60_000;
const WEBHOOK_PATIENCE = 30_000;
/** An unexplained 500 is as likely to be about the request as about the server. */
const UNEXPLAINED_PATIENCE = 5000;
const FIRST_CONTACT_PATIENCE = 1000;

const STORAGE_TROUBLE =
  /etcd|rpc error|deadline exceeded|time(d )?out|connection|shutting down|HTTP 500|try again|not yet ready/i;

/** For how long a request that fails in this way is worth repeating. */
export function retryTimeoutFor(error: unknown, everConnected: boolean): number {
  if (error instanceof ConnectionError) return everConnected ? OUTAGE_PATIENCE : FIRST_CONTACT_PATIENCE;
  if (!(error instanceof ApiError)) return 0;
  if (error.unreachableWebhook) return WEBHOOK_PATIENCE;
  if (error.isSchemaMismatch || /too large|larger than max/.test(error.message)) return 0;
  if (error.status === 500) return STORAGE_TROUBLE.test(error.message) ? OUTAGE_PATIENCE : UNEXPLAINED_PATIENCE;
  if (error.status === 429) return THROTTLE_PATIENCE;
  return [408, 502, 503, 504].includes(error.status) ? OUTAGE_PATIENCE : 0;
}

export function delayBefore(attempt: number, error: unknown): number {
  const asked = error instanceof ApiError ? (error.retryAfter ?? 0) : 0;
  return asked + backoff(attempt, 50, asked ? 500 : 2000);
}

/** For a client's `onRetry`: says now and then why nothing is happening. The server's own words could quote a Secret. */
export function retryReporter(
  clock: Clock,
  say: (message: string) => void,
): (error: unknown, failingFor: number) => void {
  let saidAt = -Infinity;
  return (error, failingFor) => {
    if (failingFor < 2000 || clock.now() - saidAt < 10_000) return;
    saidAt = clock.now();
    say(`still trying: ${describeRetry(error)}`);
  };
}

function describeRetry(error: unknown): string {
  if (!(error instanceof ApiError)) return messageOf(error);
  return error.unreachableWebhook
    ? `the webhook ${error.unreachableWebhook} does not answer`
    : `the server answers with HTTP ${error.status}`;
}
