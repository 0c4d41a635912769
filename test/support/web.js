// The demo's apps on one control plane, served by the installed package: to a team, and to whoever runs `trueup ui`.

import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import { Scene } from '../../scripts/demo-ui/scene.js';
import { bareClient } from '../../scripts/support/bare-client.js';
import { launchBrowser } from '../../scripts/support/browser.js';
import { startProvider } from '../../scripts/support/oidc-provider.js';
import { startSandbox } from '../../scripts/support/sandbox.js';
import { openTab } from './browser.js';
import { runTrueup } from './command.js';
import { ok } from './fixture.js';
import { installedProject } from './installed.js';
import { LEAN_NODE_FLAGS } from './lean-node.js';
import { run } from './process.js';
import { startRelay } from './relay.js';
import { startService } from './service.js';
import { startUi } from './ui.js';

/** Each is a namespace behind a relay of its own, which is all that trueup can tell of a cluster. */
const FLEET = ['eu-1', 'eu-2', 'us-1'];

export function ownWebView() {
  const w = {};
  const closers = [];
  const closing = (thing, close = () => thing.close()) => (closers.unshift(close), thing);
  w.lasting = { onTestFinished: (close) => closers.unshift(() => close({ task: {} })) };

  beforeAll(async () => {
    const started = await Promise.allSettled([
      installedProject(),
      startSandbox().then((sandbox) => closing(sandbox, sandbox.down)),
      launchBrowser().then(closing),
      startProvider({ alice: {}, bob: {} }).then(closing),
      startBalancer().then(closing),
    ]);
    const [project, sandbox, browser, provider, balancer] = started.map(({ value, reason }) => {
      if (reason) throw reason;
      return value;
    });
    w.client = closing(bareClient(sandbox));
    w.relays = await Promise.all(FLEET.map(() => startRelay(sandbox).then(closing)));
    const env = { ...sandbox.env, KUBECONFIG: join(sandbox.folder, 'fleet.yaml') };
    const command = async (args, cwd) => ok(await runTrueup(args, { env, cwd }));
    w.scene = closing(new Scene(sandbox, w.client, command));
    w.scene.write('fleet.yaml', [kubeconfigOf(sandbox, w.relays)]);

    const program = join(project, 'node_modules', '.bin', 'trueup');
    const installed = {
      trueup: (args, options) =>
        run(process.execPath, [...LEAN_NODE_FLAGS, program, ...args.flatMap((arg) => arg.split(' '))], {
          env,
          ...options,
        }),
    };
    w.origin = balancer.origin;
    w.startServer = async () => {
      const args = ['server --allow-source-host 127.0.0.1 --ui --ui-url', w.origin, ...provider.flags];
      w.server = await startService(w.lasting, installed, args, { env: sandbox.env });
      await w.server.ready();
      balancer.port = Number(w.server.all('listening')[0].address.split(':')[1]);
    };
    w.stopServer = () => {
      balancer.port = undefined;
      return w.server.stop();
    };
    w.startUi = (context, args = []) => startUi(context, installed, args, { cwd: w.scene.project });
    w.tabs = [];
    w.openTab = async (origin) => {
      w.tabs.push(await openTab(browser, [origin, provider.issuer]));
      return w.tabs.at(-1);
    };

    await w.scene.prepare();
    await w.startServer();
    await w.scene.fill(Object.fromEntries(FLEET.map((name) => [name, { namespace: `edge-${name}` }])));
  }, 600_000);
  afterAll(async () => {
    for (const close of closers) await close();
  });
  return w;
}

function kubeconfigOf(sandbox, relays) {
  const { clusters, users } = JSON.parse(readFileSync(sandbox.kubeconfig, 'utf8'));
  const clusterAt = ({ port }) => ({ ...clusters[0].cluster, server: `https://127.0.0.1:${port}` });
  return {
    apiVersion: 'v1',
    kind: 'Config',
    users,
    clusters: FLEET.map((name, index) => ({ name, cluster: clusterAt(relays[index]) })),
    contexts: FLEET.map((name) => ({ name, context: { cluster: name, user: users[0].name } })),
    'current-context': FLEET[0],
  };
}

/** Keeps one address for the server across a restart, as a Service does. */
async function startBalancer() {
  const server = createServer((socket) => {
    if (!balancer.port) return socket.destroy();
    const upstream = connect(balancer.port, '127.0.0.1');
    for (const [from, to] of [
      [socket, upstream],
      [upstream, socket],
    ])
      from
        .on('error', () => to.destroy())
        .setNoDelay()
        .pipe(to);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const balancer = { origin: `http://127.0.0.1:${server.address().port}`, close: () => server.close() };
  return balancer;
}
