import { describe, expect, test } from 'vitest';
import { fixture, ok } from '../support/fixture.js';
import {
  annotated,
  claim,
  configMap,
  crd,
  daemonSet,
  deployment,
  job,
  service,
  statefulSet,
  widget,
} from '../support/objects.js';
import { eventually, timedOut } from '../support/process.js';

describe.concurrent('--wait', () => {
  test.for([
    ['unschedulable', deployment, /Unschedulable: 0\/1 nodes are available/],
    ['image-pull-error', deployment, /Pod x-\S+: container main: ImagePullBackOff.*\n\s+event: Failed to pull image/],
    ['crash-loop', statefulSet, /Pod x-0: container main: CrashLoopBackOff.*exited with code 1/],
    ['crash-loop', daemonSet, /CrashLoopBackOff/],
    ['image-pull-error', job, /ImagePullBackOff/],
    ['fail', (name, spec) => job(name, { ...spec, backoffLimit: 0 }), /BackoffLimitExceeded.*exited with code 1/],
  ])('stops early on %s, and gives the cause (%#)', async ([simulate, workload, cause], context) => {
    const t = await fixture(context);
    t.options.timings = { podGrace: 2000 };
    const { code, stderr } = await t.apply([workload('x', { simulate })], '--wait --timeout 10m');
    expect([code, stderr.slice(stderr.indexOf('error: '))]).toEqual([
      2,
      expect.stringMatching(/^error: \S+app\.yaml:1: \w+ \S+: will not become ready/),
    ]);
    expect(stderr.slice(stderr.indexOf('error: '))).toMatch(cause);
  });

  test('returns once workloads are rolled out and Jobs complete, by watching', async (context) => {
    const t = await fixture(context);
    const source = (image) =>
      [deployment, statefulSet]
        .map((workload) => workload('web', { replicas: 3, minReadySeconds: 1, container: { image } }))
        .concat(daemonSet('agent'), job('once'), configMap('c'));
    ok(await t.apply(source('registry.example/app:1'), '--wait'));
    expect((await t.get('Job', 'once')).status.succeeded).toBe(1);
    t.relay.reset();
    const result = await t.apply(source('registry.example/app:2'), '--wait');
    expect([ok(result), result.stderr]).toEqual([
      expect.stringContaining('everything is ready'),
      expect.stringMatching(/waiting for Deployment \S+: \d/),
    ]);
    for (const kind of ['Deployment', 'StatefulSet'])
      expect((await t.get(kind, 'web')).status).toMatchObject({ updatedReplicas: 3, availableReplicas: 3 });
    const reads = t.relay.requests.filter(({ method, path }) => method === 'GET' && path.includes('/deployments'));
    expect(reads.filter(({ path }) => path.includes('watch=true'))).toHaveLength(1);
    expect(reads.length).toBeLessThanOrEqual(6);
  });

  test('does not blame a rollout for the Pods that it replaces', async (context) => {
    const t = await fixture(context);
    expect((await t.apply([deployment('web', { simulate: 'crash-loop' })], '--wait')).code).toBe(2);
    ok(await t.apply([deployment('web', { minReadySeconds: 2 })], '--wait'));
  });

  test('says at a timeout what it was waiting for; a running Job is not ready', async (context) => {
    const t = await fixture(context);
    const source = [deployment('web', { simulate: 'not-ready' }), job('long', { simulate: 'running' })];
    const { code, stderr } = await timedOut(
      (timeout) => t.apply(source, '--wait', timeout),
      [/event: Readiness probe failed/, /0\/1 complete/],
      3,
    );
    expect(code).toBe(2);
    expect(ok(await t.trueup(['list -n', t.ns]))).toMatch(/ app .* failed /);
    expect(stderr).toMatch(/Deployment \S+: is not ready after \S+ 0\/1 ready\n\s+event: Readiness probe failed/);
    expect(stderr).toMatch(/Job \S+: is not ready after \S+ 0\/1 complete/);
  });

  test('a Job that is cleaned up as it ends runs again only if it has failed, or changes', async (context) => {
    const t = await fixture(context);
    const brief = (simulate) => job('brief', { ttlSecondsAfterFinished: 0, backoffLimit: 0, simulate });
    const gone = () => eventually(async () => (await t.list('Job')).length === 0);
    expect((await t.apply([brief('fail')], '--wait')).stderr).toContain('BackoffLimitExceeded');
    await gone();
    expect((await t.plan([brief('fail')])).actions).toEqual(['create Job/brief']);
    // The finalizer holds the Job in the moment between its end and its removal.
    const held = [{ ...brief(), metadata: { name: 'brief', finalizers: ['example.com/hold'] } }];
    expect((await t.converge(held, '--wait')).actions).toEqual(['create Job/brief']);
    await eventually(async () => (await t.get('Job', 'brief')).metadata.deletionTimestamp);
    expect((await t.converge(held, '--wait')).actions).toEqual([]);
    ok(await t.status());
    await t.kubectl('patch job brief --type=merge -p', '{"metadata":{"finalizers":null}}');
    await gone();
    expect((await t.converge([brief()], '--wait')).actions).toEqual(['create Job/brief']);
    await gone();
    expect((await t.converge([brief()])).actions).toEqual([]);
    ok(await t.status());

    const gated = [brief('succeed'), configMap('after', {}, annotated({ 'depends-on': 'Job/brief' }))];
    expect((await t.converge(gated)).actions).toEqual(['create Job/brief', 'create ConfigMap/after']);
    await gone();
    expect((await t.plan(gated, '--verify')).actions).toEqual([]);
  });

  test('does not wait for what is at rest on purpose, and shows it so', async (context) => {
    const t = await fixture(context);
    const late = {
      apiVersion: 'storage.k8s.io/v1',
      kind: 'StorageClass',
      metadata: { name: t.ns },
      provisioner: 'example.com/disk',
      volumeBindingMode: 'WaitForFirstConsumer',
    };
    const unused = { ...claim('data'), spec: { ...claim('data').spec, storageClassName: t.ns } };
    const others = [late, unused, job('manual', { suspend: true }), service('web', { type: 'LoadBalancer' })];
    ok(await t.apply([deployment('web'), ...others], '--wait'));
    const paused = await t.apply(
      [deployment('web', { paused: true, container: { image: 'app:2' } }), ...others],
      '--wait',
    );
    expect(ok(paused)).toContain('everything else is ready');
    for (const state of ['paused', 'suspended', 'it gets a volume'])
      expect(paused.stderr).toContain(`since it is suspended: ${state}`);
    expect(ok(await t.status())).toMatch(/Deployment \S+ +suspended +paused[^]*2 of 5 objects ready, 3 suspended/);
    expect(JSON.parse(ok(await t.trueup(['list -o json -n', t.ns]))).apps[0].health).toBe('suspended');
    expect((await t.get('Service', 'web')).status.loadBalancer.ingress[0].ip).toMatch(/^127\./);

    const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }];
    ok(await t.apply([deployment('web', { pod: { volumes } }), ...others]));
    await eventually(async () => (await t.get('PersistentVolumeClaim', 'data')).status.phase === 'Bound');

    const waiting = t.apply([...others, configMap('after', {}, annotated({ 'depends-on': 'Job/manual' }))]);
    await eventually(() => /waiting for Job \S+: suspended/.test(waiting.output()));
    expect(await t.get('ConfigMap', 'after')).toBeUndefined();
    await t.kubectl('patch job manual -p', '{"spec":{"suspend":false}}');
    ok(await waiting);
  });

  test("follows a custom resource's conditions through a lost connection and an expired watch", async (context) => {
    const t = await fixture(context);
    const source = [crd(t.group, { subresources: { status: {} } }), widget(t.group, 'w')];
    const report = (...conditions) =>
      t.kubectl(
        `patch widgets.${t.group} w --subresource=status --type=merge -p`,
        JSON.stringify({ status: { conditions } }),
      );
    ok(await t.apply(source));
    await report({ type: 'Ready', status: 'False', message: 'warming up' });
    let watches = 0;
    t.relay.intercept = ({ path }, { drop, status }) =>
      path.includes('watch=true') && [drop, () => status(410)][watches++]?.();
    const waiting = t.apply(source, '--wait');
    await eventually(() => watches > 2 && waiting.output().includes('warming up'));
    await report({ type: 'Ready', status: 'True' });
    ok(await waiting);
    await report({ type: 'Stalled', status: 'True', message: 'out of licences' });
    expect((await t.apply(source, '--wait')).stderr).toContain('will not become ready: out of licences');
  });
});

