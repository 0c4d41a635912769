// What the two ways to sign in have in common.

import { randomBytes } from 'node:crypto';
import type { ServerResponse } from 'node:http';
import type { Impersonation } from '../../kube/auth/impersonation.ts';
import type { Expiring, SealedCookie } from './cookies.ts';

export interface UserSession extends Expiring {
  readonly csrfToken: string;
  /** Undefined is the process's own identity. */
  readonly user?: Impersonation | undefined;
}

export interface Login {
  readonly mode: 'local' | 'server';
  /** Every replica has the same key. */
  readonly key: Buffer;
  readonly cookie: SealedCookie<UserSession>;
  /** The address at which users reach the site, unless that is on loopback. */
  readonly publicUrl?: URL | undefined;
  /** Exchanges a one-time token for a session. */
  readonly redeem?: (token: string) => UserSession;
  /** By path: the pages through which a browser signs in. `url` is the one that the browser has asked for. */
  readonly pages?: ReadonlyMap<string, (response: ServerResponse, url: URL) => Promise<void>>;
}

export const LOGIN_PATH = '/auth/login';

export function randomToken(): string {
  return randomBytes(32).toString('base64url');
}

export function newSession(lifetime: number, user?: Impersonation): UserSession {
  return { csrfToken: randomToken(), user, expires: Date.now() + lifetime };
}
