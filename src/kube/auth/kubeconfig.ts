// Finds and merges kubeconfig files by kubectl's rules. A difference here could mean writing to another cluster.

import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve, sep } from 'node:path';
import { listSome } from '../../base/collections.ts';
import { codeOf, messageOf, TrueupError, type Problem } from '../../base/errors.ts';
import type { Environment } from '../../base/programs.ts';
import { decodeText } from '../../objects/data/text.ts';
import { isMap, listAt, mapAt, stringAt, type JsonObject } from '../../objects/data/values.ts';
import { parseDocuments } from '../../objects/yaml/documents.ts';
import { mistypedField } from './kubeconfig-types.ts';

export interface ClusterEntry {
  server?: string;
  'certificate-authority'?: string;
  'certificate-authority-data'?: string;
  'insecure-skip-tls-verify'?: boolean;
  'tls-server-name'?: string;
  'proxy-url'?: string;
  'disable-compression'?: boolean;
  extensions?: { name: string; extension: unknown }[];
}

export interface ExecEntry {
  apiVersion?: string;
  command?: string;
  args?: string[];
  env?: { name: string; value: string }[];
  installHint?: string;
  provideClusterInfo?: boolean;
  interactiveMode?: 'Never' | 'IfAvailable' | 'Always';
}

export interface UserEntry {
  token?: string;
  tokenFile?: string;
  username?: string;
  password?: string;
  'client-certificate'?: string;
  'client-certificate-data'?: string;
  'client-key'?: string;
  'client-key-data'?: string;
  exec?: ExecEntry;
  'auth-provider'?: { name?: string; config?: Record<string, string> };
  as?: string;
  'as-uid'?: string;
  'as-groups'?: string[];
  'as-user-extra'?: Record<string, string[]>;
}

/** One context, with its cluster and user looked up and their file paths made absolute. */
export interface RestConfig {
  readonly context: string;
  readonly namespace: string;
  readonly cluster: ClusterEntry & { server: string };
  readonly user: UserEntry;
  /** Where a user with an auth-provider is defined, so that new tokens can be stored. A hub's member has no file. */
  readonly userSource?: UserSource;
  /** Throws for a server, a proxy or the target of a redirect that must not be connected to. */
  readonly checkAddress?: (url: URL) => void;
  /** For a server that is not trusted: the most bytes of one answer, also once decompressed, or of one watch event. */
  readonly maxAnswerBytes?: number;
}

export interface UserSource {
  readonly file: string;
  readonly name: string;
}

export interface KubeconfigOptions {
  kubeconfig?: string | undefined;
  /** In place of any file, and of the Pod's ServiceAccount. */
  kubeconfigText?: string | readonly string[] | undefined;
  context?: string | undefined;
  env: Environment;
  /** Where a Pod finds its ServiceAccount. */
  serviceAccountFolder?: string;
}

interface MergedKubeconfig {
  currentContext: string;
  cluster: Map<string, JsonObject>;
  user: Map<string, JsonObject>;
  context: Map<string, JsonObject>;
  fileOfUser: Map<string, string>;
}

export const PATH_FIELDS = ['certificate-authority', 'client-certificate', 'client-key', 'tokenFile'];

/** A file, or a text that goes by a name in problems. */
interface KubeconfigSource {
  readonly file: string;
  readonly text?: string;
}

