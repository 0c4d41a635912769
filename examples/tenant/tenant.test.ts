// The hooks, with no cluster.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { runAdmission, runSync } from 'trueup/testing';
import tenant from './tenant.ts';

const red = { metadata: { name: 'red' }, spec: { admins: ['ann'] } };
const related = { pullSecrets: { 'platform/pull': { data: { token: btoa('registry-token') } } } };

test('a Tenant gets the default quota and role', async () => {
  const { children, status } = await runSync(tenant, { parent: red, related });
  assert.equal(status?.namespace, 'tenant-red');
  assert.deepEqual(children.quotas['tenant-red/tenant']?.spec, { hard: { 'requests.cpu': '2', 'limits.cpu': '4' } });
  assert.deepEqual(children.bindings['tenant-red/admins']?.roleRef, {
    apiGroup: 'rbac.authorization.k8s.io',
    kind: 'ClusterRole',
    name: 'edit',
  });
});

test('it is ready once its children exist', async () => {
  const first = await runSync(tenant, { parent: red, related });
  assert.equal(first.status?.conditions?.[0]?.reason, 'Provisioning');

  const second = await runSync(tenant, { parent: { ...red, status: first.status }, children: first.children, related });
  assert.equal(second.status?.conditions?.[0]?.status, 'True');
});

test("only the platform's pull Secret is copied", async () => {
  const { children, status } = await runSync(tenant, { parent: red, related: { pullSecrets: { 'other/pull': {} } } });
  assert.deepEqual(children.secrets, {});
  assert.equal(status?.conditions?.[0]?.reason, 'NoPullSecret');
});

test('a Tenant needs an admin', async () => {
  await assert.rejects(runSync(tenant, { parent: { ...red, spec: { admins: [] } } }), /spec\.admins/);
});

test('only the platform team may grant the role admin', async () => {
  const object = { ...red, spec: { ...red.spec, role: 'admin' } } as const;
  const { denials } = await runAdmission(tenant, { object, oldObject: red });
  assert.deepEqual(denials, ['only platform-team may grant the role admin']);

  const { allowed } = await runAdmission(tenant, { object, oldObject: red, user: { groups: ['platform-team'] } });
  assert.equal(allowed, true);
});
