// The web view on one's own machine, with the kubeconfig's identity.

import { createServer } from 'node:http';
import { untilAborted } from '../base/async.ts';
import { listenOn } from '../runtime/index.ts';
import { tokenLogin } from './auth/token-login.ts';
import type { UiOptions } from './options.ts';
import { Site } from './site.ts';
import { describeProject } from './view/locate.ts';

const HOST = '127.0.0.1';

/** Runs until the signal is aborted. `onAddress` is given an address that signs one browser in, and a new one after each. */
export async function runLocalUi(options: UiOptions, wanted: number, onAddress: (url: string) => void): Promise<void> {
  if (options.project?.path !== undefined) await describeProject(options.project);
  const server = createServer();
  const { port } = await listenOn(server, { host: HOST, port: wanted }, options.signal);
  // A browser sends no fragment, so the token reaches no log and no other site.
  const login = tokenLogin(port, (token) => onAddress(`http://${HOST}:${port}/#token=${token}`));
  const site = new Site(options, login);
  server.on('request', site.handle);
  site.warmUp();
  await untilAborted(options.signal);
  await site.settled();
}
