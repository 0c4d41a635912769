import { describe, expect, test } from 'vitest';
import { decoded, ok } from '../support/fixture.js';
import { killAt } from '../support/kill.js';
import { secret, widget } from '../support/objects.js';
import { eventually, timedOut } from '../support/process.js';
import { sampleText } from '../support/samples.js';
import { crdOf, define, ownedBy, PAUSE, phaseIn, refersTo, stateFixture } from '../support/state.js';

const login = (password = 'planted-marker', name = 'login') => secret(name, { password });

describe.concurrent('state move', () => {
  const isPaused = (object) => object?.metadata.annotations?.[PAUSE.annotation] === 'true';
  const ACKNOWLEDGED = { pause: { ...PAUSE, acknowledged: 'status.idle' } };

  test('waits for the pause, and removes the source without setting off a finalizer', async (context) => {
    const s = await stateFixture(context);
    const { t } = s;
    const finalizers = ['example.com/clean-up'];
    const a = await s.widget('a', { id: 1, ...refersTo('shared') }, { finalizers });
    await s.widget('held', { idle: true }, { annotations: { [PAUSE.annotation]: 'true' } });
    await Promise.all([s.put(login('x', 'shared')), s.put(secret('own', { a: 'b' }, { ...ownedBy(a), finalizers }))]);
    await s.put({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'child', ...ownedBy(a), finalizers } });
    const policy = s.policy(ACKNOWLEDGED);
    const early = await timedOut((timeout) => s.move(policy, timeout), [/is not true yet/]);
    expect([early.stderr, await t.get('Namespace', s.other)]).toEqual([
      expect.stringContaining('status.idle is not true yet'),
      undefined,
    ]);

    await s.patch('a', { status: { id: 2, idle: true } }, { subresource: 'status' });
    expect(ok(await s.move(policy))).toContain('The source stays paused');
    const [newA, held] = await Promise.all(['a', 'held'].map((name) => t.get(s.kind, name, s.other)));
    expect([newA.status.id, isPaused(newA), isPaused(held), isPaused(await t.get(s.kind, 'a'))]).toEqual([
      2,
      false,
      true,
      true,
    ]);

    ok(await s.move(policy, '--delete-source'));
    const { metadata } = await t.get('ServiceAccount', 'child');
    expect([await t.list(s.kind), metadata.deletionTimestamp, metadata.ownerReferences]).toEqual([
      [],
      undefined,
      undefined,
    ]);
    expect((await t.list('Secret')).map((left) => left.metadata.name)).toEqual(['shared', 'trueup.cp.move']);
    ok(await s.move(policy, '--delete-source'));
  });

  test.for([1, 2])(
    'reads a journal of format %i, and aborts without a destination that has gone',
    async (format, context) => {
      const s = await stateFixture(context);
      const journal = sampleText(context, `move-v${format}.json`)
        .replace('Widget.example.com', s.kind)
        .replace('"new"', '"sandbox"');
      await s.put({ ...secret('trueup.cp.move', { journal }), type: 'trueup.dev/move' });
      await s.widget('a', { id: 1 }, { annotations: { [PAUSE.annotation]: 'true', 'trueup.dev/moving': 'cp' } });
      expect((await s.move('--abort')).stderr).toContain('another destination, the namespace shop of sandbox');
      ok(await s.move('--abort --destination-gone --to-namespace shop'));
      expect((await s.t.get(s.kind, 'a')).metadata.annotations).toBeUndefined();
    },
  );

  test('checks the destination before it pauses anything', async (context) => {
    const s = await stateFixture(context);
    await s.widget('a', { id: 1 });
    await s.t.kubectl('create namespace', s.other);
    await s.put({ ...widget(s.t.group, 'a', { size: 1 }), status: { id: 1 } }, s.other);
    expect((await s.move(s.policy({ pause: PAUSE }))).stderr).toContain('would be active on both sides');
    expect((await s.move('--policy policy.yaml --to-namespace', s.t.ns)).stderr).toContain('is the source itself');
    expect(s.t.relay.writes().filter(({ path }) => !path.includes('/leases'))).toEqual([]);
  });

  test.for(['restoring', 'resuming', 'deleting'])(
    'aborted after a kill while %s, the source has control',
    async (phase, context) => {
      const s = await stateFixture(context);
      const { t } = s;
      await s.put(login());
      await s.widget('a', { id: 1, idle: true, ...refersTo('login') }, { finalizers: ['example.com/clean-up'] });
      const policy = s.policy(ACKNOWLEDGED);
      let hasEntered = false;
      const isFirstWrite = (request) => {
        const { isWrite, body, path } = request;
        hasEntered ||= phaseIn(request) === phase;
        return (
          hasEntered && isWrite && path.includes('/widgets') && (phase !== 'deleting' || body.includes('DeleteOptions'))
        );
      };
      expect(await killAt([t.relay], isFirstWrite, () => s.move(policy, '--delete-source'))).toBe(true);
      const id = phase === 'restoring' ? 1 : 5;
      if (id === 5)
        await Promise.all([
          s.patch('a', { status: { id } }, { subresource: 'status' }, s.other),
          s.put(login('rotated'), s.other),
        ]);

      await s.freeLease();
      ok(await s.move('--abort'));
      const back = await t.get(s.kind, 'a');
      expect([
        back.status.id,
        isPaused(back),
        back.metadata.finalizers,
        decoded(await t.get('Secret', 'login')).password,
      ]).toEqual([id, false, ['example.com/clean-up'], id === 5 ? 'rotated' : 'planted-marker']);
      expect([
        await t.list(s.kind, s.other),
        await t.list('Secret', s.other),
        await t.get('Secret', 'trueup.cp.move'),
      ]).toEqual([[], [], undefined]);
    },
  );

  test("follows Gardener's handshake", async (context) => {
    const s = await stateFixture(context, () => crdOf('extensions.gardener.cloud', 'Worker'));
    const { t } = s;
    const worker = {
      apiVersion: 'extensions.gardener.cloud/v1',
      kind: 'Worker',
      metadata: { name: 'w' },
      spec: { purpose: 'normal' },
    };
    await Promise.all([
      s.put(login()),
      s.put({ ...worker, status: { state: { machines: 1 }, providerStatus: {}, ...refersTo('login') } }),
    ]);
    const moving = s.move('--kind', s.kind);
    const answer = async (operation, type, namespace, status) => {
      const live = await eventually(async () => {
        const object = await t.get(s.kind, 'w', namespace);
        return object?.metadata.annotations?.['gardener.cloud/operation'] === operation && object;
      });
      await s.patch(
        'w',
        { status: { ...status, lastOperation: { type, state: 'Succeeded' } } },
        { subresource: 'status' },
        namespace,
      );
      await s.patch('w', { metadata: { annotations: { 'gardener.cloud/operation': null } } }, {}, namespace);
      return live;
    };
    await answer('migrate', 'Migrate', t.ns, { state: { machines: 2 } });
    expect((await answer('restore', 'Restore', s.other)).status).toEqual({
      state: { machines: 2 },
      ...refersTo('login'),
    });
    ok(await moving);
    expect(
      t.relay
        .writes()
        .find(({ method, path }) => method === 'POST' && path.includes('/workers'))
        .body.toString(),
    ).toContain('wait-for-state');
  });

  test("follows Cluster API's pause", async (context) => {
    const s = await stateFixture(context, () => crdOf('cluster.x-k8s.io', 'Cluster'));
    const block = 'clusterctl.cluster.x-k8s.io/block-move';
    await s.put({
      apiVersion: 'cluster.x-k8s.io/v1',
      kind: 'Cluster',
      metadata: { name: 'c', annotations: { [block]: '' } },
      spec: {},
      status: { phase: 'Provisioned' },
    });
    await s.put(secret('c-ca', { a: 'b' }, { labels: { 'cluster.x-k8s.io/cluster-name': 'c' } }));
    await define(s.t, crdOf('bootstrap.cluster.x-k8s.io', 'Config'));
    await s.put({
      apiVersion: 'bootstrap.cluster.x-k8s.io/v1',
      kind: 'Config',
      metadata: { name: 'c', ...ownedBy(await s.t.get(s.kind, 'c')) },
    });
    const moving = s.move('--kind', s.kind, '--delete-source');
    await eventually(() => moving.output().includes('annotated block-move'));
    expect((await s.t.get(s.kind, 'c')).spec.paused).toBe(true);
    await s.patch('c', { metadata: { annotations: { [block]: null } } });
    ok(await moving);
    for (const [kind, name] of [
      ['Secret', 'c-ca'],
      ['Config', 'c'],
    ])
      expect(await s.t.get(kind, name, s.other)).toBeDefined();
    const { spec, status } = await s.t.get(s.kind, 'c', s.other);
    expect([spec, status, s.t.relay.writes().some(({ body }) => body.includes('delete-for-move'))]).toEqual([
      {},
      { phase: 'Provisioned' },
      true,
    ]);
  });
});
