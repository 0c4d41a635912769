import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { commitFinder } from '../../src/app/commit.ts';
import { connectTarget } from '../../src/app/connect.ts';
import { releaseOf } from '../../src/app/release.ts';
import { renderApp } from '../../src/app/render.ts';
import { resolveApp } from '../../src/app/resolve.ts';
import { openTree } from '../../src/app/tree-source.ts';
import { apply, plan } from '../../src/index.ts';
import { CONFIG_MAPS, SECRETS } from '../../src/kube/resource.ts';
import { emptyFilesOf } from '../../src/objects/empty-files.ts';
import { originOf } from '../../src/objects/origin.ts';
import { inputsOf } from '../../src/objects/renderer-inputs.ts';
import { chartFiles, chartServer, inFolder, packed, sha256 } from '../support/charts.js';
import { fixture, has } from '../support/fixture.js';
import { configMap, secret } from '../support/objects.js';
import { dataOf, renderIn, sharedPool } from '../support/renderers.js';
import { encrypter } from '../support/sops.js';

const shared = sharedPool();
const render = (...args) => renderIn(shared, ...args);
const map = (name, value = 'teal') =>
  `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\ndata:\n  colour: ${value}\n`;
const project = (fields) => ({ apiVersion: 'trueup.dev/v1', kind: 'Project', name: 'other', ...fields });

const stored = (values) => ({
  data: Object.fromEntries(Object.entries(values).map(([key, text]) => [key, btoa(text)])),
});

function link(t, path, target) {
  mkdirSync(dirname(join(t.folder, path)), { recursive: true });
  symlinkSync(target, join(t.folder, path));
}

/** All that the engine can see of a list. */
function seen(objects) {
  const paths = [[], ['metadata', 'name'], ['data', 'colour'], ['data', 'missing']];
  const origins = objects.map(originOf).map(({ file, lineOf }) => [file, ...paths.map(lineOf)]);
  return { objects: [...objects], origins, inputs: inputsOf(objects), emptyFiles: emptyFilesOf(objects) };
}

