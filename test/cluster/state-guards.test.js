// A restore and a move pass the same guards as any other write.

import { describe, expect, test } from 'vitest';
import { NAMESPACES } from '../../src/kube/resource.ts';
import { ok } from '../support/fixture.js';
import { configMap, secret } from '../support/objects.js';
import { eventually } from '../support/process.js';
import { ownedBy, PAUSE, stateFixture } from '../support/state.js';

const RULE = { pause: { ...PAUSE, acknowledged: 'true' } };
const CLAIM = 'PersistentVolumeClaim';
const PROTECTED = { annotations: { 'trueup.dev/protect': 'true' } };
const KEPT = `${CLAIM} \\S+/data: is kept, since it may hold data; --allow-data-loss deletes it`;

const claim = (metadata) => ({
  apiVersion: 'v1',
  kind: CLAIM,
  metadata: { name: 'data', ...metadata },
  spec: { accessModes: ['ReadWriteOnce'], storageClassName: '', resources: { requests: { storage: '1Gi' } } },
});

/** A Widget that owns a claim and a Secret, all three in the checkpoint. */
async function withClaim(context) {
  const s = await stateFixture(context);
  const a = await s.widget('a', { id: 1 });
  await Promise.all([s.put(claim(ownedBy(a))), s.put(secret('own', { key: 'value' }, ownedBy(a)))]);
  const policy = s.policy({ ...RULE, owned: [CLAIM, 'Secret'] });
  const isGone = (kind, name, namespace) => eventually(async () => !(await s.t.get(kind, name, namespace)));
  return { ...s, move: (...flags) => s.move(policy, ...flags), isGone };
}

async function expectRefusal(s, command) {
  s.t.relay.reset();
  const { code, stderr } = await command();
  expect([code, stderr]).toEqual([2, expect.stringContaining('annotated trueup.dev/protect')]);
  expect(s.t.relay.writes().filter(({ path }) => !path.includes('/leases'))).toEqual([]);
}

const protect = (s, name, value = 'true') =>
  s.t.client.patch(NAMESPACES, { name }, { metadata: { annotations: { 'trueup.dev/protect': value } } });

describe.concurrent.for([
  { flag: '--delete-source', side: (s) => s.t.ns },
  { flag: '--abort', side: (s) => s.other },
])('$flag', ({ flag, side }) => {
  test('keeps a claim, with its finalizer and without its owner, and says so; deletes the rest with no patch', async (context) => {
    const s = await withClaim(context);
    ok(await s.move());
    s.t.relay.reset();
    const result = await s.move(flag);
    ok(result);
    await Promise.all([s.isGone(s.kind, 'a', side(s)), s.isGone('Secret', 'own', side(s))]);
    const { finalizers, ownerReferences, deletionTimestamp } = (await s.t.get(CLAIM, 'data', side(s)))?.metadata ?? {};
    expect([finalizers, ownerReferences, deletionTimestamp]).toEqual([
      ['kubernetes.io/pvc-protection'],
      undefined,
      undefined,
    ]);
    expect(result.stderr).toMatch(new RegExp(KEPT));
    const toSecret = s.t.relay.writes().filter(({ path }) => path.includes(`/${side(s)}/secrets/own`));
    expect(toSecret.map(({ method }) => method)).toEqual(['DELETE']);
  });

  test('is refused before any write in a protected Namespace, and otherwise deletes a claim with --allow-data-loss', async (context) => {
    const s = await withClaim(context);
    ok(await s.move());
    await protect(s, side(s));
    await expectRefusal(s, () => s.move(flag));
    await protect(s, side(s), null);
    const result = await s.move(flag, '--allow-data-loss');
    expect([result.code, result.stderr]).toEqual([0, expect.not.stringContaining('is kept')]);
    await s.isGone(CLAIM, 'data', side(s));
  });
});

