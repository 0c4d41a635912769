import { randomBytes } from 'node:crypto';
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from 'vitest';
import { toEvict } from '../../src/server/sources/disk-limit.ts';
import { repositoryIdOf } from '../../src/server/sources/repository-id.ts';
import { createRootFolder } from '../../src/server/sources/root-folder.ts';
import { findIn, pathFolders } from '../../src/base/programs.ts';
import { authority, certificate, serving } from '../support/certificates.js';
import { canRun, gitServer, repository, sshKey } from '../support/git.js';
import { eventually, run, scratchFolder } from '../support/process.js';
import { said, sourceCache } from '../support/sources.js';

/** A cache, and the repository `shop` on a server. */
async function served(context, options, tls) {
  const t = sourceCache(context, options);
  const [repo, site] = await Promise.all([repository(t, 'host/shop'), gitServer(context, join(t.folder, 'host'), tls)]);
  const url = `${site.url}/shop`;
  return { ...t, repo, site, url, follow: (ref, settings) => t.subscribe({ git: { url, ref } }, settings) };
}

const filesIn = (folder, pattern) => readdirSync(folder, { recursive: true }).filter((file) => pattern.test(file));

test('a repository is fetched once for all, and whoever asked hears first', async (context) => {
  const t = await served(context);
  const first = await t.repo.commit({ 'a/x.yaml': '1', 'b/x.yaml': '1' }, 'first');
  const order = [];
  const all = Array.from({ length: 1000 }, (_, i) => t.follow('main', { onNews: () => order.push(i) }));
  expect(new Set(await Promise.all(all.map((one) => one.first)))).toEqual(new Set([first]));
  const requests = t.site.requests.length;
  expect(await t.follow('main').first).toBe(first);
  expect([await t.fetches(), t.site.requests.length]).toEqual([{ 'git changed': 1 }, requests]);
  expect(all[0].snapshot.commit).toEqual({ id: first, subject: 'first', author: 'test', email: 'test@example.com' });
  const stamp = ({ folder }) => [folder, statSync(join(folder, 'b/x.yaml')).ctimeMs];
  const before = await all[0].withTree(stamp);

  const second = await t.repo.commit({ 'a/x.yaml': '2' });
  order.length = 0;
  expect(await Promise.all([all[700].refresh(), all[900].refresh()])).toEqual([second, second]);
  await eventually(() => order.length === 1000);
  expect([order.slice(0, 3), await t.fetches()]).toEqual([[700, 900, 0], { 'git changed': 2 }]);
  expect([await all[0].read('a/x.yaml'), await all[0].withTree(stamp)]).toEqual(['2', before]);

  // A tree that is being read stays as it is.
  await all[0].withTree(async ({ folder }) => {
    const third = await t.repo.commit({ 'a/x.yaml': '3' });
    t.cache.refreshRepository(repositoryIdOf(`${t.url}.git`));
    await eventually(() => all[1].heard.includes(third));
    expect([await all[1].read('a/x.yaml'), readFileSync(join(folder, 'a/x.yaml'), 'utf8')]).toEqual(['3', '2']);
  });
  await all[1].refresh();
  expect(all[1].heard).toHaveLength(3);
  await t.close();
  expect([readdirSync(t.disk), t.logged]).toEqual([[], []]);
});

test("refs mean what they mean to a sync, and one ref's failure is not another's", async (context) => {
  const t = await served(context);
  const old = await t.repo.commit({ a: 'old' });
  await t.repo.git('tag', '-am', 'release', 'v1.0.0');
  await t.repo.git('branch', 'stable');
  const tip = await t.repo.commit({ a: 'tip' });
  const refs = ['main', undefined, 'stable', '^1', old, 'gone', '1'.repeat(64), 'a\0b'];
  const [main, head, stable, range, ...others] = refs.map((ref) => t.follow(ref));
  expect(await Promise.all([main, head, stable, range, ...others].map((one) => one.first))).toEqual([
    tip,
    tip,
    old,
    old,
    old,
    ...['no such branch or tag', 'cannot fetch', 'is not a branch'].map((text) => expect.stringContaining(text)),
  ]);
  for (const other of others) other.leave();
  expect([range.snapshot.commit.tag, await range.read('a'), await head.read('a')]).toEqual(['v1.0.0', 'old', 'tip']);

  await t.repo.git('tag', 'v1.1.0');
  await t.repo.git('branch', '-D', 'stable');
  await t.repo.git('update-ref', 'refs/tags/refs/heads/stable', tip);
  expect(await stable.refresh()).toContain('no such branch or tag');
  stable.leave();
  expect(await range.refresh()).toBe(tip);
  const newest = await t.repo.commit({});
  const once = (ref) =>
    t.cache.withSnapshot(t.locator({ git: { url: t.url, ref } }), context.signal, async (one) => one.version);
  expect(await once('main')).toBe(newest);
  await expect(once('gone')).rejects.toThrow('no such branch or tag');
});

