// What each field of Flux becomes. test/cluster/import.test.js has checkouts, clusters and takeovers.

import { describe, expect, test } from 'vitest';
import { expectApp, imported, MANUAL, SUSPENDED } from '../support/import.js';
import {
  artifactGenerator,
  FLUX_SOURCES,
  fluxSource,
  helmRelease,
  kustomization,
  REPOSITORY,
} from '../support/peers.js';

const LEFT_OUT = { metadata: { annotations: { 'kustomize.toolkit.fluxcd.io/reconcile': 'disabled' } } };

const flux = (...objects) => imported('flux', [...objects, ...FLUX_SOURCES]);

describe('a Kustomization', () => {
  const patch = (text, target) => ({ patches: [{ patch: JSON.stringify(text), target }] });
  const operations = [{ op: 'remove', path: '/spec/a' }];

  test.for([
    [
      'nothing special',
      { path: './web/' },
      { source: { git: { url: REPOSITORY, ref: 'main' }, path: 'web' }, prune: undefined, deletionPolicy: 'Delete' },
    ],
    ['no pruning', { prune: false }, { prune: false, deletionPolicy: undefined }],
    [
      'orphans',
      { deletionPolicy: 'Orphan', suspend: true, force: true },
      { ...SUSPENDED, deletionPolicy: undefined, replace: true },
    ],
    ['a target namespace', { targetNamespace: 'a' }, { ...MANUAL, namespace: 'a' }, ['moves every object']],
    ['components', { components: ['../a'] }, SUSPENDED, ['spec.components']],
    [
      'variables',
      { postBuild: { substitute: { a: '1' }, substituteFrom: [{ kind: 'Secret', name: 'vars', optional: true }] } },
      { substitute: true, params: { a: '1' }, paramsFrom: [{ kind: 'Secret', name: 'vars', optional: true }] },
    ],
    [
      'a variable in a patch',
      { postBuild: { substitute: { a: '1' } }, ...patch({ kind: 'Pod', metadata: { name: 'a' }, spec: '${a}' }) },
      SUSPENDED,
      ['does not reach'],
    ],
    [
      'a patch with a target',
      patch(operations, { group: 'apps', kind: 'Deployment', name: '(a|b)', labelSelector: 'x in (1, 2),!y' }),
      {
        overrides: [
          {
            resources: ['a', 'b'].map((name) => ({
              kind: 'Deployment.apps',
              name,
              labelSelector: {
                matchExpressions: [
                  { key: 'x', operator: 'In', values: ['1', '2'] },
                  { key: 'y', operator: 'DoesNotExist' },
                ],
              },
            })),
            jsonPatch: operations,
          },
        ],
      },
    ],
    [
      'a pattern as a target',
      patch(operations, { name: 'web-.*' }),
      { ...SUSPENDED, overrides: undefined },
      ['by a pattern'],
    ],
    [
      'a patch that deletes',
      patch({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'a' }, $patch: 'delete' }),
      { overrides: [{ resources: [{ kind: 'Pod', name: 'a' }], merge: LEFT_OUT }] },
    ],
    ['a patch that replaces', patch({ spec: { $patch: 'replace' } }, { kind: 'Pod' }), SUSPENDED, ['directives']],
    [
      'an identity and keys',
      { serviceAccountName: 'team', decryption: { provider: 'sops', secretRef: { name: 'age' } } },
      { serviceAccountName: 'team', decryption: { secretRef: { name: 'age' } } },
    ],
    [
      'another cluster',
      { kubeConfig: { secretRef: { name: 'edge', key: 'config' } }, serviceAccountName: 'team' },
      { ...MANUAL, kubeConfig: { secretRef: { name: 'edge', key: 'config' } }, serviceAccountName: undefined },
      ['spec.serviceAccountName'],
    ],
    [
      "a cloud's cluster",
      { kubeConfig: { configMapRef: { name: 'edge' } } },
      { ...SUSPENDED, kubeConfig: { secretRef: { name: 'web-cluster' } } },
      ['spec.kubeConfig'],
    ],
    [
      'rules of health',
      { healthCheckExprs: [{ apiVersion: 'example.com/v1', kind: 'Db', current: 'a', inProgress: 'b' }] },
      { readiness: [{ kind: 'Db.example.com', ready: '!(b) && (a)' }] },
    ],
    [
      'a dependency that is not there',
      { dependsOn: [{ name: 'db', namespace: 'a' }] },
      { dependsOn: [{ name: 'db', namespace: 'a' }] },
      ['a/db, which is not imported'],
    ],
  ])('with %s', async ([, spec, wanted, said]) => {
    expectApp(await flux(kustomization('web', spec)), wanted, said);
  });

  test.for([
    ['GitRepository', {}, 'master'],
    ['GitRepository', { branch: 'a', tag: 'b' }, 'refs/tags/b'],
    ['GitRepository', { tag: 'b', semver: '1.x' }, '1.*'],
    ['GitRepository', { semver: '1.2.3' }, '=1.2.3'],
    ['GitRepository', { name: 'refs/pull/1/head', commit: 'abc' }, 'abc'],
    ['OCIRepository', { tag: 'a', digest: 'sha256:ab' }, 'sha256:ab'],
  ])('follows a %s at %j', async ([kind, ref, wanted]) => {
    const source = fluxSource(kind, 'own', {
      url: 'oci://registry.example/a',
      ref,
      interval: '1h0m0s',
      timeout: '60s',
    });
    const { spec, said } = await flux(kustomization('web', { sourceRef: { kind, name: 'own' } }), source);
    expect([(spec.source.git ?? spec.source.oci).ref, spec.interval, said]).toEqual([wanted, '1h', []]);
  });

  test('with no wait does not make a dependant wait for the custom resources that Flux does not check', async () => {
    const entries = ['_a_example.com_Issuer', 'a_b_example.com_Db', 'a_c__ConfigMap'].map((id) => ({ id }));
    const base = kustomization('base', { healthChecks: [{ apiVersion: 'example.com/v1', kind: 'Db', name: 'b' }] });
    const result = await flux(
      { ...base, status: { inventory: { entries } } },
      kustomization('web', { dependsOn: [{ name: 'base' }] }),
    );
    expectApp(result, { readiness: [{ kind: 'Issuer.example.com', ready: 'true' }] }, ['spec.wait is off']);
  });

  test("is told of its source's fields, and of a Secret in another namespace", async () => {
    const spec = { url: REPOSITORY, secretRef: { name: 'login' }, ignore: '*.md' };
    const result = await flux(
      kustomization('web', { sourceRef: { kind: 'GitRepository', name: 'own', namespace: 'a' } }),
      fluxSource('GitRepository', 'own', spec, { namespace: 'a' }),
    );
    expectApp(result, MANUAL, [
      'spec.ignore is not carried over',
      'copy the Secret a/login to the namespace flux-system',
    ]);
    expect(result.notes.filter(({ code }) => code === 'ObjectNotImported').map(({ object }) => object.name)).toEqual([
      'repo',
      'charts',
    ]);
  });

  test.for([
    [
      [
        { from: '@r/apps/base/**', to: '@artifact/base/' },
        { from: '@r/apps/prod/', to: '@artifact/' },
      ],
      [],
    ],
    [
      [
        { from: '@r/lib/**', to: '@artifact/base/' },
        { from: '@r/apps/prod/**', to: '@artifact/prod/' },
      ],
      ['copy[0]'],
    ],
  ])('reads a generated artifact from its repository: %j', async ([copy, said]) => {
    const result = await flux(
      kustomization('web', { sourceRef: { kind: 'ExternalArtifact', name: 'apps' }, path: './prod' }),
      artifactGenerator('all', {
        sources: [{ alias: 'r', kind: 'GitRepository', name: 'repo' }],
        artifacts: [{ name: 'apps', copy }],
      }),
    );
    expectApp(
      result,
      { source: { git: { url: REPOSITORY, ref: 'main' }, path: 'apps/prod' }, ...(said[0] && SUSPENDED) },
      said,
    );
  });
});

