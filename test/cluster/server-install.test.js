import { expect, test } from 'vitest';
import { serverManifests } from '../../src/server/install.ts';
import { fixture } from '../support/fixture.js';
import { eventually } from '../support/process.js';

test("the server's manifests are valid, and grant what each party needs and no more", async (context) => {
  const t = await fixture(context);
  const objects = serverManifests({ namespace: t.ns, image: undefined, flags: [] });
  const ofKinds = (pattern) => objects.filter(({ kind }) => pattern.test(kind));
  const create = async (object, options) => t.client.create(await t.resourceOf(object.kind), object, options);
  for (const object of ofKinds(/Service|Deployment/)) await create(object, { dryRun: true });
  const [{ args, ports }] = ofKinds(/Deployment/)[0].spec.template.spec.containers;
  const published = ofKinds(/^Service$/)[0].spec.ports.map(
    ({ targetPort }) => ports.find(({ name }) => name === targetPort).containerPort,
  );
  expect([published, args.slice(-2)]).toEqual([[8080], ['--listen=:8080', '--metrics-listen=:9090']]);
  const rbac = 'rbac.authorization.k8s.io';
  const bindings = ['view', 'edit', 'admin'].map((name) => ({
    apiVersion: `${rbac}/v1`,
    kind: 'RoleBinding',
    metadata: { name, namespace: t.ns },
    roleRef: { apiGroup: rbac, kind: 'ClusterRole', name },
    subjects: [{ apiGroup: rbac, kind: 'User', name }],
  }));
  for (const object of [...ofKinds(/Role/), ...bindings]) {
    const [resource, { body }] = [await t.resourceOf(object.kind), await create(object)];
    if (!resource.namespaced) context.onTestFinished(() => t.client.delete(resource, body.metadata));
  }

  const reviews = await t.resourceOf('SubjectAccessReview');
  const may = async (row) => {
    const [who, verb, target, name, namespace = t.ns] = row.split(' ');
    const [, resource, group, subresource] = /^(\w+)\.?([^/]*)\/?(.*)$/.exec(target);
    const user = who === 'server' ? `system:serviceaccount:${t.ns}:trueup-server` : who;
    const resourceAttributes = { verb, group, resource, subresource, name, namespace };
    const spec = { user, groups: ['system:authenticated'], resourceAttributes };
    const review = { apiVersion: 'authorization.k8s.io/v1', kind: reviews.kind, metadata: {}, spec };
    return (await t.client.create(reviews, review)).body.status.allowed;
  };
  for (const row of [
    'server watch widgets.example.com x default',
    'server impersonate serviceaccounts x default',
    'server patch apps.trueup.dev/status x default',
    'server update appsets.trueup.dev/finalizers x default',
    'server create events x default',
    'server delete leases.coordination.k8s.io x',
    'anybody get leases.coordination.k8s.io trueup-server-shard-15',
    'view list appsets.trueup.dev',
    'edit get apps.trueup.dev',
    'admin create apps.trueup.dev',
    'admin watch apps.trueup.dev',
  ])
    await eventually(() => may(row));
  for (const row of [
    'server create configmaps',
    'server create apps.trueup.dev',
    'server impersonate users',
    'server impersonate groups',
    'server update leases.coordination.k8s.io x default',
    'anybody get leases.coordination.k8s.io x',
    'anybody update leases.coordination.k8s.io trueup-server-shard-0',
    'edit patch apps.trueup.dev',
    'admin patch apps.trueup.dev/status',
  ])
    expect(await may(row), row).toBe(false);
});
