import { conditionOf, explain, type Condition } from '../conditions.ts';
import { at, listAt, numberAt, stringAt } from '../data/values.ts';
import type { KubeObject } from '../types.ts';

/** Why a Pod is not running. */
export interface PodFailure {
  readonly reason: string;
  readonly message: string;
  /** The failure often clears by itself: a node is added, a Secret arrives, a second pull succeeds. */
  readonly mayClear: boolean;
}

const PERMANENT = new Set(['ImagePullBackOff', 'InvalidImageName', 'ErrImageNeverPull', 'CrashLoopBackOff']);
const TRANSIENT = new Set(['ErrImagePull', 'CreateContainerConfigError', 'CreateContainerError', 'RunContainerError']);

export function podFailureOf(pod: KubeObject): PodFailure | undefined {
  const scheduled = conditionOf(pod, 'PodScheduled');
  if (scheduled?.status === 'False' && scheduled.reason === 'Unschedulable') {
    return { reason: scheduled.reason, message: explain(scheduled, ''), mayClear: true };
  }
  for (const status of [...listAt(pod, 'status.initContainerStatuses'), ...listAt(pod, 'status.containerStatuses')]) {
    const container = `container ${stringAt(status, 'name')}`;
    const reason = stringAt(status, 'state.waiting.reason') ?? '';
    if (PERMANENT.has(reason) || TRANSIENT.has(reason)) {
      const waiting = explain(at(status, 'state.waiting') as Condition, reason);
      const exit = describeExit(at(status, 'lastState.terminated'));
      return {
        reason,
        message: `${container}: ${waiting}${exit ? `; it last ${exit}` : ''}`,
        mayClear: TRANSIENT.has(reason),
      };
    }
    const exit = describeExit(at(status, 'state.terminated'));
    if (exit) return { reason: 'Error', message: `${container} ${exit}`, mayClear: true };
  }
  return undefined;
}

/** The termination message is left out: it can be the end of the container's log, which may hold anything. */
function describeExit(terminated: unknown): string | undefined {
  const code = numberAt(terminated, 'exitCode');
  return code ? `exited with code ${code} (${stringAt(terminated, 'reason') ?? 'Error'})` : undefined;
}
