// Finds the workloads whose Pods crash or cannot get their image. Their own status says only that they are progressing:
// a Deployment's until its progress deadline, and a StatefulSet's or a DaemonSet's for ever.

import { lastingPodFailure, type DesiredObject } from '../../engine/index.ts';
import { ROLLING_KINDS } from '../../objects/pods.ts';
import type { Readiness } from '../../objects/readiness/state.ts';
import { ReportedError, WorkQueue } from '../../runtime/index.ts';
import type { SyncContext } from '../context.ts';
import type { LiveObjects } from '../drift/live-objects.ts';

/** Pods are polled, since a watch would bring a server every Pod of the cluster for as long as one workload rolls. */
const FIRST_POLL = 1000;
const LONGEST_POLL = 15_000;
/** The workloads of a large rollout take turns. */
const MOST_PER_POLL = 5;

export class PodFailures {
  readonly #context: SyncContext;
  readonly #liveObjects: LiveObjects;
  readonly #queue: WorkQueue;
  /** By key, with the longest unpolled first. A failure stands until the workload changes or stops progressing. */
  readonly #rolling = new Map<string, { desired: DesiredObject; version: string; failure?: string | undefined }>();

  constructor(context: SyncContext, liveObjects: LiveObjects) {
    [this.#context, this.#liveObjects] = [context, liveObjects];
    this.#queue = new WorkQueue({
      workers: 1,
      clock: context.client.clock,
      signal: context.signal,
      firstBackoff: FIRST_POLL,
      longestBackoff: LONGEST_POLL,
      handle: () => this.#poll(),
      // This only adds to a diagnosis, and the watches report a cluster that does not answer.
      onError: () => {},
    });
  }

  /** To be called for each change of a live object. `desired` is undefined if it is not declared. */
  observe(key: string, desired: DesiredObject | undefined): void {
    if (!desired || !ROLLING_KINDS.includes(desired.kind)) return void this.#rolling.delete(key);
    const live = this.#liveObjects.get(desired.ref);
    if (!live || !this.#liveObjects.isRollingOut(desired.ref)) return void this.#rolling.delete(key);
    const version = `${live.metadata.uid} ${live.metadata.generation}`;
    if (this.#rolling.get(key)?.version === version) return;
    this.#rolling.set(key, { desired, version });
    this.#queue.addAfter('', FIRST_POLL);
  }

  readinessOf(key: string): Readiness | undefined {
    const message = this.#rolling.get(key)?.failure;
    return message === undefined ? undefined : { state: 'failed', message };
  }

  async #poll(): Promise<void> {
    const { client, config } = this.#context;
    const undiagnosed = () => [...this.#rolling].filter(([, { failure }]) => failure === undefined);
    for (const [key, workload] of undiagnosed().slice(0, MOST_PER_POLL)) {
      if (this.#rolling.get(key) !== workload) continue;
      this.#rolling.delete(key);
      this.#rolling.set(key, workload);
      workload.failure = await lastingPodFailure(client, workload.desired.resource, workload.desired.ref);
      if (workload.failure !== undefined) config.supervisor?.onChange();
    }
    if (undiagnosed().length > 0) throw new ReportedError();
  }
}
