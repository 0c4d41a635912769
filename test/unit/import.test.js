// What each field of Argo CD and Flux becomes. test/cluster/import.test.js has checkouts, clusters and takeovers.

import { describe, expect, test } from 'vitest';
import { importFromPeer } from '../../src/server/import/import.ts';
import {
  application,
  APPLICATION_SPEC,
  applicationSet,
  appProject,
  argoSecret,
  artifactGenerator,
  FLUX_SOURCES,
  fluxSource,
  helmRelease,
  kustomization,
  REPOSITORY,
} from '../support/peers.js';
import { asText } from '../support/process.js';

const LEFT_OUT = { metadata: { annotations: { 'kustomize.toolkit.fluxcd.io/reconcile': 'disabled' } } };

async function imported(tool, objects, options) {
  const { apps, notes } = await importFromPeer({
    tool,
    paths: ['-'],
    kustomizations: [],
    checkouts: [],
    stdin: [asText(objects)],
    signal: new AbortController().signal,
    ...options,
  });
  const said = apps.flatMap((one) => one.notes).filter(({ code }) => code !== 'ContentsUnknown');
  const printed = JSON.parse(JSON.stringify(apps.flatMap(({ app }) => app ?? [])));
  return { apps: printed, spec: printed[0]?.spec, said: said.map(({ message }) => message), notes };
}

/** Each field of `wanted` is compared whole, and the App is held only if `wanted` says so. `said` are all the notes. */
function expectApp(result, wanted, said = []) {
  const all = { approval: undefined, suspend: undefined, ...wanted };
  expect(result.said).toEqual(said.map((part) => expect.stringContaining(part)));
  expect(Object.fromEntries(Object.keys(all).map((key) => [key, result.spec[key]]))).toEqual(all);
}

const [MANUAL, SUSPENDED] = [{ approval: 'manual' }, { suspend: true }];

