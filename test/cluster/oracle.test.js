// kubectl says what a kubeconfig and a piece of YAML mean, and a dry run says whether an object has drifted.

import { delimiter, join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, inject, test } from 'vitest';
import { apply, plan, status } from '../../src/index.ts';
import { loadRestConfig } from '../../src/kube/auth/kubeconfig.ts';
import { parseJson } from '../../src/objects/data/json.ts';
import { parseDocuments } from '../../src/objects/yaml/documents.ts';
import { toYaml } from '../../src/objects/yaml/write.ts';
import { jsonValue, yamlStyles } from '../support/arbitraries.js';
import { editedApp, EDITS } from '../support/edits.js';
import { fixture } from '../support/fixture.js';
import { eventually, run, scratchFolder } from '../support/process.js';
import { seeded } from '../support/random.js';
import { startService } from '../support/service.js';

const kubectl = (args, options) =>
  run(inject('tools').kubectl, args, { ...options, env: { ...inject('sandbox').env, ...options?.env } });

describe('kubeconfig files merge as in kubectl', () => {
  const file = (tag, current, names, user = { token: tag }) => ({
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': current,
    clusters: names.map((name) => ({
      name,
      cluster: {
        server: `https://127.0.0.1/${tag}-${name}`,
        ...(tag === 'b' && { 'tls-server-name': 'b', 'certificate-authority': 'ca.crt' }),
      },
    })),
    users: names.map((name) => ({ name, user })),
    contexts: names.map((name) => ({
      name,
      context: { cluster: name, user: names[0], ...(tag !== 'a' && { namespace: tag }) },
    })),
  });
  const FILES = {
    a: file('a', 'one', ['one', 'shared']),
    'sub/b': file('b', 'two', ['two', 'shared'], { token: 'b', as: 'someone', 'as-groups': ['g'] }),
    'sub/ca.crt': 'authority',
    c: file('c', '', ['three', 'one']),
    '.kube/config': file('home', 'four', ['four']),
    empty: '',
  };

  test.for([
    [['a', 'sub/b']],
    [['sub/b', 'a']],
    [['c', 'a']],
    [['absent', '', 'empty', 'sub/b']],
    [['a', 'sub/b'], { context: 'shared' }],
    [['sub/b', 'a'], { context: 'shared' }],
    [['a'], { kubeconfig: 'sub/b' }],
    [[]],
    [['c']],
    [['a'], { context: 'two' }],
    [['a'], { kubeconfig: 'absent' }],
  ])('%j', async ([names, flags = {}], context) => {
    const folder = scratchFolder(context).write(FILES);
    const env = { HOME: folder, KUBECONFIG: names.map((name) => name && join(folder, name)).join(delimiter) };
    const options = { ...flags, ...(flags.kubeconfig && { kubeconfig: join(folder, flags.kubeconfig) }) };
    const viewed = await kubectl(
      [
        'config',
        'view',
        '--minify',
        '--raw',
        '-o',
        'json',
        ...Object.entries(options).map(([flag, value]) => `--${flag}=${value}`),
      ],
      { env },
    );
    if (viewed.code !== 0)
      return expect(() => loadRestConfig({ ...options, env })).toThrow(
        /no cluster is configured|does not exist|cannot be read/,
      );
    const { clusters, users, contexts } = JSON.parse(viewed.stdout);
    // kubectl shows a path as it was written, and resolves it against its file.
    const cluster = {
      ...clusters[0].cluster,
      ...(clusters[0].cluster['certificate-authority'] && { 'certificate-authority': join(folder, 'sub/ca.crt') }),
    };
    return expect(loadRestConfig({ ...options, env })).toEqual({
      context: contexts[0].name,
      namespace: contexts[0].context.namespace ?? 'default',
      cluster,
      user: users[0].user,
    });
  });
});

