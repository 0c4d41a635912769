import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { distribute } from '../../src/placement/distribute.ts';
import { divide } from '../../src/placement/divide.ts';
import { override, withImageParts } from '../../src/placement/override.ts';
import { checkRules } from '../../src/placement/rules.ts';
import { soakLeft } from '../../src/app/rollout/soak.ts';
import { wavesOf } from '../../src/app/rollout/waves.ts';
import { claim, configMap, deployment, secret } from '../support/objects.js';

const SEED = { seed: 7, numRuns: 300 };
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

describe('dividing replicas', () => {
  test.each([
    [4, [{}, {}, {}], [2, 1, 1]],
    [1, [{}, {}, {}], [1, 0, 0]],
    [0, [{ min: 1 }, {}], [0, 0]],
    [9, [{ weight: 2 }, {}], [6, 3]],
    [9, [{ weight: 2, max: 2 }, {}], [2, 7]],
    [9, [{ weight: 100 }, { min: 4 }], [5, 4]],
    [3, [{ weight: 0, min: 1 }, {}], [1, 2]],
    [2_000_000_000, [{}, { weight: 3 }], [500_000_000, 1_500_000_000]],
    [3, [{ min: 2 }, { min: 2 }], 'the minimums add up to 4'],
    [3, [{ max: 1 }, { weight: 0 }], 'the clusters take at most 1'],
  ])('%i over %j', (total, shares, expected) => expect(divide(total, shares)).toEqual(expected));

  const share = fc.record(
    { weight: fc.integer({ min: 1, max: 9 }), min: fc.nat(2), max: fc.integer({ min: 2, max: 40 }) },
    { requiredKeys: [] },
  );
  const cases = [fc.integer({ min: 1, max: 80 }), fc.array(share, { minLength: 1, maxLength: 7 })];

  test('is exact, within bounds, and one more replica moves no other', () =>
    fc.assert(
      fc.property(...cases, (total, shares) => {
        const [counts, more] = [divide(total, shares), divide(total + 1, shares)];
        fc.pre(Array.isArray(counts) && Array.isArray(more));
        expect(sum(counts)).toBe(total);
        expect(shares.every(({ min = 0, max = Infinity }, at) => counts[at] >= min && counts[at] <= max)).toBe(true);
        expect(sum(more.map((count, at) => Math.abs(count - counts[at])))).toBe(1);
      }),
      SEED,
    ));

  test('a cluster that joins only takes from the others', () =>
    fc.assert(
      fc.property(...cases, share, (total, shares, joining) => {
        const [before, after] = [divide(total, shares), divide(total, [...shares, joining])];
        fc.pre(Array.isArray(before) && Array.isArray(after));
        expect(before.every((count, at) => after[at] <= count)).toBe(true);
      }),
      SEED,
    ));
});

const CLUSTERS = [
  { name: 'a', labels: { region: 'eu', gpu: 'yes' } },
  { name: 'b', labels: { region: 'eu' } },
  { name: 'c', labels: { region: 'us' } },
];
function spread(objects, rules, extras = {}, clusters = CLUSTERS) {
  const destinations = clusters.map((cluster) => ({ ...cluster, namespace: 'home', objects, ...extras[cluster.name] }));
  checkRules(rules, destinations);
  return distribute(destinations, rules).objects;
}
const holders = (byCluster, name = 'web') =>
  [...byCluster]
    .flatMap(([cluster, objects]) => (objects.some(({ metadata }) => metadata.name === name) ? cluster : []))
    .join('');
const expression = (key, operator, values) => ({ clusterSelector: { matchExpressions: [{ key, operator, values }] } });
const tainted = (effect, presence) => ({
  a: { taints: [{ key: 'full', value: 'very', effect }], presenceOf: () => presence },
});

