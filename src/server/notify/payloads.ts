// What a webhook and Slack are sent. Pure. See docs/reference/forges.md.

import { hash } from 'node:crypto';
import { API_VERSION } from '../../base/formats.ts';
import { conditionOf } from '../../objects/conditions.ts';
import { stringAt } from '../../objects/data/values.ts';
import type { AppObject } from '../api/types.ts';
import { labelled, type AppState } from './app-state.ts';

const HEADLINES = {
  failure: 'has failed',
  recovery: 'has recovered',
  deployment: 'is deployed',
  approval: 'waits for approval',
};

export type NotificationEvent = keyof typeof HEADLINES;

/** Slack refuses a section of more than 3,000 characters, and escaping may turn one into five. */
const LONGEST_SLACK_TEXT = 590;

export function notificationOf(
  app: AppObject,
  { reason, description, commit }: AppState,
  event: NotificationEvent,
  { label, includeMessage }: { label?: string | undefined; includeMessage?: boolean | undefined },
) {
  const { namespace, name, uid } = app.metadata;
  const plan = event === 'approval' ? app.status?.pendingPlan : undefined;
  const since = stringAt(conditionOf(app, 'Ready'), 'lastTransitionTime');
  return {
    apiVersion: API_VERSION,
    kind: 'Notification',
    id: hash('sha256', [uid, event, commit, plan?.id, since].join(' '), 'hex').slice(0, 32),
    event,
    app: { label, namespace, name },
    commit,
    reason,
    description,
    message: includeMessage ? app.status?.message : undefined,
    plan,
  };
}

/** Everything is plain text, in which Slack finds no mention, link or emoji. */
export function slackMessageOf(notification: ReturnType<typeof notificationOf>): object {
  const { event, app, commit, description, message, plan } = notification;
  const version = commit && ` at ${/^[0-9a-f]{40,}$/.test(commit) ? commit.slice(0, 8) : commit}`;
  const headline = `App ${labelled(app.label, app.namespace, app.name)} ${HEADLINES[event]}${version ?? ''}`;
  const texts = [headline, event === 'failure' && description, plan && `Plan ${plan.id}: ${plan.summary}`, message];
  const sections = texts.flatMap((text) => (text ? { type: 'plain_text', text: forSlack(text), emoji: false } : []));
  return {
    text: forSlack(headline),
    mrkdwn: false,
    unfurl_links: false,
    unfurl_media: false,
    blocks: sections.map((text) => ({ type: 'section', text })),
  };
}

function forSlack(text: string): string {
  const shown = text.length > LONGEST_SLACK_TEXT ? `${text.slice(0, LONGEST_SLACK_TEXT)}…` : text;
  return shown.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
}
