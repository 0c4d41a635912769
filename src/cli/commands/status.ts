// The commands that read an app's live objects: status and list.

import { appStatus, statusFields } from '../../app/index.ts';
import { listApps } from '../../engine/index.ts';
import { inspectApp } from '../app.ts';
import type { AppFlags, ClusterFlags } from '../definitions/flags.ts';
import type { Session } from '../session.ts';
import { fleetStatusLines } from '../views/fleet-status.ts';
import { appTable, statusLines } from '../views/status.ts';

export async function statusCommand(session: Session, flags: AppFlags & { protectable?: string[] }): Promise<0 | 1> {
  session.begin('Status', flags);
  const app = await inspectApp(session, flags);
  const { clusters, isHealthy } = await appStatus(app, flags);
  session.report(statusFields(app.spec, clusters));
  session.print(app.spec.fleet ? fleetStatusLines(clusters) : clusters.flatMap(statusLines));
  return isHealthy ? 0 : 1;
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
