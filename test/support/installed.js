// The package as users get it: installed outside the checkout.

import { cpSync, existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inject } from 'vitest';
import { ROOT } from '../../scripts/support/tools.js';
import { ok } from './fixture.js';
import { eventually, run } from './process.js';

const SOURCES = 'src web scripts package.json package-lock.json .npmrc .gitignore tsconfig.json LICENSE'.split(' ');

/** Without what `npm test` has added about this package, or about how much npm is to print. */
export const userEnv = () =>
  Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_lo(cal|glevel))|^GIT_/.test(name)),
  );

export async function exec(cwd, program, ...args) {
  return ok(await run(program, args, { cwd, env: userEnv() }));
}

/** What a fresh clone has of the package. */
export function copySources(folder) {
  for (const name of SOURCES) cpSync(join(ROOT, name), join(folder, name), { recursive: true });
}

/** npm runs `npm install` in a clone of a git dependency, which builds it. It then packs and installs that. */
async function installFromGit(folder) {
  const [copy, project] = [join(folder, 'copy'), join(folder, 'project')];
  copySources(copy);
  const commit = '-c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm copy';
  for (const args of ['init -q', 'add .', commit]) await exec(copy, 'git', ...args.split(' '));
  mkdirSync(project);
  writeFileSync(join(project, 'package.json'), '{"type": "module"}');
  await exec(project, 'npm', 'install', '--prefer-offline', `git+file://${copy}`);
  return project;
}

/** The folder of a project that has the package. The first test to ask installs it, and the others wait for that. */
export async function installedProject() {
  const folder = join(inject('sandbox').folder, 'installed');
  const outcome = join(folder, 'outcome.json');
  if (isFirstToCreate(folder)) {
    const result = await installFromGit(folder).then(
      (project) => ({ project }),
      (error) => ({ error: error.message }),
    );
    writeFileSync(`${outcome}.new`, JSON.stringify(result));
    renameSync(`${outcome}.new`, outcome);
  }
  await eventually(() => existsSync(outcome), 600_000);
  const { project, error } = JSON.parse(readFileSync(outcome, 'utf8'));
  if (error) throw new Error(error);
  return project;
}

function isFirstToCreate(folder) {
  try {
    mkdirSync(folder);
    return true;
  } catch (error) {
    if (error.code === 'EEXIST') return false;
    throw error;
  }
}