test('a commit touches what it changed, and an updated tree is what a fresh one would be', async (context) => {
  const t = await served(context);
  const lib = await repository(t, 'host/lib');
  const id = await lib.commit({ 'lib.yaml': 'lib' });
  t.write({ 'host/shop/linked/own': '', 'host/shop/through/own': '' });
  symlinkSync('../base/later.yaml', join(t.repo.folder, 'linked/in.yaml'));
  symlinkSync('../base', join(t.repo.folder, 'through/base'));
  symlinkSync(join(lib.folder, 'lib.yaml'), join(t.repo.folder, 'out.yaml'));
  await t.repo.mount({ vendor: ['../lib', id], far: [`${t.site.url.replace('127.0.0.1', 'localhost')}/lib`, id] });
  const files = { 'base/a': '', 'app/a': '', 'app2/a': '', kind: '', 'text/deep/a': 'a\n', 'gone/a': '' };
  const first = await t.repo.commit(files);
  const main = t.follow('main');
  await main.first;
  const leftOut = () =>
    main.withTree(({ folder, excluded }) =>
      excluded.map(({ file }) => file).filter((file) => !existsSync(join(folder, file))),
    );
  expect(await leftOut()).toEqual(['far', 'linked/in.yaml', 'out.yaml']);

  const second = await t.repo.commit({
    'base/later.yaml': 'later',
    'app/a': '2',
    kind: null,
    'kind/a': '',
    gone: null,
  });
  await main.refresh();
  const touched = async (since, paths) => {
    const answers = await Promise.all(paths.map((path) => main.touches(since, path)));
    return paths.filter((_, index) => answers[index]);
  };
  const changed = ['.', 'app', './app/', 'app/a', 'kind/b', 'gone/a', 'linked', 'through/base/later.yaml', '../x'];
  const same = ['app2', 'app/b', 'ap', 'base/a', 'linked/own', 'text', 'absent'];
  expect(await touched(first, [...changed, ...same])).toEqual(changed);
  expect(await touched(second, changed)).toEqual([]);
  for (const unknown of [id, '--output=x', '']) expect(await main.touches(unknown, 'app2')).toBe(true);
  const requests = t.site.requests.length;
  expect(await leftOut()).toEqual(['far', 'out.yaml']);
  expect([await main.read('linked/in.yaml'), await main.read('vendor/lib.yaml')]).toEqual(['later', 'lib']);
  expect([await main.withTree(({ folder }) => existsSync(join(folder, 'gone'))), t.site.requests.length]).toEqual([
    false,
    requests,
  ]);

  await t.repo.commit({ 'text/.gitattributes': 'a eol=crlf' });
  await main.refresh();
  expect(await touched(second, ['text/deep/a', 'app'])).toEqual(['text/deep/a']);
  expect(await main.read('text/deep/a')).toBe('a\r\n');
});

test('what one login fetched is not served to another, and no message shows it', async (context) => {
  const t = await served(context);
  const commit = await t.repo.commit({ a: 'private' });
  const basic = `Basic ${btoa('ada:correct-horse')}`;
  t.write({
    '.gitconfig': `[http]\nextraHeader = Authorization: ${basic}\n`,
    '.netrc': 'default login ada password correct-horse',
  });
  t.site.intercept = ({ headers: { authorization } }, response) =>
    ![basic, 'Bearer staple-battery'].includes(authorization) &&
    response
      .writeHead(authorization === 'Bearer another-token' ? 403 : 401, {
        'content-type': 'text/plain',
        'www-authenticate': 'Basic',
      })
      .end(`not ${authorization}`);
  const windows = Buffer.from('\ufeffcorrect-horse\r\n', 'utf16le');
  for (const login of [{ username: 'ada\n', password: windows }, { bearerToken: 'staple-battery\n' }])
    expect(await t.follow('main', { login }).first).toBe(commit);
  for (const [login, error] of [
    [undefined, /FetchFailed.*the host asks for a login.*source.secretRef/s],
    [{ bearerToken: 'expired' }, /the host refuses the login/],
    [{ bearerToken: 'another-token' }, /remote: not Bearer (?!another-token)/],
    [{ bearerToken: 'a\nHost: other' }, /InvalidCredentials/],
    [{ token: 'misnamed' }, /has none of the keys/],
  ]) {
    const other = t.follow(commit, { login });
    expect(await other.first).toMatch(error);
    other.leave();
  }
});

