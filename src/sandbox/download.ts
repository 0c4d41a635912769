// The Kubernetes and etcd projects' own releases, checked against the checksums published beside them.

import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { chmod, mkdir, rename, rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { messageOf, TrueupError } from '../base/errors.ts';
import { runProgram, type Environment } from '../base/programs.ts';

const KUBERNETES_RELEASES = 'https://dl.k8s.io/release';
const ETCD_RELEASES = 'https://github.com/etcd-io/etcd/releases/download';
const ETCD_VERSION = 'v3.5.21';
const WAY_OUT =
  'install micromamba, or set KUBEBUILDER_ASSETS to a folder with etcd, kube-apiserver and kube-controller-manager';

export async function downloadRelease(
  version: string,
  bin: string,
  env: Environment,
  signal?: AbortSignal,
): Promise<void> {
  if (process.platform !== 'linux')
    throw new TrueupError({
      code: 'SandboxFailed',
      message: 'Kubernetes publishes its servers for Linux only',
      hint: WAY_OUT,
    });
  const architecture = { x64: 'amd64', ppc64: 'ppc64le' }[process.arch as string] ?? process.arch;
  const kubernetes = env.TRUEUP_KUBERNETES_MIRROR || KUBERNETES_RELEASES;
  const text = async (url: string): Promise<string> => (await (await get(url, signal)).text()).trim();
  const release = version.split('.').length === 3 ? `v${version}` : await text(`${kubernetes}/stable-${version}.txt`);
  await mkdir(bin, { recursive: true });

  for (const name of ['kube-apiserver', 'kube-controller-manager', 'kubectl']) {
    const url = `${kubernetes}/${release}/bin/linux/${architecture}/${name}`;
    await download(url, join(bin, name), (await text(`${url}.sha256`)).split(/\s/)[0], signal);
    await chmod(join(bin, name), 0o755);
  }

  const etcd = `${env.TRUEUP_ETCD_MIRROR || ETCD_RELEASES}/${ETCD_VERSION}`;
  const folder = `etcd-${ETCD_VERSION}-linux-${architecture}`;
  const archive = join(bin, `${folder}.tar.gz`);
  const sums = (await text(`${etcd}/SHA256SUMS`)).split('\n').map((line) => line.trim().split(/\s+\*?/));
  await download(
    `${etcd}/${basename(archive)}`,
    archive,
    sums.find(([, name]) => name === basename(archive))?.[0],
    signal,
  );
  const { succeeded, stderr } = await runProgram(
    'tar',
    ['-xzf', archive, '-C', bin, '--strip-components=1', `${folder}/etcd`],
    { env, signal },
  );
  await rm(archive);
  if (!succeeded) throw new TrueupError({ code: 'SandboxFailed', message: `etcd could not be unpacked: ${stderr}` });
}

async function get(url: string, signal: AbortSignal | undefined): Promise<Response> {
  const response = await fetch(url, { signal }).catch(
    (error: Error) => ({ ok: false, statusText: messageOf(error.cause ?? error) }) as Response,
  );
  if (!response.ok)
    throw new TrueupError({
      code: 'SandboxFailed',
      message: `${url} cannot be downloaded: ${response.statusText}`,
      hint: WAY_OUT,
    });
  return response;
}

/** The file gets its name only once it is known to be right. */
async function download(
  url: string,
  path: string,
  checksum: string | undefined,
  signal: AbortSignal | undefined,
): Promise<void> {
  const hash = createHash('sha256');
  const partial = `${path}.partial`;
  const { body } = await get(url, signal);
  async function* hashed(): AsyncGenerator<Uint8Array> {
    for await (const chunk of (body ?? []) as AsyncIterable<Uint8Array>) {
      hash.update(chunk);
      yield chunk;
    }
  }
  try {
    await pipeline(hashed, createWriteStream(partial)).catch((error: unknown) => {
      throw new TrueupError({
        code: 'SandboxFailed',
        message: `${url} cannot be downloaded: ${messageOf(error)}`,
        hint: 'try again',
      });
    });
    if (hash.digest('hex') !== checksum)
      throw new TrueupError({
        code: 'SandboxFailed',
        message: `${url} does not match its published checksum`,
        hint: 'nothing was installed; try again',
      });
    await rename(partial, path);
  } finally {
    await rm(partial, { force: true });
  }
}
