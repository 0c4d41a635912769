import { eventStream, limiter } from '../../base/async.ts';
import { TrueupError } from '../../base/errors.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { retryReporter } from '../../kube/retry.ts';
import { DEFAULT_WAIT_TIMEOUT } from '../model/progress.ts';
import { planDelete, type PlanDeleteOptions } from '../plan/library.ts';
import { Plan, PlanError } from '../plan/plan.ts';
import type { ApplyEvent } from './events.ts';
import { Execution, type ExecutionOptions } from './execution.ts';

/** For `apply`. */
export interface ApplyOptions {
  /** Also wait until every object is ready, and every pruned one is gone. */
  wait?: boolean | undefined;
  /** Milliseconds, from the start, after which any wait fails. By default each gets five minutes. */
  timeout?: number | undefined;
  /**
   * Asked if the app changed after it was planned, and the new plan deletes or replaces something that the old one
   * did not. The default is to go on.
   */
  approve?: ((plan: Plan) => boolean | Promise<boolean>) | undefined;
  /** How many revisions to keep; 0 for none. The app remembers it. The default is 10. */
  history?: number | undefined;
  /** Stops the run: it finishes the writes under way, records what it did and frees the Lease. */
  signal?: AbortSignal | undefined;
}

/**
 * Carries out a plan, as it is read. The last event is `finished`; after it the stream throws a `TrueupError` if the
 * run failed, or the signal's reason if it was aborted. Leaving the loop early aborts the run.
 */
export function apply(plan: Plan, options: ApplyOptions = {}): AsyncGenerator<ApplyEvent, void> {
  return execute(plan, options, {});
}

/** @internal */
export function execute(
  plan: Plan,
  options: ApplyOptions,
  { host, revision }: Pick<ExecutionOptions, 'host' | 'revision'>,
): AsyncGenerator<ApplyEvent, void> {
  return eventStream(options.signal, async (emit, signal) => {
    const { problems } = Plan.dataOf(plan);
    const context = Plan.contextOf(plan);
    if (problems.length > 0) throw new PlanError(problems, plan);
    const { history = 0 } = options;
    if (!Number.isInteger(history) || history < 0 || history > 1000)
      throw new TrueupError({ code: 'InvalidArgument', message: 'history must be a whole number from 0 to 1000' });
    const { clock } = context.client;
    const endFromNow = (): number | undefined =>
      options.timeout === undefined ? undefined : clock.now() + options.timeout;
    let end = endFromNow();
    const onRetry = retryReporter(clock, (message) =>
      emit({ type: 'warning', warning: { code: 'Retrying', message } }),
    );

    const client = context.client.with({ signal, limit: limiter(context.concurrency), onRetry, retryUntil: end });
    const deadline = (timeout = DEFAULT_WAIT_TIMEOUT): number => end ?? clock.now() + timeout;

    // Each object that waits for a request holds kilobytes, so only enough are started to keep the requests busy.
    const limit = limiter(Math.max(context.concurrency * 4, 1000));
    const result = await new Execution({ client, emit, deadline, limit }, plan, {
      wait: options.wait ?? false,
      history: options.history,
      approve: options.approve ?? (() => true),
      restartTimeout: () => void (end = endFromNow()),
      host,
      revision,
    }).execute();
    emit({ type: 'finished', result });
    if (result.state === 'aborted') signal.throwIfAborted();
    if (result.state === 'failed') throw new TrueupError(result.problems);
  });
}

/** `planDelete` and then `apply`. It ends when everything is gone. */
export async function* deleteApp(
  cluster: Cluster,
  options: PlanDeleteOptions & Omit<ApplyOptions, 'wait' | 'history'>,
): AsyncGenerator<ApplyEvent, void> {
  yield* apply(await planDelete(cluster, options), options);
}
