import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import {
  apply,
  connect,
  deleteApp,
  formatPlan,
  listApps,
  load,
  plan,
  planDelete,
  PlanError,
  planRollback,
  RunError,
  savePlan,
  status,
  TrueupError,
} from '../../src/index.ts';
import { abortMove, moveState, restoreState, saveState } from '../../src/state.ts';
import { fixture, ok } from '../support/fixture.js';
import { hook } from '../support/hooks.js';
import { codesOf, collect, failureOf } from '../support/library.js';
import { configMap, deployment, job, secret } from '../support/objects.js';
import { PAUSE, refersTo, stateFixture } from '../support/state.js';

/** Plans ConfigMaps, given as the value of each. */
const plannerIn = (t) => (values, options) =>
  plan(t.cluster, {
    app: 'app',
    namespace: t.ns,
    objects: Object.entries(values).map(([name, v]) => configMap(name, { v })),
    ...options,
  });
const valuesIn = async (t) =>
  Object.fromEntries(
    (await t.list('ConfigMap')).flatMap(({ metadata, data }) => (data.v ? [[metadata.name, data.v]] : [])),
  );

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

describe.concurrent('a run', () => {
  test('is carried out by await, once, and its events can still be read by the caller of an async function', async (context) => {
    const t = await fixture(context);
    const planFor = plannerIn(t);
    const run = apply(await planFor({ a: '1' }));
    expect(await run).toEqual({
      state: 'succeeded',
      counts: expect.objectContaining({ create: 1 }),
      outcomes: [expect.anything()],
      problems: [],
    });
    expect([await run, await valuesIn(t)]).toEqual([await run, { a: '1' }]);

    const deploy = async () => apply(await planFor({ a: '2' }));
    expect((await collect(await deploy())).map(({ type }) => type)).toEqual(['outcome', 'finished']);
    const read = apply(await planFor({ a: '3' }));
    await collect(read);
    expect((await read).counts.update).toBe(1);
    expect((await deleteApp(t.cluster, { app: 'app', namespace: t.ns })).counts.delete).toBe(1);
  });

  test('that is discarded, asked for a dry run or given a copy of a plan fails, and writes nothing', async (context) => {
    const t = await fixture(context);
    const planned = await plannerIn(t)({ a: '1' });
    const discarded = apply(planned);
    await discarded.return();
    const runs = [
      discarded,
      apply(planned, { dryRun: true }),
      apply(planned, { timeout: '5m' }),
      formatPlan(planned, 'markdown'),
      plan(Promise.resolve(), { app: 'app', objects: [] }),
      apply(JSON.parse(JSON.stringify(planned))),
      apply(Promise.resolve(planned)),
      apply(undefined),
    ];
    expect(await Promise.all(runs.map(codesOf))).toEqual([
      ['Unfinished'],
      ...Array(4).fill(['InvalidArgument']),
      ['NotAPlan'],
      ['NotAPlan'],
      ['NotAPlan'],
    ]);
    expect(t.relay.writes()).toEqual([]);
  });

  test('that a hook fails is rolled back, and its error has the result', async (context) => {
    const t = await fixture(context);
    const planFor = plannerIn(t);
    await apply(await planFor({ a: '1' }));
    const objects = [
      configMap('a', { v: '2' }),
      job('smoke', { simulate: 'fail', backoffLimit: 0 }, hook('post-apply')),
    ];
    const run = apply(await planFor({}, { objects }), { rollbackOnFailure: true });
    const types = [];
    await failureOf(
      (async () => {
        for await (const { type } of run) types.push(type);
      })(),
    );
    const error = await failureOf(run);
    expect(types.filter((type) => ['rollingBack', 'finished'].includes(type))).toEqual(['rollingBack', 'finished']);
    expect([error instanceof RunError, error.problems.at(-1).code, await valuesIn(t)]).toEqual([
      true,
      'RolledBack',
      { a: '1' },
    ]);
    expect(error.result).toMatchObject({
      state: 'failed',
      problems: error.problems,
      hooks: [{ event: 'post-upgrade', state: 'failed' }],
      rollback: { state: 'succeeded', counts: { update: 1 } },
    });
  });

  test('outlasts the signal of its plan', async (context) => {
    const t = await fixture(context);
    const planning = new AbortController();
    const planned = await plannerIn(t)({ a: '1' }, { signal: planning.signal });
    planning.abort();
    expect((await apply(planned, { exact: true })).state).toBe('succeeded');
  });
});

