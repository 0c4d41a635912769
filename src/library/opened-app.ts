// The `AppHandle` that `openApp` returns. Each method takes the same way through app/ as its command.

import type { AppPlanOptions } from '../app/app-plan.ts';
import { commitFinder } from '../app/commit.ts';
import { connectApp, keepingConnections, type ConnectedApp } from '../app/connect.ts';
import { withSource } from '../app/lazy.ts';
import type { SourceRequest } from '../app/opened-source.ts';
import { planApp, type Operation } from '../app/plan.ts';
import { resolveApp } from '../app/resolve.ts';
import type { AppEnv } from '../app/spec.ts';
import { appHistory, appStatus } from '../app/status.ts';
import { childController } from '../base/async.ts';
import { onAbort } from '../base/clock.ts';
import { describeProblem, failOn, TrueupError, type Problem } from '../base/errors.ts';
import { DEFAULT_TIMINGS } from '../base/timings.ts';
import { connect, type Cluster } from '../kube/cluster.ts';
import type { AppHandle, ClusterSelection, FleetOptions, OpenAppOptions } from './app-handle.ts';
import { OPENING, PAUSE, REMOVAL, ROLLBACK, ROLLOUT, SELECTION, STATUS, SYNC } from './app-schemas.ts';
import { removalOf, rollbackOf, savedPlansOf, writingOf } from './operations.ts';
import { checkOptions } from './option-schemas.ts';
import { holding, rolloutPlanOf, type RolloutPlan } from './plans.ts';
import { sourceRequestFor, withDefaultRef } from './source-request.ts';
import { allowHeldPrune, pauseSync, resumeSync } from './sync-controls.ts';

type Task<Result> = (app: ConnectedApp, warnings: () => Problem[]) => Promise<Result>;

export class OpenedApp implements AppHandle {
  readonly #opening: OpenAppOptions;
  readonly #closing = childController();
  readonly #connect: AppEnv['connect'];

  constructor(options: OpenAppOptions) {
    checkOptions(options, OPENING);
    this.#opening = { ...options };
    this.#connect = keepingConnections(async (context): Promise<Cluster> => {
      const cluster = await connect({ ...this.#opening, context });
      onAbort(this.#closing.signal, () => cluster.close());
      return cluster;
    });
  }

  plan: AppHandle['plan'] = async (options = {}) => {
    checkOptions(options, ROLLOUT);
    const [asked, saved] = [writingOf(options), await savedPlansOf(options)];
    const given = { options: sourceRequestFor(this.#opening, options), policy: asked.policy };
    const { options: request, policy } = saved?.complete(given.options, given.policy) ?? given;
    const [removeFrom, forget] = [options.removeFrom, options.forget].map((names) =>
      names?.length ? names : undefined,
    );
    const planning = plannerOf(options, { type: 'apply', saved, removeFrom, forget }, { ...asked, policy });
    return this.#withApp(request, 'apply', options.signal, planning);
  };

  planRollback: AppHandle['planRollback'] = async (options = {}) => {
    checkOptions(options, ROLLBACK);
    return this.#withInstalled(options, plannerOf(options, ...rollbackOf(options)));
  };

  planDelete: AppHandle['planDelete'] = async (options = {}) => {
    checkOptions(options, REMOVAL);
    return this.#withInstalled(options, plannerOf(options, ...removalOf(options)));
  };

  status: AppHandle['status'] = async (options = {}) => {
    checkOptions(options, STATUS);
    return this.#withInstalled(options, async (app, warnings) => {
      const { clusters, isHealthy } = await appStatus(app, options);
      return { healthy: isHealthy, clusters, warnings: warnings() };
    });
  };

  history: AppHandle['history'] = async (options = {}) => {
    checkOptions(options, SELECTION);
    const { clusters, problems } = await this.#withInstalled(options, appHistory);
    failOn(problems);
    return clusters;
  };

  startSync: AppHandle['startSync'] = async (options = {}) => {
    checkOptions(options, SYNC);
    const request = withDefaultRef(sourceRequestFor(this.#opening, options), this.#opening);
    const { launchSync } = await import('./sync.ts');
    const stopping = childController(options.signal, this.#closing.signal);
    const source = { ...request, timings: this.#opening.timings ?? DEFAULT_TIMINGS };
    return launchSync(
      this.#envOf(stopping.signal, () => {}),
      stopping,
      source,
      options,
    );
  };

  pause: AppHandle['pause'] = async (options = {}) => {
    checkOptions(options, PAUSE);
    return this.#withInstalled(options, (app) => pauseSync(app, options.reason));
  };

  resume: AppHandle['resume'] = async (options = {}) => {
    checkOptions(options, SELECTION);
    return this.#withInstalled(options, resumeSync);
  };

  allowPrune: AppHandle['allowPrune'] = async (id, options = {}) => {
    checkOptions(options, SELECTION);
    return this.#withInstalled(options, (app) => allowHeldPrune(app, id));
  };

  close = (): void => {
    this.#closing.abort(new TrueupError({ code: 'Closed', message: 'the app has been closed' }));
  };

  /** For a task that needs no objects. A repository is then fetched only for its project. */
  #withInstalled<Result>({ clusters, signal }: ClusterSelection, task: Task<Result>): Promise<Result> {
    const request = sourceRequestFor(this.#opening, { clusters });
    const needsProject = !request.app || (request.project ?? request.environment);
    return this.#withApp(needsProject ? request : { ...request, git: undefined }, 'inspect', signal, task);
  }

  async #withApp<Result>(
    request: SourceRequest,
    purpose: 'apply' | 'inspect',
    signal: AbortSignal | undefined,
    task: Task<Result>,
  ): Promise<Result> {
    // A plan may render its source again when it is applied, so the call's signal must not outlast the call.
    const call = childController();
    const listeners = [signal, this.#closing.signal].map((one) => onAbort(one, (reason) => call.abort(reason)));
    const warnings = new Map<string, Problem>();
    const env = this.#envOf(call.signal, (warning) => void warnings.set(describeProblem(warning), warning));
    try {
      call.signal.throwIfAborted();
      return await withSource(env, withDefaultRef(request, this.#opening), async (source) => {
        const app = await connectApp({ ...env, ...source.env }, await resolveApp(source.options, purpose));
        return task(app, () => [...warnings.values()]);
      });
    } catch (error) {
      call.signal.throwIfAborted();
      throw error;
    } finally {
      for (const forget of listeners) forget();
    }
  }

  #envOf(signal: AbortSignal, onWarning: AppEnv['onWarning']): AppEnv {
    return { connect: this.#connect, signal, variables: this.#opening.env ?? process.env, onWarning };
  }
}

function plannerOf(
  { skipUnreachable }: FleetOptions,
  operation: Operation,
  options: AppPlanOptions,
): Task<RolloutPlan> {
  return async (app, warnings) => {
    const planned = await planApp(app, operation, { ...options, skipUnreachable });
    failOn(planned.problems);
    const findCommit = commitFinder(app.env, app.spec.source);
    if (operation.type === 'apply' && !planned.isNoOp) await findCommit();
    const plan = { ...planned, findCommit };
    return holding(rolloutPlanOf(plan, warnings()), { plan, operation: operation.type });
  };
}
