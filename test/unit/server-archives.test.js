import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { Header } from 'tar';
import { expect, test } from 'vitest';
import { IndexFile } from '../../src/sources/charts/index-file.ts';
import { authority, certificate, serving } from '../support/certificates.js';
import { chartServer, packed, sha256 } from '../support/charts.js';
import { eventually } from '../support/process.js';
import { said, sourceCache } from '../support/sources.js';

const COMMIT = 'c'.repeat(40);
const FLUX = 'application/vnd.cncf.flux.content.v1.tar+gzip';

/** Each value is a file's text, or the fields of another kind of entry. */
function tar(entries) {
  const blocks = Object.entries(entries).flatMap(([path, value]) => {
    const [text, fields] = typeof value === 'string' ? [value, {}] : ['', value];
    const header = new Header({ path, size: text.length, mode: 0o644, type: 'File', mtime: new Date(0), ...fields });
    header.encode();
    return [header.block, Buffer.from(text), Buffer.alloc(-text.length & 511)];
  });
  return Buffer.concat([...blocks, Buffer.alloc(1024)]);
}

/** A registry with the repository `team/shop`. `push` gives the manifest's digest. */
async function registry(context) {
  const [site, tags, root] = [await chartServer(context), new Set(), '/v2/team/shop'];
  const push = (tag, layer, mediaType = FLUX) => {
    const annotations = { 'org.opencontainers.image.revision': `main@sha1:${COMMIT}` };
    const manifest = JSON.stringify({ layers: [{ mediaType, digest: `sha256:${sha256(layer)}` }], annotations });
    Object.assign(site.files, {
      [`${root}/manifests/${tag}`]: manifest,
      [`${root}/manifests/sha256:${sha256(manifest)}`]: manifest,
      [`${root}/blobs/sha256:${sha256(layer)}`]: layer,
      [`${root}/tags/list`]: JSON.stringify({ tags: [...tags.add(tag)] }),
    });
    return `sha256:${sha256(manifest)}`;
  };
  return { site, root, push, url: `oci://127.0.0.1:${site.port}/team/shop` };
}

const chartOf = (one) => one.withTree(({ folder, chart }) => readFileSync(join(folder, chart)));

test('an artifact is found by tag, digest or range, checked, and downloaded once', async (context) => {
  const [t, { site, root, push, url }] = [sourceCache(context), await registry(context)];
  const files = (text) => gzipSync(tar({ '.': { type: 'Directory' }, './deploy/a.yaml': text, empty: '' }));
  const long = 'x'.repeat(300_000);
  const [old, newer, latest] = [push('1.0.0', files('old')), push('1.1.0_a', files(long)), push('latest', files('a'))];
  const all = [undefined, old, '^1', '^2', 'gone'].map((ref) => t.subscribe({ oci: { url, ref } }));
  expect(await Promise.all(all.map((one) => one.first))).toEqual([
    latest,
    old,
    newer,
    expect.stringContaining('no tag in that range'),
    expect.stringMatching(/^FetchFailed.*404/),
  ]);
  for (const one of all.splice(3)) one.leave();
  expect(await Promise.all(all.map((one) => one.read('deploy/a.yaml')))).toEqual(['a', 'old', long]);
  const [tagged, pinned] = all;
  expect([tagged.snapshot.commit, await tagged.touches(old, '.'), await tagged.touches(latest, '.')]).toEqual([
    { id: COMMIT },
    true,
    false,
  ]);

  const methods = [];
  site.intercept = ({ method }, response) =>
    void (methods.push(method), response.setHeader('docker-content-digest', latest));
  await tagged.refresh();
  expect([methods, tagged.heard]).toEqual([['HEAD'], [latest]]);
  site.intercept = undefined;
  for (const text of ['b', 'c', 'd']) expect(push('latest', files(text))).toBe(await tagged.refresh());
  await tagged.refresh();
  await tagged.refresh();
  await eventually(
    () => readdirSync(t.disk, { recursive: true }).filter((file) => file.includes('archives/')).length === 3,
  );

  push('latest', files('e'));
  site.files[`${root}/blobs/sha256:${sha256(files('e'))}`] = files('forged');
  site.files[`${root}/manifests/${old}`] = site.files[`${root}/manifests/${newer}`];
  expect(await tagged.refresh()).toContain('a layer that does not have the digest');
  expect(await pinned.refresh()).toContain('a manifest that does not have the digest');
  expect(await tagged.read('deploy/a.yaml')).toBe('d');
});

