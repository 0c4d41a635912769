// pause, resume and allow-prune.

import { plural } from '../../base/collections.ts';
import { describeRef, TrueupError } from '../../base/errors.ts';
import { appNamed, type App } from '../../engine/app.ts';
import type { Client } from '../../kube/client.ts';
import { allowPrune, heldPruneOf, pause, resume, type Answer } from '../../sync/orders.ts';
import { ask } from '../confirm.ts';
import type { SubjectFlags } from '../flags.ts';
import type { Session } from '../session.ts';
import { Subject } from '../subject.ts';
import type { Line } from '../terminal.ts';

export async function pauseCommand(session: Session, flags: SubjectFlags & { reason?: string }): Promise<0> {
  const { client, app } = await open(session, flags);
  return tell(
    session,
    await pause(client, app, flags.reason),
    'Paused: the sync reports drift, and writes nothing until `trueup resume`.',
  );
}

export async function resumeCommand(session: Session, flags: SubjectFlags): Promise<0> {
  const { client, app } = await open(session, flags);
  const answer = await resume(client, app);
  return tell(session, answer ?? 'obeyed', answer ? 'Resumed.' : 'It is not paused.');
}

export async function allowPruneCommand(session: Session, flags: SubjectFlags & { yes?: boolean }): Promise<0> {
  const { client, app } = await open(session, flags);
  const held = await heldPruneOf(client, app);
  const { count, objects } = held;
  const lines: Line[] = objects.map((object) => [['red', '- prune   '], describeRef(object)]);
  if (count > objects.length)
    lines.push([
      ['dim', `… and ${count - objects.length} more; \`trueup status\` shows all that are no longer declared`],
    ]);
  session.report({ count, objects });
  session.print(lines);
  if (!flags.yes && !(await ask(session, `This will delete ${plural(count, 'object')}.`, lines, false)))
    throw new TrueupError('cancelled, and nothing was written');
  return tell(session, await allowPrune(client, app, held), `Allowed: ${plural(count, 'object')} may be pruned.`);
}

async function open(session: Session, flags: SubjectFlags): Promise<{ client: Client; app: App }> {
  session.begin('Order', flags);
  const { cluster, app, namespace } = await (await Subject.of(session, flags, 'app')).open();
  return { client: cluster.client.with({ signal: session.signal }), app: appNamed(app, namespace) };
}

function tell(session: Session, answer: Answer, news: string): 0 {
  session.report({ answered: answer === 'obeyed' });
  session.print([[news]]);
  if (answer === 'unheard') session.warn({ message: 'no sync has answered; the order holds for any that runs later' });
  return 0;
}