describe('a HelmRelease', () => {
  const inGit = (spec) => ({
    chart: {
      spec: {
        chart: './charts/web',
        sourceRef: { kind: 'GitRepository', name: 'repo' },
        reconcileStrategy: 'Revision',
        ...spec,
      },
    },
  });
  const both = (settings) => ({ install: settings, upgrade: settings });

  test.for([
    [
      'nothing special',
      {},
      {
        source: { chart: { repository: 'https://charts.example', name: 'web' } },
        helm: { release: 'web', crds: 'create' },
        adopt: true,
        wait: true,
      },
    ],
    [
      'a target namespace',
      { targetNamespace: 'a', storageNamespace: 'a' },
      { namespace: 'a', helm: { release: 'a-web', crds: 'create' } },
    ],
    [
      'a long name',
      { releaseName: 'a'.repeat(54) },
      { helm: { release: expect.stringMatching(/^a{40}-[\da-f]{12}$/), crds: 'create' } },
    ],
    ['no drift detection', { driftDetection: undefined }, {}, ['always repairs drift']],
    [
      'no hooks, and new CRDs',
      both({ disableHooks: true, crds: 'CreateReplace' }),
      { helm: { release: 'web', hooks: 'skip' } },
    ],
    ['no hooks at an install', { install: { disableHooks: true } }, MANUAL, ['spec.install.disableHooks']],
    [
      'remediation',
      { upgrade: { remediation: { retries: 2 } }, maxHistory: 0 },
      { rollbackOnFailure: true, history: 100 },
      ['retries'],
    ],
    [
      'values, of which a target path wins',
      {
        values: { auth: { user: 'a', password: 'inline' } },
        valuesFrom: [
          { kind: 'Secret', name: 'a', valuesKey: 'pw', targetPath: 'auth.password' },
          { kind: 'ConfigMap', name: 'b' },
        ],
      },
      {
        params: { auth: { user: 'a' } },
        paramsFrom: [
          { kind: 'ConfigMap', name: 'b', key: 'values.yaml' },
          { kind: 'Secret', name: 'a', key: 'pw', param: 'auth.password' },
        ],
      },
    ],
    [
      'a chart in git',
      inGit({ valuesFiles: ['charts/web/values.yaml', 'env/prod.yaml'] }),
      { source: { git: { url: REPOSITORY, ref: 'main' }, path: 'charts/web' }, valuesFiles: ['../../env/prod.yaml'] },
    ],
    ["files in place of the chart's values", inGit({ valuesFiles: ['prod.yaml'] }), MANUAL, ['no longer replace']],
    [
      'post-renderers',
      {
        postRenderers: [{ kustomize: { images: [{ name: 'a', newName: 'b' }] } }],
        commonMetadata: { labels: { a: 'b' } },
      },
      {
        overrides: [
          { image: { from: 'a', registry: '', repository: 'b' } },
          { merge: { metadata: { labels: { a: 'b' } } } },
        ],
      },
    ],
  ])('with %s', async ([, spec, wanted, said]) => {
    expectApp(await flux(helmRelease('web', spec)), wanted, said);
  });

  test('yields its name to a Kustomization, and keeps its release and its dependants', async () => {
    const dependsOn = [{ name: 'web' }];
    const { apps } = await flux(
      helmRelease('web'),
      helmRelease('a', { dependsOn }),
      kustomization('web'),
      kustomization('b', { dependsOn }),
    );
    expect(apps.map(({ metadata, spec }) => [metadata.name, spec.helm?.release, spec.dependsOn?.[0].name])).toEqual([
      ['web', undefined, undefined],
      ['b', undefined, 'web'],
      ['web-helmrelease', 'web', undefined],
      ['a', 'a', 'web-helmrelease'],
    ]);
  });

  test('gives no App without its source', async () => {
    const { apps, said } = await imported('flux', helmRelease('web'));
    expect([apps, said]).toEqual([
      [],
      ['gives no App: its source, the HelmRepository flux-system/charts, was not found'],
    ]);
  });
});
