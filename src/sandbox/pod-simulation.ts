// What a kubelet would report about a Pod, had it run the containers. Pure.

import { controllerOf } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';
import { at, listAt, stringAt, type Fields } from '../objects/data/values.ts';

const SIMULATE_ANNOTATION = 'trueup.dev/simulate';

export interface Simulation {
  readonly isScheduled: boolean;
  /** It has no IP address, so that nothing in the control plane ever dials it. */
  readonly status: Fields;
  readonly warning?: { readonly reason: string; readonly message: string };
}

export function simulate(pod: KubeObject, now: string): Simulation {
  const startedAt = stringAt(pod, 'status.startTime') ?? now;
  const finished = (exitCode: number): Fields => ({
    terminated: { exitCode, reason: exitCode ? 'Error' : 'Completed', startedAt, finishedAt: startedAt },
  });
  const placed = (
    phase: string,
    ready: boolean,
    container: (image: string) => Fields,
    warning?: Simulation['warning'],
  ): Simulation => {
    const condition = (type: string, holds: boolean): Fields => ({
      type,
      status: holds ? 'True' : 'False',
      lastTransitionTime: startedAt,
    });
    const conditions = [
      condition('PodScheduled', true),
      condition('Initialized', true),
      condition('ContainersReady', ready),
      condition('Ready', ready),
    ];
    const containerStatuses = listAt(pod, 'spec.containers').map((declared) => {
      const image = stringAt(declared, 'image') ?? '';
      return { name: at(declared, 'name'), image, imageID: '', ready, restartCount: 0, ...container(image) };
    });
    return {
      isScheduled: true,
      status: { phase, conditions, containerStatuses, startTime: startedAt },
      ...(warning && { warning }),
    };
  };
  const running = (): Fields => ({ state: { running: { startedAt } } });
  const restarts = at(pod, 'spec.restartPolicy') !== 'Never';
  const wanted = pod.metadata.annotations?.[SIMULATE_ANNOTATION];

  switch (wanted) {
    case undefined:
    case 'succeed': {
      const ends =
        controllerOf(pod.metadata)?.kind === 'Job' ||
        (wanted === 'succeed' && at(pod, 'spec.restartPolicy') !== 'Always');
      return ends ? placed('Succeeded', false, () => ({ state: finished(0) })) : placed('Running', true, running);
    }
    case 'running':
      return placed('Running', true, running);
    case 'not-ready':
      return placed('Running', false, running, { reason: 'Unhealthy', message: 'Readiness probe failed (simulated)' });
    case 'unschedulable': {
      const message = '0/1 nodes are available: 1 Insufficient cpu (simulated)';
      const conditions = [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message }];
      return {
        isScheduled: false,
        status: { phase: 'Pending', conditions },
        warning: { reason: 'FailedScheduling', message },
      };
    }
    case 'image-pull-error':
      return placed(
        'Pending',
        false,
        (image) => ({
          state: { waiting: { reason: 'ImagePullBackOff', message: `Back-off pulling image "${image}"` } },
        }),
        {
          reason: 'Failed',
          message: 'Failed to pull image: not found (simulated)',
        },
      );
    case 'crash-loop':
    case 'fail': {
      if (!restarts) return placed('Failed', false, () => ({ state: finished(1) }));
      const crashing = {
        restartCount: 7,
        state: { waiting: { reason: 'CrashLoopBackOff', message: 'back-off restarting failed container' } },
        lastState: finished(1),
      };
      return placed('Running', false, () => crashing, {
        reason: 'BackOff',
        message: 'Back-off restarting failed container (simulated)',
      });
    }
    default: {
      const message = `${SIMULATE_ANNOTATION} must be succeed, running, not-ready, unschedulable, image-pull-error, crash-loop or fail`;
      return placed('Pending', false, () => ({
        state: { waiting: { reason: 'CreateContainerConfigError', message } },
      }));
    }
  }
}
