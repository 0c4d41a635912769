// Finds the files that a module or a Jsonnet file reads. It goes by patterns, so it may find an import in a comment.

import { existsSync } from 'node:fs';
import { dirname, isAbsolute, join, relative, resolve } from 'node:path';
import { attempt } from '../../base/errors.ts';
import type { SourceAccess } from '../context.ts';
import { readIfFile } from '../files.ts';
import { Inputs, type Role } from '../inputs.ts';
import { ImportResolver, isFile } from './module-imports.ts';

const JSONNET_IMPORT = /\bimport(str|bin)?(?:\s|\/\*[^*]*\*\/|(?:\/\/|#).*\n)*@?(['"])([^'"\n]+)\2/g;
const MODULE_IMPORT = /\b(?:from|import|require)\s*\(?\s*(['"`])([^'"`\n]+)\1/g;
/** Such as the argument of `readFileSync`. */
const FILE_NAME = /(['"`])([\w.][\w./@-]*\.\w+)\1/g;
/** Such as `./settings/${env}.json`. */
const COMPUTED_PATH = /['"`](\.\.?\/[\w./@-]*)(?:\$\{|['"]\s*\+)/g;
const WRITES = /\b(write|append|copy)File|createWriteStream|child_process/;
const CODE = /\.[cm]?[jt]sx?$/;
const IMPORTABLE = /\.([cm]?[jt]sx?|json|ya?ml)$/;

/** `libraries` are the folders that Jsonnet searches. `onFile` hears of each file, with its text if it is code. */
export function codeInputs(
  entry: string,
  libraries: readonly string[],
  access: SourceAccess | undefined,
  onFile?: (path: string, code: string) => void,
): Inputs {
  const inputs = new Inputs();
  const imports = new ImportResolver();
  const visited = new Set<string>();
  const mentioned = new Set<string>();
  const visit = (path: string, role: Role, language: 'jsonnet' | 'module' | undefined): void => {
    if (visited.size === visited.add(`${path}\0${language}`).size) return;
    access?.read(path);
    const bytes = readIfFile(path);
    inputs.add(isAbsolute(entry) ? path : relative('.', path), role, bytes);
    const code = (language && bytes?.toString()) ?? '';
    onFile?.(path, code);
    if (language === 'jsonnet') {
      for (const [, raw, , name = ''] of code.matchAll(JSONNET_IMPORT)) {
        const found = [dirname(path), ...libraries].map((folder) => resolve(folder, name)).find(isFile);
        if (found) visit(found, 'data', raw || found.endsWith('.json') ? undefined : language);
      }
      return;
    }
    for (const [, , name = ''] of code.matchAll(MODULE_IMPORT)) {
      const found = imports.fileOf(name, path);
      if (found) visit(found, 'data', CODE.test(found) ? language : undefined);
    }
    // To watch a file that the module writes would be to load the module for ever.
    if (WRITES.test(code)) return;
    for (const [, , name = ''] of code.matchAll(FILE_NAME))
      for (const folder of [dirname(path), '.']) mentioned.add(resolve(folder, name));
    for (const [, start = ''] of access ? code.matchAll(COMPUTED_PATH) : []) {
      const folder = dirname(join(dirname(path), `${start}*`));
      if (existsSync(folder)) attempt(() => access?.read(folder, IMPORTABLE));
    }
  };
  visit(resolve(entry), 'data', CODE.test(entry) ? 'module' : 'jsonnet');
  for (const path of imports.configs.keys()) attempt(() => access?.read(path));
  // A module has all our rights, so a file that `access` forbids is only left unchecked.
  for (const path of mentioned) if (isFile(path)) attempt(() => visit(path, 'mentioned', undefined));
  return inputs;
}

export function reportImports(file: string, libraries: readonly string[], access: SourceAccess): void {
  codeInputs(file, libraries, access);
}
