// The URLs of repositories, and where a submodule may be fetched from. Pure.

import { posix } from 'node:path';

const LOGIN = /(?<=:\/\/)[^/\s]*@/g;
const URL_FORM = /^(?<scheme>[a-z][a-z+]*):\/\/(?:[^/\s]*@)?(?<host>\[[^\]/]*\]|[^/:@]*)(?::(?<port>\d*))?(?=\/|$)/i;
/** As in `git@host:path`. Two colons name a remote helper instead. */
const SCP_FORM = /^(?:[^/:@]*@)?(?<host>\[[^\]/]*\]|[^/:@]+):(?!:|\/\/)/;
/** Git takes brackets anywhere in an SSH address for the host. */
const MISREAD_PATH = /^-|\p{Cc}|\[|%5b/iu;
const PLAIN_SERVER = /^((https?|ssh):\/\/)?(\w[\w.+-]*@)?(\w[\w.-]*|\[[\da-f:.]+\])(:\d*)?$/i;
const PORTS: Readonly<Record<string, string>> = { http: '80', https: '443', ssh: '22', git: '9418', file: '' };

interface Address {
  /** All that comes before the path, the login included. */
  readonly server: string;
  readonly scheme: string;
  /** Empty for a folder of this machine. */
  readonly host: string;
  readonly port: string | undefined;
  readonly path: string;
}

export function hasPassword(url: string): boolean {
  return /^(https?:\/\/[^/\s]*@|\w+:\/\/[^/\s]*:[^/\s]*@)/i.test(url);
}

export function withoutLogin(text: string): string {
  return text.replace(LOGIN, '');
}

function parse(url: string): Address | undefined {
  const match = URL_FORM.exec(url) ?? SCP_FORM.exec(url);
  if (!match) return /^[^/]*:/.test(url) ? undefined : { server: '', scheme: 'file', host: '', port: '', path: url };
  const { scheme: written = 'ssh', host = '', port } = match.groups ?? {};
  const [server, scheme] = [match[0], written.toLowerCase().replace(/^git\+ssh$|^ssh\+git$/, 'ssh')];
  return { server, scheme, host: host.toLowerCase(), port: port || PORTS[scheme], path: url.slice(server.length) };
}

/** The server that git would reach over HTTP or SSH. Undefined for all else, and wherever two parsers might disagree. */
export function serverOf(url: string): URL | undefined {
  const { server = '', scheme, host, port, path = '' } = parse(url) ?? {};
  const origin = `${scheme}://${host}:${port}`;
  const isPlain = PLAIN_SERVER.test(server) && !MISREAD_PATH.test(path) && !/[\s?#\\]/.test(path);
  return isPlain && URL.canParse(origin) ? new URL(origin) : undefined;
}

/**
 * Undefined unless the submodule is on its parent's host. Only the path is taken from what a commit says: the protocol,
 * the port and the login are the parent's, so that nothing is reached but the server that the user named.
 */
export function submoduleUrl(parentUrl: string, written: string): string | undefined {
  const parent = parse(parentUrl);
  const path = parent && (/^\.\.?\//.test(written) ? relativePath(parent, written) : ownPath(parent, written));
  if (!path || MISREAD_PATH.test(path)) return undefined;
  return parent.server + (parent.server.includes('://') ? path.replace(/^\/?/, '/') : path);
}

function relativePath({ host, path }: Address, written: string): string | undefined {
  // Git would go on into the name of the host.
  const climbsOut = posix.join(path.replace(/^\/+/, ''), written).split('/')[0] === '..';
  return host && climbsOut ? undefined : posix.join(path, written);
}

function ownPath(parent: Address, written: string): string | undefined {
  const own = parse(written);
  if (!own || own.host !== parent.host || !Object.hasOwn(PORTS, own.scheme)) return undefined;
  if (own.scheme === 'file' || parent.scheme === 'file')
    return own.scheme === parent.scheme && own.path.startsWith('/') ? own.path : undefined;
  if (own.scheme === parent.scheme) return own.port === parent.port ? own.path : undefined;
  return own.path.replace(/^\//, '');
}