test('an archive cannot leave its folder, or pass the limits', async (context) => {
  const t = sourceCache(context, { limits: { treeBytes: 2 ** 20, treeEntries: 4 } });
  const { push, url } = await registry(context);
  const rows = [
    [tar({ '../../../../../escaped': 'a' }), 'which is outside of it'],
    [tar({ [join(t.folder, 'escaped')]: 'a' }), 'which is outside of it'],
    [tar({ a: { type: 'SymbolicLink', linkpath: t.folder }, 'a/escaped': 'a' }), 'neither a file nor a folder'],
    [tar({ a: { type: 'Link', linkpath: '../a' } }), 'neither a file nor a folder'],
    [tar({ a: 'x'.repeat(2 ** 20 + 1) }), 'limit of 1 MiB'],
    [Buffer.concat([tar({ a: '' }), Buffer.alloc(2 ** 21)]), 'limit of 1 MiB'],
    [tar({ 'a/b/c/d/e': '' }), 'limit of 4 files'],
    [tar({ a: '', 'a/b': '' }), 'cannot be unpacked'],
    [tar({ a: 'x'.repeat(2000) }).subarray(0, 1024), 'cannot be unpacked'],
    [gzipSync(tar({ a: '' })), 'compressed twice'],
    [Buffer.from('text'), 'cannot be unpacked'],
  ];
  for (const [index, [bytes, error]] of rows.entries()) {
    push(`t${index}`, gzipSync(bytes));
    const one = t.subscribe({ oci: { url, ref: `t${index}` } });
    await one.first;
    const message = await one.withTree(() => 'unpacked').catch(({ problems }) => said(problems));
    expect(message, index).toContain(error);
    expect(message).not.toContain(t.disk);
  }
  expect(readdirSync(t.folder)).toEqual(['disk']);
});

test("a registry gets only its own Secret's login, and leads to no host that is not allowed", async (context) => {
  const [{ site, push, url }, other] = await Promise.all([registry(context), chartServer(context)]);
  const basic = `Basic ${btoa('ada:correct-horse')}`;
  const t = sourceCache(context, { hosts: [`127.0.0.1:${site.port}`] });
  t.write({
    '.docker/config.json': JSON.stringify({ auths: { [`127.0.0.1:${site.port}`]: { auth: basic.slice(6) } } }),
  });
  const digest = push('latest', gzipSync(tar({ a: '' })));
  push('1.2.0', packed('shop', '1.2.0'), 'application/vnd.cncf.helm.chart.content.v1.tar+gzip');
  let [realm, blobs] = [site.url];
  site.intercept = ({ url: path, headers: { authorization } }, response) => {
    if (path.startsWith('/token')) return response.writeHead(authorization === basic ? 200 : 401).end('{"token":"t"}');
    if (authorization !== 'Bearer t')
      return response.writeHead(401, { 'www-authenticate': `Bearer realm="${realm}/token"` }).end();
    return blobs && path.includes('blobs') && response.writeHead(307, { location: blobs + path }).end();
  };
  const login = { username: 'ada', password: 'correct-horse' };
  expect(await t.subscribe({ oci: { url, ref: digest } }, { login }).first).toBe(digest);
  expect(await t.subscribe({ oci: { url, ref: digest } }).first).toMatch(/401.*source.secretRef/);
  const chart = t.subscribe(
    { chart: { repository: url.replace('/shop', ''), name: 'shop', version: '^1' } },
    { login },
  );
  expect([await chart.first, await chartOf(chart)]).toEqual(['1.2.0', packed('shop', '1.2.0')]);

  blobs = other.url;
  expect(await t.subscribe({ oci: { url } }, { login }).first).toContain('HostNotAllowed');
  realm = other.url;
  expect(await t.subscribe({ oci: { url, ref: '1.2.0' } }, { login }).first).toContain('HostNotAllowed');
  expect(other.requests).toEqual([]);
  for (const [source, code] of [
    [{ oci: { url: `${url}:latest` } }, 'InvalidSource'],
    [{ oci: { url: url.replace('//', '//ada:hunter2@') } }, 'LoginInUrl'],
    [{ chart: { repository: site.url.replace('//', '//ada:hunter2@'), name: 'a' } }, 'LoginInUrl'],
    [{ chart: { repository: other.url, name: 'a' } }, 'HostNotAllowed'],
  ])
    expect(await t.subscribe(source).first).toSatisfy((text) => text.startsWith(code) && !text.includes('hunter2'));
});

