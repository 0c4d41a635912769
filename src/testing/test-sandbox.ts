// What a test does with a sandbox: run controllers, change objects, and wait for the outcome.

import { childController } from '../base/async.ts';
import { describeDuration } from '../base/clock.ts';
import { describeProblem, describeRef, failOn, TrueupError, type Problem } from '../base/errors.ts';
import { pollUntil } from '../base/retry.ts';
import type { Admission } from '../compose/admission/define.ts';
import type { Controller } from '../compose/in-process/define.ts';
import type { Kind, Live } from '../compose/in-process/kinds.ts';
import { isController, parseInProcessOptions } from '../compose/in-process/options.ts';
import type {
  ControllerLogEntry,
  RunningController,
  StartControllerOptions,
} from '../compose/in-process/start-options.ts';
import { startController } from '../compose/in-process/start.ts';
import type { Client } from '../kube/client.ts';
import type { Cluster } from '../kube/cluster.ts';
import { toPlain } from '../objects/data/plain.ts';
import { stringAt, type JsonObject } from '../objects/data/values.ts';
import { terminationBlockers } from '../objects/readiness/readiness.ts';
import type { KubeObject } from '../objects/types.ts';
import { completed, invalidArgument, parseName, type KindName } from './given.ts';
import { TestClient, type Located } from './test-client.ts';
import type { GivenParent, KindOf, WithConditions } from './types.ts';
import { expectCondition, expectTrue } from './wait.ts';

type Stored<K extends Kind | Controller> = Live<KindOf<K>> & {
  status?: WithConditions<NonNullable<Live<KindOf<K>>['status']>>;
};

/** A function that only asserts would never be true. */
type NotVoid<Result> = unknown extends Result ? Result : [Awaited<Result>] extends [void] ? never : Result;

interface Patience {
  /** In milliseconds. The default is 20 seconds. */
  readonly timeout?: number | undefined;
}

interface StartInSandbox extends Omit<StartControllerOptions, 'cluster'>, Patience {
  /** Run with the roles that `trueup install controller` prints, in place of an administrator's rights. */
  readonly asInstalled?: boolean | undefined;
}

const DEFAULT_TIMEOUT = 20_000;
const POLL_INTERVAL = { first: 10, longest: 100 };
const COMPLAINTS_SHOWN = 5;

/**
 * A sandbox, as its administrator. A `kind` is an `apiVersion` and a `kind`, or a controller for that of its parents.
 * A `name` is `NAME` or `NAMESPACE/NAME`.
 */
export class TestSandbox {
  /** The path of its kubeconfig, for kubectl and other clients. */
  readonly kubeconfig: string;
  /** For the functions of `trueup`. */
  readonly cluster: Cluster;
  /** What its controllers have logged. */
  readonly log: ControllerLogEntry[] = [];
  readonly #stopping = childController();
  readonly #client: Client;
  readonly #objects: TestClient;
  readonly #running: RunningController[] = [];
  readonly #down: (() => Promise<void>) | undefined;

  /** @internal */
  constructor(kubeconfig: string, cluster: Cluster, down?: () => Promise<void>) {
    this.kubeconfig = kubeconfig;
    this.cluster = cluster;
    this.#client = cluster.client.with({ signal: this.#stopping.signal, retryTimeout: 3000 });
    this.#objects = new TestClient(this.#client, cluster.namespace);
    this.#down = down;
  }

