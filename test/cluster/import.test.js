// `import argocd` and `import flux` with checkouts and clusters, and taking over what Argo CD has applied.

import { describe, expect, test } from 'vitest';
import { CRDS } from '../../src/kube/resource.ts';
import { parseDocuments } from '../../src/objects/yaml/documents.ts';
import { serverCrds } from '../../src/server/api/crds.ts';
import { fixture, has, ok } from '../support/fixture.js';
import { repository } from '../support/git.js';
import { configMap, crd, deployment, namespace, secret } from '../support/objects.js';
import { application, argoSecret, FLUX_SOURCES, helmRelease, kustomization, REPOSITORY } from '../support/peers.js';
import { eventually } from '../support/process.js';

const CIPHERTEXT = 'ENC[AES256_GCM,data:YQ==,iv:YQ==,tag:YQ==,type:str]';

const objectsIn = (text) => parseDocuments(text, '').flatMap(({ value }) => value ?? []);
const byName = (apps) =>
  Object.fromEntries(apps.map(({ metadata, spec }) => [metadata.name, { in: metadata.namespace, ...spec }]));

async function checkout(t, files) {
  const repo = await repository(t);
  await repo.git('remote', 'add', 'origin', 'git@git.example:shop.git');
  t.write(Object.fromEntries(Object.entries(files).map(([path, content]) => [`repository/${path}`, content])));
}

/** The App's CRD, under the test's own names. The server must take each App, and keep all of it. */
async function expectAccepted(t, apps) {
  const [{ spec }] = serverCrds();
  const own = crd(t.group);
  await t.client.create(CRDS, { ...own, spec: { ...own.spec, versions: spec.versions } });
  const resource = await eventually(() => t.resourceOf(`Widget.${t.group}`));
  const stored = apps.map(({ metadata, spec: given }) =>
    t.client.create(resource, {
      apiVersion: `${t.group}/v1`,
      kind: 'Widget',
      metadata: { ...metadata, namespace: t.ns },
      spec: given,
    }),
  );
  expect((await Promise.all(stored)).map(({ body }) => body.spec)).toEqual(apps.map((one) => one.spec));
}

