import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:http2';
import { createInterface } from 'node:readline';

/** The least that a client can be: one HTTP/2 connection, and no retry. */
export function bareClient({ kubeconfig }, index = 0) {
  const { clusters, users } = JSON.parse(readFileSync(kubeconfig, 'utf8'));
  const { server, 'certificate-authority': file, 'certificate-authority-data': data } = clusters[index].cluster;
  const options = { ca: data ? Buffer.from(data, 'base64') : readFileSync(file), maxSessionMemory: 1000 };
  let session = connect(server, options);
  // The server closes a connection that has been idle for 90 seconds.
  const current = () => (session.closed || session.destroyed ? (session = connect(server, options)) : session);
  const open = (method, path, type) =>
    current().request({
      ':method': method,
      ':path': path,
      authorization: `Bearer ${users[index].user.token}`,
      'user-agent': 'bench',
      ...(type && { 'content-type': type }),
    });
  return {
    apply(path, object) {
      const query = 'fieldManager=bench&fieldValidation=Ignore&force=true';
      return this.send('PATCH', `${path}?${query}`, object, 'application/apply-patch+yaml');
    },
    async send(method, path, body, type = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json') {
      const stream = open(method, path, body && type);
      if (!stream.writableEnded) stream.end(body && JSON.stringify(body));
      const [{ ':status': status }] = await once(stream, 'response');
      const answer = JSON.parse(Buffer.concat(await stream.toArray()));
      if (status >= 300) throw new Error(`${method} ${path}: ${answer.message}`);
      return answer;
    },
    text: async (path) => Buffer.concat(await open('GET', path).toArray()).toString(),
    /** From now on. */
    async watch(path, onEvent) {
      const { metadata } = await this.send('GET', `${path}?limit=1`);
      const stream = open('GET', `${path}?watch=true&resourceVersion=${metadata.resourceVersion}`);
      createInterface({ input: stream.on('error', () => {}) })
        .on('error', () => {})
        .on('line', (line) => onEvent(JSON.parse(line)));
      return () => stream.close();
    },
    close: () => session.destroy(),
  };
}
