// The logins that Helm and Docker have stored. No message quotes these files, or what a credential helper prints.

import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { attempt, TrueupError } from '../../base/errors.ts';
import { runProgram, type Environment } from '../../base/programs.ts';
import { certificatesIn } from '../../kube/transport/tls/roots.ts';
import { tryParseJson } from '../../objects/data/json.ts';
import { decodeText } from '../../objects/data/text.ts';
import { listAt, mapAt, own, stringAt } from '../../objects/data/values.ts';
import { parseDocuments } from '../../objects/yaml/documents.ts';
import type { ProgramContext } from '../context.ts';
import { readBytes } from '../files.ts';
import { needsProgram } from '../formats/programs.ts';
import { withoutFinalSlash } from './address.ts';

export interface RepositoryLogin {
  readonly authorization?: string | undefined;
  /** The login is also for other hosts that the repository's index names. */
  readonly isForAllHosts?: boolean;
  readonly roots?: readonly string[] | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
  readonly insecure?: boolean;
}

export interface RegistryLogin {
  readonly authorization?: string | undefined;
  /** To be exchanged for a token. */
  readonly refreshToken?: string | undefined;
}

export const DOCKER_HUB = 'registry-1.docker.io';
const DOCKER_HUB_LOGIN = 'https://index.docker.io/v1/';

/** What `helm repo add` stored for this URL. */
export async function repositoryLogin(url: string, { env, access }: ProgramContext): Promise<RepositoryLogin> {
  if (access?.loginFor) return access.loginFor(new URL(url));
  const isSame = (text = ''): boolean => URL.canParse(text) && withoutFinalSlash(new URL(text).href) === url;
  const entries = (await helmRepositories(env)).filter((one) => isSame(stringAt(one, 'url')));
  const entry = entries.find((one) => stringAt(one, 'username')) ?? entries[0];
  const [ca, cert, key] = await Promise.all(
    ['caFile', 'certFile', 'keyFile'].map(async (field) => {
      const file = stringAt(entry, field);
      return file ? String(await readBytes(file)) : undefined;
    }),
  );
  return {
    authorization: basic(stringAt(entry, 'username'), stringAt(entry, 'password')),
    isForAllHosts: own(entry, 'pass_credentials_all') === true,
    insecure: own(entry, 'insecure_skip_tls_verify') === true,
    roots: ca === undefined ? undefined : certificatesIn(ca),
    cert,
    key,
  };
}

/** The URL that `helm repo add` stored under this name. */
export async function repositoryCalled(name: string, env: Environment): Promise<string | undefined> {
  const entry = (await helmRepositories(env)).find((one) => stringAt(one, 'name') === name);
  return stringAt(entry, 'url');
}

/** What `helm registry login` stored for this host, or else `docker login`. */
export async function registryLogin(host: string, context: ProgramContext): Promise<RegistryLogin> {
  const { env } = context;
  for (const file of [
    env.HELM_REGISTRY_CONFIG || join(helmConfigHome(env), 'registry', 'config.json'),
    join(env.DOCKER_CONFIG || join(env.HOME ?? homedir(), '.docker'), 'config.json'),
  ]) {
    const config = await readConfig(file);
    const entryIn = (field: string): unknown =>
      own(own(config, field), host) ??
      Object.entries(mapAt(config, field)).find(([server]) => hostIn(server) === host)?.[1];
    const helper = entryIn('credHelpers') ?? own(config, 'credsStore');
    const helped = typeof helper === 'string' && helper ? await askHelper(helper, host, context) : {};
    const login = [helped, storedLogin(entryIn('auths'))].find((one) => one.authorization ?? one.refreshToken);
    if (login) return login;
  }
  return {};
}

function storedLogin(entry: unknown): RegistryLogin {
  const [auth, token] = [stringAt(entry, 'auth'), stringAt(entry, 'registrytoken')];
  const password = auth ? `Basic ${auth.trim()}` : basic(stringAt(entry, 'username'), stringAt(entry, 'password'));
  return {
    authorization: token ? `Bearer ${token}` : password,
    refreshToken: stringAt(entry, 'identitytoken') || undefined,
  };
}

/** A helper that fails is only a warning, since a public chart needs no login. */
async function askHelper(name: string, host: string, context: ProgramContext): Promise<RegistryLogin> {
  const { env, signal, onWarning } = context;
  const program = `docker-credential-${name}`;
  const warn = (why: string): RegistryLogin => {
    onWarning?.({ code: 'ChartLoginFailed', message: `the login for ${host} ${why}` });
    return {};
  };
  try {
    const input = host === DOCKER_HUB ? DOCKER_HUB_LOGIN : host;
    const { succeeded, stdout } = await runProgram(program, ['get'], { env, signal, input });
    if (!succeeded) return stdout.includes('credentials not found') ? {} : warn(`is unknown, since ${program} failed`);
    const [user, secret] = ['Username', 'Secret'].map((field) => stringAt(tryParseJson(String(stdout)), field));
    return user === '<token>' ? { refreshToken: secret } : { authorization: basic(user, secret) };
  } catch (error) {
    signal?.throwIfAborted();
    return warn(needsProgram(program, error));
  }
}

/** Docker's keys may be URLs, and Docker Hub has several names. */
function hostIn(server: string): string {
  const host = server.replace(/^https?:\/\/|\/.*$/g, '');
  return /^(index\.)?docker\.io$/.test(host) ? DOCKER_HUB : host;
}

function basic(user = '', password = ''): string | undefined {
  return user || password ? `Basic ${Buffer.from(`${user}:${password}`).toString('base64')}` : undefined;
}

async function helmRepositories(env: Environment): Promise<unknown[]> {
  const file = env.HELM_REPOSITORY_CONFIG || join(helmConfigHome(env), 'repositories.yaml');
  return listAt(await readConfig(file), 'repositories');
}

function helmConfigHome(env: Environment): string {
  const home = env.HOME ?? homedir();
  const byPlatform: Partial<Record<string, string>> = { darwin: join(home, 'Library/Preferences'), win32: env.APPDATA };
  const base = env.XDG_CONFIG_HOME || byPlatform[process.platform] || join(home, '.config');
  return env.HELM_CONFIG_HOME || join(base, 'helm');
}

async function readConfig(file: string): Promise<unknown> {
  if (!existsSync(file)) return undefined;
  const bytes = await readBytes(file);
  const documents = attempt(() => parseDocuments(decodeText(bytes, file), file, { repeatedKeys: 'last-wins' }));
  if (documents) return documents[0]?.value;
  throw new TrueupError({ code: 'InvalidSyntax', file, message: 'should hold logins, but is not valid YAML or JSON' });
}
