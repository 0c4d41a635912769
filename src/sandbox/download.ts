// The Kubernetes and etcd projects' own releases for Linux, checked against the checksums published beside them.

import { createHash } from 'node:crypto';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf } from '../base/errors.ts';
import { runProgram, type Environment } from '../base/programs.ts';
import { sandboxError, USE_OWN_PROGRAMS } from './errors.ts';

const KUBERNETES_RELEASES = 'https://dl.k8s.io/release';
const ETCD_RELEASES = 'https://github.com/etcd-io/etcd/releases/download';
const ETCD_VERSION = 'v3.5.21';
const WAY_OUT = process.arch === 'x64' ? `install micromamba, or ${USE_OWN_PROGRAMS}` : USE_OWN_PROGRAMS;

export async function downloadRelease(
  version: string,
  bin: string,
  env: Environment,
  signal?: AbortSignal,
): Promise<void> {
  const architecture = { x64: 'amd64', ppc64: 'ppc64le' }[process.arch as string] ?? process.arch;
  const kubernetes = env.TRUEUP_KUBERNETES_MIRROR || KUBERNETES_RELEASES;
  const text = async (url: string): Promise<string> => (await download(url, signal)).toString().trim();
  const verified = async (url: string, checksum: string | undefined): Promise<Buffer> => {
    const bytes = await download(url, signal);
    if (createHash('sha256').update(bytes).digest('hex') === checksum) return bytes;
    throw sandboxError(`${url} does not match its published checksum`, 'nothing was installed; try again');
  };
  const release = version.split('.').length === 3 ? `v${version}` : await text(`${kubernetes}/stable-${version}.txt`);
  await mkdir(bin, { recursive: true });

  for (const name of ['kube-apiserver', 'kube-controller-manager', 'kubectl']) {
    const url = `${kubernetes}/${release}/bin/linux/${architecture}/${name}`;
    const [checksum] = (await text(`${url}.sha256`)).split(/\s/);
    await writeFile(join(bin, name), await verified(url, checksum), { mode: 0o755 });
  }

  const etcd = `${env.TRUEUP_ETCD_MIRROR || ETCD_RELEASES}/${ETCD_VERSION}`;
  const folder = `etcd-${ETCD_VERSION}-linux-${architecture}`;
  const sums = (await text(`${etcd}/SHA256SUMS`)).split('\n').map((line) => line.trim().split(/\s+\*?/));
  const input = await verified(`${etcd}/${folder}.tar.gz`, sums.find(([, name]) => name === `${folder}.tar.gz`)?.[0]);
  const args = ['-xzf', '-', '-C', bin, '--strip-components=1', `${folder}/etcd`];
  const { succeeded, stderr } = await runProgram('tar', args, { env, signal, input });
  if (!succeeded) throw sandboxError(`etcd could not be unpacked: ${stderr}`);
}

async function download(url: string, signal: AbortSignal | undefined): Promise<Buffer> {
  const failure = (cause: unknown, hint: string) =>
    sandboxError(`${url} cannot be downloaded: ${messageOf(cause)}`, hint);
  const response = await fetch(url, { signal }).catch((error: Error) =>
    Promise.reject(failure(error.cause ?? error, WAY_OUT)),
  );
  if (!response.ok) throw failure(response.statusText, WAY_OUT);
  const body = await response.arrayBuffer().catch((error: unknown) => Promise.reject(failure(error, 'try again')));
  return Buffer.from(body);
}
