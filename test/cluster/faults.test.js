import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { DEFAULT_TIMINGS } from '../../src/base/timings.ts';
import { connect as connectTo } from '../../src/index.ts';
import { Lease } from '../../src/kube/lease.ts';
import { fixture, ok } from '../support/fixture.js';
import { configMap, deployment, secret } from '../support/objects.js';
import { eventually, timedOut } from '../support/process.js';
import { isObjectWrite } from '../support/relay.js';

const frozen = (colour) => ({ ...configMap('frozen', { colour }), immutable: true });
const BEFORE = [configMap('updated', { v: '1' }), frozen('teal'), configMap('pruned')];
const AFTER = [configMap('updated', { v: '2' }), frozen('plum'), secret('created', { v: '2' })];
const many = (count, value) => [...Array(count).keys()].map((n) => configMap(`c${n}`, { value }));

/** Spoils the first of each distinct request. */
function firstOfEach(spoil) {
  const seen = new Set();
  return (request, faults) =>
    seen.size < seen.add(`${request.method} ${request.path} ${request.body}`.replace(/renewTime.*/, '')).size &&
    spoil(request, faults);
}

describe.concurrent('a run converges through', () => {
  test.for([
    [
      'a silent stall of one request',
      (request) => isObjectWrite(request) && request.path.includes('created') && !request.path.includes('dryRun'),
    ],
    ['dropped connections', (_, { drop }) => drop()],
    ['lost replies to writes that succeeded', ({ isWrite }, { deliver, drop }) => isWrite && deliver().then(drop)],
    [
      'a 504 for writes that succeeded',
      ({ isWrite }, { deliver, status }) => isWrite && deliver().then(() => status(504)),
    ],
    ['429', (_, { status }) => status(429)],
    ['503', (_, { status }) => status(503)],
    ['500 from etcd', (_, { status }) => status(500, { message: 'etcdserver: leader changed' })],
    ['answers that are reset right after their headers', (_, { reset }) => reset()],
    ['GOAWAY', (_, { goAway }) => goAway()],
    ['answers that are cut short', ({ method }, { cutShort }) => method === 'GET' && cutShort()],
    [
      'a webhook that is still starting',
      ({ method }, { status }) =>
        method === 'PATCH' &&
        status(500, {
          message: 'Internal error occurred: failed calling webhook "gate.example.com": connection refused',
        }),
    ],
  ])('%s', async ([, spoil], context) => {
    const t = await fixture(context);
    ok(await t.apply(BEFORE));
    let spoilt = 0;
    t.options.timings = { stallLimit: 3000 };
    t.relay.intercept = firstOfEach(async (request, faults) => (await spoil(request, faults)) && ++spoilt);
    const { actions } = await t.converge(AFTER, '--replace');
    expect(spoilt).toBeGreaterThan(0);
    expect(actions).toEqual([
      'update ConfigMap/updated',
      'replace ConfigMap/frozen',
      'create Secret/created',
      'delete ConfigMap/pruned',
    ]);
    t.relay.intercept = undefined;
    ok(await t.diff(AFTER, '--verify'));
    expect(await t.list('Lease')).toEqual([]);
  });

  test('a connection that goes silent', async (context) => {
    const t = await fixture(context);
    t.options.timings = { pingAfter: 1000 };
    const pairs = [];
    const pipe = createServer((near) => {
      const far = connect(t.relay.port, '127.0.0.1');
      pairs.push([near, far]);
      near
        .on('error', () => {})
        .pipe(far)
        .on('error', () => {})
        .pipe(near);
    });
    await once(pipe.listen(0, '127.0.0.1'), 'listening');
    context.onTestFinished(() => [...pairs.flat().map((socket) => socket.destroy()), pipe.close()].length);
    t.config.clusters[0].cluster.server = `https://127.0.0.1:${pipe.address().port}`;
    t.write({ '.kubeconfig': t.config });
    t.relay.intercept = (request) => void (isObjectWrite(request) && pairs[0].forEach((socket) => socket.unpipe()));
    ok(await t.apply(many(3, 'x')));
    expect(pairs.length).toBeGreaterThan(1);
    ok(await t.diff(many(3, 'x'), '--verify'));
  });

  test('a GOAWAY during a slow request, which is not repeated', async (context) => {
    const t = await fixture(context);
    const cluster = await connectTo({
      kubeconfig: t.env.KUBECONFIG,
      timings: { ...DEFAULT_TIMINGS, pingAfter: 500, stallLimit: 60_000 },
    });
    context.onTestFinished(() => cluster.close());
    const get = (path) => cluster.client.rest.send({ method: 'GET', path });
    t.relay.intercept = firstOfEach(({ path }, { goAway }) => (path === '/api' ? goAway() : sleep(2000)));
    const slow = get('/version');
    await eventually(() => t.relay.requests.length > 0);
    await Promise.all([slow, get('/api')]);
    expect(t.relay.requests.map(({ path }) => path)).toEqual(['/version', '/api', '/api']);
  });

  test('an expired list continuation', async (context) => {
    const t = await fixture(context);
    ok(await t.apply(many(8, 'x')));
    t.relay.intercept = (request, { status }) => {
      request.path = request.path.replace(/limit=\d+/, 'limit=5');
      return request.path.includes('continue=') && status(410, { reason: 'Expired' });
    };
    t.relay.reset();
    expect((await t.plan(many(8, 'x').slice(0, -2))).actions).toEqual(['delete ConfigMap/c6', 'delete ConfigMap/c7']);
    expect(t.relay.requests.filter(({ path }) => /configmaps\?labelSelector/.test(path))).toHaveLength(3);
  });

  test('somebody creating the object between our look and our write', async (context) => {
    const t = await fixture(context);
    const rivals = {
      unowned: configMap('unowned', { theirs: 'x' }),
      owned: configMap('owned', { theirs: 'x' }, { annotations: { 'meta.helm.sh/release-name': 'other' } }),
    };
    t.relay.intercept = firstOfEach(async (request) => {
      const name = isObjectWrite(request) && /configmaps\/(\w+)/.exec(request.path)[1];
      if (name && !(await t.get('ConfigMap', name))) await t.kubectl('create -f -', rivals[name]);
    });
    const { code, stderr } = await t.apply([configMap('unowned'), configMap('owned')]);
    expect([code, stderr]).toEqual([
      2,
      expect.stringMatching(
        /adopted ConfigMap \S+unowned[^]*owned: already exists, and belongs to the Helm release other/,
      ),
    ]);
    expect((await t.get('ConfigMap', 'owned')).data).toEqual({ theirs: 'x' });
  });

  test('an object that changes before every one of our requests', async (context) => {
    const t = await fixture(context);
    ok(await t.apply([deployment('busy', { replicas: 0 })]));
    const resource = await t.resourceOf('Deployment');
    let count = 0;
    t.relay.intercept = async ({ path }) => {
      if (path.includes('/deployments/busy'))
        await t.client.patch(
          resource,
          { namespace: t.ns, name: 'busy' },
          { status: { collisionCount: ++count } },
          { subresource: 'status' },
        );
    };
    ok(await t.apply([deployment('busy', { replicas: 0, minReadySeconds: 3 })]));
    expect((await t.get('Deployment', 'busy')).spec.minReadySeconds).toBe(3);
    expect(ok(await t.delete())).toContain('1 deleted');
  });
});

