import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Repository } from '../../src/sources/git.ts';
import { run, scratchFolder } from '../support/process.js';

/** A repository with one commit of `files` and of a link to `a.yaml`, and a way to check it out. */
async function committed(context, files, format = 'sha1') {
  const { folder, write } = scratchFolder(context);
  const env = { PATH: process.env.PATH, HOME: scratchFolder(context).folder, GIT_CONFIG_NOSYSTEM: '1' };
  const git = (args) =>
    run('git', `-c user.name=test -c user.email=test@example.com ${args}`.split(' '), { cwd: folder, env });
  write({ 'a.yaml': 'a', ...files });
  symlinkSync('a.yaml', join(folder, 'link.yaml'));
  await git(`init -b main --object-format=${format}`);
  await git('add -A');
  await git('commit -m first');
  const commit = (await git('rev-parse HEAD')).stdout.trim();
  const open = (ref, settings, onWarning) => new Repository(folder, ref, { ...env, ...settings }, onWarning);
  return {
    commit,
    git,
    open,
    checkOut: (ref, settings, task) => open(ref, settings).withCheckout(context.signal, task),
  };
}

test.for([
  ['sha256', {}],
  ['sha1', { GIT_DEFAULT_HASH: 'sha256' }],
  ['sha1', { GIT_COMMON_DIR: '/dev/null/absent' }],
  ['sha1', { GIT_CONFIG_COUNT: '1', GIT_CONFIG_KEY_0: 'core.symlinks', GIT_CONFIG_VALUE_0: 'false' }],
])('a %s repository is checked out as it is, with %j', async ([format, settings], context) => {
  const { commit, checkOut } = await committed(context, {}, format);
  const read = (checkout) => [checkout.commit, readFileSync(join(checkout.folder, 'link.yaml'), 'utf8')];
  for (const ref of ['main', commit]) expect(await checkOut(ref, settings, read)).toEqual([commit, 'a']);
});

test('a branch wins over a tag of its name, with one warning, and a commit over both', async (context) => {
  const { commit: old, git, open } = await committed(context, {});
  await git('commit --allow-empty -m second');
  const tip = (await git('rev-parse HEAD')).stdout.trim();
  const warnings = [];
  const main = open('main', {}, ({ message }) => warnings.push(message));
  const commitOf = async (repository) => {
    await repository.tip(context.signal);
    return repository.withCheckout(context.signal, ({ commit }) => commit);
  };
  expect([await commitOf(main), warnings]).toEqual([tip, []]);

  for (const name of ['tags/main', 'main', 'heads/old/main', 'tags/HEAD', 'tags/v1', 'tags/refs/heads/gone'])
    await git(`update-ref refs/${name} ${old}`);
  await git(`update-ref refs/heads/${old} ${tip}`);
  await git(`update-ref refs/heads/${old.slice(0, 8)} ${tip}`);
  expect([await commitOf(main), await commitOf(main)]).toEqual([tip, tip]);
  expect(warnings).toEqual(['main is ambiguous: refs/heads/main is used, and not refs/main and refs/tags/main']);
  const refs = { HEAD: tip, 'refs/tags/main': old, 'tags/main': old, v1: old, [old]: old, [old.slice(0, 8)]: tip };
  for (const [ref, commit] of Object.entries(refs)) expect(await commitOf(open(ref)), ref).toBe(commit);
  for (const ref of ['refs/heads/gone', tip.slice(0, 8)])
    await expect(commitOf(open(ref))).rejects.toThrow('it has no such branch or tag');
});

test('a ref that comes to mean another is refused', async (context) => {
  const { commit, git, open } = await committed(context, {});
  await git('tag -a v1 -m release');
  await git('branch stable');
  const [tag, branch] = [open('v1'), open('stable')];
  expect(await tag.withCheckout(context.signal, (checkout) => checkout.commit)).toBe(commit);
  await branch.tip(context.signal);
  for (const command of ['branch v1', 'branch -D stable', 'tag stable']) await git(command);
  await expect(tag.tip(context.signal)).rejects.toThrow('stood for refs/tags/v1, and has come to mean refs/heads/v1');
  await expect(branch.tip(context.signal)).rejects.toThrow('has come to mean refs/tags/stable');
});
