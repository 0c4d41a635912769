// The operator against a real API server.

import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { startSandbox, type TestSandbox } from 'trueup/testing';
import tenant from './tenant.ts';

const Secret = { apiVersion: 'v1', kind: 'Secret' } as const;
const Quota = { apiVersion: 'v1', kind: 'ResourceQuota' } as const;

let sandbox: TestSandbox;
before(async () => {
  sandbox = await startSandbox({ workloads: false });
  await sandbox.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'platform' } });
  await sandbox.start(tenant, { asInstalled: true });
});
after(() => sandbox?.stop());

test('a Tenant is ready once there is a pull Secret, and its copy follows that', async () => {
  await sandbox.apply(tenant, { metadata: { name: 'red' }, spec: { admins: ['ann'] } });
  await sandbox.waitFor(tenant, 'red', 'Ready=False');

  await sandbox.apply(Secret, { metadata: { namespace: 'platform', name: 'pull' }, stringData: { token: 'first' } });
  const { status } = await sandbox.waitFor(tenant, 'red', 'Ready');
  assert.equal(status?.namespace, 'tenant-red');

  await sandbox.patch(Secret, 'platform/pull', { stringData: { token: 'second' } });
  await sandbox.waitFor(Secret, 'tenant-red/pull', ({ data }) => data?.token === btoa('second'));
});

test('a quota that is deleted comes back', async () => {
  await sandbox.apply(tenant, { metadata: { name: 'green' }, spec: { admins: ['ann'] } });
  const { metadata } = await sandbox.waitFor(Quota, 'tenant-green/tenant');
  await sandbox.delete(Quota, 'tenant-green/tenant');
  await sandbox.waitFor(Quota, 'tenant-green/tenant', (quota) => quota.metadata.uid !== metadata.uid);
});

test("the API server applies the CRD's defaults and rules", async () => {
  const blue = (cpu: { requests: number }) => ({ metadata: { name: 'blue' }, spec: { admins: ['bo'], cpu } });
  await assert.rejects(sandbox.apply(tenant, blue({ requests: 8 })), /requests must not exceed limits/);
  const { spec } = await sandbox.apply(tenant, blue({ requests: 3 }));
  assert.deepEqual(spec, { admins: ['bo'], role: 'edit', cpu: { requests: 3, limits: 4 } });
});

test('the API server asks the validating hook', async () => {
  const applied = sandbox.apply(tenant, { metadata: { name: 'gold' }, spec: { admins: ['ann'], role: 'admin' } });
  await assert.rejects(applied, /only platform-team may grant the role admin/);
  assert.equal(await sandbox.get(tenant, 'gold'), undefined);
});
