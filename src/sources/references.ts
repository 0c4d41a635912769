// Reports to a `SourceAccess` the other files that a kustomization, a module or a Jsonnet file refers to.

import { existsSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { attempt } from '../base/errors.ts';
import { listAt, stringAt } from '../objects/data/values.ts';
import { parseDocuments } from '../objects/yaml/documents.ts';
import type { SourceAccess } from './context.ts';

export const KUSTOMIZATIONS = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];

/** These may name another folder. Kustomize itself keeps every other path inside the kustomization's own. */
const FOLDER_FIELDS = ['resources', 'bases', 'components', 'generators', 'transformers', 'validators'];
const REMOTE = /^([a-z][a-z0-9+.-]*:\/\/|git::|[\w.-]+@[\w.-]+[:/]|github\.com[:/])/i;

export function reportKustomization(folder: string, access: SourceAccess, visited = new Set<string>()): void {
  access.read(folder);
  const file = KUSTOMIZATIONS.map((name) => join(folder, name)).find((path) => existsSync(path));
  const real = file && realpathSync.native(folder);
  if (!file || !real || visited.has(real)) return;
  visited.add(real);
  // Kustomize takes its keys in any case.
  const entries = parseDocuments(readFileSync(file, 'utf8'), file).flatMap(({ value }) =>
    Object.entries(Object(value) as object),
  );
  for (const [key, value] of entries) {
    const field = key.toLowerCase();
    const items: unknown[] = [value].flat();
    for (const path of items.flatMap((item) => pathsIn(item, field))) {
      if (REMOTE.test(path)) access.run(file, 'it names a remote source');
      else if (FOLDER_FIELDS.includes(field) && !path.includes('\n'))
        reportKustomization(resolve(real, path), access, visited);
    }
  }
}

function pathsIn(item: unknown, field: string): string[] {
  if (typeof item === 'string') return [item];
  if (!/^(patches|replacements|openapi|.*generator$)/.test(field)) return [];
  const listed = [stringAt(item, 'path'), stringAt(item, 'env'), ...listAt(item, 'envs'), ...listAt(item, 'files')];
  return listed.flatMap((path) => (typeof path === 'string' ? path.replace(/^[^=:]*=/, '') : []));
}

const IMPORT = /\b(?:from|import|importstr|importbin|require)\s*\(?\s*@?(['"])([^'"\n]+)\1/g;
const CODE = /\.(jsonnet|libsonnet|[cm]?[jt]sx?)$/;

/** Matches imports with a pattern, so it may report one in a comment, and misses a computed path. */
export function reportImports(
  file: string,
  libraries: readonly string[],
  access: SourceAccess,
  visited = new Set<string>(),
): void {
  if (visited.has(file)) return;
  visited.add(file);
  access.read(file);
  if (!CODE.test(file)) return;
  for (const [, , path = ''] of readFileSync(file, 'utf8').matchAll(IMPORT)) {
    const spellings = [
      path,
      path.replace(/js$/, 'ts'),
      ...['.ts', '.js', '/index.ts', '/index.js'].map((ending) => path + ending),
    ];
    const found = [dirname(file), ...libraries]
      .flatMap((folder) => spellings.map((name) => resolve(folder, name)))
      .find((candidate) => attempt(() => statSync(candidate).isFile()));
    if (found) reportImports(found, libraries, access, visited);
  }
}
