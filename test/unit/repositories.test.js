import { chmodSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { chartRequest, parseOciAddress } from '../../src/sources/charts/address.ts';
import { fetchDependencies } from '../../src/sources/charts/dependencies.ts';
import { fetchChart } from '../../src/sources/charts/fetch.ts';
import { readLock, writeLock } from '../../src/sources/charts/lock-file.ts';
import { newestIn } from '../../src/sources/charts/versions.ts';
import { confinedTo } from '../../src/sources/confinement.ts';
import { lockProject } from '../../src/sources/project/lock.ts';
import { findProject } from '../../src/sources/project/read.ts';
import { authority, certificate, serving } from '../support/certificates.js';
import { chartFiles, chartServer, inFolder, packed, sha256 } from '../support/charts.js';
import { listening } from '../support/connecting.js';
import { scratchFolder } from '../support/process.js';
import { samplePath, sampleText } from '../support/samples.js';

const BASIC = `Basic ${btoa('me:planted-marker')}`;

/** A home folder, and a context that knows no other. */
function machine(context) {
  const { folder, write } = scratchFolder(context);
  const warnings = [];
  const source = { env: { HOME: folder }, onWarning: ({ code }) => warnings.push(code) };
  const fetch = (url, range, more) => fetchChart(chartRequest(url, 'cache', range), { ...source, ...more });
  const addRepository = (entry) => write({ '.config/helm/repositories.yaml': { repositories: [entry] } });
  return { folder, write, warnings, source, fetch, addRepository };
}

/** The problem that it fails with, which holds no password. */
async function refusal(promise) {
  const { problems } = await promise.then(
    () => ({}),
    (error) => (error.problems ? error : Promise.reject(error)),
  );
  expect(JSON.stringify(problems) ?? 'it succeeded').not.toMatch(/it succeeded|planted-marker|cGxhbnRlZC|BsYW50ZWQ/);
  return `${problems[0].code}: ${problems[0].message}`;
}

test.for([
  ['*', '2.0.0'],
  ['^1.2', '1.10.0'],
  ['~1.2', 'v1.2.5'],
  ['1.2', 'v1.2.5'],
  ['1.2.5', 'v1.2.5'],
  ['1.2.0', '1.2.0+b'],
  ['1.x.x', '1.10.0'],
  ['>= 1.2, < 2', '1.10.0'],
  ['^1 != 1.10.0', 'v1.2.5'],
  ['0.x || 1.2.x', 'v1.2.5'],
  ['1.0 - 1.3', 'v1.2.5'],
  ['>=1.0.0-0', '2.1.0-rc.1'],
  ['<1', '0.9'],
  ['^3', undefined],
  ['what?', undefined],
])('the range %s gives %s', ([range, version]) => {
  expect(newestIn(range, ['0.9', '1.2.0+b', '2.1.0-rc.1', 'v1.2.5', '2.0.0', '1.10.0', 'latest'])).toBe(version);
});

test('a bad address is refused, and not quoted', async () => {
  for (const [address, problem] of [
    [() => chartRequest('https://me:planted-marker@charts.example', 'a'), /^LoginInUrl/],
    [() => parseOciAddress('oci://me:planted-marker@charts.example/a:1'), /^LoginInUrl/],
    [() => chartRequest('http://charts.example', 'a'), /must use TLS/],
    [() => chartRequest('s3://charts', 'a'), /must be an https/],
    [() => chartRequest('oci://charts.example', '../a'), /name must be/],
    [() => parseOciAddress('oci://charts.example'), /must be oci:/],
    [() => parseOciAddress('oci://charts.example/a@sha256:12'), /must be oci:/],
  ])
    expect(await refusal(Promise.resolve().then(address))).toMatch(problem);
});

describe('a repository with an index', () => {
  test('gives the newest chart that fits, to several runs at once, and says what is wrong', async (context) => {
    const [m, site] = [machine(context), await chartServer(context)];
    const [, wanted] = ['1.0.0', '1.1.0', '2.0.0'].map((version) => site.publish('cache', version));
    site.publish('other', '1.5.0');
    const charts = await Promise.all([1, 2, 3].map(() => m.fetch(site.url, '^1')));
    expect(charts.map(({ path }) => readFileSync(path))).toEqual([wanted, wanted, wanted]);
    expect(readdirSync(join(m.folder, '.cache/trueup/charts'))).toEqual([`${sha256(wanted)}.tgz`]);

    let failures = 1;
    site.intercept = ({ url }, response) =>
      failures-- > 0
        ? response.writeHead(503).end()
        : response.writeHead(200, { 'content-encoding': 'gzip' }).end(gzipSync(site.files[url]));
    expect((await m.fetch(site.url, '^1')).version).toBe('1.1.0');
    site.intercept = undefined;

    site.publish('cache', '3.0.0', undefined, { digest: sha256('other') });
    site.publish('cache', '4.0.0', Buffer.from('<html>'), { digest: undefined });
    site.files['/page/index.yaml'] = '<html>';
    expect(await refusal(m.fetch(site.url, '3.0.0'))).toMatch(/^ChartDigestMismatch/);
    expect(await refusal(m.fetch(site.url, '4.0.0'))).toMatch(/is not a .tgz/);
    expect(await refusal(m.fetch(site.url, '^5'))).toMatch(/^ChartNotFound: has no version that fits \^5/);
    expect(await refusal(m.fetch(`${site.url}/none`))).toMatch(/^ChartNotFound: .*index.yaml answers with HTTP 404/);
    expect(await refusal(m.fetch(`${site.url}/page`))).toMatch(/is not the index/);
    expect(await refusal(fetchChart(chartRequest(site.url, 'cahce'), m.source))).toMatch(/has no chart cahce/);
  });

  test("gets Helm's stored login and certificates, and no other origin does", async (context) => {
    const [m, ca] = [machine(context), authority('charts')];
    const [own, client] = [certificate({ issuer: ca }), certificate({ issuer: ca, name: 'client' })];
    const tls = { ...serving(own), ca: ca.cert, requestCert: true };
    const site = await chartServer(context, tls);
    const mirror = await chartServer(context, { ...tls, rejectUnauthorized: false });
    const plain = await chartServer(context);
    const away = (url) => (request, response) =>
      request.headers.authorization === BASIC
        ? request.url.endsWith('1.0.0.tgz') && response.writeHead(302, { location: url + request.url }).end()
        : response.writeHead(401).end(request.headers.authorization);
    site.intercept = away(mirror.url);
    mirror.intercept = ({ socket }, response) => socket.authorized && response.writeHead(400).end();
    for (const version of ['1.0.0', '2.0.0', '3.0.0']) mirror.publish('cache', version);
    site.publish('cache', '1.0.0');
    for (const version of ['2.0.0', '3.0.0'])
      site.publish('cache', version, undefined, { urls: [`${mirror.url}/cache-${version}.tgz`] });
    expect(await refusal(m.fetch(site.url))).toMatch(/^ChartUnavailable: .*is not trusted/);

    m.write({ 'ca.pem': ca.cert, 'cert.pem': client.cert, 'key.pem': client.key });
    const files = Object.fromEntries(['ca', 'cert', 'key'].map((one) => [`${one}File`, join(m.folder, `${one}.pem`)]));
    const entry = { name: 'ours', url: `${site.url}/`, username: 'me', password: 'planted-marker', ...files };
    m.addRepository({ ...entry, username: 'you' });
    expect(await refusal(m.fetch(site.url))).toMatch(/^ChartLoginFailed/);
    m.addRepository(entry);
    await m.fetch(site.url, '2.0.0');
    m.addRepository({ ...entry, pass_credentials_all: true });
    site.intercept = away(plain.url);
    expect(await refusal(m.fetch(site.url, '1.0.0'))).toMatch(/has no TLS/);
    site.intercept = away(mirror.url);
    for (const version of ['1.0.0', '3.0.0']) await m.fetch(site.url, version);
    expect(mirror.requests.map(({ authorization }) => authorization)).toEqual([undefined, undefined, BASIC]);

    m.write({ '.config/helm/repositories.yaml': 'repositories: [{password: "planted-marker' });
    expect(await refusal(m.fetch(site.url))).toMatch(/^InvalidSyntax/);
  });

  test('is reached through a proxy', async (context) => {
    const [m, own] = [machine(context), certificate({ hosts: ['charts.example'] })];
    const [site, tunnels] = [await chartServer(context, serving(own)), []];
    const proxy = createServer().on('connect', ({ url }, socket) => {
      tunnels.push(url);
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      const onward = connect(site.port, '127.0.0.1');
      for (const end of [socket, onward]) end.on('error', () => {});
      socket.pipe(onward).pipe(socket);
    });
    await listening(context, proxy);
    site.publish('cache', '1.0.0');
    m.write({ 'ca.pem': own.cert });
    const env = { HTTPS_PROXY: `127.0.0.1:${proxy.address().port}`, SSL_CERT_FILE: join(m.folder, 'ca.pem') };
    expect((await m.fetch('https://charts.example', '*', { env: { ...m.source.env, ...env } })).version).toBe('1.0.0');
    expect([...new Set(tunnels)]).toEqual(['charts.example:443']);
  });
});

test("a registry's token comes from each form of stored login, and stays with the registry", async (context) => {
  const [m, registry, storage] = [machine(context), await chartServer(context), await chartServer(context)];
  const [host, archive] = [`127.0.0.1:${registry.port}`, packed('cache', '1.1.0+b')];
  const layer = {
    mediaType: 'application/vnd.cncf.helm.chart.content.v1.tar+gzip',
    digest: `sha256:${sha256(archive)}`,
  };
  storage.files['/blob'] = archive;
  registry.files = {
    '/v2/cache/tags/list?last=1.0.0': '{"tags": ["1.1.0_b"]}',
    '/v2/cache/manifests/1.1.0_b': JSON.stringify({ layers: [layer] }),
    '/v2/cache/manifests/image': '{"layers": []}',
    [`/v2/cache/manifests/sha256:${sha256('')}`]: '{}',
  };
  registry.intercept = (request, response) => {
    const { url, headers } = request;
    const issue = (isKnown) => response.writeHead(isKnown ? 200 : 401).end('{"access_token": "issued"}');
    if (url === '/token') return request.once('data', (form) => issue(form.includes('refresh_token=planted-marker')));
    if (url === '/token?service=r&scope=repository%3Acache%3Apull') return issue(headers.authorization === BASIC);
    if (headers.authorization !== 'Bearer issued')
      return response.writeHead(401, { 'www-authenticate': `Bearer realm="${registry.url}/token",service="r"` }).end();
    if (url.includes('/blobs/')) return response.writeHead(307, { location: `${storage.url}/blob` }).end();
    const link = '</v2/cache/tags/list?last=1.0.0>; rel="next"';
    return url.endsWith('/list') && response.writeHead(200, { link }).end('{"tags": ["1.0.0"]}');
  };
  m.write({
    'docker-credential-vault': `#!/bin/sh\nread host; [ "$host" = ${host} ] && echo '{"Username": "me", "Secret": "planted-marker"}'`,
  });
  chmodSync(join(m.folder, 'docker-credential-vault'), 0o755);
  m.source.env.PATH = m.folder;
  expect(await refusal(m.fetch(`oci://${host}`))).toMatch(/^ChartLoginFailed/);
  for (const config of [
    { auths: { [`https://${host}/v1/`]: { auth: btoa('me:planted-marker') } } },
    { auths: { [host]: { identitytoken: 'planted-marker' } } },
    { auths: { [host]: {} }, credsStore: 'vault' },
    { credHelpers: { [host]: 'vault' }, credsStore: 'missing' },
    { auths: { [host]: { username: 'me', password: 'planted-marker' } }, credsStore: 'missing' },
  ]) {
    m.write({ '.docker/config.json': config });
    expect(await m.fetch(`oci://${host}`, '^1')).toMatchObject({ version: '1.1.0+b', bytes: archive });
  }
  expect([storage.requests, m.warnings]).toEqual([[{ url: '/blob' }], ['ChartLoginFailed']]);
  const at = (reference) => refusal(fetchChart(parseOciAddress(`oci://${host}/cache${reference}`), m.source));
  expect(await at(':image')).toMatch(/is not a Helm chart/);
  expect(await at(`@sha256:${sha256('')}`)).toMatch(/^ChartDigestMismatch/);

  const index = await chartServer(context);
  index.publish('cache', '1.1.0+b', archive, { urls: [`oci://${host}/cache:1.1.0_b`] });
  index.files = { '/index.yaml': index.files['/index.yaml'] };
  expect((await m.fetch(index.url)).bytes).toEqual(archive);
});

describe('the lock', () => {
  test('is read and written as its sample has it, and a newer or spoilt one is refused', async (context) => {
    const [m, text] = [machine(context), sampleText(context, 'lock-v1.yaml')];
    const [file, charts] = [join(m.folder, 'trueup.lock'), await readLock(samplePath(context, 'lock-v1.yaml'))];
    await writeLock(file, charts);
    expect([charts[0].version, readFileSync(file, 'utf8')]).toEqual(['1.4.0', text]);
    for (const [spoilt, problem] of [
      [text.replace('/v1', '/v2'), /^NewerFormat/],
      [text.replace('sha256: ', 'sha256: ../'), /^InvalidLock: charts\[0\].sha256 must be/],
      ['', /^InvalidLock/],
    ]) {
      writeFileSync(file, spoilt);
      expect(await refusal(readLock(file))).toMatch(problem);
    }
  });

  test('holds a version and its bytes until it is updated', async (context) => {
    const [m, site] = [machine(context), await chartServer(context)];
    const lock = async (version, updating = []) => {
      const components = version ? { cache: { chart: { repository: site.url, name: 'cache', version } } } : {};
      m.write({ 'trueup.yaml': { apiVersion: 'trueup.dev/v1', kind: 'Project', name: 'shop', components } });
      const { charts } = await lockProject(await findProject(m.folder), updating, m.source);
      return charts.map((chart) => `${chart.action} ${chart.version}`).join();
    };
    const fetch = (range) => m.fetch(site.url, range, { lockFile: join(m.folder, 'trueup.lock') });
    const first = site.publish('cache', '1.1.0');
    const { path } = await fetch('^1');
    expect([await lock('^1'), m.warnings.splice(0)]).toEqual(['added 1.1.0', ['UnlockedChart']]);

    site.publish('cache', '1.2.0');
    site.requests.length = 0;
    expect([(await fetch('^1')).version, await lock('^1'), site.requests]).toEqual(['1.1.0', 'unchanged 1.1.0', []]);
    expect(await refusal(fetch('^1.1'))).toMatch(/^StaleLock: .* for \^1, but the project now asks for \^1.1/);
    expect(await lock('^1.1')).toBe('updated 1.1.0');

    writeFileSync(path, packed('cache', '6.6.6'));
    await fetch('^1.1');
    expect([readFileSync(path), m.warnings.splice(0)]).toEqual([first, ['ChartDigestMismatch']]);
    writeFileSync(path, site.publish('cache', '1.1.0', packed('cache', '1.1.0', { 'values.yaml': 'a: 1' })));
    expect(await refusal(fetch('^1.1'))).toMatch(/^LockedChartChanged/);
    expect(await refusal(lock('^1.1'))).toMatch(/^LockedChartChanged/);
    expect([await lock('1.1.0', ['cache']), m.warnings.at(-1)]).toEqual(['updated 1.1.0', 'LockedChartChanged']);

    expect([await lock('^1.1', ['cache']), await lock()]).toEqual(['updated 1.2.0', 'removed 1.2.0']);
    expect(await refusal(fetch('^1.1'))).toMatch(/^StaleLock: does not have/);
  });
});

test("a chart's missing dependencies are fetched and locked, and the chart is left as it is", async (context) => {
  const [m, site] = [machine(context), await chartServer(context)];
  for (const version of ['1.0.0', '1.1.0']) for (const name of ['cache', 'db']) site.publish(name, version);
  const on = (name, repository = site.url, version = '^1') => ({ name, version, repository });
  const chart = (name, ...dependencies) => inFolder(name, chartFiles(name, '1.0.0', { dependencies }));
  m.addRepository({ name: 'ours', url: site.url });
  m.write({
    ...chart('web', on('cache'), on('common', 'file://../common'), on('have')),
    ...chart('common', on('db', '@ours')),
    'web/Chart.lock': { dependencies: [on('cache', site.url, '1.0.0'), on('have', site.url, '1.0.0')] },
    'web/charts/have-1.0.0.tgz': packed('have', '1.0.0'),
    'common/.helmignore': '*.bak\r\n',
    'common/templates/old.bak': '{{',
    'trueup.yaml': { apiVersion: 'trueup.dev/v1', kind: 'Project', name: 'shop', components: { web: { path: 'web' } } },
  });
  const fetch = (more) => fetchDependencies(join(m.folder, 'web'), { ...m.source, ...more });
  expect([...(await fetch()).keys()]).toEqual([
    'charts/cache-1.0.0.tgz',
    ...['.helmignore', 'Chart.yaml', 'templates/map.yaml', 'charts/db-1.1.0.tgz'].map((one) => `charts/common/${one}`),
  ]);
  expect(readdirSync(join(m.folder, 'web/charts'))).toEqual(['have-1.0.0.tgz']);
  const { file: lockFile, charts } = await lockProject(await findProject(m.folder), [], m.source);
  expect(charts.map(({ name, version }) => `${name} ${version}`)).toEqual(['cache 1.0.0', 'db 1.1.0', 'have 1.0.0']);
  site.publish('db', '1.2.0');
  expect((await fetch({ lockFile })).has('charts/common/charts/db-1.1.0.tgz')).toBe(true);

  expect(await refusal(fetch({ access: confinedTo(m.folder, false) }))).toMatch(/^CodeNotAllowed/);
  expect(await refusal(fetch({ access: confinedTo(join(m.folder, 'web'), true) }))).toMatch(/outside the checkout/);
  for (const [dependency, problem] of [
    [on('cache', site.url, '^2'), /^StaleLock: does not have the cache \^2/],
    [on('cache', '@theirs'), /repository theirs, which Helm does not know/],
    [on('common', 'file://../common', '^2'), /has version 1.0.0/],
    [on('common', 'file://../none'), /is not that chart/],
    [on('web', 'file://.'), /depends on it in turn/],
  ]) {
    m.write(chart('web', dependency));
    expect(await refusal(fetch())).toMatch(problem);
  }
});