test('a host that is down fails in the same words each time', async (context) => {
  const t = await served(context);
  await t.site.close();
  const failure = await t.follow('main').first;
  expect(failure).toMatch(/FetchFailed.*connect/is);
  expect(failure).not.toMatch(/\d ms/);
});

test("a server's certificate must lead to the Secret's ca.crt", async (context) => {
  const issuer = authority('git');
  const t = await served(context, { variables: { GIT_SSL_NO_VERIFY: '1' } }, serving(certificate({ issuer })));
  const commit = await t.repo.commit({});
  expect(await t.follow('main', { login: { 'ca.crt': issuer.cert } }).first).toBe(commit);
  expect(await t.follow('main').first).toMatch(/FetchFailed.*certificate/);
  const spoilt = await t.follow('main', { login: { 'ca.crt': 'no certificate' } }).first;
  expect([spoilt.startsWith('InvalidCredentials'), spoilt.includes(t.disk)]).toEqual([true, false]);
});

test.runIf(canRun('ssh'))("ssh gets the Secret's key and hosts, and none of the server's", async (context) => {
  const bin = scratchFolder(context);
  const t = sourceCache(context, { variables: { PATH: `${bin.folder}:${process.env.PATH}`, SSH_AUTH_SOCK: 'agent' } });
  const repo = await repository(t);
  const commit = await repo.commit({});
  // The real ssh says what it would do, and the remote command then runs here.
  const script = [
    `${findIn(pathFolders(process.env), 'ssh')} -G "$@" > ${bin.folder}/settings`,
    `(env; cat "$HOME/identity" "$HOME/known_hosts") > ${bin.folder}/given`,
    'for command; do :; done',
    'exec sh -c "$command"',
  ];
  chmodSync(join(bin.write({ ssh: `#!/bin/sh\n${script.join('\n')}\n` }), 'ssh'), 0o755);
  const login = { identity: '\ufefffirst\r\nsecond', known_hosts: 'host key' };
  expect(await t.subscribe({ git: { url: `git@127.0.0.1:${repo.folder}` } }, { login }).first).toBe(commit);
  const [settings, given] = ['settings', 'given'].map((file) => readFileSync(join(bin.folder, file), 'utf8'));
  const lines = settings.replace(/\S*source-\w+/g, 'OWN').split('\n');
  expect(lines.filter((line) => /^(identit|\w*knownhostsfile|stricthost|batch)/.test(line)).sort()).toEqual([
    'batchmode yes',
    'globalknownhostsfile /dev/null',
    'identitiesonly yes',
    'identityagent none',
    'identityfile OWN/identity',
    'stricthostkeychecking true',
    'userknownhostsfile OWN/known_hosts',
  ]);
  expect([given.endsWith('\nfirst\nsecond\nhost key\n'), given.includes('SSH_AUTH_SOCK')]).toEqual([true, false]);
});

test.for([
  ['@@@ WARNING: REMOTE HOST IDENTIFICATION HAS CHANGED! @@@\nHost key verification failed.', "the host's key is not"],
  ['Load key "identity": error in libcrypto\ngit@host: Permission denied (publickey).', "the Secret's identity is not"],
  ['git@host: Permission denied (publickey,keyboard-interactive).', 'the host does not accept'],
])("ssh's refusal %j is put in the Secret's terms", async ([refusal, cause], context) => {
  const bin = scratchFolder(context);
  chmodSync(join(bin.write({ ssh: `#!/bin/sh\necho '${refusal}' >&2\nexit 255\n` }), 'ssh'), 0o755);
  const t = sourceCache(context, { variables: { PATH: `${bin.folder}:${process.env.PATH}` } });
  const login = { identity: 'PRIVATE', known_hosts: 'host key' };
  const heard = await t.subscribe({ git: { url: 'git@127.0.0.1:shop' } }, { login }).first;
  expect(heard).toContain(`FetchFailed: cannot fetch git@127.0.0.1:shop: ${cause}`);
});

