import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { isMap, listAt, stringAt, type JsonObject } from '../objects/data/values.ts';
import { parseDocuments } from '../objects/yaml/documents.ts';

export interface KubeconfigEntry {
  readonly name: string;
  readonly server: string;
  readonly authority: Buffer;
  readonly token: string;
}

export function kubeconfigOf({ name, server, authority, token }: KubeconfigEntry): JsonObject {
  return {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    clusters: [{ name, cluster: { server, 'certificate-authority-data': authority.toString('base64') } }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
  };
}

/** Edits the sandbox's own kubeconfig, keeping what `kubectl config` has changed in it. */
export function editKubeconfig(file: string, added: readonly KubeconfigEntry[], removed: readonly string[]): void {
  const [document] = existsSync(file) ? parseDocuments(readFileSync(file, 'utf8'), file) : [];
  const config: JsonObject = isMap(document?.value) ? document.value : { apiVersion: 'v1', kind: 'Config' };
  const nameOf = (entry: unknown): string => stringAt(entry, 'name') ?? '';
  for (const section of ['clusters', 'users', 'contexts']) {
    const entries = new Map(listAt(config, section).map((entry) => [nameOf(entry), entry]));
    for (const name of removed) entries.delete(name);
    for (const entry of added) {
      if (section !== 'contexts' || !entries.has(entry.name))
        entries.set(entry.name, listAt(kubeconfigOf(entry), section)[0]);
    }
    config[section] = [...entries.values()];
  }
  const contexts = listAt(config, 'contexts').map(nameOf);
  if (contexts.length === 0) return rmSync(file, { force: true });
  if (!contexts.includes(String(config['current-context']))) config['current-context'] = contexts[0];
  const partial = `${file}.${process.pid}`;
  writeFileSync(partial, `${JSON.stringify(config, null, 2)}\n`, { mode: 0o600 });
  renameSync(partial, file);
}
