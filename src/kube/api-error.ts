import { TrueupError } from '../base/errors.ts';
import { listAt, numberAt, stringAt } from '../objects/data/values.ts';

export interface StatusCause {
  readonly reason: string;
  readonly field: string;
  readonly message: string;
}

const CODES: Readonly<Record<number, string>> = {
  401: 'Unauthorized',
  403: 'Forbidden',
  404: 'NotFound',
  408: 'ServerError',
  409: 'Conflict',
  429: 'ServerError',
};

/**
 * An error response. The message may quote the request, so an error about a Secret must be redacted before it is shown.
 */
export class ApiError extends TrueupError {
  override name = 'ApiError';
  readonly status: number;
  readonly reason: string;
  readonly causes: readonly StatusCause[];
  /** The plural resource and name in the Status. They may not be those requested, as when the Namespace is missing. */
  readonly details: { readonly resource: string; readonly name: string };
  readonly retryAfter: number | undefined;

  /** `body` is a Status, unless a proxy or load balancer answered. */
  constructor(status: number, body: unknown, retryAfterSeconds?: number) {
    const message = stringAt(body, 'message') || `the server answered with HTTP ${status}`;
    const code = CODES[status] ?? (status >= 500 ? 'ServerError' : 'Rejected');
    super(
      status === 401
        ? { code, message: `the server refused the credentials: ${message}`, hint: 'log in again' }
        : { code, message },
    );
    this.status = status;
    this.reason = stringAt(body, 'reason') ?? '';
    this.details = { resource: stringAt(body, 'details.kind') ?? '', name: stringAt(body, 'details.name') ?? '' };
    this.causes = listAt(body, 'details.causes').map((cause) => ({
      reason: stringAt(cause, 'reason') ?? '',
      field: stringAt(cause, 'field') ?? '',
      message: stringAt(cause, 'message') ?? '',
    }));
    const seconds = retryAfterSeconds ?? numberAt(body, 'details.retryAfterSeconds');
    this.retryAfter = seconds === undefined ? undefined : seconds * 1000;
  }

  /** Whether the request's body does not fit the kind's schema, which the server reports as a 500. */
  get isSchemaMismatch(): boolean {
    return /failed to create typed patch object|strict decoding error|error decoding (YAML|patch)|cannot unmarshal/.test(
      this.message,
    );
  }

  /** An entry of the object's `managedFields` names a version that its CRD no longer has, so no apply can succeed. */
  get isVersionGone(): boolean {
    return /request to convert CR (to|from) an invalid group\/version/.test(this.message);
  }

  /** Whether an admission policy or a webhook has refused the request. */
  get isDenial(): boolean {
    return /denied (the )?request/.test(this.message);
  }

  get unreachableWebhook(): string | undefined {
    return /failed calling webhook "([^"]+)"/.exec(this.message)?.[1];
  }
}

/** The server could not be reached, or its answer was lost. A write may or may not have happened. */
export class ConnectionError extends TrueupError {
  override name = 'ConnectionError';
}

/** The server sent nothing within the stall limit. On a watch, that may only mean that nothing changed. */
export class StallError extends ConnectionError {}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** For `catch`: turns an error with one of these statuses into undefined, and rethrows any other. */
export function tolerate(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (hasStatus(error, ...statuses)) return undefined;
    throw error;
  };
}

/** For `catch`: returns the server's rejection as a value, and rethrows any other error. */
export function rejectionOf(error: unknown): ApiError {
  if (error instanceof ApiError) return error;
  throw error;
}
