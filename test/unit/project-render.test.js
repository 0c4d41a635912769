// What a project does to its components' objects and parameters, with no cluster.

import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadSource, resolveSource } from '../../src/app/source.ts';
import { describeProblem } from '../../src/base/errors.ts';
import { parseSetting } from '../../src/cli/settings.ts';
import { describeDifferences } from '../../src/engine/index.ts';
import { diffObjects } from '../../src/objects/diff.ts';
import { CachedDocument } from '../../src/objects/document-cache.ts';
import { originOf } from '../../src/objects/origin.ts';
import { redacted } from '../../src/objects/redact.ts';
import { override } from '../../src/placement/index.ts';
import { loadComponent } from '../../src/sources/component.ts';
import { envsubst } from '../../src/sources/envsubst.ts';
import { confinedTo } from '../../src/sources/confinement.ts';
import { scratchFolder } from '../support/process.js';

const map = (name, data) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data });

/** Errors and warnings come as lines, with their hints. */
async function render(context, project, files, { environment, set = [], components, lookup, isConfined } = {}) {
  const header = { apiVersion: 'trueup.dev/v1', kind: 'Project', name: 'p' };
  const folder = scratchFolder(context).write({ 'trueup.yaml': JSON.stringify({ ...header, ...project }), ...files });
  const lineOf = (problem) =>
    [describeProblem(problem), problem.hint].filter(Boolean).join('; ').replace(join(folder, '/'), '');
  const warnings = [];
  const env = { variables: {}, onWarning: (warning) => warnings.push(lineOf(warning)) };
  try {
    const settings = set.flatMap((text) => parseSetting(text));
    const source = await resolveSource({ project: folder, environment, settings, components }, 'objects');
    const documentLookup = lookup && Promise.resolve(lookup);
    const access = isConfined ? confinedTo(folder, false) : undefined;
    return {
      objects: await loadSource(env, source, { namespace: 'app', context: { documentLookup, access } }),
      warnings,
    };
  } catch (error) {
    if (!error.problems) throw error;
    return { errors: error.problems.map(lineOf) };
  }
}

describe('substitution', () => {
  // The results are those of `flux envsubst --strict`, 2.8.8. Null is an error.
  const variables = { v: 'Hello.World.txt', e: '', n: '3' };
  const expand = (text) => {
    try {
      return envsubst(text, (name, isRequired) => variables[name] ?? (isRequired ? variables[name].length : ''));
    } catch {
      return null;
    }
  };
  test('expressions give what Flux gives', () => {
    const table = {
      '${v:=d} ${u:=d} ${e:=d} ${e=d} ${e:-d} ${u:+d} ${u:?d} ${u:=}': 'Hello.World.txt d d d d d d ',
      '${v:0:3} ${v:3} ${v: -3} ${v:50}|${v:2:50} ${v:0:${n}}': 'Hel lo.World.txt Hello.World.txt |llo.World.txt Hel',
      '${v/l/L} ${v//l/L} ${v/#He/x} ${v/%txt/x}': 'HeLlo.World.txt HeLLo.WorLd.txt xllo.World.txt Hello.World.x',
      '${v/l/} ${v/./\\/} ${v/l*/x} ${v/l/${n}}': 'Helo.World.txt Hello/World.txt Hello.World.txt He3lo.World.txt',
      '${v/l/a/b} ${v/l/$$} ${v/l/\\\\}': 'Hea/blo.World.txt He$lo.World.txt He\\lo.World.txt',
      '${#v} ${#u} ${v^^} ${v,} ${v,,}': '15 0 HELLO.WORLD.TXT hello.World.txt hello.world.txt',
      '${v#*.} ${v##*.} ${v%.*} ${v%%.*} ${v#[A-H]?}': 'World.txt txt Hello.World Hello llo.World.txt',
      '$v $${v} $$v $$$$ $$${n} \\${n} a\\\\b': '$v ${v} $v $$ $3 \\3 a\\\\b',
      '${u:=a${n}b} ${u:=$v} ${u:=a:b/c} ${u:={a}} ${u:=a$$b}': 'a3b $v a:b/c {a} a$$b',
      ...Object.fromEntries(
        '${u} ${u-d} ${} ${a.b} ${v ${v/l} ${v//} ${v#} ${v:2:-1}'.split(' ').map((bad) => [bad, null]),
      ),
    };
    expect(Object.fromEntries(Object.keys(table).map((text) => [text, expand(text)]))).toEqual(table);
  });

  const components = { a: { path: 'a.yaml', substitute: true } };
  test('a value stays one scalar, and is typed as in Flux unless the field takes only text', async (context) => {
    const params = { n: '3', on: true, q: '"', text: 'x\nkind: Evil # no', list: '[1, 2]', quoted: '"a"', key: 'k' };
    const spec = {
      n: '${n}',
      on: '${on}',
      a: '${text}',
      b: '${list}',
      c: '${q}${n}${q}',
      d: '${u:="4"}',
      e: '${quoted}',
      f: '7',
    };
    const off = { 'kustomize.toolkit.fluxcd.io/substitute': 'disabled' };
    const files = {
      'a.yaml': [
        {
          apiVersion: 'example.com/v1',
          kind: 'Widget',
          metadata: { name: '${n}', labels: { '${key}': '${on}' } },
          spec,
        },
        map('m', { n: '${n}' }),
        ...['labels', 'annotations'].map((name) => ({ ...map('', { a: '${u}' }), metadata: { name, [name]: off } })),
      ],
    };
    const { objects, warnings } = await render(context, { params, components }, files);
    expect(warnings).toEqual([]);
    expect(objects).toMatchObject([
      {
        metadata: { name: '3', labels: { k: 'true' } },
        spec: { n: 3, on: true, a: params.text, b: '[1, 2]', c: '3', d: '4', e: '"a"', f: '7' },
      },
      { data: { n: '3' } },
      { data: { a: '${u}' } },
      { data: { a: '${u}' } },
    ]);
  });

  test('each mistake gets its line', async (context) => {
    const text =
      'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata:\n  a: ${domian}\n  b: ${image}\n  c: ${a.b}\n';
    const { errors } = await render(context, { params: { domain: 'x', image: {} }, components }, { 'a.yaml': text });
    expect(errors).toEqual([
      'a.yaml:5: data.a uses ${domian}, which is not set; did you mean domain?',
      'a.yaml:6: data.b uses ${image}, which is a map; give it one value',
      expect.stringMatching(/^a.yaml:7: data.c has a substitution that cannot be read/),
    ]);
  });
});

