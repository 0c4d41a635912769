// Part of hub.test.js, whose control planes it shares. It stops the hub, so it runs alone.

import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ok } from '../support/fixture.js';
import { conditionIn } from '../support/operator.js';
import { eventually } from '../support/process.js';
import { startService } from '../support/service.js';

export function testStatus(h) {
  test('does not outlive the hub, and no kind or member makes the hub unhealthy', async (context) => {
    const t = await h.fixture(context);
    const readyOf = (cluster) => `${conditionIn(cluster, 'Ready').status} ${conditionIn(cluster, 'Ready').reason}`;
    await h.process.stop();
    expect(readyOf(await h.get('hub', 'Cluster', 'eu-1'))).toBe('Unknown HubStopped');

    h.relays.hub.intercept = ({ path }, faults) =>
      /\/overridepolicies\?.*watch=true/.test(path) && faults.status(403, { message: 'not these' });
    const env = { KUBECONFIG: join(h.sandbox.folder, 'hub.yaml') };
    const timings = { leaseDuration: 4000, staleAfter: 200 };
    const leader = await startService(context, h, ['hub --probe-interval 300ms --leader-elect'], { env, timings });
    await eventually(async () => /stale: not these/.test((await leader.probe('/readyz')).text));
    expect((await leader.probe('/healthz')).status).toBe(200);
    h.relays.hub.intercept = undefined;
    await h.until('hub', 'Cluster', 'eu-1', undefined, (cluster) => readyOf(cluster) === 'True Reachable');
    const reconnect = await h.cutOff('eu-2');
    expect((await leader.probe('/healthz')).status).toBe(200);
    reconnect();

    const input = JSON.stringify(await h.get('hub', 'Cluster', 'eu-1'));
    const run = (verb, options) => h.trueup([`${verb} --context hub -n ${t.ns}`], options);
    ok(await run('apply -a members --adopt -f -', { input }));
    ok(await run('status -a members'));
    await leader.kill();
    await eventually(async () => /degraded[^]*its process is not running/.test(ok(await run('list'))));
    expect((await run('status -a members')).code).toBe(1);

    await h.start();
    for (const name of ['eu-1', 'eu-2'])
      await h.until(
        'hub',
        'Cluster',
        name,
        undefined,
        (cluster) => readyOf(cluster) === 'True Reachable' && !cluster.status.lease,
      );
  });
}
