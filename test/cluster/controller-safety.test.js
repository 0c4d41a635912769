// What a controller must never do, whatever its hook answers.

import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { deferred } from '../../src/base/async.ts';
import { authority } from '../support/certificates.js';
import { annotated, configMap, deployment, secret, service } from '../support/objects.js';
import { conditionIn, LAST_APPLIED, operator, pod, rule } from '../support/operator.js';
import { eventually } from '../support/process.js';
import { costly } from '../support/service.js';

const fails = (op, name, pattern) =>
  op.until('Widget', name, (parent) => pattern.test(conditionIn(parent, 'SyncError')?.message));
const recovers = (op, name) =>
  op.until(
    'Widget',
    name,
    (parent) => parent.status?.observedGeneration === parent.metadata.generation && !conditionIn(parent, 'SyncError'),
  );
const fromSpec = ({ parent }) => ({ children: parent.spec.children });

describe.concurrent('a controller', () => {
  test.for(['InPlace', 'Recreate'])(
    'is at rest with %s, whatever the server makes of its children and status, and after a restart',
    async (method, context) => {
      const container = {
        resources: { limits: { cpu: 0.5, memory: '1024Mi' } },
        env: [{ name: 'A', value: '' }],
        args: [],
        stdin: false,
        command: null,
      };
      const web = deployment(
        'web',
        { container, replicas: null, strategy: {}, unknownField: 1 },
        { creationTimestamp: null },
      );
      const children = [
        { ...web, status: {} },
        service('dns', {
          clusterIP: '',
          ports: [
            { name: 'tcp', port: 53 },
            { name: 'udp', port: 53, protocol: 'UDP' },
          ],
        }),
        pod('pod', { nodeName: '', tolerations: [{ key: 'a', operator: 'Exists' }], volumes: [] }),
        secret('login', { password: 'planted-marker' }),
        {
          apiVersion: 'networking.k8s.io/v1',
          kind: 'NetworkPolicy',
          metadata: { name: 'n' },
          spec: { podSelector: {}, ingress: [{ ports: [{ port: 80 }] }] },
        },
      ];
      const childResources = [
        ...['services', 'pods', 'secrets'].map((name) => rule(name, method)),
        rule('deployments', method, 'apps/v1'),
        rule('networkpolicies', method, 'networking.k8s.io/v1'),
      ];
      const op = await operator(context, {
        status: {
          type: 'object',
          properties: { kept: { type: 'boolean' }, defaulted: { type: 'integer', default: 1 } },
        },
        spec: { childResources, resyncPeriodSeconds: 1 },
        hooks: { sync: () => ({ children, status: { kept: true, dropped: true } }) },
      });
      const { t, calls } = op;
      await op.until('ServiceAccount', 'default');
      const first = await op.start();
      await op.parent('p', {});
      await op.until('Deployment', 'web', ({ status }) => status.readyReplicas);
      await op.until('Pod', 'pod', ({ spec }) => spec.nodeName);
      await op.until('Widget', 'p', ({ status }) => status);
      const ours = () =>
        op
          .writes()
          .filter((write) => !write.includes('compositecontrollers'))
          .sort();
      expect(ours()).toEqual(
        [...childResources.map(({ resource }) => `POST ${resource}`), 'PUT widgets/p/status'].sort(),
      );
      expect((await t.get('Service', 'dns')).spec.ports).toHaveLength(2);
      expect((await t.get('Secret', 'login')).metadata.annotations[LAST_APPLIED]).toContain(
        '"stringData":{"password":""}',
      );

      await first.stop();
      t.relay.reset();
      await op.start();
      const resyncs = (count, before = calls.length) => eventually(() => calls.length >= before + count);
      await resyncs(2);
      expect(ours()).toEqual([]);
      t.relay.reset();
      await resyncs(2);
      expect(costly(t.relay)).toEqual([]);

      children[3].stringData = { other: 'x' };
      await op.until('Secret', 'login', ({ data }) => Object.keys(data).join() === 'other');
    },
  );

  test('slows a loop down, and names its field', async (context) => {
    let count = 0;
    const answers = {
      child: () => ({ children: [configMap('stamped', { time: `${count++}` })] }),
      status: () => ({ status: { time: count++ } }),
      names: () => ({ children: [configMap(`random-${count++}`)] }),
      replaced: () => ({ children: [secret('salted', { salt: `${count++}` })] }),
      honest: ({ spec }) => ({ children: [configMap('honest', { step: `${spec.step}` })] }),
    };
    const op = await operator(context, {
      spec: { childResources: [rule('configmaps', 'InPlace'), rule('secrets', 'Recreate')] },
      hooks: { sync: ({ parent }) => answers[parent.metadata.name](parent) },
    });
    const running = await op.start();
    for (const name of Object.keys(answers)) await op.parent(name, {});
    for (let step = 0; step < 20; step++) {
      await op.parent('honest', { step });
      await op.until('ConfigMap', 'honest', ({ data }) => data.step === `${step}`);
    }
    for (const problems of [
      /stamped.*rewritten at data.time/,
      /rewritten at status.time/,
      /rewritten at its children's metadata.name/,
      /salted.*rewritten at data.salt/,
    ])
      await running.logged('sync failed', { problems });
    op.t.relay.reset();
    await sleep(1000);
    expect(op.writes().length).toBeLessThan(25);
    expect(running.all('sync failed', { object: /honest/ })).toEqual([]);
  });

  test('never shows a hook a state from before its own write', async (context) => {
    const op = await operator(context, {
      spec: { childResources: [rule('configmaps', 'InPlace')] },
      hooks: {
        sync: ({ children }) => {
          const step = Number(children['ConfigMap.v1'].counter?.data.step ?? 0);
          return { children: [configMap('counter', { step: `${Math.min(step + 1, 4)}` })], status: { step } };
        },
      },
    });
    const held = [];
    op.t.relay.intercept = ({ path }) =>
      /configmaps.*watch=true/.test(path) && new Promise((resolve) => held.push(resolve));
    await op.start();
    await op.parent('p', {});
    await op.until('Widget', 'p', ({ status }) => status?.step === 4);
    for (const release of held) release();
    await op.rest();
    const steps = op.calls.map(({ body }) => Number(body.children['ConfigMap.v1'].counter?.data.step ?? 0));
    expect(steps.join('')).toMatch(/^01234+$/);
  });

  test('deletes nothing over a hook that fails, and shows why', async (context) => {
    const send = (status, text, headers) => (response) => void response.writeHead(status, headers).end(text);
    const cases = [
      [send(500, 'Traceback: planted-marker was bad'), /HTTP 500: Traceback: \(hidden\) was bad/],
      [send(204), /HTTP 204/],
      [send(200, ''), /did not answer with JSON/],
      [send(200, 'planted-marker'), /did not answer with JSON$/],
      [() => null, /must be a map, but is empty/],
      [() => ({ error: 'oops' }), /unknown fields: error/],
      [() => ({ children: {} }), /children must be a list/],
      [() => ({ children: [null] }), /children\[0\] is empty/],
      [() => ({ children: [{ kind: 'Secret' }] }), /has no apiVersion/],
      [() => ({ children: [{ ...secret('login', {}), kind: 'Secrett' }] }), /not one of the controller's child kinds/],
      [() => ({ children: [secret('login', {}, { namespace: 'default' })] }), /outside its namespace/],
      [send(200, `{"status":${'['.repeat(50_000)}${']'.repeat(50_000)}}`), /nested more than|JSON/],
      [send(200, Buffer.alloc(33 << 20, ' ')), /larger than the limit/],
      [(response) => void response.destroy(), /failed: socket hang up/],
      [() => undefined, /did not answer in 4s/],
    ];
    const sync = ({ parent }, response) =>
      parent.spec.case === undefined
        ? { children: [secret(parent.spec.name, { password: 'planted-marker' })], status: { fine: true } }
        : cases[parent.spec.case][0](response);
    const op = await operator(context, {
      webhook: () => ({ timeout: '4s' }),
      spec: { childResources: [rule('secrets', 'InPlace')] },
      hooks: { sync },
    });
    const { t } = op;
    const running = await op.start();
    await op.parent('p', { name: 'login' });
    const { uid } = (await op.until('Secret', 'login')).metadata;
    for (const [index, [, pattern]] of cases.entries()) {
      await op.parent('p', { case: index });
      await fails(op, 'p', pattern);
    }
    await op.parent('bystander', { name: 'other' });
    await op.until('Secret', 'other');
    const { status } = await op.until('CompositeController', t.ns, (object) =>
      /did not answer in/.test(object.status?.errors?.[0].message),
    );
    expect(status).toMatchObject({
      failingParents: 1,
      errors: [{ parent: `Widget ${t.ns}/p` }],
      conditions: [{ type: 'Ready', status: 'False', reason: 'SyncError' }],
    });
    const events = (await t.list('Event')).filter(({ reason }) => reason === 'SyncError');
    expect(events.length).toBeGreaterThan(0);
    expect(running.output() + JSON.stringify(events)).not.toContain('planted-marker');
    expect(op.calls.some(({ body }) => JSON.stringify(body.parent.status ?? {}).includes('SyncError'))).toBe(false);

    await op.parent('p', { name: 'login' });
    await recovers(op, 'p');
    await op.until('CompositeController', t.ns, (object) => object.status.failingParents === 0);
    expect((await t.get('Secret', 'login')).metadata.uid).toBe(uid);
  });

  test.for(['dynamic-apply', 'server-side-apply'])(
    'by %s, keeps a child whose replacement is invalid, and writes the others',
    async (strategy, context) => {
      const op = await operator(context, {
        spec: { childResources: [rule('pods', 'Recreate'), rule('configmaps', 'InPlace'), rule('secrets')] },
        hooks: { sync: fromSpec },
      });
      await op.until('ServiceAccount', 'default');
      await op.start('--apply-strategy', strategy);
      await op.parent('p', {
        children: [pod('a'), secret('frozen', { a: 'old' }), configMap('kept', {}, annotated({ keep: 'true' }))],
      });
      const { uid } = (await op.until('Pod', 'a')).metadata;
      await op.parent('p', {
        children: [
          pod('a', { restartPolicy: 'Sometimes' }),
          configMap('Bad_Name'),
          configMap('good'),
          secret('frozen', { a: 'new' }),
        ],
      });
      await fails(op, 'p', /Bad_Name[^]*restartPolicy/);
      await op.until('ConfigMap', 'good');
      expect((await op.t.get('Pod', 'a')).metadata).toSatisfy(
        (metadata) => metadata.uid === uid && !metadata.deletionTimestamp,
      );
      expect([atob((await op.t.get('Secret', 'frozen')).data.a), Boolean(await op.t.get('ConfigMap', 'kept'))]).toEqual(
        ['old', true],
      );
      await op.parent('p', { children: [pod('a', { restartPolicy: 'Never' })] });
      await op.until('Pod', 'a', ({ spec }) => spec.restartPolicy === 'Never');
    },
  );

  test('after a switch to server-side apply, what the hook drops still goes', async (context) => {
    const op = await operator(context, {
      spec: { childResources: [rule('configmaps', 'InPlace'), rule('secrets', 'InPlace')] },
      hooks: { sync: fromSpec },
    });
    const declare = (data) => op.parent('p', { children: [configMap('c', data), secret('s', data)] });
    const first = await op.start();
    await declare({ a: '1', b: '2' });
    await Promise.all([op.until('Secret', 's'), op.until('ConfigMap', 'c')]);
    await first.stop();
    await op.start('--apply-strategy server-side-apply');
    await declare({ a: '1' });
    for (const [kind, name] of [
      ['Secret', 's'],
      ['ConfigMap', 'c'],
    ])
      expect(Object.keys((await op.until(kind, name, ({ data }) => !data.b)).data)).toEqual(['a']);
  });

  test('orders children by depends-on, and records each of the events that a hook returns once', async (context) => {
    const events = [{ reason: 'Noted', message: 'as it should be' }];
    const op = await operator(context, {
      version: 'v2',
      spec: { childResources: [rule('deployments', 'InPlace', 'apps/v1'), rule('configmaps')] },
      hooks: { sync: (request) => ({ ...fromSpec(request), events }) },
    });
    const children = (simulate) => [
      configMap('after', {}, annotated({ 'depends-on': 'Deployment/db' })),
      deployment('db', { simulate }),
      configMap('free'),
    ];
    await op.start();
    await op.parent('p', { children: children('not-ready') });
    await op.until('Deployment', 'db', ({ status }) => status.replicas);
    await op.rest();
    expect([Boolean(await op.t.get('ConfigMap', 'free')), Boolean(await op.t.get('ConfigMap', 'after'))]).toEqual([
      true,
      false,
    ]);
    await op.parent('p', { children: children() });
    await op.until('ConfigMap', 'after');
    expect((await op.t.list('Event')).filter(({ reason }) => reason === 'Noted')).toMatchObject([
      { type: 'Normal', count: 1, involvedObject: { name: 'p' } },
    ]);
    await op.parent('p', { children: [configMap('lost', {}, annotated({ 'depends-on': 'Deployment/none' }))] });
    await fails(op, 'p', /depends on Deployment\/none, which is not a child/);
  });
});

describe.concurrent('a webhook', () => {
  test('gets its ETag back, is left alone after 429, and may ask for a resync', async (context) => {
    const sync = (_, response, { headers }) => {
      const call = op.calls.length;
      if (call === 1) response.writeHead(429, { 'retry-after': '1' }).end();
      else if (headers['if-none-match'] === '"one"') response.writeHead(call % 2 ? 304 : 412).end();
      else
        response.socket.end(
          `HTTP/1.0 200 OK\r\nETag: "one"\r\n\r\n${JSON.stringify({ children: [configMap('a')], resyncAfterSeconds: 0.1 })}`,
        );
    };
    const op = await operator(context, {
      webhook: () => ({ etag: { enabled: true } }),
      spec: { childResources: [rule('configmaps')] },
      hooks: { sync },
    });
    const running = await op.start();
    await op.parent('p', {});
    await eventually(() => op.calls.length > 6);
    expect(op.calls[1].time - op.calls[0].time).toBeGreaterThan(900);
    expect(op.calls.slice(0, 4).map(({ headers }) => headers['if-none-match'])).toEqual([
      undefined,
      undefined,
      '"one"',
      '"one"',
    ]);
    await op.t.kubectl('delete cm a --wait=false');
    await eventually(() => running.all('child created').length === 2);
    expect(running.all('sync failed')).toEqual([]);
  });

  test('is called over TLS with a certificate and a token, which may be rotated', async (context) => {
    const [server, client] = ['hooks.test', 'client'].map((name) => {
      const { cert, key } = authority(name, { hosts: [name] });
      return { cert, key };
    });
    const op = await operator(context, {
      tls: { ...server, ca: client.cert, requestCert: true },
      spec: ({ ns: namespace, group }) => ({
        generateSelector: true,
        parentResource: rule('widgets', undefined, `${group}/v1`),
        endpointConfigs: [
          { host: 'other.test', basicAuth: { secretRef: { namespace, name: 'none' } } },
          {
            host: 'HOOKS.test:443',
            caBundle: { configMapRef: { namespace, name: 'ca' } },
            clientTLS: { secretRef: { namespace, name: 'login' } },
            authorization: { secretRef: { namespace, name: 'login', key: 'token' } },
          },
        ],
      }),
      hooks: {
        sync: (_, response, { headers }) =>
          headers.authorization === 'Bearer right'
            ? {}
            : void response.writeHead(401).end(`who is ${headers.authorization}?`),
      },
    });
    const login = (token) => op.apply(secret('login', { 'tls.crt': client.cert, 'tls.key': client.key, token }));
    await Promise.all([login('planted-marker'), op.apply(configMap('ca', { 'ca.crt': client.cert }))]);
    await op.start();
    await op.parent('p', {});
    await fails(op, 'p', /self.signed certificate/);
    await op.apply(configMap('ca', { 'ca.crt': server.cert }));
    await fails(op, 'p', /HTTP 401: who is Bearer \(hidden\)/);
    await login('right\n');
    await recovers(op, 'p');
  });

  test.for([
    [[], 5, 8],
    [['--workers 2'], 2, 2],
  ])('with %j calls its webhook for %i parents at once, and writes for %i of eight', async (row, context) => {
    const [flags, calling, writing] = row;
    const [answers, writes] = [deferred(), deferred()];
    const sync = ({ parent }) => answers.promise.then(() => ({ children: [configMap(parent.metadata.name)] }));
    const op = await operator(context, { spec: { childResources: [rule('configmaps')] }, hooks: { sync } });
    const names = [...'abcdefgh'];
    const staysAt = async (count, expected) => {
      await eventually(() => count() >= expected);
      await sleep(200);
      expect(count()).toBe(expected);
    };
    await Promise.all(names.map((name) => op.parent(name, {})));
    op.t.relay.intercept = ({ isWrite, path }) => isWrite && path.includes('/configmaps') && writes.promise;
    await op.start(...flags);
    await staysAt(() => op.calls.length, calling);
    answers.resolve();
    await staysAt(() => op.writes().filter((write) => write === 'POST configmaps').length, writing);
    writes.resolve();
    for (const name of names) await recovers(op, name);
  });
});
