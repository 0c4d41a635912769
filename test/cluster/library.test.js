import { describe, expect, test } from 'vitest';
import { apply, deleteApp, listApps, load, plan, PlanError, status, TrueupError } from '../../src/index.ts';
import { fixture } from '../support/fixture.js';
import { configMap, deployment } from '../support/objects.js';

async function collect(stream) {
  const events = [];
  for await (const event of stream) events.push(event);
  return events;
}

describe.concurrent('the library', () => {
  test('loads, plans, applies, reports and deletes', async (context) => {
    const t = await fixture(context);
    const app = { app: 'app', namespace: t.ns };
    t.write({ 'app/web.yaml': deployment('web') });
    const planned = await plan(t.cluster, { ...app, objects: load(`${t.folder}/app`) });
    const web = { group: 'apps', kind: 'Deployment', namespace: t.ns, name: 'web' };
    expect(planned).toMatchObject({
      hasChanges: true,
      counts: { create: 1 },
      changes: [{ action: 'create', object: web }],
    });
    const events = await collect(apply(planned, { wait: true }));
    expect([events[0], events.at(-1).result.state]).toEqual([
      { type: 'outcome', object: web, action: 'create', state: 'done' },
      'succeeded',
    ]);
    expect(await status(t.cluster, app)).toMatchObject({ ready: true, drifted: false });
    expect((await collect(apply(planned))).map(({ type }) => type)).toEqual(['replanned', 'finished']);
    expect((await collect(deleteApp(t.cluster, app))).at(-1).result.counts.delete).toBe(1);
    expect(await listApps(t.cluster, app)).toEqual([]);
  });

  test("takes other libraries' instances, and applies what was planned whatever happens to them later", async (context) => {
    const t = await fixture(context);
    class Official {
      static attributeTypeMap = [{ name: '_data', baseName: 'data' }];
      apiVersion = 'v1';
      kind = 'ConfigMap';
      metadata = { name: 'official', creationTimestamp: new Date(), labels: undefined };
      _data = { colour: 'teal' };
    }
    class Model {
      toJSON = () => configMap('model');
    }
    class ApiObject {
      toJson = () => configMap('construct');
    }
    const plain = configMap('plain');
    const planned = await plan(t.cluster, {
      app: 'app',
      namespace: t.ns,
      objects: new Set([new Official(), new Model(), new ApiObject(), plain]),
    });
    plain.data.colour = 'changed';
    await collect(apply(planned));
    for (const name of ['official', 'model', 'construct', 'plain'])
      expect((await t.get('ConfigMap', name)).data).toEqual({ colour: 'teal' });
  });

  test('rejects with every problem, and the refused plan cannot be applied', async (context) => {
    const t = await fixture(context);
    const circular = configMap('circular');
    circular.self = circular;
    const objects = [configMap('fine'), { kind: 'ConfigMap' }, configMap('code', { a: () => 1 }), circular, null];
    const error = await plan(t.cluster, { app: 'app', namespace: t.ns, objects }).catch((thrown) => thrown);
    expect([error instanceof PlanError, error instanceof TrueupError]).toEqual([true, true]);
    expect(error.message).toMatch(
      /circular: .*contains itself\nConfigMap code: data\.a is a function[^]*objects\[1\]: apiVersion is missing[^]*objects\[4\]: expected a Kubernetes object/,
    );
    await expect(collect(apply(error.plan))).rejects.toThrow(PlanError);
    expect(t.relay.writes()).toEqual([]);
  });

  test.for(['abort', 'break'])('stops on %s, and frees the Lease', async (how, context) => {
    const t = await fixture(context);
    const objects = [...Array(200).keys()].map((n) => configMap(`c${n}`));
    const planned = await plan(t.cluster, { app: 'app', namespace: t.ns, objects, concurrency: 2 });
    const controller = new AbortController();
    const reading = (async () => {
      for await (const _ of apply(planned, { signal: controller.signal })) {
        if (how === 'break') return 'left';
        controller.abort('enough');
      }
      return 'finished';
    })();
    expect(await reading.catch((reason) => reason)).toBe(how === 'break' ? 'left' : 'enough');
    expect([await t.list('Lease'), (await t.list('ConfigMap')).length < 200]).toEqual([[], true]);
  });

  test('asks again if a new plan deletes more than the approved one', async (context) => {
    const t = await fixture(context);
    const planFor = (...names) =>
      plan(t.cluster, { app: 'app', namespace: t.ns, objects: names.map((name) => configMap(name)) });
    const stale = await planFor('a');
    await collect(apply(await planFor('b')));
    await expect(collect(apply(stale, { approve: ({ counts }) => counts.delete === 0 }))).rejects.toThrow(
      'not approved',
    );
    expect([await t.get('ConfigMap', 'a'), (await t.get('ConfigMap', 'b')).metadata.name]).toEqual([undefined, 'b']);
  });
});
