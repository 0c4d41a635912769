import { lstatSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, inject, test } from 'vitest';
import { FileTracker, loadPaths } from '../../src/sources/index.ts';
import { chartFiles, chartServer, inFolder } from '../support/charts.js';
import { decoded, fixture, has, ok } from '../support/fixture.js';
import { configMap, secret } from '../support/objects.js';
import { asText, run } from '../support/process.js';
import { encrypter } from '../support/sops.js';

const below = (folder) => readdirSync(folder, { recursive: true }).sort();

describe.runIf(has('kustomize', 'helm', 'sops', 'age-keygen')).concurrent('a kustomization', () => {
  test('has charts and files above its folder on request, and its folder is left as it is', async (context) => {
    const t = await fixture(context);
    const site = await chartServer(context);
    site.publish('remote', '1.0.0');
    t.write({
      ...inFolder('repo/charts/local', { ...chartFiles('local', '2.0.0'), 'values.yaml': '{}' }),
      'repo/common.env': 'colour=teal\n',
      'repo/values.yaml': '{}',
      'repo/base/kustomization.yaml': { helmGlobals: { chartHome: '../charts' }, helmCharts: [{ name: 'local' }] },
      'repo/app/kustomization.yaml': {
        resources: ['../base'],
        helmCharts: [{ name: 'remote', version: '1.0.0', repo: site.url, valuesFile: '../values.yaml' }],
        configMapGenerator: [{ name: 'common', envs: ['../common.env'], options: { disableNameSuffixHash: true } }],
      },
    });
    const before = below(join(t.folder, 'repo'));
    expect(await t.refused('repo/app')).toContain('pass --helm-charts, or set `kustomize.helmCharts`');
    expect(await t.refused('repo/app', '--helm-charts')).toContain('pass --files-above, or set `kustomize.filesAbove`');
    expect((await t.converge('repo/app', '--helm-charts --files-above')).actions.sort()).toEqual(
      ['common', 'local', 'remote'].map((name) => `create ConfigMap/${name}`),
    );
    expect(below(join(t.folder, 'repo'))).toEqual(before);

    // A sync sees a change in the chart, though that is not below the kustomization.
    const access = new FileTracker();
    const kustomize = { helmCharts: true, filesAbove: true };
    await loadPaths([join(t.folder, 'repo/base')], { env: t.env, params: {}, access, kustomize });
    expect(access.hasChanged()).toBe(false);
    t.write({ 'repo/charts/local/templates/map.yaml': '' });
    expect(access.hasChanged()).toBe(true);
  });

  test('has its SOPS files decrypted, with no plain text on disk or in a message', async (context) => {
    const t = await fixture(context);
    const encrypt = encrypter(t);
    const plain = {
      'base/a.yaml': asText(secret('a', { key: 'CANARY-resource' })),
      'app/patch.json': asText(secret('one-a', { patched: 'CANARY-patch' })),
      'app/a.env': 'PASSWORD=CANARY-variable\n',
      'app/a.ini': '[db]\nkey = CANARY-ini\n',
      'app/key.bin': Buffer.from('CANARY-\xff\0', 'latin1'),
    };
    const kustomizations = {
      'base/kustomization.yaml': 'resources: [a.yaml]',
      'one/kustomization.yaml': '{resources: [../base], namePrefix: one-}',
      'two/kustomization.yaml': '{resources: [../linked], namePrefix: two-}',
      'app/kustomization.yaml': {
        resources: ['../one', '../two'],
        patches: [{ path: 'patch.json' }],
        secretGenerator: [{ name: 'g', envs: ['a.env'], files: ['a.ini', 'key=key.bin'] }],
      },
    };
    const keys = '^(data|stringData|PASSWORD|key)$';
    for (const [name, content] of Object.entries(plain))
      t.write({
        ...inFolder('plain', { ...kustomizations, [name]: content }),
        ...inFolder('sops', { ...kustomizations, [name]: encrypt(content, name.split('.')[1], keys) }),
      });
    for (const folder of ['plain', 'sops']) symlinkSync('base', join(t.folder, folder, 'linked'));
    mkdirSync((t.env.TMPDIR = join(t.folder, 'tmp')));
    const items = async (path) => JSON.parse(ok(await t.trueup(['render -o json -f', path]))).items;
    const expected = await items('plain/app');
    expect(await items('sops/app')).toEqual(expected);
    expect((await t.apply('sops/app')).all).not.toContain('CANARY');
    expect(decoded(await t.get('Secret', 'one-a'))).toEqual({ key: 'CANARY-resource', patched: 'CANARY-patch' });

    // This stands for Kustomize, and keeps what a run that was killed now would leave behind.
    t.write({ 'keep.sh': `#!/bin/sh\ncp -R "\${2%${t.folder}/*}" left\nexec ${inject('tools').kustomize} "$@"\n` });
    ok(await run('chmod', ['+x', join(t.folder, 'keep.sh')]));
    ok(await t.trueup('render -f sops/app', { env: { TRUEUP_KUSTOMIZE: join(t.folder, 'keep.sh') } }));
    const left = below(join(t.folder, 'left')).map((path) => join(t.folder, 'left', path));
    expect(left.filter((path) => path.endsWith('a.env'))).toHaveLength(1);
    expect(left.filter((path) => lstatSync(path).isFile() && readFileSync(path).includes('CANARY'))).toEqual([]);

    t.write({
      'bad/kustomization.yaml': '{resources: [../plain/base], patches: [{path: a.yaml}]}',
      'bad/a.yaml': encrypt(asText(secret('CANARY-bad', {})), 'yaml', '^name$'),
      'above/kustomization.yaml': 'secretGenerator: [{name: a, envs: [../sops/app/a.env]}]',
      'open/kustomization.yaml': '{resources: [a.yaml], configMapGenerator: [{name: b, envs: [a.env]}]}',
      'open/a.yaml': configMap('a'),
      'open/a.env': readFileSync(join(t.folder, 'sops/app/a.env'), 'utf8').replaceAll('\n', '\r\n'),
    });
    const refusal = await t.refused('bad');
    expect([refusal.includes('(hidden)'), refusal.includes('CANARY')], refusal).toEqual([true, false]);
    expect(await t.refused('above')).toContain(`file '${t.folder}/sops/app/a.env' is not in or below`);
    const marks = (await items('open')).map(({ metadata }) => metadata.annotations?.['trueup.dev/hidden']);
    expect(marks).toEqual([undefined, 'data.PASSWORD']);
  });
});