test('a URL that could reach something else is refused', async (context) => {
  const t = sourceCache(context, { hosts: ['127.0.0.1'], variables: { TRUEUP_GIT: '/dev/null/no-git-may-run' } });
  for (const [url, code] of [
    ...[
      t.folder,
      `file://${t.folder}`,
      '../shop',
      'ext::true',
      'git://127.0.0.1/a',
      '-u:a',
      'ssh://-oa@127.0.0.1/a',
      'ssh://127.0.0.1/a@[b.example]/c',
      'ssh://127.0.0.1/a@%5Bb.example%5D/c',
      'https://127.0.0.1/a?b',
      'https://127.0.0.1/a\nb',
    ].map((one) => [one, 'InvalidSource']),
    ['https://ada:hunter2@127.0.0.1/a', 'LoginInUrl'],
    ['https://127.0.0.1\\@git.example/a', 'LoginInUrl'],
    ['https://git.example/a', 'HostNotAllowed'],
    ['git@git.example:a', 'HostNotAllowed'],
    ['git@127.0.0.1:a', 'InvalidCredentials'],
  ])
    expect(await t.subscribe({ git: { url } }).first, url).toMatch(new RegExp(`^${code}: (?!.*hunter2)`));
});

test('a redirect is not followed, a hanging host delays no other, and a failure is tried again soon', async (context) => {
  const t = await served(context);
  const [commit, other] = await Promise.all([t.repo.commit({}), gitServer(context, t.folder)]);
  const hanging = [];
  other.intercept = ({ socket }) => hanging.push(socket);
  for (let i = 0; i < 9; i++) t.subscribe({ git: { url: `${other.url}/${i}` } });
  t.site.intercept = ({ url }, response) => response.writeHead(301, { location: other.url + url }).end();
  const main = t.follow('main');
  expect(await main.first).toContain('redirects are not followed');
  t.site.intercept = undefined;
  await eventually(() => main.heard.includes(commit) && hanging.length >= 9);
  expect(other.requests.filter(({ url }) => url.includes('shop'))).toEqual([]);
  await t.close();
  await eventually(() => hanging.every(({ destroyed }) => destroyed), 20_000);

  const hasty = sourceCache(context, { limits: { timeout: 50 } });
  expect(await hasty.subscribe({ git: { url: `${other.url}/a` } }).first).toContain('did not finish in time');
});

test('what is too large is refused before it is written, and old commits leave the disk', async (context) => {
  const t = await served(context, { limits: { repositoryBytes: 2 ** 18, treeBytes: 2 ** 20, treeEntries: 4 } });
  const small = await t.repo.commit({ a: '' });
  await t.repo.git('branch', 'small');
  await t.repo.commit({ a: randomBytes(2 ** 19) });
  await t.repo.git('tag', 'large');
  const [main, other, tag] = [t.follow('main'), t.follow('small'), t.follow('large')];
  expect([await main.first, await other.first]).toEqual([
    expect.stringContaining('limit of 0.25 MiB of objects'),
    small,
  ]);
  // The server could no longer give it, so the same answer shows that it is not downloaded again.
  const blob = await t.repo.git('rev-parse', 'large:a');
  rmSync(join(t.repo.folder, '.git/objects', blob.slice(0, 2), blob.slice(2)));
  expect(await tag.refresh()).toBe(await main.first);
  for (const [files, error] of [
    [{ a: Buffer.alloc(2 ** 20 + 1) }, 'limit of 1 MiB of files'],
    [{ a: '', 'b/c/d/e': '' }, 'limit of 4 files and folders'],
  ]) {
    const commit = await t.repo.commit(files);
    expect(await main.refresh()).toBe(commit);
    expect(await main.read('a').catch(({ problems }) => said(problems))).toContain(error);
  }
  expect(filesIn(t.disk, /checkout\/a$/)).toEqual([]);
  await t.repo.commit({ b: null });
  for (let i = 0; i < 6; i++) {
    const commit = await t.repo.commit({ a: randomBytes(2 ** 16) });
    expect(await main.refresh()).toBe(commit);
  }
  expect(await other.read('a')).toBe('');
});

