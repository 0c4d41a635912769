import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { joinPatches, mergePatch } from '../../src/objects/merging/merge-patch.ts';
import { formatOf, keyIn } from '../../src/state/checkpoint.ts';
import { compileStateRule } from '../../src/state/policy/rules.ts';
import { readStatePolicy } from '../../src/state/policy/read.ts';
import { checkpointEntryOf, savedContentOf, unsavedPartsOf } from '../../src/state/save/entry.ts';
import { nextCheckpoint } from '../../src/state/save/merge.ts';
import { checkpointFrom, groupIntoSegments, manifestOf } from '../../src/state/storage/encoding.ts';
import { journalSchema } from '../../src/state/storage/schemas.ts';
import { scratchFolder } from '../support/process.js';
import { sampleJson, samplePath } from '../support/samples.js';

const SEEDED = { seed: 9, numRuns: 200 };
const rules = {
  Database: await compileStateRule({ kind: 'Database.example.com' }),
  Secret: await compileStateRule({ kind: 'Secret', isIncidental: true }),
};

function database(name, { id = 1, refs = [], ...metadata } = {}) {
  const resources = refs.map((ref) => ({ resourceRef: { apiVersion: 'v1', kind: 'Secret', name: ref } }));
  return {
    apiVersion: 'example.com/v1',
    kind: 'Database',
    metadata: { name, namespace: 'shop', uid: name, ...metadata },
    ...(id && { status: { id, resources } }),
  };
}
const secret = (name) => ({ apiVersion: 'v1', kind: 'Secret', metadata: { name, namespace: 'shop', uid: name } });

const READER = { namespace: 'shop', rules: { resourceOf: () => ({ namespaced: true }) } };

function captureOf(live) {
  const objects = new Map(
    live.map((object) => {
      const rule = rules[object.kind];
      return [
        keyIn('shop', object),
        { object, rule, entry: checkpointEntryOf(object, rule, READER).entry, isSelected: object.kind === 'Database' },
      ];
    }),
  );
  const missing = [...objects].flatMap(([from, { entry }]) =>
    (entry.references ?? []).filter((to) => !objects.has(to)).map((to) => ({ from, to })),
  );
  return {
    namespace: 'shop',
    namespaceUid: 'shop',
    rules: Object.values(rules),
    objects,
    missing,
    unlisted: new Map(),
    warnings: [],
  };
}

const after = (...states) =>
  states.reduce((last, live) => nextCheckpoint(last, captureOf(live), { name: 'dbs', now: 0 }), undefined);
const contentOf = ({ entries, missing }) =>
  [
    ...[...entries.values()].map(({ object }) => object.metadata.name + (object.status?.id ?? '')).sort(),
    ...missing.map(() => 'incomplete'),
  ].join(' ');

describe('the next checkpoint', () => {
  const first = [database('a', { refs: ['key'] }), database('b', { refs: ['key'] }), secret('key')];
  const moving = { annotations: { 'trueup.dev/moving': 'dbs' } };

  test.each([
    ['takes a new status', [[database('a', { id: 2 }), ...first.slice(1)]], 'a2 b1 key'],
    ['keeps a reference that something still has', [first.slice(1)], 'b1 key'],
    ['drops one that nothing has', [[database('a'), database('b')]], 'a1 b1'],
    ['keeps the last copy of a missing reference', [first.slice(0, 2)], 'a1 b1 key incomplete incomplete'],
    ['is complete again when that returns', [first.slice(0, 2), first], 'a1 b1 key'],
    [
      'keeps the entry of a terminating object',
      [[database('a', { id: 2, deletionTimestamp: 'now' }), database('b')]],
      'a1 b1 key',
    ],
    ['keeps that of one declared afresh', [[database('a', { id: 0, uid: 'new' }), database('b')]], 'a1 b1 key'],
    [
      'keeps one that was moved away',
      [[database('a', { id: 2, ...moving }), database('b')], [database('b')]],
      'a1 b1 key',
    ],
    [
      'but not after an abort',
      [[database('a', moving), database('b')], [database('a'), database('b')], [database('b')]],
      'b1',
    ],
  ])('%s', (_, states, expected) => expect(contentOf(after(first, ...states))).toBe(expected));

  test('is never empty because the source is', () => expect(() => after(first, [])).toThrow('none of the objects'));

  test('is the last one itself if nothing has changed', () => {
    const last = after(first);
    expect(nextCheckpoint(last, captureOf(structuredClone(first)), { name: 'dbs', now: 1 })).toBe(last);
  });
});

