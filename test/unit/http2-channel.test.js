import { once } from 'node:events';
import { constants, createServer } from 'node:http2';
import { connect } from 'node:net';
import { expect, test } from 'vitest';
import { Http2Channel } from '../../src/kube/transport/http2-channel.ts';

/** A response that stays open. Its first chunk has just arrived, so the caller runs inside Node's HTTP/2 parser. */
async function midResponse(context, pingAfter = 60_000) {
  const server = createServer().on('sessionError', () => {});
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const socket = connect(server.address().port, '127.0.0.1');
  await once(socket, 'connect');
  const channel = new Http2Channel(new URL(`http://127.0.0.1:${server.address().port}`), socket, pingAfter);
  context.onTestFinished(() => void [channel.destroy(), server.close()]);
  const exchange = channel.send({ method: 'GET', path: '/', headers: {} });
  const [served] = await once(server, 'stream');
  served.on('error', () => {}).respond({ ':status': 200 });
  served.write('first');
  const { body } = await exchange.response;
  await once(body, 'data');
  return { channel, exchange, body, served, socket };
}

const closed = (stream) => new Promise((resolve) => stream.once('close', resolve));

test('a stream is cancelled outside the parser', async (context) => {
  const { exchange, body, served } = await midResponse(context);
  exchange.cancel(new Error('enough'));
  expect([body.closed, body.destroyed]).toEqual([false, false]);
  await closed(served);
  expect([served.rstCode, body.destroyed]).toEqual([constants.NGHTTP2_CANCEL, true]);
});

test.for(['retire', 'destroy'])('%s takes effect at once, and closes outside the parser', async (end, context) => {
  const { channel, body, served } = await midResponse(context);
  const { session } = body;
  channel[end]();
  expect([channel.state, session.closed, session.destroyed]).toEqual(['closed', false, false]);
  served.end();
  await closed(session);
});

test('after a GOAWAY, a server that has gone silent is still noticed', async (context) => {
  const { body, served } = await midResponse(context, 50);
  const failure = once(body, 'error');
  served.session.goaway();
  // The probes are lost on their way.
  body.session.settings = body.session.ping = () => {};
  expect(String(await failure)).toContain('went silent');
});