describe.concurrent('status and list', () => {
  test('status draws the app down to its Pods, with readiness and drift', async (context) => {
    const t = await fixture(context);
    ok(await t.apply([configMap('settings'), deployment('web')], '--wait'));
    const drawn = async () =>
      (await t.status()).stdout
        .replaceAll(t.ns, 'NS')
        .replace(/web-\w+(-\w+)?/g, 'web-X')
        .replace(/(?<=\w) +/g, ' ')
        .split('\n')
        .slice(1, -1);
    ok(await t.status());
    await t.kubectl('patch configmap settings -p', '{"data":{"colour":"plum"}}');
    expect(await drawn()).toEqual([
      '├─ ConfigMap NS/settings ready drifted: data.colour changed by kubectl-patch',
      '└─ Deployment NS/web ready 1/1',
      '   └─ ReplicaSet web-X ready 1/1',
      '      └─ Pod web-X ready',
      '2 of 2 objects ready, 1 drifted.',
      expect.stringMatching(/^Revision 1\. Release \w{8}\.$/),
    ]);
    await t.apply([configMap('settings'), deployment('web', { simulate: 'crash-loop' })], '--wait');
    expect([(await t.status()).code, await drawn()]).toEqual([
      1,
      expect.arrayContaining([expect.stringMatching(/Pod web-X failed container main: CrashLoopBackOff/)]),
    ]);
  });

  test('list shows the apps of one namespace, or of all', async (context) => {
    const t = await fixture(context);
    ok(await t.apply([configMap('a'), configMap('b')]));
    ok(await t.apply([configMap('c')], '-a other'));
    const { apps, kind } = JSON.parse(ok(await t.trueup(`list -n ${t.ns} -o json`)));
    expect([kind, apps.map(({ name, objects, lastRun }) => [name, objects, lastRun])]).toEqual([
      'AppList',
      [
        ['app', 2, 'succeeded'],
        ['other', 1, 'succeeded'],
      ],
    ]);
    expect(ok(await t.trueup('list'))).toMatch(new RegExp(`^${t.ns} +other +1 +succeeded`, 'm'));
  });
});
