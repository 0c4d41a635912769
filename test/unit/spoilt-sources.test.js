import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { describe, expect, test } from 'vitest';
import { parseSetting } from '../../src/cli/settings.ts';
import { load } from '../../src/index.ts';
import { emptyFilesOf } from '../../src/objects/empty-files.ts';
import { inputsOf } from '../../src/objects/renderer-inputs.ts';
import { chartInputs } from '../../src/sources/formats/helm/inputs.ts';
import { FileTracker, loadProjects, readValues, reportImports } from '../../src/sources/index.ts';
import { placeholderIn } from '../../src/sources/placeholders.ts';
import { configMap, secret } from '../support/objects.js';
import { asText, eventually, scratchFolder } from '../support/process.js';

const LFS = `version https://git-lfs.github.com/spec/v1\noid sha256:${'0'.repeat(64)}\nsize 9\n`;
const ENC = 'ENC[AES256_GCM,data:eA==,iv:eA==,tag:eA==,type:bool]';
const VAULT = '$ANSIBLE_VAULT;1.1;AES256\n6162\n';
const PAGE = '<!DOCTYPE html>\n<html><head><title>Sign in</title></head></html>\n';
const SPOILT = [
  ['404: Not Found', /server's error/],
  ['404 page not found\n', /server's error/],
  ['Too Many Requests', /server's error/],
  ['{"message":"Not Found","documentation_url":"x","status":"404"}', /server's error/],
  ['{"errors":[{"code":"DENIED"}]}', /server's error/],
  ['{"kind":"Status","apiVersion":"v1","metadata":{},"status":"Failure","code":403}', /server's error/],
  [PAGE, /web page/],
  ['<?xml version="1.0"?>\n<Error><Code>NoSuchKey</Code></Error>', /web page/],
  [LFS, /Git LFS/],
  ['/annex/objects/SHA256E-s9--00.yaml\n', /git-annex/],
  ['./target.yaml', /symbolic link/],
  ['../absent/target.yml', /symbolic link/],
  ['<<<<<<< HEAD\na: 1\n=======\na: 2\n>>>>>>> topic\n', /merge conflict/],
  [Buffer.alloc(64), /NUL bytes/],
  [`a: 1\n${'\0'.repeat(64)}`, /NUL bytes/],
  [Buffer.from('\0GITCRYPT\0\xff\xfe', 'latin1'), /encrypted by git-crypt/],
  [VAULT, /encrypted by Ansible Vault/],
  [Buffer.from('age-encryption.org/v1\n-> X25519 \xff', 'latin1'), /encrypted by age/],
  ['-----BEGIN AGE ENCRYPTED FILE-----\nYQ==\n', /encrypted by age/],
];
const SOPS = [`on: ${ENC}\nsops:\n  mac: x\n`, `ON=${ENC}\nsops_mac=${ENC}\n`, `{"data": "${ENC}", "sops": {}}`];

const CHART = { 'Chart.yaml': 'apiVersion: v2\nname: c\nversion: 1.0.0\n' };
const kustomization = (text) => ({ 'kustomization.yaml': text });
const INFLATING = {
  ...kustomization('helmCharts: [{name: c, valuesFile: x.yaml}]'),
  'charts/c/Chart.yaml': CHART['Chart.yaml'],
};
const reading = (action) => ({ ...CHART, 'templates/a.yaml': `a: {{ ${action} }}` });
/** Stands for a renderer that takes anything, and makes nothing of it. */
const LENIENT = { ...process.env, TRUEUP_HELM: 'true', TRUEUP_KUSTOMIZE: 'true', TRUEUP_JSONNET: 'false' };
const loading = (path, options) => load(path, { env: LENIENT, ...options });

/** The file that is spoilt, the other files, and the source to load. */
const PLACES = {
  'a folder': ['x.yaml', {}],
  'a named file': ['x.yaml', {}, 'x.yaml'],
  'a Kustomize resource': ['x.yaml', kustomization('resources: [x.yaml]')],
  "a base's resource": ['b/x.yaml', { ...kustomization('Bases: [b]'), 'b/kustomization.yaml': 'resources: [x.yaml]' }],
  'a patch': ['x.yaml', kustomization('patches: [{path: x.yaml}]')],
  'a strategic patch': ['x.yaml', kustomization('patchesStrategicMerge: [x.yaml]')],
  "a generator's file": ['x.yaml', kustomization('secretGenerator: [{name: a, files: [key=x.yaml]}]')],
  "a generator's variables": ['x.yaml', kustomization('configMapGenerator: [{name: a, envs: [x.yaml]}]')],
  "a transformer's patch": [
    'x.yaml',
    {
      ...kustomization('transformers: [t.yaml]'),
      't.yaml': '{apiVersion: builtin, kind: PatchTransformer, path: x.yaml}',
    },
  ],
  'a file above a kustomization': ['x.yaml', { 'k/kustomization.yaml': 'patches: [{path: ../x.yaml}]' }, 'k'],
  "a kustomization's chart": ['charts/c/values.yaml', INFLATING],
  "the values for a kustomization's chart": ['x.yaml', { ...INFLATING, 'charts/c/values.yaml': '' }],
  'a template': ['templates/x.yaml', CHART],
  "a chart's values": ['values.yaml', CHART],
  "a chart's CRD": ['crds/x.yaml', CHART],
  "a subchart's values": ['charts/s/values.yaml', CHART],
  '.Files.Get': ['files/x.yaml', reading('.Files.Get "files/x.yaml" | fromYaml')],
  '.Files.Glob': ['files/a/x.yaml', reading('($.Files.Glob "files/**.{yaml,json}").AsConfig')],
  '.Files and printf': ['env/x.yaml', reading('.Files.Get (printf "env/%s.yaml" .Values.env)')],
  '.Files and a value': ['x.yaml', { ...reading('.Files.Get .Values.file'), 'values.yaml': 'file: x.yaml\n' }],
  'a Jsonnet import': [
    'lib/x.yaml',
    { 'a.jsonnet': "import 'b.libsonnet'", 'b.libsonnet': 'importstr "x.yaml"' },
    'a.jsonnet',
  ],
};

describe.each(Object.entries(PLACES))('%s', (_, [file, others, source = '.']) => {
  test('is refused if something else stands in its place', async (context) => {
    const { folder, write } = scratchFolder(context);
    write({ ...others, [join(file, '../target.yaml')]: configMap('a') });
    const decrypts = !Object.keys(others).some((name) => /Chart\.yaml$|sonnet$/.test(name));
    for (const [content, message] of [...SPOILT, ...(decrypts ? [] : SOPS.map((text) => [text, /by SOPS/]))]) {
      write({ [file]: content });
      const error = await loading(join(folder, source)).catch((thrown) => thrown);
      expect(error.problems?.[0], String(content)).toMatchObject({
        code: 'InvalidSource',
        file: join(folder, file),
        message: expect.stringMatching(message),
      });
    }
  });
});

test('so are standard input, a values file and the project file', async (context) => {
  const { folder, write } = scratchFolder(context);
  const { findProject } = await loadProjects();
  write({ 'target.yaml': '' });
  for (const [content, message] of SPOILT) {
    const file = join(write({ 'trueup.yaml': content }), 'trueup.yaml');
    await expect(readValues(file, {})).rejects.toThrow(message);
    await expect(findProject(folder)).rejects.toThrow(message);
    if (!message.test('symbolic link'))
      await expect(load('-', { stdin: Readable.from([content]) })).rejects.toThrow(message);
  }
  await expect(readValues(join(write({ 'a.env': SOPS[1] }), 'a.env'), {})).rejects.toThrow('encrypted by SOPS');
  await expect(findProject(write({ 'trueup.yaml': SOPS[0] }))).rejects.toThrow('encrypted by SOPS');
});

test.for([
  ["import conf from './conf';", 'conf.json', '{"message":"Not Found"}', /conf.json: holds a server's error/],
  ["import conf from './conf.json';", 'conf.json', `{"on": "${ENC}", "sops": {}}`, /conf.json: is still encrypted/],
  ["import './lib';", 'lib/index.mjs', LFS, /index.mjs: is a pointer/],
  ["const read = () => readFileSync(join(__dirname, 'a.conf'));", 'a.conf', PAGE, /a.conf: holds a web page/],
])('a module is refused for what it reads: %s', async ([code, file, content, message], context) => {
  const folder = scratchFolder(context).write({ 'a.ts': `${code} export default [];`, [file]: content });
  await expect(load(join(folder, 'a.ts'))).rejects.toThrow(message);
});

test.for([
  ['index.html', '<html><title>404 Not Found</title></html>'],
  ['page', PAGE],
  ['404.json', '{"message": "Not Found"}'],
  ['503.http', 'HTTP/1.0 503 Service Unavailable'],
  ['greeting.json', '{"message": "hello", "code": 200}'],
  ['settings.json', '{"error": "log", "retries": 500}'],
  ['pages.yaml', '404: /missing.html\n500: /broken.html\n'],
  ['pages.yaml', '404: Not Found\n500: Oops\n'],
  ['port', '443'],
  ['name.txt', 'neighbour'],
  ['path.txt', '../absent.txt'],
  ['notes.md', 'Title\n=======\n\n    <<<<<<< HEAD\n'],
  ['logo.png', '\x89PNG\0\0\0\0\0\0IHDR'],
  ['a.yaml', Buffer.from('\ufeffa: 1\n', 'utf16le')],
])('%s may hold %j', ([name, content], context) => {
  const folder = scratchFolder(context).write({ neighbour: '' });
  expect(placeholderIn(Buffer.from(content), join(folder, name))).toBeUndefined();
});

describe('a chart', () => {
  const check = (folder) => chartInputs(folder, {}).inputs.render(async () => []);

  test('may hold anything that Helm does not read', async (context) => {
    const folder = scratchFolder(context).write({
      ...reading('.Files.Get "files/a.conf"'),
      'files/a.conf': 'a',
      'files/logo.png': LFS,
      'secrets.yaml': SOPS[0],
      'values.yaml': '',
      '.helmignore': '# Backups\n*.orig\nold/\n',
      'templates/a.yaml.orig': SPOILT.find(([, message]) => message.test('merge conflict'))[0],
      'templates/old/a.yaml': LFS,
      'templates/.gitkeep': '',
      'templates/sops.yaml': `kind: SopsSecret\n${SOPS[0]}`,
    });
    const inputs = inputsOf(await check(folder)).map(({ file, isEmpty }) => [file.slice(folder.length + 1), isEmpty]);
    expect(Object.fromEntries(inputs)).toEqual({
      'Chart.yaml': false,
      'files/': false,
      'files/a.conf': false,
      'templates/': false,
      'templates/a.yaml': false,
      'templates/sops.yaml': false,
      'values.yaml': true,
    });
  });

  test('is refused for a dependency that is spoilt, inside or out, or stale', async (context) => {
    const { folder, write } = scratchFolder(context);
    const pack = (template) => {
      write({ 's/Chart.yaml': CHART['Chart.yaml'], [`s/templates/${'long'.repeat(30)}.yaml`]: template });
      execFileSync('tar', ['-czf', 's.tgz', 's'], { cwd: folder });
      return readFileSync(join(folder, 's.tgz'));
    };
    const withArchive = (archive, version = '1.0.0') =>
      write({
        'c/Chart.yaml': { name: 'c', dependencies: [{ name: 's', version: '^1.0.0' }] },
        'c/Chart.lock': { dependencies: [{ name: 's', version }] },
        'c/charts/s-1.0.0.tgz': archive,
      }) && check(join(folder, 'c'));
    await expect(withArchive(pack('a: 1'))).resolves.toEqual([]);
    await expect(withArchive(LFS)).rejects.toThrow('s-1.0.0.tgz: is a pointer into Git LFS');
    await expect(withArchive(PAGE)).rejects.toThrow('s-1.0.0.tgz: holds a web page');
    await expect(withArchive(pack(LFS))).rejects.toThrow(/s-1.0.0.tgz\/templates\/(long){30}.yaml: is a pointer/);
    await expect(withArchive(pack('a: 1'), '1.1.0')).rejects.toThrow('has s 1.0.0, but Chart.lock asks for 1.1.0');
  });

  test("passes along that a subchart's dependency is missing, which Helm does not notice", async (context) => {
    const subchart = { name: 's', dependencies: [{ name: 'absent' }, { name: 'there' }] };
    const folder = scratchFolder(context).write({
      'charts/s/Chart.yaml': subchart,
      'charts/s/charts/there/Chart.yaml': 'a: 1',
    });
    expect(inputsOf(await check(folder)).filter(({ isEmpty }) => isEmpty)).toMatchObject([
      { file: join(folder, 'charts/s/charts/absent/') },
    ]);
  });

  test('takes no parameter that is still encrypted', async (context) => {
    const { folder, write } = scratchFolder(context);
    write(CHART);
    await expect(loading(folder, { params: { a: [{ on: ENC }] } })).rejects.toThrow(
      'a[0].on is still encrypted by SOPS',
    );
    await expect(loading(write({ 'values.yaml': { key: VAULT } }))).rejects.toThrow(
      'values.yaml: the parameter key is still encrypted by Ansible Vault',
    );
  });
});

test("a renderer's output may hold ciphertext only on purpose", async () => {
  const piped = (object) => load('-', { stdin: Readable.from([asText(object)]) });
  await expect(piped(secret('a', { key: VAULT }))).rejects.toThrow(
    'key of Secret a is still encrypted by Ansible Vault',
  );
  await expect(piped({ ...configMap('a'), binaryData: { logo: btoa(LFS) } })).rejects.toThrow('Git LFS');
  const meant = configMap('a', { key: VAULT }, { annotations: { 'trueup.dev/allow-ciphertext': 'true' } });
  expect(await piped(meant)).toEqual([meant]);
});

test('a manifest may hold what age encrypted, but no value for Ansible to decrypt', async (context) => {
  const { write } = scratchFolder(context);
  expect(await load(write({ 'a.yaml': secret('a', { key: '-----BEGIN AGE ENCRYPTED FILE-----' }) }))).toHaveLength(1);
  const inline = 'kind: Secret\nmetadata: {name: a}\nstringData:\n  key: !vault |\n    $ANSIBLE_VAULT;1.1;AES256\n';
  await expect(load(write({ 'a.yaml': inline }))).rejects.toThrow('a.yaml:4: stringData.key of Secret a is still');
});

describe('a folder', () => {
  test('that is named must hold a manifest, or say that it is meant to have none', async (context) => {
    const folder = scratchFolder(context).write({
      'kept/.gitkeep': '',
      'clone/.git': 'gitdir: x',
      'cut/a.yaml.part': '',
    });
    mkdirSync(join(folder, 'bare/inner'), { recursive: true });
    expect(await load(join(folder, 'kept'))).toEqual([]);
    for (const name of ['bare', 'clone', 'cut'])
      await expect(load(join(folder, name))).rejects.toMatchObject({ problems: [{ code: 'EmptySource' }] });
  });

  test.for([
    { path: 'm/vendor', files: { 'm/a.yaml': configMap('a') } },
    { path: 'm/charts/s', files: { 'm/Chart.yaml': CHART['Chart.yaml'] } },
    { path: 'base', files: { 'm/kustomization.yaml': 'resources: [../base]' } },
  ])('that is a submodule must be checked out: $path', async ({ path, files }, context) => {
    const folder = scratchFolder(context).write({ ...files, '.gitmodules': `[submodule "s"]\n\tpath = ${path}\n` });
    mkdirSync(join(folder, path), { recursive: true });
    await expect(loading(join(folder, 'm'))).rejects.toThrow(`${path}: is a submodule that is not checked out`);
  });

  test('is refused for a link to a folder that was checked out as text', async (context) => {
    const folder = scratchFolder(context).write({
      'm/a.yaml': configMap('a'),
      'm/shared': '../shared',
      'shared/b.yaml': '',
    });
    await expect(load(join(folder, 'm'))).rejects.toThrow('shared: is a symbolic link that was checked out as text');
  });

  test('passes along the files that gave no object', async (context) => {
    const files = {
      'blank.yaml': '\n',
      'list.yaml': { kind: 'List', items: [] },
      'values.yaml': 'a: 1',
      'word.yaml': 'a',
    };
    const folder = scratchFolder(context).write({ 'a.yaml': configMap('a'), ...files });
    expect(emptyFilesOf(await load(folder))).toEqual(
      Object.keys(files).map((name) => ({ file: join(folder, name), isData: name === 'values.yaml' })),
    );
  });
});

describe('a module', () => {
  const object = (value) => `{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'a'}, data: {v: ${value}}}`;

  test('is read afresh by each load, with all that it imports', async (context) => {
    const { folder, write } = scratchFolder(context);
    write({
      'a.mjs': `import b from './b.cjs'; import c from './c.js'; import d from './d.mjs'; export default ${object('b + c + d')};`,
      'e.ts': `import e from './e.json'; export default ${object('e.v')};`,
    });
    for (const v of ['old', 'new']) {
      const exported = `module.exports = '${v}';`;
      write({ 'b.cjs': exported, 'c.js': exported, 'd.mjs': `export default '${v}';`, 'e.json': { v } });
      const objects = await load(['a.mjs', 'e.ts'].map((name) => join(folder, name)));
      expect(objects.map(({ data }) => data.v)).toEqual([v.repeat(3), v]);
    }
  });

  test.for([
    ["import conf from './conf';", 'conf.json'],
    ["export * from './lib';", 'lib/index.mjs'],
    ["import conf from './conf.mjs';", 'conf.mts'],
    ['const conf = require(`./conf`);', 'conf.cjs'],
    ["import conf from '#conf';", 'deep/conf.js'],
    ['await import(`./env/${name}.json`);', 'env/prod.json'],
    ["readFileSync(new URL('./a.conf', import.meta.url));", 'a.conf'],
  ])('is watched with what it reads: %s', ([code, file], context) => {
    const { folder, write } = scratchFolder(context);
    write({ 'a.ts': code, [file]: '1', 'package.json': { imports: { '#conf': './deep/conf.js' } } });
    const tracker = new FileTracker();
    reportImports(join(folder, 'a.ts'), [], tracker);
    expect(tracker.hasChanged()).toBe(false);
    write({ [file]: '22' });
    expect(tracker.hasChanged()).toBe(true);
  });

  test('that loops for ever is stopped by the signal, and so is the wait for standard input', async (context) => {
    const { folder, write } = scratchFolder(context);
    const started = join(folder, 'started');
    write({ 'a.cjs': `require('node:fs').writeFileSync(${JSON.stringify(started)}, ''); for (;;);` });
    const interrupt = new AbortController();
    const loaded = load([join(folder, 'a.cjs'), '-'], { stdin: new PassThrough(), signal: interrupt.signal });
    await eventually(() => existsSync(started));
    interrupt.abort(new Error('interrupted'));
    await expect(loaded).rejects.toThrow('interrupted');
  });

  test('shows no parameter in what it throws', async (context) => {
    const folder = scratchFolder(context).write({
      'a.mjs': `export default ({ params }) => { try { JSON.parse(params.p); } catch (error) { throw new Error(\`\${error.message} \${JSON.stringify(params)} \${btoa(params.p)}\`); } };`,
    });
    const params = { p: 'Tr0ub4dor&3"horse-battery', db: { password: 4711 }, replicas: 3 };
    const { message } = await load(join(folder, 'a.mjs'), { params }).catch((error) => error);
    expect(message).toMatch(/is not valid JSON .*"replicas":3/);
    expect(message.replace(folder, '')).not.toMatch(/Tr0ub|horse|4711|VHIwdWI0/);
  });
});

test.for(['p:hunter2', 'hunter2', 'p:hunter2[=x', 'p:hunter2=a,b=c,d', 'p=hunter2,b=c,d', '=hunter2', 'p hunter2'])(
  '--set %s is refused, and not echoed',
  (written) => {
    const problems = (() => {
      try {
        return parseSetting(written);
      } catch (error) {
        return error.problems;
      }
    })();
    expect(problems).toMatchObject([{ code: 'InvalidArgument' }]);
    expect(JSON.stringify(problems)).not.toContain('hunter2');
  },
);
