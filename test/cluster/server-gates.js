// Part of server.test.js: the ways in which a change or a deletion could get past what is meant to hold it.

import { expect, test } from 'vitest';
import { APPS, CONFIG_MAPS } from '../../src/kube/resource.ts';
import { ok } from '../support/fixture.js';
import { configMap } from '../support/objects.js';
import { eventually } from '../support/process.js';
import { readyOf } from '../support/server.js';

const shop = (colour) => ({ 'shop/all.yaml': configMap('settings', { colour }) });
const colourOf = async (t) => (await t.get('ConfigMap', 'settings'))?.data.colour;
const on = async (t, verb) => ok(await t.trueup([verb, '-a shop -n', t.ns]));

async function deleteApp(t, name) {
  await t.client.delete(APPS, { ...(await t.get('App', name)).metadata, resourceVersion: undefined });
  await eventually(async () => !(await t.get('App', name)));
}

export function testGates(s) {
  test('a commit that comes during a pause waits for what holds when that ends', async (context) => {
    const t = await s.fixture(context);
    await t.repo.commit({ ...shop('red'), 'db/all.yaml': configMap('db') });
    await Promise.all([t.app('db'), t.app('shop', { dependsOn: [{ name: 'db' }] })]);
    await t.until('shop', 'Deployed');
    await on(t, 'pause');
    const commit = await t.push('db', shop('blue'));
    await t.until('db', 'Deployed', { commit });
    await t.refresh('shop');
    await t.until('shop', 'Paused', { refresh: '2' });
    await t.patchApp('db', { spec: { suspend: true } });
    await t.until('db', 'Suspended');
    await on(t, 'resume');
    await t.until('shop', /Deployed|DependencyNotReady/);
    expect(await colourOf(t)).toBe('red');
    await t.patchApp('db', { spec: { suspend: false } });
    await t.until('shop', 'Deployed', { commit });
  });

  test('a commit to a protected object needs approval, though its plan writes nothing yet', async (context) => {
    const t = await s.fixture(context);
    await t.repo.commit(shop('red'));
    await on(t, 'apply -f repository/shop');
    const metadata = { annotations: { 'trueup.dev/protect': 'true' } };
    await t.client.patch(CONFIG_MAPS, { namespace: t.ns, name: 'settings' }, { metadata });
    await t.repo.commit(shop('blue'));
    await t.app('shop', { approval: 'manual' });
    const { message } = await t.until('shop', /Deployed|AwaitingApproval/);
    expect(message).toMatch(/trueup approve .*, to record a revision\.$/);
    await on(t, 'approve');
    await t.until('shop', 'Deployed');
  });

  test('an App that a commit leaves as it is passes that on only after its own dependencies', async (context) => {
    const t = await s.fixture(context);
    await t.repo.commit({ ...shop('red'), 'db/all.yaml': configMap('db'), 'cache/all.yaml': configMap('cache') });
    const after = (name) => ({ dependsOn: [{ name }] });
    await Promise.all([t.app('db'), t.app('cache', after('db')), t.app('shop', after('cache'))]);
    await t.until('shop', 'Deployed');
    const broken = await t.push('cache', { ...shop('blue'), 'db/all.yaml': '[', 'cache/README.md': 'Words.' });
    const cache = await t.until('cache', /Deployed|DependencyNotReady/, { attemptedCommit: broken });
    expect(cache.message).toContain('waits for the App db');
    await t.until('shop', 'DependencyNotReady', { attemptedCommit: broken });
    expect(await colourOf(t)).toBe('red');
    await t.until('shop', 'Deployed', { commit: await t.push('db', { 'db/all.yaml': configMap('db') }) });
  });

  test('an App whose source was never accepted deletes nothing of the app that it found', async (context) => {
    const t = await s.fixture(context);
    await t.repo.commit(shop('red'));
    await on(t, 'apply -f repository/shop');
    await t.app('shop', { source: { git: { url: t.url }, path: 'shpo' }, deletionPolicy: 'Delete' });
    await t.until('shop', 'SourceRefused');
    await deleteApp(t, 'shop');
    expect(await colourOf(t)).toBe('red');
  });

  test('an App takes over from a rival that was deleted while it could not start', async (context) => {
    const t = await s.fixture(context);
    const other = await t.annex('other');
    await t.repo.commit(shop('red'));
    const { spec } = (await t.app('shop')).body;
    await t.until('shop', 'Deployed');
    await t.patchApp('shop', { spec: { maxPrune: 'few' } });
    await t.until('shop', 'InvalidSpec');
    await t.grant('rival', undefined, t.ns, other);
    const { body: rival } = await t.create({
      apiVersion: 'trueup.dev/v1',
      kind: 'App',
      metadata: { namespace: other, name: 'shop' },
      spec: { ...spec, namespace: t.ns, serviceAccountName: 'rival' },
    });
    context.onTestFinished(() => t.client.delete(APPS, { ...rival.metadata, resourceVersion: undefined }));
    const reaches = (reason) => eventually(async () => readyOf(await t.get('App', 'shop', other))?.reason === reason);
    await reaches('Conflict');
    await deleteApp(t, 'shop');
    await reaches('Deployed');
  });
}
