import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { decoded, fixture, ok } from '../support/fixture.js';
import { annotated, autoscaler, configMap, crd, deployment, job, secret, widget } from '../support/objects.js';
import { eventually } from '../support/process.js';
import { isObjectWrite } from '../support/relay.js';
import { atRest, costly, startService } from '../support/service.js';

async function syncing(context, objects, ...flags) {
  const t = await fixture(context);
  t.write({ 'app/app.yaml': objects(t) });
  const start = (...more) => startService(context, t, ['sync -a app -n', t.ns, '-f app', ...more]);
  const colour = async (name) => (await t.get('ConfigMap', name))?.data.colour;
  const paint = async (name, value, manager = 'painter') =>
    t.kubectl('patch cm', name, `--field-manager=${manager} -p`, JSON.stringify({ data: { colour: value } }));
  return { t, start, colour, paint, sync: await start(...flags) };
}

const deny = (t, names) => [
  {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingAdmissionPolicy',
    metadata: { name: t.ns },
    spec: {
      matchConstraints: {
        namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': t.ns } },
        resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['configmaps'] }],
      },
      validations: [
        { expression: `!(object.metadata.name in ${JSON.stringify([...names, 'probe'])})`, message: 'not that one' },
      ],
    },
  },
  {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingAdmissionPolicyBinding',
    metadata: { name: t.ns },
    spec: { policyName: t.ns, validationActions: ['Deny'] },
  },
];

