// A tour of trueup in a sandbox of its own, which it removes afterwards.

import { spawnSync } from 'node:child_process';
import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { styleText } from 'node:util';
import { startSandbox } from './support/sandbox.js';
import { ROOT, TRUEUP } from './support/tools.js';

const say = (text) => console.log(`\n${styleText('cyan', `# ${text}`)}`);

say('Starting a real control plane on loopback. No container runs in it. The first time, this installs Kubernetes.');
const sandbox = await startSandbox();
process.once('SIGINT', () => {});

function trueup(command, expected = 0) {
  console.log(styleText('bold', `$ trueup ${command}`));
  const env = { ...sandbox.env, NO_COLOR: process.env.NO_COLOR };
  const { status } = spawnSync(process.execPath, [TRUEUP, ...command.split(' ')], {
    cwd: sandbox.folder,
    env,
    stdio: 'inherit',
  });
  if (status !== expected) throw new Error(`trueup ${command} exited with ${status}`);
}

/** What `kubectl scale` would send. */
async function scaleByHand(replicas) {
  const { connect } = await import('../dist/index.js');
  const cluster = await connect({ kubeconfig: sandbox.kubeconfig });
  await cluster.client.rest.send({
    method: 'PATCH',
    path: '/apis/apps/v1/namespaces/shop/deployments/shop/scale',
    query: { fieldManager: 'kubectl' },
    contentType: 'application/merge-patch+json',
    body: () => JSON.stringify({ spec: { replicas } }),
  });
  cluster.close();
}

try {
  const app = '-a shop -n shop';
  const manifest = join(sandbox.folder, 'app', 'shop.yaml');
  cpSync(join(ROOT, 'examples', 'yaml'), join(sandbox.folder, 'app'), { recursive: true });

  say('Apply examples/yaml, and wait until it is ready.');
  trueup(`apply ${app} -f app --create-namespace --wait`);
  say('Again: nothing has changed, so nothing is written.');
  trueup(`apply ${app} -f app`);

  say('Somebody scales the Deployment by hand. Status sees that without the manifests.');
  await scaleByHand(3);
  trueup(`status ${app}`, 1);

  say('Meanwhile we change the image and the password, and remove the CronJob.');
  writeFileSync(
    manifest,
    readFileSync(manifest, 'utf8').replace('shop:1.4', 'shop:1.5').replace('only-an-example', 'another-example'),
  );
  rmSync(join(sandbox.folder, 'app', 'report.yaml'));
  trueup(`diff ${app} -f app`, 1);
  say('Apply does just that, pruning included.');
  trueup(`apply ${app} -f app --wait --yes`);
  trueup(`history ${app}`);

  say('Clean up.');
  trueup(`delete ${app} --yes`);
} finally {
  await sandbox.down();
}
