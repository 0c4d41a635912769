import type { Readable, Writable } from 'node:stream';
import type { Environment } from '../base/programs.ts';
import type { Timings } from '../base/timings.ts';

export type Output = Writable & { readonly isTTY?: boolean; readonly columns?: number; readonly rows?: number };

/** What a command gets from whoever runs it. Relative paths are taken from the process's working directory. */
export interface Io {
  readonly env: Environment;
  readonly stdin: Readable & { readonly isTTY?: boolean };
  readonly stdout: Output;
  readonly stderr: Output;
  /** Ends the command, with the signal's reason as its error. */
  readonly signal: AbortSignal;
  /** Rejects on an uncaught exception, such as from a timer that a user's module set. */
  readonly crashed: Promise<never>;
  /** Overrides of the default waits. */
  readonly timings?: Partial<Timings>;
}
