// Admission hooks with no cluster: patches, verdicts, exemptions, options, certificates, and the server's limits.

import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { request } from 'node:https';
import fc from 'fast-check';
import fastJsonPatch from 'fast-json-patch';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { endpointFor, listenAddressFor } from '../../src/compose/admission/address.ts';
import { bundleOf, certificatesIn, expiryOf, rotated, secretDataOf } from '../../src/compose/admission/certificates.ts';
import { issueCertificate } from '../../src/compose/admission/issue.ts';
import { jsonPatch } from '../../src/compose/admission/json-patch.ts';
import { admissionHooksOf } from '../../src/compose/admission/options.ts';
import { WebhookServer } from '../../src/compose/admission/server.ts';
import { webhookFor } from '../../src/compose/admission/webhooks.ts';
import { defineAdmission, defineController } from '../../src/controller.ts';
import { runAdmission } from '../../src/testing.ts';
import { runTrueup } from '../support/command.js';
import { configMap, secret } from '../support/objects.js';
import { scratchFolder } from '../support/process.js';
import { sampleJson } from '../support/samples.js';

const DAY = 86_400_000;
const ConfigMap = { apiVersion: 'v1', kind: 'ConfigMap' };
const hookWith = (options) => defineAdmission({ name: 'test', for: ConfigMap, ...options });
const named = (metadata, rest) => ({ metadata: { name: 'a', ...metadata }, ...rest });

describe('a patch', () => {
  test('turns any object into any other', () => {
    const { object } = fc.letrec((tie) => ({
      object: fc.dictionary(fc.constantFrom('a', 'b', '', '0', '-', 'a/b', '~', '~1'), tie('value'), { maxKeys: 4 }),
      value: fc.oneof(
        { maxDepth: 3 },
        fc.constantFrom(null, 0, 1, '', false),
        fc.array(tie('value'), { maxLength: 4 }),
        tie('object'),
      ),
    }));
    const patched = (before, after) =>
      fastJsonPatch.applyPatch(before, jsonPatch(before, after), true, false).newDocument;
    const isRight = (before, after) => {
      expect(patched(before, after)).toEqual(after);
      expect(jsonPatch(before, structuredClone(before))).toEqual([]);
    };
    fc.assert(fc.property(object, object, isRight), { seed: 1, numRuns: 300 });
  });

  test('names only what a hook has changed, beside fields and numbers that its schema would lose', async () => {
    const controller = defineController({
      parent: { apiVersion: 'example.com/v1', kind: 'Pool', spec: z.object({ size: z.int().default(1) }) },
      sync: () => ({ children: [] }),
      mutate({ object }) {
        Object.assign(object.spec, { zone: 'a', old: undefined });
      },
    });
    const spec = { unknown: [2n ** 62n + 1n], old: true };
    const { object } = await runAdmission(controller, { object: named({}, { spec }) });
    expect(jsonPatch(spec, object.spec)).toEqual([
      { op: 'remove', path: '/old' },
      { op: 'add', path: '/zone', value: 'a' },
    ]);
  });
});

