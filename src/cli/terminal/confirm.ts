import { openSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { ReadStream } from 'node:tty';
import { onAbort } from '../../base/clock.ts';
import type { Io } from '../io.ts';
import type { Session } from '../session.ts';
import type { Line } from './stream.ts';

/** With no terminal there is nobody to ask, and the answer is yes. */
export async function ask(
  session: Session,
  warning: string,
  about: readonly Line[],
  readsStdin: boolean,
): Promise<boolean> {
  const input = session.io.stderr.isTTY ? keyboard(session.io, readsStdin) : undefined;
  if (!input) return true;
  // If the plan has not gone to the terminal, the person has yet to see what the question is about.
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
