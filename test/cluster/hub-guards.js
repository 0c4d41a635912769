// Part of hub.test.js, whose four control planes take long to start. These count or spoil requests, and so run in turn.

import { expect, test } from 'vitest';
import { colour } from '../support/fleet.js';
import { federated, propagate, settings } from '../support/hub.js';
import { annotated, configMap } from '../support/objects.js';

export function testGuards(h) {
  const IN_ONE = { clusters: ['eu-1'] };
  const requestsIn = (cluster, ns) => h.relays[cluster].requests.filter(({ path }) => path.includes(`/${ns}/`));

  test('keeps its records in a protected Namespace, and deletes a FederatedObject with no search for dependents', async (context) => {
    const t = await h.fixture(context);
    await h.kubectl('hub', `annotate namespace ${t.ns} trueup.dev/protect=true`);
    await t.apply(settings('teal', annotated({ protect: 'true' })), propagate([settings()], IN_ONE));
    await t.codes('settings-configmap', 'OK');
    h.relays.hub.reset();
    await t.kubectl('hub', 'delete cm settings');
    expect(await t.get('eu-1', 'ConfigMap', 'settings')).toBeUndefined();
    const methods = requestsIn('hub', t.ns).map(({ method }) => method);
    expect(methods.filter((method) => method !== 'PUT')).toEqual(['DELETE']);
  });

  test("backs off, and says so, while a FederatedObject's name is taken by one that it cannot see", async (context) => {
    const t = await h.fixture(context);
    h.relays.hub.intercept = ({ method, path }, faults) =>
      method === 'POST' && path.includes(`/${t.ns}/federatedobjects`) && faults.status(409);
    context.onTestFinished(() => void (h.relays.hub.intercept = undefined));
    await t.apply(settings('teal'), propagate([settings()], IN_ONE));
    await h.process.logged('failed, and will be repeated', { object: `ConfigMap/${t.ns}/settings` });
    h.relays.hub.intercept = undefined;
    await t.codes('settings-configmap', 'OK');
  });

  test('shares the lists of the guard among the copies that it deletes together', async (context) => {
    const t = await h.fixture(context);
    const many = Array.from({ length: 20 }, (_, index) => configMap(`c-${index}`));
    await t.apply(...many, settings('teal'), propagate([...many, settings()], IN_ONE));
    for (const { metadata } of many) await t.codes(`${metadata.name}-configmap`, 'OK');
    const reconnect = await h.cutOff('eu-1');
    await t.kubectl('hub', 'delete --wait=false -f -', many);
    for (const { metadata } of many) await t.codes(`${metadata.name}-configmap`, 'PendingRemoval');
    h.relays['eu-1'].reset();
    reconnect();
    for (const { metadata } of many) await t.gone('eu-1', 'ConfigMap', metadata.name);
    expect(requestsIn('eu-1', t.ns).filter(({ path }) => path.includes('/secrets')).length).toBeLessThan(5);
  });

  test('releases a copy that owns an object marked to be kept, in one write', async (context) => {
    const t = await h.fixture(context);
    const earlier = configMap('earlier');
    await t.apply(earlier, settings('teal'), propagate([earlier, settings()], IN_ONE));
    const { name, uid } = (await t.until('eu-1', 'ConfigMap', 'settings')).metadata;
    // The lists that were made for this deletion do not show the object that is created next.
    await t.codes('earlier-configmap', 'OK');
    await t.kubectl('hub', 'delete cm earlier');
    const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name, uid }];
    await t.kubectl(
      'eu-1',
      'apply -f -',
      configMap('precious', {}, { ownerReferences, ...annotated({ keep: 'true' }) }),
    );
    h.relays['eu-1'].reset();
    await t.kubectl('hub', 'delete cm settings');
    await h.process.logged('kept', { object: `ConfigMap ${t.ns}/settings` });
    expect(JSON.stringify((await t.get('eu-1', 'ConfigMap', 'settings')).metadata)).not.toContain('trueup');
    expect(requestsIn('eu-1', t.ns).flatMap(({ isWrite, method }) => (isWrite ? method : []))).toEqual(['PATCH']);
  });

  test('waits, and does not release a copy, while a member cannot list what it may own', async (context) => {
    const t = await h.fixture(context);
    await t.apply(settings('teal'), propagate([settings()], IN_ONE));
    await t.codes('settings-configmap', 'OK');
    const relay = h.relays['eu-1'];
    relay.intercept = ({ path }, faults) => path.includes('/persistentvolumeclaims') && faults.status(500);
    context.onTestFinished(() => void (relay.intercept = undefined));
    await t.kubectl('hub', 'delete cm settings --wait=false');
    await t.until('hub', 'FederatedObject', 'settings-configmap', ({ status }) =>
      status.clusters[0].message?.includes('cannot be listed'),
    );
    relay.intercept = undefined;
    await t.gone('eu-1', 'ConfigMap', 'settings');
  });

  test('replaces a copy only if its source allows that', async (context) => {
    const t = await h.fixture(context);
    const frozen = (value, metadata) => ({ ...settings(value, metadata), immutable: true });
    const holding = (template) => federated('frozen', template, ['eu-1']);
    await t.apply(holding(frozen('teal')));
    await t.codes('frozen', 'OK');
    await t.apply(holding(frozen('pink')));
    const { status } = await t.codes('frozen', 'WriteFailed');
    expect(status.clusters[0].message).toMatch(/^needs replacing: .*; the annotation trueup.dev\/update: recreate/);
    await t.apply(holding(frozen('pink', annotated({ update: 'recreate' }))));
    await t.until('eu-1', 'ConfigMap', 'settings', (live) => colour(live) === 'pink');
  });

  test.each([
    ['hub join other --member-context hub', /is the hub itself[^]*name the hub with --context/],
    ['hub join other --member-context eu-1', /that context is the cluster eu-1/],
    ['hub join eu-1 --member-context eu-1 --role nobody', /has no ClusterRole "nobody"/],
    ['hub join eu-1 --member-context eu-1 --label region', /must be KEY=VALUE/],
    ['hub leave other', /has no cluster "other"/],
    ['hub drain other', /has no cluster "other"/],
  ])('refuses %s', async (command, message) => {
    expect((await h.trueup([command, '--context hub'])).stderr).toMatch(message);
  });

  test('lets no member leave whose Cluster is protected, and leaves it its account', async () => {
    await h.kubectl('hub', 'annotate cluster eu-1 trueup.dev/protect=true');
    const { stderr } = await h.trueup(['hub leave eu-1 --context hub --member-context eu-1']);
    await h.kubectl('hub', 'annotate cluster eu-1 trueup.dev/protect-');
    expect(stderr).toContain('cannot be deleted, since it is annotated trueup.dev/protect');
    expect(await h.kubectl('eu-1', 'get serviceaccounts -n trueup-system -o name')).toMatch(/hub-\w+-account/);
  });
}
