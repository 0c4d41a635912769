// Reads manifests as they are written. Nothing is decrypted, so no secret of a file can end up in an App.

import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { attempt } from '../../base/errors.ts';
import { decodeText } from '../../objects/data/text.ts';
import { isMap } from '../../objects/data/values.ts';
import { flattenLists } from '../../objects/lists.ts';
import { parseDocuments, type YamlDocument } from '../../objects/yaml/documents.ts';
import { isKustomization, loadKustomize, readDocuments, readStream, type SourceContext } from '../../sources/index.ts';

type FileContext = Pick<SourceContext, 'env' | 'signal' | 'stdin' | 'access'>;

const STDIN = '<stdin>';

/** `path` is a file, a kustomization or `-`. */
export async function objectsAt(path: string, context: FileContext): Promise<object[]> {
  return (await documentsAt(path, context)).flatMap(({ value, origin }) => flattenLists(value, origin)).filter(isMap);
}

async function documentsAt(path: string, context: FileContext): Promise<Pick<YamlDocument, 'value' | 'origin'>[]> {
  const { stdin = process.stdin, signal } = context;
  if (path === '-') return parseDocuments(decodeText(await readStream(stdin, STDIN, signal), STDIN), STDIN);
  if (!isKustomization(path)) return readDocuments(path, signal);
  // Flux lets a kustomization read any file of its repository.
  const text = await (await loadKustomize()).buildUndecrypted(path, { ...context, kustomize: { filesAbove: true } });
  return parseDocuments(text, path).map(({ value }) => ({ value, origin: { file: path, lineOf: () => undefined } }));
}

/** As Flux finds them: the manifests at or below `path`, and the folders there that have a kustomization. A chart holds neither. */
export function sourcesAt(path: string, manifest = /\.ya?ml$/): string[] {
  const entries = isKustomization(path) ? undefined : attempt(() => readdirSync(path, { withFileTypes: true }));
  if (!entries) return [path];
  if (entries.some(({ name }) => name === 'Chart.yaml')) return [];
  return entries
    .filter((entry) => !/^(\.|node_modules$)/.test(entry.name) && (entry.isDirectory() || manifest.test(entry.name)))
    .flatMap(({ name }) => sourcesAt(join(path, name), manifest))
    .sort();
}
