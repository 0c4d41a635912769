// The actions that write members. Each is planned to be shown, and planned again to be run, and the two must be equal.

import { hash } from 'node:crypto';
import {
  applyApp,
  planExactly,
  runFields,
  whereInstalled,
  type AppEvent,
  type ConnectedApp,
  type ConnectedTarget,
} from '../../app/index.ts';
import { allOrProblems } from '../../base/async.ts';
import { describeProblem, failOn, problemsOf, TrueupError, type Problem } from '../../base/errors.ts';
import { isWrite } from '../../engine/index.ts';
import { planOrder, type PlannedOrder } from '../../sync/index.ts';
import { mayTake } from '../view/actions.ts';
import type { LocatedApp } from '../view/locate.ts';
import type { Call } from './call.ts';
import { logAction, warnIfUnanswered } from './orders.ts';
import { appFields, headerOf } from './reads.ts';
import type { PlanDocument, ActionRequest, RunEvent, RunRequest } from './types.ts';

interface Planned {
  readonly id: string;
  readonly fields: { readonly app: string };
  /** With any of these, it cannot run. */
  readonly problems: readonly Problem[];
  readonly targets: readonly ConnectedTarget[];
  readonly run: (emit: (event: RunEvent) => void) => Promise<void>;
}

const NOTHING_WAITS: Readonly<Record<PlannedOrder, string>> = {
  approve: 'no plan waits for approval',
  resume: 'the app is not paused',
  'allow-prune': 'no prune is held back',
};

export async function postPlan(call: Call, request: ActionRequest): Promise<PlanDocument> {
  const { readOnly, reword } = call.caller.viewer.options;
  const { located, app } = await call.connect('direct');
  const { id, fields, problems, targets } = await planAction(call, located, app, request);
  const mayRun = !readOnly && problems.length === 0 && (await mayTake(located, targets, request.action));
  return call.document('Plan', { ...reword(fields), action: request.action, plan: mayRun ? id : undefined }, problems);
}

/** Throws if the plan is no longer the one that was shown. The function that it returns carries it out, and never throws. */
export async function prepareRun(call: Call, request: RunRequest): Promise<Planned['run']> {
  const { located, app } = await call.connect('direct');
  const planned = await planAction(call, located, app, request);
  if (planned.id !== request.plan && planned.problems.length === 0)
    throw new TrueupError({
      code: 'StalePlan',
      message: 'the source or the cluster has changed since the plan was shown, and nothing was written',
      hint: 'review the new plan',
    });
  failOn(planned.problems);
  if (!(await mayTake(located, planned.targets, request.action)))
    throw new TrueupError({ code: 'Forbidden', message: `${call.caller.user} may not do this to the app` });

  return async (emit) => {
    logAction(call, located, request.action, { plan: planned.id });
    const errors = call.reword(await planned.run(emit).then(() => [], problemsOf));
    const state = errors.length > 0 ? 'failed' : 'succeeded';
    if (errors.length > 0)
      call.caller.viewer.options.log.write('warn', 'action failed', { app: located.id, problems: errors });
    // A cluster that the plan could not read was a warning then, and is an error now.
    const said = new Set(errors.map(describeProblem));
    emit({ type: 'done', state, errors, warnings: call.warnings.filter((one) => !said.has(describeProblem(one))) });
  };
}

async function planAction(
  call: Call,
  located: LocatedApp,
  app: ConnectedApp,
  request: ActionRequest,
): Promise<Planned> {
  const { action, revision } = request;
  if (revision !== undefined && action !== 'rollback')
    throw new TrueupError({ code: 'InvalidArgument', message: 'only a rollback takes a revision' });
  if (action !== 'apply' && action !== 'rollback') return planOrders(call, app, action);
  if (action === 'apply' && !located.isProject)
    throw new TrueupError({ code: 'NoSource', message: "only a project's environment can be applied" });

  const operation = action === 'apply' ? { type: action } : { type: action, revision };
  const { plan, id } = await planExactly(app, operation, { policy: located.policy, wait: true }, call.caller.salt);
  const { reword } = call.caller.viewer.options;
  return {
    id,
    fields: { ...headerOf(app.spec, app.connected), ...runFields(plan) },
    problems: plan.problems,
    targets: plan.targets,
    run: async (emit) => {
      for await (const event of applyApp(plan, { wait: true })) {
        const shown = runEventOf(event);
        if (shown) emit(reword(shown));
      }
    },
  };
}

function runEventOf(event: AppEvent): RunEvent | undefined {
  switch (event.type) {
    case 'progress':
      return { type: event.type, cluster: event.cluster, state: event.state, soak: event.soak };
    case 'locked':
    case 'outcome':
    case 'hook':
    case 'waiting':
    case 'settled':
    case 'warning':
      return event;
    default:
      return undefined;
  }
}

/** As for the commands, the clusters that answer get the order even if another is down, and the run then fails. */
async function planOrders(call: Call, app: ConnectedApp, order: PlannedOrder): Promise<Planned> {
  const { results, problems } = await whereInstalled(app, async (one) => {
    const plan = await planOrder(one.cluster.client.with({ signal: app.env.signal }), one.app, order);
    return plan ? [{ one, plan }] : [];
  });
  const plans = results.flat();
  for (const problem of problems) call.warn(problem);
  const clusters = plans.map(({ one, plan: { counts, changes, hooks, isShortened } }) => ({
    cluster: one.target.name,
    ...(app.spec.fleet && { state: 'planned', namespace: one.app.namespace }),
    hasChanges: hooks.length > 0 || changes.some(({ action }) => isWrite(action)),
    counts,
    changes,
    ...(hooks.length > 0 && { hooks }),
    isShortened,
  }));
  const fields = { ...appFields(app, clusters), hasChanges: clusters.some((one) => one.hasChanges) };
  return {
    id: hash('sha256', JSON.stringify([order, plans.map(({ one, plan }) => [one.target.name, plan.id])])).slice(0, 32),
    fields: { ...fields, ...(plans[0]?.plan.commit && { commit: plans[0].plan.commit }) },
    problems: plans.length > 0 ? [] : [{ code: 'StalePlan', message: NOTHING_WAITS[order] }],
    targets: plans.map(({ one }) => one),
    run: async () => {
      await allOrProblems(plans.map(async ({ one, plan }) => warnIfUnanswered(call, one, await plan.give())));
      failOn(problems);
    },
  };
}
