import { openSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { ReadStream } from 'node:tty';
import { onAbort } from '../base/clock.ts';
import { plural } from '../base/collections.ts';
import type { Plan } from '../engine/plan.ts';
import type { Session } from './session.ts';
import { planLines, type Wording } from './views/plan.ts';

/** Asks before a plan deletes or replaces anything. With no terminal there is nobody to ask, and the answer is yes. */
export async function confirm(session: Session, plan: Plan, wording: Wording, readsStdin: boolean): Promise<boolean> {
  const input = process.stderr.isTTY ? keyboard(readsStdin) : undefined;
  if (!input) return true;
  const { delete: deleted, replace: replaced } = plan.counts;
  // The person asked must have seen what about.
  if (session.wantsJson || !process.stdout.isTTY) {
    session.err.print(
      await planLines(
        plan.changes.filter(({ action }) => action === 'delete' || action === 'replace'),
        wording,
      ),
    );
  }
  const what = [deleted && `delete ${plural(deleted, 'object')}`, replaced && `replace ${plural(replaced, 'object')}`]
    .filter(Boolean)
    .join(' and ');
  session.err.raw(session.err.format([['bold', `This will ${what}. Go on?`], ' [y/N] ']));

  const lines = createInterface({ input, terminal: false });
  const forget = onAbort(session.signal, () => lines.close());
  const answer = await new Promise<string>((resolve) => lines.once('line', resolve).once('close', () => resolve('')));
  forget();
  lines.close();
  if (input !== process.stdin) input.destroy();
  return /^y(es)?$/i.test(answer.trim());
}

/** When manifests are piped in, the person is still there, at the controlling terminal. */
function keyboard(readsStdin: boolean): ReadStream | undefined {
  if (!readsStdin) return process.stdin.isTTY ? process.stdin : undefined;
  try {
    return new ReadStream(openSync('/dev/tty', 'r'));
  } catch {
    return undefined;
  }
}