describe.concurrent('a reviewed plan', () => {
  test.for(['exact', 'saved'])(
    'that is %s spares a later hot fix, and is refused once its own objects have changed',
    async (how, context) => {
      const t = await fixture(context);
      const planFor = plannerIn(t);
      const review = async (values) => {
        const reviewed = await planFor(values);
        const saved = how === 'saved' && JSON.parse(await savePlan(reviewed));
        return async () => (saved ? apply(await planFor(values, { saved })) : apply(reviewed, { exact: true }));
      };
      await apply(await planFor({ a: '1', b: '1' }));
      const approved = await review({ a: '2', b: '1' });
      await apply(await planFor({ a: '1', b: 'hotfix', c: 'hotfix' }));
      await approved();
      expect(await valuesIn(t)).toEqual({ a: '2', b: 'hotfix', c: 'hotfix' });

      // An edit by hand leaves the app's parent as it was, so only a new look at every object finds it in time.
      const overtaken = await review({ a: '3', b: '3' });
      await t.client.patch(await t.resourceOf('ConfigMap'), { namespace: t.ns, name: 'b' }, { data: { v: 'edited' } });
      t.relay.reset();
      for (const again of [approved, overtaken]) expect((await failureOf(again())).code).toBe('StalePlan');
      expect(t.relay.writes()).toEqual([]);
    },
  );

  test("is shown as the command shows it, passes to and from the command, and has no Secret's value", async (context) => {
    const t = await fixture(context);
    const source = (v) => t.write({ 'app.yaml': [configMap('a', { v }), secret('s', { password: `planted-${v}` })] });
    const planFor = (options) => plannerIn(t)({}, { objects: load(join(t.folder, 'app.yaml')), ...options });
    source('1');
    t.write({ 'plan.json': await savePlan(await planFor()) });
    ok(await t.apply('app.yaml', '--plan plan.json'));

    source('2');
    const planned = await planFor();
    const documents = [
      await formatPlan(planned),
      await formatPlan(planned, { format: 'markdown' }),
      await savePlan(planned),
    ];
    const printed = await Promise.all([t.diff('app.yaml', '--out plan.json'), t.diff('app.yaml', '-o markdown')]);
    expect(documents.slice(0, 2)).toEqual(printed.map(({ stdout }) => stdout));
    expect(documents.join()).not.toMatch(/planted|cGxhbnRl/);
    const saved = readFileSync(join(t.folder, 'plan.json'), 'utf8');
    const asSaved = [saved, `\uFEFF${saved.replaceAll('\n', '\r\n')}`, Buffer.from(saved)];
    for (const one of asSaved)
      expect((await planFor({ saved: one, namespace: undefined })).changes).toEqual(planned.changes);
    const wrong = [
      null,
      '',
      'plan.json',
      JSON.stringify(planned),
      { ...JSON.parse(saved), apiVersion: 'trueup.dev/v9' },
    ];
    expect((await Promise.all(wrong.map((one) => codesOf(planFor({ saved: one }))))).flat()).toEqual([
      ...Array(4).fill('NotASavedPlan'),
      'NewerFormat',
    ]);
    expect(await codesOf(planFor({ saved, app: 'other' }))).toEqual(['WrongPlan']);
    await apply(await planFor({ saved }));

    source('3');
    const refused = await failureOf(planFor({ saved }));
    expect(await formatPlan(refused.plan, { format: 'markdown' })).toMatch(
      /^### trueup: the plan was refused[^]*source has changed/,
    );
    const app = { app: 'app', namespace: t.ns };
    const unsavable = [refused.plan, await planRollback(t.cluster, app), await planDelete(t.cluster, app)];
    expect(await Promise.all(unsavable.map(async (one) => (await failureOf(savePlan(one))).code))).toEqual([
      'StalePlan',
      'InvalidArgument',
      'InvalidArgument',
    ]);
  });

  test('for a run that waits prunes what it showed, also through the command', async (context) => {
    const t = await fixture(context);
    const using = (name) => [
      configMap(name),
      deployment('web', { container: { envFrom: [{ configMapRef: { name } }] } }),
    ];
    const planFor = (name) => plannerIn(t)({}, { objects: using(name), wait: true });
    await apply(await planFor('old'));
    t.write({ 'plan.json': await savePlan(await planFor('new')) });
    expect(ok(await t.apply(using('new'), '--plan plan.json'))).toContain('1 pruned');
  });
});

