// Part of hub.test.js, whose four control planes take long to start. These disturb them, and so run last and in turn.

import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { decoded, ok } from '../support/fixture.js';
import { colour, replicas } from '../support/fleet.js';
import { ALL, DIVIDE, inRegion, MEMBERS, NONE, paint, policy, propagate, settings, web } from '../support/hub.js';
import { crd, deployment, job, secret, service, widget } from '../support/objects.js';
import { conditionIn } from '../support/operator.js';
import { eventually } from '../support/process.js';
import { atRest, costly } from '../support/service.js';

export function testFaults(h) {
  test('carries an app to three members, and nothing leaks when it is killed and a member is down during the deletion', async (context) => {
    const t = await h.fixture(context);
    const group = `${t.ns}.example.com`;
    const app = [
      web({ replicas: 4 }),
      service('web', { type: 'NodePort' }),
      job('seed'),
      widget(group, 'w', { size: 1 }),
    ];
    const kinds = [
      ['Deployment', 'web'],
      ['ConfigMap', 'settings'],
      ['Service', 'web'],
      ['Job', 'seed'],
      [`Widget.${group}`, 'w'],
    ];
    const definitions = { ...propagate([crd(group)], {}, t.ns), kind: 'ClusterPropagationPolicy' };
    await t.apply(crd(group), definitions);
    await t.kubectl('hub', `wait crd/widgets.${group} --for condition=Established`);
    await t.apply(
      ...app,
      settings('teal'),
      paint('red', inRegion('us')),
      propagate(app, { replicas: { mode: 'divide', clusters: { 'us-1': { weight: 2 } } } }),
    );
    await t.kubectl('hub', 'rollout status deploy web --timeout 30s');
    await t.kubectl('hub', 'wait job/seed --for condition=Complete --timeout 30s');
    for (const [kind, name] of kinds) await t.becomes(kind, name, Boolean, ALL);
    expect([await t.across('Deployment', 'web', replicas), await t.across('ConfigMap', 'settings', colour)]).toEqual([
      [1, 1, 2],
      ['teal', 'teal', 'red'],
    ]);

    const relays = Object.values(h.relays);
    const writes = () =>
      relays.flatMap((relay) => relay.writes().map(({ path }) => path)).filter((path) => !path.includes('/events'));
    // A hub that is killed with a status still to write would rightly write it after its restart.
    await eventually(async () => {
      const { length } = writes();
      await sleep(1000);
      return writes().length === length;
    });
    await h.process.kill();
    for (const relay of relays) relay.reset();
    await h.start();
    await sleep(3000);
    expect(writes()).toEqual([]);
    await atRest(h.relays.hub, 500);
    await sleep(1000);
    expect(costly(h.relays.hub)).toEqual([]);

    const reconnect = await h.cutOff('eu-2');
    await t.kubectl('hub', 'delete --wait=false -f -', [...app, crd(group)]);
    await h.process.kill();
    await h.start();
    for (const [kind, name] of kinds) await t.becomes(kind, name, Boolean, [null, true, null]);
    await t.codes('web-service', 'PendingRemoval');
    await h.process.kill();
    await h.start();
    reconnect();
    for (const [kind, name] of [...kinds, ['CustomResourceDefinition', `widgets.${group}`]])
      await t.becomes(kind, name, Boolean, NONE);
    await t.becomes('Namespace', t.ns, ({ metadata }) => !metadata.deletionTimestamp || null, NONE);
    await t.gone('hub', 'Service', 'web');
    await t.until('hub', 'ConfigMap', 'settings', ({ metadata }) => !metadata.finalizers);
    expect(await t.kubectl('hub', 'get fo -o name')).toBe('');
  });

  test("repairs a copy's order, renews an older proof with no write, and leaves a newer one alone", async (context) => {
    const t = await h.fixture(context);
    const app = deployment('web', { replicas: 0, container: { env: [{ name: 'A' }, { name: 'B' }] } });
    const ENV = '/spec/template/spec/containers/0/env';
    const swap = (cluster) =>
      t.kubectl(cluster, 'patch deploy web --type json -p', `[{"op":"move","from":"${ENV}/1","path":"${ENV}/0"}]`);
    const firstVariable = ({ spec }) => spec.template.spec.containers[0].env[0].name;
    await t.apply(app, propagate([app]));
    await t.codes('web-deployment.apps', 'OK', 'OK', 'OK');
    await swap('eu-1');
    await t.becomes('Deployment', 'web', firstVariable, ['A', 'A', 'A']);

    await h.process.kill();
    const proofs = ['withoutAnyFormat', '3.newer'].map((value, index) => ({
      op: 'replace',
      path: `/status/clusters/${index}/proof`,
      value,
    }));
    await t.kubectl('hub', 'patch fo web-deployment.apps --subresource status --type json -p', JSON.stringify(proofs));
    await swap('us-1');
    t.written();
    await h.start();
    await t.becomes('Deployment', 'web', firstVariable, ['A', 'A', 'A']);
    const { status } = await t.until(
      'hub',
      'FederatedObject',
      'web-deployment.apps',
      ({ status: { clusters } }) => clusters[0].proof.startsWith('2.') && clusters[1].status === 'WriteFailed',
    );
    expect(status.clusters[1]).toMatchObject({ proof: '3.newer', message: expect.stringContaining('has format 3') });
    expect(t.written()).toEqual(['us-1']);
    await t.kubectl('hub', 'delete deploy web');
  });

  test('fails over only where a policy asks, and replicas leave once their replacements are ready', async (context) => {
    const t = await h.fixture(context);
    const [steady, mobile] = [
      deployment('steady', { replicas: 6 }),
      deployment('mobile', { replicas: 6, container: { envFrom: [{ configMapRef: { name: 'settings' } }] } }),
    ];
    const stuck = policy('OverridePolicy', 'stuck', {
      clusters: ['us-1'],
      resources: [{ name: 'mobile' }],
      merge: deployment('mobile', { simulate: 'not-ready' }),
    });
    await t.apply(
      steady,
      mobile,
      stuck,
      settings('teal'),
      propagate([steady], DIVIDE),
      propagate([mobile], { ...DIVIDE, failover: { after: '1s' } }, 'mobile'),
    );
    await Promise.all(['steady', 'mobile'].map((name) => t.becomes('Deployment', name, replicas, [2, 2, 2])));
    const reconnect = await h.cutOff('us-1');
    await t.becomes('Deployment', 'mobile', replicas, [3, 3, 2]);
    expect(await t.across('Deployment', 'steady', replicas)).toEqual([2, 2, 2]);
    // The member that is down is not counted, whether or not its share has moved.
    await t.kubectl('hub', 'rollout status deploy mobile --timeout 30s');
    expect((await t.get('hub', 'Deployment', 'mobile')).status).toMatchObject({ replicas: 6, readyReplicas: 6 });
    await t.until(
      'hub',
      'Deployment',
      'steady',
      (live) => live.status.replicas === 4 && conditionIn(live, 'Available').status === 'Unknown',
    );
    await eventually(async () =>
      /mobile.* True +OK +in eu-1, eu-2; failed over from us-1.*\nsettings.* True +OK .*\nsteady.* False +ClusterNotReady +us-1: /.test(
        await t.kubectl('hub', 'get fo'),
      ),
    );
    reconnect();
    await t.until('hub', 'FederatedObject', 'mobile-deployment.apps', ({ spec }) =>
      spec.placements[0].placement.every((share) => share.replicas === 2),
    );
    await t.codes('mobile-deployment.apps', 'OK', 'OK', 'OK');
    expect(await t.across('Deployment', 'mobile', replicas)).toEqual([3, 3, 2]);
    await t.kubectl('hub', 'delete op stuck');
    await t.becomes('Deployment', 'mobile', replicas, [2, 2, 2]);
  });

  test('picks up rotated credentials, and refuses ones that would run a program or are another name for a member', async (context) => {
    const t = await h.fixture(context);
    const config = JSON.parse(decoded(await h.get('hub', 'Secret', 'us-1-kubeconfig', 'trueup-system')).value);
    const { server, 'certificate-authority-data': caData } = config.clusters[0].cluster;
    const stands = (reason) =>
      h.until('hub', 'Cluster', t.ns, undefined, ({ status }) => status?.conditions[0].reason === reason);
    const users = [{ name: 'us-1', user: { exec: { command: 'false' } } }];
    await t.apply(
      secret('login', { value: JSON.stringify({ ...config, users }) }),
      policy('Cluster', t.ns, {
        secretRef: { namespace: t.ns, name: 'login' },
        taints: [{ key: 'test', effect: 'NoExecute' }],
      }),
    );
    expect((await stands('InvalidCredentials')).status.conditions[0].message).toContain('--allow-exec');
    const argo = (bearerToken) =>
      secret('login', { server, config: JSON.stringify({ bearerToken, tlsClientConfig: { caData } }) });
    await t.kubectl('hub', 'replace -f -', argo('expired'));
    await stands('Unreachable');
    await t.kubectl('hub', 'replace -f -', argo(config.users[0].user.token));
    await stands('Duplicate');
    await h.kubectl('hub', 'delete cluster', t.ns);
  });

  test('a member that leaves is forgotten with its pending removals, and keeps its copies', async (context) => {
    const t = await h.fixture(context);
    const slow = job('slow', { simulate: 'running' });
    const once = job('once', { ttlSecondsAfterFinished: 0 });
    await t.apply(settings('teal'), slow, once, propagate([settings(), slow, once]));
    await t.codes('once-job.batch', 'Finished', 'Finished', 'Finished');
    await Promise.all([t.codes('settings-configmap', 'OK', 'OK', 'OK'), t.becomes('Job', 'slow', Boolean, ALL)]);
    // The hub hears of the Secret's end first, and still takes its finalizers off.
    await h.kubectl('hub', 'delete secret/eu-2-kubeconfig cluster/eu-2 -n trueup-system');
    await t.until('eu-2', 'Job', 'slow', ({ metadata }) => !metadata.finalizers);
    await t.codes('slow-job.batch', 'OK', 'OK');
    ok(await h.join('eu-2'));
    await t.codes('slow-job.batch', 'OK', 'OK', 'OK');
    expect((await t.get('hub', 'FederatedObject', 'once-job.batch')).status.clusters[1].outcome.phase).toBe(
      'Succeeded',
    );

    await h.cutOff('us-1');
    await t.kubectl('hub', 'delete cm settings --wait=false');
    await t.codes('settings-configmap', 'PendingRemoval');
    expect((await h.trueup(['hub leave us-1 --context hub --member-context eu-1'])).stderr).toContain(
      'is the cluster eu-1',
    );
    const left = await h.trueup(['hub leave us-1 --context hub --member-context us-1']);
    ok(left);
    expect(left.stderr).toContain('no longer updates or removes its copies in us-1');
    await t.gone('hub', 'ConfigMap', 'settings');
    expect([await t.across('ConfigMap', 'settings'), (await t.get('us-1', 'Job', 'slow')).metadata.finalizers]).toEqual(
      [[undefined, undefined, true], undefined],
    );
    expect(
      await h.kubectl('us-1', 'get serviceaccounts,secrets,clusterrolebindings -n trueup-system -o name'),
    ).not.toMatch(/hub-/);
    expect(await h.kubectl('hub', 'get clusters,secrets -n trueup-system -o name')).not.toContain('us-1');

    // Back in the hub, the copy whose source has gone is reported until somebody deletes it.
    const straysBecome = (count) =>
      h.until('hub', 'Cluster', 'us-1', undefined, ({ status }) => status?.strays?.count === count);
    h.relays['us-1'].intercept = undefined;
    ok(await h.join('us-1'));
    expect((await straysBecome(1)).status.strays.objects).toEqual([`ConfigMap ${t.ns}/settings`]);
    await t.kubectl('us-1', 'delete cm settings');
    await straysBecome(0);
  });

  test('deleting its CRDs leaves the copies', async (context) => {
    const t = await h.fixture(context);
    await t.apply(settings('teal'), propagate([settings()]));
    await t.codes('settings-configmap', 'OK', 'OK', 'OK');
    await h.kubectl('hub', 'delete crd propagationpolicies.trueup.dev federatedobjects.trueup.dev --timeout 40s');
    expect(await t.across('ConfigMap', 'settings', ({ metadata }) => metadata.labels ?? 'released')).toEqual(
      MEMBERS.map(() => 'released'),
    );
    await t.until('hub', 'ConfigMap', 'settings', ({ metadata }) => !metadata.finalizers);
    await h.process.stop();
  });
}
