import { describe, expect, test } from 'vitest';
import { InformerCache, InformerPool } from '../../src/kube/informer-cache.ts';
import { CONFIG_MAPS, customResource } from '../../src/kube/resource.ts';
import { Log } from '../../src/runtime/log.ts';
import { Runtime } from '../../src/runtime/runtime.ts';
import { fixture } from '../support/fixture.js';
import { configMap } from '../support/objects.js';
import { eventually } from '../support/process.js';

const isWatch = ({ path }) => path.includes('watch=true');
const byColour = ({ data }) => [data.colour];
const names = (objects) => objects.map(({ metadata }) => metadata.name).sort();

/** A namespace with the ConfigMaps a and b, and a way to open caches that share one pool. */
async function setUp(context) {
  const t = await fixture(context);
  const create = async (name, labels = { ours: 'yes' }) =>
    (await t.client.create(CONFIG_MAPS, configMap(name, undefined, { namespace: t.ns, labels }))).body;
  await Promise.all([create('a'), create('b')]);
  const pool = new InformerPool();
  const open = (policy) => {
    const [stop, events] = [new AbortController(), []];
    context.onTestFinished(() => stop.abort());
    const handler = {
      onChange: (object, old) => events.push(`${(object ?? old).metadata.name} ${object?.data.colour ?? 'gone'}`),
      onSync: (informer, isInitial) => events.push(isInitial ? `initial ${names(informer.list())}` : 'relisted'),
    };
    const cache = new InformerCache(t.cluster.client.with({ ...policy, signal: stop.signal }), handler, pool);
    return { cache, events, close: () => stop.abort() };
  };
  const paint = async (name, colour) =>
    (await t.client.patch(CONFIG_MAPS, { namespace: t.ns, name }, { data: { colour } })).body;
  /** Keeps the first watch from the server. Resolves to a function that lets it through, or answers with a status. */
  const holdWatch = () =>
    new Promise((onHeld) => {
      t.relay.intercept = (request, faults) => {
        if (!isWatch(request)) return false;
        t.relay.intercept = undefined;
        return new Promise((resolve) => onHeld((status) => resolve(status && faults.status(status))));
      };
    });
  return { t, open, create, paint, holdWatch, options: { namespace: t.ns, labelSelector: 'ours=yes' } };
}