describe.concurrent('sync', () => {
  test('repairs one member by itself, names who changed it, and costs nothing at rest', async (context) => {
    const { t, sync, colour, paint } = await syncing(context, () => [
      configMap('a'),
      configMap('b'),
      secret('login', { password: 'planted-marker' }),
      deployment('web'),
    ]);
    await sync.ready();
    await atRest(t.relay);

    await t.kubectl('patch deploy web --subresource status -p', '{"status":{"collisionCount":3}}');
    await t.kubectl('label cm a team=other');
    await sleep(700);
    expect(costly(t.relay)).toEqual([]);

    await paint('a', 'red');
    expect(await sync.logged('drift repaired')).toMatchObject({
      milliseconds: expect.toSatisfy(Boolean),
      object: `ConfigMap ${t.ns}/a`,
      manager: 'painter',
      fields: [{ path: 'data.colour', before: 'red', after: 'teal' }],
    });
    expect((await t.get('ConfigMap', 'a')).metadata.labels.team).toBe('other');
    expect(costly(t.relay).filter((request) => /labelSelector|GET \/apis?$|\/b\b/.test(request))).toEqual([]);

    await t.kubectl('patch secret login -p', '{"stringData":{"password":"other-marker"}}');
    await t.kubectl('delete cm b');
    await t.kubectl('label deploy web applyset.kubernetes.io/part-of-');
    await eventually(() => sync.all('drift repaired').length === 4);
    expect([await colour('b'), decoded(await t.get('Secret', 'login')).password]).toEqual(['teal', 'planted-marker']);

    await atRest(t.relay);
    expect(ok(await t.status())).toContain('no drift');
    const events = (await t.list('Event')).filter(({ source }) => source.component === 'trueup');
    expect(
      events
        .filter(({ reason }) => reason === 'DriftRepaired')
        .map(({ involvedObject }) => involvedObject.name)
        .sort(),
    ).toEqual(['a', 'b', 'login', 'web']);
    const metrics = (await sync.probe('/metrics')).text;
    expect(metrics).toMatch(/^trueup_sync_drift_total\{.*kind="ConfigMap",result="repaired"\} 2$/m);
    expect(metrics).toMatch(/^trueup_sync_objects\{.*state="ready"\} 4$/m);
    for (const marker of ['planted-marker', 'other-marker'].flatMap((text) => [text, btoa(text)]))
      expect(sync.output() + metrics + JSON.stringify(events)).not.toContain(marker);

    await sync.stop();
    expect(await t.list('Lease')).toEqual([]);
    expect(ok(await t.status())).toContain('Sync (stopped)');
    ok(await t.delete());
    expect(await t.list('Secret')).toEqual([]);
  });

  test('undoes another run, and prunes the orphans that it left', async (context) => {
    const { t, sync, colour } = await syncing(context, () => [configMap('a')]);
    await sync.ready();
    await atRest(t.relay, 400);
    const other = await t.apply([configMap('a', { colour: 'red' }), secret('stray', { a: 'b' })]);
    expect(other.stderr).toContain('`trueup pause` pauses the sync');
    await sync.logged('pruned', { object: `Secret ${t.ns}/stray` });
    expect(await colour('a')).toBe('teal');

    const { labels } = (await t.get('ConfigMap', 'a')).metadata;
    await t.kubectl('create -f -', configMap('copied-label', {}, { labels }));
    await t.kubectl('apply --server-side --field-manager trueup -f -', configMap('orphan', {}, { labels }));
    await sync.logged('pruned', { object: `ConfigMap ${t.ns}/orphan` });
    expect(await t.get('ConfigMap', 'copied-label')).toBeDefined();

    ok(await t.delete());
    await eventually(async () => (await colour('a')) && (await t.get('Secret', 'trueup.app.sync')));
  });

  test('a member that the cluster refuses holds up no other, and no prune goes ahead of it', async (context) => {
    const { t, sync, start, colour, paint } = await syncing(context, () =>
      ['a', 'b', 'old'].map((name) => configMap(name)),
    );
    await sync.ready();
    await t.kubectl('apply -f -', deny(t, ['b', 'new']));
    await eventually(() =>
      t.kubectl('create cm probe --dry-run=server').then(
        () => false,
        () => true,
      ),
    );
    await t.kubectl('delete cm b');
    await sync.logged('repair failed, and will be repeated', { problems: /not that one/ });

    await sync.stop();
    await paint('a', 'red');
    t.write({ 'app/app.yaml': [configMap('a', { colour: 'blue' }), configMap('b'), configMap('new')] });
    const again = await start();
    await again.logged('run failed, and will be repeated');
    await paint('a', 'red');
    await again.logged('drift repaired');
    expect([await colour('a'), await colour('old')]).toEqual(['blue', 'teal']);
    expect(await again.probe('/readyz')).toMatchObject({
      status: 503,
      text: expect.stringMatching(/ConfigMap \S+\/new: failing: .*not that one/),
    });
    expect((await again.probe('/healthz')).status).toBe(200);
    await eventually(async () => (await t.status()).stdout.includes('not that one'));

    await t.kubectl('delete -f -', deny(t, []));
    await again.ready();
    expect([await colour('b'), await colour('new'), await colour('old')]).toEqual(['teal', 'teal', undefined]);
  });

  test('backs off from a rival, and names it and the field', async (context) => {
    const { t, sync, colour, paint } = await syncing(context, () => [configMap('a'), configMap('b')]);
    await sync.ready();
    const configMaps = await t.resourceOf('ConfigMap');
    let retakes = 0;
    for (const end = Date.now() + 3000; Date.now() < end || retakes < 5; await sleep(10)) {
      if ((await colour('a')) !== 'teal') continue;
      const path = `/api/v1/namespaces/${t.ns}/${configMaps.plural}/a`;
      await t.client.rest.send({
        method: 'PATCH',
        path,
        query: { fieldManager: 'rival' },
        contentType: 'application/merge-patch+json',
        body: () => '{"data":{"colour":"red"}}',
      });
      retakes++;
    }
    expect(retakes).toBeLessThan(10);
    expect(await sync.logged('backing off from a contested field')).toMatchObject({
      field: 'data.colour',
      rival: 'rival',
    });
    expect((await sync.probe('/readyz')).text).toContain('rival keeps changing data.colour');
    await paint('b', 'red');
    await sync.logged('drift repaired', { object: `ConfigMap ${t.ns}/b` });
    await eventually(async () => (await colour('a')) === 'teal');
  });

  test('leaves replicas to an autoscaler, and does not run a Job again that cleaned itself up', async (context) => {
    const { t, sync, start } = await syncing(context, () => [
      deployment('web', { replicas: 1 }),
      autoscaler('web'),
      job('once', { ttlSecondsAfterFinished: 0 }),
    ]);
    await sync.logged('in step');
    await t.kubectl('scale deploy web --replicas 3');
    await eventually(async () => !(await t.get('Job', 'once')));
    await sync.ready();
    await atRest(t.relay, 600);
    await sync.stop();
    await (await start()).ready();
    expect(t.relay.requests.filter(isObjectWrite).filter(({ path }) => !path.includes('/events'))).toEqual([]);
    expect((await t.get('Deployment', 'web')).spec.replicas).toBe(3);
    expect(ok(await t.status())).toContain('it has run and been cleaned up');
  });

  test('a kind may appear, vanish and come back', async (context) => {
    const { t, sync, colour } = await syncing(context, ({ group }) => [configMap('a'), widget(group, 'w')]);
    await sync.logged('run failed, and will be repeated', { problems: /has no kind Widget/ });
    expect(await colour('a')).toBe('teal');
    await t.kubectl('apply -f -', crd(t.group));
    await sync.ready();

    await t.kubectl('delete crd', `widgets.${t.group}`);
    await sync.logged('cannot watch');
    expect([(await sync.probe('/healthz')).status, (await sync.probe('/readyz')).status]).toEqual([200, 503]);
    await t.kubectl('apply -f -', crd(t.group));
    await sync.ready();
    sync.mark();
    await t.kubectl('delete', `widgets.${t.group}`, 'w --wait=false');
    await sync.logged('drift repaired');
  });

  test("the app's own CRD comes back, with its objects", async (context) => {
    const { t, sync } = await syncing(context, ({ group }) => [crd(group), widget(group, 'w')]);
    await sync.ready();
    await t.kubectl('delete crd', `widgets.${t.group}`, '--wait=false');
    await sync.logged('drift repaired', { object: `CustomResourceDefinition widgets.${t.group}` });
    await sync.ready();
    expect(await t.get(`Widget.${t.group}`, 'w')).toBeDefined();
  });

  test('repairs go on while a run waits, and a new source does not wait for it', async (context) => {
    const app = (simulate) => [
      configMap('a'),
      deployment('db', { simulate }),
      configMap('after', undefined, annotated({ 'depends-on': 'Deployment/db' })),
    ];
    const { t, sync, colour, paint } = await syncing(context, () => app('not-ready'));
    await sync.logged('waiting');
    await paint('a', 'red');
    await sync.logged('drift repaired');
    expect(await colour('after')).toBeUndefined();
    t.write({ 'app/app.yaml': app(undefined) });
    await sync.ready();
    expect(await colour('after')).toBe('teal');
  });

  test('--rollback-on-failure returns to the last good revision, and stays there', async (context) => {
    const { t, sync, colour } = await syncing(
      context,
      () => [configMap('a'), deployment('web')],
      '--rollback-on-failure',
    );
    await sync.logged('in step');
    sync.mark();
    t.write({
      'app/app.yaml': [
        configMap('a', { colour: 'red' }),
        configMap('new'),
        deployment('web', { simulate: 'crash-loop' }),
      ],
    });
    await sync.logged('source refused', { problems: /will not become ready/ });
    await sync.logged('in step');
    expect([await colour('a'), await colour('new')]).toEqual(['teal', undefined]);
    expect(sync.all('source accepted')).toHaveLength(1);
  });

  test('goes on from a stored status whose problems have no code', async (context) => {
    const t = await fixture(context);
    t.write({ 'app.yaml': [configMap('a')] });
    ok(await t.apply('app.yaml'));
    ok(await t.trueup(['pause -a app -n', t.ns]));
    const refused = { problems: [{ file: 'app.yaml', line: 3, message: 'is not valid YAML' }] };
    const status = { state: 'paused', source: 'app.yaml', refused, problems: [{ message: 'a write failed' }] };
    await t.kubectl(
      'patch secret trueup.app.sync -p',
      JSON.stringify({ stringData: { status: JSON.stringify(status) } }),
    );
    expect((await t.status()).stdout).toMatch(/app.yaml:3: is not valid YAML[^]*a write failed/);
    expect(JSON.parse((await t.status('-o json')).stdout).sync).toMatchObject(status);

    const sync = await startService(context, t, ['sync -a app -n', t.ns, '-f app.yaml']);
    await sync.ready();
    await eventually(async () => !/not valid YAML|a write failed/.test((await t.status()).stdout));
  });

  test('--report-only reports drift, and writes nothing', async (context) => {
    const { t, sync, colour, paint } = await syncing(context, () => [configMap('a'), configMap('b')], '--report-only');
    await sync.logged('drift found', { action: 'create' });
    expect(t.relay.writes()).toEqual([]);
    ok(await t.trueup(['apply -a app -n', t.ns, '-f app']));
    await sync.ready();
    t.relay.reset();

    await paint('a', 'red');
    await sync.logged('drift found', { manager: 'painter' });
    expect((await sync.probe('/readyz')).text).toBe(
      `ConfigMap ${t.ns}/a: drifted: data.colour differed, set by painter\n`,
    );
    await sync.stop();
    expect([await colour('a'), t.relay.writes()]).toEqual(['red', []]);
  });

  test('a pause holds, through a restart and a new source, until it is ended', async (context) => {
    const { t, sync, start, colour, paint } = await syncing(context, () => [configMap('a'), configMap('b')]);
    await sync.ready();
    expect((await t.trueup(['pause -a typo -n', t.ns])).stderr).toContain('there is no app "typo"');
    const paused = await t.trueup(['pause -a app -n', t.ns, '--reason incident']);
    expect([paused.code, paused.stderr]).toEqual([0, '']);
    await paint('a', 'red');
    await sync.logged('drift found');

    await sync.kill();
    t.write({ 'app/app.yaml': [configMap('a'), configMap('c')] });
    const again = await start();
    await again.logged('drift found', { action: 'delete' });
    expect([await colour('a'), await colour('b'), await colour('c')]).toEqual(['red', 'teal', undefined]);
    expect((await t.status()).stdout).toMatch(/Paused since .*: incident/);

    ok(await t.trueup(['resume -a app -n', t.ns]));
    await again.ready();
    expect([await colour('a'), await colour('b'), await colour('c')]).toEqual(['teal', undefined, 'teal']);

    ok(await t.trueup(['pause -a app -n', t.ns]));
    ok(await t.delete());
    await atRest(t.relay);
    expect([await colour('a'), await t.list('Secret')]).toEqual([undefined, []]);

    // The pause comes back with the app.
    ok(await t.apply([configMap('a')]));
    await eventually(async () => (await t.status()).stdout.includes('Paused since'));
    expect(ok(await t.trueup(['resume -a app -n', t.ns]))).toContain('Resumed');
    await eventually(() => colour('c'));
  });

  test('protection holds until it is lifted, on an object or on its Namespace', async (context) => {
    const { t, sync, colour, paint } = await syncing(
      context,
      () => [configMap('a'), configMap('b'), secret('s', { a: 'b' })],
      '--protectable configmaps',
    );
    await sync.ready();
    await t.kubectl('annotate cm/a secret/s trueup.dev/protect=true');
    await paint('a', 'red');
    await t.kubectl('patch secret s -p', '{"stringData":{"a":"c"}}');
    await sync.logged('drift left in place');
    await sync.logged('drift repaired', { object: `Secret ${t.ns}/s` });
    await sync.ready();
    await t.kubectl('annotate cm a trueup.dev/protect-');
    await eventually(async () => (await colour('a')) === 'teal');

    await t.kubectl('annotate ns', t.ns, 'trueup.dev/protect=true');
    sync.mark();
    await paint('a', 'red');
    await sync.logged('drift left in place');
    await t.kubectl(
      'apply --server-side --field-manager trueup -f -',
      configMap('orphan', {}, { labels: (await t.get('ConfigMap', 'b')).metadata.labels }),
    );
    await sync.logged('kept', { object: `ConfigMap ${t.ns}/orphan` });
    expect(await colour('a')).toBe('red');
    await t.kubectl('annotate ns', t.ns, 'trueup.dev/protect-');
    await eventually(async () => (await colour('a')) === 'teal' && !(await t.get('ConfigMap', 'orphan')));
  });
});
