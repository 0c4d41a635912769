// npm run demo:ui [-- FLAGS OF `trueup ui`]
//
// The web view of a sandbox of its own, which is removed afterwards. It never reads your kubeconfig.

import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { promisify, styleText } from 'node:util';
import { configMap, object } from './demo-ui/manifests.js';
import { Scene } from './demo-ui/scene.js';
import { bareClient } from './support/bare-client.js';
import { startSandbox } from './support/sandbox.js';
import { TRUEUP } from './support/tools.js';

const [HOME, ...MEMBERS] = ['eu-1', 'eu-2', 'us-1'];
const say = (text) => console.error(styleText('cyan', `# ${text}`));

const stop = new AbortController();
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => stop.abort());

say('Starting three control planes on loopback. No container runs in them. The first time, this installs Kubernetes.');
const sandbox = await startSandbox({ names: [HOME, ...MEMBERS] });
const { env } = sandbox;
const client = bareClient(sandbox);
const trueup = async (args, cwd) =>
  (await promisify(execFile)(process.execPath, [TRUEUP, ...args], { cwd, env, signal: stop.signal })).stdout;
const scene = new Scene(sandbox, client, trueup);

const children = [];
function start(args, options) {
  const child = spawn(process.execPath, [TRUEUP, ...args], { env, stdio: 'ignore', ...options });
  children.push({ child, ended: once(child, 'close') });
  return children.at(-1).ended;
}

async function startHub() {
  await scene.installCrds('hub');
  for (const member of MEMBERS) await trueup(['hub', 'join', member, '--member-context', member]);
  void start(['hub']);
  const file = scene.write('baseline/app.yaml', [
    configMap('trusted-registries', { allow: 'registry.example' }),
    object('networking.k8s.io/v1', 'NetworkPolicy', 'deny-ingress', { spec: { podSelector: {} } }),
    object('trueup.dev/v1', 'PropagationPolicy', 'baseline', {
      spec: {
        resources: [
          { apiVersion: 'v1', kind: 'ConfigMap', name: 'trusted-registries' },
          { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy' },
        ],
      },
    }),
  ]);
  await trueup(['apply', '-a', 'baseline', '-n', 'default', '-f', file]);
}

const stopped = once(stop.signal, 'abort');
try {
  say('Deploying a few apps from git, one from a terminal, and one to the whole fleet.');
  await scene.prepare();
  void start(['server', '--allow-source-host', '127.0.0.1']);
  const fleet = Object.fromEntries([HOME, ...MEMBERS].map((name) => [name, {}]));
  await Promise.race([Promise.all([scene.fill(fleet), startHub()]), stopped]);
  stop.signal.throwIfAborted();

  say('checkout is failing, billing has drifted, storefront awaits approval, and dashboards has a prune held back.');
  say(`To change something yourself: export KUBECONFIG=${sandbox.kubeconfig}`);
  say('Ctrl-C removes it all.');
  await Promise.race([start(['ui', ...process.argv.slice(2)], { cwd: scene.project, stdio: 'inherit' }), stopped]);
} catch (error) {
  if (!stop.signal.aborted) console.error(error);
  process.exitCode = stop.signal.aborted ? 0 : 1;
}
for (const { child } of children) child.kill();
await Promise.all(children.map(({ ended }) => ended));
client.close();
await sandbox.down();
// The scene may still be waiting for an app, and its repository is still served.
process.exit();
