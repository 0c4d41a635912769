import type { FairLimiter } from '../../runtime/index.ts';
import type { AppObject } from '../api/types.ts';
import type { ServerContext } from '../context.ts';
import type { AppFinder } from './dependencies.ts';
import type { Verdict } from './verdict.ts';

export interface TaskContext extends ServerContext {
  readonly findApp: AppFinder;
  /** Paces renderings and their runs. */
  readonly turns: FairLimiter;
  /** The verdict on the App with this key may have changed. */
  readonly onChange: (key: string) => void;
  /** Its source has a new version that does not touch it. */
  readonly onUntouched: (key: string) => void;
}

/** What the server does for one generation of an App: it syncs it, or deletes its objects. */
export interface AppTask {
  /** Resolves once it has ended, and writes nothing more. It never rejects. */
  readonly stopped: Promise<void>;
  /** `willResume` is false if no replica is going to sync the App again. */
  stop(willResume: boolean): void;
  /** Undefined while the stored status should stand. */
  verdict(stored: AppObject): Verdict | undefined;
}
