// `trueup server`, with two Apps from one repository: `app`, and `db`, which an AppSet makes and `app` depends on. Each
// change of the source also raises the number in both Apps' ConfigMap `version`, which shows what has been applied.

import { expect } from 'vitest';
import { tolerate } from '../../../src/kube/api-error.ts';
import { listAndWatch } from '../../../src/kube/reflector.ts';
import { APPS, CONFIG_MAPS, LEASES } from '../../../src/kube/resource.ts';
import { ok } from '../fixture.js';
import { configMap } from '../objects.js';
import { eventually } from '../process.js';
import { readyOf } from '../server.js';
import { isReady, trackMembers } from './members.js';
import { disturb } from './network.js';
import { runService, unlessEqual } from './service.js';
import { nameOf, openSite } from './site.js';
import { createSource, KINDS } from './source.js';
import { statusComplaints, syncOracle } from './sync.js';

const CLOSED = [{ kind: 'deny', schedule: '* * * * *', duration: '2m' }];

/** `s` is an `ownServer`. */
export async function serverModel(context, s, random) {
  // The file's own process gives way to the model's.
  await s.server.stop();
  context.onTestFinished(async () => void (s.server = await s.start()));
  const t = await s.fixture(context);
  const namespaces = { app: t.ns, db: await t.annex('db') };
  const site = await openSite('cluster', t.client, t.ns, KINDS);
  const versionIn = async (name) => Number((await t.get('ConfigMap', 'version', namespaces[name]))?.data.number ?? 0);

  /** By commit. */
  const versions = new Map();
  let [version, head] = [0];
  const stamp = () => configMap('version', { number: String(version) });
  const declared = () => [...source.objects(), stamp()];
  const commit = async (files) => {
    versions.set((head = await t.repo.commit(files)), version);
    // One App's fetch serves both. An App that is missing just now fetches when it is made again.
    await t.refresh('db').catch(tolerate(404));
  };
  const publish = () => (version++, commit({ 'app/all.yaml': declared(), 'db/all.yaml': stamp() }));
  const source = createSource(random, publish, { hasHardUpdates: true });
  const members = trackMembers({ sites: [site], source, declaredIn: source.objects });

  // What must hold at every moment, and not only at rest. Only a rollback lowers a version.
  const violations = [];
  let isRollingBack = false;
  const expectVersion = async (name, least, claim) => {
    const actual = await versionIn(name);
    if (actual < least && !isRollingBack) violations.push(`${claim}, while ${name} was at version ${actual}`);
  };
  onEachChange(context, t, APPS, (app) => {
    const least = readyOf(app)?.status === 'True' && (versions.get(app.status.commit) ?? Infinity);
    return least && expectVersion(app.metadata.name, least, `${app.metadata.name} was Ready at version ${least}`);
  });
  onEachChange(context, t, CONFIG_MAPS, ({ metadata, data }) => {
    return metadata.name === 'version' && expectVersion('db', Number(data.number), `app got version ${data.number}`);
  });

  const run = async (verb, ...flags) => {
    const { stdout } = await (verb === 'diff' ? t.diff('repository/app', '-o json', ...flags) : t.status('-o json'));
    return [JSON.parse(stdout)];
  };
  const appComplaints = async (name, isDeployed) => {
    const app = await t.get('App', name);
    const { commit: enforced, observedGeneration } = app?.status ?? {};
    return unlessEqual(
      `the status of the App ${name} (${app?.status?.message})`,
      [readyOf(app)?.reason, enforced, observedGeneration],
      [isDeployed ? 'Deployed' : 'Progressing', head, app?.metadata.generation],
    );
  };

  await publish();
  const spec = { source: { git: { url: t.url, ref: 'main' }, path: 'db' }, serviceAccountName: 'deployer' };
  const template = { metadata: { name: '{{name}}' }, spec: { ...spec, namespace: namespaces.db, interval: '1h' } };
  await t.create({
    apiVersion: 'trueup.dev/v1',
    kind: 'AppSet',
    metadata: { name: 'set' },
    spec: { serviceAccountName: 'deployer', generators: [{ list: [{ name: 'db' }] }], template },
  });
  await t.app('app', { dependsOn: [{ name: 'db' }], replace: true, interval: '1h' });

  let server;
  const service = await runService(context, t, random, {
    ...syncOracle({ sites: [site], members, declaredIn: declared, run }),
    args: s.args,
    options: { env: s.env },
    hasElection: false,
    networks: [disturb(context, s.relay, s.sandbox)],
    leasesIn: ['trueup-system', ...Object.values(namespaces)].map((name) => leasesOf(t, name)),
    read: () => (expect(violations).toEqual([]), members.read()),
    differences: async (cluster) => [
      ...members.differences(site, cluster.get(site), declared()),
      ...unlessEqual('the version of db', await versionIn('db'), version),
    ],
    status: async (cluster, running) => {
      server = running;
      const objects = cluster.get(site);
      const isDeployed = declared().every((object) => isReady(objects.get(nameOf(object))));
      const ofApps = [...(await appComplaints('app', isDeployed)), ...(await appComplaints('db', true))];
      if (ofApps.length > 0) return ofApps;
      return [
        ...statusComplaints((await run('status'))[0], site, objects, declared()),
        ...unlessEqual('/readyz', (await running.probe('/readyz')).status, 200),
      ];
    },
  });

  const restart = service.faults['killed or stopped'];
  const on = (verb, name = 'app') => t.trueup([verb, '-a', name, '-n', namespaces[name]]).then(ok);
  const respec = (patch) => t.patchApp('app', { spec: patch });

  /** While the App has this reason, no commit reaches its objects: not after a restart either, nor after a gap. */
  const holding = (reason, begin, end, change) => async (own, during) => {
    await service.check();
    const before = version;
    await begin();
    const fault = own.pick(['killed or stopped', 'every watch expires']);
    await service.faults[fault](own, change ?? (() => during().then(publish)));
    await t.until('app', reason, ['Paused', 'Suspended'].includes(reason) ? {} : { attemptedCommit: head });
    expect(await versionIn('app'), `the version while the App is ${reason}`).toBe(before);
    await end();
    if (change) await during();
    return fault;
  };
  const withSpec = (reason, field, value) =>
    holding(
      reason,
      () => respec({ [field]: value }).then(() => t.until('app', /./)),
      () => respec({ [field]: null }),
    );
  const withBroken = (reason, name) =>
    holding(
      reason,
      () => commit({ [`${name}/broken.yaml`]: 'kind: [' }),
      () => commit({ [`${name}/broken.yaml`]: null }),
    );
  const holds = {
    paused: holding(
      'Paused',
      () => on('pause'),
      () => on('resume'),
    ),
    suspended: withSpec('Suspended', 'suspend', true),
    'outside its window': withSpec('OutsideWindow', 'windows', CLOSED),
    'awaiting approval': withSpec('AwaitingApproval', 'approval', 'manual'),
    'a broken commit': withBroken('SourceRefused', 'app'),
    'a broken dependency': withBroken('DependencyNotReady', 'db'),
    'rolled back': holding(
      'RolledBack',
      async () => {
        await publish();
        await service.check();
        isRollingBack = true;
        await on('rollback --replace');
        await t.until('app', 'RolledBack');
      },
      async () => {
        await publish();
        await service.check();
        isRollingBack = false;
      },
      () => commit({ 'app/README.md': head }).then(() => t.refresh('app')),
    ),
  };

  const beyondLeases = (requests) => requests.filter(({ path }) => !path.includes('/leases'));
  const quiet = () => {
    const start = Date.now();
    return eventually(() => Date.now() - Math.max(start, beyondLeases(s.relay.requests).at(-1)?.time ?? 0) > 1500);
  };
  const restartAtRest = async (own) => {
    await service.check();
    await quiet();
    await restart(own);
    await service.check();
    await Promise.all(['app', 'db'].map((app) => server.logged('in step', { app })));
    await quiet();
    expect(beyondLeases(s.relay.writes()).map(({ method, path, body }) => `${method} ${path} ${body}`)).toEqual([]);
  };

  const moves = {
    'commit what touches no App': () => commit({ 'README.md': head }),
    'change the spec': ({ below }) => respec({ history: 5 + below(20) }).then(() => {}),
    refresh: () => t.refresh('app').then(() => {}),
    'delete the App db': async () => {
      const { metadata } = (await t.get('App', 'db')) ?? {};
      if (metadata) await t.client.delete(APPS, { ...metadata, resourceVersion: undefined });
    },
  };
  return {
    check: service.check,
    faults: { ...service.faults, ...holds, 'a restart at rest': restartAtRest },
    moves: [...members.moves(), moves, moves],
  };
}

/** A replica's Lease counts for as long as it is there, whoever holds it, so these are deleted. */
function leasesOf(t, namespace) {
  const remove = ({ metadata }) => t.client.delete(LEASES, { ...metadata, resourceVersion: undefined });
  return { freeLeases: async () => Promise.all((await t.list('Lease', namespace)).map(remove)) };
}

/** Watches the fixture's namespace past the relay, until the test ends. */
function onEachChange(context, t, resource, handle) {
  const stop = new AbortController();
  context.onTestFinished(() => stop.abort());
  const update = (object) => Promise.resolve(handle(object)).catch(() => {});
  const store = { replace: (objects) => objects.forEach(update), update, delete() {} };
  listAndWatch(t.client.with({ signal: stop.signal }), resource, { namespace: t.ns }, store).catch(() => {});
}
