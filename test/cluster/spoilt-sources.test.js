import { rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { once } from 'node:events';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { fixture, has, ok, PROJECT } from '../support/fixture.js';
import { repository } from '../support/git.js';
import { configMap } from '../support/objects.js';
import { asText } from '../support/process.js';
import { startService } from '../support/service.js';
import { encrypter } from '../support/sops.js';

const CHART = { 'chart/Chart.yaml': 'apiVersion: v2\nname: shop\nversion: 1.0.0\n' };
const project = (paths, extra) => ({
  apiVersion: 'trueup.dev/v1',
  kind: 'Project',
  name: 'app',
  components: Object.fromEntries(paths.map((path, index) => [`c${index}`, { path }])),
  ...extra,
});

describe.runIf(has('helm', 'kustomize', 'jsonnet', 'sops', 'age-keygen')).concurrent('a spoilt source', () => {
  test('whatever had content and has been emptied is refused, and what was always empty is not', async (context) => {
    const t = await fixture(context);
    const emptied = {
      'm/a.yaml': configMap('a'),
      'k/resource.yaml': configMap('k'),
      'k/patch.yaml': configMap('k', { patched: 'yes' }),
      'k/a.env': 'A=1\n',
      'chart/values.yaml': 'a: 1',
      'chart/templates/a.yaml': configMap('h', { text: '{{ .Files.Get `a.conf` }}' }),
      'chart/a.conf': 'text',
      'j.txt': 'text',
      'conf.ts': "export const v = 'a';",
      'prod.yaml': 'b: 1',
    };
    t.write({
      ...CHART,
      ...emptied,
      'trueup.yaml': project(['m', 'k', 'chart', 'a.jsonnet', 'a.ts', 'later']),
      'm/values.yaml': 'a: 1',
      'm/nested/b.yaml': configMap('b'),
      'later/.gitkeep': '',
      'k/kustomization.yaml': {
        resources: ['resource.yaml', 'blank.yaml', 'other.yaml'],
        patches: [{ path: 'patch.yaml' }],
        configMapGenerator: [{ name: 'g', envs: ['a.env'] }],
      },
      'k/blank.yaml': '',
      'k/other.yaml': configMap('other'),
      'chart/templates/blank.yaml': '',
      'chart/templates/off.yaml': '{{ if .Values.off }}kind: A{{ end }}',
      'a.jsonnet': `${JSON.stringify(configMap('j'))} + { data: { text: importstr 'j.txt' } }`,
      'a.ts': `import { v } from './conf'; export default { ...${JSON.stringify(configMap('t'))}, data: { v } };`,
      'none.yaml': '',
    });
    const flags = ['-n', t.ns, '--values prod.yaml --values none.yaml'];
    await t.converge(PROJECT, ...flags);

    t.write(Object.fromEntries(Object.keys(emptied).map((file) => [file, '\n'])));
    t.write({ 'chart/templates/b.yaml': '# {{ .Files.Get "a.conf" }}', 'k/patch.yaml': '' });
    rmSync(join(t.folder, 'm/nested/b.yaml'));
    const printed = await t.refused(PROJECT, ...flags);
    const named = new Set(
      [...printed.matchAll(/^error: (\S+): (has been emptied|holds no object)/gm)].map(([, file]) => file),
    );
    expect(named).toEqual(new Set([...Object.keys(emptied), 'm/nested/']));

    t.write({ ...emptied, 'm/nested/.gitkeep': '', 'prod.yaml': '# The defaults.', 'm/values.yaml': '' });
    for (const file of ['m/a.yaml', 'chart/templates/a.yaml']) rmSync(join(t.folder, file));
    expect((await t.plan(PROJECT, ...flags)).actions.sort()).toEqual(
      ['a', 'b', 'h'].map((name) => `delete ConfigMap/${name}`),
    );
  });

  test('encrypted values are decrypted, and shown by render alone', async (context) => {
    const t = await fixture(context);
    const values = encrypter(t)('data: {enabled: false, word: "hunter2 <&> horse", n1: 4711}\nplain: shown', 'yaml');
    const data = { state: '{{ if .Values.data.enabled }}on{{ else }}off{{ end }}', word: '{{ .Values.data.word }}' };
    t.write({
      ...CHART,
      'chart/templates/a.yaml': `${asText(configMap('a', data))}\n{{ if .Values.fail }}{{ fail (toJson .Values.data) }}{{ end }}`,
      'a.jsonnet': 'error std.toString(std.extVar("data"))',
      'trueup.yaml': project(['chart']),
      'values.yaml': values,
    });
    const render = (...args) => t.trueup(['render --offline -o json --values values.yaml', ...args]);
    expect(JSON.parse(ok(await render())).items[0].data).toEqual({ state: 'off', word: 'hunter2 <&> horse' });
    const shown = [
      await render('--set fail=true'),
      await render('-f a.jsonnet'),
      await t.trueup('params --values values.yaml'),
    ];
    for (const { all } of shown) {
      expect(all).toContain('(hidden)');
      expect(all).not.toMatch(/hunter2|horse|4711/);
    }
    expect(shown[2].stdout).toContain('"shown"');
    t.write({ 'stripped.yaml': values.split('\nsops:')[0] });
    expect((await render('--values stripped.yaml')).stderr).toContain('data.enabled is still encrypted by SOPS');
  });

  test('a sync from git keeps to the branch, refuses an emptied input, and fetches nothing for a renderer', async (context) => {
    const t = await fixture(context);
    const requests = [];
    const server = createServer((request, response) => response.end(requests.push(request.url) && '{}'));
    context.onTestFinished(() => server.close());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const url = `http://127.0.0.1:${server.address().port}/a.json`;
    const repo = await repository(t);
    const sound = { 'chart/values.yaml': 'colour: pink', 'chart/values.schema.json': {} };
    const old = await repo.commit({
      ...CHART,
      'chart/values.yaml': 'colour: teal',
      'chart/templates/a.yaml': configMap('a', { colour: '{{ .Values.colour }}' }),
    });
    const good = await repo.commit(sound);
    await repo.git('tag', 'main', old);
    const sync = await startService(context, t, ['sync -a app -n', t.ns, ...repo.flags, '--path chart']);
    await sync.ready();
    expect(sync.output()).toContain('main is ambiguous: refs/heads/main is used');

    for (const [files, problems] of [
      [{ 'chart/values.yaml': '' }, /"chart\/values.yaml".*has been emptied/],
      [{ 'chart/values.yaml': '404: Not Found' }, /"chart\/values.yaml".*server's error/],
      [{ 'chart/values.schema.json': { $ref: url } }, /--allow-code/],
    ])
      await sync.logged('source refused', {
        commit: await repo.commit({ ...sound, ...files }),
        enforced: good,
        problems,
      });
    expect([(await t.get('ConfigMap', 'a')).data.colour, requests]).toEqual(['pink', []]);
  });
});
