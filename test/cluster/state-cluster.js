// Part of disruptions.test.js, whose control plane is the source.
// Cluster-scoped kinds, with what they own in any namespace. They can only be moved to another cluster.

import { expect } from 'vitest';
import { isBuiltInGroup } from '../../src/objects/identity.ts';
import { decoded, fixture, ok } from '../support/fixture.js';
import { configMap, namespace, secret, widget } from '../support/objects.js';
import { startService } from '../support/service.js';
import { crdOf, define, deleteLeases, killedIn, ownedBy, PAUSE, putIn } from '../support/state.js';

const RULE = { pause: { ...PAUSE, acknowledged: 'true' } };
const FINALIZED = { finalizers: ['example.com/clean-up'] };
const isPaused = ({ metadata }) => metadata.annotations?.[PAUSE.annotation] === 'true';

export async function moveClusterScopedKind(context, own) {
  const [t, there] = await Promise.all([fixture(context, own), fixture(context)]);
  const { group } = t;
  // The destination is the shared control plane, where the kinds of other tests come and go.
  there.relay.intercept = ({ path }, { status }) => {
    const [, other = group] = /^\/apis\/([^/]+)\//.exec(path) ?? [];
    return other !== group && !isBuiltInGroup(other) && status(404);
  };
  const [cluster, user] = [there.config.clusters[0], there.config.users[0]].map((one) => ({ ...one, name: 'new' }));
  t.write({
    '.kubeconfig': {
      ...t.config,
      clusters: [...t.config.clusters, cluster],
      users: [...t.config.users, user],
      contexts: [...t.config.contexts, { name: 'new', context: { cluster: 'new', user: 'new' } }],
    },
  });
  const definitions = [crdOf(group, 'Tenant', 'Cluster'), crdOf(group, 'Widget')];
  const [tenants, widgets] = await Promise.all(
    [t, there].flatMap((side) => definitions.map((definition) => define(side, definition))),
  );

  const [home, keys] = [`${t.ns}-home`, t.ns];
  const tenant = await putIn(t, {
    apiVersion: `${group}/v1`,
    kind: 'Tenant',
    metadata: { name: 'acme', ...FINALIZED },
    spec: { login: { name: 'key', namespace: keys } },
    status: { id: 1 },
  });
  await putIn(t, namespace(home, { ...ownedBy(tenant), labels: { 'controller-uid': tenant.metadata.uid } }));
  const child = await putIn(
    t,
    { ...widget(group, 'w', {}, { ...ownedBy(tenant), ...FINALIZED }), status: { id: 2 } },
    home,
  );
  await Promise.all([
    putIn(t, secret('key', { password: 'referred' }), keys),
    putIn(t, secret('key', { password: 'owned' }, ownedBy(child)), home),
    putIn(t, configMap('somebodys'), home),
  ]);
  const kinds = [
    { kind: tenants, references: [{ path: 'spec.login', kind: 'Secret' }], ...RULE },
    { kind: widgets, select: false, ...RULE },
  ];
  t.write({ 'policy.yaml': { apiVersion: 'trueup.dev/v1', kind: 'StatePolicy', kinds } });
  const state = (...args) => t.trueup(['state', ...args]);
  const move = (...flags) =>
    state('move cp --policy policy.yaml --to new --file move.gz --plaintext -n', t.ns, ...flags);
  const expectInControl = async (side, password) => {
    const [owner, space, owned, ...secrets] = await Promise.all([
      side.get(tenants, 'acme'),
      side.get('Namespace', home),
      side.get(widgets, 'w', home),
      ...[home, keys].map((name) => side.get('Secret', 'key', name)),
    ]);
    expect([owner, owned].map((one) => [one.status.id, isPaused(one)])).toEqual([
      [1, false],
      [2, false],
    ]);
    expect(space.metadata).toMatchObject({ ...ownedBy(owner), labels: { 'controller-uid': owner.metadata.uid } });
    expect([owned, secrets[0]].map(({ metadata }) => metadata)).toMatchObject([ownedBy(owner), ownedBy(owned)]);
    expect(secrets.map((one) => decoded(one).password)).toEqual([password, 'referred']);
  };

  expect(ok(await state('save cp --policy policy.yaml --store sandbox'))).toContain('5 objects of the cluster');
  const watch = await startService(context, t, ['state watch cp --policy policy.yaml --store sandbox']);
  await watch.ready();
  watch.mark();
  await putIn(t, secret('key', { password: 'rotated' }, ownedBy(child)), home);
  await watch.logged('saved');
  await watch.stop();
  ok(await state('diff cp --store sandbox'));
  for (const refused of [
    await state('restore cp --store sandbox --context new -n other'),
    await move('--to-namespace other'),
  ])
    expect([refused.code, refused.stderr]).toEqual([2, expect.stringContaining('each keeps its own')]);

  await killedIn({ t, move, freeLease: () => deleteLeases(t) }, 'restoring');
  expect((await move('-n default')).stderr).toContain('whose record is not in the namespace default');
  const moved = await move('--delete-source');
  expect([moved.code, moved.stderr]).toEqual([0, expect.stringContaining(`Namespace ${home}: is kept`)]);
  await expectInControl(there, 'rotated');
  expect([await t.list(tenants), await t.list(widgets, home), await t.list('Secret', home)]).toEqual([[], [], []]);
  const { deletionTimestamp, ownerReferences } = (await t.get('Namespace', home)).metadata;
  expect([deletionTimestamp, ownerReferences]).toEqual([undefined, undefined]);

  await putIn(there, secret('late', { a: 'b' }, ownedBy(await there.get(tenants, 'acme'))), keys);
  ok(await move('--abort'));
  await expectInControl(t, 'rotated');
  expect((await t.list('Secret', keys)).map(({ metadata }) => metadata.name)).toEqual(['key', 'late']);
  expect([await there.list(tenants), await there.list(widgets, home)]).toEqual([[], []]);

  ok(await state('restore cp --store sandbox --revision 1 --context new'));
  await expectInControl(there, 'owned');
}
