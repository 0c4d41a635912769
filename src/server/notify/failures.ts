import { describeProblem, type Problem } from '../../base/errors.ts';
import { EventRecorder } from '../../runtime/index.ts';
import { nameOf } from '../api/types.ts';
import type { ServerContext } from '../context.ts';
import { SERVER_NAME } from '../options.ts';

export type ReportFailure = (appKey: string, reason: string, problems: readonly Problem[]) => void;

/** A tenant cannot read the server's log, so a failure to tell somebody is also an Event on the App. */
export function failureReporter({ client, runtime: { log }, apps }: ServerContext): ReportFailure {
  const events = new EventRecorder(client, log, SERVER_NAME);
  return (appKey, reason, problems) => {
    log.write('warn', 'cannot deliver', { app: appKey, reason, problems });
    const app = apps.get(nameOf(appKey));
    const sentences = problems.map((problem) => [describeProblem(problem), problem.hint].filter(Boolean).join('; '));
    if (app) events.record(app, 'Warning', reason, sentences.join('\n'));
  };
}
