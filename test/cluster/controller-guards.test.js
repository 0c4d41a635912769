// A controller's writes and deletions pass the same guards as an apply's.

import { describe, expect, test } from 'vitest';
import { fixture, ok } from '../support/fixture.js';
import { annotated, configMap } from '../support/objects.js';
import { conditionIn, operator, rule } from '../support/operator.js';
import { eventually } from '../support/process.js';
import { costly, loginAs, startService } from '../support/service.js';

const claim = (name, metadata, storageClassName = 'slow') => ({
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { name, ...metadata },
  spec: { accessModes: ['ReadWriteOnce'], storageClassName, resources: { requests: { storage: '1Gi' } } },
});
const fromSpec = ({ parent }) => ({ children: parent.spec.children });
const syncError = (parent) => conditionIn(parent, 'SyncError')?.message ?? '';
const isLive = (object) => object !== undefined && !object.metadata.deletionTimestamp;
const protect = (t, value) => t.kubectl('annotate --overwrite namespace', t.ns, `trueup.dev/protect=${value}`);

/** Applies what `install controller` prints, and runs the controller with no other rights. */
async function runInstalled(context, t, ...flags) {
  const printed = await t.trueup(['install controller --name op --install-namespace', t.ns, ...flags]);
  t.write({ 'printed.yaml': ok(printed) });
  await t.kubectl('apply --server-side --force-conflicts -f printed.yaml');
  const running = await startService(context, t, ['controller', ...flags], await loginAs(t, 'op'));
  await running.ready();
  return { running, warnings: printed.stderr };
}

