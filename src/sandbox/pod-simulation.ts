// What a kubelet would report about a Pod, had it run the containers. Pure.

import { at, listAt, stringAt, type JsonObject } from '../objects/data/values.ts';
import { hookSpecOf } from '../objects/hooks.ts';
import { controllerOf } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';

export const SIMULATE_ANNOTATION = 'trueup.dev/simulate';

export type Warning = { readonly reason: string; readonly message: string };

interface Simulation {
  readonly isScheduled: boolean;
  /** The status has no IP address, so that nothing in the control plane ever dials the Pod. */
  readonly status: JsonObject;
  readonly warning?: Warning | undefined;
}

export function simulate(pod: KubeObject, now: string): Simulation {
  const startedAt = stringAt(pod, 'status.startTime') ?? now;
  const running = (): JsonObject => ({ state: { running: { startedAt } } });
  const waiting = (reason: string, message: string): JsonObject => ({ state: { waiting: { reason, message } } });
  const terminated = (exitCode: number): JsonObject => ({
    terminated: { exitCode, reason: exitCode ? 'Error' : 'Completed', startedAt, finishedAt: startedAt },
  });
  const scheduled = (phase: string, ready: boolean, container: (image: string) => JsonObject, warning?: Warning) => {
    const conditions = Object.entries({
      PodScheduled: true,
      Initialized: true,
      ContainersReady: ready,
      Ready: ready,
    }).map(([type, holds]) => ({ type, status: holds ? 'True' : 'False', lastTransitionTime: startedAt }));
    const containerStatuses = listAt(pod, 'spec.containers').map((declared) => {
      const image = stringAt(declared, 'image') ?? '';
      return { name: at(declared, 'name'), image, imageID: '', ready, restartCount: 0, ...container(image) };
    });
    return { isScheduled: true, status: { phase, conditions, containerStatuses, startTime: startedAt }, warning };
  };
  const restartPolicy = at(pod, 'spec.restartPolicy');
  const wanted = pod.metadata.annotations?.[SIMULATE_ANNOTATION];

  switch (wanted) {
    case undefined:
    case 'succeed': {
      const ends =
        controllerOf(pod.metadata)?.kind === 'Job' ||
        ((wanted === 'succeed' || hookSpecOf(pod)) && restartPolicy !== 'Always');
      if (ends) return scheduled('Succeeded', false, () => ({ state: terminated(0) }));
      return scheduled('Running', true, running);
    }
    case 'running':
      return scheduled('Running', true, running);
    case 'not-ready':
      return scheduled('Running', false, running, simulated('Unhealthy', 'Readiness probe failed'));
    case 'unschedulable': {
      const warning = simulated('FailedScheduling', '0/1 nodes are available: 1 Insufficient cpu');
      const conditions = [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message: warning.message }];
      return { isScheduled: false, status: { phase: 'Pending', conditions }, warning };
    }
    case 'image-pull-error': {
      const pulling = (image: string): JsonObject => waiting('ImagePullBackOff', `Back-off pulling image "${image}"`);
      return scheduled('Pending', false, pulling, simulated('Failed', 'Failed to pull image: not found'));
    }
    case 'crash-loop':
    case 'fail': {
      if (restartPolicy === 'Never') return scheduled('Failed', false, () => ({ state: terminated(1) }));
      const backOff = waiting('CrashLoopBackOff', 'back-off restarting failed container');
      const crashing = (): JsonObject => ({ ...backOff, restartCount: 7, lastState: terminated(1) });
      return scheduled('Running', false, crashing, simulated('BackOff', 'Back-off restarting failed container'));
    }
    default: {
      const message = `${SIMULATE_ANNOTATION} must be succeed, running, not-ready, unschedulable, image-pull-error, crash-loop or fail`;
      return scheduled('Pending', false, () => waiting('CreateContainerConfigError', message));
    }
  }
}

function simulated(reason: string, message: string): Warning {
  return { reason, message: `${message} (simulated)` };
}
