import { listApps } from '../../engine/list.ts';
import { isStuck, status } from '../../engine/status.ts';
import type { ClusterFlags, AppFlags } from '../definitions/flags.ts';
import type { Session } from '../session.ts';
import { Subject } from '../subjects/subject.ts';
import { appTable, statusLines } from '../views/status.ts';

export async function statusCommand(session: Session, flags: AppFlags & { protectable?: string[] }): Promise<0 | 1> {
  session.begin('Status', flags);
  const subject = await Subject.of(session, flags, 'app');
  if (subject.isFleet) return (await import('./fleet/inspect.ts')).statusFleet(session, subject, flags);
  const { cluster, ...app } = await subject.open();
  const { warnings, ...result } = await status(cluster, {
    ...app,
    protectable: flags.protectable,
    signal: session.signal,
  });
  for (const warning of warnings) session.warn(warning);
  session.report(result);
  session.print(statusLines(result));
  return result.ready && !result.drifted && result.lastRun === 'succeeded' && !isStuck(result) ? 0 : 1;
}

export async function listCommand(session: Session, flags: ClusterFlags): Promise<0> {
  session.begin('AppList', flags);
  const cluster = await session.connect(flags);
  session.announce(cluster);
  const apps = await listApps(cluster, { namespace: flags.namespace, signal: session.signal });
  session.report({ apps });
  session.print(appTable(apps));
  return 0;
}
