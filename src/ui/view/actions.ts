// Which actions make sense for an app now, and whether the user may take them. The API server has the last word anyway.

import type { ConnectedApp, ConnectedTarget } from '../../app/index.ts';
import { openApplySetParent, readSyncRecord, syncRecordName } from '../../engine/index.ts';
import type { Access } from '../../kube/access-review.ts';
import { APPS, LEASES, SECRETS } from '../../kube/resource.ts';
import type { AppAction } from '../api/types.ts';
import type { LocatedApp } from './locate.ts';

const ACTIONS: readonly AppAction[] = ['apply', 'approve', 'allow-prune', 'resume', 'pause', 'rollback', 'refresh'];

/** `app` is undefined if its clusters are closed to the user. */
export async function actionsFor(located: LocatedApp, app: ConnectedApp | undefined): Promise<AppAction[]> {
  const targets = app?.connected ?? [];
  // A cluster whose records cannot be read offers nothing, and the app's status says why.
  const due = await Promise.all(targets.map((one) => dueIn(located, one).catch((): AppAction[] => [])));
  const offered = ACTIONS.map(async (action) => {
    const concerned = targets.filter((_, index) => due[index]?.includes(action));
    const { appObject } = located;
    const isDue = action === 'refresh' ? appObject && !appObject.spec.suspend : concerned.length > 0;
    return isDue && (await mayTake(located, concerned, action)) ? [action] : [];
  });
  return (await Promise.all(offered)).flat();
}

export async function mayTake(
  { appObject, home, viewOf }: LocatedApp,
  targets: readonly ConnectedTarget[],
  action: AppAction,
): Promise<boolean> {
  if (action === 'refresh') {
    const { namespace, name } = appObject?.metadata ?? {};
    return home.rights.allows({ verb: 'patch', resource: APPS, namespace, name });
  }
  const answers = targets.map(async ({ target, app }) => {
    const { rights } = await viewOf(target.context);
    const { namespace, parent: name } = app;
    // The rights on the members are left to the plan's dry runs.
    const needs: Access[] =
      action === 'apply' || action === 'rollback'
        ? [
            { verb: 'update', resource: SECRETS, namespace, name },
            { verb: 'create', resource: LEASES, namespace },
          ]
        : [{ verb: 'patch', resource: SECRETS, ...syncRecordName(app) }];
    return (await Promise.all(needs.map((access) => rights.allows(access)))).every(Boolean);
  });
  return (await Promise.all(answers)).every(Boolean);
}

async function dueIn({ isProject }: LocatedApp, { cluster: { client }, app }: ConnectedTarget): Promise<AppAction[]> {
  const [record, secret] = await Promise.all([
    readSyncRecord(client, app),
    client.get(SECRETS, { namespace: app.namespace, name: app.parent }),
  ]);
  const history = secret ? (await openApplySetParent(client, app, secret)).history : [];
  const status = record?.status?.state === 'stopped' ? undefined : record?.status;
  const isDue = {
    apply: isProject,
    approve: status?.waiting?.reason === 'AwaitingApproval',
    'allow-prune': status?.heldPrune,
    resume: record?.paused !== undefined,
    pause: status && record?.paused === undefined,
    rollback: history.length > 1,
    refresh: false,
  };
  return ACTIONS.filter((action) => isDue[action]);
}
