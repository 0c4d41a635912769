// Controllers that a program starts, and what a test can do with a sandbox. manual.test.js starts one, and is killed.

import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { defineController, setConditions, startController } from '../../dist/controller.js';
import { connectSandbox } from '../../dist/testing.js';
import { ROOT } from '../../scripts/support/tools.js';
import { fixture } from '../support/fixture.js';
import { exec, installedProject } from '../support/installed.js';
import { configMap } from '../support/objects.js';
import { eventually } from '../support/process.js';

const MAP = { apiVersion: 'v1', kind: 'ConfigMap' };

async function gates(context, { parent, ...options } = {}) {
  const t = await fixture(context);
  const sandbox = await connectSandbox(t.env.KUBECONFIG);
  context.onTestFinished(() => sandbox.stop());
  const calls = [];
  const controller = defineController({
    parent: {
      apiVersion: `${t.group}/v1`,
      kind: 'Gate',
      spec: z.object({ open: z.boolean().default(true) }),
      ...parent,
    },
    children: { maps: MAP },
    sync({ parent: gate }) {
      calls.push(gate);
      if (gate.metadata.name === 'broken') throw new Error('it is stuck');
      const conditions = setConditions(gate, { type: 'Ready', status: gate.spec.open, reason: 'Checked' });
      return { children: [configMap(gate.metadata.name)], status: { conditions } };
    },
    ...options,
  });
  const create = (name, spec) => sandbox.apply(controller, { metadata: { namespace: t.ns, name }, spec });
  return { t, sandbox, controller, calls, create, start: () => sandbox.start(controller, { namespace: t.ns }) };
}

