// `openApp`: projects, fleets, repositories and syncs from a program.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { apply, formatPlan, openApp, plan, savePlan } from '../../src/index.ts';
import { fixture, ok } from '../support/fixture.js';
import { CANARY_FIRST, colour, fleetFixture, statesOf } from '../support/fleet.js';
import { repository } from '../support/git.js';
import { codesOf, collect, failureOf } from '../support/library.js';
import { configMap, deployment } from '../support/objects.js';
import { eventually } from '../support/process.js';

const painted = (value) => configMap('a', { colour: value });

async function opened(context, t, options) {
  const app = await openApp({ env: t.env, ...options });
  context.onTestFinished(() => app.close());
  return app;
}

describe.concurrent('a fleet, from a program', () => {
  async function openFleet(context) {
    const f = await fleetFixture(context);
    return { f, app: await opened(context, f.t, { project: f.t.folder, environment: 'prod' }) };
  }

  test('is planned, shown, saved, rolled out, rolled back and deleted as by the command', async (context) => {
    const { f, app } = await openFleet(context);
    f.declare([painted('red')], { rollout: CANARY_FIRST });
    const first = await app.plan();
    expect([first.counts.create, first.changes.map(({ cluster }) => cluster), f.written()]).toEqual([
      3,
      ['a', 'b', 'c'],
      [],
    ]);
    const events = await collect(apply(first));
    const started = events.filter(({ state }) => state === 'writing' || state === 'ready');
    expect(started.slice(0, 2).map(({ cluster, state }) => `${cluster} ${state}`)).toEqual(['a writing', 'a ready']);
    expect(events.filter(({ type }) => type === 'finished').map(({ result }) => statesOf(result))).toEqual([
      { a: 'ready', b: 'written', c: 'written' },
    ]);

    f.declare([painted('blue')], { rollout: CANARY_FIRST });
    const second = await app.plan();
    expect(await formatPlan(second, { format: 'markdown' })).toBe(
      (await f.run('diff', '-o markdown --out plan.json')).stdout,
    );
    const saved = readFileSync(join(f.t.folder, 'plan.json'), 'utf8');
    expect(await codesOf(plan(f.t.cluster, { app: 'app', objects: [painted('blue')], saved }))).toEqual(['WrongPlan']);
    await apply(await app.plan({ saved, clusters: ['a'] }));
    expect(await app.status()).toMatchObject({
      healthy: false,
      clusters: [{ state: 'ready' }, { state: 'behind' }, { state: 'behind' }],
    });
    f.t.write({ 'rest.json': await savePlan(await app.plan()) });
    ok(await f.run('apply', '--plan rest.json'));

    await apply(await app.planRollback(), { exact: true });
    expect(await f.across('ConfigMap', 'a', colour)).toEqual(['red', 'red', 'red']);
    expect((await app.history()).map(({ revisions }) => revisions.length)).toEqual([3, 3, 3]);
    const removal = await app.planDelete();
    expect(await formatPlan(removal, { detail: 'summary' })).toContain('3 to delete');
    expect(statesOf(await apply(removal, { exact: true }))).toEqual({ a: 'removed', b: 'removed', c: 'removed' });
  });

  test('gets nothing anywhere if one cluster is stale or down, unless that is skipped, and then the run fails', async (context) => {
    const { f, app } = await openFleet(context);
    f.declare([painted('red')], { rollout: CANARY_FIRST });
    await apply(await app.plan());
    f.declare([painted('blue')], { rollout: CANARY_FIRST });
    const reviewed = await app.plan();
    const name = { namespace: f.nsOf('c'), name: 'a' };
    await f.t.client.patch(await f.t.resourceOf('ConfigMap'), name, { data: { colour: 'edited' } });
    f.written();
    const stale = await failureOf(apply(reviewed, { exact: true }));
    expect([stale.problems[0], f.written()]).toEqual([
      expect.objectContaining({ code: 'StalePlan', cluster: 'c' }),
      [],
    ]);

    f.cutOff('b');
    expect(await codesOf(app.plan())).toEqual(['Unreachable', 'FleetIncomplete']);
    const partial = await app.plan({ skipUnreachable: true });
    const error = await failureOf(apply(partial));
    expect([partial.unreachable, error.code, error.result.state]).toEqual([['b'], 'Unreachable', 'failed']);
    expect(await f.across('ConfigMap', 'a', colour)).toEqual(['blue', 'red', 'blue']);
  });

  test('halts at a failing canary, and stops when it is aborted', async (context) => {
    const { f, app } = await openFleet(context);
    f.declare([deployment('web', { simulate: 'not-ready' })], { rollout: CANARY_FIRST });
    const stopping = new AbortController();
    const run = apply(await app.plan(), { signal: stopping.signal });
    let last;
    const reading = async () => {
      for await (last of run) if (last.type === 'waiting') stopping.abort('enough');
    };
    expect([await failureOf(reading()), last.result.state]).toEqual(['enough', 'aborted']);
    const { result, problems } = await failureOf(apply(await app.plan(), { timeout: 200 }));
    expect([statesOf(result), problems.at(-1).code]).toEqual([
      { a: 'failed', b: 'halted', c: 'halted' },
      'RolloutHalted',
    ]);
    expect(await f.across('Deployment', 'web')).toEqual([true, undefined, undefined]);
  });
});

