// The contract with Metacontroller's objects and webhooks.

import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { configMap, namespace, secret, widget, deployment } from '../support/objects.js';
import { conditionIn, LAST_APPLIED, operator, pod, rule } from '../support/operator.js';
import { eventually } from '../support/process.js';
import { costly } from '../support/service.js';

const perName = ({ parent, children }) => ({
  status: { seen: Object.keys(children['ConfigMap.v1']) },
  children: parent.spec.names.map((name) =>
    configMap(name, { colour: parent.spec.colour ?? 'teal' }, { labels: parent.spec.labels }),
  ),
});

describe.concurrent('a composite', () => {
  test('acknowledges a pause, and calls no hook until it is lifted', async (context) => {
    const op = await operator(context, { spec: { childResources: [rule('configmaps')] }, hooks: { sync: perName } });
    await op.start();
    await op.parent('p', { names: ['a'] }, { annotations: { 'trueup.dev/paused': 'now' } });
    await op.until('Widget', 'p', ({ metadata }) => metadata.annotations['trueup.dev/pause-acknowledged'] === 'now');
    expect(op.calls).toEqual([]);
    await op.t.kubectl(`annotate widgets.${op.t.group} p trueup.dev/paused-`);
    await op.until('ConfigMap', 'a');
  });

  test.for(['dynamic-apply', 'server-side-apply'])(
    'makes, updates, repairs and deletes children by %s',
    async (strategy, context) => {
      const op = await operator(context, {
        spec: { childResources: [rule('configmaps', 'InPlace'), rule('secrets')], resyncPeriodSeconds: 1 },
        hooks: { sync: perName },
      });
      const { t, calls, until } = op;
      const service = await op.start('--apply-strategy', strategy);
      const { uid } = (await op.parent('p', { names: ['a', 'b'], colour: '<&>' })).metadata;
      expect((await until('Widget', 'p', ({ status }) => status?.seen.length === 2)).status).toEqual({
        seen: ['a', 'b'],
        observedGeneration: 1,
      });
      expect(calls[0].body).toEqual({
        controller: expect.objectContaining({ kind: 'CompositeController', spec: op.controller.spec }),
        parent: expect.objectContaining({ kind: 'Widget' }),
        children: { 'ConfigMap.v1': {}, 'Secret.v1': {} },
        related: {},
        finalizing: false,
      });
      expect(calls[0].headers).toMatchObject({
        'content-type': 'application/json',
        'content-length': expect.any(String),
        host: 'hooks.test',
      });
      const { metadata } = await t.get('ConfigMap', 'a');
      expect(metadata.ownerReferences).toEqual([
        { apiVersion: `${t.group}/v1`, kind: 'Widget', name: 'p', uid, controller: true, blockOwnerDeletion: true },
      ]);
      const recorded = String.raw`{"apiVersion":"v1","data":{"colour":"\u003c\u0026\u003e"},"kind":"ConfigMap","metadata":{"labels":{"controller-uid":"${uid}"},"name":"a","namespace":"${t.ns}"}}`;
      expect([metadata.annotations?.[LAST_APPLIED], metadata.managedFields[0].manager]).toEqual(
        strategy === 'dynamic-apply' ? [recorded, 'trueup'] : [undefined, 'metacontroller'],
      );

      await t.kubectl('patch cm a -p', '{"data":{"colour":"red","theirs":"x"}}');
      await until('ConfigMap', 'a', ({ data }) => data.colour === '<&>');
      await op.parent('p', { names: ['a'], colour: 'blue' });
      await op.gone('ConfigMap', 'b');
      expect((await until('ConfigMap', 'a', ({ data }) => data.colour === 'blue')).data.theirs).toBe('x');
      await until('Widget', 'p', ({ status }) => status.seen.length === 1);

      await op.rest();
      const before = calls.length;
      await eventually(() => calls.length >= before + 2);
      expect(costly(t.relay)).toEqual([]);
      const metrics = (await service.probe('/metrics')).text;
      expect(metrics).toContain(
        `metacontroller_sync_requests_total{url="http://hooks.test/sync",controller_name="${t.ns}",controller_type="CompositeController",code="200",method="post"}`,
      );
      expect(metrics).toContain(`workqueue_depth{name="CompositeController-${t.ns}"}`);
      await service.stop();
    },
  );

  test("adopts and releases by its parent's selector, and reports a clash of names", async (context) => {
    const op = await operator(context, {
      spec: { generateSelector: false, childResources: [rule('configmaps', 'InPlace')] },
      hooks: { sync: perName },
    });
    const { t, until } = op;
    const labels = { app: 'p' };
    const orphan = await op.apply(configMap('a', { old: 'x' }, { labels }));
    await op.apply(configMap('taken', { theirs: 'x' }));
    await op.start();
    await op.parent('p', { selector: { matchLabels: labels }, labels, names: ['a', 'taken', 'b'] });
    expect((await until('ConfigMap', 'a', ({ data }) => data.colour)).metadata.uid).toBe(orphan.metadata.uid);
    await until('ConfigMap', 'b');
    const failing = await until('Widget', 'p', (parent) => conditionIn(parent, 'SyncError'));
    expect(conditionIn(failing, 'SyncError').message).toMatch(/ConfigMap \S+\/taken: cannot be created/);
    expect((await t.get('ConfigMap', 'taken')).data).toEqual({ theirs: 'x' });
    await t.kubectl('delete cm taken --wait=false');
    await until('Widget', 'p', ({ status }) => status.seen.length === 3 && !status.conditions);

    await t.kubectl('label cm b app=other --overwrite');
    await until('ConfigMap', 'b', ({ metadata }) => !metadata.ownerReferences);
    await op.apply(configMap('unwanted', {}, { labels }));
    await op.gone('ConfigMap', 'unwanted');

    for (const [name, spec, message] of [
      ['empty', { names: ['c'] }, 'spec.selector is empty'],
      ['outside', { selector: { matchLabels: { app: 'q' } }, names: ['c'] }, 'which needs app=q'],
    ]) {
      await op.parent(name, spec);
      await until('Widget', name, (parent) => conditionIn(parent, 'SyncError')?.message.includes(message));
    }
    expect(await t.get('ConfigMap', 'c')).toBeUndefined();
  });

  test('finalizes a parent that is deleted or no longer matches, and starts and stops with its object', async (context) => {
    const finalize = ({ children }) => ({
      children: [],
      finalized: Object.keys(children['ConfigMap.v1']).length === 0,
    });
    const op = await operator(context, {
      spec: { parentResource: { labelSelector: { matchLabels: { on: 'yes' } } }, childResources: [rule('configmaps')] },
      hooks: { sync: perName, finalize },
    });
    const { t, until } = op;
    const service = await op.start();
    await op.parent('other', { names: ['never'] });
    for (const name of 'abc') await op.parent(name, { names: [name] }, { labels: { on: 'yes' } });
    for (const name of 'abc') await until('ConfigMap', name);
    expect((await op.widget('a')).metadata.finalizers).toEqual([`metacontroller.io/compositecontroller-${t.ns}`]);
    await t.kubectl('delete', `widgets.${t.group}`, 'a');
    await op.parent('b', { names: ['b'] });
    await until('Widget', 'b', ({ metadata }) => !metadata.finalizers);
    expect([await t.get('ConfigMap', 'a'), await t.get('ConfigMap', 'b'), await t.get('ConfigMap', 'never')]).toEqual([
      undefined,
      undefined,
      undefined,
    ]);
    expect(op.calls.every(({ hook, body }) => body.finalizing === (hook === 'finalize'))).toBe(true);

    delete op.controller.spec.hooks.finalize;
    await op.apply(op.controller);
    await until('Widget', 'c', ({ metadata }) => !metadata.finalizers);
    op.controller.spec.childResources.push(rule('nothings'));
    await op.apply(op.controller);
    await until('CompositeController', t.ns, (object) => conditionIn(object, 'Ready')?.reason === 'CreateError');
    expect((await service.probe('/readyz')).text).toContain('does not serve nothings in v1');
    await t.kubectl('delete cc', t.ns);
    await service.ready();
    expect(await t.get('ConfigMap', 'c')).toBeDefined();
    const reasons = async () =>
      (await t.list('Event', 'default'))
        .filter(({ involvedObject }) => involvedObject.name === t.ns)
        .map(({ reason, source }) => `${source.component} ${reason}`);
    // Events are sent in the background.
    for (const reason of ['Starting', 'Started', 'Stopping', 'Stopped', 'CreateError'])
      await eventually(async () => (await reasons()).includes(`metacontroller ${reason}`));
  });

  test.for([
    ['v1', 'Namespaced', () => [{ 'ConfigMap.v1': ['child'] }, { 'Secret.v1': ['here'], 'Namespace.v1': [] }]],
    [
      'v2',
      'Namespaced',
      ({ ns }) => [
        { 'ConfigMap.v1': [`${ns}/child`] },
        { 'Secret.v1': [`${ns}-2/there`, `${ns}/here`], 'Namespace.v1': [ns] },
      ],
    ],
    [
      'v1',
      'Cluster',
      ({ ns }) => [
        { 'ConfigMap.v1': [`${ns}/child`] },
        { 'Secret.v1': [`${ns}-2/there`, `${ns}/here`], 'Namespace.v1': [ns] },
      ],
    ],
  ])(
    'a %s hook of a %s parent gets its keys, and a sync when what is related changes',
    async ([version, scope, expected], context) => {
      const customize = ({ parent: { spec } }) => ({
        relatedResources: [
          { apiVersion: 'v1', resource: 'secrets', labelSelector: { matchLabels: { of: spec.ns } } },
          { apiVersion: 'v1', resource: 'namespaces', names: [spec.ns] },
        ],
      });
      const sync = ({ parent, related }) => ({
        children: [
          configMap('child', { count: `${Object.keys(related['Secret.v1']).length}` }, { namespace: parent.spec.ns }),
        ],
      });
      const op = await operator(context, {
        version,
        scope,
        spec: { childResources: [rule('configmaps', 'InPlace')] },
        hooks: { sync, customize },
      });
      const { t, calls } = op;
      await op.apply(namespace(`${t.ns}-2`));
      await op.apply(secret('there', {}, { labels: { of: t.ns } }), `${t.ns}-2`);
      await op.start();
      await op.parent('p', { ns: t.ns });
      await op.until('ConfigMap', 'child');
      await op.apply(secret('here', {}, { labels: { of: t.ns } }));
      const [children, related] = expected(t);
      const keysOf = (types) =>
        Object.fromEntries(Object.entries(types).map(([type, objects]) => [type, Object.keys(objects)]));
      await op.until('ConfigMap', 'child', ({ data }) => Number(data.count) === related['Secret.v1'].length);
      expect([keysOf(calls.at(-1).body.children), keysOf(calls.at(-1).body.related)]).toEqual([children, related]);
      await op.apply(secret('here', {}));
      await op.until('ConfigMap', 'child', ({ data }) => Number(data.count) === related['Secret.v1'].length - 1);
      expect(calls.filter(({ hook }) => hook === 'customize')).toHaveLength(1);
    },
  );

  test('follows a namespaceSelector in v2, and ignores status changes when told to', async (context) => {
    const customize = ({ parent }) => ({
      relatedResources: [
        {
          apiVersion: 'v1',
          resource: 'serviceaccounts',
          namespaceSelector: { matchLabels: { of: parent.metadata.namespace } },
        },
      ],
    });
    const sync = ({ related }) => ({ status: { found: Object.keys(related['ServiceAccount.v1']) } });
    const op = await operator(context, {
      version: 'v2',
      spec: { parentResource: { ignoreStatusChanges: true } },
      hooks: { sync, customize },
    });
    const { t, calls } = op;
    await op.until('ServiceAccount', 'default');
    await op.start();
    await op.parent('p', {});
    await op.until('Widget', 'p', ({ status }) => status);
    await op.rest();
    expect(calls.filter(({ hook }) => hook === 'sync')).toHaveLength(1);
    await t.kubectl('label ns', t.ns, `of=${t.ns}`);
    await op.until('Widget', 'p', ({ status }) => status.found[0] === `${t.ns}/default`);
  });

  test('takes a built-in kind as its parent', async (context) => {
    const op = await operator(context, {
      spec: (t) => ({
        generateSelector: true,
        parentResource: { ...rule('configmaps'), labelSelector: { matchLabels: { test: t.ns } } },
        childResources: [rule('secrets', 'InPlace')],
      }),
      hooks: { sync: ({ parent }) => ({ status: { ignored: true }, children: [secret('copy', parent.data)] }) },
    });
    await op.start();
    for (const colour of ['teal', 'red']) {
      await op.apply(configMap('source', { colour }, { labels: { test: op.t.ns } }));
      await op.until('Secret', 'copy', ({ data }) => atob(data.colour) === colour);
    }
    expect(op.writes().filter((write) => write.includes('configmaps'))).toEqual([]);
  });

  test('takes over what Metacontroller made, and writes nothing', async (context) => {
    const labels = { app: 'p' };
    const child = (name) => {
      const base = pod(name, { labels, nodeName: null, tolerations: [{ key: 'a', operator: 'Exists' }] });
      Object.assign(base.spec.containers[0], { resources: { limits: { cpu: 0.5, memory: '1024Mi' } }, env: [] });
      return base;
    };
    const op = await operator(context, {
      spec: { generateSelector: false, childResources: [rule('pods', 'Recreate'), rule('secrets', 'Recreate')] },
      hooks: { sync: () => ({ children: [child('a'), secret('s', { key: 'value' }, { labels })] }) },
    });
    const { t } = op;
    await op.until('ServiceAccount', 'default');
    const parent = await op.parent('p', { selector: { matchLabels: labels } });
    await t.client.update(
      await t.resourceOf(`Widget.${t.group}`),
      { ...parent, status: { observedGeneration: 1 } },
      { subresource: 'status' },
    );
    for (const desired of op.hooks.sync().children) {
      desired.metadata.namespace = t.ns;
      const annotations = { [LAST_APPLIED]: JSON.stringify(desired) };
      const ownerReferences = [
        {
          apiVersion: parent.apiVersion,
          kind: 'Widget',
          name: 'p',
          uid: parent.metadata.uid,
          controller: true,
          blockOwnerDeletion: true,
        },
      ];
      await t.client.create(
        await t.resourceOf(desired.kind),
        { ...desired, metadata: { ...desired.metadata, annotations, ownerReferences } },
        { fieldManager: 'metacontroller' },
      );
    }
    await op.until('Pod', 'a', ({ spec }) => spec.nodeName);
    await op.start();
    await eventually(() => op.calls.length > 0);
    await eventually(() => t.relay.requests.some(({ path }) => path.includes('compositecontrollers/')));
    await sleep(500);
    expect(op.writes().filter((write) => !write.includes('compositecontrollers'))).toEqual([]);
  });
});

