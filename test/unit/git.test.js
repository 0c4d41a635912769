import { existsSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { submoduleUrl } from '../../src/sources/git/address.ts';
import { readKeyFile } from '../../src/sources/git/keys.ts';
import { parseListing, RefResolver } from '../../src/sources/git/refs.ts';
import { Repository } from '../../src/sources/git/repository.ts';
import { workTreeCommit } from '../../src/sources/git/work-tree.ts';
import { canRun, repository, sshKey } from '../support/git.js';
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
  const open = (ref, settings, onWarning) => new Repository(folder, ref, { env: { ...env, ...settings }, onWarning });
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
  const read = (checkout) => [checkout.commit.id, readFileSync(join(checkout.folder, 'link.yaml'), 'utf8')];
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
    return repository.withCheckout(context.signal, ({ commit }) => commit.id);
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
  expect(await tag.withCheckout(context.signal, (checkout) => checkout.commit.id)).toBe(commit);
  await branch.tip(context.signal);
  for (const command of ['branch v1', 'branch -D stable', 'tag stable']) await git(command);
  await expect(tag.tip(context.signal)).rejects.toThrow('referred to refs/tags/v1, and now refers to refs/heads/v1');
  await expect(branch.tip(context.signal)).rejects.toThrow('now refers to refs/tags/stable');
});

/** As much of a fixture as `repository` needs. */
function scratch(context) {
  const { folder, write } = scratchFolder(context);
  return { folder, write, env: { PATH: process.env.PATH, HOME: folder, GIT_CONFIG_NOSYSTEM: '1' } };
}

const failure = ({ problems }) => problems.map(({ message, hint }) => [message, hint].join(' ')).join('\n');

describe('a range of versions', () => {
  const TAGS = 'v1.2.0 v1.2.10 v1.2.9 1.3.0 v1.3.0^{} v1.4.0-rc.1 v2.0.0 v3 2024 latest web/v9.0.0'.split(' ');
  const listing = (...names) =>
    parseListing([...TAGS.map((tag) => `tags/${tag}`), ...names].map((name) => `1\trefs/${name}\n`).join(''));
  const resolved = async (ref, ...names) => new RefResolver(ref, 'r').resolve(listing(...names));

  test.for([
    ['~1.2', 'refs/tags/v1.2.10'],
    ['^1.2', 'refs/tags/1.3.0'],
    ['1.*', 'refs/tags/1.3.0'],
    ['*', 'refs/tags/v2.0.0'],
    ['>=1.0.0', 'refs/tags/v2.0.0'],
    ['>= 1.2, < 1.3, != 1.2.10', 'refs/tags/v1.2.9'],
    ['1.0 - 1.2 || ^4', 'refs/tags/v1.2.10'],
    ['^1.4.0-0', 'refs/tags/v1.4.0-rc.1'],
    ['v3', 'refs/tags/v3'],
    ['^4', 'no tag in that range its newest are v2.0.0, v1.4.0-rc.1, 1.3.0'],
    ['1.x', 'no such branch or tag a range of versions has an operator or a star'],
    ['1.2.0', 'no such branch or tag'],
    ['3f9c2a7e', 'no such branch or tag a commit must be given as its full SHA'],
    ...['main~1', 'HEAD^', 'feature/*', '^', '', '-1 2'].map((ref) => [ref, 'is not a branch, a tag or a commit']),
  ])('%s gives %s', async ([ref, result]) => {
    expect(await resolved(ref).then(({ name }) => name, failure)).toContain(result);
  });

  test('gives way to a branch of its name, but not while it is followed', async () => {
    for (const ref of ['1.x', '>=1']) expect((await resolved(ref, `heads/${ref}`)).name).toBe(`refs/heads/${ref}`);
    const resolver = new RefResolver('>=1', 'r');
    await resolver.resolve(listing());
    expect((await resolver.resolve(listing('tags/v2.1.0'))).name).toBe('refs/tags/v2.1.0');
    await expect(resolver.resolve(listing('heads/>=1'))).rejects.toThrow('referred to a range of versions');
  });
});

