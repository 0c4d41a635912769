import { appNamed, type App } from '../../engine/model/app.ts';
import type { Cluster } from '../../kube/cluster.ts';
import type { AppFlags } from '../definitions/flags.ts';
import type { Session } from '../session.ts';
import { Subject } from '../subjects/subject.ts';
import type { Line } from '../terminal/stream.ts';

/** `name` is the cluster's in a fleet. */
export type ClusterTask = (
  cluster: Cluster,
  app: App,
  name?: string,
) => Promise<{ lines: readonly Line[]; json: object }>;

/** In the one cluster, or in each of a fleet's. `isInTurn` is for a task that may ask a question. */
export async function inClusters(session: Session, flags: AppFlags, task: ClusterTask, isInTurn = false): Promise<0> {
  const subject = await Subject.of(session, flags, 'app');
  if (subject.isFleet)
    return (await import('../commands/fleet/inspect.ts')).inEachCluster(session, subject, flags, task, isInTurn);
  const { cluster, app, namespace } = await subject.open();
  const { lines, json } = await task(cluster, appNamed(app, namespace));
  session.report(json);
  session.print(lines);
  return 0;
}
