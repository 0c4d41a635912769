import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { serveRepositories } from '../../scripts/support/git-server.js';
import { findIn, pathFolders } from '../../src/base/programs.ts';
import { ok } from './fixture.js';
import { run } from './process.js';

/** A repository in the fixture's folder. */
export async function repository(t, name = 'repository') {
  const folder = join(t.folder, name);
  const identity = ['user.name=test', 'user.email=test@example.com', 'commit.gpgsign=false'].flatMap((setting) => [
    '-c',
    setting,
  ]);
  const git = async (...args) => ok(await run('git', [...identity, ...args], { cwd: folder, env: t.env })).trim();
  mkdirSync(folder, { recursive: true });
  await git('init', '-q', '-b', 'main');
  return {
    folder,
    git,
    flags: ['--git', folder, '--ref main --interval 200ms'],
    /** Adds submodules, each as `[url, commit, more settings]` by its path, to the next commit. */
    mount: async (submodules) => {
      const entries = Object.entries(submodules);
      const sections = entries.map(
        ([path, [url, , more = '']]) => `[submodule "${path}"]\npath = ${path}\nurl = ${url}\n${more}\n`,
      );
      t.write({ [`${name}/.gitmodules`]: sections.join('') });
      for (const [path] of entries) mkdirSync(join(folder, path), { recursive: true });
      await git(
        'update-index',
        '--add',
        ...entries.flatMap(([path, [, id]]) => ['--cacheinfo', `160000,${id},${path}`]),
      );
    },
    /** Null deletes a file. Resolves to the commit. */
    commit: async (files, subject = 'change') => {
      for (const [file, content] of Object.entries(files)) {
        if (content === null) rmSync(join(folder, file), { recursive: true });
        else t.write({ [`${name}/${file}`]: content });
      }
      await git('add', '-A');
      await git('commit', '-q', '--allow-empty', '-m', subject);
      return git('rev-parse', 'HEAD');
    },
  };
}

/** For `test.runIf`. In CI a missing program is a failure. */
export const canRun = (program) => Boolean(process.env.CI ?? findIn(pathFolders(process.env), program));

/** Makes an SSH key. `signing` are the settings with which git signs with it, and `file` has its public half. */
export async function sshKey(t, name) {
  const path = join(t.folder, name);
  ok(await run('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-C', name, '-f', path], { env: t.env }));
  return { file: `${path}.pub`, signing: ['-c', 'gpg.format=ssh', '-c', `user.signingkey=${path}`] };
}

/** `serveRepositories`, for as long as the test lasts. */
export async function gitServer(context, root, tls) {
  const site = await serveRepositories(root, tls);
  context.onTestFinished(site.close);
  return site;
}
