// Stored formats that no test of their own feature opens.

import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { definitionFromObject } from '../../src/compose/metacontroller/definition.ts';
import { CONTROLLER_REVISIONS } from '../../src/compose/metacontroller/api.ts';
import { claimRevisions } from '../../src/compose/reconcile/revisions.ts';
import { recordedIn } from '../../src/engine/resource/children/last-applied.ts';
import { openSettings } from '../../src/sandbox/control-plane.ts';

const TESTS = join(import.meta.dirname, '..');
const sample = (name) => readFileSync(join(TESTS, 'samples', name), 'utf8');

test('every sample is opened by a test', () => {
  const files = readdirSync(TESTS, { recursive: true }).filter((file) => file.endsWith('.js'));
  const text = files.map((file) => readFileSync(join(TESTS, file), 'utf8')).join();
  expect(readdirSync(join(TESTS, 'samples')).filter((name) => !text.includes(name))).toEqual([]);
});

test("a sandbox's settings are read, and newer ones refused", () => {
  expect(openSettings(sample('sandbox-v1.json'), 'dev')).toMatchObject({ ports: { api: 40_003 }, isIdle: true });
  expect(() => openSettings('{"format": 2}', 'dev')).toThrow('newer than this trueup reads');
});

test("a controller, its revision and a child's record are read", async () => {
  const { controller, revision, child } = JSON.parse(sample('controller-v1alpha1.json'));
  const definition = definitionFromObject(controller);
  const owner = { metadata: { name: 'p', namespace: 'shop', uid: 'parent' }, spec: { colour: 'pink' } };
  const collection = {
    informer: { resource: CONTROLLER_REVISIONS },
    controlledBy: () => [revision],
    orphansIn: () => [],
  };
  const resource = { group: 'example.com', plural: 'widgets' };
  const [, older] = await claimRevisions({ ...definition, family: { owner }, resource, collection, selector: {} });
  expect([older.parent.spec, [...older.children], recordedIn(child).data]).toEqual([
    { colour: 'teal' },
    ['ConfigMap/shop/a'],
    { colour: 'teal' },
  ]);
});
