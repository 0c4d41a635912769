// One control plane: a folder, and four processes on loopback.

import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { systemClock } from '../base/clock.ts';
import { refuseNewer } from '../base/formats.ts';
import { pollUntil } from '../base/retry.ts';
import type { Client } from '../kube/client.ts';
import { connect } from '../kube/cluster.ts';
import { NODES } from '../kube/resource.ts';
import { sandboxError } from './errors.ts';
import type { Programs } from './install.ts';
import { kubeconfigOf, type KubeconfigEntry } from './kubeconfig.ts';
import { endOfLog, runningPid, startProcess, stopProcess } from './processes.ts';

const FORMAT = 1;
const PROCESSES = ['etcd', 'kube-apiserver', 'kube-controller-manager', 'node'] as const;
type ProcessName = (typeof PROCESSES)[number];
const WORKLOAD_CONTROLLERS =
  'deployment replicaset replicationcontroller statefulset daemonset job cronjob ttl-after-finished horizontalpodautoscaling disruption'.split(
    ' ',
  );
const START_TIMEOUT = 120_000;

/** Stored in sandbox.json, so that a stopped control plane comes back at the same address with the same data. */
interface Settings {
  format: number;
  ports: { etcd: number; peer: number; api: number };
  token: string;
  programs: Programs;
  apiServerArgs: readonly string[];
  /** Runs no node and no workload controllers, as a hub needs. */
  isIdle?: boolean;
}

export type RunningControlPlane = KubeconfigEntry & Pick<Programs, 'kubectl'>;

export function isControlPlane(folder: string): boolean {
  return existsSync(join(folder, 'sandbox.json'));
}

export async function createControlPlane(
  folder: string,
  programs: Programs,
  choices: Pick<Settings, 'apiServerArgs' | 'isIdle'>,
): Promise<void> {
  const [etcd = 0, peer = 0, api = 0] = await freePorts(3);
  const token = randomBytes(16).toString('hex');
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  writeFileSync(join(folder, 'service-account.key'), privateKey.export({ type: 'sec1', format: 'pem' }));
  writeFileSync(
    join(folder, 'tokens.csv'),
    `${token},admin,admin,system:masters\n${token}-system,sandbox,sandbox,system:masters\n`,
  );
  const settings: Settings = { format: FORMAT, ports: { etcd, peer, api }, token, programs, ...choices };
  writeFileSync(join(folder, 'sandbox.json'), JSON.stringify(settings, null, 2));
}

export function openSettings(text: string, folder: string): Settings {
  const settings = JSON.parse(text) as Settings;
  refuseNewer(`the sandbox in ${folder}`, settings.format, FORMAT);
  return settings;
}

/** Starts whichever of its processes are not running, and waits until Pods can be created. */
export async function startControlPlane(folder: string, signal?: AbortSignal): Promise<RunningControlPlane> {
  const settings = openSettings(readFileSync(join(folder, 'sandbox.json'), 'utf8'), folder);
  const commands = commandsFor(folder, settings);
  const started = new Map<string, () => boolean>();
  const start = async (name: ProcessName): Promise<void> => {
    if (runningPid(folder, name) === undefined) started.set(name, await startProcess(folder, name, commands[name]));
  };
  const polling = { interval: 100, deadline: systemClock.now() + START_TIMEOUT };
  const failure = (message: string, name: string) => sandboxError(`${message}:\n${endOfLog(folder, name)}`);
  const until = async (check: () => boolean | Promise<boolean>): Promise<void> => {
    const isDone = await pollUntil({ clock: systemClock, signal }, polling, () => {
      for (const [name, hasEnded] of started) if (hasEnded()) throw failure(`${name} stopped while starting`, name);
      return check();
    });
    if (!isDone) throw failure('the control plane did not start in time', 'kube-apiserver');
  };

  await start('etcd');
  await start('kube-apiserver');
  // The key is written after the certificate.
  await until(() => existsSync(join(folder, 'certs', 'apiserver.key')));
  const entry = {
    name: basename(folder),
    server: `https://127.0.0.1:${settings.ports.api}`,
    authority: readFileSync(join(folder, 'certs', 'apiserver.crt')),
    token: settings.token,
  };
  const kubeconfig = join(folder, 'system.kubeconfig');
  writeFileSync(kubeconfig, JSON.stringify(kubeconfigOf({ ...entry, token: `${settings.token}-system` })));

  const cluster = await connect({ kubeconfig, env: {} });
  const client = cluster.client.with({ retryTimeout: 0, signal });
  try {
    await until(() => answers(client, '/readyz'));
    await start('kube-controller-manager');
    if (!settings.isIdle) await start('node');
    await until(() => answers(client, '/api/v1/namespaces/default/serviceaccounts/default'));
    await until(async () => settings.isIdle || (await client.list(NODES)).items.length > 0);
  } finally {
    cluster.close();
  }
  return { ...entry, kubectl: settings.programs.kubectl };
}

