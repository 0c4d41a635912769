// From a failure to a status and a document.

import { messageOf, TrueupError } from '../../base/errors.ts';
import { API_VERSION } from '../../base/formats.ts';
import type { ErrorDocument } from '../api/types.ts';
import type { UiOptions } from '../options.ts';

/** By a problem's code. Any other is 422. A cluster that refuses the process's own credentials is no matter of a login. */
const STATUSES: Readonly<Record<string, number>> = {
  InvalidArgument: 400,
  NotSignedIn: 401,
  CrossSiteRequest: 403,
  Forbidden: 403,
  ReadOnly: 403,
  WrongHost: 403,
  AppNotFound: 404,
  ContextNotFound: 404,
  NoRevision: 404,
  NotFound: 404,
  StalePlan: 409,
  RequestTooLarge: 413,
  TooManyStreams: 429,
  ServerError: 502,
  Unauthorized: 502,
  Unreachable: 502,
};

export function notSignedIn(message = 'you are not signed in, or your session has ended'): TrueupError {
  return new TrueupError({ code: 'NotSignedIn', message });
}

export function failureOf(
  { log, reword }: Pick<UiOptions, 'log' | 'reword'>,
  error: unknown,
): { status: number; document: ErrorDocument } {
  const isKnown = error instanceof TrueupError;
  if (!isKnown) log.write('error', 'request failed', { error: messageOf(error) });
  const errors = isKnown ? error.problems : [{ code: 'Unexpected', message: "the request failed; see trueup's log" }];
  const status = isKnown ? (STATUSES[errors[0]?.code ?? ''] ?? 422) : 500;
  return { status, document: reword({ apiVersion: API_VERSION, kind: 'Error', errors }) };
}
