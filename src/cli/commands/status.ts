import { listApps } from '../../engine/list.ts';
import { status } from '../../engine/status.ts';
import type { AppFlags, ClusterFlags } from '../flags.ts';
import type { Session } from '../session.ts';
import { appTable, statusLines } from '../views/status.ts';
import { open } from './apply.ts';

export async function statusCommand(session: Session, flags: AppFlags): Promise<0 | 1> {
  session.begin('Status', flags);
  const { warnings, ...result } = await status(await open(session, flags), { ...flags, signal: session.signal });
  for (const warning of warnings) session.warn(warning);
  if (session.wantsJson) session.report(result);
  else session.out.print(statusLines(result));
  return result.ready && !result.drifted && result.lastRun === 'succeeded' ? 0 : 1;
}

export async function listCommand(session: Session, flags: ClusterFlags): Promise<0> {
  session.begin('AppList', flags);
  const cluster = await session.connect(flags);
  session.announce(cluster);
  const apps = await listApps(cluster, { namespace: flags.namespace, signal: session.signal });
  if (session.wantsJson) session.report({ apps });
  else session.out.print(appTable(apps));
  return 0;
}
