import { describe, expect, test } from 'vitest';
import { ok } from '../support/fixture.js';
import { fleetFixture } from '../support/fleet.js';
import { configMap, deployment, job, secret } from '../support/objects.js';

function declareComponents({ t, clusters }, sources, placement) {
  const components = Object.fromEntries(Object.keys(sources).map((name) => [name, { path: `${name}.yaml` }]));
  t.write({
    ...Object.fromEntries(Object.entries(sources).map(([name, objects]) => [`${name}.yaml`, objects])),
    'trueup.yaml': {
      apiVersion: 'trueup.dev/v1',
      kind: 'Project',
      name: 'app',
      components,
      environments: { prod: { clusters, placement } },
    },
  });
}

describe.concurrent('a fleet', () => {
  test("applying one component does not make another's Job run again", async (context) => {
    const f = await fleetFixture(context);
    declareComponents(f, { config: [configMap('settings')], seed: [job('seed')] });
    ok(await f.run('apply --cluster a --wait'));
    await f.t.kubectl('delete job seed -n', f.nsOf('a'));
    declareComponents(f, { config: [configMap('settings', { colour: 'pink' })], seed: [job('seed')] });
    ok(await f.run('apply --cluster a -c config'));
    ok(await f.run('apply --cluster a'));
    expect(await f.get('a', 'Job', 'seed')).toBeUndefined();
  });

  test("applying one component does not prune what another's workload is still running with", async (context) => {
    const f = await fleetFixture(context);
    const web = deployment('web', { container: { envFrom: [{ secretRef: { name: 'login' } }] } });
    const sources = { config: [configMap('settings'), secret('login', { password: 'hunter2' })], web: [web] };
    declareComponents(f, sources);
    ok(await f.run('apply --cluster a'));
    declareComponents(f, sources, [{ resources: [{ kind: 'Deployment' }], clusters: ['b'] }]);
    ok(await f.run('apply --cluster a -c config'));
    expect(await f.get('a', 'Secret', 'login')).toBeDefined();
    ok(await f.run('apply --cluster a'));
    expect(await f.get('a', 'Secret', 'login')).toBeUndefined();
  });

  test('remembers the namespace that a cluster had, until the app is removed from it', async (context) => {
    const f = await fleetFixture(context);
    f.declare([configMap('settings')]);
    ok(await f.run('apply'));
    f.declare([configMap('settings')], { clusters: { ...f.clusters, c: { namespace: f.t.ns } } });
    const old = `c@${f.nsOf('c')}`;
    for (const verb of ['apply', 'diff']) expect((await f.run(verb)).stderr).toContain(`--remove-from ${old}`);
    ok(await f.run('apply', '--remove-from', old));
    expect([await f.get('c', 'ConfigMap', 'settings'), (await f.run('diff')).stderr]).toEqual([undefined, '']);
    expect(await f.t.get('ConfigMap', 'settings')).toBeDefined();
  });
});