describe('YAML means what it means to kubectl', () => {
  const manifest = (body) => `apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: a}\n${body}`;
  const ours = (body) => {
    try {
      return parseDocuments(manifest(body), 'sample.yaml')[0].value.value;
    } catch {
      return 'refused';
    }
  };
  const theirs = async (bodies) => {
    const { code, stdout } = await kubectl(['label', '--local', '-f', '-', 'a=b', '-o', 'json'], {
      input: bodies.map((body) => manifest(body.replace(/\n?$/, '\n'))).join('---\n'),
    });
    return code === 0 ? parseJson(`[${stdout.replaceAll('}\n{', '},{')}]`).map(({ value }) => value) : ['refused'];
  };

  test.concurrent.for([
    'value:\n  args: [\n    "a",\n  ]',
    'value: {\n"b": 1\n}',
    'value:\n  b: "one\n  two\n\nthree"',
    "value: 'it''s\n\n  two'",
    'value: "a\\\n   b\\ c \\\'"',
    'value: "x"#note',
    'value: [a,\n\tb]',
    'value:\tx\t# note',
    'value: |#note\n  x',
    'value: |2+\n    x\n\n   \n',
    'value: >-\n\n  a\n  b\n    c\n\n  d\n # note',
    'value:\n- |1\n  x\n- - a\n  - b\n-\n- k: v\n  l:\n  - m',
    'value: |\n    \n  x',
    'value: [-, -a, "b":1]',
    'value: {a:, b: c:d, "e":f, g}',
    'value:\n  ? a\n  : - b\n  ? c\n  d: e',
    'value:\n  &k a: &v !!str 1\n  b: *v\n  c: {*k : 2}',
    'value: &outer\n  a: 1\n  <<: [{b: 2}]',
    'value:\n  - &a\n    x: 1\n  - *a',
    'value: a\n  b # note\n',
    'value: a\n  - b',
    'value: a\n  b: c',
    'value: a: b',
    'value: - a',
    'value:\n  a: 1\n b: 2',
    'value:\n\ta: 1',
    'value: "a" b',
    'value: [a,,b]',
    'value: {{ x }}',
    'value: %a',
    'value: "\\q"',
    'value: "a\x85b"',
    'value: a\x7fb',
    'value: :a',
    'value: ?a',
    'value: [0b1_1, 0o17, 1e, 0x, +, .e1, 0_8, 1_, 1e400, 07777777777777777777777]',
    'value: x\n...\n',
  ])('%j', async (body) => {
    expect([ours(body)]).toEqual(await theirs([body]));
  });

  test('for random values, as render and other writers spell them', async () => {
    const values = fc.sample(jsonValue, { seed: 1, numRuns: 300 });
    const rendered = values.map((value) => toYaml([{ value }]));
    expect(await theirs(rendered)).toEqual(values);
    const styled = values.flatMap((value) => yamlStyles({ value }));
    expect(styled.map(ours)).toEqual(await theirs(styled));
  });
});

// TRUEUP_SEEDS=50 npx vitest run oracle -t 'fast path'
test('the fast path, status and a sync agree with a dry run about edits of every style', async (context) => {
  const t = await fixture(context);
  const { objects, members, edit } = await editedApp(context, t);
  const options = { app: 'app', namespace: t.ns, objects };
  const nameOf = ({ object }) => `${object.kind}/${object.name}`;
  const changesIn = ({ changes }) => changes.filter(({ action }) => action !== 'unchanged');
  const verified = async () => changesIn(await plan(t.cluster, { ...options, verify: true }));
  const carryOut = async (planned) => {
    for await (const event of apply(planned)) if (event.type === 'finished') expect(event.result.problems).toEqual([]);
  };
  const compareAndRepair = async (round) => {
    const [fast, wanted, seen] = [await plan(t.cluster, options), await verified(), await status(t.cluster, options)];
    expect(changesIn(fast), round).toEqual(wanted);
    const drifted = seen.objects.filter(({ drift }) => drift).map(nameOf);
    expect([drifted.sort(), seen.warnings], round).toEqual([wanted.map(nameOf).sort(), []]);
    await carryOut(fast);
    return drifted;
  };
  await carryOut(await plan(t.cluster, options));

  // Each member is named after one edit, and gets that first.
  const ownEdits = members.map((member) => [member, [member.name]]);
  await edit(ownEdits);
  const expected = members.filter(({ name }) => EDITS[name].isDrift).map(({ kind, name }) => `${kind}/${name}`);
  expect(await compareAndRepair('its own edit')).toEqual(expected.sort());

  for (let seed = 0; seed < Number(process.env.TRUEUP_SEEDS ?? 1); seed++) {
    const { pick, below } = seeded(seed);
    const some = ({ kind }) => {
      const names = members.filter((member) => member.kind === kind).map(({ name }) => name);
      return Array.from({ length: below(4) }, () => pick(names));
    };
    const edits = members.map((member) => [member, some(member)]);
    await edit(edits);
    await compareAndRepair(`seed ${seed}`);
  }

  t.write({ 'app.yaml': objects });
  const sync = await startService(context, t, [`sync -a app -n ${t.ns} -f app.yaml`]);
  await sync.logged('in step');
  await edit(ownEdits.filter(([{ name }]) => !EDITS[name].racesWithSync));
  await eventually(async () => (await verified()).length === 0);
  await sync.stop();
});
