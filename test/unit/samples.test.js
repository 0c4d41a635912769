// Stored formats that no test of their own feature opens.

import { expect, test } from 'vitest';
import { definitionFromObject } from '../../src/compose/metacontroller/definition.ts';
import { CONTROLLER_REVISIONS } from '../../src/compose/metacontroller/api.ts';
import { claimRevisions } from '../../src/compose/reconcile/revisions.ts';
import { readLastApplied } from '../../src/engine/resource/children/last-applied.ts';
import { openSettings } from '../../src/sandbox/control-plane.ts';
import { sampleJson, sampleText, unopenedSamples } from '../support/samples.js';

test('a sample counts as opened only by a test that asked for it and passed', () => {
  const ran = (state, ...samples) => ({ result: () => ({ state }), meta: () => ({ samples }) });
  const tests = [ran('passed', 'plan-v1.json'), ran('skipped', 'move-v1.json'), ran('failed', 'hub-v1.json')];
  expect(unopenedSamples(tests)).toEqual(unopenedSamples([]).filter((name) => name !== 'plan-v1.json'));
  expect(unopenedSamples([])).toContain('plan-v1.json');
});

test("a sandbox's settings are read, and newer ones refused", (context) => {
  expect(openSettings(sampleText(context, 'sandbox-v1.json'), 'dev')).toMatchObject({
    ports: { api: 40_003 },
    isIdle: true,
  });
  expect(() => openSettings('{"format": 2}', 'dev')).toThrow('newer than this trueup reads');
});

test("a controller, its revision and a child's record are read", async (context) => {
  const { controller, revision, child } = sampleJson(context, 'controller-v1alpha1.json');
  const definition = definitionFromObject(controller);
  const owner = { metadata: { name: 'p', namespace: 'shop', uid: 'parent' }, spec: { colour: 'pink' } };
  const informer = { resource: CONTROLLER_REVISIONS, byIndex: (_, value) => (value === 'parent' ? [revision] : []) };
  const resource = { group: 'example.com', plural: 'widgets' };
  const [, older] = await claimRevisions({ context: { definition }, parent: owner, rule: { resource } }, informer, {});
  expect([older.parent.spec, [...older.children], readLastApplied(child).data]).toEqual([
    { colour: 'teal' },
    ['ConfigMap/shop/a'],
    { colour: 'teal' },
  ]);
});