describe('an Application', () => {
  const from = (source) => ({ source: { repoURL: REPOSITORY, path: 'web', ...source } });
  const chart = (helm) => ({
    source: { repoURL: 'registry.example/charts', chart: 'db', targetRevision: '1.x', helm },
  });
  const options = (...syncOptions) => ({ syncPolicy: { ...APPLICATION_SPEC.syncPolicy, syncOptions } });

  test.for([
    [
      'nothing special',
      {},
      { source: { git: { url: REPOSITORY }, path: 'web' }, prune: undefined, deletionPolicy: undefined },
    ],
    ['a manual sync', { syncPolicy: {} }, { ...MANUAL, prune: false }, ['selfHeal is off']],
    [
      'a disabled sync',
      { syncPolicy: { automated: { enabled: false, prune: true } } },
      { ...MANUAL, prune: false },
      ['selfHeal'],
    ],
    ['no pruning', { syncPolicy: { automated: { selfHeal: true, allowEmpty: false } } }, { prune: false }],
    [
      'sync options',
      options('CreateNamespace=true', 'ServerSideApply=true', 'Force=true'),
      { createNamespace: true, replace: true },
    ],
    ['an unknown option', options('New=true'), MANUAL, ['syncOptions[0] (New=true) is not carried over']],
    ['an unknown field', { future: { on: false } }, MANUAL, ['spec.future.on is not carried over']],
    ['a field of the wrong type', { revisionHistoryLimit: '3' }, SUSPENDED, ['must be a number, but is a string']],
    ['a harmless field', { info: [{ name: 'a', value: 'b' }] }, {}, ['spec.info is not carried over']],
    ['a folder that may have others below', from({}), MANUAL, ['directory.recurse is off']],
    ['an exclusion', from({ directory: { recurse: true, exclude: 'a' } }), SUSPENDED, ['directory.exclude']],
    ['a plugin', from({ plugin: {} }), SUSPENDED, ['runs no plugin']],
    [
      'a login in its URL',
      from({ repoURL: 'https://me:pw@git.example/shop.git', kustomize: {} }),
      { source: { git: { url: REPOSITORY }, path: 'web' } },
      ['has a login'],
    ],
    [
      'a chart, whose parameters beat its values',
      chart({
        values: 'ignored: true',
        valuesObject: { image: { tag: 'a', pull: 'always' }, hosts: [{ name: 'x', tls: true }] },
        parameters: [
          { name: 'size', value: '007', forceString: true },
          { name: 'size', value: '3' },
          { name: 'image.tag', value: '1.10' },
          { name: 'hosts[0].name', value: '$ARGOCD_APP_NAME.example' },
          { name: 'notes.a\\.b', value: '{1,x\\,y}' },
          { name: 'on', value: 'true' },
        ],
        skipCrds: true,
      }),
      {
        source: { chart: { repository: 'oci://registry.example/charts', name: 'db', version: '1.x' } },
        helm: { release: 'web', crds: 'skip' },
        params: {
          image: { tag: '1.10', pull: 'always' },
          hosts: [{ name: 'web.example', tls: true }],
          size: '007',
          notes: { 'a.b': [1, 'x,y'] },
          on: true,
        },
      },
    ],
    [
      'files of values',
      from({ helm: { releaseName: 'shop', valueFiles: ['prod.yaml', '/common/all.yaml'], values: 'a: 1' } }),
      { valuesFiles: ['prod.yaml', '../common/all.yaml'], params: { a: 1 }, helm: { release: 'shop' } },
    ],
    ['a file inside a chart', chart({ valueFiles: ['values.yaml', 'prod.yaml'] }), SUSPENDED, ['valueFiles[1]']],
    [
      'a variable that changes',
      chart({ parameters: [{ name: 'a', value: '$ARGOCD_APP_REVISION' }] }),
      SUSPENDED,
      ['parameters[0]'],
    ],
    [
      'values from a source in the same repository',
      { sources: [from({ helm: { valueFiles: ['$v/env/prod.yaml'] } }).source, { repoURL: REPOSITORY, ref: 'v' }] },
      { valuesFiles: ['../env/prod.yaml'] },
    ],
    [
      'values from another source',
      { sources: [chart({ valueFiles: ['$v/prod.yaml'] }).source, { repoURL: REPOSITORY, ref: 'v' }] },
      SUSPENDED,
      ['spec.sources[0].helm.valueFiles[0]'],
    ],
    [
      'images',
      from({ kustomize: { images: ['web:2', 'db=mirror.example:5000/team/db:3', 'cache@sha256:ab'] } }),
      {
        overrides: [
          { image: { from: 'web', tag: '2' } },
          { image: { from: 'db', registry: 'mirror.example:5000', repository: 'team/db', tag: '3' } },
          { image: { from: 'cache', tag: '', digest: 'sha256:ab' } },
        ],
      },
    ],
    ['a prefix', from({ kustomize: { namePrefix: 'a-' } }), SUSPENDED, ['namePrefix']],
    [
      'a namespace that overrides',
      from({ kustomize: { namespace: 'a' } }),
      { ...MANUAL, namespace: 'a' },
      ['moves every object'],
    ],
    [
      'differences to ignore',
      {
        ...options('RespectIgnoreDifferences=true'),
        ignoreDifferences: [
          { group: 'apps', kind: 'Deployment', name: 'web', jsonPointers: ['/spec/replicas'] },
          { group: '*', kind: '*', managedFieldsManagers: ['vpa'] },
          {
            kind: 'Pod',
            jqPathExpressions: [
              '.webhooks[]?.clientConfig["a.b"]',
              '.spec.containers[] | select(.name == "a") | .image',
            ],
          },
        ],
      },
      {
        ignore: [
          { resources: [{ kind: 'Deployment.apps', name: 'web' }], paths: ['/spec/replicas'] },
          { managers: ['vpa'] },
          { resources: [{ kind: 'Pod' }], paths: ['webhooks[*].clientConfig["a.b"]', 'spec.containers[name=a].image'] },
        ],
      },
    ],
    [
      'jq that is no path',
      { ignoreDifferences: [{ kind: 'Pod', jqPathExpressions: ['.a | keys'] }] },
      MANUAL,
      ['jqPathExpressions[0]'],
    ],
    [
      'a cluster whose Secret is not there',
      { destination: { name: 'edge', namespace: 'a' } },
      { ...SUSPENDED, kubeConfig: { secretRef: { name: 'web-cluster' } } },
      ['Secret was not found'],
    ],
  ])('with %s', async ([, spec, wanted, said]) => {
    expectApp(await imported('argocd', application('web', spec)), wanted, said);
  });

  test('gets its Secrets by name, the windows of its project, and none of the marks of its parent', async () => {
    const window = (schedule, more) => ({ kind: 'deny', schedule, duration: '1.5h', ...more });
    const result = await imported('argocd', [
      application(
        'web',
        { project: 'shop', destination: { server: 'https://edge.example/k8s', namespace: 'prod' } },
        {
          finalizers: ['resources-finalizer.argocd.argoproj.io/background'],
          labels: { team: 'a', 'app.kubernetes.io/instance': 'root' },
        },
      ),
      appProject('shop', {
        sourceRepos: ['*'],
        syncWindows: [
          window('1 * * * *', { clusters: ['https://*'], timeZone: 'Asia/Tokyo' }),
          window('2 * * * *', { applications: ['db'], manualSync: true }),
          window('3 * * * *', { applications: ['w*'], namespaces: ['dev'], andOperator: true }),
        ],
      }),
      argoSecret('edge', 'cluster', { server: 'https://edge.example/k8s', config: '{"bearerToken":"hunter2"}' }),
      argoSecret('host', 'repo-creds', { url: 'https://git.example', password: 'hunter2' }),
      argoSecret('longer', 'repo-creds', { url: 'https://git.example/sh', password: 'hunter2' }),
      argoSecret('of-others', 'repository', { url: REPOSITORY, project: 'bank', password: 'hunter2' }),
    ]);
    expectApp(result, {
      source: { git: { url: REPOSITORY }, path: 'web', secretRef: { name: 'longer' } },
      kubeConfig: { secretRef: { name: 'edge' } },
      windows: [{ kind: 'deny', schedule: '1 * * * *', duration: '1h30m', timeZone: 'Asia/Tokyo' }],
      deletionPolicy: 'Delete',
    });
    expect(result.apps[0].metadata).toEqual({ name: 'web', namespace: 'argocd', labels: { team: 'a' } });
    expect(JSON.stringify(result)).not.toContain('hunter2');
  });

  test('gives an App for each source, under a name that an App can have', async () => {
    const sources = [chart({ releaseName: 'db' }).source, APPLICATION_SPEC.source];
    const { apps } = await imported('argocd', application('a.b', { sources }));
    expect(apps.map(({ metadata, spec }) => `${metadata.name} ${spec.approval}`)).toEqual([
      'a-b-db manual',
      'a-b-2 manual',
    ]);
  });

  test('gives no App that would not be valid', async () => {
    const { apps, said } = await imported('argocd', application('web', chart({ releaseName: 'a.b' })));
    expect([apps, said]).toEqual([[], [expect.stringContaining('would not be valid (spec.helm.release')]]);
  });
});