test.each([
  ['nothing within the limit', ['a 5', 'b 5'], []],
  ['an unused source first', ['a 9', ' 1', ' 2'], [' 2']],
  ['the largest of the heaviest namespace', ['a 5', 'b 3', 'b 4'], ['b 4']],
  ['as many as it takes', ['a 7', 'a 6', 'b 8'], ['a 7', 'b 8']],
  ['not what a lighter namespace shares', ['a,b 8', 'b 2', 'b 3'], ['b 3']],
])('a full disk evicts %s', (_, sources, evicted) => {
  const users = sources.map((name) => {
    const [namespaces, bytes] = name.split(' ');
    return { name, namespaces: new Set(namespaces.match(/\w/g)), bytes: Number(bytes) };
  });
  expect(toEvict(users, 10).map(({ name }) => name)).toEqual(evicted);
});

test('a source that fills the disk is evicted once nobody reads it, and comes back later', async (context) => {
  const t = await served(context, { maxSourceDisk: 3 * 2 ** 19, limits: { measureInterval: 10, evictionTime: 1000 } });
  const modest = await repository(t, 'host/modest');
  const [kept] = await Promise.all([modest.commit({ a: 'kept' }), t.repo.commit({ big: randomBytes(2 ** 20) })]);
  const [big, other] = [
    t.follow('main'),
    t.subscribe({ git: { url: `${t.site.url}/modest` } }, { namespace: 'other' }),
  ];
  await Promise.all([big.first, other.first]);
  const old = big.snapshot;
  await big.withTree(async ({ folder }) => {
    await eventually(() => t.logged.length > 0);
    await expect(big.read('big')).rejects.toThrow('disk for sources is full');
    expect(statSync(join(folder, 'big')).size).toBe(2 ** 20);
  });
  await eventually(() => filesIn(t.disk, /big$|\.pack$/).length === 1);
  expect([await other.refresh(), await other.read('a')]).toEqual([kept, 'kept']);

  const mended = await t.repo.commit({ big: 'small' });
  await eventually(async () => (await big.refresh()) === mended);
  expect(await big.read('big')).toBe('small');
  await expect(old.withTree(context.signal, async () => {})).rejects.toThrow('disk for sources is full');
  expect(t.logged).toMatchObject([{ message: 'source evicted' }]);
});

test("a killed server's sources are removed by the next, and a running one's are not", async (context) => {
  const { folder, write } = scratchFolder(context);
  write({ 'trueup-sources-killed/identity': 'key', 'trueup-sources-unknown/identity': 'key' });
  const script = "require('net').createServer().listen('alive', () => process.kill(process.pid, 'SIGKILL'))";
  await run(process.execPath, ['-e', script], { cwd: join(folder, 'trueup-sources-killed') });
  const running = await createRootFolder(folder);
  await (await createRootFolder(folder)).remove();
  expect(readdirSync(folder).sort()).toEqual([basename(running.path), 'trueup-sources-unknown'].sort());
  await running.remove();
});

test('sources that nobody uses are dropped', async (context) => {
  const t = sourceCache(context);
  // They fail before git runs, for want of a key.
  const all = Array.from({ length: 20 }, (_, i) => t.subscribe({ git: { url: `git@127.0.0.1:${i}` } }));
  await Promise.all(all.map((one) => one.first));
  const kept = () => readdirSync(join(t.disk, readdirSync(t.disk)[0])).filter((name) => name !== 'alive').length;
  expect(kept()).toBe(20);
  for (const one of all) one.leave();
  await eventually(() => kept() === 16);
});

test.runIf(canRun('ssh-keygen'))('each subscriber judges signatures by its own keys', async (context) => {
  const t = await served(context);
  const [ours, theirs] = await Promise.all([sshKey(t, 'ours'), sshKey(t, 'theirs')]);
  await t.repo.git(...ours.signing, 'commit', '-S', '--allow-empty', '-m', 'signed');
  const signed = await t.repo.git('rev-parse', 'HEAD');
  const source = { git: { url: t.url, ref: 'main', verify: { secretRef: { name: 'keys' } } } };
  const trusting = (signers) => t.subscribe(source, { signers });
  const all = [
    trusting({ key: readFileSync(ours.file) }),
    trusting({ key: readFileSync(theirs.file) }),
    trusting({}),
    t.follow('main'),
  ];
  expect(await Promise.all(all.map((one) => one.first))).toEqual([
    signed,
    expect.stringContaining('not a trusted one'),
    expect.stringContaining('holds no key'),
    signed,
  ]);
  const unsigned = await t.repo.commit({});
  expect(await Promise.all([all[0].refresh(), all[3].refresh()])).toEqual([
    expect.stringContaining('is not signed'),
    unsigned,
  ]);
});