function sourcesOf({ kubeconfig, kubeconfigText, env }: KubeconfigOptions): KubeconfigSource[] {
  // An error about a file has its name, which would here be the credentials.
  if (kubeconfig && (typeof kubeconfig !== 'string' || /\n|^\s*\{/.test(kubeconfig)))
    fail('InvalidArgument', "kubeconfig must be a file's path", 'pass its content as kubeconfigText');
  if (kubeconfigText !== undefined) {
    const texts = [kubeconfigText].flat();
    if (kubeconfig) fail('InvalidArgument', 'kubeconfig and kubeconfigText cannot both be given');
    if (texts.length === 0 || texts.some((text) => typeof text !== 'string' || !text.trim()))
      fail('InvalidArgument', 'kubeconfigText must be the YAML or JSON text of a kubeconfig, or a list of such texts');
    return texts.map((text, index) => ({ file: `kubeconfigText${texts.length > 1 ? `[${index}]` : ''}`, text }));
  }
  if (kubeconfig) return [{ file: kubeconfig }];
  const files = env.KUBECONFIG
    ? env.KUBECONFIG.split(delimiter).filter(Boolean)
    : [join(env.HOME ?? homedir(), '.kube', 'config')];
  return files.map((file) => ({ file }));
}

export function contextNames(options: KubeconfigOptions): string[] {
  return [...merge(sourcesOf(options), false).context.keys()];
}

export function loadRestConfig(options: KubeconfigOptions): RestConfig {
  const sources = sourcesOf(options);
  const merged = merge(sources, Boolean(options.kubeconfig));

  const name = options.context || merged.currentContext;
  const known =
    merged.context.size > 0
      ? `the contexts are ${listSome([...merged.context.keys()], 8)}`
      : `no context is defined in ${sources.map(({ file }) => file).join(', ')}`;
  if (!name) return inClusterConfig(options) ?? fail('NoCluster', 'no cluster is configured', known);
  const context = merged.context.get(name) ?? fail('ContextNotFound', `the context "${name}" does not exist`, known);
  const [clusterName = '', userName = ''] = [stringAt(context, 'cluster'), stringAt(context, 'user')];
  const namespace = stringAt(context, 'namespace');
  // In a Pod, a context may do no more than choose the namespace.
  const inCluster = clusterName || userName ? undefined : inClusterConfig(options);
  if (inCluster) return { ...inCluster, namespace: namespace || inCluster.namespace };
  const cluster = merged.cluster.get(clusterName);
  const server = stringAt(cluster, 'server');
  if (!server) throw invalidKubeconfig(`the context "${name}" names the cluster "${clusterName}", which has no server`);
  const user: UserEntry = merged.user.get(userName) ?? {};
  const file = user['auth-provider'] && merged.fileOfUser.get(userName);
  return {
    context: name,
    namespace: namespace || 'default',
    cluster: { ...cluster, server },
    user,
    ...(file && { userSource: { file, name: userName } }),
  };
}

function fail(code: string, message: string, hint?: string): never {
  throw new TrueupError({ code, message, ...(hint && { hint }) });
}

export function invalidKubeconfig(message: string, details?: Pick<Problem, 'file' | 'line' | 'hint'>): TrueupError {
  return new TrueupError({ code: 'InvalidKubeconfig', message, ...details });
}

/** The first file to set the current context, or to define a name, wins. Entries are not merged field by field. */
function merge(sources: readonly KubeconfigSource[], required: boolean): MergedKubeconfig {
  const merged: MergedKubeconfig = {
    currentContext: '',
    cluster: new Map(),
    user: new Map(),
    context: new Map(),
    fileOfUser: new Map(),
  };
  for (const { file, text } of sources) {
    const config = text === undefined ? readKubeconfig(file, required) : parseKubeconfig(Buffer.from(text), file);
    merged.currentContext ||= stringAt(config, 'current-context') ?? '';
    for (const section of ['cluster', 'user', 'context'] as const) {
      const names = new Set<string>();
      for (const entry of listAt(config, `${section}s`)) {
        const name = stringAt(entry, 'name') ?? '';
        if (names.has(name)) throw invalidKubeconfig(`defines the ${section} "${name}" twice`, { file });
        names.add(name);
        if (merged[section].has(name)) continue;
        merged[section].set(name, withAbsolutePaths(mapAt(entry, section), dirname(file)));
        if (section === 'user' && text === undefined) merged.fileOfUser.set(name, resolve(file));
      }
    }
  }
  return merged;
}

export function readKubeconfig(file: string, required: boolean): unknown {
  let bytes: Buffer;
  try {
    bytes = readFileSync(file);
  } catch (error) {
    if (codeOf(error) === 'ENOENT' && !required) return undefined;
    throw new TrueupError({
      code: 'FileUnreadable',
      file,
      message: `the kubeconfig cannot be read: ${messageOf(error)}`,
    });
  }
  return parseKubeconfig(bytes, file);
}

function parseKubeconfig(bytes: Buffer, file: string): unknown {
  const [document] = parseDocuments(decodeText(bytes, file), file, { repeatedKeys: 'last-wins' });
  if (!document) return undefined;
  const { value, origin } = document;
  if (!isMap(value) || (value.kind ?? 'Config') !== 'Config') throw invalidKubeconfig('is not a kubeconfig', { file });
  const mistyped = mistypedField(value);
  if (!mistyped) return value;
  const { path, message, ...hint } = mistyped;
  throw invalidKubeconfig(message, { file, line: origin.lineOf(path), ...hint });
}

function withAbsolutePaths(entry: JsonObject, folder: string): JsonObject {
  for (const field of PATH_FIELDS) {
    const path = stringAt(entry, field);
    if (path) entry[field] = resolve(folder, path);
  }
  // A bare command is looked up in PATH.
  const command = stringAt(entry, 'exec.command');
  if (command?.includes(sep)) mapAt(entry, 'exec').command = resolve(folder, command);
  return entry;
}

function inClusterConfig({
  env,
  kubeconfigText,
  serviceAccountFolder = '/var/run/secrets/kubernetes.io/serviceaccount',
}: KubeconfigOptions): RestConfig | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  const contentOf = (name: string): string | undefined => {
    try {
      return readFileSync(join(serviceAccountFolder, name), 'utf8').trim();
    } catch {
      return undefined;
    }
  };
  if (kubeconfigText !== undefined || !host || !port || contentOf('token') === undefined) return undefined;
  const authority = join(serviceAccountFolder, 'ca.crt');
  return {
    context: 'in-cluster',
    namespace: env.POD_NAMESPACE || contentOf('namespace') || 'default',
    cluster: {
      server: `https://${host.includes(':') ? `[${host}]` : host}:${port}`,
      ...(existsSync(authority) && { 'certificate-authority': authority }),
    },
    user: { tokenFile: join(serviceAccountFolder, 'token') },
  };
}

/** A certificate or key, which a kubeconfig gives either inline or as a file. */
export function readPem(data: string | undefined, file: string | undefined): string | undefined {
  if (data) return Buffer.from(data, 'base64').toString();
  return file ? readReferencedFile(file) : undefined;
}

export function readReferencedFile(file: string): string {
  try {
    return readFileSync(file, 'utf8');
  } catch (error) {
    throw new TrueupError({
      code: 'FileUnreadable',
      file,
      message: `is named by the kubeconfig, but cannot be read: ${messageOf(error)}`,
    });
  }
}
