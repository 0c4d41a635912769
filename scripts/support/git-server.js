import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';

/** Serves the repositories below `root` on loopback, unless `intercept` returns something. With `tls`, it speaks HTTPS. */
export async function serveRepositories(root, tls) {
  const serve = async (request, response) => {
    const { url, method, headers } = request;
    site.requests.push({ url, authorization: headers.authorization });
    if (site.intercept?.(request, response)) return;
    const [PATH_INFO, QUERY_STRING = ''] = url.split('?');
    const env = {
      PATH: process.env.PATH,
      PATH_INFO,
      QUERY_STRING,
      REQUEST_METHOD: method,
      GIT_PROJECT_ROOT: root,
      GIT_HTTP_EXPORT_ALL: '1',
      GIT_PROTOCOL: headers['git-protocol'],
      CONTENT_TYPE: headers['content-type'],
      HTTP_CONTENT_ENCODING: headers['content-encoding'],
    };
    const backend = spawn('git', ['http-backend'], { env, stdio: ['pipe', 'pipe', 'ignore'] });
    request.pipe(backend.stdin.on('error', () => {}));
    const output = Buffer.concat(await backend.stdout.toArray());
    const end = output.indexOf('\r\n\r\n');
    const lines = output.toString('latin1', 0, end).split('\r\n').filter(Boolean);
    const fields = Object.fromEntries(lines.map((line) => line.split(': ')));
    response.writeHead(parseInt(fields.Status ?? 200), fields).end(output.subarray(end + 4));
  };
  const server = tls ? createTlsServer(tls, serve) : createServer(serve);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const site = {
    url: `${tls ? 'https' : 'http'}://127.0.0.1:${server.address().port}`,
    requests: [],
    close: () => void server.close(),
  };
  return site;
}