describe('what a cluster has assigned', () => {
  const token = {
    ...secret('token'),
    type: 'kubernetes.io/service-account-token',
    data: { token: 'b2xk', 'ca.crt': 'b2xk', namespace: 'b2xk', extra: 'a2VwdA==' },
  };
  const annotated = (apiVersion, kind, annotations, rest) => ({
    apiVersion,
    kind,
    metadata: { name: 'x', annotations },
    ...rest,
  });
  const binding = { 'pv.kubernetes.io/bound-by-controller': 'yes', 'volume.kubernetes.io/storage-provisioner': 'old' };

  test.for([
    [token, 'b2xk'],
    [annotated('v1', 'PersistentVolumeClaim', binding, { spec: { volumeName: 'old' } }), 'old'],
    [annotated('apps/v1', 'Deployment', { 'deployment.kubernetes.io/revision': '77' }), '77'],
    [annotated('apps/v1', 'DaemonSet', { 'deprecated.daemonset.template.generation': '77' }), '77'],
  ])('is not saved, and outlasts an overwrite: %#', ([live, assigned]) => {
    const saved = savedContentOf(live, rules.Secret);
    expect(JSON.stringify(saved)).not.toContain(assigned);
    const { metadata, ...content } = live;
    const kept = { ...content, metadata: { annotations: metadata.annotations ?? {} } };
    expect(mergePatch(saved, unsavedPartsOf(live))).toMatchObject(kept);
  });

  test('is dropped from a checkpoint that has it', async () => {
    const manifest = { ...manifestOf(after([database('a')])), entries: 1 };
    const { entries } = await checkpointFrom([manifest, { object: token, uid: 'token' }]);
    expect([...entries.values()][0].object.data).toEqual({ extra: 'a2VwdA==' });
  });
});

test('only a checkpoint with a cluster-scoped kind needs the second format', () => {
  const checkpoint = after([database('a')]);
  const kinds = [...checkpoint.kinds, { kind: 'Tenant.example.com', isClusterScoped: true }];
  expect([formatOf(checkpoint), formatOf({ ...checkpoint, kinds })]).toEqual([1, 2]);
});

test('a move of the first format goes on leaving custom resources to their operator', (context) => {
  const recreatedIn = (sample) => journalSchema.parse(sampleJson(context, sample)).kinds.at(-1).recreated;
  expect(['move-v1.json', 'move-v2.json'].map(recreatedIn)).toEqual([['*'], ['Report']]);
});

test('one more entry alters at most two pieces', () =>
  fc.assert(
    fc.property(
      fc.integer({ min: 1, max: 600 }),
      fc.nat(600),
      fc.integer({ min: 100, max: 100_000 }),
      (count, added, size) => {
        const keys = Array.from({ length: count }, (_, index) => `Secret//${index}`);
        const piecesOf = (some) =>
          groupIntoSegments({ entries: new Map(some.map((key) => [key, key])) }, () => size).map(String);
        const [before, now] = [piecesOf(keys), piecesOf([...keys, `Secret//${added}x`])];
        expect(now.join().split(',').length).toBe(count + 1);
        // A piece that is cut for its size, and not at a key, moves the cut after it too.
        if (size < 1000) expect(now.filter((piece) => !before.includes(piece)).length).toBeLessThanOrEqual(2);
      },
    ),
    { ...SEEDED, numRuns: 50 },
  ));

test('joined patches do what they would in turn', () => {
  const key = fc.constantFrom('a', 'b', '__proto__');
  const leaves = fc.dictionary(key, fc.option(fc.nat(3)));
  const patch = fc.dictionary(key, leaves);
  fc.assert(
    fc.property(fc.dictionary(key, fc.dictionary(key, fc.nat(3))), patch, patch, (value, one, other) => {
      const text = (result) =>
        Object.entries(result)
          .flatMap(([name, map]) => [name, ...Object.entries(map).map((entry) => `${name}.${entry.join('=')}`)])
          .sort()
          .join();
      expect(text(mergePatch(value, joinPatches(one, other)))).toBe(text(mergePatch(mergePatch(value, one), other)));
    }),
    SEEDED,
  );
});

test.for([
  ['kinds: []', 'policy.yaml:3: kinds is empty'],
  ['kinds: [{kind: A, paus: {}}]', 'kinds[0].paus is not a known key'],
  ['kinds: [{kind: A, pause: {}}]', 'needs either annotation or field'],
  ['kinds: [{kind: A, pause: {field: spec.off, acknowledged: "status.("}}]', 'is not valid CEL'],
  ['kinds: [{kind: A, status: ["items[*].id"]}]', 'with no list on the way'],
  ['kinds: [{kind: A, preset: velero}]', 'must be trueup or gardener or cluster-api or none'],
  ['kinds: [{kind: A, selector: {matchExpressions: [{key: a, operator: In}]}}]', 'a list of strings as values'],
])('a policy with %s is refused', async ([kinds, message], context) => {
  const folder = scratchFolder(context).write({
    'policy.yaml': `apiVersion: trueup.dev/v1\nkind: StatePolicy\n${kinds}\n`,
  });
  await expect(readStatePolicy(join(folder, 'policy.yaml'))).rejects.toThrow(message);
});

test('reads a policy of the first format', async (context) => {
  const [policy] = await readStatePolicy(samplePath(context, 'state-policy-v1.yaml'));
  const { status, references, pause } = await compileStateRule(policy);
  expect([status, references.length, pause.request()]).toEqual([
    [['id'], ['endpoint']],
    2,
    { spec: { suspend: true } },
  ]);
});