test("a repository's charts share one index, which is not downloaded while its ETag stays", async (context) => {
  const issuer = authority('charts');
  const [t, site] = [sourceCache(context), await chartServer(context, serving(certificate({ issuer })))];
  const statuses = [];
  site.intercept = ({ url, headers }, response) => {
    const etag = `"${sha256(site.files[url])}"`;
    const isSame = headers['if-none-match'] === etag;
    if (url === '/index.yaml') statuses.push(isSame ? 304 : 200);
    return isSame ? response.writeHead(304).end() : void response.setHeader('etag', etag);
  };
  const bytes = site.publish('web', '1.0.0');
  site.publish('db', '2.0.0');
  const login = { 'ca.crt': issuer.cert, bearerToken: 'staple-battery' };
  const follow = (name, version, settings = { login }) =>
    t.subscribe({ chart: { repository: site.url, name, version } }, settings);
  const [web, db, stranger] = [follow('web', '^1'), follow('db'), follow('web', '^1', {})];
  expect(await Promise.all([web.first, db.first, stranger.first])).toEqual([
    '1.0.0',
    '2.0.0',
    expect.stringContaining('ca.crt'),
  ]);
  stranger.leave();
  await Promise.all([web.refresh(), db.refresh()]);
  expect([statuses, web.heard, await chartOf(web)]).toEqual([[200, 304], ['1.0.0'], bytes]);
  expect(new Set(site.requests.map(({ authorization }) => authorization))).toEqual(new Set(['Bearer staple-battery']));

  // Only a poll can bring this one.
  const polling = follow('web', '^1', { login, interval: 1 });
  site.publish('web', '1.1.0');
  await eventually(() => web.heard.includes('1.1.0'));
  polling.leave();
  const again = site.publish('web', '1.1.0', packed('web', '1.1.0', { 'NOTES.txt': 'again' }));
  await web.refresh();
  expect([await chartOf(web), await web.touches('1.1.0', '.'), db.heard]).toEqual([again, true, ['2.0.0']]);
});

test('a download that hangs is given up', async (context) => {
  const [t, site] = [sourceCache(context, { limits: { timeout: 50 } }), await chartServer(context)];
  site.intercept = () => true;
  expect(await t.subscribe({ chart: { repository: site.url, name: 'web' } }).first).toContain('did not finish');
});

test('a large index is parsed in pieces, or not at all', async () => {
  const entries = Array.from(
    { length: 1500 },
    (_, i) => `  - version: 1.0.${i}\n    description: ${'x'.repeat(100)}\n`,
  );
  const text = `apiVersion: v1\nentries:\n  web:\n${entries.join('')}  db:\n  - version: 2.0.0\ngenerated: now\n`;
  const open = (source) => new IndexFile(Buffer.from(source), undefined, { bytesAtOnce: 2 ** 17 });
  for (const source of [text, `\ufeff${text.replaceAll('\n', '\r\n')}`]) {
    const { web } = await open(source).chartsFor('web');
    expect(web.map(({ version }) => version)).toEqual(entries.map((_, i) => `1.0.${i}`));
    expect([await open(source).chartsFor('db'), await open(source).chartsFor('gone')]).toEqual([
      { db: [{ version: '2.0.0' }] },
      {},
    ]);
  }
  await expect(open(`{"entries": {"web": []}}${' '.repeat(2 ** 17)}`).chartsFor('web')).rejects.toThrow(
    'not laid out as Helm',
  );
});
