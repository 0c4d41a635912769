// The hosts that the operator lets tenants name.

import picomatch from 'picomatch';
import { TrueupError } from '../base/errors.ts';

/** Patterns such as `git.example`, `*.example` or `git.example:2222`. Undefined allows every host. */
export type HostPatterns = readonly string[] | undefined;

export interface AllowedHosts {
  /** Repositories, registries, and whatever their charts download. */
  readonly source: HostPatterns;
  readonly cluster: HostPatterns;
  /** Forges' APIs, Slack and webhooks. */
  readonly notification: HostPatterns;
}

const DEFAULT_PORTS: Readonly<Record<string, string>> = { 'http:': '80', 'https:': '443', 'oci:': '443', 'ssh:': '22' };

/** The error names only the host, since the rest of a URL may be a secret. A pattern with no port allows any. */
export function checkHost(allowed: AllowedHosts, purpose: keyof AllowedHosts, url: URL): void {
  const [patterns, hostname] = [allowed[purpose], url.hostname.toLowerCase()];
  const spellings = [hostname, `${hostname}:${url.port || DEFAULT_PORTS[url.protocol]}`];
  const allows = (pattern: string): boolean =>
    spellings.some((host) => picomatch.isMatch(host, pattern.toLowerCase(), { nobracket: true, nonegate: true }));
  if (patterns === undefined || patterns.some((pattern) => pattern !== '' && allows(pattern))) return;
  throw new TrueupError({
    code: 'HostNotAllowed',
    message: `${url.host} is not among the hosts that the server allows for a ${purpose}`,
    hint: 'ask whoever runs the server',
  });
}
