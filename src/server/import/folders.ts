// How Flux reads a folder that has no kustomization.

import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { attempt } from '../../base/errors.ts';
import { isKustomization } from '../../sources/index.ts';

/** The manifests at or below `path`, and the folders there that have a kustomization. A chart holds neither. */
export function sourcesAt(path: string, manifest = /\.ya?ml$/): string[] {
  const entries = isKustomization(path) ? undefined : attempt(() => readdirSync(path, { withFileTypes: true }));
  if (!entries) return [path];
  if (entries.some(({ name }) => name === 'Chart.yaml')) return [];
  return entries
    .filter((entry) => !/^(\.|node_modules$)/.test(entry.name) && (entry.isDirectory() || manifest.test(entry.name)))
    .flatMap(({ name }) => sourcesAt(join(path, name), manifest))
    .sort();
}
