import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/** A TCP relay on loopback that holds every chunk for half of `roundTrip` milliseconds, in each direction. */
export async function slowRelay(port, roundTrip) {
  const forward = (from, to) => {
    from.on('data', (chunk) => setTimeout(() => to.write(chunk), roundTrip / 2));
    from.on('close', () => setTimeout(() => to.destroy(), roundTrip / 2));
    from.on('error', () => {});
  };
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: '127.0.0.1', port, noDelay: true });
    forward(client, upstream);
    forward(upstream, client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { port: server.address().port, close: () => server.close() };
}
