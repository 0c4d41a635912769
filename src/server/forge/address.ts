// Where a repository is in its forge's API. Pure.

import { unescape } from 'node:querystring';
import type { AppObjectSpec } from '../api/types.ts';
import { deliveryFailure, httpUrlOf } from '../notify/http.ts';

export type ForgeSpec = NonNullable<AppObjectSpec['forge']>;

export interface ForgeAddress {
  readonly type: ForgeSpec['type'];
  /** The API's URL, with no slash at its end. */
  readonly api: string;
  /** The repository's path within the API. */
  readonly repository: string;
}

const API_PATHS = { github: '/api/v3', gitlab: '/api/v4', gitea: '/api/v1' };
const PUBLIC_APIS = new Map([
  ['github.com', 'https://api.github.com'],
  ['ssh.github.com', 'https://api.github.com'],
  ['altssh.gitlab.com', 'https://gitlab.com/api/v4'],
]);

export function forgeAddressOf({ type, url: given }: Pick<ForgeSpec, 'type' | 'url'>, gitUrl: string): ForgeAddress {
  const spelt = gitUrl.includes('://') ? gitUrl : `ssh://${gitUrl.replace(':', '/')}`;
  const git = URL.canParse(spelt) ? new URL(spelt) : undefined;
  const segments = segmentsOf(git?.pathname.replace(/\.git\/*$/, '') ?? '');
  if (!git || segments.length < 2) throw deliveryFailure("the repository's URL does not end with an owner and a name");

  const isHttp = /^https?:$/.test(git.protocol);
  // A forge may be served under a path. With GitLab's nested groups, only `forge.url` can tell where that ends.
  const root = [isHttp ? git.origin : `https://${git.hostname}`, ...(type === 'gitlab' ? [] : segments.slice(0, -2))];
  const api = httpUrlOf(given ?? PUBLIC_APIS.get(git.hostname) ?? root.join('/') + API_PATHS[type], 'forge.url');
  const prefix = isHttp ? segmentsOf(api.pathname).slice(0, -2) : [];
  const project = prefix.every((one, index) => one === segments[index]) ? segments.slice(prefix.length) : segments;
  return {
    type,
    api: api.origin + api.pathname.replace(/\/$/, ''),
    repository: type === 'gitlab' ? `/projects/${project.join('%2F')}` : `/repos/${segments.slice(-2).join('/')}`,
  };
}

function segmentsOf(path: string): string[] {
  return path
    .split('/')
    .filter(Boolean)
    .map((segment) => encodeURIComponent(unescape(segment)));
}
