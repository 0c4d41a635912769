import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

/**
 * An HTTP server on loopback that records its requests. `answer` gives `{ status, headers, body }`, each optional, or a
 * promise of that. A body that is no string is sent as JSON.
 */
export async function startReceiver(context, answer = () => {}) {
  const requests = [];
  const server = createServer(async (incoming, response) => {
    const { method, url: path, headers } = incoming;
    const request = { method, path, headers, text: await text(incoming).catch(() => '') };
    request.json = request.text ? JSON.parse(request.text) : undefined;
    requests.push(request);
    const { status = 200, headers: own, body = 'ok' } = (await answer(request)) ?? {};
    response.writeHead(status, own).end(typeof body === 'string' ? body : JSON.stringify(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  context.onTestFinished(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, requests };
}