describe('placement', () => {
  test.each([
    ['no rule', [], {}, 'abc'],
    [
      'the first rule that matches',
      [{ resources: [{ kind: 'Job' }], clusters: ['a'] }, { clusters: ['b'] }, { clusters: ['c'] }],
      {},
      'b',
    ],
    [
      'names and a selector together',
      [{ clusters: ['b', 'c'], clusterSelector: { matchLabels: { region: 'eu' } } }],
      {},
      'b',
    ],
    ['NotIn', [expression('region', 'NotIn', ['eu'])], {}, 'c'],
    ['DoesNotExist', [expression('gpu', 'DoesNotExist')], {}, 'bc'],
    ['the namespace that an object defaults to', [{ resources: [{ namespace: 'home' }], clusters: ['a'] }], {}, 'a'],
    ['NoExecute', [{}], tainted('NoExecute', { isThere: true }), 'bc'],
    ['NoSchedule, where it is not', [{}], tainted('NoSchedule', { isThere: false }), 'bc'],
    ['NoSchedule, where it is', [{}], tainted('NoSchedule', { isThere: true }), 'abc'],
    ['NoSchedule, in a cluster that is down', [{}], tainted('NoSchedule', undefined), 'abc'],
    ['a toleration', [{ tolerations: [{ key: 'full', value: 'very' }] }], tainted('NoExecute'), 'abc'],
    ['a toleration of another value', [{ tolerations: [{ key: 'full', value: 'half' }] }], tainted('NoExecute'), 'bc'],
    [
      'a toleration of another effect',
      [{ tolerations: [{ operator: 'Exists', effect: 'NoSchedule' }] }],
      tainted('NoExecute'),
      'bc',
    ],
    ['a toleration of everything', [{ tolerations: [{ operator: 'Exists' }] }], tainted('NoExecute'), 'abc'],
    ['PreferNoSchedule', [{ maxClusters: 2 }], tainted('PreferNoSchedule'), 'bc'],
  ])('by %s', (_, placement, extras, expected) =>
    expect(holders(spread([deployment('web')], { placement }, extras))).toBe(expected),
  );

  test('maxClusters does not depend on order, and a new cluster displaces at most one', () =>
    fc.assert(
      fc.property(fc.uniqueArray(fc.constantFrom(...'abcdefgh'), { minLength: 4 }), (names) => {
        const chosen = (some) =>
          [
            ...holders(
              spread(
                [deployment('web')],
                { placement: [{ maxClusters: 2 }] },
                {},
                some.map((name) => ({ name })),
              ),
            ),
          ].sort();
        expect(chosen(names.toReversed())).toEqual(chosen(names));
        expect(new Set([...chosen(names), ...chosen(names.slice(1))]).size).toBeLessThanOrEqual(3);
      }),
      SEED,
    ));

  test('odd replicas are spread over the clusters, and a cluster with NoSchedule gains none', () => {
    const placement = [{ replicas: { mode: 'divide' } }];
    const many = Array.from({ length: 90 }, (_, index) => deployment(`web-${index}`, { replicas: 1 }));
    const totals = (byCluster) =>
      [...byCluster.values()].map((objects) => sum(objects.map(({ spec }) => spec.replicas)));
    expect(Math.min(...totals(spread(many, { placement })))).toBeGreaterThan(15);
    const capped = spread(
      [deployment('web', { replicas: 9 })],
      { placement },
      tainted('NoSchedule', { isThere: true, replicas: 1 }),
    );
    expect(totals(capped)).toEqual([1, 4, 4]);
  });

  test('what a workload uses follows it, also where an override makes it use something', () => {
    const pod = {
      serviceAccountName: 'account',
      volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }],
    };
    const objects = [
      deployment('web', { pod, container: { envFrom: [{ configMapRef: { name: 'settings' } }] } }),
      { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'account' } },
      claim('data'),
      configMap('settings'),
      configMap('unused'),
      secret('pull', {}),
    ];
    const byCluster = spread(objects, {
      placement: [
        { resources: [{ kind: 'Deployment' }], clusters: ['a', 'b'] },
        { resources: [{ name: 'settings' }, { name: 'pull' }], clusters: ['c'] },
      ],
      overrides: [
        {
          clusters: ['b'],
          resources: [{ name: 'web' }],
          merge: { spec: { template: { spec: { imagePullSecrets: [{ name: 'pull' }] } } } },
        },
      ],
    });
    expect(['account', 'data', 'settings', 'unused', 'pull'].map((name) => holders(byCluster, name))).toEqual([
      'ab',
      'ab',
      'abc',
      'abc',
      'bc',
    ]);
  });

  test.each([
    [{ placement: [{ clusters: [] }] }, 'placement[0] selects no cluster'],
    [{ placement: [{ clusters: ['aa'] }] }, 'names aa, which is not a cluster'],
    [{ placement: [{ replicas: { mode: 'divide', clusters: { z: {} } } }] }, 'names z, which is not a cluster'],
    [{ placement: [{ replicas: { mode: 'divide', clusters: { a: { min: 2, max: 1 } } } }] }, 'has a min above its max'],
    [{ placement: [{ replicas: { mode: 'divide', clusters: { a: { min: 2 } } } }] }, 'the minimums add up to 2'],
    [{ placement: [{ replicas: { mode: 'duplicate', clusters: { a: {} } } }] }, 'needs the mode divide'],
    [{ overrides: [{ ...expression('region', 'In', ['ue']), merge: {} }] }, 'overrides[0] selects no cluster'],
    [{ overrides: [{ merge: {}, image: {} }] }, 'needs exactly one of'],
  ])('refuses %j', (rules, message) => expect(() => spread([deployment('web')], rules)).toThrow(message));
});

