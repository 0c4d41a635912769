import { describe, expect, test } from 'vitest';
import { appNamed } from '../../src/engine/model/app.ts';
import { appChunks } from '../../src/engine/record/chunks.ts';
import { recordFleetMembership } from '../../src/engine/record/fleet-membership.ts';
import { amendInventory, ApplySetWriter, newDigestKey, readApplySetParent } from '../../src/engine/record/parent.ts';
import { NO_RELEASES } from '../../src/engine/record/release-index.ts';
import { SecretStore } from '../../src/engine/record/secret-store.ts';
import { writeSyncControl } from '../../src/engine/record/sync-record.ts';
import { fixture } from '../support/fixture.js';
import { secret } from '../support/objects.js';

const TYPE = { type: 'trueup.dev/test', description: 'a test record', format: 1 };
const VERBS = ['update', 'patch', 'apply'];

async function storeFixture(context) {
  const t = await fixture(context);
  const store = new SecretStore(t.cluster.client, TYPE);
  const write = (value, live, options) =>
    store.write({ namespace: t.ns, name: 'record', data: { value: Buffer.from(value) } }, live, options);
  return { t, write, stored: async () => atob((await t.get('Secret', 'record')).data.value) };
}

describe.concurrent.for(VERBS)("a write of trueup's own Secret by %s", (verb) => {
  test('lands only on the version that was seen, unless it may overwrite', async (context) => {
    const { t, write, stored } = await storeFixture(context);
    const first = await write('first', undefined, { verb });
    await write('second', first, { verb });
    expect(t.relay.requests.filter(({ path }) => path.includes('/secrets'))).toHaveLength(2);
    for (const stale of [first, undefined])
      expect(await write('late', stale, { verb, shouldYield: () => true })).toBeUndefined();
    expect(await stored()).toBe('second');

    await t.kubectl('label secret record team=a');
    expect((await write('third', first, { verb })).labels).toEqual({ team: 'a' });
    expect(await stored()).toBe('third');
  });

  test('is recognised when its answer is lost', async (context) => {
    const { t, write, stored } = await storeFixture(context);
    let live;
    for (const value of ['created', 'changed']) {
      t.relay.intercept = async ({ isWrite }, { deliver, reset }) => {
        if (!isWrite) return false;
        t.relay.intercept = undefined;
        return (await deliver()) && reset();
      };
      live = await write(value, live, { verb, shouldYield: () => true });
      expect([live?.name, await stored()]).toEqual(['record', value]);
    }
  });

  test("leaves a newer format and somebody else's Secret as they are", async (context) => {
    const { t, write, stored } = await storeFixture(context);
    const live = await write('first', undefined, { verb });
    await t.kubectl('annotate secret record --overwrite trueup.dev/format=2');
    await expect(write('second', live, { verb })).rejects.toThrow('a test record has format 2');
    expect(await stored()).toBe('first');

    await t.kubectl('delete secret record');
    await t.kubectl('create -f -', secret('record', { value: 'theirs' }));
    await expect(write('second', undefined, { verb })).rejects.toThrow('exists, and is not a test record');
    expect(await stored()).toBe('theirs');
  });

  test('is rejected without its data being shown', async (context) => {
    const { t, write } = await storeFixture(context);
    t.relay.intercept = ({ isWrite }, { status }) => isWrite && status(403, { message: 'denied: hunter2-hunter2' });
    await expect(write('hunter2-hunter2', undefined, { verb })).rejects.toThrow(/denied: \(hidden\)$/);
  });
});

async function waitingRun(context) {
  const t = await fixture(context);
  const [app, { client }] = [appNamed('app', t.ns), t.cluster];
  const scope = { kinds: [], namespaces: [t.ns] };
  const history = (state) => [{ number: 1, pieces: 1, state }];
  const writer = new ApplySetWriter(app, undefined, newDigestKey());
  await writer.begin(client, scope);
  const result = { state: 'succeeded', scope, inventory: new Map(), documents: new Map(), readiness: [] };
  await writer.finish(client, { ...result, releases: NO_RELEASES, history: history('waiting') });
  const restate = async () => {
    await writer.recordWait(client, history('succeeded'));
    return (await readApplySetParent(client, app)).history[0].state;
  };
  return { t, app, client, scope, restate };
}

describe.concurrent("an app's Secrets", () => {
  test('get the result of a wait, though somebody has labelled the parent meanwhile', async (context) => {
    const { t, restate } = await waitingRun(context);
    await t.kubectl('label secret trueup.app team=a');
    expect(await restate()).toBe('succeeded');
  });

  test('keep the result of a wait that lands during a repair of the inventory', async (context) => {
    const { t, app, client, restate } = await waitingRun(context);
    t.relay.intercept = async ({ isWrite }) => {
      if (!isWrite) return;
      t.relay.intercept = undefined;
      await restate();
    };
    await amendInventory(client, app, new Map());
    expect((await readApplySetParent(client, app)).history[0].state).toBe('succeeded');
  });

  test('do not get the result of a wait once another run has begun', async (context) => {
    const { app, client, scope, restate } = await waitingRun(context);
    const parent = await readApplySetParent(client, app);
    await new ApplySetWriter(app, parent, parent.key).begin(client, scope);
    expect(await restate()).toBe('waiting');
  });

  test('of a newer format get neither a fleet membership nor a sync control', async (context) => {
    const { t, app, client } = await waitingRun(context);
    await recordFleetMembership(client, app, []);
    for (const value of [null, 'now']) await writeSyncControl(client, app, 'paused', value);
    await t.kubectl('annotate secrets --all --overwrite trueup.dev/format=2');
    const before = await t.list('Secret');
    await expect(recordFleetMembership(client, app, [{ name: 'a' }])).rejects.toThrow('newer');
    await expect(writeSyncControl(client, app, 'paused', null)).rejects.toThrow('newer');
    expect(await t.list('Secret')).toEqual(before);
  });

  test('take one request for each chunk, and replace the chunks of a killed run', async (context) => {
    const t = await fixture(context);
    const chunks = appChunks(t.cluster.client, appNamed('app', t.ns));
    const write = (texts, live) =>
      chunks.write(
        'trueup.app.x',
        texts.map((text) => Buffer.from(text)),
        live,
      );
    await write(['left']);
    await write(['a', 'b']);
    const { bytes, secrets } = await chunks.read('trueup.app.x', 2);
    expect(String(bytes)).toBe('ab');
    t.relay.reset();
    await write(['c', 'd'], secrets);
    expect(t.relay.requests).toHaveLength(2);
    expect(await chunks.read('trueup.app.x', 3)).toBeUndefined();
  });
});

test.concurrent.for(['write', 'patch', 'delete'])(
  "a rejected %s of trueup's own Secret hides its stored data",
  async (verb, context) => {
    const { t, write } = await storeFixture(context);
    const live = await write('the-stored-value');
    t.relay.intercept = ({ method }, { status }) =>
      method !== 'GET' && status(400, { message: `denied the request: ${btoa('the-stored-value')}` });
    const store = new SecretStore(t.cluster.client, TYPE);
    const content = { namespace: t.ns, name: 'record', annotations: { a: 'b' } };
    const error = await store[verb](verb === 'delete' ? live : content, live).catch((thrown) => thrown);
    expect(error.message).toContain('denied the request');
    expect(error.message).not.toContain(btoa('the-stored-value'));
  },
);
