import { perClusterFields, testApp } from '../../app/index.ts';
import { plural } from '../../base/collections.ts';
import { failOn } from '../../base/errors.ts';
import { hookOutcomeLines } from '../../views/hooks.ts';
import { inspectApp } from '../app.ts';
import type { PlanFlags } from '../definitions/flags.ts';
import type { Session } from '../session.ts';
import { tally } from '../terminal/stream.ts';

export async function testCommand(session: Session, flags: PlanFlags): Promise<0> {
  session.begin('TestResult', flags);
  const app = await inspectApp(session, flags);
  const { clusters, problems } = await testApp(app, {
    timeout: session.timeLeft,
    onEvent: (event, cluster) => {
      if (event.type === 'warning') session.warn(event.warning);
      if (event.type === 'hook' && event.state === 'running') session.err.print(hookOutcomeLines(event, cluster));
      else if (event.type === 'hook') session.print(hookOutcomeLines(event, cluster));
    },
  });
  session.report(perClusterFields(app.spec, clusters));
  const tests = clusters.flatMap((one) => one.tests);
  const summary =
    tests.length > 0
      ? `${plural(tests.length, 'test hook')}: ${tally(tests, ({ state }) => state)}.`
      : 'The app has no tests.';
  if (tests.length > 0 || problems.length === 0) session.print([[['bold', summary]]]);
  failOn(problems);
  return 0;
}
