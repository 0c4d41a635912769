// Stored formats that no test of their own feature opens.

import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { definitionFromObject } from '../../src/compose/metacontroller/definition.ts';
import { CONTROLLER_REVISIONS } from '../../src/compose/metacontroller/api.ts';
import { claimRevisions } from '../../src/compose/reconcile/revisions.ts';
import { readLastApplied } from '../../src/engine/resource/children/last-applied.ts';
import { openSyncRecord } from '../../src/engine/record/sync-record.ts';
import { openSettings } from '../../src/sandbox/control-plane.ts';
import { appSpecSchema, appStatusSchema } from '../../src/server/api/app-schema.ts';
import { appSetSpecSchema, appSetStatusSchema } from '../../src/server/api/appset-schema.ts';
import { hasFinalizer } from '../../src/server/app/finalizer.ts';
import { statusPatch } from '../../src/server/app/status.ts';
import { verdictOf } from '../../src/server/app/verdict.ts';
import { AppSetMembers } from '../../src/server/appset/members.ts';
import { statusOf } from '../../src/server/appset/status.ts';
import { commitStatusReceivers } from '../../src/server/forge/commit-status.ts';
import { notificationReceivers } from '../../src/server/notify/receivers.ts';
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
  expect(() => openSettings('{"format": 2}', 'dev')).toThrow('newer than this release of trueup can read');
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

test('an App and its sync record are read, and a server that finds them has nothing to write or to say', (context) => {
  const app = sampleJson(context, 'app-v1.json');
  expect([appSpecSchema.parse(app.spec), appStatusSchema.parse(app.status)]).toEqual([app.spec, app.status]);
  expect(hasFinalizer(app)).toBe(true);
  const receivers = [commitStatusReceivers, notificationReceivers].flatMap((of) => of(undefined, app));
  expect(receivers.map(({ id, notice }) => [id, notice])).toEqual([
    ['commit-status', undefined],
    ['webhook/ops', undefined],
  ]);

  // The record is from a moment later: the plan has been approved, and waits for a window.
  const { status, approvedPlan } = openSyncRecord(sampleJson(context, 'sync-v1-server.json'));
  expect([approvedPlan, status.owner]).toMatchObject([
    app.status.pendingPlan.id,
    { uid: app.metadata.uid, hasAccepted: true },
  ]);
  const verdictWith = (waiting) =>
    verdictOf({ app: 'gate', noun: 'commit' }, [
      { target: {}, namespace: 'gate', sync: { status: { ...status, waiting } } },
    ]);
  expect(verdictWith(status.waiting).message).toMatch(/^commit 73e7b612 waits for a window, until/);
  expect(statusPatch(app, verdictWith({ ...status.waiting, reason: 'AwaitingApproval' }), Date.now())).toBeUndefined();
});

test('an AppSet is read with its hold, and knows its App', async (context) => {
  const { appSet, member } = sampleJson(context, 'appset-v1.json');
  const { spec, status } = appSet;
  expect([appSetSpecSchema.parse(spec), appSetStatusSchema.parse(status)]).toEqual([spec, status]);
  expect(statusOf(appSet, { reason: 'PruneHeld', message: status.message }, Date.now())).toEqual(status);
  const membersOf = async (name) =>
    (await AppSetMembers.list({ list: async () => ({ items: [member] }) }, { metadata: { ...appSet.metadata, name } }))
      .size;
  expect([await membersOf('examples'), await membersOf('other')]).toEqual([1, 0]);
});

test('the page of formats names all that the server stores on an App or an AppSet', (context) => {
  const page = readFileSync(new URL('../../docs/reference/formats.md', import.meta.url), 'utf8');
  const records = page.slice(page.indexOf("## A sync's record"), page.indexOf("## A controller's marks"));
  const names = [
    ...[appStatusSchema, appSetStatusSchema].flatMap(({ shape }) => Object.keys(shape)),
    ...sampleJson(context, 'app-v1.json').metadata.finalizers,
    'owner',
    'waiting',
  ];
  expect(names.filter((name) => !records.includes(`\`${name}\``))).toEqual([]);
});