describe('rules', () => {
  const files = {
    'a.yaml': [map('a', { v: '${v}' }), { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'own' } }],
    'b.yaml': [map('b', {}), map('c', {})],
    'dev.yaml': 'v: file',
  };
  const set = (key, value, resources) => ({ resources, merge: { data: { [key]: value } } });
  const project = {
    components: {
      a: { path: 'a.yaml', namespace: 'own', substitute: true, params: { v: 'top' } },
      b: { path: 'b.yaml' },
    },
    overrides: [set('by', 'project', [{ kind: 'ConfigMap' }]), set('x', 'y', [{ name: 'nothing' }])],
    ignore: [{ resources: [{ namespace: 'app', kind: 'ConfigMap' }], paths: ['/data/x'], managers: ['an operator'] }],
    environments: {
      dev: {
        components: { a: { namespace: 'other', valuesFiles: ['dev.yaml'] } },
        overrides: [set('by', 'dev', [{ namespace: 'other' }])],
      },
    },
  };

  test("the environment's follow the project's, and see the component's namespace", async (context) => {
    const { objects, warnings } = await render(context, project, files, { environment: 'dev' });
    expect(objects.map(({ metadata, data }) => [metadata.namespace, data])).toEqual([
      ['other', { v: 'file', by: 'dev' }],
      [undefined, undefined],
      [undefined, { by: 'project' }],
      [undefined, { by: 'project' }],
    ]);
    expect(objects[2].metadata.annotations).toMatchObject({
      'trueup.dev/ignore': 'data.x',
      'trueup.dev/ignore-managers': 'an operator',
    });
    expect(warnings).toEqual(['trueup.yaml:1: overrides[1] applies to no object']);
    expect((await render(context, project, files, { components: ['b'] })).warnings).toEqual([]);
  });

  test('a known document is read with all its changes, and is unknown once any of them differs', async (context) => {
    const known = new Set();
    const lookup = (text, key) => ({ id: key + text, isKnown: known.has(key + text) });
    const load = (changed, options) => render(context, { ...project, ...changed }, files, { lookup, ...options });
    const isCached = ({ objects }) => objects.map((object) => object instanceof CachedDocument);
    const fresh = await load();
    for (const object of fresh.objects) known.add(originOf(object).documentId);
    const again = await load();
    // The first document that a rule selects is parsed each time, to tell that the rule is used.
    expect(isCached(again)).toEqual([false, true, false, true]);
    expect(again.objects.flatMap((one) => one.read?.() ?? one)).toEqual([...fresh.objects]);
    expect(again.warnings).toEqual(fresh.warnings);
    expect(isCached(await load({}, { set: ['a:v=1'] }))).toEqual([false, false, false, true]);
    for (const changed of [{ overrides: project.overrides.slice(1) }, { ignore: [] }])
      expect(isCached(await load(changed))).not.toContain(true);
  });

  test.for([
    [{ overrides: [{ jsonPatch: [{ op: 'remove', path: '/spec' }] }] }, /overrides\[0\] fails at jsonPatch\[0\]/],
    [{ overrides: [{}] }, /overrides\[0\] needs exactly one of/],
    [{ ignore: [{}] }, /ignore\[0\] needs paths or managers/],
    [{ ignore: [{ paths: ['metadata.name'] }] }, /ignore\[0\] cannot ignore metadata.name/],
    [{ ignore: [{ managers: ['trueup'] }] }, /cannot ignore the manager trueup/],
  ])('%j is refused', async ([changed, message], context) => {
    expect((await render(context, { ...project, ...changed }, files)).errors[0]).toMatch(message);
  });
});

