// Renders Apps' sources in child processes, which have no credentials, and can be killed.
// See docs/reference/server-rendering.md.

import { deserialize } from 'node:v8';
import type { AppEnv, ConnectedTarget, Rendering, ResolvedSource } from '../../app/index.ts';
import { childController } from '../../base/async.ts';
import { problemsOf, TrueupError } from '../../base/errors.ts';
import { certificatesIn } from '../../kube/transport/tls/roots.ts';
import type { Runtime } from '../../runtime/index.ts';
import { serverOf, withoutLogin } from '../../sources/index.ts';
import type { ServerOptions } from '../options.ts';
import { credentialsIn } from '../sources/credentials.ts';
import type { SourceLocator, SourceTree } from '../sources/types.ts';
import { AppReads } from './app-reads.ts';
import { unpackRendering, unpackSpec, type PackedRendering, type PackedSpec } from './packing.ts';
import type { ChartLogin, JobResult, RenderingOrder } from './protocol.ts';
import { RenderScheduler } from './scheduler.ts';
import type { Renderers, RenderRequest } from './types.ts';

/** One call of `withSource`. */
interface OpenRequest extends RenderRequest {
  readonly tree: SourceTree;
  /** Is aborted when the tree goes. */
  readonly signal: AbortSignal;
}

export class RendererPool implements Renderers {
  readonly #options: ServerOptions;
  readonly #signal: AbortSignal;
  readonly #scheduler: RenderScheduler;
  readonly #durations: ReturnType<Runtime['histogram']>;
  readonly #results: ReturnType<Runtime['counter']>;

  constructor(runtime: Runtime, options: ServerOptions, signal: AbortSignal) {
    this.#options = options;
    this.#signal = signal;
    this.#scheduler = new RenderScheduler(options, runtime.log, signal);
    const waited = 'How long a rendering took, with its wait for a renderer.';
    this.#durations = runtime.histogram('trueup_render_duration_seconds', waited, []);
    this.#results = runtime.counter('trueup_renderings_total', 'Renderings of Apps, by result.', ['result']);
    const size = () => [[{}, this.#scheduler.size] as const];
    runtime.gauge('trueup_renderers', 'Processes that render Apps.', [], size, signal);
  }

  async withSource<Result>(request: RenderRequest, task: (source: ResolvedSource) => Promise<Result>): Promise<Result> {
    const scope = childController(request.env.signal, this.#signal);
    try {
      return await request.snapshot.withTree(scope.signal, async (tree) => {
        const open = { ...request, tree, signal: scope.signal };
        const spec = await this.#resolve(open);
        return task({ env: withCheckout(request), spec, render: (connected) => this.#render(open, connected) });
      });
    } finally {
      scope.abort();
    }
  }

  async #resolve(request: OpenRequest): Promise<ResolvedSource['spec']> {
    try {
      return unpackSpec((await this.#run(request, new AppReads(request, [], request.signal))) as PackedSpec);
    } catch (error) {
      this.#countFailure(error, request);
      throw error;
    }
  }

  async #render(request: OpenRequest, connected: readonly ConnectedTarget[]): Promise<Rendering> {
    const end = this.#durations.startTimer();
    // A read must not go on being retried for a rendering that has run out of time.
    const scope = childController(request.signal);
    try {
      const clients = connected.map(({ cluster }) => cluster.client);
      const reads = new AppReads(request, clients, scope.signal);
      const targets = connected.map(({ target, app, cluster: { context, server, namespace } }) => ({
        target,
        app,
        cluster: { context, server, namespace },
      }));
      const ageIdentities = await reads.ageIdentities();
      const order = { targets, home: request.home.server, ageIdentities, login: loginOf(request.locator) };
      const rendering = unpackRendering((await this.#run(request, reads, order)) as PackedRendering);
      this.#results.inc({ result: 'success' });
      return rendering;
    } catch (error) {
      this.#countFailure(error, request);
      throw error;
    } finally {
      scope.abort();
      end();
    }
  }

  async #run(request: OpenRequest, reads: AppReads, rendering?: RenderingOrder): Promise<unknown> {
    const { app, tree, inputs, env, signal, isUnreviewed = false } = request;
    const { name, namespace } = app.metadata;
    const spec = { ...app.spec, source: { path: app.spec.source.path } };
    const job = {
      name,
      namespace,
      spec,
      tree,
      isUnreviewed,
      sourceHosts: this.#options.allowedHosts.source,
      rendering,
    };
    const run = (allowsCode: boolean): Promise<JobResult> =>
      this.#scheduler
        .run({ ...job, allowsCode }, (cluster, read) => reads.answer(cluster, read), signal)
        .catch((error: unknown) => {
          // A renderer that was killed has not said what it read.
          inputs.paths.add('.');
          throw error;
        });
    // Most sources have no code, so even a namespace that may run some gets a renderer of its own only when it needs one.
    const first = await run(false);
    const needsCode = first.problems.some(({ code }) => code === 'CodeNotAllowed');
    const result = needsCode && this.#options.allowCode.includes(namespace) ? await run(true) : first;
    for (const path of result.paths) inputs.paths.add(path);
    reads.recordParams(result.params);
    for (const warning of result.warnings) env.onWarning(warning);
    if (!result.output) throw new TrueupError(result.problems);
    return deserialize(result.output);
  }

  #countFailure(error: unknown, { signal }: OpenRequest): void {
    const isPastLimit = problemsOf(error).some(({ code }) => code === 'LimitExceeded');
    this.#results.inc({ result: signal.aborted ? 'cancelled' : isPastLimit ? 'limit' : 'failure' });
  }
}

function loginOf({ source: { git, oci, chart }, credentials }: SourceLocator): ChartLogin | undefined {
  const server = credentials && (git ? serverOf(git.url) : URL.parse(oci?.url ?? chart?.repository ?? ''));
  if (!server) return undefined;
  const { authorization, ca } = credentialsIn(credentials);
  return { host: server.host, authorization, roots: ca === undefined ? undefined : certificatesIn(ca) };
}

function withCheckout({ env, snapshot: { commit }, app }: RenderRequest): AppEnv {
  if (!commit) return env;
  const { git, oci, path = '.' } = app.spec.source;
  const place = { repository: withoutLogin(git?.url ?? oci?.url ?? ''), ref: commit.id, path };
  return { ...env, checkout: { commit, place } };
}