describe.concurrent('a controller', () => {
  test("keeps a child Namespace while it holds somebody's claim, on the roles that are printed for it", async (context) => {
    const t = await fixture(context);
    t.write({
      'tenant.ts': `import { defineController } from 'trueup/controller';
import { z } from 'zod';
export default defineController({
  parent: { apiVersion: '${t.group}/v1', kind: 'Tenant', crd: { scope: 'Cluster' }, spec: z.object({ namespace: z.string() }) },
  children: { namespaces: { apiVersion: 'v1', kind: 'Namespace' }, settings: { apiVersion: 'v1', kind: 'ConfigMap' } },
  sync: ({ parent: { spec: { namespace } } }) => ({
    children: [
      { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } },
      { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings', namespace } },
    ],
  }),
});`,
    });
    const [first, second] = [`${t.ns}-a`, `${t.ns}-b`];
    const tenant = () => t.get(`Tenant.${t.group}`, 'red');
    const moveTo = async (namespace) => {
      const metadata = { name: 'red' };
      await t.kubectl('apply -f -', { apiVersion: `${t.group}/v1`, kind: 'Tenant', metadata, spec: { namespace } });
      await eventually(() => t.get('ConfigMap', 'settings', namespace), 30_000);
    };
    const { warnings } = await runInstalled(context, t, '-f tenant.ts');
    expect(warnings).toContain('may list every kind');
    await moveTo(first);
    await t.kubectl('apply -f - -n', first, claim('data'));

    await moveTo(second);
    expect(await eventually(async () => syncError(await tenant()), 30_000)).toBe(
      `Namespace ${first}: is not wanted, but is kept: it holds PersistentVolumeClaim ${first}/data`,
    );
    expect(isLive(await t.get('Namespace', first))).toBe(true);
    expect(await t.get('ConfigMap', 'settings', first)).toBeUndefined();

    await t.kubectl('delete pvc data --wait=false -n', first);
    await eventually(async () => !isLive(await t.get('Namespace', first)), 60_000);
    await eventually(async () => !syncError(await tenant()), 30_000);
  });

  test('keeps a claim, and an owner of one, until data loss is allowed for its kind; and a marked one even then', async (context) => {
    const op = await operator(context, {
      spec: { childResources: [rule('persistentvolumeclaims', 'Recreate'), rule('configmaps')] },
      hooks: { sync: fromSpec },
    });
    const { t, controller } = op;
    const allow = (resources) =>
      op.apply({ ...controller, metadata: { ...controller.metadata, ...annotated({ 'allow-data-loss': resources }) } });
    await op.start();
    await op.parent('p', {
      children: [claim('dropped'), claim('changed'), claim('marked', annotated({ keep: 'true' })), configMap('owner')],
    });
    const { uid } = (await op.until('ConfigMap', 'owner')).metadata;
    await op.apply(claim('owned', { ownerReferences: [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid }] }));
    await eventually(async () => (await t.list('PersistentVolumeClaim')).length === 4);

    await op.parent('p', { children: [claim('changed', {}, 'fast')] });
    const reported = async (count) =>
      syncError(await op.until('Widget', 'p', (parent) => syncError(parent).match(/is kept/g)?.length === count));
    const ownerKept = `ConfigMap ${t.ns}/owner: is not wanted, but is kept: PersistentVolumeClaim ${t.ns}/owned would be deleted with it`;
    expect((await reported(3)).split('\n')).toEqual([
      ownerKept,
      `PersistentVolumeClaim ${t.ns}/changed: needs replacing, but is kept: it may hold data`,
      `PersistentVolumeClaim ${t.ns}/dropped: is not wanted, but is kept: it may hold data`,
    ]);
    expect(op.writes().filter((write) => write.startsWith('DELETE'))).toEqual([]);

    await allow('persistentvolumeclaim');
    await op.until('CompositeController', t.ns, (object) =>
      conditionIn(object, 'Ready').message.includes('names persistentvolumeclaim, which is not one of its child'),
    );
    await allow('persistentvolumeclaims');
    expect(await reported(1)).toBe(ownerKept);
    expect(
      op
        .writes()
        .filter((write) => write.startsWith('DELETE'))
        .sort(),
    ).toEqual(['DELETE persistentvolumeclaims/changed', 'DELETE persistentvolumeclaims/dropped']);
    await allow('persistentvolumeclaims, configmaps');
    await op.gone('ConfigMap', 'owner');
    expect(isLive(await t.get('PersistentVolumeClaim', 'marked'))).toBe(true);
  });

  test("deletes many parents' children with a few lists", async (context) => {
    const names = Array.from({ length: 20 }, (_, index) => `p${index}`);
    let isWanted = true;
    const op = await operator(context, {
      spec: { childResources: [rule('configmaps')], resyncPeriodSeconds: 1 },
      hooks: { sync: ({ parent }) => ({ children: isWanted ? [configMap(parent.metadata.name)] : [] }) },
    });
    await Promise.all(names.map((name) => op.parent(name, {})));
    const running = await op.start();
    await eventually(() => running.all('child created').length === names.length, 30_000);
    op.t.relay.reset();
    isWanted = false;
    await eventually(() => running.all('child deleted').length === names.length, 30_000);
    const lists = costly(op.t.relay).filter((request) => /^GET .*\/persistentvolumeclaims/.test(request));
    expect(lists.length).toBeGreaterThan(0);
    expect(lists.length).toBeLessThan(names.length / 2);
  });

  test.for(['dynamic-apply', 'server-side-apply'])(
    'by %s, leaves the children in a protected Namespace until that ends, and still keeps its books',
    async (strategy, context) => {
      const op = await operator(context, {
        spec: { childResources: [rule('configmaps', 'InPlace')] },
        hooks: { sync: fromSpec, finalize: () => ({ finalized: true }) },
      });
      const { t } = op;
      const running = await op.start('--apply-strategy', strategy);
      await op.parent('p', { children: [configMap('changed', { colour: 'teal' }), configMap('dropped')] });
      await op.until('Widget', 'p', ({ status }) => status);
      await protect(t, true);
      await op.rest();

      await op.parent('p', { children: [configMap('changed', { colour: 'red' }), configMap('new')] });
      await op.until('Widget', 'p', ({ status }) => status.observedGeneration === 2);
      await op.parent('short-lived', {});
      await op.until('Widget', 'short-lived', ({ metadata }) => metadata.finalizers);
      await t.kubectl('delete', `widgets.${t.group}`, 'short-lived');
      await running.logged('warning', { problems: /its Namespace is annotated trueup.dev\/protect/ });
      expect(op.writes().filter((write) => /configmaps\/(changed|dropped)/.test(write))).toEqual([]);
      expect(await t.get('ConfigMap', 'new')).toBeDefined();
      expect(costly(t.relay)).not.toContain(`GET /api/v1/namespaces/${t.ns}`);
      await op.rest();

      await protect(t, false);
      await op.until('ConfigMap', 'changed', ({ data }) => data.colour === 'red');
      await op.gone('ConfigMap', 'dropped');
      expect(running.all('sync failed')).toEqual([]);
    },
  );

  test('on a Role alone, a decorator waits for a protected Namespace, and may be allowed to delete a claim', async (context) => {
    const t = await fixture(context);
    t.write({
      'decorator.mjs': `import { defineDecorator } from 'trueup/controller';
export default defineDecorator({
  name: 'disks',
  parent: { apiVersion: 'v1', kind: 'ConfigMap', labelSelector: { matchLabels: { disks: 'yes' } } },
  children: { claims: { apiVersion: 'v1', kind: 'PersistentVolumeClaim', allowDataLoss: true } },
  sync: ({ parent: { data: { disk } } }) => ({
    labels: { disk },
    children: [{ ...${JSON.stringify(claim('any'))}, metadata: { name: disk } }],
  }),
});`,
    });
    const ask = async (disk) => {
      await t.kubectl('apply -f -', configMap('c', { disk }, { labels: { disks: 'yes' } }));
      await eventually(() => t.get('PersistentVolumeClaim', disk), 30_000);
    };
    const state = async () => [
      (await t.get('ConfigMap', 'c')).metadata.labels.disk,
      isLive(await t.get('PersistentVolumeClaim', 'old')),
    ];
    const { running } = await runInstalled(context, t, '-f decorator.mjs -n', t.ns);
    await ask('old');
    await protect(t, true);
    await ask('new');
    expect(await state()).toEqual(['old', true]);
    await protect(t, false);
    await eventually(async () => (await state()).join() === 'new,false', 30_000);
    expect(running.output()).not.toMatch(/"level":"error"|forbidden/);
  });

  test('releases a child that is relabelled just as it is being deleted', async (context) => {
    const op = await operator(context, { spec: { childResources: [rule('configmaps')] }, hooks: { sync: fromSpec } });
    const { t } = op;
    await op.start();
    await op.parent('p', { children: [configMap('rescued')] });
    await op.until('ConfigMap', 'rescued');
    t.relay.intercept = async ({ method }) => {
      if (method !== 'DELETE') return;
      t.relay.intercept = undefined;
      const patch = { metadata: { labels: { 'controller-uid': null } } };
      await t.client.patch(await t.resourceOf('ConfigMap'), { namespace: t.ns, name: 'rescued' }, patch);
    };
    await op.parent('p', { children: [] });
    await op.until('ConfigMap', 'rescued', ({ metadata }) => !metadata.ownerReferences);
    expect(op.writes().filter((write) => write.startsWith('DELETE'))).toEqual(['DELETE configmaps/rescued']);
  });

  test('reports a write that the server keeps refusing as that refusal, and not as a loop', async (context) => {
    const op = await operator(context, {
      spec: { childResources: [rule('configmaps', 'InPlace')], resyncPeriodSeconds: 1 },
      hooks: { sync: fromSpec },
    });
    const frozen = (colour) => ({ children: [{ ...configMap('frozen', { colour }), immutable: true }] });
    const running = await op.start();
    await op.parent('p', frozen('teal'));
    await op.until('ConfigMap', 'frozen');
    await op.parent('p', frozen('red'));
    await eventually(() => op.writes().filter((write) => write === 'PUT configmaps/frozen').length > 10, 30_000);
    expect(syncError(await op.widget('p'))).toContain('immutable');
    expect(running.output()).not.toContain('keeps being rewritten');
  });
});
