// The server's end of one renderer. Jobs are sent ahead, so that a busy server does not leave the renderer idle, and they
// run one at a time, so that a limit is charged to the job that broke it.

import type { ChildProcess } from 'node:child_process';
import { describeDuration, systemClock } from '../../base/clock.ts';
import { messageOf, TrueupError } from '../../base/errors.ts';
import type { RelayedAnswer, RelayedRead } from '../../kube/relayed-client.ts';
import type { Log } from '../../runtime/index.ts';
import type { ServerOptions } from '../options.ts';
import { OUT_OF_MEMORY, pastLimit, pastMemoryLimit, RENDER_LIMITS } from './limits.ts';
import { memoryBelow } from './memory.ts';
import type { JobCluster, JobResult, RendererMessage, RenderJob, ServerMessage } from './protocol.ts';
import { spawnRenderer } from './spawn.ts';

/** A job, and whoever waits for it. */
export interface JobRun {
  readonly id: number;
  readonly job: RenderJob;
  readonly answer: (cluster: JobCluster, read: RelayedRead) => Promise<RelayedAnswer>;
  readonly resolve: (result: JobResult) => void;
  readonly reject: (error: unknown) => void;
}

export interface RendererOptions extends Pick<ServerOptions, 'renderTimeout' | 'variables'> {
  /** The only namespace that it serves, if it may run code. */
  readonly owner: string | undefined;
  readonly log: Log;
  /** Called when it has room, has become slow or has ended, with the jobs that another renderer must now run. */
  readonly onChange: (returned: readonly JobRun[]) => void;
}

/** A renderer that has had a job for this many milliseconds is slow: it hands back those that wait, and takes no more. */
const PATIENCE = 500;
const MEMORY_INTERVAL = 200;
const STDERR_KEPT = 8192;
const NO_LONGER_WANTED: RelayedAnswer = { problems: [{ code: 'Unexpected', message: 'the rendering has ended' }] };

export class Renderer {
  readonly owner: string | undefined;
  readonly startedAt = systemClock.now();
  isSlow = false;
  hasEnded = false;
  isReady = false;
  residentBytes = 0;
  idleSince = this.startedAt;
  readonly #options: RendererOptions;
  readonly #child: ChildProcess;
  /** By ID, with the time at which each was sent. */
  readonly #queued = new Map<number, { run: JobRun; since: number }>();
  /** `run` is undefined if nobody waits for the job any more. */
  #current: { run: JobRun | undefined; since: number; timers: readonly NodeJS.Timeout[] } | undefined;
  #patience: NodeJS.Timeout | undefined;
  #stderr = '';

