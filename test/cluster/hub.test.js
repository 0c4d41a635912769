import { describe, expect, test } from 'vitest';
import { decoded } from '../support/fixture.js';
import { colour, replicas } from '../support/fleet.js';
import {
  ALL,
  DIVIDE,
  federated,
  inRegion,
  NONE,
  ownHub,
  paint,
  policy,
  propagate,
  settings,
  web,
} from '../support/hub.js';
import {
  annotated,
  autoscaler,
  claim,
  configMap,
  crd,
  daemonSet,
  deployment,
  job,
  namespace,
  secret,
  service,
  statefulSet,
  widget,
} from '../support/objects.js';
import { testModel } from '../support/model/driver.js';
import { hubModel } from '../support/model/hub.js';
import { conditionIn, pod } from '../support/operator.js';
import { eventually } from '../support/process.js';
import { testDrain } from './hub-drain.js';
import { testFaults } from './hub-faults.js';
import { testGuards } from './hub-guards.js';
import { testStatus } from './hub-status.js';
import { testWebView } from './hub-ui.js';
import { sampleJson } from '../support/samples.js';

const h = ownHub();

describe('draining a member', () => testDrain(h));

describe.concurrent('a hub', () => {
  test('writes only where a change matters, repairs drift, and leaves replicas to an autoscaler', async (context) => {
    const t = await h.fixture(context);
    const objects = [settings('teal'), web({ replicas: 3 }), propagate([web()], DIVIDE), paint('red', inRegion('us'))];
    await t.kubectl('hub', 'apply -f -', objects);
    await t.becomes('ConfigMap', 'settings', colour, ['teal', 'teal', 'red']);
    await t.codes('web-deployment.apps', 'OK', 'OK', 'OK');
    expect((await t.get('eu-1', 'Deployment', 'web')).metadata).toMatchObject({
      labels: { 'trueup.dev/managed': 'true' },
      annotations: { 'trueup.dev/source-generation': '1' },
    });

    t.written();
    await t.kubectl('hub', 'scale deploy web --replicas 4');
    await t.kubectl('hub', 'rollout status deploy web --timeout 30s');
    expect([t.written().length, (await t.across('Deployment', 'web', replicas)).sort((a, b) => a - b)]).toEqual([
      1,
      [1, 1, 2],
    ]);
    await t.kubectl('hub', 'apply -f -', settings('pink'));
    await t.becomes('ConfigMap', 'settings', colour, ['pink', 'pink', 'red']);
    expect(t.written()).toEqual(['eu-1', 'eu-2']);

    await t.kubectl('eu-1', 'patch cm settings -p', '{"data":{"colour":"grey"}}');
    await t.kubectl('eu-2', 'delete cm settings --wait=false');
    await t.kubectl('us-1', 'patch cm settings -p', '{"metadata":{"labels":null},"data":null}');
    await t.becomes('ConfigMap', 'settings', (live) => live.data?.colour, ['pink', 'pink', 'red']);

    await t.kubectl('us-1', 'apply -f -', autoscaler('web'));
    await t.kubectl('us-1', 'scale deploy web --replicas 7');
    await t.kubectl('hub', 'set image deploy/web main=registry.example/app:2');
    expect(replicas(await t.until('us-1', 'Deployment', 'web', (live) => JSON.stringify(live).includes('app:2')))).toBe(
      7,
    );
  });

  test('reports an object that is not its own, and adopts it only on request', async (context) => {
    const t = await h.fixture(context);
    await h.kubectl('eu-2', 'create namespace', t.ns);
    await t.kubectl('eu-2', 'apply -f -', [settings('theirs'), configMap('other', { colour: 'theirs' })]);
    await t.apply(settings('teal'), configMap('other'), propagate([settings(), configMap('other')]));
    await Promise.all(['settings', 'other'].map((name) => t.codes(`${name}-configmap`, 'OK', 'AlreadyExists', 'OK')));
    await eventually(async () =>
      /AlreadyExists +configmap\/settings +In eu-2/.test(await t.kubectl('hub', 'get events')),
    );
    await t.kubectl('hub', 'delete cm other');
    expect(await t.across('ConfigMap', 'other', colour)).toEqual([undefined, 'theirs', undefined]);
    await t.apply(settings('teal', annotated({ adopt: 'true' })));
    await t.becomes('ConfigMap', 'settings', colour, ['teal', 'teal', 'teal']);
  });

  test('holds the last placement when a policy selects nothing, or is deleted', async (context) => {
    const t = await h.fixture(context);
    const isHeld =
      (text) =>
      ({ status }) =>
        status.conditions.some(({ reason, message }) => reason === 'Held' && message.includes(text));
    await t.apply(
      settings('teal'),
      propagate([settings()]),
      propagate([settings()], { ...inRegion('eu'), priority: 1 }, 'europe'),
    );
    await t.codes('settings-configmap', 'OK', 'OK');
    await t.apply(propagate([settings()], { ...inRegion('ue'), priority: 1 }, 'europe'));
    await t.until('hub', 'FederatedObject', 'settings-configmap', isHeld('leaves it no cluster'));
    await t.until('hub', 'PropagationPolicy', 'europe', ({ status }) => status?.conditions[0].reason === 'NoCluster');
    await t.kubectl('hub', 'delete pp all europe');
    await t.until('hub', 'FederatedObject', 'settings-configmap', isHeld('no policy'));
    await t.apply(settings('pink'));
    await t.becomes('ConfigMap', 'settings', colour, ['pink', 'pink', null]);
    expect(await t.kubectl('hub', 'get fo')).toMatch(/ConfigMap +False .* held, since no policy selects it/);

    await t.kubectl('hub', 'delete fo settings-configmap');
    expect(await t.across('ConfigMap', 'settings')).toEqual([undefined, undefined, undefined]);
    await t.until('hub', 'ConfigMap', 'settings', ({ metadata }) => !metadata.finalizers);
  });

  test('a FederatedObject takes the union of placements, and overrides in order; a bad one fails its own cluster', async (context) => {
    const t = await h.fixture(context);
    const patching = (controller, cluster, path, value) => ({
      controller,
      clusters: [{ cluster, patches: [{ path, value }] }],
    });
    const object = federated(
      'by-hand',
      settings('teal'),
      ['eu-1', 'eu-2', 'nowhere'],
      [
        patching('unknown', 'eu-1', '/data/colour', 'last'),
        patching('trueup.dev/overrides', 'eu-1', '/data/colour', 'first'),
        patching('mover', 'eu-2', '/metadata', { name: 'settings', namespace: 'kube-system' }),
      ],
    );
    object.spec.placements.push({ controller: 'another', placement: [{ cluster: 'us-1' }] });
    await t.apply(
      object,
      federated('escape', namespace(`${t.ns}-x`), ['eu-1']),
      federated('reach', configMap('x', {}, { namespace: 'default' }), ['eu-1']),
    );
    await t.apply(
      federated('list', { ...configMap('x'), kind: 'List', items: [configMap('x', {}, { namespace: 'default' })] }, [
        'eu-1',
      ]),
    );
    await t.codes('by-hand', 'OK', 'OverrideFailed', 'ClusterNotFound', 'OK');
    expect(await t.across('ConfigMap', 'settings', colour)).toEqual(['last', undefined, 'teal']);
    await Promise.all(['escape', 'reach', 'list'].map((name) => t.codes(name, 'InvalidTemplate')));
    await t.apply(federated('rival', settings('red'), ['us-1']));
    await t.codes('rival', 'AlreadyExists');
    await t.kubectl('hub', 'delete fo rival');
    expect(colour(await t.get('us-1', 'ConfigMap', 'settings'))).toBe('teal');

    await expect(t.apply(federated('by-hand', configMap('renamed'), ['eu-1']))).rejects.toThrow(
      'cannot become another object',
    );
    await expect(t.apply(paint('red', { image: {} }))).rejects.toThrow('needs exactly one of');
    await expect(
      t.apply(paint('red', { clusterSelector: { matchExpressions: [{ key: 'a', operator: 'In' }] } })),
    ).rejects.toThrow('need values');
  });

  test('a namespaced policy reaches only its own namespace', async (context) => {
    const [t, other] = await Promise.all([h.fixture(context), h.fixture(context)]);
    await other.apply(settings('teal'));
    const resources = [
      { apiVersion: 'v1', kind: 'ConfigMap' },
      { apiVersion: 'v1', kind: 'Namespace' },
    ];
    await t.apply(settings('teal'), policy('PropagationPolicy', 'greedy', { resources }));
    await t.codes('settings-configmap', 'OK', 'OK', 'OK');
    await t.until('hub', 'PropagationPolicy', 'greedy', ({ status }) => status?.conditions[0].reason === 'OutOfReach');
    expect(await t.kubectl('hub', 'get fo -o name')).toBe('federatedobject.trueup.dev/settings-configmap\n');
    expect([
      await other.kubectl('hub', 'get fo -o name'),
      await h.get('hub', 'ClusterFederatedObject', `${t.ns}-namespace`),
    ]).toEqual(['', undefined]);
  });

  test("a Secret's values are in its copies, and nowhere else", async (context) => {
    const t = await h.fixture(context);
    const login = (password) => secret('login', { password });
    const invalid = policy('OverridePolicy', 'bad', {
      clusters: ['us-1'],
      jsonPatch: [{ op: 'copy', from: '/data/password', path: '/immutable' }],
    });
    // kubectl also copies the values into an annotation.
    await t.kubectl('hub', 'apply -f -', [login('planted-marker-1'), propagate([login()]), invalid]);
    await t.codes('login-secret', 'OK', 'OK', 'WriteFailed');
    await t.kubectl('hub', 'apply -f -', login('planted-marker-2'));
    await t.becomes('Secret', 'login', (live) => decoded(live).password, [
      'planted-marker-2',
      'planted-marker-2',
      null,
    ]);
    await t.kubectl('eu-1', 'patch secret login -p', '{"stringData":{"password":"planted-marker-3"}}');
    await h.process.logged('drift repaired', { object: `Secret ${t.ns}/login` });
    const seen = [
      await t.kubectl('hub', 'get fo,events -o json'),
      JSON.stringify(await t.across('Secret', 'login', ({ metadata }) => metadata)),
      h.process.output(),
    ];
    expect(seen.join()).not.toMatch(new RegExp(`planted-marker|${btoa('planted-mark')}`));
    await t.kubectl('hub', 'delete op bad');
    await t.codes('login-secret', 'OK', 'OK', 'OK');
  });

  test('orphans a workload with what it uses, and deletes no claim, nor a namespace over other objects', async (context) => {
    const t = await h.fixture(context);
    const db = deployment('db', { pod: { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] } });
    await t.apply(
      settings('teal'),
      claim('data'),
      { ...web(), metadata: { name: 'web', ...annotated({ orphan: 'true' }) } },
      db,
      propagate([web(), db], { clusters: ['eu-1'] }),
    );
    await Promise.all([t.codes('settings-configmap', 'OK'), t.codes('data-persistentvolumeclaim', 'OK')]);
    await t.kubectl('hub', 'delete deploy web db');
    await t.gone('hub', 'FederatedObject', 'data-persistentvolumeclaim');
    for (const [kind, name] of [
      ['Deployment', 'web'],
      ['PersistentVolumeClaim', 'data'],
    ])
      expect(JSON.stringify((await t.get('eu-1', kind, name)).metadata)).not.toContain('trueup');
    expect([await t.get('eu-1', 'Deployment', 'db'), colour(await t.get('eu-1', 'ConfigMap', 'settings'))]).toEqual([
      undefined,
      'teal',
    ]);
    await t.kubectl('hub', 'delete cm settings');
    await h.process.logged('kept', { object: `Namespace ${t.ns}` });
  });

  test("leaves an orphan what it uses when their namespace is deleted, and sends no member's credentials", async (context) => {
    const t = await h.fixture(context);
    const spec = { secretRef: { namespace: t.ns, name: 'login' } };
    await t.apply(secret('login', { value: 'none' }), { ...policy('Cluster', t.ns, spec), metadata: { name: t.ns } });
    await h.until('hub', 'Cluster', t.ns, undefined, ({ status }) => status);
    const orphan = { ...web(), metadata: { name: 'web', ...annotated({ orphan: 'true' }) } };
    await t.apply(settings('teal'), orphan, propagate([orphan, secret('login')], { clusters: ['eu-1'] }));
    await t.codes('settings-configmap', 'OK');
    expect(await t.get('hub', 'FederatedObject', 'login-secret')).toBeUndefined();
    await h.kubectl('hub', `delete cluster/${t.ns} secret/login namespace/${t.ns} -n ${t.ns} --wait=false`);
    await t.until('eu-1', 'ConfigMap', 'settings', ({ metadata }) => !metadata.labels);
  });

  test('what a workload no longer uses stays until its rollout is done', async (context) => {
    const t = await h.fixture(context);
    await t.apply(settings('teal'), web(), propagate([web()], { clusters: ['eu-1'] }));
    await t.kubectl('hub', 'rollout status deploy web --timeout 30s');
    await t.apply(deployment('web', { simulate: 'not-ready' }));
    await t.until('hub', 'Deployment', 'web', ({ status }) => status.observedGeneration === 2);
    expect(colour(await t.get('eu-1', 'ConfigMap', 'settings'))).toBe('teal');
    await t.apply(deployment('web'));
    await t.gone('eu-1', 'ConfigMap', 'settings');
  });

  test('sums the status of each kind of workload, and still reads objects of the first format', async (context) => {
    const t = await h.fixture(context);
    const app = [
      statefulSet('db', { replicas: 3 }),
      daemonSet('agent'),
      pod('once', { simulate: 'succeed', restartPolicy: 'Never' }),
    ];
    await t.until('hub', 'ServiceAccount', 'default');
    await t.apply(...app, propagate(app, DIVIDE));
    for (const name of ['statefulset/db', 'daemonset/agent'])
      await t.kubectl('hub', 'rollout status --timeout 30s', name);
    await t.until('hub', 'Pod', 'once', ({ status }) => status.phase === 'Succeeded');
    expect((await t.get('hub', 'DaemonSet', 'agent')).status.numberReady).toBe(3);

    const stored = sampleJson(context, 'hub-v1.json').items.filter(({ kind }) => kind !== 'Secret');
    const { items } = JSON.parse(
      await t
        .kubectl('hub', 'create --dry-run=server -o json -f -', { apiVersion: 'v1', kind: 'List', items: stored })
        .then((text) => `{"items":[${text.replaceAll('}\n{', '},{')}]}`),
    );
    expect(items.map(({ spec }) => spec)).toEqual(stored.map(({ spec }) => spec));
  });

  test('a Job that has finished is not run again, and one that was deleted before that is', async (context) => {
    const t = await h.fixture(context);
    const [once, slow] = [job('once', { ttlSecondsAfterFinished: 0 }), job('slow', { simulate: 'running' })];
    const broken = job('broken', { simulate: 'fail', backoffLimit: 0 });
    await t.apply(once, slow, broken, propagate([once, slow, broken], inRegion('eu')));
    await t.kubectl('hub', 'wait job/once --for condition=Complete --timeout 30s');
    await t.kubectl('hub', 'wait job/broken --for condition=Failed --timeout 30s');
    await t.becomes('Job', 'once', Boolean, NONE);
    const { uid } = (await t.until('eu-1', 'Job', 'slow')).metadata;
    await t.kubectl('eu-1', 'delete job slow --wait=false');
    await t.until('eu-1', 'Job', 'slow', ({ metadata }) => metadata.uid !== uid);
    await t.apply(propagate([once, slow, broken]));
    await t.codes('once-job.batch', 'Finished', 'Finished', 'Finished');
    await t.becomes('Job', 'slow', Boolean, ALL);
    expect([await t.across('Job', 'once'), (await t.get('hub', 'Job', 'once')).status.succeeded]).toEqual([
      [undefined, undefined, undefined],
      2,
    ]);
    await t.kubectl('hub', 'delete federatedobject once-job.batch');
    await t.until('hub', 'Job', 'once', ({ metadata }) => !metadata.finalizers);
  });

  test("brings back a custom resource's conditions and a load balancer's addresses, with each member's message", async (context) => {
    const t = await h.fixture(context);
    const group = `${t.ns}.example.com`;
    const definition = crd(group, { subresources: { status: {} } });
    const app = [
      widget(group, 'w', { replicas: 3 }),
      service('web', { type: 'LoadBalancer', loadBalancerClass: 'example.com/none' }),
    ];
    await t.apply(definition, { ...propagate([definition], inRegion('eu'), t.ns), kind: 'ClusterPropagationPolicy' });
    await t.kubectl('hub', `wait crd/widgets.${group} --for condition=Established`);
    await t.apply(...app, propagate(app, { ...DIVIDE, ...inRegion('eu') }));
    await Promise.all([t.codes(`w-widget.${group}`, 'OK', 'OK'), t.codes('web-service', 'OK', 'OK')]);
    const report = (cluster, object, status) =>
      t.kubectl(cluster, `patch ${object} --subresource status --type merge -p`, JSON.stringify({ status }));
    const operate = async (cluster, status, reason, message) => {
      const { metadata, spec } = await t.get(cluster, `Widget.${group}`, 'w');
      const conditions = [{ type: 'Ready', status, reason, message }];
      await report(cluster, `widgets.${group}/w`, { observedGeneration: metadata.generation, ...spec, conditions });
    };
    const becomes = (message) =>
      t.until('hub', `Widget.${group}`, 'w', (live) => conditionIn(live, 'Ready')?.message === message);

    await operate('eu-1', 'True', 'Running', 'all is well');
    await becomes('eu-2: not reported yet');
    await operate('eu-2', 'False', 'NoDisk', 'the disk is full');
    expect((await becomes('eu-2: the disk is full')).status).toMatchObject({
      observedGeneration: 1,
      replicas: 3,
      conditions: [{ status: 'False', reason: 'NoDisk' }],
    });
    expect(await t.kubectl('hub', `get fo w-widget.${group}`)).toMatch(
      /True +True +False +CopyNotReady +eu-2: NoDisk: the disk is full/,
    );
    await operate('eu-2', 'True', 'Running', 'all is well');
    await becomes('eu-1, eu-2: all is well');

    const ingress = [{ hostname: 'one.example' }, { hostname: 'two.example' }];
    for (const [index, cluster] of ['eu-1', 'eu-2'].entries())
      await report(cluster, 'service/web', { loadBalancer: { ingress: [ingress[index]] } });
    const { status } = await t.until('hub', 'Service', 'web', (live) => live.status.loadBalancer.ingress?.length === 2);
    expect(status.loadBalancer.ingress).toEqual(ingress);
    await t.kubectl('hub', 'delete --wait=false -f -', [...app, definition]);
    // A hub keeps looking for a kind that a policy names, and a later test expects it to rest.
    await t.kubectl('hub', 'delete propagationpolicy all');
  });

  test('gives a Namespace that it creates the labels of its own, and reports one that it cannot', async (context) => {
    const t = await h.fixture(context);
    const ENFORCE = 'pod-security.kubernetes.io/enforce';
    const levels = (...expected) => t.becomes('Namespace', t.ns, ({ metadata }) => metadata.labels[ENFORCE], expected);
    await h.kubectl('hub', `label namespace ${t.ns} ${ENFORCE}=baseline`);
    await h.kubectl('eu-2', 'create namespace', t.ns);
    await t.apply(settings('teal'), propagate([settings()]));
    await levels('baseline', null, 'baseline');
    await h.process.logged('labels not propagated', { cluster: 'eu-2', object: `Namespace ${t.ns}` });
    await h.kubectl('eu-1', `label namespace ${t.ns} ${ENFORCE}- team=theirs`);
    await levels('baseline', null, 'baseline');
    await h.kubectl('hub', `label namespace ${t.ns} ${ENFORCE}-`);
    await levels(null, null, null);
    expect((await h.get('eu-1', 'Namespace', t.ns)).metadata.labels.team).toBe('theirs');
  });

  test('a policy counts what it matches, and says what looks like a mistake', async (context) => {
    const t = await h.fixture(context);
    const says = (kind, name, expected) =>
      t.until('hub', kind, name, (live) => {
        const { status, reason } = conditionIn(live, 'Ready') ?? {};
        return `${live.status?.matched} ${status} ${reason}` === expected;
      });
    const badPath = { merge: undefined, jsonPatch: [{ op: 'replace', path: '/dta/colour', value: 'red' }] };
    await t.apply(
      settings('teal'),
      propagate([settings(), configMap('later')], { clusters: ['eu-1'] }),
      propagate([settings()], { priority: -1 }, 'second'),
      propagate([configMap('setings')], {}, 'name'),
      paint('red', badPath, 'path'),
      paint('red', { clusters: ['eu-1', 'us1'] }, 'cluster'),
    );
    await says('PropagationPolicy', 'all', '1 True PartialMatch');
    await says('PropagationPolicy', 'second', '1 True Outranked');
    await says('PropagationPolicy', 'name', '0 True NoMatch');
    await says('OverridePolicy', 'path', '1 False OverrideFailed');
    await says('OverridePolicy', 'cluster', '1 True UnknownCluster');
    await t.apply(configMap('later'));
    await says('PropagationPolicy', 'all', '2 True Accepted');
    await says('OverridePolicy', 'path', '2 False OverrideFailed');
  });

  test("does not fight a controller that writes the source's status", async (context) => {
    const t = await h.fixture(context);
    await t.apply(deployment('web'));
    await t.kubectl('hub', 'patch deploy web --subresource status -p', '{"status":{"replicas":9}}');
    await t.apply(propagate([web()]));
    await t.until('hub', 'FederatedObject', 'web-deployment.apps', ({ status }) =>
      status?.clusters.every(({ ready }) => ready),
    );
    expect((await t.get('hub', 'Deployment', 'web')).status).toEqual({ replicas: 9 });
  });
});

describe("a hub's web view", () => testWebView(h));
describe("a hub's guards", () => testGuards(h));
describe("a hub's status", () => testStatus(h));
describe('the model of', () => testModel('a hub', hubModel, h));
describe('a hub under faults', () => testFaults(h));
