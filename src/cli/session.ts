import { describeDuration } from '../base/clock.ts';
import { TrueupError, type Problem } from '../base/errors.ts';
import { connect, type Cluster } from '../kube/cluster.ts';
import type { ClusterFlags } from './flags.ts';
import { Stream } from './terminal.ts';
import { problemLines } from './views/problems.ts';

/** The waits have their own, better, messages for a timeout, so they get a moment's start. */
const TIMEOUT_GRACE = 3000;

/** What every command has: its two streams, its signal and its one JSON document. */
export class Session {
  readonly out = new Stream(process.stdout, process.env);
  readonly err = new Stream(process.stderr, process.env);
  readonly #abort = new AbortController();
  readonly #clusters: Cluster[] = [];
  readonly #warnings: Problem[] = [];
  #document: Record<string, unknown> | undefined;
  #deadline: number | undefined;

  constructor() {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
      // Only the first is caught, so a second Ctrl-C ends the process at once.
      process.once(signal, () => this.#abort.abort(new TrueupError('interrupted')));
    }
  }

  get signal(): AbortSignal {
    return this.#abort.signal;
  }

  get wantsJson(): boolean {
    return this.#document !== undefined;
  }

  /** What is left of `--timeout`. */
  get timeLeft(): number | undefined {
    return this.#deadline === undefined ? undefined : Math.max(this.#deadline - performance.now(), 0);
  }

  begin(kind: string, { output, timeout }: { output?: string; timeout?: number }): void {
    if (output === 'json') this.#document = { apiVersion: 'trueup.dev/v1', kind };
    if (timeout === undefined) return;
    this.#deadline = performance.now() + timeout;
    const expire = (): void =>
      this.#abort.abort(
        new TrueupError({ message: `timed out after ${describeDuration(timeout)}`, hint: 'raise --timeout' }),
      );
    setTimeout(expire, Math.min(timeout + TIMEOUT_GRACE, 2 ** 31 - 1)).unref();
  }

  async connect({ kubeconfig, context, as, asGroup, asUid }: ClusterFlags): Promise<Cluster> {
    const cluster = await connect({ kubeconfig, context, as, asGroups: asGroup, asUid });
    this.#clusters.push(cluster);
    this.report({ context: cluster.context, server: cluster.server });
    return cluster;
  }

  /** The first line of output. */
  announce(cluster: Cluster, subject?: string): void {
    if (!this.wantsJson)
      this.out.line(['bold', cluster.context], ['dim', ` (${cluster.server})`], subject ? `: ${subject}` : '');
  }

  /** Adds to the JSON document, if one was asked for. */
  report(fields: object): void {
    if (this.#document) Object.assign(this.#document, fields);
  }

  warn(warning: Problem): void {
    this.#warnings.push(warning);
    this.err.print(problemLines(warning, 'warning'));
  }

  end(problems: readonly Problem[]): void {
    for (const cluster of this.#clusters) cluster.close();
    this.err.print(problems.flatMap((problem) => problemLines(problem, 'error')));
    if (this.#document) this.out.json({ ...this.#document, warnings: this.#warnings, errors: problems });
  }
}
