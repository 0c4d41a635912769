import { byText } from '../../base/collections.ts';
import { describeProblem, TrueupError, type Problem } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import type { StatusReader } from '../../objects/readiness/rules.ts';
import { countActions, isWrite, type Change, type Counts } from '../model/changes.ts';
import type { PlannedHook } from '../model/hook.ts';
import { changeOfRemoval, changeOfStep } from '../model/steps.ts';
import type { PlanData, PlanFilter } from './plan-data.ts';
import { plannedHooks } from './release-plan.ts';

/** @internal What it takes to carry a plan out, beside its data. */
export interface PlanContext {
  readonly client: Client;
  readonly concurrency: number;
  readonly statusReader: StatusReader;
  /** Plans the same request again, with one more filter from then on. Throws a `PlanError` if that has problems. */
  readonly replan: (client: Client, filter?: PlanFilter) => Promise<Plan>;
}

/** What applying would do. It holds no Secret's value that `JSON.stringify` or `console.log` could show. */
export class Plan {
  readonly app: string;
  readonly namespace: string;
  /** One for each object, unchanged ones included: the declared in their order, then the rest. */
  readonly changes: readonly Change[];
  readonly counts: Counts;
  /** The hooks that would run. They are not among the changes. */
  readonly hooks: readonly PlannedHook[];
  /** Whether any object would be written or deleted, or any hook would run. */
  readonly hasChanges: boolean;
  readonly warnings: readonly Problem[];
  readonly #data: PlanData;
  readonly #context: PlanContext;

  /** @internal */
  constructor(data: PlanData, context: PlanContext) {
    const { app, policy, appNamespace, newNamespaces, steps, removals } = data;
    const changes = [...[...steps.values()].map(changeOfStep), ...removals.map(changeOfRemoval)];
    const created = [
      ...(appNamespace === 'missing' && policy.createNamespace ? [app.namespace] : []),
      ...newNamespaces,
    ];
    for (const name of created.toReversed()) {
      const object = { group: '', kind: 'Namespace', namespace: '', name };
      changes.unshift({
        action: 'create',
        object,
        fields: [],
        notes: ['it does not become part of the app, so it is never pruned'],
      });
    }
    this.#data = data;
    this.#context = context;
    this.app = app.name;
    this.namespace = app.namespace;
    this.changes = changes;
    this.counts = countActions(changes.map(({ action }) => action));
    const writes = changes.some(({ action }) => isWrite(action));
    this.hooks = plannedHooks(data.releases, writes);
    this.hasChanges = writes || this.hooks.length > 0;
    this.warnings = inSourceOrder(data.warnings);
  }

  /** @internal */
  static dataOf(plan: Plan): PlanData {
    return plan.#data;
  }

  /** @internal */
  static contextOf(plan: Plan): PlanContext {
    return plan.#context;
  }
}

/** Some objects cannot be applied, so none will be. `plan` shows the others, and what needs replacing. */
export class PlanError extends TrueupError {
  override name = 'PlanError';
  readonly plan: Plan;

  /** @internal */
  constructor(problems: readonly Problem[], plan: Plan) {
    super(inSourceOrder(problems));
    this.plan = plan;
  }
}

function inSourceOrder(problems: readonly Problem[]): Problem[] {
  const distinct = new Map(problems.map((problem) => [describeProblem(problem), problem]));
  return [...distinct.values()].sort(
    byText((problem) => `${problem.file ?? ''}\0${String(problem.line ?? 0).padStart(9)}\0${describeProblem(problem)}`),
  );
}