describe('an ApplicationSet', () => {
  const set = (generators, name, spec, more) =>
    applicationSet('all', {
      generators,
      template: { metadata: { name }, spec: { ...APPLICATION_SPEC, ...spec } },
      ...more,
    });
  const git = {
    repoURL: REPOSITORY,
    revision: 'HEAD',
    directories: [{ path: 'apps/*' }, { path: 'apps/old', exclude: true }],
  };

  test('gives an AppSet', async () => {
    const generators = [
      { matrix: { generators: [{ git }, { clusters: { selector: { matchLabels: { tier: 'prod' } } } }] } },
    ];
    const spec = {
      source: { repoURL: REPOSITORY, path: '{{ .path.path }}', kustomize: {} },
      destination: { server: '{{.server}}', namespace: '{{.path.basenameNormalized}}' },
    };
    const name = '{{.path.basename}}-{{index .metadata.labels "a/b"}}';
    const { apps, said } = await imported('argocd', set(generators, name, spec, { goTemplate: true }));
    expect([apps[0].kind, said]).toEqual(['AppSet', []]);
    expect(apps[0].spec).toEqual({
      generators: [
        {
          product: [
            { git: { url: REPOSITORY, folders: ['apps/*'], exclude: ['apps/old'] } },
            { clusters: { selector: { matchLabels: { tier: 'prod', 'argocd.argoproj.io/secret-type': 'cluster' } } } },
          ],
        },
      ],
      template: {
        metadata: { name: '{{folder.name}}-{{cluster.labels["a/b"]}}' },
        spec: {
          source: { git: { url: REPOSITORY }, path: '{{folder.path}}' },
          kubeConfig: { secretRef: { name: '{{cluster.name}}' } },
          namespace: '{{folder.name | slug}}',
          deletionPolicy: 'Delete',
        },
      },
    });
  });

  test('holds its Apps for a field that is not known', async () => {
    const { spec, said } = await imported(
      'argocd',
      set([{ list: { elements: [{ a: 'x' }] } }], '{{a}}', {}, { templatePatch: 'x' }),
    );
    expect([spec.generators, spec.template.spec.approval]).toEqual([[{ list: [{ a: 'x' }] }], 'manual']);
    expect(said).toEqual([expect.stringContaining('spec.templatePatch is not carried over')]);
  });

  test.for([
    [[{ pullRequest: {} }], 'a', {}, 'nothing like spec.generators[0]'],
    [[{ git }], '{{ .path.basename | lower }}', {}, 'does more than name parameters'],
    [[{ git }], '{{cluster}}', {}, 'no parameter like cluster'],
    [
      [{ list: { elements: [{ url: 'x' }] } }],
      'a',
      { destination: { server: '{{url}}' } },
      'its destination is a parameter',
    ],
  ])('gives way to its Applications: %j', async ([generators, name, spec, why]) => {
    const made = application('made', {}, { ownerReferences: [{ kind: 'ApplicationSet', name: 'all' }] });
    const { apps, said } = await imported('argocd', [set(generators, name, spec), made]);
    expect([apps.map(({ metadata }) => metadata.name), said]).toEqual([['made'], [expect.stringContaining(why)]]);
  });
});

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

test.for([
  [[application('a'), application('a', { project: 'b' })], 'is declared twice'],
  [[application(undefined)], 'needs a kind, a metadata.name'],
  [[kustomization('a')], 'the files have no Application'],
])('bad input is refused: %#', async ([objects, message]) => {
  await expect(imported('argocd', objects)).rejects.toThrow(message);
});
