import { setImmediate } from 'node:timers/promises';
import { childController } from '../base/async.ts';
import { describeDuration } from '../base/clock.ts';
import { describeProblem, TrueupError, type Problem } from '../base/errors.ts';
import { API_VERSION } from '../base/formats.ts';
import { DEFAULT_TIMINGS, type Timings } from '../base/timings.ts';
import type { Client } from '../kube/client.ts';
import { connect, type Cluster } from '../kube/cluster.ts';
import type { Scrub } from '../objects/redact.ts';
import type { KubeObject } from '../objects/types.ts';
import { loadYamlWriter } from '../objects/yaml/lazy.ts';
import { clusterHeading } from '../views/heading.ts';
import { markdown, type Report } from '../views/markdown.ts';
import type { ClusterFlags } from './definitions/flags.ts';
import { withFlags, withFlagsThroughout } from './hints/index.ts';
import type { Io } from './io.ts';
import { plainText, Stream, type Line } from './terminal/stream.ts';
import { layoutWithFlags } from './views/layout.ts';
import { problemLines } from './views/problems.ts';

/** A wait that times out can say what it was waiting for, so the command is aborted only this much later. */
const TIMEOUT_GRACE = 3000;
const HEED_INTERVAL = 50;

/** What every command has: its two streams, its signal and its one JSON document. */
export class Session {
  readonly io: Io;
  readonly out: Stream;
  readonly err: Stream;
  readonly timings: Timings;
  /** A service replaces this, to write to its log. */
  onSlowPlugin = (command: string): void => this.err.line(['dim', `waiting for the credential plugin ${command}`]);
  /** Hides the Secret values that a crash of a user's code might quote. A command that holds some replaces it. */
  scrubCrash: Scrub = (text) => text;
  /** How much of a diff is printed. */
  layout = layoutWithFlags();
  readonly #abort: AbortController;
  readonly #clusters: Cluster[] = [];
  readonly #warnings = new Map<string, Problem>();
  #document: Record<string, unknown> | undefined;
  #markdown: Report | undefined;
  readonly #given: { name: string; text: string }[] = [];
  #timeout: number | undefined;
  #deadline: number | undefined;
  #expiry: NodeJS.Timeout | undefined;
  #heedAt = 0;

  constructor(io: Io) {
    this.io = io;
    this.out = new Stream(io.stdout, io.env);
    this.err = new Stream(io.stderr, io.env);
    this.timings = { ...DEFAULT_TIMINGS, ...io.timings };
    this.#abort = childController(io.signal);
  }

  get signal(): AbortSignal {
    return this.#abort.signal;
  }

  get wantsJson(): boolean {
    return this.#document !== undefined;
  }

  /** The milliseconds that are left of `--timeout`. */
  get timeLeft(): number | undefined {
    return this.#deadline === undefined ? undefined : Math.max(this.#deadline - performance.now(), 0);
  }

  noteFlag(name: string, text: string): void {
    this.#given.push({ name, text });
  }

  /** The flags of this command line, as `--flag=value`, for the command line of a Pod. */
  flagsAsGiven(except: readonly string[]): string[] {
    return this.#given.flatMap(({ name, text }) => (except.includes(name) ? [] : text));
  }

  begin(kind: string, { output, timeout, full }: { output?: string; timeout?: number; full?: boolean }): void {
    const folds = this.out.isTerminal && output !== 'markdown';
    this.layout = layoutWithFlags(output === 'summary' ? 'summary' : full ? 'full' : folds ? 'folded' : 'clipped');
    if (output === 'json') this.#document = { apiVersion: API_VERSION, kind };
    if (output === 'markdown') this.#markdown = { lines: [] };
    this.#timeout = timeout;
    this.restartTimeout();
  }