test.concurrent('a decorator sets labels, annotations and status, keeps to its own attachments, and finalizes', async (context) => {
  const op = await operator(context, {
    kind: 'DecoratorController',
    spec: (t) => ({
      resources: [rule('configmaps'), rule('widgets', undefined, `${t.group}/v1`)].map((resource) => ({
        ...resource,
        annotationSelector: { matchAnnotations: { test: t.ns } },
      })),
      attachments: [rule('secrets', 'InPlace')],
    }),
    hooks: {
      sync: ({ object }) => ({
        labels: { added: 'yes', removed: null },
        annotations: { note: 'x' },
        status: object.kind === 'Widget' ? { decorated: true } : null,
        attachments: [secret(object.kind.toLowerCase(), {})],
      }),
      finalize: ({ attachments }) => ({
        labels: { added: null },
        attachments: [],
        finalized: Object.keys(attachments['Secret.v1']).length === 0,
      }),
    },
  });
  const { t, until } = op;
  const metadata = { labels: { kept: 'yes', removed: 'yes' }, annotations: { test: t.ns } };
  const { uid } = (await op.apply(configMap('c', {}, metadata))).metadata;
  await op.apply(widget(t.group, 'w', {}, metadata));
  await op.apply(
    secret(
      'theirs',
      {},
      { ownerReferences: [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'c', uid, controller: true }] },
    ),
  );
  await op.start();
  expect((await until('Secret', 'configmap')).metadata.annotations['metacontroller.k8s.io/decorator-controller']).toBe(
    t.ns,
  );
  await until('Secret', 'widget');
  expect(await op.widget('w')).toMatchObject({
    metadata: {
      labels: { kept: 'yes', added: 'yes' },
      annotations: { note: 'x' },
      finalizers: [`metacontroller.io/decoratorcontroller-${t.ns}`],
    },
  });
  expect((await op.widget('w')).status).toEqual({ decorated: true });
  expect(Object.keys(op.calls[0].body)).toEqual(['controller', 'object', 'attachments', 'related', 'finalizing']);

  await t.kubectl('annotate cm c test-');
  expect((await until('ConfigMap', 'c', (object) => !object.metadata.finalizers)).metadata.labels).toEqual({
    kept: 'yes',
  });
  expect((await t.list('Secret')).map((object) => object.metadata.name)).toEqual(['theirs', 'widget']);
});

test('a child that somebody has scaled to zero gets its replicas back', async (context) => {
  const op = await operator(context, {
    spec: { childResources: [rule('deployments', 'InPlace', 'apps/v1')] },
    hooks: { sync: () => ({ children: [deployment('web', { replicas: 1 })] }) },
  });
  await op.start();
  await op.parent('p', {});
  await op.until('Deployment', 'web', ({ spec }) => spec.replicas === 1);
  await op.t.kubectl('scale deployment web --replicas=0');
  expect((await op.until('Deployment', 'web', ({ spec }) => spec.replicas === 1)).metadata.generation).toBeGreaterThan(
    2,
  );
});
