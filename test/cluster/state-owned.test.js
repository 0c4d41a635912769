// What the moved objects own is neither allocated twice nor left without its owner.

import { describe, expect, test } from 'vitest';
import { decoded, ok } from '../support/fixture.js';
import { claim, secret } from '../support/objects.js';
import { eventually } from '../support/process.js';
import { crdOf, define, killedIn, ownedBy, PAUSE, stateFixture } from '../support/state.js';

const RULE = { pause: { ...PAUSE, acknowledged: 'true' } };
const CLAIM = 'PersistentVolumeClaim';
const FINALIZED = { finalizers: ['example.com/clean-up'] };
const isPaused = ({ metadata }) => metadata.annotations?.[PAUSE.annotation] === 'true';
/** As a controller marks its children. */
const childOf = (owner) => ({ ...ownedBy(owner), labels: { 'controller-uid': owner.metadata.uid } });

/** A Widget, and the kind Bucket, which the policy does not name. */
async function withBuckets(context) {
  const s = await stateFixture(context);
  const buckets = await define(s.t, crdOf(s.t.group, 'Bucket'));
  const bucket = (name, id, metadata, namespace) =>
    s.put(
      { apiVersion: `${s.t.group}/v1`, kind: 'Bucket', metadata: { name, ...metadata }, status: { id } },
      namespace,
    );
  return { ...s, buckets, bucket, a: await s.widget('a', { id: 1 }, FINALIZED) };
}

describe.concurrent('an owned custom resource', () => {
  test('goes along, and an abort gives everything that stayed its owner back, on both sides', async (context) => {
    const s = await withBuckets(context);
    const { t, a } = s;
    const first = await s.bucket('first', 'one', { ...childOf(a), ...FINALIZED });
    await Promise.all([s.put(secret('key', { k: 'v' }, ownedBy(first))), s.put(claim('data', childOf(a)))]);
    const refused = await s.move(s.policy(RULE));
    expect([refused.code, refused.stderr]).toEqual([2, expect.stringMatching(/Bucket \S+first: .* has no pause/)]);
    expect(t.relay.writes().filter(({ path }) => !path.includes('/leases'))).toEqual([]);

    await s.bucket('unowned', 'stays');
    const policy = s.policy(RULE, { kind: s.buckets, select: false, ...RULE });
    ok(await s.move(policy, '--delete-source'));
    const [newA, [moved, ...others], key] = await Promise.all([
      t.get(s.kind, 'a', s.other),
      t.list(s.buckets, s.other),
      t.get('Secret', 'key', s.other),
    ]);
    expect(moved).toMatchObject({ status: { id: 'one' }, metadata: { ...childOf(newA), ...FINALIZED } });
    expect([isPaused(moved), others, key.metadata.ownerReferences[0].uid]).toEqual([false, [], moved.metadata.uid]);
    expect((await t.list(s.buckets)).map(({ status }) => status.id)).toEqual(['stays']);
    expect((await t.get(CLAIM, 'data')).metadata.ownerReferences).toBeUndefined();

    await Promise.all([
      s.bucket('second', 'two', { ...childOf(newA), ...FINALIZED }, s.other),
      s.put(claim('data', childOf(newA)), s.other),
    ]);
    ok(await s.move('--abort'));
    const [back, kept, buckets] = await Promise.all([t.get(s.kind, 'a'), t.get(CLAIM, 'data'), t.list(s.buckets)]);
    expect(kept.metadata).toMatchObject(childOf(back));
    expect(kept.metadata.annotations?.['trueup.dev/former-owners']).toBeUndefined();
    expect(buckets.map((one) => [one.status.id, isPaused(one), one.metadata.labels?.['controller-uid']])).toEqual([
      ['one', false, back.metadata.uid],
      ['two', false, back.metadata.uid],
      ['stays', false, undefined],
    ]);
    expect(await t.list(s.buckets, s.other)).toEqual([]);

    expect(ok(await s.move(policy))).toContain('gets back its owner, Widget a');
    expect((await t.get(CLAIM, 'data', s.other)).metadata).toMatchObject(childOf(await t.get(s.kind, 'a', s.other)));
  });

  test('is found if it is the first of its kind, and comes while the source is being paused', async (context) => {
    const s = await withBuckets(context);
    const policy = s.policy({ pause: { ...PAUSE, acknowledged: 'status.idle' } });
    const moving = s.move(policy);
    await eventually(() => moving.output().includes('status.idle is not true yet'));
    await s.bucket('late', 'one', childOf(s.a));
    await s.patch('a', { status: { idle: true } }, { subresource: 'status' });
    expect((await moving).stderr).toMatch(/Bucket \S+late: .* has no pause/);
    ok(await s.move('--allow-incomplete'));
    expect((await s.t.get(s.buckets, 'late', s.other)).status).toEqual({ id: 'one' });
  });

  test('stops a move if it is shared with what stays, or cannot be listed, and then stays saved', async (context) => {
    const s = await withBuckets(context);
    const b = await s.widget('b', { id: 2 }, { labels: { stays: 'yes' } });
    const ownerReferences = [s.a, b].map((owner, at) => ({ ...ownedBy(owner).ownerReferences[0], controller: !at }));
    await s.bucket('first', 'one', { ownerReferences });
    const selector = { matchExpressions: [{ key: 'stays', operator: 'DoesNotExist' }] };
    const shared = await s.move(s.policy({ ...RULE, selector }, { kind: s.buckets, select: false, ...RULE }));
    expect([shared.code, shared.stderr]).toEqual([2, expect.stringContaining('/first: is also owned by Widget b')]);
    expect((await s.move('--dry-run --kind', s.buckets)).stderr).toContain('belong to Widget a, which is not moved');

    ok(await s.save());
    s.t.relay.intercept = ({ path }, { status }) =>
      path.includes(`/${s.t.group}/`) && path.includes('/buckets') && status(400, { message: 'is down' });
    expect((await s.save()).stderr).toContain(`is not saved: ${s.buckets}`);
    expect((await s.saved()).first.status).toEqual({ id: 'one' });
    const { code, stderr } = await s.move(s.policy(RULE));
    expect([code, stderr]).toEqual([2, expect.stringContaining(`may own some ${s.buckets}`)]);
  });
});