  constructor(options: RendererOptions) {
    this.owner = options.owner;
    this.#options = options;
    this.#child = spawnRenderer(options.variables);
    this.#child.stdin?.on('error', () => {});
    this.#child.stderr?.on(
      'data',
      (text: Buffer) => (this.#stderr = (this.#stderr + String(text)).slice(-STDERR_KEPT)),
    );
    this.#child
      .on('message', (message: RendererMessage) => this.#receive(message))
      // The shell exits a moment later, and by then the renderer's last words have been read.
      .on('disconnect', () => this.#child.stdin?.end())
      .on('exit', () => this.#died(this.#stderr))
      .on('error', (error) => this.#died(messageOf(error)));
  }

  get load(): number {
    return this.#queued.size + (this.#current ? 1 : 0);
  }

  add(run: JobRun): void {
    this.#queued.set(run.id, { run, since: systemClock.now() });
    this.#send({ type: 'job', id: run.id, job: run.job });
    this.#watch();
  }

  /** A job that has started may finish, unless it is slow, since a new renderer costs more than most jobs. */
  abandon(run: JobRun): void {
    if (this.#queued.delete(run.id)) this.#send({ type: 'drop', id: run.id });
    if (this.#current?.run !== run) return;
    this.#current.run = undefined;
    if (this.isSlow) this.stop();
  }

  /** The job that is running fails with `error`. */
  stop(error?: unknown): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.#child.stdin?.end();
    clearTimeout(this.#patience);
    this.#endCurrent()?.reject(error);
    this.#options.onChange(this.#takeQueued());
  }

  #receive(message: RendererMessage): void {
    if (this.hasEnded) return;
    if (message.type === 'ready') {
      this.isReady = true;
      for (const queued of this.#queued.values()) queued.since = systemClock.now();
      this.#watch();
    } else if (message.type === 'started') this.#started(message.id);
    else if (message.type === 'read') {
      const { readId, cluster, read } = message;
      const answering = this.#current?.run?.answer(cluster, read) ?? Promise.resolve(NO_LONGER_WANTED);
      void answering.then((answer) => this.#send({ type: 'answer', readId, answer }));
    } else this.#finished(message.result, message.residentBytes);
  }

  /** The job is unknown if it started before the renderer heard that it was dropped. */
  #started(id: number): void {
    const { run, since = systemClock.now() } = this.#queued.get(id) ?? {};
    this.#queued.delete(id);
    const { renderTimeout } = this.#options;
    const expire = (): void => this.stop(pastLimit(`took longer than the limit of ${describeDuration(renderTimeout)}`));
    const timers = [setTimeout(expire, renderTimeout), setInterval(() => this.#checkMemory(), MEMORY_INTERVAL)];
    this.#current = { run, since, timers };
    this.#stderr = '';
    this.#watch();
  }

  #finished(result: JobResult, residentBytes = this.residentBytes): void {
    this.#endCurrent()?.resolve(result);
    this.isSlow = false;
    this.residentBytes = residentBytes;
    this.idleSince = systemClock.now();
    this.#options.onChange([]);
  }

  #endCurrent(): JobRun | undefined {
    const { run, timers = [] } = this.#current ?? {};
    for (const timer of timers) clearTimeout(timer);
    this.#current = undefined;
    return run;
  }

  #checkMemory(): void {
    const { processMebibytes, totalMebibytes } = RENDER_LIMITS;
    const sizes = this.#child.pid === undefined ? [] : memoryBelow(this.#child.pid);
    const total = sizes.reduce((sum, size) => sum + size, 0);
    if (total > totalMebibytes || sizes.some((size) => size > processMebibytes)) this.stop(pastMemoryLimit());
  }

  /** Looks at the oldest job once it could be overdue. */
  #watch(): void {
    const since = this.#oldest();
    if (this.#patience || !this.isReady || this.isSlow || this.hasEnded || since === undefined) return;
    const check = (due: number): void => {
      this.#patience = undefined;
      if ((this.#oldest() ?? Infinity) + PATIENCE <= due) this.#becomeSlow();
      else this.#watch();
    };
    // A busy server must first read the results that came meanwhile, or it would take its own delay for the renderer's.
    const look = (): void => void setImmediate(check, systemClock.now());
    this.#patience = setTimeout(look, Math.max(1, since + PATIENCE - systemClock.now()));
  }

  #oldest(): number | undefined {
    const [first] = this.#queued.values();
    return (this.#current ?? first)?.since;
  }

  #becomeSlow(): void {
    if (this.#current && !this.#current.run) return this.stop();
    // Only the end of a job clears `isSlow`, so it must not be set between two jobs.
    if (!this.#current) return this.#watch();
    this.isSlow = true;
    const returned = this.#takeQueued();
    for (const { id } of returned) this.#send({ type: 'drop', id });
    this.#options.onChange(returned);
  }

  #died(said: string): void {
    if (this.hasEnded) return;
    const isStarved = OUT_OF_MEMORY.test(said);
    // What it printed is for the operator. After it has started, that may quote a tenant's Secret.
    if (!isStarved) this.#options.log.write('error', 'a renderer has ended', this.isReady ? {} : { output: said });
    const message = this.isReady ? 'the renderer ended unexpectedly' : 'the server cannot start a renderer';
    const error = isStarved ? pastMemoryLimit() : new TrueupError({ code: 'RenderFailed', message });
    // Another renderer would most likely not start either.
    if (!this.isReady) for (const run of this.#takeQueued()) run.reject(error);
    this.stop(error);
  }

  #takeQueued(): JobRun[] {
    const runs = [...this.#queued.values()].map(({ run }) => run);
    this.#queued.clear();
    return runs;
  }

  /** If the channel has closed, the process's exit follows. */
  #send(message: ServerMessage): void {
    if (this.#child.connected) this.#child.send(message, () => {});
  }
}
