import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { federatedKeyFor, placedClusters } from '../../src/hub/api/federated-object.ts';
import { ClusterHealth } from '../../src/hub/clusters/health.ts';
import { remainingCopies } from '../../src/hub/drain.ts';
import { decodeHubIdentity } from '../../src/hub/identity.ts';
import { isNeverPropagated, matchingPolicies } from '../../src/hub/federate/policies.ts';
import { generateFederatedObject } from '../../src/hub/federate/generate.ts';
import { schedule } from '../../src/hub/federate/schedule.ts';
import { overridesFor } from '../../src/hub/propagation/render.ts';
import { kubeconfigIn } from '../../src/kube/auth/kubeconfig-secret.ts';
import { configMap, deployment, namespace } from '../support/objects.js';
import { sampleJson } from '../support/samples.js';

describe("a member's Secret", () => {
  const secretOf = (data) => ({
    data: Object.fromEntries(
      Object.entries(data).map(([key, value]) => [
        key,
        btoa(typeof value === 'string' ? value : JSON.stringify(value)),
      ]),
    ),
  });
  const kubeconfig = (user, cluster) => ({
    value: {
      contexts: [{ name: 'only', context: { cluster: 'c', user: 'u' } }],
      clusters: [{ name: 'c', cluster: { server: 'https://127.0.0.1:1', ...cluster } }],
      users: [{ name: 'u', user }],
    },
  });
  const argo = (config) => ({ server: 'https://127.0.0.1:1', config });
  const open = (data) => kubeconfigIn(secretOf(data), undefined, { allowExec: ['login'], allowExecEnv: ['REGION'] })();

  test.each([
    [kubeconfig({ token: 't' }), { token: 't' }],
    [
      kubeconfig({ exec: { command: 'login', env: [{ name: 'REGION', value: 'eu' }] } }),
      { exec: { interactiveMode: 'Never' } },
    ],
    [
      argo({ tlsClientConfig: { certData: 'c', keyData: 'k' } }),
      { 'client-certificate-data': 'c', 'client-key-data': 'k' },
    ],
    [
      argo({ execProviderConfig: { command: 'login', env: { REGION: 'eu' } } }),
      { exec: { env: [{ name: 'REGION', value: 'eu' }] } },
    ],
  ])('%j is read', (data, user) =>
    expect(open(data)).toMatchObject({ cluster: { server: 'https://127.0.0.1:1' }, user }),
  );

  test.each([
    [kubeconfig({ tokenFile: 'MARKER' }), 'has tokenFile'],
    [kubeconfig({ 'client-key': 'MARKER' }), 'has client-key'],
    [kubeconfig({}, { 'certificate-authority': 'MARKER' }), 'has certificate-authority'],
    [kubeconfig({ exec: { command: './login' } }), 'runs "./login"'],
    [kubeconfig({ exec: { command: 'login', env: [{ name: 'LD_PRELOAD', value: 'MARKER' }] } }), 'sets "LD_PRELOAD"'],
    [kubeconfig({ exec: { command: 'login', env: { PATH: 'MARKER' } } }), 'is not a list'],
    [argo({ execProviderConfig: { command: 'sh' } }), 'runs "sh"'],
    [kubeconfig({ token: 'MARKER' }, { server: 'http://127.0.0.1:1' }), 'https://'],
    [{ value: 'token: [MARKER' }, 'does not hold a map'],
    [{ other: 'MARKER' }, 'has no key value or kubeconfig'],
  ])('%j is refused', (data, message) => {
    expect(() => open(data)).toThrow(message);
    expect(() => open(data)).not.toThrow('MARKER');
  });
});

test.each([
  ['+', true],
  ['--', undefined],
  ['---', false],
  ['+--+--', true],
  ['+---+-+', false],
  ['+---++', true],
])('after the probes %s, health is %s', (probes, expected) => {
  const health = new ClusterHealth();
  for (const probe of probes) health.record(probe === '+');
  expect(health.isUp).toBe(expected);
});

test('the winning policy comes last, whichever version of the kind it names', () => {
  const policy = (name, namespace, priority, apiVersion = 'apps/v2') => ({
    metadata: { name, namespace },
    spec: { priority, resources: [{ apiVersion, kind: 'Deployment' }] },
  });
  const policies = [
    policy('urgent', undefined, 1),
    policy('a', 'ns'),
    policy('b', 'ns'),
    policy('wide'),
    policy('far', 'other', 9),
    policy('alien', 'ns', 9, 'x.example/v1'),
  ];
  expect(
    matchingPolicies(policies, deployment('web', {}, { namespace: 'ns' })).map(({ metadata }) => metadata.name),
  ).toEqual(['wide', 'b', 'a', 'urgent']);
});