describe('overrides', () => {
  const patch = (op, path, value) => ({ jsonPatch: [{ op, path, value }] });

  test('run in order, and leave the source and the other clusters alone', () => {
    const objects = [configMap('web')];
    const overrides = [
      patch('replace', '/data/colour', 'red'),
      { clusters: ['c'], merge: { data: { colour: null, size: 's' } } },
    ];
    expect([...spread(objects, { overrides }).values()].map(([{ data }]) => data)).toEqual([
      { colour: 'red' },
      { colour: 'red' },
      { size: 's' },
    ]);
    expect(objects).toEqual([configMap('web')]);
  });

  test('a merge matches list items by key', () => {
    const containersOf = (containers) => ({ spec: { template: { spec: { containers } } } });
    const env = [
      { name: 'A', value: '1' },
      { name: 'B', value: '2' },
    ];
    const merge = containersOf([
      {
        name: 'main',
        args: ['y'],
        env: [
          { name: 'A', $patch: 'delete' },
          { name: 'C', value: '3' },
        ],
      },
    ]);
    expect(override(deployment('web', { container: { env, args: ['x'] } }), { merge })).toMatchObject(
      containersOf([
        { name: 'main', image: 'registry.example/app:1', args: ['y'], env: [env[1], { name: 'C', value: '3' }] },
      ]),
    );
  });

  test.each([
    [patch('replace', '/metadata', { name: 'other' }), 'may not change metadata.name'],
    [patch('replace', '', configMap('key')), 'may not change the kind or the group'],
    [patch('add', '/metadata/namespace', 'kube-system'), 'may not change metadata.namespace'],
    [{ jsonPatch: [{ op: 'copy', from: '/stringData/key', path: '/metadata/name' }] }, 'may not change metadata.name'],
    [{ merge: { metadata: { labels: { 'applyset.kubernetes.io/part-of': 'x' } } } }, 'may not change metadata.labels'],
    [{ merge: { metadata: { annotations: { 'trueup.dev/app': 'x' } } } }, 'may not change metadata.annotations'],
    [{ merge: { metadata: null } }, 'leaves no Kubernetes object'],
    [patch('replace', '/data/nothing', 1), 'there is nothing at that path'],
    [patch('test', '/stringData/key', 'other'), 'the value is different'],
    [patch('add', '/__proto__/polluted', 1), 'fails at jsonPatch[0]'],
  ])('refuses %j', (rule, message) => {
    const outcome = override(secret('key', { key: 'MARKER' }), rule);
    expect(outcome).toContain(message);
    expect(outcome).not.toContain('MARKER');
  });

  test.each([
    ['nginx', { registry: 'mirror.example' }, 'mirror.example/nginx'],
    ['team/app:1', { registry: 'mirror.example:5000', tag: '2' }, 'mirror.example:5000/team/app:2'],
    ['localhost:5000/team/app:1', { repository: 'other' }, 'localhost:5000/other:1'],
    ['r.example/app:1@sha256:aa', { tag: '2' }, 'r.example/app:2'],
    ['r.example/app:1@sha256:aa', { registry: '' }, 'app:1@sha256:aa'],
    ['r.example/app:1', { digest: 'sha256:bb', tag: '' }, 'r.example/app@sha256:bb'],
    ['r.example/app:1', { from: 'r.example/app', tag: '2' }, 'r.example/app:2'],
    ['r.example/app:1', { from: 'proxy', tag: '2' }, 'r.example/app:1'],
  ])('the image %s with %j', (image, wanted, expected) => expect(withImageParts(image, wanted)).toBe(expected));
});

describe('waves', () => {
  test('a cluster is in the first that selects it, and the rest go last', () => {
    const waves = [
      { clusters: ['b'], soak: '5m' },
      { ...expression('region', 'In', ['eu']), maxParallel: 2 },
    ];
    expect(wavesOf({ waves }, CLUSTERS)).toEqual([
      { clusters: ['b'], soak: 300_000, maxParallel: Infinity },
      { clusters: ['a'], soak: 0, maxParallel: 2 },
      { clusters: ['c'], soak: 0, maxParallel: Infinity },
    ]);
  });

  test.each([
    [{ soak: 'long' }, 'must be a duration'],
    [expression('ring', 'Exists'), 'rollout.waves[0] selects no cluster'],
  ])('refuses %j', (wave, message) => expect(() => wavesOf({ waves: [wave] }, CLUSTERS)).toThrow(message));

  test.each([
    [undefined, 60_000],
    [{ state: 'failed', time: '1970-01-01T00:00:00Z' }, 60_000],
    [{ state: 'succeeded', time: '1970-01-01T00:01:20Z' }, 40_000],
    [{ state: 'succeeded', time: '1970-01-01T00:00:00Z' }, 0],
    [{ state: 'succeeded', time: '1970-01-01T01:00:00Z' }, 60_000],
  ])('a soak counts the age of %j', (inForce, left) => expect(soakLeft(60_000, inForce, 100_000)).toBe(left));
});
