// Carries out a program's plan, and turns the rollout's events into the public ones.

import type { AppPlan } from '../app/app-plan.ts';
import type { RolloutResult } from '../app/apply.ts';
import { applyApp } from '../app/lazy.ts';
import { eventStream } from '../base/async.ts';
import { describeProblem, problemsOf, TrueupError, type Problem } from '../base/errors.ts';
import { countActions } from '../engine/model/changes.ts';
import { Plan, PlanError } from '../engine/plan/plan.ts';
import { RunError, type ApplyEvent, type RunResult } from './events.ts';
import type { ApplyOptions } from './options.ts';
import { heldBy, holdReplanned, inCluster, type HeldPlan, type RolloutPlan } from './plans.ts';
import { runOf, type Run } from './run.ts';

/**
 * Carries out a plan: await it for its result, or read its events with `for await`. Either throws a `TrueupError` if
 * the run fails, or the signal's reason if it is aborted. Leaving the loop early aborts the run.
 */
export function apply(plan: Plan | RolloutPlan, options: ApplyOptions = {}): Run {
  return runOf('apply', applyEvents(plan, options));
}

/** @internal */
export function applyEvents(shown: Plan | RolloutPlan, options: ApplyOptions): AsyncGenerator<ApplyEvent, void> {
  return eventStream(options.signal, async (emit, signal) => {
    const held = heldBy(shown);
    if (shown instanceof Plan && held.plan.refused) throw new PlanError(Plan.dataOf(shown).problems, shown);
    await checkApplyOptions(shown, options);

    const known = new Set(shown.warnings.map(describeProblem));
    const onWarning = (warning: Problem): void => {
      if (!known.has(describeProblem(warning))) emit({ type: 'warning', warning });
      known.add(describeProblem(warning));
    };
    // The signal and the listener of the call that planned have served their turn.
    const { app } = held.plan;
    const own = { ...held.plan, app: { ...app, env: { ...app.env, signal, onWarning } } };
    const plan = options.exact ? await (await import('../app/exact-plan.ts')).confirmPlan(own) : own;
    await rollOut({ ...held, plan }, options, emit);
  });
}

/** For a `Plan`, unknown options have always been accepted. Only those that would do harm are refused. */
async function checkApplyOptions(shown: Plan | RolloutPlan, options: ApplyOptions): Promise<void> {
  // The command has this flag, and to pass over it would be to write.
  if ('dryRun' in options && options.dryRun)
    throw new TrueupError({
      code: 'InvalidArgument',
      message: 'apply has no dryRun',
      hint: 'call plan() for a dry run',
    });
  // With the command's `5m`, no wait would ever end.
  if (Number.isNaN(Number(options.timeout ?? 0)))
    throw new TrueupError({ code: 'InvalidArgument', message: 'the option timeout must be a number of milliseconds' });
  if (shown instanceof Plan) return;
  const [{ checkOptions }, { APPLY }] = await Promise.all([import('./option-schemas.ts'), import('./app-schemas.ts')]);
  checkOptions(options, APPLY);
}

async function rollOut(held: HeldPlan, options: ApplyOptions, emit: (event: ApplyEvent) => void): Promise<void> {
  const { plan } = held;
  const { wait, history, rollbackOnFailure, timeout, approve } = options;
  const approveReplan = approve && ((next: Plan) => approve(holdReplanned(next, held)));
  const results: RunResult[] = [];
  const finish = (state: RunResult['state'], problems: readonly Problem[]): RunResult => {
    const [run, rollback] = results as [RunResult, RunResult?];
    const result = { ...run, state, problems, ...(rollback && { rollback }) };
    emit({ type: 'finished', result });
    return result;
  };
  try {
    for await (const event of applyApp(plan, {
      wait,
      history,
      rollbackOnFailure,
      approveReplan,
      timeout: () => timeout,
    }))
      switch (event.type) {
        case 'rolloutStarted':
        case 'rollbackPlanned':
        case 'finished':
          break;
        case 'rolloutFinished':
          results.push(resultOf(plan, event.result));
          break;
        case 'progress':
          if (event.cluster) emit({ type: 'progress', cluster: event.cluster, state: event.state });
          break;
        case 'rollingBack':
          emit(event);
          break;
        default: {
          const { cluster, ...rest } = event;
          if (rest.type === 'replanned') holdReplanned(rest.plan, held);
          emit(cluster ? event : rest);
        }
      }
  } catch (error) {
    if (!results[0]) throw error;
    const { signal } = plan.app.env;
    const result = signal.aborted ? finish('aborted', results[0].problems) : finish('failed', problemsOf(error));
    signal.throwIfAborted();
    throw error instanceof TrueupError ? new RunError(result) : error;
  }
  finish('succeeded', []);
}

function resultOf({ app }: AppPlan, { state, problems, clusters }: RolloutResult): RunResult {
  const outcomes = clusters.flatMap(({ cluster, result }) => inCluster(cluster, result?.outcomes));
  const hooks = clusters.flatMap(({ cluster, result }) => inCluster(cluster, result?.hooks));
  const notes = clusters.flatMap(({ cluster, result }) => inCluster(cluster, result?.notes));
  return {
    state,
    outcomes,
    counts: countActions(outcomes.flatMap((outcome) => (outcome.state === 'done' ? outcome.action : []))),
    problems,
    ...(hooks.length > 0 && { hooks }),
    ...(notes.length > 0 && { notes }),
    ...(app.spec.fleet && { clusters: clusters.map((one) => ({ cluster: one.cluster, state: one.state })) }),
  };
}
