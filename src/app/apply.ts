// Carries out an AppPlan: approval, the rollout, and the way back if it fails.

import { eventStream } from '../base/async.ts';
import { failOn, problemsOf, TrueupError, type Problem } from '../base/errors.ts';
import { execute, type ExecutionEvent, type ExecuteOptions, type ApplyResult } from '../engine/index.ts';
import { allAtOnce, cancelled, countDestructive, type AppPlan, type TargetPlan } from './app-plan.ts';
import type { ClusterState } from './cluster-states.ts';
import { commitFinder } from './commit.ts';
import { failureProblems, inCluster } from './each-target.ts';
import { rollOut, type RolloutSteps } from './rollout/rollout.ts';
import type { Wave } from './spec.ts';

export interface ApplyAppOptions extends Pick<ExecuteOptions, 'wait' | 'history'> {
  /** Asked before anything is written, if the plan deletes or replaces something. The default is to go on. */
  readonly approve?: ((plan: AppPlan) => Promise<boolean>) | undefined;
  /** Asked if a cluster has had to be planned again, and its new plan deletes or replaces more. */
  readonly approveReplan?: ExecuteOptions['approve'];
  /** Wait, and if a cluster fails, undo the run in every cluster that it wrote to. */
  readonly rollbackOnFailure?: boolean | undefined;
  /** Asked as each cluster's run or soak starts: how many milliseconds it may wait. */
  readonly timeout?: (() => number | undefined) | undefined;
}

export interface ClusterProgress {
  readonly cluster: string;
  readonly state: ClusterState;
  readonly result?: ApplyResult | undefined;
  /** How long it has left to soak. */
  readonly soak?: number | undefined;
}

export interface RolloutResult {
  readonly state: ApplyResult['state'];
  readonly clusters: readonly ClusterProgress[];
  readonly problems: readonly Problem[];
}

/** `cluster` is the name of the target that the event is about. */
export type AppEvent =
  | (ExecutionEvent & { readonly cluster: string })
  | (ClusterProgress & { readonly type: 'progress' })
  | { readonly type: 'rolloutStarted'; readonly plan: AppPlan; readonly waits: boolean }
  | { readonly type: 'rolloutFinished'; readonly result: RolloutResult }
  /** The rollout has failed, and its rollback is being planned. */
  | { readonly type: 'rollingBack' }
  /** The events that follow are about this plan. */
  | { readonly type: 'rollbackPlanned'; readonly plan: AppPlan };

type Emit = (event: AppEvent) => void;

export function executeAppPlan(plan: AppPlan, given: ApplyAppOptions): AsyncGenerator<AppEvent, void> {
  const options = { ...given, wait: given.wait ?? (given.rollbackOnFailure || plan.options.wait) };
  return eventStream(plan.app.env.signal, async (emit, signal) => {
    failOn(plan.problems);
    const isDestructive = plan.targets.some((one) => countDestructive(one.plan) > 0);
    if (isDestructive && (await options.approve?.(plan)) === false) throw cancelled();

    const result = await rollOutPlan(plan, options, emit, signal);
    if (plan.remembered) {
      const { recordMembership } = await import('./membership.ts');
      const removed = result.clusters.flatMap(({ cluster, state }) => (state === 'removed' ? cluster : []));
      const staying = plan.targets.filter(({ removesApp }) => !removesApp);
      const remembered = plan.remembered.filter(({ name }) => !removed.includes(name));
      await recordMembership({ ...plan.app.env, signal }, plan.app.spec, staying, remembered);
    }
    const problems = [...result.problems, ...plan.skipped];
    if (result.state === 'failed' && options.rollbackOnFailure)
      problems.push(...(await rollBack(plan, result, options, emit, signal)));
    else if (result.clusters.some(({ state }) => state === 'halted'))
      problems.push({
        code: 'RolloutHalted',
        message: 'the rollout is halted',
        hint: 'running the command again resumes it',
      });
    failOn(problems);
  });
}

