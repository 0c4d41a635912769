// An App's `notifications`: which event each receiver has yet to hear of.

import { createHmac } from 'node:crypto';
import { groupBy } from '../../base/collections.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { AppObject, AppObjectSpec } from '../api/types.ts';
import { stateOf, type AppState } from './app-state.ts';
import { checkStatus, httpUrlOf, type OutboundClient } from './http.ts';
import type { Notice, Receiver } from './notifier.ts';
import { notificationOf, slackMessageOf, type NotificationEvent } from './payloads.ts';
import { requiredTextIn, textIn } from './secrets.ts';

type ReceiverSpec = NonNullable<AppObjectSpec['notifications']>[number];

/** Entries with the same type and Secret are one receiver, which gets the events of them all. */
export function notificationReceivers(http: OutboundClient, app: AppObject): Receiver[] {
  const entries = groupBy(app.spec.notifications ?? [], ({ type, secretRef }) => `${type}/${secretRef.name}`);
  const state = stateOf(app);
  return [...entries].map(([id, specs]) => {
    const specFor = (event: NotificationEvent) => specs.find(({ events }) => events?.includes(event) ?? true);
    const receiver = { id, secretRef: (specs[0] as ReceiverSpec).secretRef, notice: undefined };
    const next = state && nextEvent(app, state, id, (event) => specFor(event) !== undefined);
    if (!next) return receiver;
    const spec = specFor(next.event);
    const send: Notice['send'] = spec && ((secret, signal) => deliver(spec, secret, signal));
    const deliver = async (to: ReceiverSpec, secret: KubeObject, signal: AbortSignal): Promise<void> => {
      const notification = notificationOf(app, state, next.event, to);
      const body = JSON.stringify(to.type === 'slack' ? slackMessageOf(notification) : notification);
      const { name } = to.secretRef;
      const request = {
        peer: `the receiver of the Secret ${name}`,
        method: 'POST',
        url: httpUrlOf(requiredTextIn(secret, 'url'), `the url in the Secret ${name}`),
        headers: to.type === 'webhook' ? signatureOf(body, textIn(secret, 'token')) : {},
        body,
      };
      checkStatus(request, await http.send(request, signal));
    };
    return { ...receiver, notice: { marks: next.marks, send } };
  });
}

/** A commit fails once, however often it is retried and however the cause changes, until the App has recovered. */
function nextEvent(
  { status }: AppObject,
  { phase, reason, commit = 'none' }: AppState,
  id: string,
  wants: (event: NotificationEvent) => boolean,
): { event: NotificationEvent; marks: Notice['marks'] } | undefined {
  const unlessTold = (event: NotificationEvent, subject: string | undefined) =>
    subject === undefined || status?.notified?.[`${id}/${event}`] === subject
      ? undefined
      : { event, marks: { [`${id}/${event}`]: subject } };
  if (phase === 'failure') return wants('failure') || wants('recovery') ? unlessTold('failure', commit) : undefined;
  if (phase === 'pending')
    return reason === 'AwaitingApproval' && wants('approval')
      ? unlessTold('approval', status?.pendingPlan?.id)
      : undefined;
  if (status?.notified?.[`${id}/failure`] !== undefined)
    return { event: 'recovery', marks: { [`${id}/failure`]: null } };
  return wants('deployment') ? unlessTold('deployment', commit) : undefined;
}

/** The header and the form are those of Flux's signed webhooks. */
function signatureOf(body: string, token: string | undefined): Record<string, string> {
  return token ? { 'x-signature': `sha256=${createHmac('sha256', token).update(body).digest('hex')}` } : {};
}