describe('a hook', () => {
  test.for(
    [
      false,
      true,
      null,
      'no',
      [],
      ['no'],
      new Error('no'),
      { allowed: false },
      { deny: true },
      { deny: '' },
      { deny: [false] },
    ].map((one) => [one]),
  )('that returns %o has failed', ([result]) =>
    expect(runAdmission(hookWith({ validate: () => result }), { object: named() })).rejects.toThrow(
      /validate must return/,
    ),
  );

  test.for([
    [({ object }) => object, 'must change the object in place'],
    [({ object }) => void (object.metadata.name = 'b'), 'has changed metadata.name'],
    [({ object }) => void (object.metadata = { name: 'a' }), 'has changed metadata.namespace'],
    [({ object }) => void delete object.metadata, 'has changed metadata.namespace'],
    [({ object }) => void (object.self = object), 'circular'],
  ])('that mutates as %s has failed', ([mutate, message]) =>
    expect(runAdmission(hookWith({ mutate }), { object: named() })).rejects.toThrow(message),
  );

  test('is given copies, and what it threw is the cause', async () => {
    const object = named({}, { data: { a: 'b' } });
    const result = await runAdmission(hookWith({ validate: (given) => void delete given.object.data }), { object });
    expect(result).toMatchObject({ allowed: true, object });
    const cause = new Error('broken');
    const throws = hookWith({ failurePolicy: 'Ignore', validate: () => Promise.reject(cause) });
    await expect(runAdmission(throws, { object })).rejects.toMatchObject({ cause });
  });

  test('gets a parsed spec, and an unparsed one only if that is stored already', async () => {
    const pools = defineAdmission({
      name: 'pools',
      for: {
        apiVersion: 'example.com/v1',
        kind: 'Pool',
        spec: z.object({ zones: z.array(z.string()).min(1), size: z.int().default(1) }),
      },
      mutate: ({ object }) => void object.spec.zones.sort(),
      validate: ({ object }) => ({ warnings: [`size ${object.spec.size}`] }),
    });
    const [good, bad] = [['b', 'a'], []].map((zones) => named({}, { spec: { zones } }));
    expect(await runAdmission(pools, { object: good })).toMatchObject({
      warnings: ['size 1'],
      object: { spec: { zones: ['a', 'b'] } },
    });
    expect((await runAdmission(pools, { object: bad, oldObject: good })).denials).toEqual([
      expect.stringMatching(/^spec.zones: /),
    ]);
    expect(await runAdmission(pools, { object: bad, oldObject: bad })).toMatchObject({
      allowed: true,
      warnings: ['size undefined'],
    });
    expect((await runAdmission(pools, { object: named() })).denials[0]).toMatch(/^spec.zones: /);
  });

  const held = { finalizers: ['a/a', 'a/b'] };
  const team = { namespaceSelector: { matchLabels: { team: 'a' } } };
  const teamNamespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'default', labels: { team: 'a' } } };
  test.for([
    [{}, { object: named({ namespace: 'kube-system' }) }, 'kube-system is exempt'],
    [{}, { object: named(), operation: 'DELETE' }, 'it does not take DELETE'],
    [
      { operations: ['DELETE'] },
      { object: named({ deletionTimestamp: 'x' }), operation: 'DELETE' },
      'being deleted already',
    ],
    [{}, { object: named({ finalizers: ['a/b'] }), oldObject: named(held) }, 'only removes finalizers'],
    [{}, { object: named({ finalizers: ['a/c'] }), oldObject: named(held) }],
    [{}, { object: named({}, { data: { a: 'b' } }), oldObject: named(held) }],
    [{}, { object: named(held), oldObject: named(held) }],
    [{ labelSelector: { matchLabels: { a: 'b' } } }, { object: named() }, 'labelSelector'],
    [{ labelSelector: { matchLabels: { a: 'b' } } }, { object: named(), oldObject: named({ labels: { a: 'b' } }) }],
    [team, { object: named() }, 'namespaceSelector'],
    [team, { object: named(), objects: [teamNamespace] }],
    [
      { for: { apiVersion: 'v1', kind: 'Pod' }, subresource: 'exec' },
      { object: named({}, { kind: 'PodExecOptions' }) },
    ],
  ])('with %j is skipped for %j only for the reason %s', async ([options, input, reason]) => {
    const { allowed, skipped } = await runAdmission(hookWith({ ...options, validate: () => ({ deny: 'no' }) }), input);
    expect({ allowed, skipped }).toEqual({
      allowed: Boolean(reason),
      skipped: reason && expect.stringContaining(reason),
    });
  });

  test.for([
    [{ validate: undefined }, 'neither validate nor mutate'],
    [{ validates() {} }, 'validates'],
    [{ name: 'No' }, 'name: must be'],
    [{ timeoutSeconds: 30 }, 'timeoutSeconds'],
    [{ operations: ['create'] }, 'operations[0]'],
    [{ operations: ['CONNECT'] }, 'ConfigMap has no CONNECT'],
    [{ subresource: 'scale', operations: ['CREATE'] }, 'scale has no CREATE, only UPDATE'],
    [{ subresource: 'scale', labelSelector: {} }, 'labelSelector cannot match'],
    [{ operations: ['DELETE'], mutate() {} }, 'mutate needs the operation'],
    [{ for: { apiVersion: 'admissionregistration.k8s.io/v1', kind: 'ValidatingAdmissionPolicy' } }, 'calls no webhook'],
  ])('with %j is refused', ([options, message]) => {
    expect(() => admissionHooksOf(hookWith({ validate() {}, ...options }))).toThrow(message);
  });
});

