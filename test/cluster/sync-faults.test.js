import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { fixture } from '../support/fixture.js';
import { configMap } from '../support/objects.js';
import { eventually } from '../support/process.js';
import { isObjectWrite } from '../support/relay.js';
import { startService } from '../support/service.js';

const colourOf = async (t, name) => (await t.get('ConfigMap', name))?.data.colour;
const paint = (t, name) => t.kubectl('patch cm', name, '-p', '{"data":{"colour":"red"}}');

/** Carries bytes to the relay. While it is stalled it carries none and closes nothing, as a lost route does. */
async function stallable(context, t) {
  const line = { isStalled: false };
  const sockets = [];
  const server = createServer((near) => {
    const far = connect(t.relay.port, '127.0.0.1');
    let isDead = false;
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.push(from.on('error', () => {}).on('close', () => to.destroy()));
      from.on('data', (bytes) => (isDead ||= line.isStalled) || to.write(bytes));
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  context.onTestFinished(() => [server.close(), sockets.forEach((socket) => socket.destroy())]);
  const config = structuredClone(t.config);
  config.clusters[0].cluster.server = `https://127.0.0.1:${server.address().port}`;
  return Object.assign(line, { env: { KUBECONFIG: `${t.write({ '.stallable': config })}/.stallable` } });
}

describe.concurrent('sync under faults', () => {
  test('a stalled leader stops writing and is unhealthy, another takes over, and it takes over again from a killed one', async (context) => {
    const t = await fixture(context);
    t.options.timings = { leaseDuration: 6000, pingAfter: 2000, staleAfter: 2000 };
    const line = await stallable(context, t);
    t.write({ 'app.yaml': [configMap('a')] });
    const start = (options) =>
      startService(
        context,
        t,
        ['sync -a app -n', `${t.ns}-new`, '-f app.yaml --leader-elect --create-namespace'],
        options,
      );
    const first = await start(line);
    await first.ready();
    const second = await start();
    await second.logged('standing by');
    expect([(await second.probe('/healthz')).status, (await second.probe('/readyz')).text]).toEqual([
      200,
      expect.stringContaining('standing by'),
    ]);

    line.isStalled = true;
    await t.kubectl('delete cm a -n', `${t.ns}-new`);
    await second.logged('leading');
    await eventually(() => t.get('ConfigMap', 'a', `${t.ns}-new`));
    await eventually(async () => /the watch on ConfigMap in \S+ is stale/.test((await first.probe('/healthz')).text));

    await second.kill();
    await t.kubectl('delete cm a -n', `${t.ns}-new`);
    line.isStalled = false;
    await first.logged('no longer leading');
    expect(first.all('drift repaired')).toEqual([]);
    await first.ready();
    expect((await first.probe('/healthz')).status).toBe(200);
    expect(await t.get('ConfigMap', 'a', `${t.ns}-new`)).toBeDefined();
  });

  test('a leader that cannot renew writes nothing, though the server would take it', async (context) => {
    const t = await fixture(context);
    t.options.timings = { leaseDuration: 3000 };
    t.write({ 'app.yaml': [configMap('a')] });
    const sync = await startService(context, t, ['sync -a app -n', t.ns, '-f app.yaml --leader-elect']);
    await sync.ready();
    t.relay.intercept = ({ path }, faults) => path.includes('/leases/trueup.app.sync') && faults.status(503);
    // A holder trusts its Lease for two thirds of the duration.
    await sleep(2200);
    t.relay.reset();
    await paint(t, 'a');
    await sleep(1000);
    expect(t.relay.requests.filter(isObjectWrite)).toEqual([]);
    await sync.logged('out of touch', { signs: /is not renewed/ });
    expect([(await sync.probe('/readyz')).status, (await sync.probe('/metrics')).text]).toEqual([
      503,
      expect.stringContaining('trueup_leader 0'),
    ]);
    t.relay.intercept = undefined;
    await eventually(async () => (await colourOf(t, 'a')) === 'teal');
    await sync.logged('in touch again');
  });
});