describe('parameters', () => {
  const plain = { 'a.yaml': [map('a', {})] };

  test('one that nothing can use is reported, and so is one that a module misses', async (context) => {
    const files = {
      ...plain,
      'web.mjs': `export default ({ params }) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'w' }, data: { url: params.host + ':' + params.tag } });`,
    };
    const project = {
      params: { tag: '1' },
      components: { a: { path: 'a.yaml' }, web: { path: 'web.mjs' } },
      environments: { prod: { params: { tga: '2' } } },
    };
    expect((await render(context, project, files, { environment: 'prod', set: ['a:tag=3'] })).warnings).toEqual([
      'web.mjs: reads the parameter host, which is not set, and its objects have the text "undefined"',
      'trueup.yaml:1: the parameter tga (environment prod) is not used by any source that receives it; did you mean tag?',
      expect.stringMatching(/^the parameter tag \(--set\) is not used.*substitute: true/),
    ]);
    expect((await render(context, project, files, { environment: 'prod', components: ['a'] })).warnings).toEqual([]);
  });

  test.for([{ valuesFiles: ['../values.yaml'] }, { paramsSchema: '/schema.json' }])(
    'in a checkout, %j is refused',
    async (keys, context) => {
      const project = { components: { a: { path: 'a.yaml', ...keys } } };
      expect((await render(context, project, plain, { isConfined: true })).errors).toEqual([
        expect.stringContaining('outside'),
      ]);
    },
  );

  const image = { additionalProperties: false, properties: { tag: { type: 'string' }, pull: { enum: ['Never'] } } };
  test.for([
    ['image.tga=x', 'the parameter image.tga (--set) is not in the schema; did you mean tag?'],
    ['a:image.tag=[1]', 'the parameter image.tag (--set) must be of the type "string", but is a list'],
    ['image.pull=x', 'the parameter image.pull (--set) must be one of ["Never"]'],
    ['a:size=11', 'the parameter size (--set) is greater than 10'],
    ['a:szie=1', 'the parameter szie (--set) is not in the schema; did you mean size?'],
    ['imgae.tag=x', 'the parameter imgae (--set) is not in the schema; did you mean image?'],
  ])('a schema reports --set %s', async ([setting, line], context) => {
    const project = {
      paramsSchema: 'schema.json',
      components: { a: { path: 'a.yaml', paramsSchema: { properties: { size: { maximum: 10 } } } } },
    };
    const files = { ...plain, 'schema.json': JSON.stringify({ properties: { image } }) };
    const { errors, warnings } = await render(context, project, files, { set: [setting] });
    expect(errors ?? warnings).toEqual([line]);
  });

  test.for([
    [{ required: ['domain'] }, 'trueup.yaml:1: paramsSchema requires the parameter domain'],
    [{ $ref: 'other.json' }, expect.stringContaining('paramsSchema cannot be used: Unresolved $ref')],
  ])('the schema %j fails', async ([paramsSchema, line], context) => {
    const { errors } = await render(context, { paramsSchema, components: { a: { path: 'a.yaml' } } }, plain);
    expect(errors).toEqual([line]);
  });
});

test('a secret parameter is hidden in any field and spelling, and after an override has moved it', async () => {
  const load = async (token, image) => {
    const container = { name: 'c', image, args: [`--token=${token}`], env: [{ name: 'T', value: btoa(`u:${token}`) }] };
    const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'p' }, spec: { containers: [container] } };
    const layers = [{ name: 'file', params: { token }, decrypted: { token } }];
    return (await loadComponent({ layers }, {}, async () => [pod])).objects[0];
  };
  const [before, after] = [await load('CANARY-one', 'a'), await load('other-CANARY', 'b')];
  const move = { op: 'move', from: '/spec/containers/0/args/0', path: '/spec/hostname' };
  const moved = override(after, { jsonPatch: [move, { op: 'remove', path: '/metadata/annotations' }] });
  const fields = describeDifferences(diffObjects(before, moved), before, moved);
  expect(fields.map(({ path, hidden, after: value }) => [path, hidden ?? value])).toEqual([
    ['spec.containers[name=c].args[0]', true],
    ['spec.containers[name=c].env[name=T].value', true],
    ['spec.containers[name=c].image', 'b'],
    ['spec.hostname', true],
  ]);
  expect(redacted(before).spec.containers).toEqual([
    { name: 'c', image: 'a', args: ['(hidden)'], env: [{ name: 'T', value: '(hidden)' }] },
  ]);
});
