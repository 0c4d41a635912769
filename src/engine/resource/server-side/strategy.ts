import { backoff } from '../../../base/clock.ts';
import { TrueupError } from '../../../base/errors.ts';
import { hasStatus, type ApiError } from '../../../kube/api-error.ts';
import type { ApiResponse } from '../../../kube/rest-client.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { problemAt, type DesiredObject } from '../../model/desired-object.ts';
import type { InventoryEntry } from '../../model/inventory.ts';
import { contentVersionOf } from '../../model/live-object.ts';
import type { Deferral, Step } from '../../model/steps.ts';
import type { Applied } from '../manager.ts';
import {
  ADMISSION_DELAY,
  CACHE_DELAY,
  MOST_CONFLICTS,
  type Attempt,
  type Strategy,
  type StrategyContext,
} from '../strategy.ts';
import { Autoscalers } from './autoscalers.ts';
import { diff, entryOf, reportWarnings, type DiffInput, type ServerSideApplyOptions } from './diff.ts';
import { write } from './write.ts';

/** A member that has been written, or found to be as desired. */
export interface Written {
  readonly action: Step['action'];
  readonly desired: DesiredObject;
  readonly entry: InventoryEntry;
  /** The whole object, as the server returned it. */
  readonly object: KubeObject | undefined;
}

/** Writes the members of an ApplySet, and the hub's copies, by server-side apply. */
export class ServerSideApply implements Strategy<DiffInput, Step> {
  readonly #options: ServerSideApplyOptions;

  constructor(
    options: Pick<ServerSideApplyOptions, 'app' | 'policy' | 'progress' | 'digestKey'> &
      Partial<ServerSideApplyOptions>,
  ) {
    this.#options = {
      inventory: new Map(),
      autoscalers: new Autoscalers(),
      deferValidation: dryRunUnsupported,
      ...options,
    };
  }

  diff(context: StrategyContext, input: DiffInput): Promise<Step> {
    return diff({ ...this.#options, ...context }, input);
  }

  async write(context: StrategyContext, step: Step, attempt: Attempt<Step>): Promise<ApiResponse<KubeObject>> {
    const response = await write({ ...this.#options, ...context }, step, attempt);
    // Otherwise the plan has shown the warnings of its dry run.
    if (attempt.planned.unchecked) reportWarnings(this.#options.progress, step.desired, response.warnings, step.live);
    return response;
  }

  async retry(
    context: StrategyContext,
    step: Step,
    error: ApiError,
    attempt: Attempt<Step>,
  ): Promise<Step | undefined> {
    const { clock, signal } = context.writer;
    const { planned, conflicts, failures, failingSince = 0 } = attempt;
    // A CRD that this run has changed may have lost a version since the plan.
    const isConflict =
      error.isVersionGone ||
      error.status === 409 ||
      (error.status === 404 && step.action !== 'create' && !planned.unchecked);
    const isStale = planned.blocked
      ? error.status < 500
      : (planned.unchecked !== undefined || planned.action === 'replace') && isStaleCache(error, planned);
    const mayCatchUp = isStale && clock.now() - failingSince < (planned.blocked ? ADMISSION_DELAY : CACHE_DELAY);
    if (isConflict ? conflicts >= MOST_CONFLICTS : !mayCatchUp) return undefined;
    if (failures > 0 || !isConflict) await clock.sleep(backoff(failures, 20, 1000), signal);
    return isConflict ? this.#diffAgain(context, planned) : step;
  }

  /** The object is not as the plan saw it. It is planned again, but nothing is deleted that the plan did not show. */
  async #diffAgain(context: StrategyContext, planned: Step): Promise<Step> {
    const { desired } = planned;
    const progress = { ...this.#options.progress, emit: () => {} };
    const step = await diff({ ...this.#options, ...context, progress }, { desired });
    if (step.problems) throw new TrueupError(step.problems);
    if (step.action === 'replace' && planned.action !== 'replace') {
      const message = 'changed after the plan was made, and now needs replacing';
      throw new TrueupError(problemAt(desired, [], 'Conflict', message, 'run the command again'));
    }
    const [before, now] = [planned, step].map(({ live }) => live && contentVersionOf(live.metadata));
    if (planned.isExact && step.action !== 'unchanged' && before && now && before !== now)
      throw new TrueupError(
        problemAt(desired, [], 'StalePlan', 'has changed since the plan was made', 'review a new plan'),
      );
    return step;
  }
}

/** What the inventory should say after a step. Without a response, an earlier try landed and its answer was lost. */
export function writtenOf(planned: Step, { step, response }: Applied<Step>, digestKey: Buffer): Written {
  const { desired } = planned;
  return {
    action: !response || planned.action === 'replace' ? planned.action : step.action,
    desired,
    entry: response ? entryOf(desired, response.body, digestKey, step.autoscaled) : (step.entry as InventoryEntry),
    object: response?.body ?? step.live,
  };
}

/** For an object that is checked just before its write, when nothing else is left that could cure a rejection. */
function dryRunUnsupported(_: DesiredObject, { message }: ApiError): Deferral | undefined {
  return /does not support dry run/.test(message) ? { reason: message } : undefined;
}

function isStaleCache(error: ApiError, { desired }: Step): boolean {
  if (desired.provider && (error.isSchemaMismatch || hasStatus(error, 400, 405, 422))) return true;
  return (
    [403, 404].includes(error.status) &&
    /not found|was found|could not find|not currently held|quota|PodSecurity|marked as default/.test(error.message)
  );
}
