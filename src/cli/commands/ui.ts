// ui: the web view on loopback.

import { spawn } from 'node:child_process';
import { policyOf, type PolicyOptions } from '../../engine/index.ts';
import { contextNames } from '../../kube/auth/kubeconfig.ts';
import { checkName } from '../../objects/identity.ts';
import { Log } from '../../runtime/index.ts';
import { loadLocalUi } from '../../ui/index.ts';
import { appEnvOf } from '../app.ts';
import type { ClusterFlags } from '../definitions/flags.ts';
import { withFlagsThroughout } from '../hints/index.ts';
import type { Session } from '../session.ts';
import { LogView } from '../views/log.ts';

interface UiFlags extends ClusterFlags, PolicyOptions {
  open: boolean;
  readOnly?: boolean;
  port?: number;
  project?: string;
}

const OPENERS: Partial<Record<NodeJS.Platform, string[]>> = {
  darwin: ['open'],
  win32: ['rundll32', 'url.dll,FileProtocolHandler'],
};

export async function uiCommand(session: Session, flags: UiFlags): Promise<0> {
  const { io, signal } = session;
  const { namespace, kubeconfig, readOnly = false, port = 0 } = flags;
  if (namespace !== undefined) checkName(namespace, 'a namespace');
  const [home, { runLocalUi }] = await Promise.all([session.open(flags), loadLocalUi()]);
  const view = new LogView(session.err, false, 'info');
  const options = {
    home,
    contexts: { names: contextNames({ kubeconfig, env: io.env }), connect: appEnvOf(session, flags).connect },
    namespace,
    project: { path: flags.project, policy: policyOf(flags), variables: io.env },
    readOnly,
    allowedHosts: { source: undefined, cluster: undefined, notification: undefined },
    reword: withFlagsThroughout,
    log: new Log((entry) => view.write(entry)),
    signal,
  };
  let isFirst = true;
  await runLocalUi(options, port, (address) => {
    if (isFirst)
      session.err.line(
        ['bold', home.context],
        ['dim', ` (${home.server})`],
        ': this address signs one browser in. Ctrl-C stops.',
      );
    else session.err.line(['dim', 'A browser has signed in. For another:']);
    session.out.raw(`${address}\n`);
    if (isFirst && flags.open) openBrowser(session, address);
    isFirst = false;
  });
  await view.flushed();
  return 0;
}

function openBrowser(session: Session, address: string): void {
  const { env } = session.io;
  const [program = 'xdg-open', ...args] = env.BROWSER ? [env.BROWSER] : (OPENERS[process.platform] ?? []);
  spawn(program, [...args, address], { env, stdio: 'ignore', detached: true })
    .on('error', () => session.err.line(['dim', `${program} cannot be started, so open the address yourself`]))
    .unref();
}
