// The folder in which one server keeps its sources. A Pod's volume outlasts a container that is killed, so each server
// removes those of the dead. It tells them by a socket that nobody listens on, since containers reuse process IDs.

import { once } from 'node:events';
import { mkdtemp, readdir, realpath, rm } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { codeOf } from '../../base/errors.ts';

export interface RootFolder {
  /** A real path. */
  readonly path: string;
  remove(): Promise<void>;
}

const PREFIX = 'trueup-sources-';
/** The system would cut a socket's longer path short. A folder with no socket is never taken for abandoned. */
const LONGEST_SOCKET_PATH = 100;
const GONE = { recursive: true, force: true, maxRetries: 5 };

const socketIn = (folder: string): string => join(folder, 'alive');
const fitsSocket = (folder: string): boolean => Buffer.byteLength(socketIn(folder)) <= LONGEST_SOCKET_PATH;

export async function createRootFolder(parent: string): Promise<RootFolder> {
  const path = await realpath(await mkdtemp(join(parent, PREFIX)));
  const server = createServer((socket) => socket.destroy()).unref();
  if (fitsSocket(path)) await once(server.listen(socketIn(path)), 'listening').catch(() => {});
  const sweeping = removeAbandoned(parent).catch(() => {});
  return {
    path,
    async remove() {
      await Promise.all([sweeping, rm(path, GONE)]).finally(() => server.close());
    },
  };
}

async function removeAbandoned(parent: string): Promise<void> {
  const folders = (await readdir(parent)).filter((name) => name.startsWith(PREFIX)).map((name) => join(parent, name));
  for (const folder of folders.filter(fitsSocket)) if (await isAbandoned(folder)) await rm(folder, GONE);
}

function isAbandoned(folder: string): Promise<boolean> {
  const socket = connect(socketIn(folder));
  return once(socket, 'connect')
    .then(
      () => false,
      (error: unknown) => codeOf(error) === 'ECONNREFUSED',
    )
    .finally(() => socket.destroy());
}
