import { TrueupError } from '../../base/errors.ts';
import type { UserEntry } from './kubeconfig.ts';

/** The user that a request acts as, in place of the one that its credentials name. */
export interface Impersonation {
  readonly user: string;
  readonly uid?: string | undefined;
  readonly groups?: readonly string[] | undefined;
  readonly extra?: Readonly<Record<string, readonly string[]>> | undefined;
}

export function impersonationOf(entry: UserEntry): Impersonation | undefined {
  const { as: user = '', 'as-uid': uid, 'as-groups': groups, 'as-user-extra': extra } = entry;
  return user || uid || groups?.length ? { user, uid, groups, extra } : undefined;
}

export function impersonationHeaders({ user, uid, groups, extra }: Impersonation): Record<string, string | string[]> {
  // The server would ignore an empty name, and the request would have all the rights of the credentials.
  if (!user)
    throw new TrueupError({
      code: 'ImpersonationNeedsUser',
      message: 'impersonating a group or a UID needs a user too',
      hint: 'name the user to impersonate',
    });
  // Node writes each character of a header as one byte; the server reads UTF-8.
  const bytes = (text: string): string => Buffer.from(text).toString('latin1');
  const extras = Object.entries(extra ?? {}).map(([key, values]) => [
    `impersonate-extra-${encodeURIComponent(key)}`,
    values.map(bytes),
  ]);
  return {
    'impersonate-user': bytes(user),
    ...(uid && { 'impersonate-uid': uid }),
    ...(groups?.length && { 'impersonate-group': groups.map(bytes) }),
    ...(Object.fromEntries(extras) as Record<string, string[]>),
  };
}
