// Part of hub.test.js, whose control planes it shares. A drain moves every test's copies, so it runs before the others.

import { expect, test } from 'vitest';
import { ok } from '../support/fixture.js';
import { replicas } from '../support/fleet.js';
import { ALL, DIVIDE, policy, propagate, settings, web } from '../support/hub.js';
import { annotated, configMap } from '../support/objects.js';
import { eventually } from '../support/process.js';

export function testDrain(h) {
  test('moves copies once their replacements are ready, names those that stay, and can be undone', async (context) => {
    const t = await h.fixture(context);
    const hub = (command) => h.trueup([`hub ${command} --context hub`]);
    context.onTestFinished(() => hub('uncordon eu-2'));
    const stuck = policy('OverridePolicy', 'stuck', {
      clusters: ['us-1'],
      resources: [{ kind: 'Deployment' }],
      merge: web({ simulate: 'not-ready' }),
    });
    const pinned = configMap('pinned', {}, annotated({ keep: 'true' }));
    await t.apply(
      stuck,
      settings('teal'),
      web({ replicas: 6 }),
      pinned,
      propagate([web()], DIVIDE),
      propagate([pinned], { clusters: ['eu-2'] }, 'pinned'),
    );
    await t.becomes('Deployment', 'web', replicas, [2, 2, 2]);
    await t.codes('pinned-configmap', 'OK');

    const waiting = h.trueup(['hub drain eu-2 --context hub']);
    await t.becomes('Deployment', 'web', replicas, [3, 2, 3]);
    await eventually(() => /it waits for .*us-1: \d\/3/.test(waiting.output()));
    waiting.child.kill('SIGINT');
    await waiting;
    expect(await t.across('ConfigMap', 'settings')).toEqual(ALL);

    await t.kubectl('hub', 'delete op stuck');
    const { code, stdout } = await hub('drain eu-2 -o json');
    expect([code, JSON.parse(stdout)]).toMatchObject([
      1,
      { drained: false, warnings: [{ code: 'CopyLeftBehind', object: { name: 'pinned' } }] },
    ]);
    expect([await t.across('Deployment', 'web', replicas), await t.get('eu-2', 'ConfigMap', 'settings')]).toEqual([
      [3, undefined, 3],
      undefined,
    ]);

    ok(await hub('uncordon eu-2'));
    await t.becomes('Deployment', 'web', replicas, [2, 2, 2]);
    await t.apply(propagate([pinned], {}, 'pinned'));
    await t.codes('pinned-configmap', 'OK', 'OK', 'OK');
    const drained = await hub('drain eu-2');
    expect(ok(drained)).toBe('eu-2 is drained.\n');
    expect(drained.stderr).toContain('pinned: is released, and stays in eu-2');
    await t.kubectl('hub', 'delete deploy/web cm/pinned');
    await t.until('hub', 'ConfigMap', 'settings', ({ metadata }) => !metadata.finalizers);
  });
}
