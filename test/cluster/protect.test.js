import { describe, expect, test } from 'vitest';
import { apply, plan } from '../../src/index.ts';
import { fixture, ok } from '../support/fixture.js';
import { configMap, namespace, secret } from '../support/objects.js';

const RED = { colour: 'red' };
const PROTECT = 'trueup.dev/protect=true';

describe.concurrent('trueup.dev/protect in apply', () => {
  test('stops updates and pruning, shows in status, and counts only where it is allowed', async (context) => {
    const t = await fixture(context);
    ok(await t.apply([configMap('a'), configMap('b'), configMap('c'), secret('s', { a: 'b' })]));
    await t.kubectl('annotate cm/a cm/b secret/s', PROTECT);
    await t.kubectl('patch cm a -p', '{"data":{"colour":"mine"}}');
    const next = [configMap('a', RED), configMap('c', RED), secret('s', { a: 'c' })];
    const { actions } = await t.converge(next, '--allow-data-loss');
    expect(actions).toEqual(['keep ConfigMap/a', 'update ConfigMap/c', 'keep Secret/s', 'keep ConfigMap/b']);
    expect((await t.get('ConfigMap', 'a')).data.colour).toBe('mine');
    expect(ok(await t.status())).toMatch(/ConfigMap \S+\/a .*protected: it is annotated[^]*no drift, 3 protected/);

    expect((await t.plan(next, '--protectable ConfigMap/a,Service')).actions).toEqual([
      'keep ConfigMap/a',
      'update Secret/s',
      'delete ConfigMap/b',
    ]);
    expect(await t.refused(next, '--protectable a/b/c')).toContain('KIND/NAME');

    // Status must go on telling what is declared and what has been written.
    ok(await t.apply([...next, configMap('b')]));
    await t.kubectl('annotate secret/s trueup.dev/protect-');
    const { code, stdout } = await t.status();
    expect([code, stdout.includes('no longer declared')]).toEqual([1, false]);
    expect(stdout).toMatch(/Secret \S+ .*a declared change was not written/);
    await t.converge([...next.slice(0, 2), configMap('b'), secret('s', { a: 'b' })]);
    ok(await t.status());
    ok(await t.delete());
    expect((await t.list('ConfigMap')).map(({ metadata }) => metadata.name)).toEqual(
      expect.arrayContaining(['a', 'b']),
    );
  });

  test('on a Namespace it covers what is in it, even if it comes after the plan', async (context) => {
    const t = await fixture(context);
    ok(await t.apply([configMap('a'), configMap('b')]));
    const next = [configMap('a', RED), configMap('new')];
    const planned = await plan(t.cluster, { app: 'app', namespace: t.ns, objects: next });
    await t.kubectl('annotate ns', t.ns, PROTECT);
    const outcomes = [];
    for await (const event of apply(planned))
      if (event.type === 'outcome') outcomes.push(`${event.action} ${event.object.name}`);
    expect(outcomes.sort()).toEqual(['create new', 'keep a', 'keep b']);

    for (const protectable of [`Namespace/${t.ns}`, 'ConfigMap'])
      expect((await t.plan(next, '--protectable', protectable)).actions).toEqual([
        'keep ConfigMap/a',
        'keep ConfigMap/b',
      ]);
    expect((await t.plan(next, '--protectable Secret,Namespace/other')).actions).toEqual([
      'update ConfigMap/a',
      'delete ConfigMap/b',
    ]);
  });

  test('a Namespace that holds a protected object is not pruned', async (context) => {
    const t = await fixture(context);
    const other = `${t.ns}-other`;
    ok(await t.apply([configMap('a'), namespace(other)]));
    await t.kubectl(
      'create -n',
      other,
      '-f -',
      configMap('theirs', {}, { annotations: { 'trueup.dev/protect': 'true' } }),
    );
    expect((await t.plan([configMap('a')], '--allow-data-loss')).actions).toEqual([`keep Namespace/${other}`]);
  });
});
