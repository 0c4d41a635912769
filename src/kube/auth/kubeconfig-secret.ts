// Reads a cluster's address and credentials from a Secret: a kubeconfig, or one of Argo CD's cluster Secrets.
// Whoever can write that Secret must not thereby get to run programs or read files where trueup runs.

import { attempt, TrueupError } from '../../base/errors.ts';
import { decodeText } from '../../objects/data/text.ts';
import { at, isMap, listAt, mapAt, own, stringAt, type JsonObject } from '../../objects/data/values.ts';
import { bytesIn } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { parseDocuments } from '../../objects/yaml/documents.ts';
import { PATH_FIELDS, type ExecEntry, type RestConfig } from './kubeconfig.ts';

export interface ExecAllowlist {
  /** The credential plugins that may run, each spelt exactly as the kubeconfig's `command`. */
  readonly allowExec?: readonly string[] | undefined;
  /** The variables that a kubeconfig may set for its plugin. LD_PRELOAD, for one, would run any code. */
  readonly allowExecEnv?: readonly string[] | undefined;
}

const USUAL_KEYS = ['value', 'kubeconfig'];

const invalid = (message: string): TrueupError => new TrueupError({ code: 'InvalidCredentials', message });

/**
 * Returns a function that gives one context, or for undefined the current or only one. With no `plugins`, neither a
 * plugin nor an auth-provider is accepted. No error quotes a credential from the Secret.
 */
export function kubeconfigIn(
  secret: KubeObject,
  key: string | undefined,
  plugins?: ExecAllowlist,
): (context?: string) => RestConfig {
  const config = documentIn(secret, key);
  const entry = (section: string, name: unknown): JsonObject => {
    const named = listAt(config, `${section}s`).find((item) => own(item, 'name') === name);
    return mapAt(named, section);
  };
  const [first, ...others] = listAt(config, 'contexts');
  return (wanted) => {
    const name = wanted ?? (config['current-context'] || (others.length === 0 && own(first, 'name')));
    const context = entry('context', name);
    if (!context.cluster && wanted === undefined) throw invalid('the kubeconfig has no current context');
    if (!context.cluster)
      throw new TrueupError({ code: 'ContextNotFound', message: `the kubeconfig has no context "${wanted}"` });
    const [cluster, user] = [entry('cluster', context.cluster), entry('user', context.user)];

    const file = PATH_FIELDS.find((field) => cluster[field] || user[field]);
    if (file) throw invalid(`the kubeconfig has ${file}, but one in a Secret may not name a file`);
    const { server } = cluster;
    if (typeof server !== 'string' || !server.startsWith('https://'))
      throw invalid('the Secret names no server that starts with https://');
    const plugin = ['exec', 'auth-provider'].find((field) => user[field]);
    if (plugin && !plugins) throw invalid(`the kubeconfig has ${plugin}, but may hold only a token or a certificate`);
    if (user.exec && plugins) checkPlugin(user.exec, plugins);
    const namespace = (context.namespace as string | undefined) || 'default';
    return { context: name, namespace, cluster: { ...cluster, server }, user } as RestConfig;
  };
}

function documentIn(secret: KubeObject, key: string | undefined): JsonObject {
  const textOf = (wanted: string): string | undefined => {
    const bytes = bytesIn(secret, wanted);
    return bytes && (attempt(() => decodeText(bytes, wanted)) ?? bytes.toString());
  };
  const kubeconfig = (key ? [key] : USUAL_KEYS).map(textOf).find(Boolean);
  const [server, config] = [textOf('server'), textOf('config')];
  if (server && config && (!kubeconfig || key === 'config'))
    return fromArgo(textOf('name')?.trim() || 'default', server.trim(), parseMap(config));
  if (!kubeconfig) throw invalid(`the Secret has no key ${key ?? USUAL_KEYS.join(' or ')}`);
  return parseMap(kubeconfig);
}

function parseMap(text: string): JsonObject {
  try {
    const value = parseDocuments(text, 'kubeconfig', { repeatedKeys: 'last-wins' })[0]?.value;
    if (isMap(value)) return value;
  } catch {
    // The parser's message could quote a token.
  }
  throw invalid('the Secret does not hold a map in YAML or JSON');
}

/** A kubeconfig with one context, which has the cluster's name. */
function fromArgo(context: string, server: string, config: JsonObject): JsonObject {
  if (config.awsAuthConfig) throw invalid("awsAuthConfig needs Argo CD's own program; use execProviderConfig");
  const [tls, plugin] = [mapAt(config, 'tlsClientConfig'), config.execProviderConfig];
  const env = Object.entries(mapAt(plugin, 'env')).map(([name, value]) => ({ name, value }));
  const cluster = {
    server,
    'certificate-authority-data': tls.caData,
    'insecure-skip-tls-verify': tls.insecure,
    'tls-server-name': tls.serverName,
    'proxy-url': config.proxyUrl,
  };
  const user = {
    token: config.bearerToken,
    username: config.username,
    password: config.password,
    'client-certificate-data': tls.certData,
    'client-key-data': tls.keyData,
    exec: isMap(plugin) ? { ...plugin, env } : undefined,
  };
  return {
    contexts: [{ name: context, context: { cluster: context, user: context } }],
    clusters: [{ name: context, cluster }],
    users: [{ name: context, user }],
  };
}

function checkPlugin(exec: unknown, { allowExec = [], allowExecEnv = [] }: ExecAllowlist): void {
  const command = stringAt(exec, 'command') ?? '';
  if (!allowExec.includes(command))
    throw new TrueupError({
      code: 'PluginNotAllowed',
      message: `the kubeconfig runs ${JSON.stringify(command)}`,
      hint: 'start the hub with that plugin allowed',
    });
  if (!Array.isArray(at(exec, 'env') ?? [])) throw invalid("the plugin's env is not a list");
  const refused = listAt(exec, 'env')
    .map((variable) => stringAt(variable, 'name') ?? '')
    .find((name) => !allowExecEnv.includes(name));
  if (refused !== undefined)
    throw new TrueupError({
      code: 'PluginEnvNotAllowed',
      message: `the kubeconfig sets ${JSON.stringify(refused)} for its plugin`,
      hint: 'start the hub with that variable allowed',
    });
  (exec as ExecEntry).interactiveMode = 'Never';
}
