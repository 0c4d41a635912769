// The actions that write no member, and so have no plan.

import { randomBytes } from 'node:crypto';
import { whereInstalled, type ConnectedTarget } from '../../app/index.ts';
import { TrueupError } from '../../base/errors.ts';
import { pollUntil } from '../../base/retry.ts';
import { bookkeepingManager } from '../../engine/index.ts';
import { APPS } from '../../kube/resource.ts';
import { stringAt } from '../../objects/data/values.ts';
import { REFRESH_ANNOTATION } from '../../server/index.ts';
import { pause } from '../../sync/index.ts';
import type { LocatedApp } from '../view/locate.ts';
import type { Call } from './call.ts';
import type { AppAction, OrderDocument } from './types.ts';

const REFRESH_TIMEOUT = 5000;

export function logAction({ caller }: Call, { id }: LocatedApp, action: AppAction, fields: object = {}): void {
  caller.viewer.options.log.write('info', 'action', { user: caller.user, action, app: id, ...fields });
}

export function warnIfUnanswered(call: Call, { target }: ConnectedTarget, isAnswered: boolean): boolean {
  const message = 'no sync has answered; the request is stored, and a sync that starts later will follow it';
  if (!isAnswered) call.warn({ code: 'NoSyncRunning', cluster: target.name || undefined, message });
  return isAnswered;
}

export async function pauseApp(call: Call, { reason }: { reason?: string }): Promise<OrderDocument> {
  const { located, app } = await call.connect('direct');
  const { user, signal } = call.caller;
  const why = reason ? `${reason} (by ${user})` : `by ${user}`;
  const { results, problems } = await whereInstalled(app, async (one) =>
    warnIfUnanswered(call, one, await pause(one.cluster.client.with({ signal }), one.app, why)),
  );
  if (results.length === 0) throw new TrueupError(problems);
  logAction(call, located, 'pause', { reason });
  return call.document('Order', { app: app.spec.name, answered: results.every(Boolean) }, problems);
}

export async function refreshApp(call: Call): Promise<OrderDocument> {
  const located = await call.locate();
  const { appObject, home, spec } = located;
  if (!appObject) throw new TrueupError({ code: 'NotFound', message: `no App runs the app "${spec.name}"` });
  const [client, value] = [home.direct.client.with({ signal: call.caller.signal }), randomBytes(8).toString('hex')];
  await bookkeepingManager(client).patch(APPS, appObject, {
    metadata: { annotations: { [REFRESH_ANNOTATION]: value } },
  });
  logAction(call, located, 'refresh');
  const answered = await pollUntil(
    client,
    { interval: 100, deadline: client.clock.now() + REFRESH_TIMEOUT },
    async () => stringAt(await client.get(APPS, appObject.metadata), 'status.refresh') === value,
  );
  if (!answered) call.warn({ code: 'NoSyncRunning', message: 'no server has fetched the source yet' });
  return call.document('Order', { app: spec.name, answered: answered ?? false });
}
