import { describe, expect, test } from 'vitest';
import { fixture, ok } from '../support/fixture.js';
import { configMap, secret, widget } from '../support/objects.js';
import { conditionIn, operator, rule } from '../support/operator.js';
import { eventually } from '../support/process.js';
import { startService } from '../support/service.js';

const READY = { conditions: [{ type: 'Ready', status: 'True', reason: 'Done' }] };
const binding = (role) => ({
  apiVersion: 'rbac.authorization.k8s.io/v1',
  kind: 'RoleBinding',
  metadata: { name: 'admins' },
  roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: role },
});
const tenants = (context, status) =>
  operator(context, {
    spec: { childResources: [rule('rolebindings', 'InPlace', 'rbac.authorization.k8s.io/v1')] },
    hooks: { sync: ({ parent }) => ({ status: READY, children: [binding(parent.spec.role)] }) },
    status,
  });
const readyOf = (object) => `${conditionIn(object, 'Ready')?.status} ${conditionIn(object, 'Ready')?.reason}`;

describe.concurrent('a write that the server refuses', () => {
  test('is reported as that however often it is tried, and keeps a wait from succeeding', async (context) => {
    const op = await tenants(context);
    const { t } = op;
    const running = await op.start();
    const tenant = (role) => [widget(t.group, 'red', { role })];
    ok(await t.apply(tenant('admin'), '--wait'));

    const changed = await t.apply(tenant('edit'), '--wait --timeout 2s');
    expect(changed.code, changed.all).toBe(2);
    // More refusals than the repeats after which a write counts as a loop.
    const refusals = () => t.relay.requests.filter(({ path, status }) => path.includes('/admins') && status === 422);
    await eventually(() => refusals().length > 9);
    const parent = await op.widget('red');
    expect([parent.status.observedGeneration, readyOf(parent)]).toEqual([2, 'True Done']);
    expect(conditionIn(parent, 'SyncError').message).toContain('cannot change roleRef');
    expect(running.output()).not.toContain('keeps being rewritten');
    expect(await t.status()).toMatchObject({ code: 1, stdout: expect.stringContaining('cannot change roleRef') });

    ok(await t.apply(tenant('admin'), '--wait'));
  });

  test('leaves the generation unobserved if the schema has no room for the error', async (context) => {
    const op = await tenants(context, { type: 'object', properties: { observedGeneration: { type: 'integer' } } });
    const running = await op.start();
    await op.parent('red', { role: 'admin' });
    await op.until('Widget', 'red', ({ status }) => status?.observedGeneration === 1);
    await op.parent('red', { role: 'edit' });
    await running.logged('sync failed', { problems: /cannot change roleRef/ });
    expect((await op.widget('red')).status).toEqual({ observedGeneration: 1 });
  });
});

test.concurrent('a controller is not Ready while its watch is refused, or once it has stopped', async (context) => {
  const op = await tenants(context);
  const { t } = op;
  t.options.timings = { staleAfter: 200 };
  const becomes = (ready) => op.until('CompositeController', t.ns, (object) => readyOf(object) === ready);
  const [first, second] = await Promise.all([op.start(), op.start()]);
  await becomes('True Started');

  // As in a rolling update, the old process says that it has stopped after the new one has started.
  t.relay.reset();
  await first.stop();
  const published = () => t.relay.writes().filter(({ path }) => path.includes(`/${t.ns}/status`));
  await eventually(() => published().some(({ body }) => body.includes('"Started"')));
  await becomes('True Started');

  t.relay.intercept = ({ path }, faults) => {
    if (path.includes('/rolebindings')) return faults.status(403, { message: 'not these' });
    return path === '/drop' && faults.drop();
  };
  await t.cluster.client.rest.send({ method: 'GET', path: '/drop', isFinal: () => true }).catch(() => {});
  expect(conditionIn(await becomes('False WatchError'), 'Ready').message).toContain('not these');
  await eventually(async () => (await second.probe('/readyz')).text.includes('not these'));
  expect((await second.probe('/healthz')).status).toBe(200);
  t.relay.intercept = undefined;
  await becomes('True Started');

  await second.stop();
  expect(readyOf(await t.get('CompositeController', t.ns))).toBe('False Stopped');
});

test.concurrent('a leader that is killed leaves a controller that is not ready', async (context) => {
  const op = await tenants(context);
  const { t } = op;
  t.options.timings = { leaseDuration: 4000 };
  const running = await op.start('--leader-elect --leader-election-namespace', t.ns);
  ok(await t.apply([op.controller], '--adopt --wait'));
  await running.kill();
  await eventually(async () => (await t.status()).stdout.includes('its process is not running'));
  expect((await t.apply([op.controller], '--wait --timeout 1s')).code).toBe(2);
});

