import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { ok } from './fixture.js';
import { run } from './process.js';

/** A repository in the fixture's folder. */
export async function repository(t) {
  const folder = join(t.folder, 'repository');
  const identity = ['user.name=test', 'user.email=test@example.com', 'commit.gpgsign=false'].flatMap((setting) => [
    '-c',
    setting,
  ]);
  const git = async (...args) => ok(await run('git', [...identity, ...args], { cwd: folder, env: t.env })).trim();
  mkdirSync(folder);
  await git('init', '-q', '-b', 'main');
  return {
    folder,
    git,
    flags: ['--git', folder, '--ref main --interval 200ms'],
    /** Null deletes a file. Resolves to the commit. */
    commit: async (files) => {
      for (const [name, content] of Object.entries(files)) {
        if (content === null) rmSync(join(folder, name), { recursive: true });
        else t.write({ [`repository/${name}`]: content });
      }
      await git('add', '-A');
      await git('commit', '-q', '--allow-empty', '-m', 'change');
      return git('rev-parse', 'HEAD');
    },
  };
}
