import { execFile } from 'node:child_process';
import { mkdtempSync, readFileSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { TRUEUP } from './tools.js';

/** The environment for programs that must see only `kubeconfig`, and keep their own files in `folder`. */
export function isolatedEnv(folder, kubeconfig) {
  // Nothing here leaves loopback, and Node 20 takes 60 ms of every start to read extra authorities.
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(KUBERNETES_|HELM_|XDG_|TRUEUP_|NODE_EXTRA_CA_CERTS|FORCE_COLOR|NO_COLOR)|_proxy$/i.test(name),
  );
  return { ...Object.fromEntries(inherited), HOME: folder, KUBECONFIG: kubeconfig };
}

/** A sandbox in a temporary folder, started by the built command, apart from any that the user has. A `hub` comes first. */
export async function startSandbox({ names = ['sandbox'], hub, apiServerArgs = () => [] } = {}) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'trueup-')));
  const kubeconfig = join(folder, 'kubeconfig.yaml');
  const command = (...args) =>
    promisify(execFile)(process.execPath, [TRUEUP, 'sandbox', ...args], {
      env: { ...process.env, TRUEUP_SANDBOX_DIR: folder },
    });
  const down = async () => {
    await command('down');
    rmSync(folder, { recursive: true, force: true });
  };
  try {
    const flags = apiServerArgs(folder).map((flag) => `--api-server-arg=${flag}`);
    if (process.env.TRUEUP_KUBERNETES) flags.push(`--kubernetes-version=${process.env.TRUEUP_KUBERNETES}`);
    if (hub) await command('up', hub, '--no-workloads', ...flags);
    await command('up', ...names, ...flags);
  } catch (error) {
    await down();
    throw error;
  }
  const port = Number(new URL(JSON.parse(readFileSync(kubeconfig, 'utf8')).clusters[0].cluster.server).port);
  return { folder, kubeconfig, port, env: isolatedEnv(folder, kubeconfig), command, down };
}
