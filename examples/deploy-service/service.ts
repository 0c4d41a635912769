// A deploy service for the fleet in storefront/. In a project that has trueup, typescript and @types/node:
//
//   trueup sandbox up eu-1 eu-2 us-1
//   npx tsc --strict --module nodenext --target es2023 --types node service.ts
//   TOKEN=secret PORT=8080 node service.js
//
//   POST /deploys?tag=1.5      plans a deploy, and stores it
//   GET  /deploys/ID           shows it
//   POST /deploys/ID/approve   applies it, canary first, and rolls it back if it fails
//   POST /rollback             returns to the release before
//   GET  /status               shows each cluster

import { hash, timingSafeEqual } from 'node:crypto';
import { createServer, type IncomingMessage } from 'node:http';
import { openApp, TrueupError } from 'trueup';
import { Deploys } from './deploys.js';

const { TOKEN, PORT = '0', DEPLOYS = 'deploys' } = process.env;
if (!TOKEN) throw new Error('set TOKEN to the bearer token that callers must send');

const stopping = new AbortController();
// Without the variable, the kubeconfig is found as kubectl finds it.
const app = await openApp({ project: 'storefront', environment: 'prod', kubeconfigText: process.env.KUBECONFIG_TEXT });
const deploys = new Deploys(app, DEPLOYS, stopping.signal);

type Answer = [status: number, body: unknown];
const NOT_FOUND: Answer = [404, { error: 'not found' }];

async function answer({ method, url = '', headers }: IncomingMessage): Promise<Answer> {
  const digestOf = (text = ''): Buffer => hash('sha256', text, 'buffer');
  if (!timingSafeEqual(digestOf(headers.authorization), digestOf(`Bearer ${TOKEN}`)))
    return [401, { error: 'the token is wrong' }];

  const { pathname, searchParams } = new URL(url, 'http://localhost');
  const id = /^\/deploys\/([\da-f-]{36})/.exec(pathname)?.[1] ?? 'ID';
  switch (`${method} ${pathname.replace(id, 'ID')}`) {
    case 'POST /deploys': {
      const tag = searchParams.get('tag') ?? '';
      return /^\w[\w.-]*$/.test(tag) ? [201, await deploys.propose(tag)] : [400, { error: 'tag must be an image tag' }];
    }
    case 'GET /deploys/ID': {
      const deploy = await deploys.find(id);
      return deploy ? [200, deploy] : NOT_FOUND;
    }
    case 'POST /deploys/ID/approve': {
      const deploy = await deploys.approve(id);
      return deploy ? [deploy.state === 'applied' ? 200 : 409, deploy] : NOT_FOUND;
    }
    case 'POST /rollback':
      return [200, await deploys.rollBack()];
    case 'GET /status':
      return [200, await app.status({ signal: stopping.signal })];
    default:
      return NOT_FOUND;
  }
}

function failure(error: unknown): Answer {
  if (error instanceof TrueupError) return [409, { error: error.code, problems: error.problems }];
  if (stopping.signal.aborted) return [503, { error: 'the service is stopping' }];
  console.error(error);
  return [500, { error: 'internal error' }];
}

const server = createServer((request, response) => {
  void answer(request)
    .catch(failure)
    .then(([status, body]) => {
      response.writeHead(status, { 'content-type': 'application/json', connection: 'close' }).end(JSON.stringify(body));
    });
});
server.listen(Number(PORT), '127.0.0.1', () => console.log(JSON.stringify(server.address())));

for (const name of ['SIGINT', 'SIGTERM'])
  process.once(name, () => {
    stopping.abort();
    server.close();
  });