describe('a submodule', () => {
  const [WEB, SCP] = ['https://me:pw@git.example/team/shop.git', 'git@git.example:team/shop.git'];
  test.for([
    [WEB, '../lib.git', 'https://me:pw@git.example/team/lib.git'],
    [WEB, '../../other/lib', 'https://me:pw@git.example/other/lib'],
    [WEB, 'https://you@GIT.example:443/a/lib', 'https://me:pw@git.example/a/lib'],
    [WEB, 'git@git.example:a/lib.git', 'https://me:pw@git.example/a/lib.git'],
    [WEB, 'http://git.example:8080/a/lib', 'https://me:pw@git.example/a/lib'],
    [SCP, '../lib.git', 'git@git.example:team/lib.git'],
    [SCP, 'https://git.example/a/lib', 'git@git.example:a/lib'],
    ['ssh://git@[::1]:2222/shop', '../lib', 'ssh://git@[::1]:2222/lib'],
    ['/srv/shop', '../lib', '/srv/lib'],
    ['file:///srv/shop', '/srv/lib', 'file:///srv/lib'],
    [WEB, 'https://other.example/team/lib', undefined],
    [WEB, 'https://git.example@other.example/lib', undefined],
    [WEB, 'https://git.example.other.example/lib', undefined],
    [WEB, 'https://git.example:8443/lib', undefined],
    [WEB, '../../../other.example/lib', undefined],
    [WEB, '/srv/lib', undefined],
    [WEB, 'file://git.example/srv/lib', undefined],
    [WEB, 'ext::git.example', undefined],
    [WEB, '../lib\nhost=other.example', undefined],
    [SCP, 'git@git.example:-lib', undefined],
    ['ssh://git.example/shop', '../a@[other.example]/lib', undefined],
    ['/srv/shop', 'https://git.example/lib', undefined],
  ])('of %s at %j is fetched from %s', ([parent, written, url]) => {
    expect(submoduleUrl(parent, written)).toBe(url);
  });

  test('is checked out at its commit, nested too, and nothing in it leads outside', async (context) => {
    const t = scratch(context);
    const [deep, lib, shop] = await Promise.all(['deep', 'lib', 'shop'].map((name) => repository(t, `host/${name}`)));
    const pinned = await deep.commit({ 'a.yaml': 'pinned' });
    await deep.commit({ 'a.yaml': 'later' });
    t.write({ 'outside.yaml': 'outside' });
    symlinkSync(join(t.folder, 'outside.yaml'), join(lib.folder, 'out.yaml'));
    symlinkSync('../../own.yaml', join(lib.folder, 'up.yaml'));
    await lib.mount({ deep: ['../deep', pinned], far: ['https://other.example/deep', pinned] });
    const id = await lib.commit({});
    symlinkSync('vendor/lib/deep/a.yaml', join(shop.folder, 'in.yaml'));
    await shop.mount({
      'vendor/lib': ['git@git.example:lib', id],
      gone: ['../lib', '1'.repeat(40)],
      local: [deep.folder, pinned],
      unwanted: ['../deep', pinned, 'update = none'],
    });
    await shop.commit({ 'own.yaml': 'own' });

    // Both hosts lead to the same folder, so only the rule can keep `far` out. Version 0 is an old server's protocol.
    const hosts = 'insteadOf = https://git.example/\ninsteadOf = https://other.example/';
    t.write({ '.gitconfig': `[url "${t.folder}/host/"]\n${hosts}\n[protocol]\nversion = 0\n` });
    const remote = new Repository('https://git.example/shop', 'main', t);
    await remote.withCheckout(context.signal, ({ folder, excluded }) => {
      const read = (file) => readFileSync(join(folder, file), 'utf8');
      expect(['in.yaml', 'vendor/lib/up.yaml'].map(read)).toEqual(['pinned', 'own']);
      expect(Object.fromEntries(excluded.map(({ file, message }) => [file, message]))).toEqual({
        gone: expect.stringContaining('cannot fetch https://git.example/lib'),
        local: expect.stringContaining("not on the repository's own host"),
        unwanted: expect.stringContaining('update = none'),
        'vendor/lib/far': expect.stringContaining(
          "at https://other.example/deep, which is not on the repository's own",
        ),
        'vendor/lib/out.yaml': 'is a link to nothing inside the checkout',
      });
      expect(excluded.filter(({ file }) => existsSync(join(folder, file)))).toEqual([]);
    });
  });
});