describe.concurrent("a Secret's value", () => {
  const VALUE = 'Tr0ub4dor&3"horse<battery>';
  const LEAK = /Tr0ub4d|VHIwdWI0|hunter2/;
  const goJson = (text) => JSON.stringify(text).replace(/[&<>]/g, (one) => `\\u00${one.charCodeAt(0).toString(16)}`);

  test('is hidden in what a webhook answers', async (context) => {
    let mode = 'error';
    const op = await operator(context, {
      spec: { childResources: [rule('configmaps', 'InPlace')] },
      webhook: (t) => ({ basicAuth: { secretRef: { namespace: t.ns, name: 'hook-login' } } }),
      hooks: {
        customize: () => ({ relatedResources: [{ apiVersion: 'v1', resource: 'secrets', names: ['login'] }] }),
        sync: (_, response) => {
          const message = `no luck with ${goJson(VALUE)} or hunter2-password`;
          if (mode === 'error') return void response.writeHead(500).end(message);
          return {
            status: { conditions: [{ type: 'Ready', status: 'False', reason: 'hunter2-password', message }] },
            events: [{ reason: VALUE, message }],
            children: [configMap(VALUE)],
          };
        },
      },
    });
    const { t } = op;
    await op.apply(secret('login', { password: VALUE }));
    await op.apply(secret('hook-login', { username: 'trueup-hook', password: 'hunter2-password' }));
    const running = await op.start();
    await op.parent('p', {});
    const failed = await op.until('Widget', 'p', (parent) =>
      conditionIn(parent, 'SyncError')?.message.includes('no luck'),
    );
    mode = 'answer';
    const answered = await op.until('Widget', 'p', (parent) =>
      conditionIn(parent, 'Ready')?.message.includes('no luck'),
    );
    const events = await eventually(async () => {
      const all = await t.list('Event');
      return all.some(({ type, message }) => type === 'Normal' && message.includes('no luck')) && all;
    });
    const controller = await op.until('CompositeController', t.ns, ({ status }) => status?.errors);
    expect(JSON.stringify([failed, answered, events, controller.status]) + running.output()).not.toMatch(LEAK);
  });

  test('is hidden in what a function throws, whether it is run or rendered', async (context) => {
    const t = await fixture(context);
    const parent = (name) => configMap(name, {}, { labels: { hooked: 'yes' } });
    t.write({
      'hook.ts': `
        import { defineDecorator } from 'trueup/controller';
        export default defineDecorator({
          name: 'parser',
          parent: { apiVersion: 'v1', kind: 'ConfigMap', labelSelector: { matchLabels: { hooked: 'yes' } } },
          related: { secrets: { apiVersion: 'v1', kind: 'Secret' } },
          sync({ parent, related }) {
            const value = atob(related.secrets.login.data.password);
            if (parent.metadata.name === 'throws') JSON.parse(value);
            if (parent.metadata.name === 'crashes') return new Promise(() => setTimeout(() => JSON.parse(value)));
            return { events: [{ reason: 'Parsed', message: 'it is ' + value }] };
          },
        });`,
      'throws.yaml': [parent('throws'), secret('login', { password: VALUE })],
      'crashes.yaml': [parent('crashes'), secret('login', { password: VALUE })],
      'tells.yaml': [parent('tells'), secret('login', { password: VALUE })],
    });
    const [thrown, told] = await Promise.all(
      ['throws', 'tells'].map((name) => t.trueup(`controller render -f hook.ts ${name}.yaml`)),
    );
    expect([thrown.all, told.all]).toEqual([
      expect.stringContaining('is not valid JSON'),
      expect.stringContaining('it is (hidden)'),
    ]);

    await t.kubectl('apply -f throws.yaml');
    const running = await startService(context, t, ['controller -f hook.ts -n', t.ns]);
    await running.logged('sync failed', { problems: /is not valid JSON/ });
    const event = await eventually(async () => (await t.list('Event')).find(({ reason }) => reason === 'SyncError'));
    expect(thrown.all + told.all + running.output() + event.message).not.toMatch(LEAK);

    // An error that the hook leaves unhandled ends the process.
    await running.stop();
    await t.kubectl('apply -f crashes.yaml');
    const commands = ['controller render -f hook.ts crashes.yaml', `controller -f hook.ts -n ${t.ns}`];
    for (const { code, all } of await Promise.all(commands.map((command) => t.trueup(command, { ownProcess: true })))) {
      expect([code, all]).toEqual([2, expect.stringMatching(/^error: .*is not valid JSON/m)]);
      expect(all).not.toMatch(LEAK);
    }
  });
});
