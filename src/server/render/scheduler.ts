// Gives jobs to renderers. One renderer takes them all for as long as it keeps up. Others start when every renderer is
// slow, and end when they have been idle for a while.

import { onAbort, systemClock } from '../../base/clock.ts';
import { getOrSet } from '../../base/collections.ts';
import { messageOf, TrueupError } from '../../base/errors.ts';
import type { Log } from '../../runtime/index.ts';
import type { ServerOptions } from '../options.ts';
import type { JobResult } from './protocol.ts';
import { Renderer, type JobRun } from './renderer.ts';

const MOST_RENDERERS = 8;
/** The jobs that one namespace may have in renderers at once, and so the most renderers that it can keep busy. */
const NAMESPACE_SHARE = 3;
const MOST_JOBS_IN_ONE = 16;
const LONGEST_IDLE = 10_000;
/** An idle renderer is replaced if it has grown, since Node gives little back, or is old, since its cache only grows. */
const LARGEST_IDLE_BYTES = 128 << 20;
const OLDEST_IDLE = 3_600_000;

export class RenderScheduler {
  readonly #options: ServerOptions;
  readonly #log: Log;
  readonly #signal: AbortSignal;
  /** The oldest first. */
  readonly #renderers = new Set<Renderer>();
  /** By namespace, in the order of their turns. */
  readonly #waiting = new Map<string, Set<JobRun>>();
  /** By namespace. */
  readonly #placed = new Map<string, Map<JobRun, Renderer>>();
  #lastId = 0;

  constructor(options: ServerOptions, log: Log, signal: AbortSignal) {
    this.#options = options;
    this.#log = log;
    this.#signal = signal;
    const timer = setInterval(() => this.#shrink(), LONGEST_IDLE / 2).unref();
    onAbort(signal, (reason) => {
      clearInterval(timer);
      for (const renderer of this.#renderers) renderer.stop(reason);
    });
    this.#keepOneWarm();
  }

  get size(): number {
    return this.#renderers.size;
  }

  /** `signal` must abort when the scheduler's does. Rejects if the renderer has died, but not for a job's own failure. */
  async run(job: JobRun['job'], answer: JobRun['answer'], signal: AbortSignal): Promise<JobResult> {
    signal.throwIfAborted();
    const { namespace } = job;
    let run!: JobRun;
    const result = new Promise<JobResult>(
      (resolve, reject) => (run = { id: ++this.#lastId, job, answer, resolve, reject }),
    );
    const forget = onAbort(signal, run.reject);
    this.#enqueue(run);
    this.#dispatch();
    try {
      return await result;
    } finally {
      forget();
      this.#waiting.get(namespace)?.delete(run);
      this.#unplace(run)?.abandon(run);
      this.#dispatch();
    }
  }

  #enqueue(run: JobRun): void {
    getOrSet(this.#waiting, run.job.namespace, () => new Set()).add(run);
  }

  #unplace(run: JobRun): Renderer | undefined {
    const placed = this.#placed.get(run.job.namespace);
    const renderer = placed?.get(run);
    placed?.delete(run);
    if (placed?.size === 0) this.#placed.delete(run.job.namespace);
    return renderer;
  }

  /** A namespace that has had its turn goes to the back, where this loop comes to it again. */
  #dispatch(): void {
    if (this.#signal.aborted) return;
    for (const [namespace, queue] of this.#waiting) {
      const [run] = queue;
      if (!run) this.#waiting.delete(namespace);
      if (!run || (this.#placed.get(namespace)?.size ?? 0) >= NAMESPACE_SHARE) continue;
      const renderer = this.#rendererFor(run);
      // The next shared job would find no room either. This loop runs again when there is some.
      if (!renderer && !run.job.allowsCode) return;
      if (!renderer) continue;
      queue.delete(run);
      this.#waiting.delete(namespace);
      if (queue.size > 0) this.#waiting.set(namespace, queue);
      getOrSet(this.#placed, namespace, () => new Map()).set(run, renderer);
      renderer.add(run);
    }
  }

  #rendererFor({ job, reject }: JobRun): Renderer | undefined {
    const owner = job.allowsCode ? job.namespace : undefined;
    const [best] = [...this.#renderers]
      .filter((renderer) => renderer.owner === owner && !renderer.isSlow)
      .sort((a, b) => Number(b.isReady) - Number(a.isReady) || a.load - b.load);
    if (best) return best.load < MOST_JOBS_IN_ONE ? best : undefined;
    if (this.#renderers.size >= MOST_RENDERERS) {
      // An idle one that serves others makes room.
      const idle = [...this.#renderers].findLast(({ load }) => load === 0);
      if (!idle) return undefined;
      this.#renderers.delete(idle);
      idle.stop();
    }
    const started = this.#start(owner);
    if (!started) reject(new TrueupError({ code: 'RenderFailed', message: 'the server cannot start a renderer' }));
    return started;
  }

  #start(owner: string | undefined): Renderer | undefined {
    const { renderTimeout, variables } = this.#options;
    try {
      const onChange = (returned: readonly JobRun[]): void => this.#changed(renderer, returned);
      const renderer: Renderer = new Renderer({ renderTimeout, variables, owner, log: this.#log, onChange });
      this.#renderers.add(renderer);
      return renderer;
    } catch (error) {
      this.#log.write('error', 'cannot start a renderer', { error: messageOf(error) });
      return undefined;
    }
  }

  #changed(renderer: Renderer, returned: readonly JobRun[]): void {
    if (!this.#renderers.has(renderer)) return;
    if (renderer.hasEnded) this.#renderers.delete(renderer);
    // These have had their turn, so they go before the rest of their namespaces' jobs.
    for (const run of returned.toReversed()) {
      const { namespace } = run.job;
      if (this.#unplace(run)) this.#waiting.set(namespace, new Set([run, ...(this.#waiting.get(namespace) ?? [])]));
    }
    if (renderer.hasEnded && renderer.isReady) this.#keepOneWarm();
    this.#dispatch();
  }

  /** Keeps the oldest of the shared renderers, which is the warmest. */
  #shrink(): void {
    const now = systemClock.now();
    const warm = [...this.#renderers].find(({ owner }) => owner === undefined);
    for (const renderer of this.#renderers) {
      const isWorn = renderer.residentBytes > LARGEST_IDLE_BYTES || now - renderer.startedAt > OLDEST_IDLE;
      const isSpare = renderer !== warm && now - renderer.idleSince >= LONGEST_IDLE;
      if (renderer.load === 0 && (isWorn || isSpare)) renderer.stop();
    }
  }

  #keepOneWarm(): void {
    if (!this.#signal.aborted && ![...this.#renderers].some(({ owner }) => owner === undefined)) this.#start(undefined);
  }
}
