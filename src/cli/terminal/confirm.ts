import { openSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { ReadStream } from 'node:tty';
import { onAbort } from '../../base/clock.ts';
import { plural } from '../../base/collections.ts';
import { isDestructive } from '../../engine/model/changes.ts';
import type { Plan } from '../../engine/plan/plan.ts';
import type { Io } from '../io.ts';
import type { Session } from '../session.ts';
import type { Line } from './stream.ts';
import { planLines, type DeletionVerb } from '../views/plan.ts';

/** Asks before a plan deletes or replaces anything. */
export async function confirm(
  session: Session,
  plan: Plan,
  deletionVerb: DeletionVerb,
  readsStdin: boolean,
): Promise<boolean> {
  const { delete: deleted, replace: replaced } = plan.counts;
  const what = [deleted && `delete ${plural(deleted, 'object')}`, replaced && `replace ${plural(replaced, 'object')}`];
  const doomed = session.io.stderr.isTTY ? plan.changes.filter(({ action }) => isDestructive(action)) : [];
  return ask(
    session,
    `This will ${what.filter(Boolean).join(' and ')}.`,
    await planLines(doomed, deletionVerb),
    readsStdin,
  );
}

/** With no terminal there is nobody to ask, and the answer is yes. */
export async function ask(
  session: Session,
  warning: string,
  about: readonly Line[],
  readsStdin: boolean,
): Promise<boolean> {
  const input = session.io.stderr.isTTY ? keyboard(session.io, readsStdin) : undefined;
  if (!input) return true;
  // The person asked must have seen what about.
  if (session.wantsJson || !session.io.stdout.isTTY) session.err.print(about);
  session.err.raw(session.err.format([['bold', `${warning} Go on?`], ' [y/N] ']));

  const lines = createInterface({ input, terminal: false });
  const forget = onAbort(session.signal, () => lines.close());
  const answer = await new Promise<string>((resolve) => lines.once('line', resolve).once('close', () => resolve('')));
  forget();
  lines.close();
  if (input !== session.io.stdin) input.destroy();
  return /^y(es)?$/i.test(answer.trim());
}

/** When manifests are piped in, the person is still there, at the controlling terminal. */
function keyboard(io: Io, readsStdin: boolean): Io['stdin'] | undefined {
  if (!readsStdin) return io.stdin.isTTY ? io.stdin : undefined;
  try {
    return new ReadStream(openSync('/dev/tty', 'r'));
  } catch {
    return undefined;
  }
}