describe('a signature', () => {
  const verdict = (context, { folder }, env, ref, signers) =>
    new Repository(folder, ref, { env, signers }).withCheckout(context.signal, () => 'accepted').catch(failure);

  test.runIf(canRun('ssh-keygen'))('of SSH must be by a named key, on what was asked for', async (context) => {
    const t = scratch(context);
    const [repo, ours, theirs] = await Promise.all([repository(t), sshKey(t, 'ours'), sshKey(t, 'theirs')]);
    await repo.commit({ 'a.yaml': 'a' });
    await repo.git('branch', 'unsigned');
    await repo.git(...ours.signing, 'tag', '-sm', 'release', 'v1.0.0');
    await repo.git('update-ref', 'refs/tags/v9.0.0', 'refs/tags/v1.0.0');
    await repo.git(...theirs.signing, 'commit', '-S', '--allow-empty', '-m', 'theirs');
    await repo.git('branch', 'theirs');
    await repo.git(...ours.signing, 'commit', '-S', '--allow-empty', '-m', 'ours');
    await repo.git(...ours.signing, 'tag', '-sm', 'release', 'v2.0.0');
    t.write({ edited: `${await repo.git('cat-file', 'commit', 'HEAD')}, edited\n` });
    await repo.git('branch', 'edited', await repo.git('hash-object', '-w', '-t', 'commit', '../edited'));
    // What this machine trusts must not count.
    t.write({
      signers: `* ${readFileSync(theirs.file, 'utf8')}`,
      '.gitconfig': `[gpg "ssh"]\nallowedSignersFile = ${t.folder}/signers\n`,
    });

    for (const [ref, signed, result] of [
      ['main', undefined, /^accepted/],
      ['^1', undefined, /^accepted/],
      ['v2.0.0', 'both', /^accepted/],
      ['unsigned', undefined, /^the commit \w+ is not signed/],
      ['theirs', undefined, /is signed by the key SHA256:\S+, which is not a trusted one/],
      ['edited', undefined, /has a signature that does not verify/],
      ['v1.0.0', 'both', /^the commit \w+ is not signed/],
      ['main', 'tag', /the ref is not a tag/],
      ['*', undefined, /the tag v9.0.0 was signed under another name, v1.0.0.*\n.*is not signed/],
    ])
      expect(await verdict(context, repo, t.env, ref, { keyFiles: [ours.file], signed }), ref).toMatch(result);
    const keyFiles = [ours.file, join(t.folder, 'signers')];
    expect(await verdict(context, repo, t.env, 'theirs', { keyFiles })).toBe('accepted');
  });

  test.runIf(canRun('gpg-agent'))('of OpenPGP must be by a named key that is not revoked', async (context) => {
    const t = scratch(context);
    const home = join(t.folder, '.gnupg');
    mkdirSync(home, { mode: 0o700 });
    context.onTestFinished(() => run('gpgconf', ['--kill', 'gpg-agent'], { env: t.env }));
    const gpg = async (line, input) =>
      (await run('gpg', ['--batch', ...line.split(' ')], { env: t.env, cwd: t.folder, input })).stdout;
    const repo = await repository(t);
    for (const name of ['ours', 'theirs']) {
      await gpg(`--passphrase= --quick-generate-key ${name}@example.com ed25519 sign never`);
      await repo.git('commit', `-S${name}@example.com`, '--allow-empty', '-m', name);
      await repo.git('branch', name);
    }
    await gpg('--output ours.gpg --export ours@example.com');
    const [, fingerprint] = /^fpr:+(\w+)/m.exec(await gpg('--with-colons --list-keys ours@example.com'));
    await gpg(
      '--import',
      readFileSync(join(home, `openpgp-revocs.d/${fingerprint}.rev`), 'utf8').replace(':---', '---'),
    );
    t.write({ 'all.asc': (await gpg('--armor --export')).replaceAll('\n', '\r\n') });

    for (const [ref, file, result] of [
      ['ours', 'ours.gpg', /^accepted/],
      ['theirs', 'ours.gpg', /is signed by the key [\dA-F]{16}, which is not a trusted one/],
      ['theirs', 'all.asc', /^accepted/],
      ['ours', 'all.asc', /which has been revoked/],
    ])
      expect(await verdict(context, repo, t.env, ref, { keyFiles: [join(t.folder, file)] }), ref).toMatch(result);
  });

  const KEY = `ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI${'A'.repeat(43)}`;
  test.for([
    ['a .pub file', `${KEY} ada@laptop\n`, `signer ${KEY}\n`],
    ['Windows text', Buffer.from(`\ufeff# team\r\n\r\n  ${KEY}\r\n`, 'utf16le'), `signer ${KEY}\n`],
    [
      'allowed_signers',
      `a@example.com valid-before="20300101" ${KEY}`,
      `a@example.com valid-before="20300101" ${KEY}\n`,
    ],
    ['a cut key', `${KEY}\n${KEY.slice(0, -8)}`, 'keys:2: is not a public key'],
    ['an error page', '404: Not Found', 'keys:1: is not a public key'],
    ['nothing', '# nobody\n', 'holds no key'],
    ['a private key', '-----BEGIN OPENSSH PRIVATE KEY-----\n', 'holds a private key'],
  ])('has its keys read from %s', async ([, content, result], context) => {
    const file = join(scratchFolder(context).write({ keys: content }), 'keys');
    expect(await readKeyFile(file).then(({ text }) => text, String)).toContain(result);
  });
});

test('local files have their commit, which is dirty unless it holds them as they are', async (context) => {
  const t = scratch(context);
  const repo = await repository(t);
  const commitOf = (...paths) =>
    workTreeCommit(
      { ...t, signal: context.signal },
      paths.map((path) => join(repo.folder, path)),
    );
  expect(await commitOf('.')).toBeUndefined();
  const id = await repo.commit(
    { 'app/a.yaml': 'a', 'base.yaml': 'b', '.gitignore': 'built\n*.tgz\n' },
    `${'é'.repeat(118)}😀 and more`,
  );
  t.write({
    'repository/plan.json': '',
    'repository/app/c.tgz': '',
    'repository/built/a.yaml': '',
    'outside.yaml': '',
  });
  expect(await commitOf('app')).toEqual({
    id,
    subject: `${'é'.repeat(118)}…`,
    author: 'test',
    email: 'test@example.com',
  });
  for (const path of ['.', 'plan.json', 'built/a.yaml']) expect((await commitOf(path)).dirty, path).toBe(true);
  expect(await commitOf('app', '../outside.yaml')).toBeUndefined();
  t.write({ 'repository/base.yaml': 'edited' });
  expect(await commitOf('app')).toMatchObject({ id, dirty: true });
});