describe.concurrent('an app with a source', () => {
  test('takes parameters and components, and refuses options that it would have to pass over', async (context) => {
    const t = await fixture(context);
    const component = (path) => ({ path, substitute: true });
    t.write({
      'trueup.yaml': {
        apiVersion: 'trueup.dev/v1',
        kind: 'Project',
        name: 'app',
        components: { a: component('a.yaml'), b: component('b.yaml') },
      },
      'a.yaml': configMap('a', { colour: '${colour}' }),
      'b.yaml': configMap('b', { colour: '${colour}' }),
    });
    const app = await opened(context, t, { project: t.folder, namespace: t.ns });
    const colours = () => Promise.all(['a', 'b'].map(async (name) => colour(await t.get('ConfigMap', name))));
    const all = await app.plan({ params: { colour: 'red', color: 'red' }, componentParams: { b: { colour: 'blue' } } });
    await apply(all);
    expect([await colours(), all.warnings.map(({ code }) => code)]).toEqual([['red', 'blue'], ['UnusedParameter']]);
    await apply(await app.plan({ params: { colour: 'teal' }, components: ['a'] }));
    expect(await colours()).toEqual(['teal', 'blue']);

    t.relay.reset();
    const calls = [
      [() => app.plan({ cluster: ['a'] }), /cluster is not a known key/],
      [() => apply(all, { clusters: ['a'] }), /clusters is not a known key/],
      [() => app.plan({ clusters: [] }), /clusters is empty/],
      [() => app.plan({ components: 'a' }), /components must be a list/],
      [() => app.plan({ params: { colour: () => 1 } }), /params.colour is a function/],
      [() => app.plan({ ref: 'main' }), /needs the option git/],
      [() => app.planRollback(1), /options must be a map/],
      [() => openApp({ env: 'prod' }), /`environment`/],
      [() => openApp({ context: '' }), /context is empty/],
    ];
    for (const [call, message] of calls)
      expect(await failureOf(call())).toMatchObject({
        code: 'InvalidArgument',
        message: expect.stringMatching(message),
      });
    app.close();
    expect([await codesOf(app.status()), t.relay.requests]).toEqual([['Closed'], []]);
  });

  test("in a repository is applied at the saved plan's commit, wherever its branch has moved", async (context) => {
    const t = await fixture(context);
    const { folder, commit } = await repository(t);
    const reviewed = await commit({ 'deploy/a.yaml': painted('red') });
    const app = await opened(context, t, {
      app: 'app',
      namespace: t.ns,
      git: { url: folder, ref: 'main', path: 'deploy' },
    });
    const saved = await savePlan(await app.plan());
    await commit({ 'deploy/a.yaml': painted('blue') });
    const planned = await app.plan({ saved });
    await apply(planned, { exact: true });
    const [{ revisions }] = await app.history();
    expect([planned.commit, revisions[0].commit.id, colour(await t.get('ConfigMap', 'a'))]).toEqual([
      reviewed,
      reviewed,
      'red',
    ]);
    expect(await codesOf(app.plan({ saved, ref: 'main' }))).toContain('StalePlan');
  });

  test('is synced, paused, pruned on request and stopped', async (context) => {
    const t = await fixture(context);
    t.write({ 'app/a.yaml': [painted('red'), configMap('b')] });
    const app = await opened(context, t, { app: 'app', namespace: t.ns, paths: [join(t.folder, 'app')] });
    const entries = [];
    const sync = await app.startSync({ maxPrune: 0, log: (entry) => entries.push(entry) });
    context.onTestFinished(() => sync.stop());
    await sync.ready();
    const hasColour = async (value) => colour(await t.get('ConfigMap', 'a')) === value;
    expect([await hasColour('red'), await app.pause({ reason: 'incident' })]).toEqual([true, true]);
    expect((await app.status()).clusters[0].sync).toMatchObject({
      state: 'paused',
      paused: expect.stringContaining('incident'),
    });
    t.write({ 'app/a.yaml': painted('blue') });
    await app.resume();
    const { id } = await eventually(async () => (await app.status()).clusters[0].sync.heldPrune);
    expect(await codesOf(app.allowPrune('another'))).toEqual(['NotFound']);
    await app.allowPrune(id);
    await eventually(async () => (await hasColour('blue')) && !(await t.get('ConfigMap', 'b')));
    await sync.stop();
    expect([entries.at(-1).message, (await app.status()).clusters[0].sync.state]).toEqual(['stopped', 'stopped']);
  });
});
