// From a Secret to a way into a member. Whoever can write the Secret must not get to run programs or read files here.

import { TrueupError } from '../../base/errors.ts';
import type { ExecEntry, RestConfig, UserEntry } from '../../kube/auth/kubeconfig.ts';
import { bytesIn } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { at, isMap, listAt, mapAt, own, stringAt, type Fields } from '../../objects/data/values.ts';
import { parseDocuments } from '../../objects/yaml/documents.ts';

export interface ExecAllowlist {
  /** The credential plugins that may be run, each just as a kubeconfig names it. */
  readonly allowExec?: readonly string[] | undefined;
  /** The variables that it may set for them. One such as LD_PRELOAD would be as good as a program. */
  readonly allowExecEnv?: readonly string[] | undefined;
}

const USUAL_KEYS = ['value', 'kubeconfig'];
const FILE_FIELDS = ['certificate-authority', 'client-certificate', 'client-key', 'tokenFile'];

/** No error quotes the Secret. */
export function targetFromSecret(
  name: string,
  secret: KubeObject,
  key: string | undefined,
  allowed: ExecAllowlist,
): RestConfig {
  const textOf = (wanted: string): string | undefined => bytesIn(secret, wanted)?.toString();
  const kubeconfig = (key ? [key] : USUAL_KEYS).map(textOf).find(Boolean);
  const [server, config] = [textOf('server'), textOf('config')];
  const isArgo = server && config && (!kubeconfig || key === 'config');
  if (!isArgo && !kubeconfig) throw new TrueupError(`the Secret has no key ${key ?? USUAL_KEYS.join(' or ')}`);
  const { cluster, user } = isArgo ? fromArgo(server.trim(), parsed(config)) : fromKubeconfig(parsed(kubeconfig ?? ''));

  const file = FILE_FIELDS.find((field) => cluster[field] || user[field]);
  if (file) throw new TrueupError(`the kubeconfig has ${file}, and may not read a file of the hub's`);
  if (typeof cluster.server !== 'string' || !cluster.server.startsWith('https://'))
    throw new TrueupError('the Secret names no server that starts with https://');
  if (user.exec) checkPlugin(user.exec, allowed);
  return {
    context: name,
    namespace: 'default',
    cluster: { ...cluster, server: cluster.server },
    user: user as UserEntry,
  };
}

function parsed(text: string): Fields {
  try {
    const value = parseDocuments(text, 'kubeconfig', { repeatedKeys: 'last-wins' })[0]?.value;
    if (isMap(value)) return value;
  } catch {
    // The reader's message could quote a token.
  }
  throw new TrueupError('the Secret does not hold a map in YAML or JSON');
}

function fromKubeconfig(config: Fields): { cluster: Fields; user: Fields } {
  const entry = (section: string, name: unknown): Fields =>
    mapAt(
      listAt(config, `${section}s`).find((item) => own(item, 'name') === name),
      section,
    );
  const [first, ...others] = listAt(config, 'contexts');
  const context = entry('context', config['current-context'] || (others.length === 0 && own(first, 'name')));
  if (!context.cluster) throw new TrueupError('the kubeconfig has no current context');
  return { cluster: entry('cluster', context.cluster), user: entry('user', context.user) };
}

function fromArgo(server: string, config: Fields): { cluster: Fields; user: Fields } {
  if (config.awsAuthConfig) throw new TrueupError("awsAuthConfig needs Argo CD's own program; use execProviderConfig");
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
    throw new TrueupError(`the kubeconfig runs ${JSON.stringify(command)}, which --allow-exec does not list`);
  if (!Array.isArray(at(exec, 'env') ?? [])) throw new TrueupError("the plugin's env is not a list");
  const refused = listAt(exec, 'env')
    .map((variable) => stringAt(variable, 'name') ?? '')
    .find((name) => !allowExecEnv.includes(name));
  if (refused !== undefined)
    throw new TrueupError(
      `the kubeconfig sets ${JSON.stringify(refused)} for its plugin, which --allow-exec-env does not list`,
    );
  (exec as ExecEntry).interactiveMode = 'Never';
}
