// Part of server.test.js, whose control plane it shares. It restarts the server, so it runs alone.

import { expect, test } from 'vitest';
import { SECRETS } from '../../src/kube/resource.ts';
import { APP_SETS, APPS } from '../../src/server/api/types.ts';
import { ok } from '../support/fixture.js';
import { secret } from '../support/objects.js';
import { eventually } from '../support/process.js';

const REFRESH = 'trueup.dev/refresh';
const items = (prefix, count) => Array.from({ length: count }, (_, index) => ({ name: `${prefix}${index}` }));

export function testAppSets(s) {
  test('AppSets make, repair and remove Apps within their rights, and never remove one by accident', async (context) => {
    const t = await s.fixture(context);
    const [{ repo, site }, git] = [t, { url: t.url }];
    const named = (name) => ({ namespace: t.ns, name });
    await t.grant('generator', [
      { apiGroups: ['trueup.dev'], resources: ['apps'], verbs: ['get', 'list', 'create', 'patch', 'delete'] },
      { apiGroups: [''], resources: ['secrets'], verbs: ['list', 'watch'] },
    ]);

    // The Apps are suspended, since deploying them is not what is tested here.
    const appSpec = { source: { git }, serviceAccountName: 'deployer', suspend: true };
    const createSet = (name, generators, app, params, more) => {
      const template = { metadata: { name: app }, spec: { ...appSpec, params } };
      const spec = { serviceAccountName: 'generator', interval: '1h', generators, template, ...more };
      return t.create({ apiVersion: 'trueup.dev/v1', kind: 'AppSet', metadata: { name }, spec });
    };
    const edit = (resource, name, patch) => t.client.patch(resource, named(name), patch);
    const remove = async (resource, name) => {
      const { uid } = (await t.client.get(resource, named(name))).metadata;
      await t.client.delete(resource, { ...named(name), uid });
    };
    const app = (name) => t.client.get(APPS, named(name));
    const appsOf = async (set) => {
      const { items: apps } = await t.client.list(APPS, { namespace: t.ns, labelSelector: `trueup.dev/appset=${set}` });
      return apps.map(({ metadata }) => metadata.name);
    };
    const reaches = (name, reason, message = '') =>
      eventually(async () => {
        const { metadata, status } = await t.client.get(APP_SETS, named(name));
        const isCurrent =
          status.observedGeneration === metadata.generation && status.refresh === metadata.annotations?.[REFRESH];
        return isCurrent && status.conditions[0].reason === reason && status.message.includes(message) && status;
      });
    const push = async (files) =>
      edit(APP_SETS, 'fleet', { metadata: { annotations: { [REFRESH]: await repo.commit(files) } } });
    const cluster = (name, labels) => {
      const annotations = { note: 'hello', 'kubectl.kubernetes.io/last-applied-configuration': 'MARKER' };
      return t.client.create(SECRETS, secret(name, { value: 'MARKER' }, { namespace: t.ns, labels, annotations }));
    };

    await repo.commit({ 'apps/shop.yaml': 'size: 1', 'apps/blog.yaml': 'size: 2' });
    await Promise.all([cluster('eu', { tier: 'prod' }), cluster('dev', { tier: 'dev' })]);
    const clusters = { clusters: { selector: { matchLabels: { tier: 'prod' } } } };
    const product = [{ git: { ...git, files: ['apps/*.yaml'] } }, clusters];
    const params = { size: '{{size}}', cluster: '{{cluster}}', flux: '${zone}' };
    await createSet('fleet', [{ product }], '{{file.name}}-{{cluster.name}}', params);
    await createSet('many', [{ list: items('old', 12) }], '{{name}}');
    await createSet('blind', [clusters], 'x', {}, { serviceAccountName: 'nobody' });
    await createSet('idle', [{ list: [{}] }], 'x', {}, { serviceAccountName: 'nobody' });
    await expect(createSet('two', [{ list: [], ...clusters }], 'x')).rejects.toThrow('needs one of list, git');

    await reaches('fleet', 'Generated', '2 Apps');
    expect((await app('shop-eu')).spec.params).toEqual({
      size: 1,
      cluster: { name: 'eu', labels: { tier: 'prod' }, annotations: { note: 'hello' } },
      flux: '${zone}',
    });
    await reaches('blind', 'GeneratorFailed', 'cannot list resource "secrets"');
    await reaches('idle', 'ApplyFailed', 'cannot list resource "apps"');
    for (const name of ['blind', 'idle']) await remove(APP_SETS, name);

    // Secrets and Apps are followed by events. Only what the template sets is repaired.
    await cluster('us', { tier: 'prod' });
    await reaches('fleet', 'Generated', '4 Apps');
    const metadata = { annotations: { [REFRESH]: 'mine' }, finalizers: ['example.com/mine'] };
    await edit(APPS, 'shop-eu', { metadata, spec: { params: { size: 9 }, history: 3 } });
    await edit(APPS, 'shop-us', { metadata: { labels: null } });
    await remove(APPS, 'blog-eu');
    await eventually(async () => (await app('shop-eu')).spec.params.size === 1 && (await appsOf('fleet')).length === 4);
    expect(await app('shop-eu')).toMatchObject({ metadata, spec: { history: 3 } });

    // Neither a spoilt source nor an App of somebody else's costs any App.
    await push({ 'apps/blog.yaml': '' });
    await reaches('fleet', 'GeneratorFailed', 'apps/blog.yaml: is empty');
    await push({ 'apps/blog.yaml': 'sise: 2' });
    await reaches('fleet', 'InvalidSpec', 'the file apps/blog.yaml with the Secret eu, template.spec.params.size');
    site.intercept = (_, response) => response.writeHead(404).end();
    await push({ 'apps/blog.yaml': null, 'apps/news.yaml': 'size: 3' });
    await reaches('fleet', 'GeneratorFailed');
    await t.app('news-eu', appSpec);
    site.intercept = undefined;
    await push({});
    await reaches('fleet', 'ApplyFailed', 'news-eu: already exists');
    expect(await appsOf('fleet')).toEqual(['blog-eu', 'blog-us', 'news-us', 'shop-eu', 'shop-us']);
    expect((await app('news-eu')).spec).toEqual(appSpec);
    await edit(APPS, 'blog-us', { metadata: { annotations: { 'trueup.dev/keep': 'true' } } });
    await remove(APPS, 'news-eu');
    await push({});
    await reaches('fleet', 'Generated', 'left alone: blog-us');
    expect(await appsOf('fleet')).toEqual(['blog-us', 'news-eu', 'news-us', 'shop-eu', 'shop-us']);

    // The new Apps would raise the limit to 11 of 23, were the earlier size not stored.
    const generate = (...list) => edit(APP_SETS, 'many', { spec: { generators: [{ list }] } });
    await reaches('many', 'Generated');
    await generate(...items('old', 1), ...items('new', 11));
    const { heldPrune, conditions } = await reaches('many', 'PruneHeld', '11 of the 12 Apps');
    expect(conditions.map(({ type, status }) => `${type} ${status}`)).toEqual([
      'Ready False',
      'Reconciling False',
      'Stalled True',
    ]);
    await eventually(async () => (await appsOf('many')).length === 23);

    await s.server.stop();
    s.relay.reset();
    s.server = await s.start();
    const lists = () => s.relay.requests.filter(({ path }) => path.includes(`${t.ns}/apps?labelSelector`));
    await eventually(() => new Set(lists().map(({ path }) => path)).size === 2);
    // A marker that both sets answer in their status, so that whatever they wrote before it has been seen.
    for (const name of ['fleet', 'many'])
      await edit(APP_SETS, name, { metadata: { annotations: { [REFRESH]: 'last' } } });
    expect(await reaches('many', 'PruneHeld')).toMatchObject({ heldPrune });
    await reaches('fleet', 'Generated');
    const sent = s.relay.requests.filter(
      ({ method, path }) => method !== 'GET' && /\/apps\/(?!.*\/status)|\/appsets\//.test(path),
    );
    expect(sent.map(({ body }) => JSON.parse(body).status?.refresh)).toEqual(['last', 'last']);

    // Consent to one set of Apps is none to another.
    await generate(...items('new', 11));
    await edit(APP_SETS, 'many', { metadata: { annotations: { 'trueup.dev/allow-prune': heldPrune.id } } });
    await reaches('many', 'PruneHeld', '12 of the 12 Apps');
    const allow = () => t.trueup(['allow-prune --appset many -n', t.ns]);
    expect(ok(await allow())).toMatch(/- prune +App \S+\/old11\n[^]*Allowed: 12 objects/);
    expect(await reaches('many', 'Generated', '11 Apps')).not.toHaveProperty('heldPrune');
    expect(await appsOf('many')).toHaveLength(11);
    expect((await allow()).stderr).toContain('no prune of the AppSet "many" is held back');
    const deletions = s.relay.writes().filter(({ method, path }) => method === 'DELETE' && path.includes('/apps/'));
    expect(new Set(deletions.map(({ headers }) => headers['impersonate-user']))).toEqual(
      new Set([`system:serviceaccount:${t.ns}:generator`]),
    );

    // A deleted AppSet leaves its Apps, and its successor goes on with them.
    const { uid, ownerReferences } = (await app('new0')).metadata;
    expect(ownerReferences).toBeUndefined();
    await remove(APP_SETS, 'many');
    await createSet('many', [{ list: items('new', 11) }], '{{name}}', { size: 5 });
    await reaches('many', 'Generated');
    expect(await app('new0')).toMatchObject({ metadata: { uid }, spec: { params: { size: 5 } } });
  });
}
