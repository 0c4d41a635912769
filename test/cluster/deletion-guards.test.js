// Whatever a deletion would take with it: through owners of any kind, a Namespace or a CRD.

import { describe, expect, test } from 'vitest';
import { appNamed, execute, policyOf } from '../../src/engine/index.ts';
import { candidateOf } from '../../src/engine/model/live-object.ts';
import { keeping } from '../../src/engine/plan/plan-data.ts';
import { planFor } from '../../src/engine/plan/planner.ts';
import { ResourceManager } from '../../src/engine/resource/manager.ts';
import { plan } from '../../src/index.ts';
import { CONFIG_MAPS } from '../../src/kube/resource.ts';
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
  widget,
} from '../support/objects.js';
import { eventually } from '../support/process.js';

const anchor = configMap('anchor');
const keep = annotated({ keep: 'true' });

const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }) => ({
  ownerReferences: [{ apiVersion, kind, name, uid }],
});

/** Somebody else's object. */
async function create(t, object, where = t.ns) {
  const resource = await t.resourceOf(object.kind === 'Widget' ? `Widget.${t.group}` : object.kind);
  const metadata = { ...object.metadata, ...(resource.namespaced && { namespace: where }) };
  return (await t.client.create(resource, { ...object, metadata })).body;
}

async function outcomesOf(planned) {
  const outcomes = [];
  for await (const event of execute(planned, {}, {})) if (event.type === 'outcome') outcomes.push(event);
  return outcomes.map(({ action, object, reason }) => `${action} ${object.name}: ${reason}`);
}

describe.concurrent('a member is kept, even with --allow-data-loss', () => {
  test.for(['keep', 'protect'])('if it owns, through other objects, one annotated %s', async (mark, context) => {
    const t = await fixture(context);
    await t.converge([anchor, configMap('owner')]);
    const middle = await create(t, service('middle', {}, ownedBy(await t.get('ConfigMap', 'owner'))));
    await create(t, secret('precious', { a: 'b' }, { ...ownedBy(middle), ...annotated({ [mark]: 'true' }) }));
    expect((await t.converge([anchor], '--allow-data-loss')).details['ConfigMap/owner']).toMatchObject({
      action: 'keep',
      code: 'Kept',
      notes: [`Secret ${t.ns}/precious would be deleted with it`],
    });
    await t.kubectl(`annotate secret precious trueup.dev/${mark}-`);
    expect((await t.converge([anchor])).actions).toEqual(['delete ConfigMap/owner']);
  });

  test('if it owns a Namespace that holds something marked keep', async (context) => {
    const t = await fixture(context);
    const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: t.ns } };
    await t.converge([anchor, role]);
    await create(t, namespace(`${t.ns}-owned`, ownedBy(await t.get('ClusterRole', t.ns))));
    await create(t, configMap('precious', {}, keep), `${t.ns}-owned`);
    expect((await t.plan([anchor], '--allow-data-loss')).details[`ClusterRole/${t.ns}`]).toMatchObject({
      action: 'keep',
      notes: [expect.stringContaining(`ConfigMap ${t.ns}-owned/precious`)],
    });
  });

  test('if it is a CRD with an instance that owns something marked keep', async (context) => {
    const t = await fixture(context);
    await t.converge([anchor, crd(t.group)]);
    await create(t, configMap('precious', {}, { ...ownedBy(await create(t, widget(t.group, 'theirs'))), ...keep }));
    expect((await t.plan([anchor], '--allow-data-loss')).actions).toEqual([
      `keep CustomResourceDefinition/widgets.${t.group}`,
    ]);
  });

  test('if it is a Namespace with a marked object that has an owner', async (context) => {
    const t = await fixture(context);
    const there = `${t.ns}-b`;
    await t.converge([anchor, namespace(there)]);
    await create(
      t,
      secret('precious', { a: 'b' }, { ...ownedBy(await create(t, configMap('owner'), there)), ...keep }),
      there,
    );
    expect((await t.plan([anchor], '--allow-data-loss')).details[`Namespace/${there}`].notes).toEqual([
      `it holds Secret ${there}/precious, annotated trueup.dev/keep`,
    ]);
  });

  test("if it has Helm's, Argo CD's or Flux's mark, unless our own says otherwise", async (context) => {
    const t = await fixture(context);
    const argo = (options, more) => ({ annotations: { 'argocd.argoproj.io/sync-options': options, ...more } });
    const flux = { 'kustomize.toolkit.fluxcd.io/prune': 'disabled' };
    const marks = {
      argo: argo('Prune=false,Delete=false'),
      'argo-delete': argo('Replace=true, Delete=false'),
      flux: { annotations: flux },
      'flux-label': { labels: flux },
      helm: { annotations: { 'helm.sh/resource-policy': 'keep' } },
      'other-option': argo('PruneLast=false'),
      overruled: argo('Prune=false', { 'trueup.dev/keep': 'false' }),
    };
    await t.converge([anchor, ...Object.entries(marks).map(([name, metadata]) => configMap(name, {}, metadata))]);
    const { actions, details } = await t.converge([anchor], '--allow-data-loss');
    expect(actions).toEqual([
      ...['argo', 'argo-delete', 'flux', 'flux-label', 'helm'].map((name) => `keep ConfigMap/${name}`),
      'delete ConfigMap/other-option',
      'delete ConfigMap/overruled',
    ]);
    expect(details['ConfigMap/argo'].notes).toEqual(['it is annotated argocd.argoproj.io/sync-options']);
  });
});

