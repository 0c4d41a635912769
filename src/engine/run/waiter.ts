// Waits for objects to be ready, by watching them, and gives up early when their Pods show that they never will be.

import { childController, deferred, scoped } from '../../base/async.ts';
import { describeDuration } from '../../base/clock.ts';
import { getOrSet, sortedUnique } from '../../base/collections.ts';
import { messageOf, TrueupError, type Problem } from '../../base/errors.ts';
import { pollUntil } from '../../base/retry.ts';
import { InformerCache } from '../../kube/informer-cache.ts';
import { EVENTS, fieldIs, PODS, REPLICA_SETS } from '../../kube/resource.ts';
import type { SharedInformer } from '../../kube/shared-informer.ts';
import { conditionOf, explain } from '../../objects/conditions.ts';
import { at, stringAt } from '../../objects/data/values.ts';
import { isBuiltInGroup } from '../../objects/identity.ts';
import { podTemplatePath } from '../../objects/pods.ts';
import { hidingFieldsBelow } from '../../objects/readiness/hiding.ts';
import { podFailureOf, type PodFailure } from '../../objects/readiness/pod-failure.ts';
import { readinessOf } from '../../objects/readiness/readiness.ts';
import type { StatusReader } from '../../objects/readiness/rules.ts';
import { childFinder, currentPods, type ChildFinder } from '../../objects/readiness/workload.ts';
import { hidingFieldsOf, holdsSecrets, type Scrub } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { App } from '../model/app.ts';
import { problemAt, type DesiredObject } from '../model/desired-object.ts';
import { waitingReporter } from '../model/progress.ts';
import { ControllerLeases } from '../record/controller-lease.ts';
import type { RunContext } from './context.ts';

export interface WaitTarget {
  readonly desired: DesiredObject;
  /** As our write returned them, so that an older state in the cache is not mistaken for its result. */
  readonly uid: string | undefined;
  readonly generation?: number | undefined;
  readonly isNew?: boolean;
  /** Something depends on its work, so it is waited for even while it is suspended. */
  readonly mustRun?: boolean;
  /** It lacks the app's label, must run too, and if it is a Pod must run to its end. */
  readonly isHook?: boolean;
}

interface Unready {
  readonly state: 'waiting' | 'failed';
  readonly message: string;
  /** The object whose Events may explain it. */
  readonly involved?: KubeObject;
  /** Hides what the live objects hold, which need not be what is declared now. */
  readonly scrub?: Scrub;
}

/** `suspension` says how it is at rest, if that alone ends the wait. */
type WaitResult = { readonly state: 'ready'; readonly suspension?: string } | Unready;

/** How long a new custom resource gets to show a status, before it counts as a kind that has none. */
const FIRST_STATUS_TIMEOUT = 3000;
const MOST_EVENT_LOOKUPS = 10;

export class Waiter {
  /** By UID: whether each Job that was seen to end has completed. */
  readonly endedJobs = new Map<string, boolean>();
  readonly #run: RunContext;
  readonly #app: App;
  readonly #statusReader: StatusReader;
  readonly #stop: AbortController;
  /** Not shared with other code, whose informers might not have seen this run's writes yet. */
  readonly #cache: InformerCache;
  /** By UID: the last state of each Job that was deleted during the wait. */
  readonly #deletedJobs = new Map<string | undefined, KubeObject>();
  /** When each transient state was first seen. */
  readonly #since = new Map<string, number>();
  #change = deferred();

