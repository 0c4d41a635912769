import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inject } from 'vitest';
import { connect } from '../../src/index.ts';
import { run, scratchFolder } from './process.js';
import { startRelay } from './relay.js';

/** Listens on loopback until the test ends. Returns the port. */
export async function listening(context, server, host = '127.0.0.1') {
  await once(server.listen(0, host), 'listening');
  context.onTestFinished(() => void server.close());
  return server.address().port;
}

/** For tests that give kubectl and trueup the same kubeconfig. They write nothing, and so need no namespace. */
export function bothClients(context) {
  const sandbox = inject('sandbox');
  const { folder, write } = scratchFolder(context);
  const kubeconfig = join(folder, 'kubeconfig');
  const { token } = JSON.parse(readFileSync(sandbox.kubeconfig, 'utf8')).users[0].user;
  // The machine's own roots play no part.
  const env = {
    ...sandbox.env,
    KUBECONFIG: kubeconfig,
    SSL_CERT_FILE: join(folder, 'none'),
    SSL_CERT_DIR: join(folder, 'none'),
  };

  const open = async () => {
    const cluster = await connect({ kubeconfig, env });
    context.onTestFinished(() => cluster.close());
    return cluster;
  };
  return {
    folder,
    write,
    kubeconfig,
    token,
    env,
    open,
    /** Another way in to the real API server. */
    front: async (options) => {
      const relay = await startRelay(sandbox, options);
      context.onTestFinished(() => relay.close());
      return Object.assign(relay, { url: `https://127.0.0.1:${relay.port}` });
    },
    configure: (cluster, user = { token }) =>
      write({
        kubeconfig: {
          'current-context': 'a',
          contexts: [{ name: 'a', context: { cluster: 'a', user: 'a' } }],
          clusters: [{ name: 'a', cluster }],
          users: [{ name: 'a', user }],
        },
      }),
    /** `connected`, or the error. */
    kubectl: async () => {
      const { code, stderr } = await run(inject('tools').kubectl, ['--kubeconfig', kubeconfig, 'get', '--raw', PATH], {
        env,
      });
      return code === 0 ? 'connected' : stderr;
    },
    trueup: () => open().then(outcomeOf, ({ message }) => message),
  };
}

/** An anonymous user may not read it. */
const PATH = '/api/v1/namespaces/default';

/** `connected`, or the error. */
export function outcomeOf({ client }) {
  return client.rest.send({ method: 'GET', path: PATH }).then(
    ({ body }) => (body.kind === 'Namespace' ? 'connected' : body),
    ({ message }) => message,
  );
}
