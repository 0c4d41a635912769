import { createHash } from 'node:crypto';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { load } from '../../src/index.ts';
import { chartFiles, inFolder } from '../support/charts.js';
import { fixture, has, ok } from '../support/fixture.js';
import { configMap, secret } from '../support/objects.js';
import { asText } from '../support/process.js';
import { encrypter } from '../support/sops.js';

const MAP = 'local map(name, data={}) = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: name }, data: data };';
const spec = (fields) => ({ apiVersion: 'tanka.dev/v1alpha1', kind: 'Environment', metadata: {}, spec: fields });
const loader = (t) => (path, params) => load(join(t.folder, path), { env: t.env, params });

describe.runIf(has('jsonnet', 'helm', 'kustomize', 'sops', 'age-keygen')).concurrent('Jsonnet', () => {
  test('takes as top-level arguments the parameters that its function has', async (context) => {
    const t = await fixture(context);
    t.write({
      'a.jsonnet': 'import "f.libsonnet"',
      'f.libsonnet': `${MAP} function(size, colour="teal") map("a", { text: std.toString([size, colour]) })`,
      'inner.jsonnet': `${MAP} function(size=1) if size > 1 then map("a", size=size) else map("a")`,
      'values.yaml': encrypter(t)('data: unused\nsize: 4\n', 'yaml'),
    });
    const loaded = loader(t);
    const [{ data }] = await loaded('a.jsonnet', { size: 3, name: 'not one', data: 'nor this', if: 1, 'a-b': 1 });
    expect(data.text).toBe('[3, "teal"]');
    await expect(loaded('a.jsonnet')).rejects.toThrow(/size/);
    await expect(loaded('inner.jsonnet', { size: 2 })).rejects.toThrow('has no parameter size');
    expect(ok(await t.trueup('render -f a.jsonnet --values values.yaml --set colour=pink'))).toContain('[4, \\"pink');
  });

  test('is what a folder with no manifest stands for, and is not pruned when the folder gets one', async (context) => {
    const t = await fixture(context);
    t.write({ 'app/a.jsonnet': 'import "b.libsonnet"', 'app/b.libsonnet': `${MAP} function(name) map(name)` });
    expect((await t.converge('app', '--set name=a')).actions).toEqual(['create ConfigMap/a']);
    t.write({ 'app/b.yaml': configMap('b') });
    expect(await t.refused('app')).toContain('Jsonnet is skipped in a folder that has YAML or JSON');
    expect((await t.plan('app', '-f app/a.jsonnet --set name=a')).actions).toEqual(['create ConfigMap/b']);
  });

  test("applies a static Tanka environment with its spec's defaults, to its own cluster only", async (context) => {
    const t = await fixture(context);
    const fields = { namespace: t.ns, injectLabels: true, resourceDefaults: { labels: { team: 'shop', own: 'no' } } };
    t.write({
      'jsonnetfile.json': '{}',
      'vendor/which.libsonnet': '"vendor"',
      'lib/which.libsonnet': '"lib"',
      'vendor/uses.libsonnet': 'import "setting.libsonnet"',
      'environments/dev/setting.libsonnet': '"beside main"',
      'environments/dev/spec.json': spec({ ...fields, apiServer: `127.0.0.1:${t.relay.port}` }),
      'environments/dev/main.jsonnet': `${MAP} { __ksonnet: { checksum: "x" }, a: map("a", {
        name: (import "tk").env.metadata.name, which: import "which.libsonnet", uses: import "uses.libsonnet",
      }) { metadata+: { labels: { own: "yes" } } } }`,
    });
    await t.converge('environments/dev');
    const label = createHash('sha256').update('environments/dev:environments/dev/main.jsonnet').digest('hex');
    expect(await t.get('ConfigMap', 'a')).toMatchObject({
      metadata: { labels: { team: 'shop', own: 'yes', 'tanka.dev/environment': label.slice(0, 48) } },
      data: { name: 'environments/dev', which: 'lib', uses: 'beside main' },
    });

    t.write({ 'environments/dev/spec.json': spec({ ...fields, apiServer: 'https://127.0.0.1:1' }) });
    expect(await t.refused('environments/dev')).toContain('the environment is for https://127.0.0.1:1, but');
    ok(await t.diff('environments/dev/main.jsonnet', '--set tanka.apiServer=127.0.0.1'));
    expect(ok(await t.trueup('render -f environments/dev'))).toContain(`namespace: ${t.ns}`);
    t.write({ 'environments/dev/spec.json': spec({ ...fields, contextNames: ['prod-.*'] }) });
    expect((await t.diff('environments/dev')).stderr).toContain('is for the context prod-.*, but this is');
    t.write({ 'environments/dev/spec.json': '' });
    expect(await t.refused('environments/dev')).toContain('spec.json: is not a Tanka environment');
  });

  test('computes only the inline environment that is chosen, and leaves other folders alone', async (context) => {
    const t = await fixture(context);
    t.write({
      'jsonnetfile.json': '{}',
      'inline/main.jsonnet': `${MAP} local env(name, data) = ${JSON.stringify(spec({}))} {
        metadata: { name: name }, spec: { namespace: name }, data: data };
        function(broken=true) { all: [
          env("shop", [map("a"), { apiVersion: "v1", kind: "Namespace", metadata: { name: "shop" } }]),
          env("shop-eu", map("b")), env("bank", if broken then error "computed" else {}) ] }`,
      'other/main.jsonnet': 'error "this only generates the manifests beside it"',
      'other/a.yaml': configMap('yaml'),
    });
    const places = async (...args) => (await loader(t)(...args)).map(({ metadata }) => metadata);
    const choosing = (environment) => places('inline', { tanka: { environment } });
    expect(await choosing('shop')).toEqual([{ name: 'a', namespace: 'shop' }, { name: 'shop' }]);
    expect(await choosing('eu')).toEqual([{ name: 'b', namespace: 'shop-eu' }]);
    await expect(choosing('shoe')).rejects.toThrow('has no environment called shoe');
    await expect(places('inline', { broken: false })).rejects.toMatchObject({
      problems: [{ hint: 'set the parameter tanka.environment to one of: bank, shop, shop-eu' }],
    });
    expect(await places('other')).toMatchObject([{ name: 'yaml' }]);
  });

  test("has Tanka's native functions, in its libraries too", async (context) => {
    const t = await fixture(context);
    t.write({
      'jsonnetfile.json': '{}',
      'vendor/example.com/util/main.libsonnet': `function(file) {
        helm(name, chart, options={}): std.native("helmTemplate")(name, chart, options { calledFrom: file }),
        kustomize(path): std.native("kustomizeBuild")(path, { calledFrom: file }) }`,
      ...inFolder('lib/web/chart', {
        ...chartFiles('chart', '1.0.0'),
        'templates/map.yaml': configMap('{{ .Release.Name }}-k8s', { a: '{{ .Values.a }}' }),
        'crds/a.yaml': configMap('crd'),
      }),
      'lib/web/k/kustomization.yaml': 'resources: [a.yaml]',
      'lib/web/k/a.yaml': encrypter(t)(asText(secret('db', { key: 'CANARY' })), 'yaml'),
      'lib/web/main.libsonnet': `local util = (import "util/main.libsonnet")(std.thisFile); {
        helm: util.helm("web", "./chart", { values: { a: "é" } }),
        named: util.helm("web", "chart", { includeCrds: false, nameFormat: "{{ .kind | upper }}" }),
        kustomize: util.kustomize("k") }`,
      'a.jsonnet': `${MAP} local web = import "web/main.libsonnet"; [web.helm.config_map_web_k_8s, web.kustomize.secret_db,
        map("b", { file: std.thisFile, keys: std.join(" ", std.objectFields(web.helm) + std.objectFields(web.named)) }),
        map("c", { [std.toString(n)]: std.native("regexSubst")("$", std.toString(n % 150), "!") for n in std.range(0, 199) })]`,
      'unknown.jsonnet': '\nstd.native("expandYaml")("a")',
      'failing.jsonnet': '\nstd.native("regexMatch")("(", "a")',
      'telling.jsonnet': 'error std.toString((import "web/main.libsonnet").kustomize)',
    });
    symlinkSync('example.com/util', join(t.folder, 'vendor/util'));
    const loaded = loader(t);
    expect(await loaded('a.jsonnet')).toMatchObject([
      { metadata: { name: 'web-k8s' }, data: { a: 'é' } },
      { stringData: { key: 'CANARY' } },
      { data: { file: join(t.folder, 'a.jsonnet'), keys: 'config_map_crd config_map_web_k_8s CONFIGMAP' } },
      { data: Object.fromEntries(Array.from({ length: 200 }, (_, n) => [n, `${n % 150}!`])) },
    ]);
    expect(await t.refused('unknown.jsonnet')).toContain('there is no native function expandYaml');
    await expect(loaded('failing.jsonnet')).rejects.toThrow(
      new RegExp(`regexMatch: .*missing closing[^]*\\s${t.folder}/failing.jsonnet:2:`),
    );
    await expect(loaded('telling.jsonnet')).rejects.toThrow('"key": "(hidden)"');
    t.write({ 'lib/web/chart/values.yaml': '404: Not Found' });
    expect(await t.refused('a.jsonnet')).toMatch(/^error: lib\/web\/chart\/values.yaml: .*server's error/m);
  });
});
