// `validate` and `mutate` behind a real API server. The pure parts are in test/unit/admission.test.js.

import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { fixture, ok, ownSandbox } from '../support/fixture.js';
import { configMap, deployment, namespace, secret, widget } from '../support/objects.js';
import { eventually } from '../support/process.js';
import { sampleJson } from '../support/samples.js';
import { atRest, costly, loginAs, startService } from '../support/service.js';

const [VALIDATING, MUTATING] = ['ValidatingWebhookConfiguration', 'MutatingWebhookConfiguration'];
const PASSWORD = 'correct-horse-battery';

/** Requests as the administrator, which give the stored object and its warnings, or `{ refused }`. */
function requestsOf(t) {
  const writer = new t.client.constructor(t.client.with({ retryTimeout: 0 }));
  const send = (verb) => async (object, argument, options) => {
    const resource = await t.resourceOf(object.kind === 'Widget' ? `Widget.${t.group}` : object.kind);
    const metadata = { ...(resource.namespaced && { namespace: t.ns }), ...object.metadata };
    return verb(resource, { ...object, metadata }, argument, options).then(
      (response) => ({ ...response?.body, warnings: response?.warnings }),
      (error) => ({ refused: error.message }),
    );
  };
  return {
    create: send((resource, object, options) => writer.create(resource, object, options)),
    patch: send((resource, { metadata }, patch, options) => writer.patch(resource, metadata, patch, options)),
    remove: send(async (resource, { metadata }) =>
      writer.delete(resource, (await writer.get(resource, metadata)).metadata),
    ),
  };
}

const operatorFor = (group, limit) => `import { defineAdmission, defineController } from 'trueup/controller';
import { z } from 'zod';
export const widgets = defineController({
  parent: {
    apiVersion: '${group}/v1',
    kind: 'Widget',
    spec: z.object({ size: z.int().default(1), owner: z.string().optional(), child: z.string().optional() }).refine(({ size }) => size !== 7, 'is unlucky'),
  },
  children: { configMaps: { apiVersion: 'v1', kind: 'ConfigMap' } },
  sync: ({ parent: { spec } }) => ({
    children: spec.child ? [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: spec.child }, data: { say: 'no' } }] : [],
  }),
  finalize: () => ({ children: [], finalized: true }),
  mutate({ object, user }) {
    object.spec.owner ??= user.username;
  },
  validate: ({ object, oldObject }) => ({
    deny: [object.spec.size > ${limit} && 'too large', object.spec.size < oldObject?.spec.size && 'cannot shrink'].filter(Boolean),
  }),
});
export const maps = defineAdmission({
  name: 'maps',
  for: { apiVersion: 'v1', kind: 'ConfigMap' },
  operations: ['CREATE', 'UPDATE', 'DELETE'],
  timeoutSeconds: 0.5,
  async validate({ operation, object: { data }, dryRun }) {
    if (data?.say === 'hang') await new Promise(() => {});
    if (data?.say === 'no' || (data?.say === 'stay' && operation === 'DELETE')) return { deny: 'no ' + operation };
    return { warnings: dryRun ? ['only a\\ndry run'] : [] };
  },
});
export const secrets = defineAdmission({
  name: 'secrets',
  for: { apiVersion: 'v1', kind: 'Secret' },
  failurePolicy: 'Ignore',
  mutate({ object: { data, metadata } }) {
    if (data.throws) throw new Error('cannot use ' + atob(data.throws));
    if (data.denies) return { deny: 'weak: ' + atob(data.denies) };
    metadata.labels = { 'example.com/a-b': metadata.name || 'unnamed' };
  },
});
export const scale = defineAdmission({
  name: 'scale',
  for: { apiVersion: 'apps/v1', kind: 'Deployment' },
  subresource: 'scale',
  validate: ({ object }) => (object.spec.replicas > 3 ? { deny: 'at most 3' } : undefined),
});`;

