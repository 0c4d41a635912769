import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { openPlan } from '../../src/app/saved-plan.ts';
import { history, planRollback } from '../../src/index.ts';
import { decoded, fixture, ok } from '../support/fixture.js';
import { expireLease, killAtWrite } from '../support/kill.js';
import { claim, configMap, deployment, secret } from '../support/objects.js';
import { sampleJson } from '../support/samples.js';

const version = (v) => [
  configMap('settings', { v }),
  secret('login', { token: `CANARY-${v}` }),
  configMap('steady'),
  configMap(`only-${v}`),
];
const on = (t, command) => t.trueup(`${command} -a app -n ${t.ns}`);
const revisions = async (t) =>
  JSON.parse(ok(await on(t, 'history -o json'))).revisions.map(({ number, state }) => `${number} ${state}`);
const stored = async (t) =>
  (await t.list('Secret'))
    .map(({ metadata }) => metadata.name.replace('trueup.app.', ''))
    .filter((name) => name.startsWith('revision'));

describe.concurrent('a saved plan', () => {
  const saved = async (context, ...flags) => {
    const t = await fixture(context);
    ok(await t.apply(version('1')));
    expect((await t.diff(version('2'), '--out plan.json', ...flags)).code).toBe(1);
    return t;
  };

  test('holds no Secret, and does exactly what it says, once', async (context) => {
    const t = await saved(context, '--no-prune');
    expect(readFileSync(join(t.folder, 'plan.json'), 'utf8')).not.toMatch(new RegExp(`CANARY|${btoa('CANARY')}`));
    await t.kubectl('patch configmap steady -p', '{"data":{"colour":"plum"}}');
    const result = await t.apply(version('2'), '--plan plan.json --wait');
    expect([ok(result), result.stderr]).toEqual([
      expect.stringContaining('1 created, 2 updated, 1 kept'),
      expect.stringContaining('steady: has drifted since the plan was saved'),
    ]);
    expect((await t.plan(version('2'))).actions).toEqual(['update ConfigMap/steady', 'delete ConfigMap/only-1']);
    expect(await t.refused(version('2'), '--plan plan.json')).toContain('has changed since the plan was saved');
  });

  test.for([
    [
      "a Secret's value in the source",
      () => {},
      version('2').with(1, secret('login', { token: 'other' })),
      'the source has changed',
    ],
    [
      'an object that it updates',
      (t) => t.kubectl('label configmap settings a=b'),
      version('2'),
      'settings: has changed',
    ],
    ['an object that it prunes', (t) => t.kubectl('label configmap only-1 a=b'), version('2'), 'only-1: has changed'],
    ['an object that it creates', (t) => t.kubectl('create configmap only-2'), version('2'), 'only-2: has changed'],
  ])('is refused after a change to %s', async ([, change, source, message], context) => {
    const t = await saved(context);
    await change(t);
    expect(await t.refused(source, '--plan plan.json')).toContain(message);
  });

  test('is refused elsewhere, and in a newer format; one of format 1 opens', async (context) => {
    const t = await saved(context);
    expect(await t.refused(version('2'), '--plan plan.json -n default')).toContain(
      `was saved for the app app in the namespace ${t.ns}`,
    );
    expect(await t.refused(version('2'), '--plan plan.json --no-prune')).toContain('cannot be narrowed');
    t.write({ 'newer.json': { ...sampleJson(context, 'plan-v1.json'), apiVersion: 'trueup.dev/v2' } });
    expect(await t.refused(version('2'), '--plan newer.json')).toContain('newer than this release of trueup can read');
    expect(openPlan(sampleJson(context, 'plan-v1.json'), 'plan.json')).toMatchObject({
      app: 'stored',
      options: { prune: true },
      touches: { 'ConfigMap/default/settings': expect.stringMatching(/^update /) },
    });
  });

  test('works for a first apply, and is not spoilt by a change of status', async (context) => {
    const t = await fixture(context);
    for (const minReadySeconds of [1, 2]) {
      const source = [...version('1'), deployment('web', { minReadySeconds })];
      await t.diff(source, '--out plan.json');
      if (minReadySeconds === 2) await t.kubectl('delete pods --all');
      ok(await t.apply(source, '--plan plan.json --wait'));
    }
  });
});

test('Markdown keeps text from manifests inside its fence', async (context) => {
  const t = await fixture(context);
  ok(await t.apply([configMap('a', { text: 'x\ny\n' })]));
  expect((await t.diff([configMap('a', { text: 'x\n```\n@everyone\n' })], '-o markdown')).stdout).toMatch(
    /^### trueup: Plan: 1 to update\.\n\n` sandbox .* `\n\n````diff\n! update {2}ConfigMap[^]*\n\+ {8}```\n\+ {8}@everyone\n````\n$/,
  );
  expect((await t.diff([configMap('a', { n: 1 })], '-o markdown')).stdout).toMatch(
    /^### trueup: the plan was refused[^]*```text\nerror: /,
  );
});

