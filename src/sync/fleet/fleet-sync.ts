// A sync in each cluster of a fleet. Drift is repaired in each by itself, and a new source goes out in waves.

import { connectTarget, isConnected, twinOf, twinProblem, type ConnectedTarget } from '../../app/connect.ts';
import { soakLeft } from '../../app/rollout/soak.ts';
import type { AppEnv, AppSpec, Target, Wave } from '../../app/spec.ts';
import { childController, inBackground, limiter, scoped } from '../../base/async.ts';
import { describeDuration, systemClock } from '../../base/clock.ts';
import { problemsOf, TrueupError, type Problem } from '../../base/errors.ts';
import { readApplySetParent, type ApplySetParent } from '../../engine/record/parent.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { SyncOptions } from '../options.ts';
import type { RenderedSource, SourceHandler, SourceWatcher } from '../source/watcher.ts';
import { ClusterWorker } from './cluster-worker.ts';

/** The objects of every cluster together, and each one's own. One that is left out has to be reached first. */
export interface FleetSource extends RenderedSource {
  readonly waves: readonly Wave[];
  readonly byCluster: ReadonlyMap<string, RenderedSource>;
}

export interface FleetSyncOptions {
  readonly runtime: Runtime;
  readonly options: SyncOptions;
  readonly leaderElect: boolean;
  readonly signal: AbortSignal;
}

const LOOK_EVERY = 500;
/** How long a load waits to hear from a cluster. */
const FIRST_CONTACT = 2000;

export class FleetSync {
  readonly #options: FleetSyncOptions;
  readonly #workers = new Map<string, ClusterWorker>();
  readonly #ended: Promise<void>[] = [];
  #watching = new AbortController();
  #rolling = new AbortController();
  /** The clusters that the rollout has yet to come to. */
  readonly #queued = new Set<string>();
  /** Those that get no object, and have none. */
  readonly #empty = new Set<string>();
  #twins: Problem[] = [];

  constructor(options: FleetSyncOptions) {
    this.#options = options;
  }