test.concurrent('a token is issued anew, and a run that goes on checks what was restored', async (context) => {
  const s = await stateFixture(context);
  const { t } = s;
  const a = await s.widget('a', { id: 1 });
  await s.put({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'agent', ...ownedBy(a) } });
  const annotations = { 'kubernetes.io/service-account.name': 'agent' };
  const type = 'kubernetes.io/service-account-token';
  await s.put({ ...secret('token', undefined, { annotations, ...ownedBy(a) }), type });
  await s.put({
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'RoleBinding',
    metadata: { name: 'agent', ...ownedBy(a) },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'view' },
    subjects: [{ kind: 'ServiceAccount', name: 'agent', namespace: t.ns }],
  });
  await eventually(async () => decoded(await t.get('Secret', 'token')).token);
  const policy = s.policy({ ...RULE, owned: ['Secret', 'RoleBinding'] });
  const lose = () => t.kubectl('delete secret token -n', s.other);
  const expectOwnToken = async () => {
    const [token, account] = await Promise.all([
      t.get('Secret', 'token', s.other),
      t.get('ServiceAccount', 'agent', s.other),
    ]);
    const claims = JSON.parse(Buffer.from(decoded(token).token.split('.')[1], 'base64url'));
    expect(claims['kubernetes.io/serviceaccount/service-account.uid']).toBe(account.metadata.uid);
  };

  expect((await s.move(policy, '--dry-run')).stderr).toContain('/token: gets a new token');
  await killedIn(s, 'resuming', policy);
  await lose();
  ok(await s.move());
  await expectOwnToken();
  expect((await t.get('RoleBinding', 'agent', s.other)).subjects[0].namespace).toBe(s.other);

  await lose();
  const again = await s.move();
  expect([again.code, again.stderr]).toEqual([2, expect.stringContaining('/token: is no longer at the destination')]);
  ok(await s.state('restore', '-n', s.other));
  await expectOwnToken();
  ok(await s.move('--delete-source'));
});
