import { eventStream, limiter } from '../../base/async.ts';
import { TrueupError } from '../../base/errors.ts';
import { retryReporter } from '../../kube/retry.ts';
import { DEFAULT_WAIT_TIMEOUT } from '../model/progress.ts';
import { Plan, PlanError } from '../plan/plan.ts';
import type { ExecutionEvent } from './events.ts';
import { Execution, type ExecutionOptions } from './execution.ts';

export interface ExecuteOptions {
  /** Also wait until every object is ready, and every pruned one is gone. */
  readonly wait?: boolean | undefined;
  /** Milliseconds, from the start, after which any wait fails. By default each gets five minutes. */
  readonly timeout?: number | undefined;
  /** Asked if the app has had to be planned again, and the new plan deletes or replaces more. The default is to go on. */
  readonly approve?: ((plan: Plan) => boolean | Promise<boolean>) | undefined;
  /** How many revisions to keep, from now on. */
  readonly history?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

/**
 * Carries out a plan, as it is read. The last event is `finished`; after it the stream throws a `TrueupError` if the
 * run failed, or the signal's reason if it was aborted. Leaving the loop early aborts the run.
 */
export function execute(
  plan: Plan,
  options: ExecuteOptions,
  { host, revision }: Pick<ExecutionOptions, 'host' | 'revision'>,
): AsyncGenerator<ExecutionEvent, void> {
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