describe.concurrent('trueup/testing', () => {
  test.for(['generated', 'pruning'])('conditions cost no write at rest, under a %s CRD', async (crd, context) => {
    const status = z.object({ conditions: z.array(z.object({ type: z.string(), status: z.string() })) });
    const { t, sandbox, controller, calls, create, start } = await gates(context, {
      parent: { status, ...(crd === 'pruning' && { crd: false }) },
      resyncPeriodSeconds: 1,
    });
    if (crd === 'pruning') {
      const object = (properties) => ({ type: 'object', properties });
      const conditions = { type: 'array', items: object({ type: { type: 'string' }, status: { type: 'string' } }) };
      const openAPIV3Schema = object({ spec: object({ open: { type: 'boolean' } }), status: object({ conditions }) });
      await sandbox.apply({
        apiVersion: 'apiextensions.k8s.io/v1',
        kind: 'CustomResourceDefinition',
        metadata: { name: `gates.${t.group}` },
        spec: {
          group: t.group,
          scope: 'Namespaced',
          names: { kind: 'Gate', plural: 'gates' },
          versions: [
            { name: 'v1', served: true, storage: true, subresources: { status: {} }, schema: { openAPIV3Schema } },
          ],
        },
      });
    }
    await start();
    expect((await create('a')).spec).toEqual(crd === 'generated' ? { open: true } : undefined);
    const first = await sandbox.waitFor(controller, `${t.ns}/a`, 'Ready');
    await eventually(() => calls.at(-1).status);
    t.relay.reset();
    const resynced = calls.length + 3;
    await eventually(() => calls.length >= resynced);
    expect(t.relay.writes()).toEqual([]);

    await sandbox.patch(controller, `${t.ns}/a`, { spec: { open: false } });
    const closed = await sandbox.waitFor(controller, `${t.ns}/a`, 'Ready=False');
    const [before, after] = [first, closed].map((gate) => gate.status.conditions[0].lastTransitionTime);
    expect(after > before).toBe(crd === 'generated');
  });

  test('a test changes objects as an administrator, and a wait that fails says what it saw', async (context) => {
    const { t, sandbox, controller, create, start } = await gates(context, {
      finalize: ({ parent }) => ({ children: [], finalized: parent.spec.open }),
    });
    const [a, soon] = [`${t.ns}/a`, { timeout: 50 }];
    await start();
    await Promise.all([create('a', { open: false }), create('broken')]);
    await sandbox.waitFor(controller, `${t.ns}/broken`, 'SyncError');
    await sandbox.waitFor(controller, a, 'Ready=False');
    await expect(sandbox.waitFor(controller, a, 'Ready', soon)).rejects.toThrow(
      /Gate \S+\/a is not Ready after .*: it has Ready=False \(Checked\)\n.*broken.*testing.test.js:\d+: it is stuck/,
    );
    await expect(sandbox.waitFor(MAP, `${t.ns}/none`, undefined, soon)).rejects.toThrow('it does not exist');
    await expect(sandbox.waitForDeletion(MAP, a, soon)).rejects.toThrow('nothing has deleted it');
    await expect(create('b', { open: 'yes' })).rejects.toMatchObject({ problems: [{ code: 'InvalidObject' }] });
    await expect(sandbox.delete(controller, a, soon)).rejects.toThrow('held by the finalizer');
    await sandbox.patch(controller, a, { spec: { open: true } });
    await Promise.all([sandbox.waitForDeletion(controller, a), sandbox.waitForDeletion(MAP, a)]);

    const guarded = { namespace: t.ns, labels: { mine: 'yes' }, annotations: { 'trueup.dev/protect': 'true' } };
    const [stored] = await sandbox.apply([configMap('own', { a: '1' }, guarded)]);
    await sandbox.apply({ ...stored, data: { b: '2' } });
    const listed = await sandbox.list(MAP, { namespace: t.ns, labelSelector: 'mine' });
    expect(listed.map(({ data }) => data)).toEqual([{ b: '2' }]);
    await sandbox.delete(MAP, `${t.ns}/own`);
    expect(await sandbox.get(MAP, `${t.ns}/own`)).toBeUndefined();

    await sandbox.patch(controller, `${t.ns}/broken`, { metadata: { annotations: { 'trueup.dev/paused': 'true' } } });
    const patch = { metadata: { finalizers: null }, status: { played: true } };
    expect((await sandbox.patch(controller, `${t.ns}/broken`, patch)).status.played).toBe(true);
    await sandbox.stop();
    await expect(sandbox.get(MAP, a)).rejects.toThrow('the sandbox has been stopped');
  });

  test('as installed, a controller lacks the right to bind a role until it asks for it', async (context) => {
    const RBAC = 'rbac.authorization.k8s.io';
    const kind = { apiVersion: `${RBAC}/v1`, kind: 'RoleBinding' };
    const binding = {
      ...kind,
      metadata: { name: 'b' },
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'view' },
    };
    const sync = () => ({ children: [binding] });
    const { t, sandbox, controller, create } = await gates(context, { children: { bindings: kind }, sync });
    const options = { namespace: t.ns, asInstalled: true };
    const running = await sandbox.start(controller, options);
    await create('a');
    const { status } = await sandbox.waitFor(controller, `${t.ns}/a`, 'SyncError');
    expect(status.conditions[0].message).toContain('attempting to grant RBAC permissions');
    await running.stop();

    const rbac = [{ apiGroups: [RBAC], resources: ['clusterroles'], resourceNames: ['view'], verbs: ['bind'] }];
    await sandbox.start({ ...controller, rbac }, options);
    await sandbox.waitFor(kind, `${t.ns}/b`);
  });

  test('a rule that the server cannot compile fails the start at once', async (context) => {
    const { start } = await gates(context, {
      parent: { crd: { validations: [{ field: 'spec', rule: 'self.shut' }] } },
    });
    await expect(start()).rejects.toMatchObject({
      problems: [{ code: 'InvalidObject', message: expect.stringContaining("undefined field 'shut'") }],
    });
  });

  test('a signal stops a controller that a program has started, and a standby takes over', async (context) => {
    const { t, sandbox, controller, create } = await gates(context);
    const [stopping, log] = [new AbortController(), []];
    const options = { cluster: t.cluster, namespace: t.ns, leaderElect: true, log: (entry) => log.push(entry) };
    const leader = await startController(controller, { ...options, signal: stopping.signal, listen: { port: 0 } });
    context.onTestFinished(() => leader.stop());
    await leader.ready();
    const { address } = log.find(({ message }) => message === 'listening');
    expect(address).toMatch(/^127\.0\.0\.1:/);
    expect(await (await fetch(`http://${address}/readyz`)).text()).toBe('ok\n');
    await expect(
      startController(controller, { ...options, listen: { port: Number(address.split(':')[1]) } }),
    ).rejects.toMatchObject({ problems: [{ code: 'ListenFailed' }] });

    const [standby, impatient] = await Promise.all([1, 2].map(() => startController([controller], options)));
    context.onTestFinished(() => standby.stop());
    await Promise.all([expect(impatient.ready()).rejects.toThrow('standing by'), impatient.stop()]);
    stopping.abort();
    await leader.stopped;
    expect(leader.unready()).toEqual(['stopped']);
    await standby.ready();
    await create('a');
    await sandbox.waitFor(controller, `${t.ns}/a`, 'Ready');
    await standby.stop();
    expect(await sandbox.list({ apiVersion: 'coordination.k8s.io/v1', kind: 'Lease' }, { namespace: t.ns })).toEqual(
      [],
    );
  });
});