  /** Starts and stops members to match the project, and gives those that are in touch. The app stays in one that leaves. */
  async enlist(fleet: { env: AppEnv; spec: AppSpec }, members: readonly Target[]): Promise<ConnectedTarget[]> {
    const { runtime, signal } = this.#options;
    const placeOf = ({ name, context, server, namespace }: Target): string =>
      JSON.stringify([name, context, server, namespace]);
    for (const [name, known] of this.#workers) {
      if (members.some((member) => placeOf(member) === placeOf(known.member))) continue;
      runtime.log.write('warn', 'cluster no longer in the project; the app is left there', { cluster: name });
      known.stop();
      this.#workers.delete(name);
    }
    const fresh = members
      .filter(({ name }) => !this.#workers.has(name))
      .map(
        (member) =>
          new ClusterWorker(fleet, member, { ...this.#options, onReached: (contact) => this.#admit(fleet, contact) }),
      );
    for (const member of fresh) {
      this.#workers.set(member.member.name, member);
      this.#ended.push(member.stopped);
    }
    const answering = async (member: ClusterWorker): Promise<ConnectedTarget[]> => {
      await member.tried;
      const contact =
        member.contact &&
        (fresh.includes(member)
          ? member.contact
          : await connectTarget({ ...fleet.env, signal }, fleet.spec, member.member));
      return contact && isConnected(contact) ? [contact] : [];
    };
    const contacts = await scoped(signal, (stop) => {
      const late = inBackground(systemClock.sleep(FIRST_CONTACT, stop).then(() => []));
      return Promise.all([...this.#workers.values()].map((member) => Promise.race([answering(member), late])));
    });
    // Their labels and taints are as the project has them now.
    return contacts.flat().map((contact) => ({
      ...contact,
      target: members.find(({ name }) => name === contact.target.name) ?? contact.target,
    }));
  }

  /** Refuses two entries that are one cluster, before either has been given anything. */
  async start(fleet: { env: AppEnv; spec: AppSpec }, members: readonly Target[]): Promise<void> {
    await this.enlist(fleet, members);
    if (this.#twins.length > 0) throw new TrueupError(this.#twins.slice(0, 1));
  }

  /** Until the signal is aborted. */
  async run(watchSource: SourceWatcher<FleetSource>): Promise<void> {
    const { signal } = this.#options;
    const handler: SourceHandler<FleetSource> = {
      onSource: (source) => this.#startRollout(source),
      onError: (problems, commit) => this.#workers.forEach((member) => member.refuse(problems, commit)),
    };
    while (!signal.aborted) {
      this.#watching = childController(signal);
      await watchSource(handler, this.#watching.signal);
    }
    await Promise.all(this.#ended);
  }

  unready(): string[] {
    const reasons = [...this.#workers].flatMap(([name, member]) =>
      this.#queued.has(name) ? `cluster ${name}: it waits for its wave` : this.#empty.has(name) ? [] : member.unready(),
    );
    return this.#workers.size > 0 ? reasons : ['the source has yet to be applied'];
  }

  #contacts(): ConnectedTarget[] {
    return [...this.#workers.values()].flatMap(({ contact }) => contact ?? []);
  }

  #admit(fleet: { env: AppEnv; spec: AppSpec }, contact: ConnectedTarget): Problem | undefined {
    const twin = twinOf(contact, this.#contacts());
    if (twin) this.#twins = [twinProblem(fleet.spec, contact, twin)];
    return twin && this.#twins[0];
  }

  #startRollout(source: FleetSource): void {
    const { runtime, signal } = this.#options;
    this.#rolling.abort();
    const rolling = (this.#rolling = childController(signal));
    for (const [name, member] of this.#workers)
      if (!source.byCluster.has(name)) void inBackground(this.#reloadOnReturn(member, rolling.signal));
    this.#rollOut(source, rolling.signal).catch(
      (error: unknown) =>
        rolling.signal.aborted || runtime.log.write('error', 'rollout failed', { problems: problemsOf(error) }),
    );
  }

  /** The feed starts afresh, and so renders for the cluster that it had to do without. */
  async #reloadOnReturn(member: ClusterWorker, signal: AbortSignal): Promise<void> {
    do await systemClock.sleep(FIRST_CONTACT, signal);
    while (!(await member.isReachable(signal)));
    this.#watching.abort();
  }

  async #rollOut(source: FleetSource, signal: AbortSignal): Promise<void> {
    const { runtime, options } = this.#options;
    const names = [...this.#workers.keys()];
    // One that only reports writes nothing, so it has nothing to pace.
    const all = options.reportOnly ? [{ clusters: names, soak: 0, maxParallel: Infinity }] : source.waves;
    const waves = all
      .map((wave) => ({ ...wave, clusters: wave.clusters.filter((name) => names.includes(name)) }))
      .filter(({ clusters }) => clusters.length > 0);
    const started = systemClock.now();
    this.#queued.clear();
    for (const name of names) this.#queued.add(name);
    for (const [index, { clusters, soak, maxParallel }] of waves.entries()) {
      const isGate = index < waves.length - 1;
      const limit = limiter(maxParallel);
      runtime.log.write('info', 'wave started', {
        wave: index + 1,
        clusters: clusters.join(', '),
        commit: source.commit,
      });
      const turns = clusters.map(async (name) => {
        const [member, own] = [this.#workers.get(name), source.byCluster.get(name)];
        const isOffered = await limit(async () => {
          signal.throwIfAborted();
          this.#queued.delete(name);
          if (!member || !own || !(await this.#deliver(member, { ...own, commit: source.commit }, signal)))
            return false;
          if (isGate || clusters.length > maxParallel) await this.#untilSteady(member, own, 0, signal);
          return true;
        });
        if (isOffered && isGate && soak > 0 && member && own) await this.#soak(member, own, soak, started, signal);
      });
      for (const name of this.#queued)
        if (!clusters.includes(name) || clusters.length > maxParallel) this.#workers.get(name)?.hold();
      await Promise.all(turns);
    }
  }

  /** False if the cluster gets no object. Nothing is removed from it for that. */
  async #deliver(member: ClusterWorker, source: RenderedSource, signal: AbortSignal): Promise<boolean> {
    const { name } = member.member;
    this.#empty.delete(name);
    if (source.objects.length > 0) member.offer(source);
    else if (await this.#parentOf(member, signal))
      member.refuse(
        [
          {
            message: 'the cluster gets no object, which would remove the whole app from it',
            hint: `if that is meant, run \`trueup apply --remove-from ${name}\``,
          },
        ],
        source.commit,
      );
    else this.#empty.add(name);
    return source.objects.length > 0;
  }

  async #soak(
    member: ClusterWorker,
    source: RenderedSource,
    duration: number,
    started: number,
    signal: AbortSignal,
  ): Promise<void> {
    const latest = (await this.#parentOf(member, signal))?.history.at(-1);
    // A revision's time is rounded down to the second.
    const left = soakLeft(
      duration,
      latest && Date.parse(latest.time) < started - 1000 ? latest : undefined,
      systemClock.now(),
    );
    if (left > 0)
      this.#options.runtime.log.write('info', 'soaking', { cluster: member.member.name, for: describeDuration(left) });
    await this.#untilSteady(member, source, left, signal);
  }

  /** Until it has been ready for so long without a break. One that is down delays nobody. */
  async #untilSteady(
    member: ClusterWorker,
    source: RenderedSource,
    duration: number,
    signal: AbortSignal,
  ): Promise<void> {
    for (let readySince: number | undefined; ;) {
      const standing = await member.standing(source, signal);
      readySince = standing === 'ready' ? (readySince ?? systemClock.now()) : undefined;
      if (standing === 'unreachable')
        return this.#options.runtime.log.write('warn', 'wave goes on without a cluster that is unreachable', {
          cluster: member.member.name,
        });
      if (readySince !== undefined && systemClock.now() - readySince >= duration) return;
      await systemClock.sleep(LOOK_EVERY, signal);
    }
  }

  async #parentOf({ contact }: ClusterWorker, signal: AbortSignal): Promise<ApplySetParent | undefined> {
    return (
      contact &&
      readApplySetParent(contact.cluster.client.with({ signal, retryTimeout: 1000 }), contact.app).catch(
        () => undefined,
      )
    );
  }
}