describe.concurrent('the guards', () => {
  test('look again just before a deletion, for what an object has come to own since the plan', async (context) => {
    const t = await fixture(context);
    await t.converge([anchor, configMap('owner')]);
    const planned = await plan(t.cluster, { app: 'app', namespace: t.ns, objects: [anchor] });
    expect(planned.counts.delete).toBe(1);
    await create(t, claim('data', ownedBy(await t.get('ConfigMap', 'owner'))));
    expect(await outcomesOf(planned)).toEqual([
      `keep owner: PersistentVolumeClaim ${t.ns}/data would be deleted with it`,
    ]);
    expect(await t.get('ConfigMap', 'owner')).toBeDefined();
  });

  test('keep, in the plan already, what owns or holds a member that a filter has spared', async (context) => {
    const t = await fixture(context);
    const there = `${t.ns}-b`;
    const inside = (name) => configMap(name, {}, { namespace: there });
    await t.converge([anchor, namespace(there), inside('owner'), inside('spared'), inside('other')]);
    const owner = await t.client.get(CONFIG_MAPS, { namespace: there, name: 'owner' });
    await t.client.patch(CONFIG_MAPS, { namespace: there, name: 'spared' }, { metadata: ownedBy(owner) });
    const planned = await planFor(t.cluster.client, {
      app: appNamed('app', t.ns),
      policy: policyOf(),
      load: async () => [anchor],
      filters: [(data) => keeping(data, 'it is held', ({ ref }) => ref.name === 'spared')],
    });
    expect(planned.changes.filter(({ action }) => action === 'keep').map(({ notes }) => notes[0])).toEqual([
      `ConfigMap ${there}/spared would be deleted with it`,
      'it is held',
      `it holds ConfigMap ${there}/spared`,
    ]);
    expect(await outcomesOf(planned)).toEqual(['delete other: undefined']);
  });

  test('see a mark that was added after the read, in a deletion that patches first', async (context) => {
    const t = await fixture(context);
    const candidate = candidateOf(CONFIG_MAPS, await create(t, configMap('late')));
    await t.kubectl('annotate configmap late trueup.dev/keep=true');
    const manager = new ResourceManager(t.cluster.client, { policy: { allowDataLoss: true } });
    const patchFirst = { metadata: { finalizers: null } };
    expect(await manager.delete(candidate, { patchFirst })).toMatchObject({ state: 'kept' });
    expect(await t.get('ConfigMap', 'late')).toBeDefined();
  });

  test("are not misled by Flux's label on the EndpointSlices of a Service that overrules it", async (context) => {
    const t = await fixture(context);
    const labels = { 'kustomize.toolkit.fluxcd.io/prune': 'disabled' };
    await t.converge([
      anchor,
      service('web', { selector: { app: 'web' } }, { labels, ...annotated({ keep: 'false' }) }),
    ]);
    await eventually(async () => (await t.list('EndpointSlice.discovery.k8s.io')).length > 0);
    expect((await t.plan([anchor])).actions).toEqual(['delete Service/web']);
  });

  test('read an owner once, however many objects in a Namespace name it', async (context) => {
    const t = await fixture(context);
    const there = `${t.ns}-b`;
    await t.converge([anchor, namespace(there)]);
    const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: t.ns } };
    const owner = await create(t, role);
    for (const name of ['a', 'b', 'c']) await create(t, configMap(name, {}, ownedBy(owner)), there);
    t.relay.reset();
    t.relay.intercept = ({ path }, { status }) => /clusterroles(\?|$)/.test(path) && status(403, { message: 'no' });
    expect((await t.plan([anchor])).actions).toEqual([`keep Namespace/${there}`]);
    expect(t.relay.requests.filter(({ path }) => path.includes(`/clusterroles/${t.ns}`))).toHaveLength(1);
  });

  test('are not misled by the mark that a ReplicaSet once copied from its Deployment', async (context) => {
    const t = await fixture(context);
    await t.converge([anchor, deployment('web')]);
    await t.kubectl('annotate deployment web trueup.dev/keep=true');
    await eventually(async () => (await t.list('ReplicaSet'))[0]?.metadata.annotations['trueup.dev/keep']);
    await t.kubectl('annotate deployment web trueup.dev/keep-');
    expect((await t.plan([anchor])).actions).toEqual(['delete Deployment/web']);
  });

  test('pass over a kind that may not be listed, but not over one that fails', async (context) => {
    const t = await fixture(context);
    await t.converge([anchor, configMap('old')]);
    const answering =
      (code) =>
      ({ path }, { status }) =>
        path.includes('/persistentvolumeclaims') && status(code, { message: 'no' });
    t.relay.intercept = answering(400);
    expect((await t.plan([anchor])).details['ConfigMap/old']).toMatchObject({
      action: 'keep',
      notes: [expect.stringContaining('what it owns cannot be listed (no)')],
    });
    const manager = new ResourceManager(t.cluster.client, { policy: { allowDataLoss: false } });
    const { reason } = await manager.delete(candidateOf(CONFIG_MAPS, await t.get('ConfigMap', 'old')));
    expect(reason).toMatchObject({ code: 'DataLoss', isOutage: true });
    t.relay.intercept = answering(403);
    expect((await t.plan([anchor])).actions).toEqual(['delete ConfigMap/old']);
  });

  test('list in each of many namespaces only the kinds that are forbidden across the cluster', async (context) => {
    const t = await fixture(context);
    const places = Array.from({ length: 8 }, (_, index) => `${t.ns}-${index}`);
    const staying = [anchor, ...places.map((name) => namespace(name))];
    ok(await t.apply([...staying, ...places.map((name) => configMap('old', {}, { namespace: name }))]));
    const owner = await t.client.get(CONFIG_MAPS, { namespace: places[7], name: 'old' });
    await create(t, claim('data', ownedBy(owner)), places[7]);
    t.relay.reset();
    t.relay.intercept = ({ path }, { status }) =>
      path.startsWith('/api/v1/persistentvolumeclaims') && status(403, { message: 'no' });
    const { changes } = await plan(t.cluster, { app: 'app', namespace: t.ns, objects: staying });
    expect(changes.filter(({ action }) => action === 'keep').map(({ object }) => object.namespace)).toEqual([
      places[7],
    ]);
    expect(t.relay.requests.filter(({ path }) => path.includes('/podtemplates'))).toHaveLength(4);
  });

  test.for(['loses its connection for a while', 'never answers'])(
    'go on if a custom kind %s',
    async (fault, context) => {
      const t = await fixture(context);
      await t.converge([anchor, crd(t.group), configMap('old')]);
      t.options.timings = { stallLimit: 3000 };
      let first;
      t.relay.intercept = ({ path }, { reset }) =>
        path.includes(`/${t.group}/v1/`) &&
        (fault === 'never answers' || (Date.now() - (first ??= Date.now()) < 3000 && reset()));
      expect((await t.plan([anchor, crd(t.group)])).actions).toEqual(['delete ConfigMap/old']);
    },
  );

  test('list each kind once for a plan, however many objects it prunes', async (context) => {
    const t = await fixture(context);
    ok(await t.apply([anchor, ...Array.from({ length: 30 }, (_, index) => configMap(`old-${index}`))]));
    t.relay.reset();
    expect((await t.plan([anchor])).actions).toHaveLength(30);
    expect(t.relay.requests.filter(({ path }) => path.includes('/persistentvolumeclaims'))).toHaveLength(1);
  });
});