describe.concurrent('from outside the cluster', () => {
  test('hooks see every request but those that must pass, follow reloads, and go with the process', async (context) => {
    const t = await fixture(context);
    const { create, patch, remove } = requestsOf(t);
    t.write({ 'operator.mjs': operatorFor(t.group, 9) });
    const running = await startService(context, t, ['controller -f operator.mjs --watch --log-level debug -n', t.ns]);
    await running.ready();
    const { configuration } = await running.logged('serving webhooks');
    const refusal = async (request) => (await request).refused?.replace(/.*denied the request: /, '');

    expect(await refusal(create(widget(t.group, 'big', { size: 10 })))).toBe('too large');
    expect(await refusal(create(widget(t.group, 'odd', { size: 7 })))).toBe('spec: is unlucky');
    const made = await create(widget(t.group, 'a', { size: 5, child: 'first' }));
    expect(made.spec.owner).toBe(JSON.parse(await t.kubectl('auth whoami -o json')).status.userInfo.username);
    expect(await refusal(patch(made, { spec: { size: 4 } }))).toBe('cannot shrink');

    // The controller's own child is let in and out, though the user is the same. That user's own edit of it is not.
    const child = await eventually(() => t.get('ConfigMap', 'first'));
    expect(await refusal(patch(child, { data: { more: 'x' } }))).toBe('no UPDATE');
    await expect(t.kubectl('delete configmap first')).rejects.toThrow('no DELETE');
    expect(await t.refused(configMap('mine', { say: 'no' }))).toContain('no CREATE');
    await patch(made, { spec: { child: 'second' } });
    await eventually(async () => (await t.get('ConfigMap', 'second')) && !(await t.get('ConfigMap', 'first')));

    expect((await create(configMap('dry'), { dryRun: true })).warnings).toEqual(['only a dry run']);
    expect(await refusal(create(configMap('slow', { say: 'hang' })))).toBe('validate did not finish in 0.5s');
    const elsewhere = configMap('other', { say: 'no' }, { namespace: 'default' });
    expect(await refusal(create(elsewhere, { dryRun: true }))).toBeUndefined();
    const web = await create(deployment('web', { replicas: 0 }));
    expect(await refusal(patch(web, { spec: { replicas: 4 } }, { subresource: 'scale' }))).toBe('at most 3');

    const unnamed = await create(secret(undefined, { key: PASSWORD }, { generateName: 'x-' }));
    expect(unnamed).toMatchObject({
      metadata: { labels: { 'example.com/a-b': 'unnamed' } },
      data: { key: btoa(PASSWORD) },
    });
    expect(await refusal(create(secret('weak', { denies: PASSWORD })))).toBe('weak: (hidden)');
    expect((await create(secret('odd', { throws: PASSWORD }))).warnings).toEqual([
      expect.stringMatching(/^secrets was skipped: mutate failed at operator.mjs:\d+: cannot use \(hidden\)$/),
    ]);
    expect((await running.probe('/metrics')).text).toContain(
      'trueup_admission_requests_total{name="secrets",type="mutate",result="failed"} 1',
    );

    await patch({ kind: VALIDATING, metadata: { name: configuration } }, [{ op: 'remove', path: '/webhooks/0' }]);
    await remove({ kind: MUTATING, metadata: { name: configuration } });
    await eventually(
      async () => (await t.get(VALIDATING, configuration)).webhooks.length === 4 && t.get(MUTATING, configuration),
    );

    // The stored Widget is now too large, and can still be deleted.
    const held = await create(widget(t.group, 'held', { size: 5 }, { finalizers: ['example.com/hold'] }));
    running.mark();
    t.write({
      'operator.mjs': operatorFor(t.group, 2)
        .replace(/^ {2}mutate[^]*?\n {2}},/gm, '')
        .replace(/export const secrets[^]*?\n}\);/, ''),
    });
    await running.logged('webhooks ready');
    expect(await t.get(MUTATING, configuration)).toBeUndefined();
    await remove(held);
    await eventually(async () => (await t.get(`Widget.${t.group}`, 'held')).metadata.finalizers.length === 1);
    expect(await refusal(patch(held, { metadata: { finalizers: null, labels: { a: 'b' } } }))).toBe('too large');
    expect(await refusal(patch(held, { metadata: { finalizers: null } }))).toBeUndefined();

    await running.stop();
    expect(await t.get(VALIDATING, configuration)).toBeUndefined();
    expect(running.output()).not.toMatch(new RegExp(`${PASSWORD}|${btoa(PASSWORD)}|PRIVATE KEY`));
  });

  test('a killed process blocks nothing, the latest one takes over, and an unreachable one says so', async (context) => {
    const t = await fixture(context);
    const { create } = requestsOf(t);
    t.write({
      'policy.mjs': `import { defineAdmission } from 'trueup/controller';
export default defineAdmission({ name: 'never', for: { apiVersion: 'v1', kind: 'ConfigMap' }, labelSelector: { matchLabels: { a: 'b' } }, validate: () => ({ deny: 'never' }) });`,
    });
    const start = (...flags) => startService(context, t, ['controller -f policy.mjs -n', t.ns, ...flags]);
    const isRefused = async () =>
      'refused' in (await create(configMap('a', {}, { labels: { a: 'b' } }), { dryRun: true }));

    const first = await start();
    await first.ready();
    const { configuration } = await first.logged('serving webhooks');
    const second = await start();
    await second.ready();
    await first.logged('webhooks are not in order', { problems: /another process has taken over/ });
    await first.stop();
    expect(await isRefused()).toBe(true);
    await second.kill();
    expect([await isRefused(), Boolean(await t.get(VALIDATING, configuration))]).toEqual([false, true]);

    const deaf = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
    await once(deaf, 'listening');
    context.onTestFinished(() => deaf.close());
    const third = await start('--webhook-listen 0 --webhook-url', `https://127.0.0.1:${deaf.address().port}`);
    await third.logged('webhooks are not in order', { problems: /WebhookUnreachable.*--webhook-url/ });
    expect((await third.probe('/readyz')).text).toContain('no request is checked');
    await third.stop();
    expect(await t.get(VALIDATING, configuration)).toBeUndefined();
  });
});

