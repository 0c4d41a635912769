// Makes a template into an npm package. trueup is in no registry, so the package gets a tarball of the copy that is
// running. Unlike a link to that copy, it works on every machine that has the project.

import { existsSync } from 'node:fs';
import { cp, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { create } from 'tar/create';
import own from '../../../package.json' with { type: 'json' };
import { omit } from '../../objects/data/values.ts';
import type { Template } from './templates.ts';

/** From the command's bundle. */
const ROOT = join(import.meta.dirname, '..', '..');

const TSCONFIG = {
  compilerOptions: {
    strict: true,
    target: 'es2023',
    lib: ['es2023'],
    module: 'nodenext',
    types: ['node'],
    skipLibCheck: true,
    rewriteRelativeImportExtensions: true,
    rootDir: '.',
    outDir: 'dist',
  },
};

export async function packageFiles(name: string, template: Template): Promise<Record<string, string | Buffer>> {
  const tarball = `vendor/trueup-${own.version}.tgz`;
  const { typescript, '@types/node': nodeTypes } = own.devDependencies;
  const manifest = {
    name,
    private: true,
    type: 'module',
    scripts: { typecheck: 'tsc --noEmit', ...template.scripts },
    dependencies: { trueup: `file:${tarball}`, ...(template.usesZod && { zod: own.dependencies.zod }) },
    devDependencies: { '@types/node': nodeTypes, typescript },
  };
  return {
    ...template.files,
    'package.json': asJson(manifest),
    'tsconfig.json': asJson(TSCONFIG),
    '.gitignore': 'node_modules/\ndist/\n',
    [tarball]: await ownTarball(),
  };
}

/** Without the scripts, since it is built already and npm would offer to build it again. */
async function ownTarball(): Promise<Buffer> {
  const copy = await mkdtemp(join(tmpdir(), 'trueup-'));
  try {
    const entries = ['LICENSE', ...own.files].filter((entry) => existsSync(join(ROOT, entry)));
    for (const entry of entries) await cp(join(ROOT, entry), join(copy, entry), { recursive: true, dereference: true });
    await writeFile(join(copy, 'package.json'), asJson(omit(own, ['scripts', 'devDependencies'])));
    const options = { cwd: copy, prefix: 'package', gzip: true, portable: true };
    return await create(options, ['package.json', ...entries]).concat();
  } finally {
    await rm(copy, { recursive: true, force: true });
  }
}

function asJson(value: object): string {
  return `${JSON.stringify(value, null, 2)}\n`;
}
