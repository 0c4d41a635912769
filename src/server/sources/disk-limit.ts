// Keeps all sources together within one limit on the disk.

import { inBackground } from '../../base/async.ts';
import { systemClock } from '../../base/clock.ts';
import { messageOf } from '../../base/errors.ts';
import { runProgram, type Environment } from '../../base/programs.ts';
import type { Log } from '../../runtime/index.ts';

export interface DiskUser {
  /** The namespaces of the source's subscribers. */
  readonly namespaces: ReadonlySet<string>;
  readonly bytes: number;
}

interface DiskMonitorOptions {
  /** The least time between two measurements, in milliseconds. */
  readonly interval: number;
  readonly env: Environment;
  readonly log: Log;
  readonly signal: AbortSignal;
  /** Gets the bytes of each folder in the root, by its path. */
  readonly onSizes: (sizes: ReadonlyMap<string, number>) => void;
}

/**
 * The sources to evict so that the rest fit. Unused sources go first, and then the largest source of the namespace that
 * takes the most space. A shared source is charged to whichever of its namespaces takes the least, so that a tenant
 * cannot have another tenant's source evicted by naming it too.
 */
export function toEvict<User extends DiskUser>(users: readonly User[], limit: number): User[] {
  const [left, usage] = [new Set(users), new Map<string, number>()];
  let total = 0;
  const count = ({ namespaces }: User, bytes: number): void => {
    total += bytes;
    for (const namespace of namespaces) usage.set(namespace, (usage.get(namespace) ?? 0) + bytes);
  };
  const weightOf = ({ namespaces }: User): number => Math.min(...[...namespaces].map((one) => usage.get(one) ?? 0));
  const heavier = (a: User, b: User): User => ((weightOf(a) - weightOf(b) || a.bytes - b.bytes) >= 0 ? a : b);
  for (const user of users) count(user, user.bytes);
  for (let user; total > limit; count(user, -user.bytes)) left.delete((user = [...left].reduce(heavier)));
  return users.filter((user) => !left.has(user));
}

/** Measures only after something was written, and with `du`, so that a large tree costs the server's thread nothing. */
export class DiskMonitor {
  readonly #root: string;
  readonly #options: DiskMonitorOptions;
  #isDue = false;
  #isRunning = false;

  constructor(root: string, options: DiskMonitorOptions) {
    this.#root = root;
    this.#options = options;
  }

  onWrite(): void {
    this.#isDue = true;
    if (!this.#isRunning) void inBackground(this.#run());
  }

  async #run(): Promise<void> {
    const { interval, log, signal } = this.#options;
    this.#isRunning = true;
    while (this.#isDue) {
      await systemClock.sleep(interval, signal);
      this.#isDue = false;
      await this.#measure().catch(
        (error: unknown) =>
          signal.aborted || log.write('warn', 'cannot measure the sources', { error: messageOf(error) }),
      );
    }
    this.#isRunning = false;
  }

  /** A file that goes meanwhile makes `du` fail, but it still prints every sum. */
  async #measure(): Promise<void> {
    const { env, signal, onSizes } = this.#options;
    const { stdout, stderr } = await runProgram('du', ['-k', '-d', '1', this.#root], {
      env: { PATH: env.PATH },
      signal,
    });
    const rows = [...String(stdout).matchAll(/^(\d+)\t(.+)$/gm)];
    if (rows.length === 0) throw new Error(stderr);
    onSizes(new Map(rows.map(([, kibibytes, folder = '']) => [folder, Number(kibibytes) * 1024])));
  }
}
