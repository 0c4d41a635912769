import type { Option } from 'commander';
import { Session } from '../session.ts';

export interface Definition {
  /** In the help, over this command and those after it. */
  readonly heading?: string;
  readonly usage: string;
  /** The command is run to change something, so it succeeds even if its reader leaves before the end of the report. */
  readonly acts?: true;
  readonly description: string;
  readonly options: readonly Option[];
  readonly examples: readonly string[];
  readonly subcommands?: readonly Definition[];
  /** The handler returns the exit code: 1 for "found something". An error is thrown, and exits with 2. A command without one only holds others. */
  readonly handler?: () => Promise<(session: Session, flags: never, operands: string[]) => Promise<0 | 1>>;
}