  /** Starts controllers in this process, and waits until they run, with their CRDs and webhooks in place. */
  async start(
    controllers: Controller | Admission | readonly (Controller | Admission)[],
    { timeout, asInstalled, ...options }: StartInSandbox = {},
  ): Promise<RunningController> {
    const logged = this.log.length;
    const running = await startController(controllers, {
      ...options,
      cluster: asInstalled ? await this.#install([controllers].flat(), options) : this.cluster,
      signal: childController(this.#stopping.signal, options.signal).signal,
      log: (entry) => {
        this.log.push(entry);
        options.log?.(entry);
      },
    });
    this.#running.push(running);
    try {
      await this.#until('the controller has not started', timeout, async () => {
        failOn(this.log.slice(logged).flatMap(lastingProblems));
        return running.unready().join('; ');
      });
    } catch (error) {
      await running.stop();
      throw error;
    }
    return running;
  }

  /** A server-side apply of whole objects, in their order; or of one, typed by its kind. Gives what was stored. */
  apply<const K extends Kind | Controller>(kind: K, object: NoInfer<GivenParent<KindOf<K>>>): Promise<Stored<K>>;
  apply(objects: readonly object[]): Promise<KubeObject[]>;
  apply(object: object): Promise<KubeObject>;
  async apply(first: object, second?: object): Promise<unknown> {
    if (second) return this.#objects.apply(completed(second, 'the object', kindNameOf(first)));
    if (!Array.isArray(first)) return this.#objects.apply(completed(first, 'the object'));
    const stored: KubeObject[] = [];
    for (const object of first.map((one, index) => completed(one, `objects[${index}]`)))
      stored.push(await this.#objects.apply(object));
    return stored;
  }

  /** A merge patch. Its `status` goes to the subresource, so a test can play another controller's part. */
  async patch<const K extends Kind | Controller>(kind: K, name: string, patch: object): Promise<Stored<K>> {
    const stored = await this.#objects.patch(await this.#locate(kind, name), toPlain(patch, false) as JsonObject);
    return stored as Stored<K>;
  }

  /** Undefined if there is no such object. */
  async get<const K extends Kind | Controller>(kind: K, name: string): Promise<Stored<K> | undefined> {
    return (await this.#objects.get(await this.#locate(kind, name))) as Stored<K> | undefined;
  }

  /** The default is every namespace. */
  async list<const K extends Kind | Controller>(
    kind: K,
    options: { namespace?: string; labelSelector?: string } = {},
  ): Promise<Stored<K>[]> {
    return (await this.#objects.list(kindNameOf(kind), options)) as Stored<K>[];
  }

  /**
   * Gives the object once it exists and has the condition, such as `Ready` or `Ready=False`, for its current generation;
   * or once the function's result is truthy. After the timeout it rejects with what it saw, and the controllers' errors.
   */
  async waitFor<const K extends Kind | Controller, Result>(
    kind: K,
    name: string,
    until?: string | ((object: Stored<K>) => NotVoid<Result>),
    { timeout }: Patience = {},
  ): Promise<Stored<K>> {
    const isCondition = typeof until === 'string';
    const expectation = isCondition ? expectCondition(until) : expectTrue((one) => !until || until(one as Stored<K>));
    const located = await this.#locate(kind, name);
    let object: KubeObject | undefined;
    await this.#until(`${describe(located)} is not ${isCondition ? until : 'as expected'}`, timeout, async () => {
      object = await this.#objects.get(located);
      return object ? expectation(object) : 'it does not exist';
    });
    return object as Stored<K>;
  }

  /** Waits until there is no such object, as after its controller or the garbage collector has deleted it. */
  async waitForDeletion(kind: Kind | Controller, name: string, { timeout }: Patience = {}): Promise<void> {
    await this.#untilGone(await this.#locate(kind, name), timeout);
  }

  /** Deletes the object if it exists, and waits until its finalizers have let it go. */
  async delete(kind: Kind | Controller, name: string, { timeout }: Patience = {}): Promise<void> {
    const located = await this.#locate(kind, name);
    const object = await this.#objects.get(located);
    if (!object) return;
    await this.#objects.delete(located, object);
    await this.#untilGone(located, timeout, object.metadata.uid);
  }

  /** Stops its controllers, and removes the control plane if `startSandbox` made it. */
  async stop(): Promise<void> {
    this.#stopping.abort(new TrueupError({ code: 'SandboxFailed', message: 'the sandbox has been stopped' }));
    try {
      await Promise.all(this.#running.map(({ stopped }) => stopped));
    } finally {
      this.cluster.close();
      await this.#down?.();
    }
  }

  /** Gives the cluster as the installation's ServiceAccount. */
  async #install(controllers: readonly (Controller | Admission)[], options: StartControllerOptions): Promise<Cluster> {
    const { installedRoles } = await import('./installed-roles.ts');
    const { objects, user } = installedRoles(controllers, options);
    await this.apply(objects);
    return this.cluster.with({ impersonate: { user } });
  }

  #locate(kind: Kind | Controller, name: string): Promise<Located> {
    if (typeof name !== 'string' || !/^([^/]+\/)?[^/]+$/.test(name))
      throw invalidArgument(`${JSON.stringify(name)} is not NAME or NAMESPACE/NAME`);
    return this.#objects.locate(kindNameOf(kind), parseName(name));
  }

  /** With a `uid`, an object that has been made anew under the name does not count. */
  #untilGone(located: Located, timeout: number | undefined, uid?: string): Promise<void> {
    return this.#until(`${describe(located)} is still there`, timeout, async () => {
      const object = await this.#objects.get(located);
      if (!object || (uid && object.metadata.uid !== uid)) return undefined;
      return object.metadata.deletionTimestamp ? terminationBlockers(object) : 'nothing has deleted it';
    });
  }

  /** Polls until `whyNot` has no reason left. */
  async #until(failure: string, timeout = DEFAULT_TIMEOUT, whyNot: () => Promise<string | undefined>): Promise<void> {
    let reason: string | undefined;
    const polling = { interval: POLL_INTERVAL, deadline: this.#client.clock.now() + timeout };
    if (await pollUntil(this.#client, polling, async () => !(reason = await whyNot()))) return;
    const complaints = this.log.filter(({ level }) => level === 'warn' || level === 'error').map(describeEntry);
    const lines = [...new Set(complaints)].slice(-COMPLAINTS_SHOWN).map((line) => `\n  logged: ${line}`);
    const message = `${failure} after ${describeDuration(timeout)}: ${reason}${lines.join('')}`;
    throw new TrueupError({ code: 'Timeout', message });
  }
}

function kindNameOf(kind: unknown): KindName {
  const given = isController(kind) ? parseInProcessOptions(kind).parent : kind;
  if (stringAt(given, 'apiVersion') && stringAt(given, 'kind')) return given as KindName;
  throw invalidArgument("a kind must be a controller, or such as { apiVersion: 'apps/v1', kind: 'Deployment' }");
}

function describe({ resource, namespace = '', name }: Located): string {
  return describeRef({ ...resource, namespace, name });
}

/** What keeps a controller from starting however long a test waits, such as a CRD that the server refuses. */
function lastingProblems({ message, problems = [] }: ControllerLogEntry): Problem[] {
  const isLasting = ({ code }: Problem): boolean => code === 'InvalidObject' || code === 'InvalidController';
  return message === 'controller cannot start yet' ? problems.filter(isLasting) : [];
}

function describeEntry({ message, object, watch, error, problems = [] }: ControllerLogEntry): string {
  const details = [object, watch, error].filter((detail) => typeof detail === 'string');
  return [message, ...details, problems.map(describeProblem).join('; ')].filter(Boolean).join(': ');
}