describe('the API server', () => {
  const service = { namespace: 'ops', name: 'op' };
  test.for([
    ['Pod', { service }, 'Fail'],
    ['Node', { service }, 'Ignore'],
    ['Pod', { url: new URL('https://127.0.0.1:1') }, 'Ignore'],
  ])('may refuse a %s when %j does not answer only under %s', ([kind, endpoint, policy]) => {
    const [hook] = admissionHooksOf(hookWith({ for: { apiVersion: 'v1', kind }, validate() {} }));
    expect(webhookFor(hook, 'things', { endpoint, caBundle: '' }, { username: 'a' }).failurePolicy).toBe(policy);
  });

  test('is never sent to its own loopback address on another machine', () => {
    const remote = 'https://cluster.example:6443';
    expect(() => listenAddressFor({}, remote)).toThrow('is on another machine');
    expect(listenAddressFor({}, 'https://[::1]:6443')).toEqual({ host: '127.0.0.1', port: 0 });
    expect(listenAddressFor({ url: 'https://laptop.example:8443' }, remote)).toEqual({ host: '127.0.0.1', port: 8443 });
    expect(listenAddressFor({ service }, remote)).toEqual({ host: undefined, port: 9443 });
    expect([undefined, '::1'].map((host) => endpointFor({}, { host, port: 1 }).url.host)).toEqual([
      '127.0.0.1:1',
      '[::1]:1',
    ]);
  });
});

describe('certificates', () => {
  const HOST = 'tenants.trueup-system.svc';

  test('of format 1 still open, and a spoilt part is left out', (context) => {
    const sample = sampleJson(context, 'webhook-certificate-v1.json');
    const { data } = sample;
    const opened = certificatesIn(sample, HOST);
    expect(Object.entries(secretDataOf(opened)).map(([key, bytes]) => [key, bytes.toString('base64')])).toEqual(
      Object.entries(data),
    );
    expect(new X509Certificate(opened.current.cert).ca).toBe(false);
    expect(certificatesIn(sample, 'other.trueup-system.svc')).toBeUndefined();
    expect(certificatesIn({ data: { ...data, 'tls.key': data['next.key'] } }, HOST)).toBeUndefined();
    expect(certificatesIn({ data: { ...data, 'next.key': 'AAAA', 'previous.crt': '' } }, HOST)).toEqual({
      current: opened.current,
    });
  });

  test('are trusted from a step before they are served until a step after, for years', async () => {
    const certificateLifetime = 90 * DAY;
    const served = new Set();
    let before;
    for (let now = Date.UTC(2030, 0), day = 0; day < 700; day++, now += DAY) {
      const issue = () => issueCertificate(HOST, now, certificateLifetime);
      const isSettled = day % 3 === 0;
      const after = await rotated(before, { now, certificateLifetime, issue, isSettled, isForced: day === 100 });
      expect(expiryOf(after.current) - now).toBeGreaterThan(20 * DAY);
      if (before) {
        expect(bundleOf(before)).toContain(after.current.cert);
        expect(bundleOf(after)).toContain(before.current.cert);
        if (!isSettled) expect(after.current).toBe(before.current);
      }
      served.add((before = after).current.cert);
    }
    expect(served.size).toBe(12);
  });

  test('that have expired are replaced or dropped at once', async (context) => {
    const { current, next } = certificatesIn(sampleJson(context, 'webhook-certificate-v1.json'), HOST);
    const at = (now, certificates = { current, next }) =>
      rotated(certificates, { now, certificateLifetime: 3, issue: async () => 'new' });
    expect(await at(expiryOf(current))).toEqual({ current: next });
    expect(await at(expiryOf(next))).toEqual({ current: 'new' });
    expect(await at(expiryOf(current), { current: next, next: current })).toEqual({ current: next });
  });
});

