// Finds the control plane's programs, and installs them if they are missing.

import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { rename, rm, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { cachePath } from '../base/cache.ts';
import { TrueupError } from '../base/errors.ts';
import { findIn, pathFolders, runProgram, type Environment } from '../base/programs.ts';
import { downloadRelease } from './download.ts';
import { sandboxError, USE_OWN_PROGRAMS } from './errors.ts';

const DEFAULT_KUBERNETES_VERSION = '1.34.3';
const COMPLETE = '.complete';
const SERVERS = ['etcd', 'kube-apiserver', 'kube-controller-manager'] as const;

export type Programs = Record<(typeof SERVERS)[number], string> & { kubectl: string | undefined };

export interface InstallOptions {
  env: Environment;
  /** If given, the programs on PATH and in KUBEBUILDER_ASSETS are ignored. */
  version?: string | undefined;
  log: (line: string) => void;
  signal?: AbortSignal | undefined;
}

export async function findPrograms(options: InstallOptions): Promise<Programs> {
  const { env } = options;
  const version = options.version?.replace(/^v/, '') ?? DEFAULT_KUBERNETES_VERSION;
  if (!/^\d+\.\d+(\.\d+)?$/.test(version))
    throw new TrueupError({
      code: 'InvalidArgument',
      message: `"${version}" is not a Kubernetes version, such as ${DEFAULT_KUBERNETES_VERSION}`,
    });
  const folders = options.version ? [] : [env.KUBEBUILDER_ASSETS, ...pathFolders(env)];
  if (!SERVERS.every((name) => findIn(folders, name))) folders.push(await install(version, options));
  const missing = SERVERS.find((name) => !findIn(folders, name));
  if (missing) throw sandboxError(`${missing} is missing from ${folders.at(-1)}; delete that folder and try again`);
  return Object.fromEntries([...SERVERS, 'kubectl'].map((name) => [name, findIn(folders, name)])) as Programs;
}

/** Test files may all ask at once, so each installs into a folder of its own, and the first to finish has it kept. */
async function install(version: string, options: InstallOptions): Promise<string> {
  const cache = cachePath(options.env);
  const prefix = join(cache, `kubernetes-${version}`);
  const isInstalled = (): boolean => existsSync(join(prefix, COMPLETE));
  if (isInstalled()) return join(prefix, 'bin');

  const partial = join(cache, `.installing-${randomUUID()}`);
  try {
    await fetchPrograms(version, partial, prefix, options);
    await writeFile(join(partial, COMPLETE), '');
    if (existsSync(prefix) && !isInstalled()) await rm(prefix, { recursive: true, force: true });
    await rename(partial, prefix).catch((error: unknown) => isInstalled() || Promise.reject(error));
  } finally {
    await rm(partial, { recursive: true, force: true });
  }
  return join(prefix, 'bin');
}

/** Fills `folder`, which is going to be `prefix`. The programs are static, so they can be moved. */
async function fetchPrograms(
  version: string,
  folder: string,
  prefix: string,
  { env, log, signal }: InstallOptions,
): Promise<void> {
  const conda = ['micromamba', 'mamba', 'conda'].map((name) => findIn(pathFolders(env), name)).find(Boolean);
  // For Linux, conda-forge builds Kubernetes only on amd64.
  if (process.platform === 'linux' && !(conda && process.arch === 'x64')) {
    log(`Downloading Kubernetes ${version} into ${prefix}`);
    return downloadRelease(version, join(folder, 'bin'), env, signal);
  }
  if (process.platform === 'win32') throw sandboxError('Kubernetes has no servers for Windows', 'run trueup in WSL');
  if (!conda)
    throw sandboxError(
      "Kubernetes publishes its servers only for Linux, so a sandbox here needs conda-forge's",
      `run \`brew install micromamba\`, or ${USE_OWN_PROGRAMS}`,
    );
  log(`Installing Kubernetes ${version} from conda-forge into ${prefix}`);
  const packages = [`kubernetes-server=${version}`, `kubernetes-client=${version}`, 'etcd'];
  const create = ['create', '--yes', '--quiet', '--prefix', folder, '--override-channels', '--channel', 'conda-forge'];
  const { succeeded, stderr } = await runProgram(conda, [...create, ...packages], { env, signal });
  const hint = `choose a release that \`${basename(conda)} search -c conda-forge kubernetes-server\` lists, or ${USE_OWN_PROGRAMS}`;
  if (!succeeded) throw sandboxError(`${basename(conda)} could not install Kubernetes ${version}:\n${stderr}`, hint);
}
