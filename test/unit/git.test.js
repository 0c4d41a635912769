import { existsSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Repository } from '../../src/sources/git.ts';
import { run, scratchFolder } from '../support/process.js';

/** A repository with one commit of `files` and of a link to `a.yaml`, and a way to check it out. */
async function committed(context, files, format = 'sha1') {
  const { folder, write } = scratchFolder(context);
  const env = { PATH: process.env.PATH, HOME: scratchFolder(context).folder, GIT_CONFIG_NOSYSTEM: '1' };
  const git = (args) => run('git', args.split(' '), { cwd: folder, env });
  write({ 'a.yaml': 'a', ...files });
  symlinkSync('a.yaml', join(folder, 'link.yaml'));
  await git(`init -b main --object-format=${format}`);
  await git('add -A');
  await git('-c user.name=test -c user.email=test@example.com commit -m first');
  const commit = (await git('rev-parse HEAD')).stdout.trim();
  const checkOut = (ref, settings, task) =>
    new Repository(folder, ref, { ...env, ...settings }).withCheckout(context.signal, task);
  return { commit, checkOut };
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

test('a manifest that is only a pointer into Git LFS cannot be read', async (context) => {
  const pointer = `version https://git-lfs.github.com/spec/v1\noid sha256:${'0'.repeat(64)}\nsize 9\n`;
  const { checkOut } = await committed(context, {
    '.gitattributes': '* filter=lfs\n',
    'app/crds.YAML': pointer,
    'app/logo.png': pointer,
  });
  await checkOut('main', {}, ({ folder, excluded }) => {
    expect(excluded).toEqual([
      { code: 'InvalidSource', file: 'app/crds.YAML', message: expect.stringContaining('Git LFS') },
    ]);
    expect(['a.yaml', 'app/logo.png', 'app/crds.YAML'].filter((file) => !existsSync(join(folder, file)))).toEqual([
      'app/crds.YAML',
    ]);
  });
});
