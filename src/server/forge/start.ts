import type { ServerContext } from '../context.ts';
import { failureReporter } from '../notify/failures.ts';
import { OutboundClient } from '../notify/http.ts';
import { Notifier } from '../notify/notifier.ts';
import { notificationReceivers } from '../notify/receivers.ts';
import { commitStatusReceivers } from './commit-status.ts';
import { PullRequestController } from './pull-requests.ts';
import { WebhookReceiver } from './webhooks.ts';

/** Webhooks, commit statuses, notifications and comments, until the context's signal is aborted. */
export function startForges(context: ServerContext): void {
  const http = new OutboundClient(context.options, context.client.clock);
  const reportFailure = failureReporter(context);
  new WebhookReceiver(context, reportFailure).start();
  new PullRequestController(context, http, reportFailure).start();
  new Notifier(
    context,
    (app) => [...commitStatusReceivers(http, app), ...notificationReceivers(http, app)],
    reportFailure,
  ).start();
}