test('the server refuses what is no review, without quoting it, and answers a review under way as it closes', async (context) => {
  const pair = await issueCertificate('127.0.0.1', Date.now(), DAY);
  const reasons = [];
  let closed;
  const handle = async () => {
    closed = server.close(5000);
    return { patch: [{ op: 'add', path: '/n', value: 2n ** 62n }] };
  };
  const server = new WebhookServer(handle, (reason) => reasons.push(reason));
  context.onTestFinished(() => closed ?? server.close(0));
  server.serve(pair);
  const port = await server.listen({ host: '127.0.0.1', port: 0 });
  const send = async (body, method = 'POST') => {
    const sending = request({ host: '127.0.0.1', port, method, ca: pair.cert, agent: false }).on('error', () => {});
    const [response] = await once(sending.end(body), 'response');
    return [response.statusCode, Buffer.concat(await response.toArray()).toString()];
  };
  const resource = { group: '', version: 'v1', resource: 'secrets' };
  const review = (object) =>
    JSON.stringify({
      apiVersion: 'admission.k8s.io/v1',
      request: { uid: 'u', resource, kind: { kind: 'Secret' }, operation: 'CREATE', userInfo: {}, object },
    });

  const answers = [
    await send(undefined, 'GET'),
    await send('{"hunter2'),
    await send(review()),
    await send(' '.repeat(7 * 2 ** 20 + 1)),
  ];
  expect(answers.map(([status]) => status)).toEqual([405, 400, 400, 413]);
  expect([answers, reasons].join()).not.toContain('hunter2');
  const { response } = JSON.parse((await send(review({})))[1]);
  expect([response.uid, response.allowed, atob(response.patch)]).toEqual([
    'u',
    true,
    '[{"op":"add","path":"/n","value":4611686018427387904}]',
  ]);
});

test('render shows creations, updates and deletions, and no value of a Secret', async (context) => {
  const { folder: cwd, write } = scratchFolder(context);
  write({
    'policy.mjs': `import { defineAdmission } from 'trueup/controller';
export const maps = defineAdmission({
  name: 'maps',
  for: { apiVersion: 'v1', kind: 'ConfigMap' },
  operations: ['UPDATE', 'DELETE'],
  validate: ({ operation, user }) => ({ deny: operation === 'DELETE' && !user.groups.includes('admins') ? 'ask an admin' : [] }),
});
export const secrets = defineAdmission({
  name: 'secrets',
  for: { apiVersion: 'v1', kind: 'Secret' },
  mutate: ({ object: { data } }) => ({ warnings: [atob((data.copy = data.key))] }),
});`,
    'new.yaml': [configMap('made'), configMap('changed'), secret('login', { key: 'correct-horse' })],
    'old.yaml': [configMap('changed', {}), configMap('gone')],
  });
  const render = (...flags) =>
    runTrueup(['controller', 'render', '-f', 'policy.mjs', 'new.yaml', '--old', 'old.yaml', ...flags], {
      cwd,
      env: {},
    });
  const { code, stdout, stderr } = await render('--as-group', 'admins', '-o', 'json');
  expect(stderr.trim().split('\n')).toEqual([
    'CREATE ConfigMap made: validate maps: not called, since it does not take CREATE',
    'UPDATE ConfigMap changed: validate maps: allowed',
    'CREATE Secret login: mutate secrets: add /data/copy',
    'CREATE Secret login: mutate secrets: warning: (hidden)',
    'DELETE ConfigMap gone: validate maps: allowed',
  ]);
  expect([code, JSON.parse(stdout).items.map(({ data }) => atob(data.copy))]).toEqual([0, ['correct-horse']]);
  expect(await render()).toMatchObject({
    code: 2,
    stdout: '',
    stderr: expect.stringContaining('default/gone: denied by maps: ask an admin'),
  });
});