  constructor(run: RunContext, app: App, statusReader: StatusReader) {
    this.#statusReader = statusReader;
    this.#run = run;
    this.#app = app;
    this.#stop = childController(run.client.signal);
    const wake = (): void => {
      this.#change.resolve();
      this.#change = deferred();
    };
    this.#cache = new InformerCache(run.client.with({ signal: this.#stop.signal }), {
      onChange: wake,
      onSync: wake,
      onError: wake,
      onDelete: (last) => last.kind === 'Job' && this.#deletedJobs.set(last.metadata.uid, last),
    });
  }

  close(): void {
    this.#stop.abort();
  }

  /** Starts to watch ahead of a write. A Job with a short TTL could otherwise end and go before it is seen. */
  async watch(desired: DesiredObject): Promise<void> {
    const informer = this.#informerFor(desired);
    await pollUntil(this.#run.client, { interval: 5, deadline: this.#run.deadline() }, () =>
      Boolean(informer.hasSynced || informer.error),
    );
  }

  async untilReady(targets: readonly WaitTarget[]): Promise<void> {
    const run = this.#run;
    const { clock, signal } = run.client;
    const [started, deadline] = [clock.now(), run.deadline()];
    const pending = new Map(
      targets
        .filter(({ desired }) => needsWaiting(desired, this.#statusReader))
        .map((target) => [target, waitingReporter(run, target.desired.ref)]),
    );
    const reported = new Set<WaitTarget>();
    while (pending.size > 0) {
      const change = this.#change.promise;
      const children = new Map<string, ChildFinder | undefined>();
      const unready = new Map<WaitTarget, Unready>();
      for (const [target, report] of pending) {
        const result = await this.#evaluate(target, children);
        if (result.state === 'ready') {
          pending.delete(target);
          if (result.suspension) {
            const message = `is not waited for, since it is suspended: ${result.suspension}`;
            run.emit({ type: 'warning', warning: { code: 'Suspended', object: target.desired.ref, message } });
          }
          if (reported.has(target) && !target.isHook)
            run.emit({ type: 'settled', object: target.desired.ref, state: 'ready' });
          continue;
        }
        unready.set(target, result);
        if (result.state === 'waiting' && result.message && reported.add(target))
          report(scrubbed(result.message, target, result));
      }
      const failed = [...unready].filter(([, { state }]) => state === 'failed');
      const [never, late] = targets[0]?.isHook
        ? ['has failed', 'has not ended']
        : ['will not become ready', 'is not ready'];
      if (failed.length > 0) throw await this.#failure(failed, never);
      if (pending.size === 0) return;
      if (clock.now() >= deadline)
        throw await this.#failure([...unready], `${late} after ${describeDuration(clock.now() - started)}`);
      await scoped(signal, (stop) => Promise.race([change, clock.sleep(Math.min(1000, deadline - clock.now()), stop)]));
      // A rollout changes many things at once; a short pause lets them be evaluated together.
      await clock.sleep(10, signal);
    }
  }

  #informerFor({ resource, ref: { namespace, name } }: DesiredObject, isHook = false): SharedInformer {
    const selector = isHook ? { name } : { labelSelector: this.#app.selector };
    return this.#cache.informerFor(resource, { namespace, ...selector, transform });
  }

  async #evaluate(
    { desired, uid, generation = 0, isNew, isHook, mustRun = isHook }: WaitTarget,
    children: Map<string, ChildFinder | undefined>,
  ): Promise<WaitResult> {
    const { resource, ref, key } = desired;
    const informer = this.#informerFor(desired, isHook);
    this.#run.client.signal?.throwIfAborted();
    if (informer.error) return { state: 'failed', message: `it cannot be watched: ${messageOf(informer.error)}` };
    if (!informer.hasSynced) return { state: 'waiting', message: '' };

    const object = informer.get(ref);
    // A Job can finish and be cleaned up before it is looked at.
    const last = object ?? this.#deletedJobs.get(uid);
    if (desired.kind === 'Job.batch' && uid && last?.metadata.uid === uid) {
      const { state, message, suspended } = readinessOf({
        ...last,
        metadata: { ...last.metadata, deletionTimestamp: undefined },
      });
      const hasEnded = state !== 'progressing' && !suspended;
      if (hasEnded) this.endedJobs.set(uid, state === 'ready');
      if (!object || object.metadata.deletionTimestamp)
        return hasEnded && state === 'ready'
          ? { state }
          : { state: 'failed', message: hasEnded ? message : 'it was deleted' };
    }
    if (!object || object.metadata.uid !== uid) {
      if (this.#age(`${key} ${uid} missing`) < FIRST_STATUS_TIMEOUT) return { state: 'waiting', message: '' };
      return at(desired.object, 'spec.ttlSecondsAfterFinished') === undefined
        ? { state: 'failed', message: 'it was deleted' }
        : { state: 'ready' };
    }
    if ((object.metadata.generation ?? 0) < generation) return { state: 'waiting', message: '' };

    const { state, message, suspended } = this.#statusReader.readinessOf(object);
    if (suspended) return mustRun ? { state: 'waiting', message } : { state: 'ready', suspension: message };
    if (isHook && ref.kind === 'Pod' && state === 'ready' && at(object, 'status.phase') !== 'Succeeded')
      return { state: 'waiting', message: 'running', involved: object };
    if (state === 'ready') {
      // This run may be the one that starts the process, so its absence is no failure yet.
      const stale = await new ControllerLeases(this.#run.client).check(object);
      if (stale?.state === 'failed') return { state: 'waiting', message: stale.message };
      const mayGetStatus = isNew && resource.hasStatus && !isBuiltInGroup(ref.group) && object.status === undefined;
      return mayGetStatus && this.#age(`${key} ${uid} new`) < FIRST_STATUS_TIMEOUT
        ? { state: 'waiting', message: 'it has no status yet' }
        : { state };
    }
    const isWorkload = podTemplatePath(desired.kind) !== undefined;
    const childrenOf = isWorkload
      ? getOrSet(children, ref.namespace, () => this.#childrenIn(ref.namespace))
      : childFinder([]);
    // What must be hidden in its message is not known yet.
    if (!childrenOf) return { state: 'waiting', message: '' };
    const pods = isWorkload ? currentPods(object, childrenOf) : [];
    const scrub: Scrub = (text) => hidingFieldsBelow(object, childrenOf)(text);
    for (const pod of pods) {
      const failure = podFailureOf(pod);
      if (!failure) continue;
      const isPermanent =
        state !== 'progressing' || (await this.#isPermanent(failure, pod, Boolean(isHook) || ref.kind === 'Job'));
      const cause = pod === object ? failure.message : `Pod ${pod.metadata.name}: ${failure.message}`;
      return { state: isPermanent ? 'failed' : 'waiting', message: `${message}; ${cause}`, involved: pod, scrub };
    }
    const rejection = conditionOf(object, 'ReplicaFailure');
    const isRefused =
      rejection?.status === 'True' && this.#age(`${key} ${explain(rejection, '')}`) > this.#run.client.timings.podGrace;
    const involved = pods.find((pod) => readinessOf(pod).state !== 'ready') ?? object;
    return { state: state !== 'progressing' || isRefused ? 'failed' : 'waiting', message, involved, scrub };
  }

  /** Undefined until they have been listed, or that has failed. */
  #childrenIn(namespace: string): ChildFinder | undefined {
    const informers = [PODS, REPLICA_SETS].map((kind) => this.#cache.informerFor(kind, { namespace, transform }));
    if (informers.some(({ hasSynced, error }) => !hasSynced && !error)) return undefined;
    return childFinder(informers.flatMap((informer) => informer.list()));
  }

  async #isPermanent({ reason, message, mayClear }: PodFailure, pod: KubeObject, mayRetry: boolean): Promise<boolean> {
    // A Job or a hook has its own budget for Pods that fail, and a volume can take minutes to provision.
    if (mayRetry && ['Error', 'CrashLoopBackOff'].includes(reason)) return false;
    if (!mayClear) return true;
    const failure = `${pod.metadata.uid} ${reason}`;
    if (this.#age(failure) < this.#run.client.timings.podGrace || /unbound .*PersistentVolumeClaims/.test(message))
      return false;
    const isNodeComing =
      reason === 'Unschedulable' &&
      (await this.#eventsOf(pod)).some((event) => ['TriggeredScaleUp', 'Nominated'].includes(String(event.reason)));
    if (isNodeComing) this.#since.delete(failure);
    return !isNodeComing;
  }

  #age(state: string): number {
    const now = this.#run.client.clock.now();
    return now - getOrSet(this.#since, state, () => now);
  }

  async #failure(results: readonly [WaitTarget, Unready][], headline: string): Promise<TrueupError> {
    const problems = results.map(async ([target, result], index): Promise<Problem> => {
      const { message, involved } = result;
      const events = involved && index < MOST_EVENT_LOOKUPS ? await this.#eventsOf(involved) : [];
      const warnings = events.filter(({ type }) => type === 'Warning').map((event) => stringAt(event, 'message') ?? '');
      const news = sortedUnique(warnings.filter((warning) => !message.includes(warning)).slice(-3));
      const lines = [message ? `${headline}: ${message}` : headline, ...news.map((event) => `event: ${event}`)];
      return problemAt(target.desired, [], 'NotReady', scrubbed(lines.join('\n'), target, result));
    });
    return new TrueupError(await Promise.all(problems));
  }

  /** Events only add to a diagnosis, so failing to read them is no failure. */
  async #eventsOf({ metadata: { namespace = 'default', uid = '' } }: KubeObject): Promise<KubeObject[]> {
    const options = { namespace, fieldSelector: fieldIs('involvedObject.uid', uid) };
    const client = this.#run.client.with({ retryTimeout: 0 });
    const list = await client.list(EVENTS, options).catch(() => undefined);
    return list?.items ?? [];
  }
}

function scrubbed(text: string, { desired }: WaitTarget, { scrub }: Unready): string {
  return hidingFieldsOf(desired.object)(scrub?.(text) ?? text);
}

function needsWaiting(desired: DesiredObject, rules: StatusReader): boolean {
  const { resource, kind } = desired;
  return (
    rules.covers(resource) &&
    resource.verbs.includes('watch') &&
    (kind !== 'Service' || rules.hasRuleFor(resource) || at(desired.object, 'spec.type') === 'LoadBalancer')
  );
}

/** A namespace can have many Pods, and these parts are most of their size. */
function transform(object: KubeObject): KubeObject {
  delete object.metadata.managedFields;
  if (['Pod', 'CustomResourceDefinition'].includes(object.kind) && !holdsSecrets(object)) delete object.spec;
  return object;
}
