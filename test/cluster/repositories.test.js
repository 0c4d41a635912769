import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, inject, test } from 'vitest';
import { chartFiles, chartServer, inFolder, packed, sha256 } from '../support/charts.js';
import { fixture, has, ok, PROJECT } from '../support/fixture.js';
import { repository } from '../support/git.js';
import { eventually, run } from '../support/process.js';
import { startService } from '../support/service.js';

/** The user `me`, with the password `planted-marker`. */
const HTPASSWD = 'me:$2a$10$BNc.GglWbpDZ2E.fz791v.39YWXSM.0dm2LeKvNfm34P9xv2ylMyy\n';

/** The fixture, with a cache and logins of its own. */
async function withOwnHome(context) {
  const t = await fixture(context);
  const folders = ['XDG_CACHE_HOME', 'HELM_CONFIG_HOME', 'DOCKER_CONFIG'].map((name) => [name, join(t.folder, name)]);
  Object.assign(t.env, Object.fromEntries(folders));
  return t;
}

async function startRegistry(context, t) {
  t.write({
    htpasswd: HTPASSWD,
    'registry.yaml': {
      version: '0.1',
      storage: { filesystem: { rootdirectory: join(t.folder, 'registry') } },
      http: { addr: '127.0.0.1:0' },
      auth: { htpasswd: { realm: 'charts', path: join(t.folder, 'htpasswd') } },
    },
  });
  const running = run(inject('tools')['docker-registry'], ['serve', 'registry.yaml'], { cwd: t.folder, env: {} });
  const stop = async () => void (running.child.kill('SIGKILL'), await running);
  context.onTestFinished(stop);
  return { host: await eventually(() => /listening on (127[\d.:]+)/.exec(running.output())?.[1]), stop };
}

const project = (t, components) => ({
  apiVersion: 'trueup.dev/v1',
  kind: 'Project',
  name: 'app',
  components,
  environments: { dev: { namespace: t.ns } },
});
const versions = async (t) =>
  (await t.list('ConfigMap')).flatMap(({ metadata, data }) => (data.version ? `${metadata.name} ${data.version}` : []));

describe.runIf(has('helm')).concurrent('charts from repositories', () => {
  test.runIf(has('docker-registry'))('a registry and a file server, through a lock', async (context) => {
    const t = await withOwnHome(context);
    const [{ host, stop }, site] = [await startRegistry(context, t), await chartServer(context)];
    const helm = async (args, input) =>
      run(inject('tools').helm, [...args.split(' '), '--plain-http'], { cwd: t.folder, env: t.env, input });
    const push = async (version) => {
      t.write({ 'cache.tgz': packed('cache', version) });
      return /sha256:\w+/.exec((await helm(`push cache.tgz oci://${host}/charts`)).all)[0];
    };
    const cache = { repository: `oci://${host}/charts`, name: 'cache', version: '^1' };
    site.publish('db', '2.0.0');
    t.write({
      'trueup.yaml': project(t, { cache: { chart: cache }, web: { path: 'web' } }),
      ...inFolder(
        'web',
        chartFiles('web', '0.1.0', { dependencies: [{ name: 'db', version: '2.x', repository: site.url }] }),
      ),
    });
    expect((await t.trueup('lock')).stderr).toMatch(/HTTP 401[^]*helm registry login/);
    ok(await helm(`registry login ${host} --username me --password-stdin`, 'planted-marker'));
    const digest = await push('1.0.0+build');
    expect(ok(await t.trueup('lock'))).toMatch(/^cache +1\.0\.0\+build +added .*\ndb +2\.0\.0 +added/m);
    expect(readFileSync(join(t.folder, 'trueup.lock'), 'utf8')).toContain(sha256(packed('cache', '1.0.0+build')));

    await push('1.1.0');
    site.publish('db', '2.1.0');
    rmSync(t.env.XDG_CACHE_HOME, { recursive: true });
    await t.converge(PROJECT, '-e dev');
    expect(await versions(t)).toEqual(['cache 1.0.0+build', 'db 2.0.0', 'web 0.1.0']);
    expect(readdirSync(join(t.folder, 'web'))).toEqual(['Chart.yaml', 'templates']);
    expect(JSON.parse(ok(await t.trueup('lock --update -c cache -o json'))).charts).toMatchObject([
      { name: 'cache', action: 'updated', version: '1.1.0', previous: '1.0.0+build' },
      { name: 'db', action: 'unchanged', version: '2.0.0' },
    ]);
    const render = async (reference) =>
      ok(await t.trueup(`render --offline -f oci://${host}/charts/cache${reference}`));
    expect(await render(':1.1.0')).toContain('version: 1.1.0');
    expect(await render(`@${digest}`)).toContain('version: 1.0.0+build');

    await stop();
    site.requests.length = 0;
    expect(await render(`@${digest}`)).toContain('version: 1.0.0+build');
    ok(await t.apply(PROJECT, '-e dev'));
    expect([await versions(t), site.requests]).toEqual([['cache 1.1.0', 'db 2.0.0', 'web 0.1.0'], []]);
  });

  test('a sync from git takes charts only from where it is allowed to, and follows the lock', async (context) => {
    const t = await withOwnHome(context);
    const [repo, site] = [await repository(t), await chartServer(context)];
    const using = (url, name = 'cache') => ({
      'trueup.yaml': project(t, { cache: { chart: { repository: url, name } } }),
    });
    site.publish('cache', '1.0.0');
    site.publish('bad', '1.0.0', packed('bad', '1.0.0', { 'templates/map.yaml': 'apiVersion: v1\nkind: ConfigMap' }));
    await repo.commit({ ...using(site.url, 'bad'), 'motd.txt': 'hello' });
    const invalid = await t.trueup('render --offline --project repository');
    expect(invalid.stderr).toContain('bad-1.0.0.tgz/templates/map.yaml');
    expect(invalid.stderr).not.toContain('XDG_CACHE_HOME');

    site.requests.length = 0;
    await repo.commit(using(`${site.url}/cache-of-others`));
    const flags = ['-e dev', ...repo.flags, `--allow-repository ${site.url}/cache --set-file motd=motd.txt`];
    const sync = await startService(context, t, ['sync', ...flags]);
    await sync.logged('source refused', { problems: /CodeNotAllowed.*--allow-repository/ });
    expect(site.requests).toEqual([]);
    await repo.commit(using(site.url));
    await eventually(async () => (await versions(t)).includes('cache 1.0.0'));
    site.publish('cache', '1.1.0');
    ok(await t.trueup('lock --project repository'));
    await repo.commit({});
    await eventually(async () => (await versions(t)).includes('cache 1.1.0'));
    await sync.stop();

    const argsOf = async (...args) =>
      JSON.parse(ok(await t.trueup(['install sync -o json --set-string a=1', ...args]))).items.at(-1).spec.template.spec
        .containers[0].args;
    expect(await argsOf(...flags)).toEqual(
      expect.arrayContaining(['--set-string=a=1', '--set-file=motd=motd.txt', `--allow-repository=${site.url}/cache`]),
    );
    expect((await argsOf('-e dev --project repository')).join()).not.toContain('--set');
  });
});
