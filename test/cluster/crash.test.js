// TRUEUP_CRASHES sets how many seeded points are tried.

import { describe, expect, test } from 'vitest';
import { apply, plan } from '../../src/index.ts';
import { fixture, ok } from '../support/fixture.js';
import { expireLease, isLeaseRenewal, killAtWrite } from '../support/kill.js';
import { configMap, deployment, namespace, secret, service } from '../support/objects.js';
import { seeded } from '../support/random.js';

const account = (name) => ({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name } });
const frozen = (colour) => ({ ...configMap('frozen', { colour }), immutable: true });
const revisions = (t) => ({
  old: [
    configMap('updated', { v: '1', gone: 'x' }),
    frozen('teal'),
    deployment('web', { replicas: 0 }),
    service('pruned'),
  ],
  // A create in a new kind and namespace, an update, an update that needs a claim, a replacement and a prune.
  new: [
    secret(t.ns, { v: '2' }, { namespace: 'default' }),
    configMap('updated', { v: '2' }),
    deployment('web', { replicas: 0, strategy: { type: 'Recreate' } }),
    frozen('plum'),
  ],
  other: [configMap('updated', { v: '3' }), account('unrelated')],
});

async function labelled(t) {
  const labelSelector = `applyset.kubernetes.io/part-of=${(await t.get('Secret', 'trueup.app')).metadata.labels['applyset.kubernetes.io/id']}`;
  const kinds = ['ConfigMap', 'Secret', 'Service', 'ServiceAccount', 'Deployment'];
  const lists = await Promise.all(
    kinds.map(async (kind) => t.client.list(await t.resourceOf(kind), { labelSelector })),
  );
  return lists.flatMap(({ items }) => items.map(({ kind, metadata }) => `${kind}/${metadata.name}`)).sort();
}

/** From the old revision to the new. A run is killed before each of them, that is after the previous one, and is also let finish. */
const WRITES = 12;
const STOPS = WRITES + 1;
const points = [...Array(Number(process.env.TRUEUP_CRASHES ?? STOPS)).keys()].map((seed) => ({
  nth: (seed % STOPS) + 1,
  next: seeded(seed).pick(['old', 'new', 'other']),
}));

describe.concurrent('a killed run', () => {
  test('is tried at every write', async (context) => {
    const t = await fixture(context);
    const sources = revisions(t);
    ok(await t.apply(sources.old));
    t.relay.reset();
    ok(await t.apply(sources.new, '--replace --concurrency 1'));
    // A write that races with the Deployment controller is refused, and sent again.
    const writes = t.relay.writes().filter((request) => !isLeaseRenewal(request) && request.status !== 409);
    expect(writes.map(({ method, path }) => `${method} ${path}`)).toHaveLength(WRITES);
  });

  test.for(points)('before write $nth is made good by applying the $next revision', async ({ nth, next }, context) => {
    const t = await fixture(context);
    const sources = revisions(t);
    const planned = (objects, verify) =>
      plan(t.cluster, { app: 'app', namespace: t.ns, objects, verify, replace: true });
    for await (const _ of apply(await planned(sources.old)));
    const wasKilled = await killAtWrite(t, nth, false, () => t.apply(sources.new, '--replace --concurrency 1'));
    expect(wasKilled || nth > WRITES).toBe(true);
    await expireLease(t);

    expect((await planned(sources[next])).changes).toEqual((await planned(sources[next], true)).changes);
    await t.converge(sources[next], '--replace');
    expect((await planned(sources[next], true)).hasChanges).toBe(false);
    expect(await labelled(t)).toEqual(sources[next].map(({ kind, metadata }) => `${kind}/${metadata.name}`).sort());
    expect((await t.get('ConfigMap', 'updated')).data).toEqual(
      sources[next].find(({ metadata }) => metadata.name === 'updated').data,
    );
  });

  test.for([1, 2, 3, 4])(
    "at write %i of a first apply into the app's own Namespace leaves nothing that delete misses",
    async (nth, context) => {
      const t = await fixture(context);
      const home = `${t.ns}-home`;
      const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: home } };
      expect(await killAtWrite(t, nth, true, () => t.apply([namespace(home), role], '-n', home))).toBe(true);
      await expireLease(t, home);
      ok(await t.delete('-n', home));
      expect([await t.get('Namespace', home), await t.get('ClusterRole', home)]).toEqual([undefined, undefined]);
    },
  );

  test.for([2, 3, 4, 5])('at write %i of a delete is finished by the next', async (nth, context) => {
    const t = await fixture(context);
    ok(await t.apply([configMap('a'), service('b')]));
    expect(await killAtWrite(t, nth, true, () => t.delete('--concurrency 1'))).toBe(true);
    await expireLease(t);
    ok(await t.delete('--ignore-not-found'));
    expect([await t.get('ConfigMap', 'a'), await t.get('Service', 'b'), await t.get('Secret', 'trueup.app')]).toEqual([
      undefined,
      undefined,
      undefined,
    ]);
  });
});