  restartTimeout(): void {
    const timeout = this.#timeout;
    if (timeout === undefined) return;
    clearTimeout(this.#expiry);
    this.#deadline = performance.now() + timeout;
    const message = `timed out after ${describeDuration(timeout)}`;
    const expire = (): void =>
      this.#abort.abort(new TrueupError({ code: 'Timeout', message, hint: 'raise --timeout' }));
    this.#expiry = setTimeout(expire, Math.min(timeout + TIMEOUT_GRACE, 2 ** 31 - 1)).unref();
  }

  stopTimeout(): void {
    clearTimeout(this.#expiry);
  }

  /** The cluster's client, for as long as this command runs. */
  clientOf({ client }: Cluster): Client {
    return client.with({ signal: this.signal });
  }

  /** Connects until the command ends. Unlike `connect`, it does not name the cluster in the JSON document. */
  async open({ kubeconfig, context, as, asGroup, asUid }: ClusterFlags): Promise<Cluster> {
    const { io, timings } = this;
    const onSlowPlugin = (command: string): void => this.onSlowPlugin(command);
    const cluster = await connect({
      kubeconfig,
      context,
      as,
      asGroups: asGroup,
      asUid,
      env: io.env,
      timings,
      onSlowPlugin,
    });
    this.#clusters.push(cluster);
    return cluster;
  }

  async connect(flags: ClusterFlags): Promise<Cluster> {
    const cluster = await this.open(flags);
    this.report({ context: cluster.context, server: cluster.server });
    return cluster;
  }

  announce(cluster: Cluster, topic?: string): void {
    this.heading(clusterHeading(cluster, topic));
  }

  /** The first line of output. */
  heading(line: Line): void {
    if (this.#markdown) this.#markdown.heading = plainText(line);
    else this.print([line]);
  }

  /** The result as text. With `-o json` it is left out, and `report` has it. */
  print(lines: readonly Line[]): void {
    if (this.#markdown) for (const line of lines) this.#markdown.lines.push(plainText(line));
    else if (!this.wantsJson) this.out.print(lines);
  }

  /** For the commands whose result is manifests. */
  async printObjects(objects: readonly KubeObject[], { output }: { output?: string }): Promise<void> {
    await this.heedSignal();
    if (output === 'json') return this.out.json({ apiVersion: 'v1', kind: 'List', items: objects });
    const toYaml = (await loadYamlWriter()).yamlWriter();
    const texts: string[] = [];
    for (const object of objects) {
      texts.push(toYaml(object));
      await this.heedSignal();
    }
    this.out.raw(texts.join('---\n'));
  }

  /** For long work that waits for nothing, during which Node delivers no signal. Throws once the command is aborted. */
  async heedSignal(): Promise<void> {
    if (performance.now() < this.#heedAt) return;
    await setImmediate();
    this.signal.throwIfAborted();
    this.#heedAt = performance.now() + HEED_INTERVAL;
  }

  /** Adds to the JSON document, if one was asked for. */
  report(fields: object): void {
    if (this.#document) Object.assign(this.#document, fields);
  }

  warn(warning: Problem): void {
    // A second plan, or a second environment, repeats the warnings of the first.
    if (this.#warnings.has(describeProblem(warning))) return;
    this.#warnings.set(describeProblem(warning), warning);
    this.err.print(problemLines(warning, 'warning'));
  }

  end(problems: readonly Problem[]): void {
    this.stopTimeout();
    for (const cluster of this.#clusters) cluster.close();
    const warnings = [...this.#warnings.values()];
    this.err.print(problems.flatMap((problem, index) => problemLines(problem, 'error', problems[index + 1])));
    if (this.#document) this.out.json(withFlagsThroughout({ ...this.#document, warnings, errors: problems }));
    if (this.#markdown) this.out.raw(markdown(this.#markdown, problems.map(withFlags), warnings.map(withFlags)));
  }

  /** An issuer takes a refresh token only once, so the process must not exit before the new one is stored. */
  async settled(): Promise<void> {
    await Promise.all(this.#clusters.map((cluster) => cluster.settled()));
  }
}