describe.concurrent('import', () => {
  test.runIf(has('kustomize'))(
    'follows Kustomizations through a checkout, and orders what they declare',
    async (context) => {
      const t = await fixture(context);
      const inFluxSystem = { namespace: 'flux-system' };
      const patches = [{ patch: '- {op: add, path: /spec/values/env, value: prod}', target: { kind: 'HelmRelease' } }];
      const postBuild = { substitute: { size: '3' }, substituteFrom: [{ kind: 'Secret', name: 'vars' }] };
      await checkout(t, {
        'cluster/all.yaml': [
          ...FLUX_SOURCES,
          kustomization('root', { path: 'cluster' }, inFluxSystem),
          kustomization('infra', { path: 'infra', wait: true, patches }, inFluxSystem),
          kustomization(
            'shop',
            { path: 'shop', dependsOn: [{ name: 'infra' }], postBuild, targetNamespace: 'shop' },
            inFluxSystem,
          ),
          kustomization('secrets', { path: 'sealed', decryption: { secretRef: { name: 'age' } } }, inFluxSystem),
          kustomization('moved', { path: 'moved', targetNamespace: 'b' }, inFluxSystem),
        ],
        'infra/kustomization.yaml': 'resources: [../shared/ingress.yaml]\n',
        'shared/ingress.yaml': [
          namespace('ingress'),
          helmRelease('ingress', { values: { gone: null } }, { namespace: 'ingress' }),
        ],
        'shop/all.yaml': [
          deployment('web'),
          helmRelease('db', { values: { size: '${size}' }, valuesFrom: [{ kind: 'Secret', name: 'db' }] }),
          helmRelease('cache', { values: { password: '${password}' } }),
        ],
        'sealed/all.yaml': [secret('db'), helmRelease('sealed', { values: { password: CIPHERTEXT } })].map((one) => ({
          ...one,
          sops: { mac: CIPHERTEXT, version: '3.9.0' },
        })),
        'moved/map.yaml': configMap('settings', {}, { namespace: 'a' }),
      });
      const result = await t.trueup(
        'import flux -f repository/cluster --checkout repository --service-account deployer',
      );
      const apps = objectsIn(ok(result));
      const { infra, ingress, shop, db, cache, moved, secrets, sealed, ...others } = byName(apps);
      const after = (...names) => names.map((name) => ({ name }));

      expect(others).toEqual({});
      expect([secrets.suspend, sealed.suspend, sealed.params]).toEqual([undefined, true, { password: CIPHERTEXT }]);
      expect(infra).toMatchObject({ serviceAccountName: 'deployer', kustomize: { filesAbove: true } });
      expect(infra.overrides.map(({ resources }) => resources)).toEqual([
        [{ kind: 'HelmRelease.helm.toolkit.fluxcd.io' }],
      ]);
      expect(ingress).toMatchObject({
        in: 'flux-system',
        namespace: 'ingress',
        params: { env: 'prod' },
        dependsOn: after('infra'),
      });
      expect(shop.dependsOn).toEqual(after('infra', 'ingress'));
      // It needs a Secret of its own namespace, and must not wait for a Deployment that may be waiting for it.
      expect(db).toMatchObject({
        in: 'shop',
        params: { size: 3 },
        dependsOn: after('infra', 'ingress').map((one) => ({ ...one, ...inFluxSystem })),
      });
      expect([infra, ingress, shop, db, cache, moved].map(({ approval, suspend }) => approval ?? suspend)).toEqual([
        ...Array(4).fill(undefined),
        true,
        'manual',
      ]);
      for (const said of [
        'may fill in ${password}',
        'would not apply ConfigMap b/settings, ConfigMap a/settings as Flux does',
      ]) {
        expect(result.stderr).toContain(said);
        expect(result.stdout.split('\n').find((line) => line.includes(said))).toMatch(/^# - /);
      }
      await expectAccepted(t, apps);

      // No Flux is installed here, and the override keeps its kinds from being applied.
      const components = { all: { path: 'shop' } };
      t.write({
        'repository/trueup.yaml': {
          apiVersion: 'trueup.dev/v1',
          kind: 'Project',
          name: 'app',
          components,
          overrides: shop.overrides,
        },
      });
      const plan = JSON.parse((await t.trueup(`diff --project repository -n ${t.ns} -o json`)).stdout);
      expect([plan.errors, plan.changes.map(({ object }) => object.kind)]).toEqual([[], ['Deployment']]);
    },
  );

  test("sees in a checkout what an Application's path holds, and keeps a note inside its comment", async (context) => {
    const t = await fixture(context);
    const from = (path) => ({ source: { repoURL: REPOSITORY, path } });
    const sources = [
      { repoURL: 'https://charts.example', chart: 'db', helm: { valueFiles: ['$v/values/db.yaml'], values: 'b: 2' } },
      { repoURL: REPOSITORY, ref: 'v' },
    ];
    await checkout(t, {
      'flat/a.yaml': configMap('a'),
      'deep/old/a.yaml': configMap('a'),
      'values/db.yaml': 'a: 1\nb: 1\n',
    });
    t.write({
      'apps.yaml': [
        application('flat', from('flat')),
        application('deep', from('deep')),
        application('db', { sources, syncPolicy: { automated: {}, syncOptions: ['a\nkind: Other\u2028b: c'] } }),
      ],
    });
    const result = await t.trueup('import argocd -f apps.yaml --checkout repository --app-namespace apps');
    const apps = objectsIn(ok(result));
    const { flat, deep, db } = byName(apps);
    expect([flat.in, flat.approval, deep.approval, db.params]).toEqual(['apps', undefined, 'manual', { a: 1, b: 2 }]);
    expect(apps.map((app) => Object.keys(app).join())).toEqual(Array(3).fill('apiVersion,kind,metadata,spec'));
    expect(result.stderr).toMatch(/the Apps in apps run as the ServiceAccount default.*\n.*--service-account/);
    t.write({ 'chart.yaml': application('db', { source: { repoURL: 'https://charts.example', chart: 'db' } }) });
    expect(ok(await t.trueup('import argocd -f chart.yaml --checkout repository'))).toMatch(
      /^# the checkout is not used/m,
    );
    expect((await t.trueup('import argocd -f apps.yaml --checkout nowhere')).stderr).toContain(
      'nowhere: is not a git checkout',
    );
  });

  test('reads a cluster, and prints no value of a Secret', async (context) => {
    const t = await fixture(context);
    const [source, charts] = FLUX_SOURCES.map((one) => ({ ...one, metadata: { name: one.metadata.name } }));
    const entries = [{ id: `${t.ns}_db_helm.toolkit.fluxcd.io_HelmRelease` }, { id: `${t.ns}_a__ConfigMap` }];
    const labels = { 'kustomize.toolkit.fluxcd.io/name': 'shop', 'kustomize.toolkit.fluxcd.io/namespace': t.ns };
    const chart = { spec: { chart: 'db', sourceRef: { kind: 'HelmRepository', name: 'charts' } } };
    const objects = [
      source,
      charts,
      {
        ...kustomization('shop', { postBuild: { substituteFrom: [{ kind: 'Secret', name: 'vars' }] } }),
        status: { inventory: { entries } },
      },
      helmRelease('db', { chart, values: { url: 'db://me:hunter2@db' } }, { labels }),
      { ...application('web', { source: { repoURL: REPOSITORY } }), status: { sourceType: 'Kustomize' } },
    ];
    for (const { apiVersion, kind } of objects) {
      const [[group, version], plural] = [apiVersion.split('/'), `${kind.toLowerCase().replace(/y$/, 'ie')}s`];
      const { spec, ...rest } = crd(group, { name: version });
      const name = `${plural}.${group}`;
      const { body } = await t.client.create(CRDS, {
        ...rest,
        metadata: { name },
        spec: { ...spec, names: { kind, plural } },
      });
      context.onTestFinished(() => t.client.delete(CRDS, { name, uid: body.metadata.uid }));
    }
    for (const object of [
      ...objects,
      secret('vars', { pw: 'hunter2' }),
      argoSecret('login', 'repository', { url: REPOSITORY, password: 'hunter2' }),
    ]) {
      const resource = await eventually(() => t.resourceOf(object.kind));
      await t.client.create(resource, { ...object, metadata: { ...object.metadata, namespace: t.ns } });
    }

    const results = [await t.trueup(`import flux -n ${t.ns} -o json`), await t.trueup('import argocd -A -o json')];
    const { shop, db, web } = byName(results.flatMap((result) => JSON.parse(ok(result)).items));
    expect(shop.overrides[0].resources).toEqual([{ kind: 'HelmRelease.helm.toolkit.fluxcd.io' }]);
    expect(db).toMatchObject({ params: { url: 'db://me:${pw}@db' }, suspend: true, dependsOn: [{ name: 'shop' }] });
    expect([web.source.secretRef, web.approval]).toEqual([{ name: 'login' }, undefined]);
    expect(results.map(({ all }) => all).join()).not.toMatch(/hunter2|aHVudGVyMg/);
    expect(t.relay.writes()).toEqual([]);
    expect((await t.trueup('import flux -n default')).stderr).toContain('the namespace "default" has no Kustomization');
  });

  // Argo CD 3.4 writes objects in these ways. It renders a chart with `helm template`, and keeps no record of it.
  test.runIf(has('helm')).for([
    ['client-side, with a label', 'apply', { labels: { 'app.kubernetes.io/instance': 'app' } }],
    [
      'server-side, with an annotation',
      'apply --server-side',
      { annotations: { 'argocd.argoproj.io/tracking-id': 'app' } },
    ],
  ])(
    'taking a chart over from Argo CD keeps its password, and restarts no Pod: %s',
    async ([, apply, marks], context) => {
      const t = await fixture(context);
      const web = deployment('web');
      web.spec.template.metadata.annotations = {
        'checksum/login': '{{ include (print .Template.BasePath `/login.yaml`) . | sha256sum }}',
        release: '{{ .Release.Revision }} {{ .Release.IsInstall }}',
      };
      t.write({
        'chart/Chart.yaml': 'apiVersion: v2\nname: shop\nversion: 1.0.0\n',
        'chart/templates/login.yaml': secret('login', { password: '{{ randAlphaNum 16 }}' }),
        'chart/templates/web.yaml': web,
      });
      const rendered = objectsIn(await t.helm('template app ./chart'));
      const marked = rendered.map((object) => ({ ...object, metadata: { ...object.metadata, ...marks } }));
      await t.kubectl(apply, '--field-manager argocd-controller -f -', marked);
      const read = async () => [(await t.get('Secret', 'login')).data, (await t.get('Deployment', 'web')).spec];
      const before = await read();

      expect((await t.converge('chart')).all).toContain(
        'generated under Argo CD is kept in Secret login, Deployment web',
      );
      expect(await read()).toEqual(before);
      const { labels, annotations } = (await t.get('Deployment', 'web')).metadata;
      expect(Object.keys({ ...labels, ...annotations }).join()).not.toMatch(/argocd|instance|last-applied/);
    },
  );
});
