import { describe, expect, test } from 'vitest';
import { apply, plan } from '../../src/index.ts';
import { fixture, ok } from '../support/fixture.js';
import {
  annotated,
  claim,
  configMap,
  crd,
  deployment,
  namespace,
  secret,
  service,
  statefulSet,
  widget,
} from '../support/objects.js';
import { eventually } from '../support/process.js';

const anchor = configMap('anchor');
const keep = annotated({ keep: 'true' });

describe.concurrent('pruning', () => {
  test('reaches kinds and namespaces that the source no longer mentions, with a precondition on each delete', async (context) => {
    const t = await fixture(context);
    const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: t.ns } };
    await t.converge([anchor, service('far', {}, { name: t.ns, namespace: 'default' }), role]);
    expect((await t.converge([anchor], '--no-prune')).actions).toEqual([
      `keep ClusterRole/${t.ns}`,
      `keep Service/${t.ns}`,
    ]);
    const { uid } = (await t.get('ClusterRole', t.ns)).metadata;
    t.relay.reset();
    ok(await t.apply([anchor]));
    const sent = t.relay.writes().find(({ method, path }) => method === 'DELETE' && path.includes('clusterroles'));
    expect(JSON.parse(sent.body)).toMatchObject({ preconditions: { uid }, propagationPolicy: 'Background' });
    expect([await t.get('ClusterRole', t.ns), await t.get('Service', t.ns, 'default')]).toEqual([undefined, undefined]);
    expect((await t.get('Secret', 'trueup.app')).metadata.annotations).toMatchObject({
      'applyset.kubernetes.io/contains-group-kinds': 'ConfigMap',
      'applyset.kubernetes.io/additional-namespaces': '',
    });
  });

  test('spares a copy of a member, and a member whose label was taken off', async (context) => {
    const t = await fixture(context);
    await t.converge([anchor, configMap('mine')]);
    const { labels, annotations } = (await t.get('ConfigMap', 'mine')).metadata;
    await t.kubectl('create -f -', configMap('copy', {}, { labels, annotations }));
    await t.kubectl('label configmap mine applyset.kubernetes.io/part-of-');
    const { actions, warnings } = await t.converge([anchor]);
    expect([actions, warnings]).toEqual([
      [],
      [expect.objectContaining({ message: expect.stringContaining('left alone') })],
    ]);
  });

  test('keeps claims until --allow-data-loss, and what is annotated keep for good', async (context) => {
    const t = await fixture(context);
    await t.converge([anchor, claim('data'), configMap('precious', {}, keep)]);
    expect((await t.converge([anchor])).actions).toEqual([
      'keep ConfigMap/precious',
      'keep PersistentVolumeClaim/data',
    ]);
    ok(await t.diff([anchor]));
    expect(ok(await t.delete())).toContain('1 deleted, 1 released, 1 kept');
    expect(ok(await t.delete('--allow-data-loss'))).toContain('1 deleted');
    expect([await t.get('PersistentVolumeClaim', 'data'), await t.get('Secret', 'trueup.app')]).toEqual([
      undefined,
      undefined,
    ]);
    expect(await t.get('ConfigMap', 'precious')).toBeDefined();
  });

  test('keeps a StatefulSet whose claims would be deleted with it', async (context) => {
    const t = await fixture(context);
    const { metadata, spec } = claim('data');
    await t.converge([
      anchor,
      statefulSet('db', {
        persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' },
        volumeClaimTemplates: [{ metadata, spec }],
      }),
    ]);
    await eventually(async () => (await t.get('PersistentVolumeClaim', 'data-db-0'))?.metadata.ownerReferences);
    expect((await t.converge([anchor])).details['StatefulSet/db']).toMatchObject({
      action: 'keep',
      notes: [expect.stringContaining('data-db-0 would be deleted with it')],
    });
  });

  test.for([
    ['a member that is still declared', 'ConfigMap', () => ['configmap anchor']],
    ["somebody else's claim", 'ConfigMap', (t) => t.kubectl('create -f -', claim('theirs')).then(() => ['pvc theirs'])],
    ['a Namespace', 'ClusterRole', (t) => t.kubectl(`create namespace ${t.ns}-b`).then(() => [`namespace ${t.ns}-b`])],
  ])('keeps the owner of %s', async ([, kind, makeDependant], context) => {
    const t = await fixture(context);
    const owner = {
      apiVersion: kind === 'ConfigMap' ? 'v1' : 'rbac.authorization.k8s.io/v1',
      kind,
      metadata: { name: t.ns },
    };
    await t.converge([anchor, owner]);
    const ownerReferences = [
      { apiVersion: owner.apiVersion, kind, name: t.ns, uid: (await t.get(kind, t.ns)).metadata.uid },
    ];
    await t.kubectl(
      `patch ${(await makeDependant(t))[0]} --type=merge -p`,
      JSON.stringify({ metadata: { ownerReferences } }),
    );
    expect((await t.converge([anchor])).details[`${kind}/${t.ns}`]).toMatchObject({
      action: 'keep',
      notes: [expect.stringContaining('would be deleted with it')],
    });
  });

  test("keeps a CRD while it has somebody else's objects", async (context) => {
    const t = await fixture(context);
    await t.converge([anchor, crd(t.group), widget(t.group, 'ours')]);
    expect((await t.plan([anchor, widget(t.group, 'ours')], '--allow-data-loss')).actions).toEqual([
      `keep CustomResourceDefinition/widgets.${t.group}`,
    ]);
    await t.kubectl('create -f -', widget(t.group, 'theirs'));
    expect((await t.converge([anchor])).details[`CustomResourceDefinition/widgets.${t.group}`].notes[0]).toContain(
      `it holds Widget ${t.ns}/theirs;`,
    );
    expect((await t.converge([anchor], '--allow-data-loss --wait')).actions).toEqual([
      `delete CustomResourceDefinition/widgets.${t.group}`,
    ]);
  });

  test.for([
    ['a kept claim', (there) => [claim('data', there)], [], []],
    [
      'an object annotated keep',
      (there) => [configMap('precious', {}, { ...there, ...keep })],
      [],
      ['--allow-data-loss'],
    ],
    ['an object that is still declared', () => [], (there) => [configMap('c', {}, there)], ['--allow-data-loss']],
  ])('keeps a Namespace that holds %s', async ([, dropped, staying, flags], context) => {
    const t = await fixture(context);
    const there = { namespace: `${t.ns}-b` };
    const rest = [anchor, ...(Array.isArray(staying) ? staying : staying(there))];
    await t.converge([...rest, namespace(there.namespace), ...dropped(there)]);
    expect((await t.converge(rest, ...flags)).actions).toContain(`keep Namespace/${there.namespace}`);
  });

  test('asks the guards again, in case something arrived after the plan', async (context) => {
    const t = await fixture(context);
    const there = `${t.ns}-b`;
    await t.converge([anchor, namespace(there), configMap('moving'), configMap('pinned')]);
    const planned = await plan(t.cluster, { app: 'app', namespace: t.ns, objects: [anchor] });
    expect(planned.counts.delete).toBe(3);
    await t.kubectl('-n', there, 'create configmap latecomer');
    await t.kubectl('annotate configmap pinned trueup.dev/keep=true');
    ok(await t.apply([configMap('moving')], '-a second --adopt'));
    let last;
    for await (last of apply(planned));
    expect(last.result.counts).toMatchObject({ delete: 0, keep: 3 });
    expect([
      await t.get('ConfigMap', 'latecomer', there),
      await t.get('ConfigMap', 'moving'),
      await t.get('ConfigMap', 'pinned'),
    ]).not.toContain(undefined);
  });

  test('an operator outlives a custom resource that is held by a finalizer', async (context) => {
    const t = await fixture(context);
    await t.converge([
      crd(t.group),
      deployment('operator'),
      widget(t.group, 'w', {}, { finalizers: ['example.com/clean-up'] }),
    ]);
    // On a busy machine, a run may spend all its time on the plan.
    const isHeld = async () => (await t.delete('--timeout 5s')).stderr.includes('held by the finalizer example.com/');
    for (let run = 0; run < 2; run++) await eventually(isHeld);
    expect(await t.get('Deployment', 'operator')).toBeDefined();
    await t.kubectl(`patch widgets.${t.group} w --type=merge -p`, '{"metadata":{"finalizers":null}}');
    expect(ok(await t.delete())).toContain('2 deleted');
  });

  test("delete leaves nothing, the app's own Namespace and its CRDs included", async (context) => {
    const t = await fixture(context);
    const home = `${t.ns}-home`;
    const contents = [deployment('web'), service('web'), secret('s', {}), crd(t.group), widget(t.group, 'w')];
    await t.converge([namespace(home), ...contents], '-n', home, '--wait');
    expect(
      (await t.plan([configMap('x', {}, { namespace: t.ns })], '-n', home, '--allow-data-loss')).details[
        `Namespace/${home}`
      ].notes,
    ).toEqual(["it holds the app's parent Secret"]);
    expect(ok(await t.delete('-n', home))).toContain('6 deleted');
    expect([await t.get('Namespace', home), await t.get('CustomResourceDefinition', `widgets.${t.group}`)]).toEqual([
      undefined,
      undefined,
    ]);
    expect((await t.delete('-n', home)).stderr).toContain('there is no app "app"');
    ok(await t.delete('-n', home, '--ignore-not-found'));
  });

  test('--sweep finds the members of an app whose parent was lost', async (context) => {
    const t = await fixture(context);
    await t.converge([anchor, service('far', {}, { name: t.ns, namespace: 'default' })]);
    await t.kubectl('delete secret trueup.app');
    expect((await t.converge([anchor])).warnings[0].hint).toContain('--sweep');
    expect((await t.converge([anchor], '--sweep')).actions).toEqual([`delete Service/${t.ns}`]);
    await t.kubectl('delete secret trueup.app');
    expect(ok(await t.delete('--sweep'))).toContain('1 deleted');
  });

  test('a kind that cannot be listed stays in the record until it can', async (context) => {
    const t = await fixture(context);
    await t.converge([anchor, service('old')]);
    t.relay.intercept = ({ path }, { status }) => path.includes('/services') && status(403, { message: 'no' });
    expect((await t.converge([anchor, configMap('new')])).warnings[0].message).toContain(
      'Service cannot be listed, so 1 object',
    );
    expect((await t.delete()).code).toBe(2);
    t.relay.intercept = undefined;
    expect((await t.converge([anchor])).actions).toContain('delete Service/old');
  });
});
