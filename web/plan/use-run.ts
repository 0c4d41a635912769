import { useState } from 'preact/hooks';
import { Failure, run as startRun } from '../api/client.ts';
import type { ObjectRef, Problem, RunEvent, RunRequest } from '../api/types.ts';
import { objectKey } from '../domain/paths.ts';

type EventOf<Type> = Extract<RunEvent, { type: Type }>;

/** The latest that a run has said about each thing. */
export interface Run {
  /** By `stepKey`. */
  readonly steps: Map<string, EventOf<'outcome' | 'hook' | 'waiting' | 'settled'>>;
  readonly clusters: Map<string, EventOf<'progress'>>;
  readonly warnings: Problem[];
  lockedBy?: string | undefined;
  done?: EventOf<'done'>;
  /** The answer ended before the run did. */
  isLost?: true;
}

export const stepKey = (cluster: string, object: ObjectRef) => `${cluster} ${objectKey(object)}`;

function record(run: Run, event: RunEvent): void {
  run.lockedBy = event.type === 'locked' ? event.holder : undefined;
  if (event.type === 'done') run.done = event;
  else if (event.type === 'progress') run.clusters.set(event.cluster, event);
  else if (event.type === 'warning') run.warnings.push(event.warning);
  else if (event.type !== 'locked') run.steps.set(stepKey(event.cluster, event.object), event);
}

/** `refusal` is why the server did not start the run. */
export function useRun(id: string) {
  const [state, setState] = useState<{ run?: Run; refusal?: Failure }>({});
  const follow = async (request: RunRequest) => {
    const run: Run = { steps: new Map(), clusters: new Map(), warnings: [] };
    setState({ run });
    try {
      for await (const events of startRun(id, request)) {
        for (const event of events) record(run, event);
        setState({ run });
      }
    } catch (error) {
      if (error instanceof Failure) return setState({ refusal: error });
    }
    if (!run.done) setState({ run: { ...run, isLost: true } });
  };
  return { ...state, start: (request: RunRequest) => void follow(request), reset: () => setState({}) };
}