async function rollOutPlan(
  plan: AppPlan,
  options: ApplyAppOptions,
  emit: Emit,
  signal: AbortSignal,
): Promise<RolloutResult> {
  const { history, approveReplan, timeout } = options;
  const recorded = plan.app.spec.fleet && (await (await import('./release.ts')).revisionMetadataFor(plan));
  const findCommit = plan.findCommit ?? commitFinder(plan.app.env, plan.app.spec.source);
  const targets = new Map(plan.targets.map((one) => [one.target.name, one]));
  const targetOf = (cluster: string): TargetPlan => targets.get(cluster) as TargetPlan;
  const hasWork = (cluster: string): boolean => targetOf(cluster).plan.hasChanges;
  const progress = new Map<string, ClusterProgress>();
  const results = new Map<string, ApplyResult>();
  const report = (cluster: string, state: ClusterState, soak?: number): void => {
    const news = { cluster, state, result: results.get(cluster), soak };
    progress.set(cluster, news);
    emit({ type: 'progress', ...news });
  };

  const deliver: RolloutSteps['deliver'] = async (cluster, gate) => {
    const { target, plan: own, removesApp, restores } = targetOf(cluster);
    const wait = gate.wait || options.wait;
    const run = { wait, history, approve: approveReplan, timeout: timeout?.(), signal };
    if (own.hasChanges) report(cluster, 'writing');
    for await (const event of execute(own, run, { revision: { ...recorded, findCommit, ...restores?.metadata } })) {
      if (event.type === 'finished') results.set(cluster, event.result);
      if (event.type === 'warning') emit({ ...event, cluster, warning: inCluster(target, event.warning) });
      else emit({ ...event, cluster });
    }
    report(cluster, removesApp ? 'removed' : wait ? 'ready' : own.hasChanges ? 'written' : 'unchanged');
  };
  const soakIn: RolloutSteps['soak'] = async (cluster, duration, stop) => {
    const { soak, soakLeft } = await import('./rollout/soak.ts');
    const one = targetOf(cluster);
    const inForce = hasWork(cluster) ? undefined : one.parent?.history.at(-1);
    const left = soakLeft(duration, inForce, one.cluster.client.clock.now());
    if (left === 0) return;
    report(cluster, 'soaking', left);
    await soak(one, left, { timeout: timeout?.(), signal: stop }).catch((error: unknown) => {
      if (!stop.aborted) throw error;
    });
    report(cluster, 'ready');
  };

  emit({ type: 'rolloutStarted', plan, waits: options.wait ?? false });
  for (const cluster of targets.keys()) report(cluster, 'queued');
  const onFailure = (cluster: string): void => report(cluster, 'failed');
  const failures = await rollOut(wavesFor(plan), { signal, hasWork, deliver, soak: soakIn, onFailure });
  for (const { cluster, state } of progress.values())
    if (state === 'queued') report(cluster, hasWork(cluster) ? 'halted' : 'unchanged');

  const errors = [...failures].flatMap(([cluster, error]) =>
    error === signal.reason ? [] : { ...targetOf(cluster), error },
  );
  const problems = failureProblems(errors);
  const state = problems.length > 0 ? 'failed' : signal.aborted ? 'aborted' : 'succeeded';
  const result = { state, clusters: [...progress.values()], problems } as const;
  emit({ type: 'rolloutFinished', result });
  signal.throwIfAborted();
  for (const { error } of errors) if (!(error instanceof TrueupError)) throw error;
  return result;
}

/** The clusters that the app leaves go last, so that whatever takes over from them is ready first. */
function wavesFor({ waves, targets }: AppPlan): Wave[] {
  const staying = targets.flatMap(({ target, removesApp }) => (removesApp ? [] : target.name));
  return [
    ...waves.map((wave) => ({ ...wave, clusters: wave.clusters.filter((name) => staying.includes(name)) })),
    allAtOnce(targets.filter(({ removesApp }) => removesApp)),
  ];
}

/** Returns what to say after the failure itself. Nobody is asked: the rollback deletes only what the run created. */
async function rollBack(
  failed: AppPlan,
  result: RolloutResult,
  options: ApplyAppOptions,
  emit: Emit,
  signal: AbortSignal,
): Promise<Problem[]> {
  emit({ type: 'rollingBack' });
  try {
    const { planUndo, describeUndo } = await import('./rollback.ts');
    const results = new Map(result.clusters.map(({ cluster, result: own }) => [cluster, own]));
    const { plan, declined } = await planUndo(failed, results);
    const problems = [];
    if (plan.targets.length > 0) {
      emit({ type: 'rollbackPlanned', plan });
      problems.push(...(await rollOutPlan(plan, { ...options, approveReplan: undefined }, emit, signal)).problems);
    }
    failOn([...problems, ...plan.skipped]);
    return describeUndo(plan, declined);
  } catch (error) {
    return [...problemsOf(error), { code: 'NotRolledBack', message: 'the rollback failed too' }];
  }
}