describe.concurrent('a claim that --delete-source has kept', () => {
  test('is named in the plan, and is deleted by a second run with --allow-data-loss', async (context) => {
    const s = await withClaim(context);
    expect((await s.move('--delete-source --dry-run')).stderr).toMatch(new RegExp(KEPT));
    ok(await s.move('--delete-source'));
    ok(await s.move('--delete-source --allow-data-loss'));
    await s.isGone(CLAIM, 'data');
  });

  test('gets its owner back from an abort', async (context) => {
    const s = await withClaim(context);
    const before = await s.t.get(CLAIM, 'data');
    ok(await s.move('--delete-source'));
    ok(await s.move('--abort'));
    const [owner, { metadata }] = await Promise.all([s.t.get(s.kind, 'a'), s.t.get(CLAIM, 'data')]);
    expect([metadata.uid, metadata.ownerReferences?.[0].uid]).toEqual([before.metadata.uid, owner.metadata.uid]);
  });
});

test('the source is not removed while a kind that it may own cannot be listed', async (context) => {
  const s = await withClaim(context);
  ok(await s.move());
  s.t.relay.reset();
  s.t.relay.intercept = ({ path }, { status }) => path.includes('/cronjobs') && status(403, { message: 'no cronjobs' });
  const { code, stderr } = await s.move('--delete-source');
  expect([code, stderr]).toEqual([2, expect.stringContaining('no cronjobs')]);
  expect(s.t.relay.writes().filter(({ path }) => !path.includes('/leases'))).toEqual([]);
});

test('a journal that is damaged, or too new, is refused and left as it is', async (context) => {
  const s = await stateFixture(context);
  for (const [journal, error] of [
    ['{"format":1,', "the move's journal, the Secret trueup.cp.move, cannot be read"],
    ['{"format":1,"phase":"moved"}', 'cannot be read'],
    ['{"format":3}', 'newer than this release of trueup can read'],
  ]) {
    const before = await s.put({ ...secret('trueup.cp.move', { journal }), type: 'trueup.dev/move' });
    expect((await s.move('--abort')).stderr).toContain(error);
    expect((await s.t.get('Secret', 'trueup.cp.move')).data).toEqual(before.data);
  }
});

describe.concurrent('protection', () => {
  test('of the source Namespace stops a move, and an abort, before any write', async (context) => {
    const s = await withClaim(context);
    await protect(s, s.t.ns);
    await expectRefusal(s, () => s.move());
    await protect(s, s.t.ns, null);
    ok(await s.move());
    await protect(s, s.t.ns);
    await expectRefusal(s, () => s.move('--abort'));
  });

  test('stops a restore that would change an object, and not one that only creates', async (context) => {
    const s = await stateFixture(context);
    await s.widget('a', { id: 1 }, PROTECTED);
    ok(await s.save(s.policy(RULE)));
    await s.t.kubectl('delete', s.kind, 'a');
    await protect(s, s.t.ns);
    await s.widget('a', undefined, { annotations: { ...PROTECTED.annotations } });
    await expectRefusal(s, () => s.state('restore'));

    await s.t.kubectl('delete', s.kind, 'a');
    ok(await s.state('restore'));
    const { status, metadata } = await s.t.get(s.kind, 'a');
    expect([status, metadata.annotations[PAUSE.annotation]]).toEqual([{ id: 1 }, undefined]);
  });

  test('of an object keeps its owner at the source, however indirect', async (context) => {
    const s = await stateFixture(context);
    const [a] = await Promise.all([s.widget('a', { id: 1 }), s.widget('b', { id: 2 })]);
    const between = await s.put(configMap('between', {}, ownedBy(a)));
    await s.put(configMap('precious', {}, { ...ownedBy(between), ...PROTECTED }));
    const result = await s.move(s.policy(RULE), '--delete-source');
    expect([result.code, result.stderr]).toEqual([
      0,
      expect.stringMatching(/\/a: is kept, since ConfigMap \S+precious/),
    ]);
    expect((await s.t.list(s.kind)).map(({ metadata }) => metadata.name)).toEqual(['a']);
    expect((await s.t.get('ConfigMap', 'between')).metadata.ownerReferences).toHaveLength(1);
  });
});