test.each([
  ['apps/v1', true],
  ['cert-manager.io/v1', false],
])('what a controller of %s owns is local: %s', (apiVersion, expected) =>
  expect(isNeverPropagated(configMap('x', {}, { ownerReferences: [{ apiVersion, controller: true }] }))).toBe(expected),
);

test("a FederatedObject's name is valid, and its own", () =>
  fc.assert(
    fc.property(
      fc.uniqueArray(fc.string({ unit: fc.constantFrom(...'aA:.-'), minLength: 1, maxLength: 253, size: 'max' }), {
        minLength: 2,
        maxLength: 2,
      }),
      (names) => {
        const [one, other] = names.map(
          (name) =>
            federatedKeyFor({ group: 'rbac.authorization.k8s.io', kind: 'Role', namespace: 'ns', name }).split('/')[2],
        );
        expect(one).toMatch(/^(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/);
        expect(one).not.toBe(other);
      },
    ),
    { seed: 3 },
  ));

test('overrides run in the configured order, and unknown ones last as they are stored', () => {
  const overrides = [...'zbya'].map((controller) => ({
    controller,
    clusters: [{ cluster: 'c', patches: [controller] }],
  }));
  expect(overridesFor({ overrides }, 'c', ['a', 'b'])).toEqual([...'abzy']);
});

describe('scheduling', () => {
  const DIVIDE = { replicas: { mode: 'divide' } };
  const FAILOVER = { failover: { after: '1m' } };
  /** Each step is the total, the rule, the clusters that are down, those whose copies are ready, and c's taints. */
  function after(...steps) {
    let federated;
    for (const [replicas, spec, down = '', ready = 'abc', taints = []] of steps) {
      const source = deployment('web', { replicas }, { namespace: 'ns' });
      const clusters = [...'abc'].map((name) => ({
        name,
        downSince: down.includes(name) ? 0 : undefined,
        taints: name === 'c' ? taints.map((key) => ({ key, effect: 'NoExecute' })) : [],
      }));
      const status = { clusters: [...ready].map((cluster) => ({ cluster, ready: true })) };
      const placed = schedule(
        source,
        spec && { metadata: { name: 'p' }, spec },
        clusters,
        federated && { ...federated, status },
        60_000,
      );
      federated = generateFederatedObject(source, federated, {
        schedule: placed,
        following: { clusters: [], orphanedIn: [] },
        overriding: [],
        clusters,
      });
    }
    return federated.spec.placements[0].placement
      .map(({ cluster }) => cluster + (JSON.stringify(overridesFor(federated.spec, cluster, [])[0]?.value) ?? ''))
      .join(' ');
  }
  const DRAIN = 'trueup.dev/drain';
  const MOVING = { ...DIVIDE, ...FAILOVER };
  const [only, single] = [
    (name) => ({ ...FAILOVER, clusters: [name] }),
    { ...FAILOVER, clusters: ['a', 'b'], maxClusters: 1 },
  ];

  test.each([
    [
      'one that is down keeps its share',
      [
        [6, DIVIDE],
        [9, DIVIDE, 'c'],
      ],
      'a3 b3 c3',
    ],
    [
      'a failover is not due yet',
      [
        [6, MOVING],
        [6, { ...DIVIDE, failover: { after: '2m' } }, 'c'],
      ],
      'a2 b2 c2',
    ],
    [
      'a failover takes nothing from the one that is down',
      [
        [6, MOVING],
        [6, MOVING, 'c'],
        [6, MOVING, 'c'],
      ],
      'a3 b3 c2',
    ],
    [
      'stand-ins wait for the one that returns',
      [
        [6, MOVING],
        [6, MOVING, 'c'],
        [6, MOVING, '', 'ab'],
      ],
      'a3 b3 c2',
    ],
    [
      'and then give way',
      [
        [6, MOVING],
        [6, MOVING, 'c'],
        [6, MOVING],
      ],
      'a2 b2 c2',
    ],
    [
      'a smaller total waits for nobody',
      [
        [6, MOVING],
        [3, MOVING, '', ''],
      ],
      'a1 b1 c1',
    ],
    [
      'with all of them down, nothing moves',
      [
        [6, MOVING],
        [6, MOVING, 'abc'],
      ],
      'a2 b2 c2',
    ],
    [
      'the old cluster stays until the new one is ready',
      [
        [1, only('a')],
        [1, single, 'a'],
        [1, single, '', 'a'],
      ],
      'a b',
    ],
    [
      'and then leaves',
      [
        [1, only('a')],
        [1, single, 'a'],
        [1, single],
      ],
      'b',
    ],
    [
      'a drained cluster waits for the others to grow',
      [
        [6, DIVIDE],
        [6, DIVIDE, '', 'abc', [DRAIN]],
        [6, DIVIDE, '', 'ac', [DRAIN]],
      ],
      'a3 b3 c2',
    ],
    [
      'and is then emptied',
      [
        [6, DIVIDE],
        [6, DIVIDE, '', 'abc', [DRAIN]],
        [6, DIVIDE, '', 'abc', [DRAIN]],
      ],
      'a3 b3',
    ],
    [
      'another taint does not wait',
      [
        [6, DIVIDE],
        [6, DIVIDE, '', '', [DRAIN, 'now']],
      ],
      'a3 b3',
    ],
    [
      'with no policy, a new total is divided as the last was',
      [[3, { replicas: { mode: 'divide', clusters: { a: { weight: 2 } } }, clusters: ['a', 'b'] }], [6]],
      'a4 b2',
    ],
  ])('%s', (_, steps, expected) => expect(after(...steps)).toBe(expected));
});

test('a drain tells what will never leave from what has yet to', () => {
  const placed = (template, controller, annotations) => ({
    apiVersion: 'trueup.dev/v1',
    kind: 'FederatedObject',
    metadata: {
      name: template.metadata.name,
      namespace: template.kind === 'Namespace' ? undefined : 'ns',
      annotations,
    },
    spec: { template, placements: [{ controller, placement: [{ cluster: 'a' }] }] },
  });
  const using = (name) => deployment(name, { container: { envFrom: [{ configMapRef: { name: `of-${name}` } }] } });
  const tolerant = { resources: [{ name: 'agent' }], tolerations: [{ operator: 'Exists' }] };
  const { leaving, staying } = remainingCopies(
    'a',
    [
      ...['of-web', 'of-agent'].map((name) => placed(configMap(name), 'trueup.dev/follower')),
      ...[using('web'), using('agent'), namespace('ns')].map((object) => placed(object, 'trueup.dev/scheduler')),
      placed(configMap('held'), 'trueup.dev/scheduler', { 'trueup.dev/held': 'no policy selects it' }),
      placed(configMap('by-hand'), 'me'),
    ],
    [{ metadata: { name: 'p' }, spec: tolerant }],
  );
  expect(leaving.map(({ object }) => object.name)).toEqual(['web', 'of-web']);
  expect(Object.fromEntries(staying.map(({ object, message }) => [object.name, message]))).toEqual({
    agent: 'the policy p tolerates the taint',
    'of-agent': 'a workload that stays uses it',
    held: 'no policy selects it',
    'by-hand': '"me" places it there, in FederatedObject ns/by-hand',
    ns: 'it holds copies that stay',
  });
});

test.each([
  ['where its policy does not place it', [{ cluster: 'a' }], [], ['b']],
  ['where its own share is leaving', [{ cluster: 'a', leaving: true }, { cluster: 'b' }], [], ['a']],
  ['nowhere, if its policy covers its leaders', [{ cluster: 'a' }, { cluster: 'b' }], [], []],
  ['where that is stored already', [{ cluster: 'a' }, { cluster: 'b' }], ['b', 'c'], ['b']],
])('a follower is recorded as following %s', (_, shares, recorded, expected) => {
  const source = configMap('settings');
  const generate = (existing, schedule, clusters) =>
    generateFederatedObject(source, existing, {
      schedule,
      following: { clusters, orphanedIn: [] },
      overriding: [],
      clusters: [],
    });
  const { spec } = generate(generate(undefined, { shares: [] }, recorded), { shares }, ['a', 'b']);
  const placements = spec.placements.filter(({ controller }) => controller === 'trueup.dev/follower');
  expect(placedClusters({ placements })).toEqual(expected);
  expect(placedClusters(spec)).toEqual(['a', 'b']);
});

test("the hub's identity of format 1 opens, and a newer one is refused", (context) => {
  const { items } = sampleJson(context, 'hub-v1.json');
  const secret = items.find(({ kind }) => kind === 'Secret');
  expect(decodeHubIdentity(secret).digestKey).toHaveLength(32);
  expect(() => decodeHubIdentity({ ...secret, metadata: { annotations: { 'trueup.dev/format': '2' } } })).toThrow(
    'newer than this release of trueup can read',
  );
});