describe.concurrent('history', () => {
  test('gains a revision for each change of the source, and rollback returns to one through the usual guards', async (context) => {
    const t = await fixture(context);
    await t.converge(version('1'));
    await t.converge([...version('2'), claim('data')]);
    await t.kubectl('delete configmap steady');
    await t.converge([...version('2'), claim('data')]);
    expect(await revisions(t)).toEqual(['1 succeeded', '2 succeeded']);

    const result = await on(t, 'rollback');
    expect([ok(result), result.all.includes('CANARY')]).toEqual([
      expect.stringContaining('1 created, 2 updated, 1 pruned, 1 kept'),
      false,
    ]);
    ok(await t.diff(version('1'), '--verify'));
    expect(ok(await on(t, 'history'))).toMatch(/^3 .*\(rollback to 1\)$/m);
    ok(await on(t, 'rollback 2'));
    expect(decoded(await t.get('Secret', 'login'))).toEqual({ token: 'CANARY-2' });
    expect((await on(t, 'rollback 9')).stderr).toMatch(/there is no revision 9\n.*1, 2, 3, 4/);
    await t.kubectl('delete secret trueup.app.revision-1.1');
    expect((await on(t, 'rollback 1')).stderr).toContain('revision 1 is damaged');
  });

  test('keeps ten revisions, or as many as the app was last told', async (context) => {
    const t = await fixture(context);
    for (let v = 1; v <= 11; v++) ok(await t.apply([configMap('a', { v: `${v}` })]));
    expect([(await revisions(t))[0], (await stored(t)).length]).toEqual(['2 succeeded', 10]);
    await t.converge([configMap('a', { v: '11' })], '--history 2');
    await t.converge(version('x'));
    expect(await stored(t)).toEqual(['revision-11.1', 'revision-12.1']);
    await t.converge(version('y'), '--history 0');
    expect([await revisions(t), await stored(t)]).toEqual([[], []]);
  });

  test('splits a large revision', async (context) => {
    const t = await fixture(context);
    const large = ['a', 'b'].map((name) => configMap(name, { noise: randomBytes(600_000).toString('base64') }));
    ok(await t.apply(large));
    ok(await t.apply([configMap('small')]));
    expect(await stored(t)).toEqual(['revision-1.1', 'revision-1.2', 'revision-2.1']);
    ok(await on(t, 'rollback'));
    ok(await t.diff(large, '--verify'));
  });

  test('after a killed run, rollback returns to the latest revision', async (context) => {
    const t = await fixture(context);
    for (const v of ['1', '2']) ok(await t.apply(version(v)));
    expect(await killAtWrite(t, 5, true, () => t.apply(version('3'), '--concurrency 1'))).toBe(true);
    await expireLease(t);
    ok(await on(t, 'rollback'));
    ok(await t.diff(version('2'), '--verify'));
    expect(await stored(t)).toEqual(['revision-1.1', 'revision-2.1']);
  });

  test('--rollback-on-failure returns to the last good revision, however short the history', async (context) => {
    const t = await fixture(context);
    const bad = (n) => [deployment('web', { simulate: 'crash-loop', minReadySeconds: n }), configMap('new')];
    expect((await t.apply(bad(1), '--rollback-on-failure --history 1')).stderr).toContain('no good revision');
    await t.converge([deployment('web')], '--wait');
    expect((await t.apply(bad(2), '--wait')).code).toBe(2);
    const { code, stderr } = await t.apply(bad(3), '--rollback-on-failure');
    expect([code, stderr]).toEqual([2, expect.stringMatching(/CrashLoopBackOff[^]*rolled back to revision 2/)]);
    expect((await t.plan([deployment('web')], '--verify')).actions).toEqual(['delete ConfigMap/new']);
    expect((await revisions(t)).at(-1)).toBe('5 succeeded');
  });

  test('--rollback-on-failure prunes what the failed run created, and not what it adopted', async (context) => {
    const t = await fixture(context);
    for (const v of ['1', '2']) ok(await t.apply([configMap('a', { v })]));
    await t.kubectl('create configmap older');
    expect(
      (
        await t.apply(
          [configMap('a'), configMap('older'), deployment('web', { simulate: 'crash-loop' })],
          '--rollback-on-failure',
        )
      ).code,
    ).toBe(2);
    expect([
      await t.get('Deployment', 'web'),
      await t.get('ConfigMap', 'older'),
      (await t.get('ConfigMap', 'a')).data,
    ]).toEqual([undefined, expect.anything(), { v: '2' }]);
    expect(ok(await on(t, 'rollback --dry-run'))).toContain('rollback to revision 1');
  });

  test('of format 1 opens', async (context) => {
    const t = await fixture(context);
    await t.kubectl('-n default apply -f -', sampleJson(context, 'history-v1.json'));
    const app = { app: 'stored', namespace: 'default' };
    expect(await history(t.cluster, app)).toMatchObject([
      { number: 1, state: 'succeeded', objects: 1, changed: { create: 1 } },
    ]);
    expect((await planRollback(t.cluster, { ...app, revision: 1 })).changes).toMatchObject([
      { action: 'create', object: { name: 'settings' } },
    ]);
    const [{ release }] = await history(t.cluster, app);
    expect((await planRollback(t.cluster, { ...app, release })).counts.create).toBe(1);
    await expect(planRollback(t.cluster, { ...app, release, revision: 1 })).rejects.toThrow('not both');
  });
});
