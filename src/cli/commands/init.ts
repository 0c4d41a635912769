import { lstatSync, mkdirSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { attempt, messageOf, TrueupError } from '../../base/errors.ts';
import { isDnsLabel } from '../../objects/identity.ts';
import { loadProjects } from '../../sources/index.ts';
import { packageFiles } from '../init/package.ts';
import { APP, OPERATOR } from '../init/templates.ts';
import type { Session } from '../session.ts';

type Flags = { app?: string; template?: 'app' | 'operator' };

export async function initCommand(session: Session, { app, template }: Flags, [folder = '.']: string[]): Promise<0> {
  const name = app ?? nameOf(folder);
  if (!isDnsLabel(name))
    throw new TrueupError({
      code: 'InvalidAppName',
      message: `"${name}" is not a valid app name`,
      hint: 'use lower-case letters, digits and dashes',
    });
  const created = writeNew(folder, {
    ...(template !== 'operator' && (await loadProjects()).projectFiles(name)),
    ...(template && (await packageFiles(name, template === 'app' ? APP : OPERATOR))),
  });
  session.out.print(created.map((file) => [['green', 'created'], ` ${file}`]));
  const next = template ? 'npm install && npm test' : 'trueup apply -e dev --create-namespace';
  session.err.line(resolve(folder) === resolve('.') ? 'Next: ' : `Next, in ${folder}: `, ['bold', next]);
  return 0;
}

function nameOf(folder: string): string {
  return basename(resolve(folder))
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .replace(/^-|-$/g, '');
}

/** Writes all of the files or none, and overwrites nothing. A repository's own `.gitignore` is no obstacle. */
function writeNew(folder: string, contents: Readonly<Record<string, string | Buffer>>): string[] {
  const exists = (file: string): boolean => attempt(() => lstatSync(file)) !== undefined;
  const files = Object.entries(contents)
    .map(([name, content]) => ({ file: join(folder, name), content }))
    .filter(({ file }) => basename(file) !== '.gitignore' || !exists(file));
  const existing = files.find(({ file }) => exists(file));
  if (existing)
    throw new TrueupError({
      code: 'AlreadyExists',
      file: existing.file,
      message: 'exists already, and is left as it is',
    });
  try {
    for (const { file } of files) mkdirSync(dirname(file), { recursive: true });
    for (const { file, content } of files) writeFileSync(file, content, { flag: 'wx' });
  } catch (error) {
    throw new TrueupError({ code: 'FileUnwritable', file: folder, message: `cannot be written: ${messageOf(error)}` });
  }
  return files.map(({ file }) => file);
}
