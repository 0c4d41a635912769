import { describe, expect, test } from 'vitest';
import {
  emptiedFileProblems,
  emptiedInputProblems,
  memberFiles,
  recordedInputs,
} from '../../src/engine/plan/source-files.ts';
import { hashFields } from '../../src/engine/resource/server-side/field-hashes.ts';
import { checkProofFormat, hashesOfCopy, isUpToDate, proofOf } from '../../src/hub/propagation/proof.ts';
import { namedField } from '../../src/objects/fields.ts';

const KEY = Buffer.from('key');

describe('the hashes of our fields', () => {
  const item = { '.': {}, 'f:name': {}, 'f:value': {} };
  const fieldsV1 = {
    'f:spec': {
      'f:env': { 'k:{"name":"a"}': item, 'k:{"name":"b"}': item },
      'f:tags': { 'v:"x"': {}, 'v:"y"': {} },
      'f:selector': {},
      'f:emptyDir': {},
      'f:data': {},
      'f:large': {},
      'f:ignored': { 'f:weight': {} },
    },
  };
  const [a, b] = ['a', 'b'].map((name) => ({ name, value: '1' }));
  const spec = { env: [a, b], tags: ['x', 'y'], selector: { k: 1, l: 2 }, emptyDir: {}, large: 2n ** 60n };
  const ours = { fields: JSON.stringify(fieldsV1), ceded: [namedField('spec', 'ignored', 'weight')] };
  const theirs = { manager: 'other', fieldsV1: { 'f:spec': { 'f:data': { 'f:theirs': {} } } } };
  const object = (change) => ({
    apiVersion: 'v1',
    metadata: { managedFields: [theirs] },
    spec: { ...spec, ...change },
  });
  const hashOf = (change, key = KEY) => hashFields(object(change), ours, key).body;

  test.each([
    ['the order of items', { env: [b, a] }],
    ['the order of a set', { tags: ['y', 'x'] }],
    ['a value', { env: [a, { ...b, value: '2' }] }],
    ['its type', { env: [a, { ...b, value: 1 }] }],
    ['a missing field', { env: [a, { name: 'b' }] }],
    ['a missing item', { env: [a] }],
    ['a repeated key', { env: [a, b, { ...a, value: '2' }] }],
    ['an addition to an atomic map', { selector: { k: 1, l: 2, m: 3 } }],
    ['the loss of an empty map', { emptyDir: undefined }],
    ['the last digit of a 64-bit integer', { large: 2n ** 60n + 1n }],
    ['an addition that nobody owns', { data: { stray: 1 } }],
  ])('change with %s', (_, change) => expect(hashOf(change)).not.toBe(hashOf({})));

  test.each([
    ["others' items", { env: [{ name: 'c' }, a, { name: 'd' }, b], tags: ['z', 'x', 'y'] }],
    ["others' fields", { other: 1, env: [a, { ...b, other: 1 }] }],
    ["the order of a map's keys", { selector: { l: 2, k: 1 } }],
    ['a ceded field', { ignored: { weight: 5, other: 1 } }],
    ['what others put in a map that was declared empty', { data: { theirs: 1 } }],
  ])('do not change with %s', (_, change) => expect(hashOf(change)).toBe(hashOf({})));

  test('are keyed', () => expect(hashOf({}, Buffer.from('another'))).not.toBe(hashOf({})));

  test("go into the hub's proof, whose older format never matches and whose newer is refused", () => {
    const metadata = {
      annotations: { 'trueup.dev/digest': 'digest' },
      managedFields: [{ manager: 'trueup', operation: 'Apply', fieldsV1 }],
    };
    const copy = (change) => ({ metadata, hashes: hashesOfCopy({ ...object(change), metadata }, KEY) });
    const proof = proofOf(copy({}), false);
    expect([{}, { env: [b, a] }].map((change) => isUpToDate(copy(change), 'digest', proof))).toEqual([true, false]);
    expect(isUpToDate(copy({}), 'digest', proof.slice(2))).toBe(false);
    for (const known of [undefined, proof, '3_ZDk0aGVsbG8xMj']) checkProofFormat(known);
    expect(() => checkProofFormat('3.anything')).toThrow('has format 3, which is newer');
  });
});

