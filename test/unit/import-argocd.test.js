// What each field of Argo CD becomes. test/cluster/import.test.js has checkouts, clusters and takeovers.

import { describe, expect, test } from 'vitest';
import { expectApp, imported, MANUAL, SUSPENDED } from '../support/import.js';
import {
  application,
  APPLICATION_SPEC,
  applicationSet,
  appProject,
  argoSecret,
  kustomization,
  REPOSITORY,
} from '../support/peers.js';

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

test.for([
  [[application('a'), application('a', { project: 'b' })], 'is declared twice'],
  [[application(undefined)], 'needs a kind, a metadata.name'],
  [[kustomization('a')], 'the files have no Application'],
])('bad input is refused: %#', async ([objects, message]) => {
  await expect(imported('argocd', objects)).rejects.toThrow(message);
});
