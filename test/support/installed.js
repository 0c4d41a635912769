// The package as users get it: installed outside the checkout.

import { cpSync, existsSync, mkdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inject } from 'vitest';
import { ROOT } from '../../scripts/support/tools.js';
import { ok } from './fixture.js';
import { eventually, run } from './process.js';

const SOURCES = 'src web scripts package.json package-lock.json .npmrc .gitignore tsconfig.json LICENSE'.split(' ');

export async function exec(cwd, program, ...args) {
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_local)|^GIT_/.test(name)),
  );
  return ok(await run(program, args, { cwd, env }));
}

/** `publish(copy)` resolves to what npm is asked to install. Resolves to the project that has the package. */
async function install(folder, publish) {
  const [copy, project] = [join(folder, 'copy'), join(folder, 'project')];
  for (const name of SOURCES) cpSync(join(ROOT, name), join(copy, name), { recursive: true });
  mkdirSync(project);
  writeFileSync(join(project, 'package.json'), '{"type": "module"}');
  await exec(project, 'npm', 'install', '--prefer-offline', await publish(copy));
  return project;
}

export function installFromGit(folder) {
  return install(folder, async (copy) => {
    const commit = '-c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm copy';
    for (const args of ['init -q', 'add .', commit]) await exec(copy, 'git', ...args.split(' '));
    return `git+file://${copy}`;
  });
}

/** A run packs one tarball. The first test to ask does that, in whichever worker, and the others wait for it. */
export async function installFromTarball() {
  const folder = join(inject('sandbox').folder, 'installed');
  const outcome = join(folder, 'outcome.json');
  if (isFirstToCreate(folder)) {
    const result = await install(folder, async (copy) => {
      symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
      await exec(copy, 'npm', 'pack', '--pack-destination', folder);
      return `../trueup-${(await import('../../package.json')).default.version}.tgz`;
    }).then(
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