describe.concurrent("the server's renderers", () => {
  test('give what a rendering in this process gives, with all that is hidden on it', async (context) => {
    const t = await fixture(context);
    const items = [configMap('c'), { ...configMap('d'), large: 'LARGE' }];
    t.write({
      'plain/two.yaml': `# Two maps\n${map('a')}---\n\n${map('b')}`.replaceAll('\n', '\r\n'),
      'plain/list.json': JSON.stringify({ kind: 'List', items }, null, 1).replace('"LARGE"', '9007199254740993'),
      'plain/emptied.yaml': '',
      'fleet/maps.yaml': `${map('everywhere')}---\n${map('changed')}`,
      'fleet/trueup.yaml': project({
        components: { maps: { path: 'maps.yaml' } },
        environments: {
          pinned: { server: 'https://elsewhere.example' },
          prod: {
            clusters: { east: { namespace: 'east' }, west: { namespace: 'west' } },
            overrides: [{ clusters: ['west'], resources: [{ name: 'changed' }], merge: { data: { colour: 'red' } } }],
            rollout: { waves: [{ clusters: ['west'], soak: '1s' }] },
          },
        },
      }),
    });
    const here = async (path, options, { env, connected }) => {
      const opened = openTree(t.folder, path, { app: 'app', namespace: t.ns, ...options }, () => {});
      const spec = await resolveApp(opened.options, 'apply');
      return { spec, rendering: await renderApp({ ...env, ...opened.env }, spec, connected) };
    };

    const plain = await render(t, { path: 'plain' }, { commit: { id: 'abc' } });
    expect(seen(plain.objects)).toEqual(seen((await here('plain', {}, plain)).rendering.desired.get('').objects));
    expect(seen(plain.objects).origins.at(-1)).toEqual(['plain/two.yaml', 10, 13, 15, 14]);
    expect(plain.objects[1].large).toBe(9007199254740993n);
    expect(plain.warnings).toMatchObject([{ file: 'plain/emptied.yaml', message: 'is empty' }]);
    expect(await commitFinder(plain.env, plain.spec.source)()).toEqual({ id: 'abc' });

    const kubeConfig = { secretRef: { name: 'clusters' } };
    const fleet = await render(t, { path: 'fleet', environment: 'prod', kubeConfig });
    const local = await here('fleet', { environment: 'prod' }, fleet);
    for (const name of ['east', 'west'])
      expect(seen(fleet.rendering.desired.get(name).objects)).toEqual(seen(local.rendering.desired.get(name).objects));
    expect(fleet.rendering.whole.get('east')[0]).toBe(fleet.objects[0]);
    expect(fleet.spec).toMatchObject({
      name: 'app',
      targets: local.spec.targets,
      source: { environment: { name: 'prod' } },
    });
    expect(fleet.spec.fleet.waves).toEqual(local.spec.fleet.waves);
    expect(fleet.spec.fleet.targets[0]).toBe(fleet.spec.targets[0]);
    expect(fleet.spec.fleet.placeOf(['clusters', 'west'])).toEqual({
      ...local.spec.fleet.placeOf(['clusters', 'west']),
      file: 'fleet/trueup.yaml',
    });
    const releases = [fleet, local].map(({ spec, rendering }) => releaseOf(spec, rendering, []));
    expect((await releases[0]).fingerprint).toBe((await releases[1]).fingerprint);
    expect(await commitFinder(fleet.env, fleet.spec.source)()).toBeUndefined();

    const pinned = await render(t, { path: 'fleet', environment: 'pinned' });
    expect(pinned.connected).toMatchObject([{ app: { name: 'app', namespace: t.ns } }]);
    await expect(connectTarget(pinned.env, pinned.spec, { server: 'https://elsewhere.example' })).rejects.toThrow(
      'fleet/trueup.yaml:12: the environment pinned is pinned to',
    );
    expect((await render(t, { path: 'fleet', environment: 'pinned', kubeConfig })).problems[0].code).toBe(
      'WrongCluster',
    );
  });

  test("apply an App's parameters and rules, alone and on top of a project's", async (context) => {
    const t = await fixture(context);
    const create = async (resource, object) => (await t.client.create(resource, object)).body.metadata.resourceVersion;
    const version = await create(
      SECRETS,
      secret('mine', { a: 'hunter2-a', b: 'weak', c: 'weak' }, { namespace: t.ns }),
    );
    const other = await create(CONFIG_MAPS, configMap('theirs', { a: 'weaker', d: 'projects' }, { namespace: t.ns }));
    const manifest = configMap('map', { a: '${a}', b: '${b}', c: '${c}', d: '${d:=none}' });
    t.write({
      'plain/map.yaml': [manifest],
      'values.yaml': 'b: file\nc: file\n',
      'project/trueup.yaml': project({
        paramsFrom: [{ kind: 'ConfigMap', name: 'theirs' }],
        components: { main: { path: '../plain', substitute: true } },
        overrides: [{ merge: { data: { e: 'project', f: 'project' } } }],
        readiness: [{ kind: 'Widget', ready: 'false' }],
      }),
    });
    const spec = {
      paramsFrom: [
        { kind: 'Secret', name: 'mine' },
        { kind: 'Secret', name: 'absent', optional: true },
      ],
      valuesFiles: ['../values.yaml'],
      params: { c: 'inline' },
      overrides: [{ merge: { data: { e: 'app' } } }, { resources: [{ name: 'none' }], merge: {} }],
      ignore: [{ paths: ['data.b'] }],
      readiness: [{ kind: 'Widget', ready: 'true' }],
    };
    const read = ({ inputs }) => inputs.objects.map(({ name, resourceVersion }) => [name, resourceVersion]).sort();
    const given = { a: 'hunter2-a', b: 'file', c: 'inline', e: 'app' };

    const plain = await render(t, { path: 'plain', substitute: true, ...spec });
    expect(dataOf(plain)).toEqual([{ ...given, d: 'none' }]);
    expect(plain.objects[0].metadata.annotations).toEqual({
      'trueup.dev/hidden': 'data.a, data.b, data.c',
      'trueup.dev/ignore': 'data.b',
    });
    expect(originOf(plain.objects[0]).scrub('it says hunter2-a')).toBe('it says (hidden)');
    expect(plain.warnings.map(({ message }) => message)).toEqual(['spec.overrides[1] applies to no object']);
    expect(plain.desired.readiness).toEqual(spec.readiness);
    expect(read(plain)).toEqual([
      ['absent', undefined],
      ['mine', version],
    ]);
    expect(plain.inputs.objects[0].client).toBe(t.cluster.client);

    const onTop = await render(t, { path: 'project', ...spec });
    expect(dataOf(onTop)).toEqual([{ ...given, d: 'projects', f: 'project' }]);
    expect(onTop.desired.readiness.map(({ ready }) => ready)).toEqual(['false', 'true']);
    expect(read(onTop)).toEqual([...read(plain), ['theirs', other]]);

    const failed = await render(t, { path: 'project', paramsFrom: [{ kind: 'ConfigMap', name: 'absent' }] });
    expect(failed.text).toBe(`spec.paramsFrom[0] names ConfigMap ${t.ns}/absent, which does not exist`);
    expect(read(failed)).toEqual([['absent', undefined]]);
  });

  test("refuse what cannot apply, and name no path of the server's", async (context) => {
    const t = await fixture(context);
    t.write({
      'plain/map.yaml': map('a'),
      'broken/map.yaml': `${map('a')}\tb: [`,
      'code/main.ts': 'export default [];',
      'remote/kustomization.yaml': 'resources: [https://127.0.0.1/base]',
      'escape/trueup.yaml': project({ components: { main: { path: '../..' } } }),
      'project/trueup.yaml': project({
        components: { main: { path: '../plain' } },
        environments: { dev: {}, own: { namespace: 'own' }, prod: { clusters: { east: {} } } },
      }),
    });
    const dev = { path: 'project', environment: 'dev' };
    for (const [spec, expected, more] of [
      [{ path: 'broken' }, /^broken\/map.yaml:7: /],
      [{ path: 'missing' }, /^missing: no such file/],
      [{ path: 'plain/../..' }, 'spec.source.path must stay inside'],
      [{ path: 'escape' }, '..: is outside the checkout'],
      [{ ...dev, valuesFiles: ['../../values.yaml'] }, 'spec.valuesFiles[0] must stay inside'],
      [{ ...dev, valuesFiles: ['none.yaml'] }, /^project\/none.yaml: no such file/],
      [{ path: 'plain', environment: 'dev' }, /^plain\/trueup.yaml: no such file/],
      [{ path: 'project' }, 'project/trueup.yaml: has environments, so one must be chosen'],
      [{ ...dev, environment: 'prod' }, /has clusters.*spec.kubeConfig/s],
      [{ ...dev, environment: 'own' }, /has the namespace own.*spec.namespace/s],
      [{ ...dev, substitute: true }, /spec.substitute has no effect, since the source is a project.*component/s],
      [{ path: 'plain', helm: { release: 'x' } }, 'spec.helm has no effect'],
      [{ path: 'plain', kustomize: { filesAbove: true } }, 'spec.kustomize has no effect'],
      [{ path: 'remote', params: { a: 1 } }, /spec.params has no effect.*substitute/s],
      [{ path: 'plain', overrides: [{}] }, 'spec.overrides[0] needs exactly one of'],
      [{ path: 'plain', overrides: [{ clusters: ['a'], merge: {} }] }, 'spec.overrides[0].clusters cannot be used'],
      [{ path: 'plain', ignore: [{}] }, 'spec.ignore[0] needs paths or managers'],
      [{ path: 'plain', readiness: [{ kind: 'Widget', ready: '1 +' }] }, 'spec.readiness[0].ready '],
      [{ ...dev, paramsFrom: [{ kind: 'Secret', name: 'a', param: 'a[0]' }] }, 'param must be keys joined by dots'],
      [{ path: 'plain', decryption: { secretRef: { name: 'keys' } } }, '/keys does not exist'],
      [{ path: 'code/main.ts' }, /^code\/main.ts: .*it is code.*can allow code/s],
      [{ path: 'remote' }, 'it names a remote source'],
      [{ environment: 'dev' }, 'spec.environment cannot be used with a chart', { chart: 'chart.tgz' }],
    ]) {
      const { text, problems = [] } = await render(t, spec, more);
      expect([text, ...problems.map(({ hint }) => hint)].join('\n'), JSON.stringify(spec)).toMatch(expected);
      expect(JSON.stringify(problems)).not.toContain(dirname(t.folder));
    }
  });

  test.runIf(has('helm', 'kustomize'))(
    'depend on the paths that can change a rendering, and no others',
    async (context) => {
      const t = await fixture(context);
      const dependencies = [{ name: 'library', version: '1.0.0', repository: 'file://../library' }];
      t.write({
        'plain/a.yaml': map('a'),
        'shared/b.yaml': map('b'),
        'shared/unused.yaml': map('unused'),
        'linking/own.yaml': map('own'),
        'base/kustomization.yaml': 'resources: [map.yaml]',
        'base/map.yaml': map('base'),
        'overlay/kustomization.yaml': 'resources: [../base, ../shared/b.yaml]',
        'lacking/kustomization.yaml': 'resources: [../later]',
        ...inFolder('chart', chartFiles('chart', '1.0.0', { dependencies })),
        ...inFolder('library', chartFiles('library', '1.0.0')),
        'values.yaml': 'a: 1',
        'project/README.md': 'Nothing reads this.',
        'project/trueup.yaml': project({
          components: { on: { path: '../plain' }, off: { path: '../base', enabled: false } },
          environments: { dev: { valuesFiles: ['../values.yaml'] }, prod: { valuesFiles: ['prod.yaml'] } },
        }),
      });
      link(t, 'current', 'shared');
      link(t, 'linking/deep/b.yaml', '../../current/b.yaml');
      link(t, 'alias', 'plain');
      link(t, 'dangling/gone.yaml', '../.git/excluded');
      const rows = [
        // The folder covers a trueup.yaml that may appear in it.
        [{ path: 'plain' }, ['plain']],
        [{ path: 'alias' }, ['alias', 'plain']],
        [{ path: 'linking' }, ['current', 'linking', 'shared/b.yaml']],
        [{ path: 'overlay', kustomize: { filesAbove: true } }, ['base', 'overlay', 'shared/b.yaml']],
        [{ path: 'chart', valuesFiles: ['../values.yaml'] }, ['chart', 'library', 'values.yaml']],
        [{ path: 'project', environment: 'dev' }, ['plain', 'project/trueup.yaml', 'values.yaml']],
        [{ path: 'project', environment: 'prod' }, ['project/prod.yaml', 'project/trueup.yaml'], 'fails'],
        [{ path: 'plain', environment: 'dev' }, ['plain/trueup.yaml'], 'fails'],
        [{ path: 'lacking' }, ['lacking', 'later'], 'fails'],
        [{ path: 'not/yet' }, ['not/yet'], 'fails'],
        [{ path: 'dangling' }, ['.', 'dangling'], 'fails'],
      ];
      for (const [spec, expected, fails] of rows) {
        const { paths, text } = await render(t, spec);
        expect({ spec, paths, fails: text && 'fails' }, text).toEqual({ spec, paths: expected, fails });
      }
    },
  );

  test.runIf(has('helm'))("render a chart with the cluster's answers, and keep its stored render", async (context) => {
    const t = await fixture(context);
    await t.client.create(CONFIG_MAPS, configMap('found', undefined, { namespace: t.ns }));
    const template = `apiVersion: v1
kind: Secret
metadata: {name: "{{ .Release.Name }}"}
stringData:
  password: {{ randAlphaNum 12 | quote }}
  found: {{ (lookup "v1" "ConfigMap" .Release.Namespace "found").data.colour }}
  missing: "{{ lookup "v1" "ConfigMap" .Release.Namespace "missing" | len }}"
  given: {{ .Values.given }}
`;
    const hook = map('hook').replace('name: hook', 'name: hook\n  annotations: {helm.sh/hook: pre-install}');
    t.write({
      'chart.tgz': packed('shop', '1.0.0', { 'templates/map.yaml': template }),
      'hooks.tgz': packed('hooks', '1.0.0', { 'templates/map.yaml': hook.replace('hook\n', '{{ .Release.Name }}\n') }),
    });
    const chart = () => render(t, { params: { given: 'red' } }, { chart: 'chart.tgz' });
    const first = await chart();
    expect(first.objects, first.text).toMatchObject([
      { metadata: { name: 'app' }, stringData: { found: 'teal', missing: '0', given: 'red' } },
    ]);
    expect(originOf(first.objects[0])).toMatchObject({
      file: 'chart.tgz/templates/map.yaml',
      generated: [['data', 'password']],
      render: { release: 'app', namespace: t.ns, dependsOnBasis: true },
    });
    expect(first.inputs.objects).toEqual([]);
    for await (const _ of apply(await plan(t.cluster, { app: 'app', namespace: t.ns, objects: first.objects })));
    expect((await chart()).objects).toEqual(first.objects);

    const helm = { release: 'named', hooks: 'refuse' };
    const skipped = await render(t, { helm, skipHooks: true }, { chart: 'hooks.tgz' });
    expect(skipped.objects, skipped.text).toMatchObject([{ metadata: { name: 'named' } }]);
    expect((await render(t, { helm }, { chart: 'hooks.tgz' })).problems).toMatchObject([{ code: 'HelmHook' }]);
  });

  test.runIf(has('helm'))("give a pull request's chart no Secret's values, but keep what it keeps", async (context) => {
    const t = await fixture(context);
    const annotations = { copy: 'open-sesame' };
    for (const name of ['own', 'foreign'])
      await t.client.create(SECRETS, secret(name, { password: 'open-sesame' }, { namespace: t.ns, annotations }));
    const template = `{{ $find := (lookup "v1" "Secret" .Release.Namespace "own") }}
apiVersion: v1
kind: Secret
metadata: {name: own}
data: {password: {{ $find.data.password }}, moved: {{ $find.data.password }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: copy}
data:
{{- range (lookup "v1" "Secret" .Release.Namespace "").items }}
  {{ .metadata.name }}: {{ .data.password | b64dec | upper }} {{ .metadata.annotations.copy | upper }}
{{- end }}
`;
    t.write({ 'chart.tgz': packed('shop', '1.0.0', { 'templates/map.yaml': template }) });
    const [reviewed, unreviewed] = await Promise.all(
      [false, true].map((isUnreviewed) => render(t, {}, { chart: 'chart.tgz', isUnreviewed })),
    );
    const expected = (text) => [
      { password: btoa('open-sesame'), moved: btoa(text) },
      { own: `${text} ${text}`.toUpperCase(), foreign: `${text} ${text}`.toUpperCase() },
    ];
    expect([dataOf(reviewed), reviewed.warnings]).toEqual([expected('open-sesame'), []]);
    expect([dataOf(unreviewed), unreviewed.warnings]).toMatchObject([expected('(hidden)'), [{ code: 'LookupHidden' }]]);
  });

  test.runIf(has('helm', 'kustomize'))(
    "download charts from allowed hosts, with the source's login only",
    async (context) => {
      const [t, site, other] = await Promise.all([fixture(context), chartServer(context), chartServer(context)]);
      const digest = sha256(site.publish('shop', '1.0.0', packed('shop', '1.0.0', { 'values.yaml': '{}\n' })));
      const forbidden = `http://localhost:${other.port}`;
      site.publish('moved', '1.0.0', undefined, { urls: [`${forbidden}/moved.tgz`] });
      site.intercept = ({ headers }, response) => !headers.authorization && response.writeHead(401).end();
      const from = (repository, name = 'shop') => project({ components: { shop: { chart: { repository, name } } } });
      const locked = { repository: site.url, name: 'shop', range: '*', version: '1.0.0', sha256: digest };
      t.write({
        'locked/trueup.yaml': from(site.url),
        'locked/trueup.lock': { apiVersion: 'trueup.dev/v1', kind: 'Lock', charts: [locked] },
        'moved/trueup.yaml': from(site.url, 'moved'),
        'other/trueup.yaml': from(other.url),
        'forbidden/trueup.yaml': from(forbidden),
        'overlay/kustomization.yaml': {
          namePrefix: 'my-',
          helmCharts: [{ repo: site.url, name: 'shop', version: '1.0.0' }],
        },
      });
      const credentials = stored({ bearerToken: 'letmein\n' });
      const renderAs = (more, path, spec) =>
        render(t, spec, { source: { git: { url: `${site.url}/r.git` }, path }, ...more });
      const codeOf = async (...args) => (await renderAs(...args)).problems?.[0].code;

      const first = await renderAs({ credentials }, 'locked');
      expect(dataOf(first)).toEqual([{ version: '1.0.0' }]);
      expect(first.paths).toEqual(['locked/trueup.lock', 'locked/trueup.yaml']);
      expect(site.requests[0].authorization).toBe('Bearer letmein');
      const overlay = await renderAs({ credentials }, 'overlay', { kustomize: { helmCharts: true } });
      expect(overlay.objects, overlay.text).toMatchObject([{ metadata: { name: 'my-shop' } }]);
      expect(await codeOf({ credentials }, 'moved')).toBe('HostNotAllowed');
      expect(await codeOf({ credentials }, 'forbidden')).toBe('HostNotAllowed');
      expect(await codeOf({ credentials }, 'other')).toBe('ChartNotFound');
      expect(other.requests).toEqual([{ url: '/index.yaml', authorization: undefined }]);

      // The lock has the digest by which the cache knows the chart.
      site.intercept = (_, response) => response.writeHead(401).end();
      expect(await codeOf({}, 'locked')).toBe('ChartLoginFailed');
      expect(await codeOf({ credentials, namespace: 'default' }, 'locked')).toBe('ChartLoginFailed');
    },
  );

  test.runIf(has('sops', 'age-keygen'))("decrypt with the App's keys, and no others", async (context) => {
    const t = await fixture(context);
    const encrypt = encrypter(t);
    const values = encrypt('password: hunter2-long\n', 'yaml', '^password$');
    t.write({
      'app/secret.yaml': encrypt(JSON.stringify(secret('s', { a: 'decrypted' })), 'yaml'),
      'app/map.yaml': map('a', '${password}'),
      'values.yaml': values,
    });
    const key = readFileSync(t.env.SOPS_AGE_KEY_FILE, 'utf8');
    const saved = { 'age.agekey': Buffer.from(`\ufeff${key.replaceAll('\n', '\r\n')}`, 'utf16le').toString('latin1') };
    const keys = await t.client.create(SECRETS, {
      ...secret('keys', undefined, { namespace: t.ns }),
      ...stored(saved),
    });
    await t.client.create(SECRETS, secret('empty', { a: 'nothing' }, { namespace: t.ns }));
    const spec = (name) => ({
      path: 'app',
      substitute: true,
      valuesFiles: ['../values.yaml'],
      decryption: name && { secretRef: { name } },
    });

    const { objects, inputs, text } = await render(t, spec('keys'));
    expect(objects, text).toMatchObject([{ data: { colour: 'hunter2-long' } }, { stringData: { a: 'decrypted' } }]);
    expect(originOf(objects[0]).scrub('hunter2-long')).toBe('(hidden)');
    expect(inputs.objects).toMatchObject([{ name: 'keys', resourceVersion: keys.body.metadata.resourceVersion }]);
    expect((await render(t, spec())).text).toMatch(/^values.yaml: sops failed/);
    expect((await render(t, spec('empty'))).text).toMatch('holds no age identity');
    expect((await render(t, spec('absent'))).inputs.objects).toMatchObject([
      { name: 'absent', resourceVersion: undefined },
    ]);
  });
});