describe('an empty file', () => {
  const desiredIn = (files) => new Map(files.map((file, index) => [`ConfigMap/n/o${index}`, { file }]));
  const empty = (files) => files.map((file) => ({ file, isData: file.includes('values') }));

  // The first file of `before` held the member that is no longer declared.
  test.each([
    ['held it', [['m/a.yaml', 'm/b.yaml'], []], [['m/b.yaml'], ['m/a.yaml']], ['m/a.yaml']],
    ['in another checkout', [['/x/a.yaml', '/x/b.yaml'], []], [['../y/b.yaml'], ['../y/a.yaml']], ['../y/a.yaml']],
    ['beside a file from afar', [['/x/a.yaml', '/tmp/b.yaml'], []], [['/tmp/b.yaml'], ['/y/a.yaml']], ['/y/a.yaml']],
    ['of the same name', [['p/a.yaml', 'q/a.yaml'], []], [['/z/q/a.yaml'], ['/z/p/a.yaml']], ['/z/p/a.yaml']],
    ['alone of that name', [['p/a.yaml', 'q/a.yaml'], []], [['p/b.yaml'], ['p/a.yaml']], ['p/a.yaml']],
    ['above one of that name', [['/x/a.yaml', '/x/q/a.yaml'], []], [['/y/q/a.yaml'], ['/y/a.yaml']], ['/y/a.yaml']],
    ['and now holds settings', [['values.yaml', 'b.yaml'], []], [['b.yaml'], ['values.yaml']], ['values.yaml']],
    ['was always empty', [['a.yaml', 'b.yaml'], ['c.yaml']], [['b.yaml'], ['c.yaml']], []],
    ['and has its name', [['a.yaml', 'b.yaml'], ['q/a.yaml']], [['b.yaml'], ['q/a.yaml']], []],
    ['may have held it', [[undefined], []], [['b.yaml'], ['a.yaml', 'values.yaml']], ['a.yaml']],
  ])('%s', (_, before, [files, emptyFiles], refused) => {
    const parent = { files: memberFiles(desiredIn(before[0]), empty(before[1])) };
    const problems = emptiedFileProblems(['ConfigMap/n/o0'], desiredIn(files), empty(emptyFiles), parent);
    expect(problems.map(({ file }) => file)).toEqual(refused);
  });

  test('is not blamed for a member that an earlier run kept', () => {
    const parent = {
      files: new Map([['Secret/n/a', 'a.yaml']]),
      inventory: new Map([['Secret/n/a', { retired: true }]]),
    };
    expect(emptiedFileProblems(['Secret/n/a'], new Map(), empty(['a.yaml']), parent)).toEqual([]);
  });

  test('names do not change with the checkout, a run of one component or a rollback', () => {
    const recorded = memberFiles(desiredIn(['/x/p/a.yaml', '/x/q/a.yaml', '/x/main.jsonnet (web[0])']), []);
    expect([...recorded.values()]).toEqual(['p/a.yaml', 'q/a.yaml', 'main.jsonnet']);
    for (const files of [['p/a.yaml', 'q/a.yaml'], ['/y/p/a.yaml'], [undefined]])
      expect(memberFiles(desiredIn(files), [], recorded)).toBe(recorded);
  });

  test("is refused as a renderer's input only if it had content", () => {
    const inputs = (root, ...emptied) =>
      ['base/patch.yaml', 'prod/patch.yaml', 'crds/', 'blank.yaml'].map((file) => ({
        file: root + file,
        isEmpty: file === 'blank.yaml' || emptied.includes(file),
      }));
    const recorded = recordedInputs(inputs('/x/'));
    expect([recordedInputs(undefined, recorded), recordedInputs(inputs('/y/').slice(1), recorded, true)]).toEqual([
      recorded,
      recorded,
    ]);
    const refused = emptiedInputProblems(inputs('/y/', 'prod/patch.yaml', 'crds/'), recorded);
    expect(refused.map(({ file }) => file)).toEqual(['/y/prod/patch.yaml', '/y/crds/']);
  });
});