test('a kubeconfig from memory stands alone, and is never quoted', async (context) => {
  const t = await fixture(context);
  const { clusters, users, ...rest } = t.config;
  const text = JSON.stringify(t.config);
  for (const kubeconfigText of [text, [JSON.stringify(rest), JSON.stringify({ clusters, users })]])
    expect(await listApps(await connect({ kubeconfigText, env: {} }), { namespace: t.ns })).toEqual([]);
  const wrong = [
    { kubeConfigText: text },
    { kubeconfigText: '' },
    { kubeconfigText: [] },
    { kubeconfigText: t.config },
    { kubeconfig: text },
    { kubeconfig: t.config },
    { kubeconfig: t.env.KUBECONFIG, kubeconfigText: text },
    { kubeconfigText: 'kind: Config' },
    { kubeconfigText: t.env.KUBECONFIG },
    { kubeconfigText: text.slice(0, -1) },
  ];
  const errors = await Promise.all(wrong.map((options) => failureOf(connect({ ...options, env: t.env }))));
  expect(errors.map(({ code }) => code)).toEqual([
    ...Array(7).fill('InvalidArgument'),
    'NoCluster',
    'InvalidKubeconfig',
    'InvalidSyntax',
  ]);
  expect(JSON.stringify(errors)).not.toContain(users[0].user.token);
});

test('state is saved, restored, moved and moved back', async (context) => {
  const s = await stateFixture(context);
  const { t } = s;
  await s.widget('a', { id: 1, ...refersTo('login') });
  const file = { name: 'cp', file: join(t.folder, 'cp.gz') };
  const saving = { ...file, namespace: t.ns, kinds: [s.kind], plaintext: true };
  expect(await codesOf(saveState(t.cluster, saving))).toEqual(['IncompleteCheckpoint', 'MissingReference']);
  await s.put(secret('login', { password: 'planted' }));
  expect(await saveState(t.cluster, saving)).toMatchObject({ objects: 2, complete: true, warnings: [] });
  expect(await codesOf(saveState(t.cluster, { ...saving, plaintext: false }))).toEqual(['RecipientRequired']);

  const restoring = { ...file, namespace: `${t.ns}-copy` };
  t.relay.reset();
  expect((await failureOf(restoreState(t.cluster, { ...restoring, dryrun: true }))).problems[0].hint).toBe(
    'did you mean dryRun?',
  );
  const planned = await restoreState(t.cluster, { ...restoring, dryRun: true });
  expect([planned.changes.map(({ object }) => object.kind), t.relay.writes()]).toEqual([
    expect.arrayContaining(['Secret', 'Widget']),
    [],
  ]);
  expect((await restoreState(t.cluster, restoring)).counts).toEqual(planned.counts);
  expect((await t.get(s.kind, 'a', restoring.namespace)).status.id).toBe(1);

  s.policy({ pause: { ...PAUSE, acknowledged: 'true' } });
  const phases = [];
  const route = { name: 'cp', namespace: t.ns, to: t.cluster, toNamespace: s.other, storeNamespace: s.store };
  const pausedIn = async (namespace) => (await t.get(s.kind, 'a', namespace))?.metadata.annotations?.[PAUSE.annotation];
  await moveState(t.cluster, {
    ...route,
    policy: join(t.folder, 'policy.yaml'),
    onProgress: ({ phase }) => phase && phases.push(phase),
  });
  expect([phases, await pausedIn(t.ns), (await t.get(s.kind, 'a', s.other)).status.id]).toEqual([
    ['pausing', 'restoring', 'resuming', 'moved'],
    'true',
    1,
  ]);
  await abortMove(t.cluster, route);
  expect([await pausedIn(t.ns), await t.get(s.kind, 'a', s.other)]).toEqual([undefined, undefined]);
});