const TYPED = `import { defineController, type Controller } from 'trueup/controller';
import { runSync, type TestSandbox } from 'trueup/testing';
import tenant from './tenant.ts';
declare const sandbox: TestSandbox;
const parent = { metadata: { name: 'red' }, spec: { admins: ['ann'] } };
const { children, status } = await runSync(tenant, { parent });
status?.namespace satisfies string | undefined;
(await sandbox.get(tenant, 'red'))?.spec.cpu.limits satisfies number | undefined;
// @ts-expect-error No such kind was declared.
void children.pods;
// @ts-expect-error The status has no such field.
void status?.colour;
// @ts-expect-error The schema has no such role.
await runSync(tenant, { parent: { ...parent, spec: { admins: [], role: 'root' } } });
// @ts-expect-error No such kind was declared.
await runSync(tenant, { parent, related: { pods: {} } });
// @ts-expect-error A misspelt spec would be no spec.
await runSync(tenant, { parent: { metadata: parent.metadata, spce: parent.spec } });
// @ts-expect-error A function that only asserts would never be true.
await sandbox.waitFor(tenant, 'red', () => console.log());
await sandbox.waitFor({ apiVersion: 'example.com/v1', kind: 'Untyped' }, 'a', async ({ status }) => status?.any);
// @ts-expect-error The spec lacks a field.
await sandbox.apply(tenant, { ...parent, spec: {} });
// @ts-expect-error The spec has no such field.
await sandbox.waitFor(tenant, 'red', ({ spec }) => spec.colour === 'red');
// Controllers of different kinds have one type, as they always had.
const all = [tenant];
all.push(defineController({ parent: { apiVersion: 'v1', kind: 'Pod' }, sync: () => ({ children: [] }) }));
all.push({} as Controller);
`;

test(
  'the Tenant example passes its type check and its tests with the installed package',
  { timeout: 600_000 },
  async () => {
    const folder = join(await installedProject(), 'tenant');
    cpSync(join(ROOT, 'examples/tenant'), folder, {
      recursive: true,
      filter: (path) => !path.endsWith('/node_modules'),
    });
    writeFileSync(join(folder, 'typed.ts'), TYPED);
    await exec(folder, join(ROOT, 'node_modules/.bin/tsc'), '--typeRoots', join(ROOT, 'node_modules/@types'));
    const report = await exec(
      folder,
      process.execPath,
      ...'--test --test-reporter tap dist/tenant.test.js dist/sandbox.test.js'.split(' '),
    );
    expect(report).toMatch(/^# pass 9\n# fail 0$/m);
  },
);
