// A deploy is planned and stored, waits for approval, and is then applied exactly as it was reviewed, or not at all.

import { randomUUID } from 'node:crypto';
import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import {
  apply,
  formatPlan,
  RunError,
  savePlan,
  TrueupError,
  type AppHandle,
  type Problem,
  type RunResult,
} from 'trueup';

export interface Deploy {
  readonly id: string;
  readonly tag: string;
  /** `applying` is also what a crash leaves behind. The next deploy then finishes the work. */
  readonly state: 'planned' | 'applying' | 'applied' | 'stale' | 'failed';
  /** What the approver reads, in Markdown. */
  readonly review: string;
  /** It holds no Secret's value, and `trueup apply --plan` takes it too. */
  readonly saved: string;
  readonly problems?: readonly Problem[];
}

const TIMEOUT = Number(process.env.ROLLOUT_TIMEOUT_MS ?? 300_000);

export class Deploys {
  readonly #app: AppHandle;
  readonly #folder: string;
  /** Stops a rollout, which then records how far it has come and frees its Leases. */
  readonly #signal: AbortSignal;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(app: AppHandle, folder: string, signal: AbortSignal) {
    this.#app = app;
    this.#folder = folder;
    this.#signal = signal;
  }

  async propose(tag: string): Promise<Deploy> {
    const plan = await this.#app.plan({ params: { tag }, createNamespace: true, wait: true, signal: this.#signal });
    const review = await formatPlan(plan, { format: 'markdown' });
    return this.#store({ id: randomUUID(), tag, state: 'planned', review, saved: await savePlan(plan) });
  }

  async find(id: string): Promise<Deploy | undefined> {
    try {
      return JSON.parse(await readFile(join(this.#folder, `${id}.json`), 'utf8')) as Deploy;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
      throw error;
    }
  }

  /** Approving a deploy again only shows how it went. */
  approve(id: string): Promise<Deploy | undefined> {
    return this.#inTurn(async () => {
      const deploy = await this.find(id);
      if (deploy?.state !== 'planned') return deploy;
      const signal = this.#signal;
      await this.#store({ ...deploy, state: 'applying' });
      try {
        const plan = await this.#app.plan({ params: { tag: deploy.tag }, saved: deploy.saved, signal });
        for await (const event of apply(plan, { rollbackOnFailure: true, timeout: TIMEOUT, signal }))
          if (event.type === 'progress') console.log(`${deploy.tag} in ${event.cluster}: ${event.state}`);
        return await this.#store({ ...deploy, state: 'applied', problems: [] });
      } catch (error) {
        if (!(error instanceof TrueupError)) throw error;
        // Only a run that has started has written anything. After a cluster was down, say, it can be approved again.
        const state = error instanceof RunError ? 'failed' : error.code === 'StalePlan' ? 'stale' : 'planned';
        return this.#store({ ...deploy, state, problems: error.problems });
      }
    });
  }

  /** To the last good release before the current one. */
  rollBack(): Promise<RunResult> {
    const signal = this.#signal;
    return this.#inTurn(async () => {
      const plan = await this.#app.planRollback({ wait: true, signal });
      return await apply(plan, { timeout: TIMEOUT, signal });
    });
  }

  /** Each cluster's Lease keeps two runs apart there, but two rollouts could still overtake each other in a fleet. */
  #inTurn<Result>(task: () => Promise<Result>): Promise<Result> {
    const result = this.#queue.then(task);
    this.#queue = result.catch(() => {});
    return result;
  }

  async #store(deploy: Deploy): Promise<Deploy> {
    const file = join(this.#folder, `${deploy.id}.json`);
    await mkdir(this.#folder, { recursive: true });
    await writeFile(`${file}.new`, JSON.stringify(deploy));
    await rename(`${file}.new`, file);
    return deploy;
  }
}