describe.concurrent('retries', () => {
  test('wait for Retry-After', async (context) => {
    const t = await fixture(context);
    t.relay.intercept = firstOfEach(
      ({ path }, { status }) => path === '/apis' && status(429, {}, { 'retry-after': '1' }),
    );
    await t.diff(BEFORE);
    const [first, second] = t.relay.requests.filter(({ path }) => path === '/apis');
    expect(second.time - first.time).toBeGreaterThanOrEqual(1000);
  });

  test('end at --timeout, and are not spent on bad input', async (context) => {
    const t = await fixture(context);
    await t.refused([{ ...configMap('bad'), dta: {} }]);
    expect(t.relay.requests.filter(({ method }) => method === 'PATCH')).toHaveLength(1);
    t.relay.intercept = (_, { status }) => status(503);
    expect(await t.refused(BEFORE, '--timeout 1s')).toContain('timed out after 1s');
  });
});

describe.concurrent('runs of one app', () => {
  test('never interleave, and the later one plans again', async (context) => {
    const t = await fixture(context);
    ok(await t.apply(many(10, 'start')));
    t.relay.reset();
    // Nobody gets the Lease until all have planned.
    t.relay.intercept = async ({ method, path }) => {
      if (method === 'POST' && path.includes('/leases'))
        await eventually(() => t.relay.requests.filter((other) => other.method === 'POST').length >= 3);
    };
    const sources = Object.fromEntries(
      ['red', 'green', 'blue'].map((colour) => [colour, [...many(10, colour), configMap(colour, { value: colour })]]),
    );
    const results = await Promise.all(Object.values(sources).map((source) => t.apply(source)));
    results.forEach(ok);
    const colours = t.relay.requests
      .filter(isObjectWrite)
      .flatMap(({ body }) => /"value":"(\w+)"/.exec(body)?.[1] ?? []);
    expect(colours.filter((colour, index) => colour !== colours[index - 1])).toHaveLength(3);
    expect(results.filter(({ stderr }) => stderr.includes('planned again'))).toHaveLength(2);
    ok(await t.diff(sources[colours.at(-1)], '--verify'));
  });

  test("take over a dead run's Lease, but wait for a live one's", async (context) => {
    const t = await fixture(context);
    t.options.timings = { leaseDuration: 5000 };
    t.relay.intercept = (request) => isObjectWrite(request) && request.path.includes('/stuck');
    const first = t.apply([configMap('stuck')]);
    const { spec } = await eventually(() => t.get('Lease', 'trueup.app'));
    expect(spec.leaseDurationSeconds).toBe(5);
    const second = await timedOut((timeout) => t.apply([configMap('other')], timeout), [/still holds/]);
    expect(second.stderr).toContain(`another run, ${spec.holderIdentity}, still holds`);
    first.child.kill('SIGKILL');
    await t.converge([configMap('other')]);
    expect(await t.list('Lease')).toEqual([]);
  });

  test("leave a live Lease alone, though a gateway's Date is ahead", async (context) => {
    const t = await fixture(context);
    const metadata = { namespace: t.ns, name: 'held' };
    const lease = await Lease.acquire(t.client, { metadata, onHeld: () => {} });
    context.onTestFinished(() => lease.release());
    const date = () => new Date(Date.now() + 20_000).toUTCString();
    t.relay.intercept = async ({ method }, { status }) =>
      method === 'GET' && status(200, await t.get('Lease', 'held'), { date: date() });
    const onHeld = (holder) => {
      throw new Error(`held by ${holder}`);
    };
    await expect(Lease.acquire(t.cluster.client, { metadata, onHeld })).rejects.toThrow('held by');
    expect(t.relay.writes().map(({ method }) => method)).toEqual(['POST']);
  });

  test('stop writing once the Lease is lost', async (context) => {
    const t = await fixture(context);
    t.relay.intercept = (request, { status }) => isObjectWrite(request) && status(503);
    const running = t.apply([configMap('a')]);
    await eventually(() => t.relay.requests.some(isObjectWrite));
    await t.kubectl('patch lease trueup.app --type=merge -p', '{"spec":{"holderIdentity":"usurper"}}');
    expect((await running).stderr).toContain('the Lease has been taken over');
    expect((await t.get('Lease', 'trueup.app')).spec.holderIdentity).toBe('usurper');
  });

  test('stop cleanly on Ctrl-C, free the Lease and say what was done', async (context) => {
    const t = await fixture(context);
    t.options.ownProcess = true;
    t.relay.intercept = (request) =>
      void (isObjectWrite(request) && request.path.includes('/c4?') && running.child.kill('SIGINT'));
    const running = t.apply(many(40, 'x'), '--concurrency 1');
    const { code, stdout, stderr } = await running;
    const made = (await t.list('ConfigMap')).filter(({ data }) => data.value).length;
    expect([code, stderr, made < 40]).toEqual([2, expect.stringContaining('error: interrupted'), true]);
    expect(stdout).toMatch(new RegExp(`Stopped after \\S+ ${made} created, ${40 - made} not done`));
    expect(await t.list('Lease')).toEqual([]);
  });
});