describe('installed', () => {
  // This API server dials a Service's own address, which is on loopback. The test stands in for kube-proxy there.
  const own = ownSandbox({ apiServerArgs: () => ['--enable-aggregator-routing=false'] });

  async function forward(context, t, name, ports) {
    let turn = 0;
    const sockets = new Set();
    const proxy = createServer((socket) => {
      if (ports.length === 0) return void socket.destroy();
      const replica = connect(ports[turn++ % ports.length], '127.0.0.1');
      for (const end of [socket, replica]) end.on('error', () => socket.destroy());
      sockets.add(socket.pipe(replica).pipe(socket));
    }).listen(0, (await t.get('Service', name)).spec.clusterIP);
    await once(proxy, 'listening');
    const hangUp = () => sockets.forEach((socket) => sockets.delete(socket) && socket.destroy());
    context.onTestFinished(() => (proxy.close(), hangUp()));
    const { port } = proxy.address();
    await requestsOf(t).patch({ kind: 'Service', metadata: { name } }, [
      { op: 'replace', path: '/spec/ports/0/port', value: port },
    ]);
    return { port, hangUp };
  }

  test('replicas share and renew a certificate with no failed request, and block nothing that they need', async (context) => {
    const t = await fixture(context, own);
    const { create, patch, remove } = requestsOf(t);
    const hooks = `export const maps = defineAdmission({
  name: 'maps',
  for: { apiVersion: 'v1', kind: 'ConfigMap' },
  operations: ['CREATE', 'UPDATE', 'DELETE'],
  validate: ({ operation }) => (operation === 'DELETE' ? { deny: 'stays' } : { warnings: ['seen'] }),
});
export const secrets = defineAdmission({ name: 'secrets', for: { apiVersion: 'v1', kind: 'Secret' }, mutate() {} });`;
    const plain = `import { defineAdmission, defineDecorator } from 'trueup/controller';
export const idle = defineDecorator({ name: 'idle', parent: { apiVersion: 'v1', kind: 'LimitRange' }, sync: () => ({}) });\n`;
    t.write({ 'operator.mjs': plain + hooks, 'plain.mjs': plain });
    const install = 'install controller -f operator.mjs --name op -o json --install-namespace';
    const { items } = JSON.parse(ok(await t.trueup([install, t.ns])));
    for (const object of items.filter(({ kind }) => kind !== 'Namespace'))
      expect((await create(object, { dryRun: object.kind === 'Deployment' })).refused).toBeUndefined();
    expect(items.find(({ kind }) => kind === 'Deployment').spec.template.spec.containers[0].args).toContain(
      `--webhook-service=${t.ns}/op`,
    );
    const [name, secretName] = [`op.${t.ns}.trueup.dev`, 'op-webhook-certificate'];
    await create(namespace('shop'));
    const inShop = (object, metadata) => ({
      ...object,
      metadata: { ...object.metadata, namespace: 'shop', ...metadata },
    });
    const held = await create(inShop(configMap('held'), { finalizers: ['example.com/hold'] }));

    const ports = [];
    const proxy = await forward(context, t, 'op', ports);
    const login = await loginAs(t, 'op');
    const election = `--leader-elect --leader-election-namespace ${t.ns}`;
    const start = async (timings) => {
      const flags = `--webhook-listen 0 --webhook-service ${t.ns}/op:${proxy.port}`;
      const replica = await startService(context, t, ['controller -f operator.mjs', election, flags], {
        ...login,
        timings,
      });
      await replica.ready();
      ports.push((await replica.logged('serving webhooks')).port);
      return replica;
    };
    const stored = async () => (await t.get('Secret', secretName))?.data ?? {};
    const tryOne = async () => {
      // So that each request makes a new handshake, with the other replica.
      proxy.hangUp();
      await sleep(30);
      const { warnings, refused } = await create(inShop(configMap('try')), { dryRun: true });
      return refused ?? warnings.join();
    };
    const whileServing = async (isDone) => {
      do expect(await tryOne()).toBe('seen');
      while (!(await isDone(await stored())));
    };
    const untilReplaced = (before) =>
      whileServing(
        (data) => Object.keys(data).length === 2 && ![before['tls.crt'], btoa('junk')].includes(data['tls.crt']),
      );

    // They race to make the first certificate, which is due for renewal after four seconds.
    let replicas = await Promise.all([1, 2].map(() => start({ certificateLifetime: 6000, certificateOverlap: 400 })));
    await eventually(async () => (await tryOne()) === 'seen');
    expect(replicas.flatMap((replica) => replica.all('certificate issued'))).toHaveLength(1);
    await untilReplaced(await stored());
    for (const replica of replicas) await replica.stop();
    ports.length = 0;

    // With no replica, the webhooks refuse what they would check, and nothing else.
    expect(await tryOne()).toMatch(/failed calling webhook "maps.validate.trueup.dev"/);
    for (const exempt of ['kube-system', t.ns])
      expect((await create(configMap('try', {}, { namespace: exempt }), { dryRun: true })).refused).toBeUndefined();
    expect((await patch(held, { metadata: { finalizers: null } })).refused).toBeUndefined();

    // The sample stands in for what an earlier release has left. It is for another Service, so it is replaced.
    const sample = sampleJson(context, 'webhook-certificate-v1.json');
    const certificateSecret = { kind: 'Secret', metadata: { name: secretName } };
    await patch(certificateSecret, [{ op: 'replace', path: '/data', value: sample.data }]);
    replicas = await Promise.all([1, 2].map(() => start({ certificateOverlap: 400 })));
    expect(new X509Certificate(atob((await stored())['tls.crt'])).subjectAltName).toBe(`DNS:op.${t.ns}.svc`);
    await eventually(async () => (await tryOne()) === 'seen');
    for (const spoil of [
      () => remove(certificateSecret),
      () => patch(certificateSecret, { data: { 'tls.crt': btoa('junk') } }),
    ]) {
      const before = await stored();
      await spoil();
      await untilReplaced(before);
    }
    await patch({ kind: VALIDATING, metadata: { name } }, [
      { op: 'remove', path: '/webhooks/0/clientConfig/caBundle' },
    ]);
    await eventually(async () => (await t.get(VALIDATING, name)).webhooks[0].clientConfig.caBundle);
    await atRest(t.relay, 500);
    await whileServing(() => true);
    await sleep(500);
    expect(costly(t.relay)).toEqual([]);

    // This cluster's namespace controller has none of the usual names.
    expect((await remove(held)).refused).toMatch(/stays/);
    await remove(namespace('shop'));
    expect((await remove(held)).refused).toBeUndefined();

    await patch(certificateSecret, {
      metadata: { annotations: { 'trueup.dev/format': '2' } },
      data: { 'tls.crt': btoa('new') },
    });
    await replicas[0].logged('webhooks are not in order', { problems: /NewerFormat/ });
    expect((await stored())['tls.crt']).toBe(btoa('new'));
    for (const replica of replicas) await replica.stop();

    const role = await t.get('ClusterRole', name);
    for (const object of [await t.get(MUTATING, name), await t.get('Secret', secretName)])
      expect(object.metadata.ownerReferences).toMatchObject([{ uid: role.metadata.uid }]);
    await startService(context, t, ['controller -f plain.mjs', election], login);
    await eventually(async () => !(await t.get(VALIDATING, name)) && !(await t.get(MUTATING, name)));
  });
});
