import { existsSync } from 'node:fs';
import { TrueupError } from '../../base/errors.ts';
import { findIn, pathFolders } from '../../base/programs.ts';
import { Sandbox } from '../../sandbox/index.ts';
import type { Session } from '../session.ts';

export async function upCommand(
  session: Session,
  flags: { kubernetesVersion?: string; apiServerArg?: string[]; workloads: boolean },
  names: string[],
): Promise<0> {
  const started = await new Sandbox(session.io.env).up(names.length > 0 ? names : ['sandbox'], {
    version: flags.kubernetesVersion,
    apiServerArgs: flags.apiServerArg,
    isIdle: !flags.workloads,
    log: (line) => session.err.line(line),
    signal: session.signal,
  });
  for (const { name, server } of started) session.out.line(['bold', name], ` is up at ${server}`);
  if (flags.workloads)
    session.err.line('The control plane is real, but no container runs: a simulated node marks Pods as ready.');
  session.err.line('To use it: ', ['bold', 'eval "$(trueup sandbox env)"']);
  const kubectl = started[0]?.kubectl;
  if (kubectl && !findIn(pathFolders(session.io.env), 'kubectl')) session.err.line(`There is a kubectl at ${kubectl}`);
  return 0;
}

export async function envCommand(session: Session): Promise<0> {
  const { kubeconfig } = new Sandbox(session.io.env);
  if (!existsSync(kubeconfig))
    throw new TrueupError({
      code: 'NotFound',
      message: 'there is no sandbox',
      hint: 'start one with `trueup sandbox up`',
    });
  const quoted = /^[\w./-]+$/.test(kubeconfig) ? kubeconfig : `'${kubeconfig.replaceAll("'", "'\\''")}'`;
  session.out.raw(`export KUBECONFIG=${quoted}\n`);
  return 0;
}

export async function stopCommand(session: Session, _flags: object, names: string[]): Promise<0> {
  return tell(session, await new Sandbox(session.io.env).stop(names), 'is stopped');
}

export async function downCommand(session: Session, _flags: object, names: string[]): Promise<0> {
  return tell(session, await new Sandbox(session.io.env).down(names), 'is gone');
}

function tell(session: Session, names: readonly string[], news: string): 0 {
  session.out.print(names.length > 0 ? names.map((name) => [['bold', name], ` ${news}`]) : [['There is no sandbox.']]);
  return 0;
}
