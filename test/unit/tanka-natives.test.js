import { expect, test } from 'vitest';
import { byName, snakeCase } from '../../src/sources/formats/tanka/names.ts';
import { NATIVES } from '../../src/sources/formats/tanka/natives.ts';

const yamlOf = (value) => ['manifestYamlFromJson', [JSON.stringify(value)]];

// The results are those of the Go libraries that Tanka calls.
test.for([
  ['parseJson', ['{"a": [1, null]}'], { a: [1, null] }],
  ['parseYaml', ['on: yes\nmode: 0644\nb: True\n---\n- 1'], [{ on: 'yes', mode: 420, b: true }, [1]]],
  [
    'manifestJsonFromJson',
    [' {"b":1.0, "a":[ ],"c":["{, "]}', 2],
    '{\n  "b": 1.0,\n  "a": [],\n  "c": [\n    "{, "\n  ]\n}\n',
  ],
  [...yamlOf({}), '{}\n'],
  [
    ...yamlOf({ a: [{ b: { c: [1] }, d: [[], ['x']] }] }),
    'a:\n    - b:\n        c:\n            - 1\n      d:\n        - []\n        - - x\n',
  ],
  [...yamlOf({ a10: 1e6, a2: 0.5, _: null, B: 999_999 }), '_: null\nB: 999999\na2: 0.5\na10: 1e+06\n'],
  [
    ...yamlOf(['on', '', '1:30', 'a: b', "it's", '*', '😀']),
    `- "on"\n- ""\n- "1:30"\n- 'a: b'\n- it's\n- '*'\n- "\\U0001F600"\n`,
  ],
  [...yamlOf({ a: 'x\n\ny', b: ' x\n', c: 'x \ny' }), 'a: |-\n    x\n\n    y\nb: |4\n     x\nc: "x \\ny"\n'],
  ['escapeStringRegex', ['a.b-[c]'], 'a\\.b-\\[c\\]'],
  ['regexMatch', ['(?i)^[[:alpha:]]+\\z', 'Ab'], true],
  ['regexMatch', ['^b', 'ab'], false],
  ['regexSubst', ['(?P<first>a)(x)?', 'ab', '${first}$2$1x$$$9.'], 'a$.b'],
  ['regexSubst', ['a*', 'baac', '-'], '-b-c-'],
  ['sha256', ['foo'], '2c26b46b68ffc68ff99b453c1d30413413422d706483bfa0f98a5e886266e7ae'],
])('%s of %j', async ([name, args, expected]) => {
  expect(await NATIVES[name].call(args)).toEqual(expected);
});

test.for([
  ['parseJson', ['{"password": hunter2}'], /^the text is not valid JSON$/],
  ['parseYaml', [1], /expected a string/],
  ['helmTemplate', ['a', 'chart', {}], /calledFrom/],
])('%s refuses %j', async ([name, args, message]) => {
  await expect(async () => NATIVES[name].call(args, {})).rejects.toThrow(message);
});

test.for([
  ['APIService_v1beta1.metrics.k8s.io', 'api_service_v_1beta1.metrics.k_8s.io'],
  ['EC2NodeClass_s3-10x', 'ec2_node_class_s3_10x'],
  ['ClusterRole_system:web-ui', 'cluster_role_system:web_ui'],
])('%s has the key %s', ([text, expected]) => {
  expect(snakeCase(text)).toBe(expected);
});

test('two objects cannot share a key', async () => {
  const objects = ['a-b', 'a_b'].map((name) => ({ kind: 'Role', metadata: { name } }));
  await expect(byName(objects, '')).rejects.toThrow('two objects are called role_a_b');
});
