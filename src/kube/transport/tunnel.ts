// Asks a proxy, on a socket that is connected to it, for a tunnel to a server.

import { once } from 'node:events';
import type { Socket } from 'node:net';
import { TrueupError } from '../../base/errors.ts';
import { basicLogin, hostOf, loginOf, portOf } from './proxy.ts';

export function openTunnel(socket: Socket, proxy: URL, server: URL, signal: AbortSignal): Promise<void> {
  const read = async (length: number): Promise<Buffer> => {
    for (;;) {
      const bytes = socket.read(length) as Buffer | null;
      if (bytes?.length === length) return bytes;
      if (bytes || socket.readableEnded || socket.destroyed)
        throw new Error(`the proxy ${proxy.host} closed the connection`);
      await once(socket, 'readable', { signal });
    }
  };
  return (proxy.protocol.startsWith('socks') ? socks5 : httpConnect)(socket, proxy, server, read);
}

type Read = (length: number) => Promise<Buffer>;

async function httpConnect(socket: Socket, proxy: URL, server: URL, read: Read): Promise<void> {
  const authority = `${server.hostname}:${portOf(server)}`;
  const basic = basicLogin(proxy);
  const login = basic ? `Proxy-Authorization: ${basic}\r\n` : '';
  socket.write(`CONNECT ${authority} HTTP/1.1\r\nHost: ${authority}\r\n${login}\r\n`);
  let head = '';
  while (!head.endsWith('\r\n\r\n') && head.length < 16_384) head += (await read(1)).toString('latin1');
  const status = Number(/^HTTP\/1\.[01] (\d{3})/.exec(head)?.[1]);
  if (status >= 200 && status < 300) return;
  const message = `the proxy ${proxy.host} answered ${head.split('\r\n', 1)[0]}`;
  throw status >= 500 ? new Error(message) : new TrueupError({ code: 'Unreachable', message });
}

/** RFC 1928, with the passwords of RFC 1929. The proxy resolves the name. */
async function socks5(socket: Socket, proxy: URL, server: URL, read: Read): Promise<void> {
  const counted = (bytes: Buffer): number[] => [bytes.length, ...bytes];
  const [NO_LOGIN, PASSWORD] = [0, 2];
  socket.write(Buffer.from([5, ...counted(Buffer.from(proxy.username ? [NO_LOGIN, PASSWORD] : [NO_LOGIN]))]));
  const [, method] = await read(2);
  if (method === PASSWORD) socket.write(Buffer.from([1, ...loginOf(proxy).flatMap(counted)]));
  const accepted = method === PASSWORD ? (await read(2))[1] === 0 : method === NO_LOGIN;
  if (!accepted) throw new TrueupError({ code: 'Unreachable', message: `the proxy ${proxy.host} refused the login` });

  const port = portOf(server);
  socket.write(Buffer.from([5, 1, 0, 3, ...counted(Buffer.from(hostOf(server))), port >> 8, port & 0xff]));
  const [, reply, , addressType, first = 0] = await read(5);
  if (reply !== 0) throw new Error(`the proxy ${proxy.host} could not connect (SOCKS error ${reply})`);
  const restOfAddress = addressType === 3 ? first : addressType === 4 ? 15 : 3;
  await read(restOfAddress + 2);
}
