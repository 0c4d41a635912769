// Reads a member's address and credentials from its Secret: a kubeconfig, or one of Argo CD's cluster Secrets.
// Whoever can write that Secret must not thereby get to run programs or read files on the hub.

import { TrueupError } from '../../base/errors.ts';
import type { ExecEntry, RestConfig, UserEntry } from '../../kube/auth/kubeconfig.ts';
import { at, isMap, listAt, mapAt, own, stringAt, type JsonObject } from '../../objects/data/values.ts';
import { bytesIn } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { parseDocuments } from '../../objects/yaml/documents.ts';

export interface ExecAllowlist {
  /** The credential plugins that may run, each spelt exactly as the kubeconfig's `command`. */
  readonly allowExec?: readonly string[] | undefined;
  /** The variables that a kubeconfig may set for its plugin. LD_PRELOAD, for one, would run any code. */
  readonly allowExecEnv?: readonly string[] | undefined;
}

const USUAL_KEYS = ['value', 'kubeconfig'];
const FILE_FIELDS = ['certificate-authority', 'client-certificate', 'client-key', 'tokenFile'];

const invalid = (message: string): TrueupError => new TrueupError({ code: 'InvalidCredentials', message });

/** No error quotes a credential from the Secret. */
export function restConfigFromSecret(
  name: string,
  secret: KubeObject,
  key: string | undefined,
  allowed: ExecAllowlist,
): RestConfig {
  const textOf = (wanted: string): string | undefined => bytesIn(secret, wanted)?.toString();
  const kubeconfig = (key ? [key] : USUAL_KEYS).map(textOf).find(Boolean);
  const [server, config] = [textOf('server'), textOf('config')];
  const isArgo = server && config && (!kubeconfig || key === 'config');
  if (!isArgo && !kubeconfig) throw invalid(`the Secret has no key ${key ?? USUAL_KEYS.join(' or ')}`);
  const { cluster, user } = isArgo
    ? fromArgo(server.trim(), parseMap(config))
    : fromKubeconfig(parseMap(kubeconfig ?? ''));

  const file = FILE_FIELDS.find((field) => cluster[field] || user[field]);
  if (file) throw invalid(`the kubeconfig has ${file}, and may not read a file of the hub's`);
  if (typeof cluster.server !== 'string' || !cluster.server.startsWith('https://'))
    throw invalid('the Secret names no server that starts with https://');
  if (user.exec) checkPlugin(user.exec, allowed);
  const endpoint = { ...cluster, server: cluster.server };
  return { context: name, namespace: 'default', cluster: endpoint, user: user as UserEntry };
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

function fromKubeconfig(config: JsonObject): { cluster: JsonObject; user: JsonObject } {
  const entry = (section: string, name: unknown): JsonObject => {
    const named = listAt(config, `${section}s`).find((item) => own(item, 'name') === name);
    return mapAt(named, section);
  };
  const [first, ...others] = listAt(config, 'contexts');
  const context = entry('context', config['current-context'] || (others.length === 0 && own(first, 'name')));
  if (!context.cluster) throw invalid('the kubeconfig has no current context');
  return { cluster: entry('cluster', context.cluster), user: entry('user', context.user) };
}

function fromArgo(server: string, config: JsonObject): { cluster: JsonObject; user: JsonObject } {
  if (config.awsAuthConfig) throw invalid("awsAuthConfig needs Argo CD's own program; use execProviderConfig");
  const [tls, plugin] = [mapAt(config, 'tlsClientConfig'), config.execProviderConfig];
  const env = Object.entries(mapAt(plugin, 'env')).map(([name, value]) => ({ name, value }));
  return {
    cluster: {
      server,
      'certificate-authority-data': tls.caData,
      'insecure-skip-tls-verify': tls.insecure,
      'tls-server-name': tls.serverName,
      'proxy-url': config.proxyUrl,
    },
    user: {
      token: config.bearerToken,
      username: config.username,
      password: config.password,
      'client-certificate-data': tls.certData,
      'client-key-data': tls.keyData,
      exec: isMap(plugin) ? { ...plugin, env } : undefined,
    },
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
