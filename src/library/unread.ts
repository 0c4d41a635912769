// A run that is neither awaited nor read does nothing, and a program that makes one must not seem to have succeeded.
// It cannot be started unasked, since a program may make it first and ask for approval afterwards. So it is reported
// once nobody can read it any more, as Node reports an unsettled top-level await: by a warning and the exit code.

import { TrueupError } from '../base/errors.ts';

const unread = new Set<TrueupError>();
const collected = new FinalizationRegistry(report);

/** Returns the function to call when the run is first read. */
export function reportIfUnread(run: object, name: string): () => void {
  // It is made now, for its stack.
  const mistake = new TrueupError({
    code: 'NotApplied',
    message: `${name}() was neither awaited nor read, so nothing was written`,
  });
  if (unread.size === 0) process.on('exit', reportAll);
  unread.add(mistake);
  collected.register(run, mistake);
  return () => void forget(mistake);
}

function forget(mistake: TrueupError): boolean {
  const wasUnread = unread.delete(mistake);
  if (unread.size === 0) process.off('exit', reportAll);
  return wasUnread;
}

function report(mistake: TrueupError): void {
  if (!forget(mistake)) return;
  // `emitWarning` waits for the next tick, and an exiting process has none.
  process.emit('warning', mistake);
  process.exitCode ||= 1;
}

function reportAll(): void {
  for (const mistake of unread) report(mistake);
}
