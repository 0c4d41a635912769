import { twinOf, twinProblem, type AppSpec, type ConnectedTarget, type Target } from '../../app/index.ts';
import { withTimeout } from '../../base/async.ts';
import { systemClock } from '../../base/clock.ts';
import { TrueupError, type Problem } from '../../base/errors.ts';
import { ClusterWorker, type FleetContext } from './cluster-worker.ts';

/** How long a rendering waits for a cluster to answer, before it does without. */
const ANSWER_TIMEOUT = 2000;

/** A `ClusterWorker` for each of the clusters that the project lists. */
export class WorkerPool {
  readonly #context: FleetContext;
  readonly #workers = new Map<string, ClusterWorker>();
  readonly #stopped: Promise<void>[] = [];
  #twin: Problem | undefined;

  constructor(context: FleetContext) {
    this.#context = context;
  }

  /** By cluster name. */
  get workers(): ReadonlyMap<string, ClusterWorker> {
    return this.#workers;
  }

  /** Throws if two entries are the same cluster and namespace, before either has been given anything. */
  async start(spec: AppSpec): Promise<void> {
    // A slow cluster gets all of its time to answer here, since a twin that is found later is only left out.
    await Promise.all(spec.targets.map((target) => this.#add(spec, target).attempted));
    if (this.#twin) throw new TrueupError(this.#twin);
  }

  /** Starts and stops workers to match the spec, and returns the clusters that answer. A removed one keeps the app. */
  async update(spec: AppSpec): Promise<ConnectedTarget[]> {
    const { runtime, env } = this.#context;
    for (const [name, worker] of this.#workers) {
      if (spec.targets.some((target) => addressOf(target) === addressOf(worker.target))) continue;
      runtime.log.write('warn', 'cluster no longer in the project; the app is left there', { cluster: name });
      worker.stop();
      this.#workers.delete(name);
    }
    const answers = spec.targets.map(async (target) => {
      const existing = this.#workers.get(target.name);
      const worker = existing ?? this.#add(spec, target);
      const connected = await withTimeout(systemClock, ANSWER_TIMEOUT, env.signal, async (signal) => {
        await worker.attempted;
        return !existing || (await worker.isReachable(signal)) ? worker.connected : undefined;
      });
      // The worker's own target may have labels and taints that the project has changed since.
      return connected ? [{ ...connected, target }] : [];
    });
    return (await Promise.all(answers)).flat();
  }

  /** Resolves when every worker that was ever started has stopped. */
  async untilStopped(): Promise<void> {
    await Promise.all(this.#stopped);
  }

  #add(spec: AppSpec, target: Target): ClusterWorker {
    const worker = new ClusterWorker(this.#context, spec, target, (connected) => {
      const others = [...this.#workers.values()].flatMap((other) => other.connected ?? []);
      const twin = twinOf(connected, others);
      if (twin) throw new TrueupError((this.#twin = twinProblem(spec, connected, twin)));
    });
    this.#workers.set(target.name, worker);
    this.#stopped.push(worker.stopped);
    return worker;
  }
}

function addressOf({ name, context, server, namespace }: Target): string {
  return JSON.stringify([name, context, server, namespace]);
}