describe.concurrent('the informer cache', () => {
  test('shares one list and one watch, until the last consumer has gone', async (context) => {
    const { t, open, paint, options } = await setUp(context);
    const [first, second] = [open(), open()];
    const informer = first.cache.informerFor(CONFIG_MAPS, options);
    await first.cache.waitForCacheSync(informer);
    expect(second.cache.informerFor(CONFIG_MAPS, { ...options })).toBe(informer);
    first.close();
    await paint('a', 'red');
    await eventually(() => second.events.length === 2);
    expect([first.events, second.events]).toEqual([['initial a,b'], ['initial a,b', 'a red']]);
    expect(t.relay.requests.map(isWatch)).toEqual([false, true]);
    second.cache.release(informer);
    expect(informer.stopped.aborted).toBe(true);
    expect(second.cache.informerFor(CONFIG_MAPS, options)).not.toBe(informer);
  });

  test('shares nothing between users, though they share a connection', async (context) => {
    const { t, open, options } = await setUp(context);
    const [admin, tenant] = [open().cache, open({ impersonate: { user: 'nobody', groups: ['strangers'] } }).cache];
    await admin.waitForCacheSync(admin.informerFor(CONFIG_MAPS, options));
    const connections = t.relay.connections;
    await expect(tenant.waitForCacheSync(tenant.informerFor(CONFIG_MAPS, options))).rejects.toThrow(
      'User "nobody" cannot list',
    );
    const name = { namespace: t.ns, name: 'a' };
    expect([tenant.get(CONFIG_MAPS, name), t.relay.connections]).toEqual([undefined, connections]);
    expect(await t.cluster.client.get(CONFIG_MAPS, name)).toBeDefined();
  });

  test('is shared and monitored through the runtime, which does not keep an informer running', async (context) => {
    const t = await fixture(context);
    const [entries, stop] = [[], new AbortController()];
    const runtime = new Runtime(new Log((entry) => entries.push(entry)));
    const client = t.cluster.client.with({ signal: stop.signal, impersonate: { user: 'nobody' } });
    const [first, second] = [1, 2].map(() =>
      runtime.informerCache(client).informerFor(CONFIG_MAPS, { namespace: t.ns }),
    );
    await eventually(() => t.relay.requests.length >= 2 && entries.length > 0);
    stop.abort();
    expect([first === second, first.stopped.aborted]).toEqual([true, true]);
    expect(entries).toMatchObject([{ level: 'warn', message: 'cannot watch', watch: `ConfigMap in ${t.ns}` }]);
  });

  test("never answers from another consumer's projection", async (context) => {
    const { t, open, options } = await setUp(context);
    const [whole, cut, name] = [open().cache, open().cache, { namespace: t.ns, name: 'a' }];
    await cut.waitForCacheSync(
      cut.informerFor(CONFIG_MAPS, { ...options, transform: ({ metadata }) => ({ metadata }) }),
    );
    expect(whole.get(CONFIG_MAPS, name)).toBeUndefined();
    await whole.waitForCacheSync(whole.informerFor(CONFIG_MAPS, options));
    expect([whole, cut].map((cache) => 'data' in cache.get(CONFIG_MAPS, name))).toEqual([true, false]);
  });

  test('keeps its indexes true through a relist', async (context) => {
    const { t, open, create, paint, holdWatch, options } = await setUp(context);
    await Promise.all([create('c'), create('d')]);
    const [{ cache, events }, held] = [open(), holdWatch()];
    const informer = cache.informerFor(CONFIG_MAPS, options);
    const answer = await held;
    expect(names(informer.byIndex(byColour, 'teal'))).toEqual(['a', 'b', 'c', 'd']);
    await paint('a', 'red');
    await t.kubectl('delete cm b');
    answer(410);
    await eventually(() => events.includes('relisted'));
    expect(events).toEqual(['initial a,b,c,d', 'a red', 'b gone', 'relisted']);
    // These two came through the relist unchanged.
    await t.kubectl('delete cm c');
    await paint('d', 'red');
    await eventually(() => events.includes('d red'));
    expect(['teal', 'red'].map((colour) => names(informer.byIndex(byColour, colour)))).toEqual([[], ['a', 'd']]);
  });

  test('never goes back behind an assumed write, and assumes only what it selects', async (context) => {
    const { t, open, create, paint, holdWatch, options } = await setUp(context);
    const [{ cache, events }, held] = [open(), holdWatch()];
    cache.informerFor(CONFIG_MAPS, options);
    const letThrough = await held;
    await paint('a', 'older');
    cache.assume(CONFIG_MAPS, await paint('a', 'ours'));
    cache.assume(CONFIG_MAPS, await create('unlabelled', {}));
    const elsewhere = await create('c');
    cache.assume(CONFIG_MAPS, { ...elsewhere, metadata: { ...elsewhere.metadata, namespace: 'other' } });
    const { metadata } = await paint('b', 'doomed');
    await t.client.delete(CONFIG_MAPS, metadata);
    cache.assumeDeleted(CONFIG_MAPS, metadata);
    letThrough();
    await paint('a', 'newer');
    await eventually(() => events.includes('a newer'));
    expect(events).toEqual(['initial a,b', 'a ours', 'b gone', 'a ours', 'c teal', 'a newer']);
  });

  test('watches many namespaces at once, or each by itself if that is forbidden', async (context) => {
    const { t, open } = await setUp(context);
    const namespaces = new Set([t.ns, ...Array.from({ length: 8 }, (_, index) => `${t.ns}-${index}`)]);
    const watch = { resource: CONFIG_MAPS, namespaces, labelSelector: 'ours=yes' };
    t.relay.intercept = ({ path }, faults) => path.startsWith('/api/v1/configmaps') && faults.status(403);
    const { cache } = open();
    const scopes = () => cache.informers().map(({ options }) => options.namespace);
    cache.watchOnly([watch]);
    expect(scopes()).toEqual(['']);
    await eventually(() => cache.get(CONFIG_MAPS, { namespace: t.ns, name: 'a' }));
    expect(scopes()).toEqual([...namespaces]);
    cache.watchOnly([{ ...watch, namespaces: new Set([t.ns]) }]);
    expect(scopes()).toEqual([t.ns]);
  });

  test('says why a kind cannot be watched', async (context) => {
    const { t, open } = await setUp(context);
    const { cache } = open();
    const informer = cache.informerFor(customResource(`${t.group}/v1`, 'Widget', true));
    await expect(cache.waitForCacheSync(informer)).rejects.toThrow(`Widget.${t.group} cannot be watched`);
    expect([informer.hasSynced, informer.isServed, informer.isStale]).toEqual([true, false, false]);
  });
});