export async function stopControlPlane(folder: string): Promise<void> {
  for (const name of PROCESSES.toReversed()) await stopProcess(folder, name);
}

function answers(client: Client, path: string): Promise<boolean> {
  return client.rest.send({ method: 'GET', path, accept: '*/*' }).then(
    () => true,
    () => false,
  );
}

function commandsFor(
  folder: string,
  { ports, programs, apiServerArgs, isIdle }: Settings,
): Record<ProcessName, string[]> {
  const [etcd, peer] = [`http://127.0.0.1:${ports.etcd}`, `http://127.0.0.1:${ports.peer}`];
  const [key, kubeconfig] = [join(folder, 'service-account.key'), join(folder, 'system.kubeconfig')];
  return {
    etcd: [
      programs.etcd,
      `--data-dir=${join(folder, 'etcd')}`,
      '--logger=zap',
      '--log-level=error',
      `--listen-client-urls=${etcd}`,
      `--advertise-client-urls=${etcd}`,
      `--listen-peer-urls=${peer}`,
      `--initial-advertise-peer-urls=${peer}`,
      `--initial-cluster=default=${peer}`,
    ],
    'kube-apiserver': [
      programs['kube-apiserver'],
      `--etcd-servers=${etcd}`,
      `--cert-dir=${join(folder, 'certs')}`,
      '--bind-address=127.0.0.1',
      '--advertise-address=127.0.0.1',
      `--secure-port=${ports.api}`,
      '--endpoint-reconciler-type=none',
      // With the next two flags, the server's calls to webhooks and aggregated APIs cannot leave this machine.
      '--service-cluster-ip-range=127.96.0.0/16',
      '--enable-aggregator-routing',
      `--token-auth-file=${join(folder, 'tokens.csv')}`,
      '--authorization-mode=RBAC',
      '--allow-privileged',
      '--service-account-issuer=https://kubernetes.default.svc',
      `--service-account-key-file=${key}`,
      `--service-account-signing-key-file=${key}`,
      ...apiServerArgs,
    ],
    'kube-controller-manager': [
      programs['kube-controller-manager'],
      `--kubeconfig=${kubeconfig}`,
      '--leader-elect=false',
      '--secure-port=0',
      // The simulated node sends no heartbeats, and would be declared dead.
      `--controllers=${['*', 'nodelifecycle', ...(isIdle ? WORKLOAD_CONTROLLERS : [])].join(',-')}`,
      `--service-account-private-key-file=${key}`,
      `--root-ca-file=${join(folder, 'certs', 'apiserver.crt')}`,
      // By default the controller manager would create a system folder.
      `--flex-volume-plugin-dir=${join(folder, 'volume-plugins')}`,
      '--kube-api-qps=500',
      '--kube-api-burst=1000',
    ],
    node: [process.execPath, fileURLToPath(new URL('simulated-node.cjs', import.meta.url)), kubeconfig],
  };
}

/** The ports are all bound at once, so that they differ. */
async function freePorts(count: number): Promise<number[]> {
  const servers = Array.from({ length: count }, () => createServer().listen(0, '127.0.0.1'));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const ports = servers.map((server) => (server.address() as AddressInfo).port);
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return ports;
}
