// Keeps a checkpoint current, from watches.

import { untilAborted } from '../../base/async.ts';
import { getOrSet } from '../../base/collections.ts';
import { describeProblem, messageOf, problemsOf, TrueupError } from '../../base/errors.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { discover } from '../../kube/discovery.ts';
import { CRDS, type Resource } from '../../kube/resource.ts';
import { isBuiltInGroup, kindKey } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { Informer } from '../../kube/informer.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { WorkQueue } from '../../runtime/work-queue.ts';
import { localKeyOf, type Checkpoint } from '../checkpoint.ts';
import { RuleResolver, type ResolvedKindPolicy } from '../policy/rules.ts';
import { takeSnapshot } from './snapshot.ts';
import { saveSnapshot, type SaveOptions } from './save.ts';

export interface CheckpointWatcherOptions extends Omit<SaveOptions, 'now'> {
  readonly namespace: string;
  readonly policies: readonly ResolvedKindPolicy[];
}

const KEY = 'checkpoint';
/** Changes come in bursts, which share one revision. */
const DEBOUNCE = 300;
/** A source that is being emptied loses its objects one by one. None is dropped until that has stopped. */
const DELETIONS_SETTLE = 1000;

export class CheckpointWatcher {
  readonly stopped: Promise<void>;
  readonly #runtime: Runtime;
  readonly #client: Client;
  readonly #options: CheckpointWatcherOptions;
  readonly #queue: WorkQueue;
  readonly #informers = new Map<string, Informer>();
  readonly #known: Parameters<typeof takeSnapshot>[1] = new WeakMap();
  #rules: RuleResolver | undefined;
  #saved: Checkpoint | undefined;
  #unreadyReasons = ['it has yet to be saved'];
  #warnings = new Set<string>();
  #lastDeletion = -Infinity;

  constructor(runtime: Runtime, client: Client, options: CheckpointWatcherOptions) {
    const { clock, signal = new AbortController().signal } = client;
    this.#runtime = runtime;
    this.#client = client;
    this.#options = options;
    const pace = { clock, signal, workers: 1, firstBackoff: 500, longestBackoff: 15_000 };
    this.#queue = runtime.queue(`state-${options.name}`, {
      ...pace,
      handle: () => this.#save(),
      onError: (_, error) => this.#failed(error),
    });
    const labels = { checkpoint: options.name };
    runtime.gauge(
      'trueup_state_current',
      'Whether the checkpoint is complete, and the last save succeeded.',
      ['checkpoint'],
      () => [[labels, Number(this.#unreadyReasons.length === 0)]],
      signal,
    );
    this.#queue.add(KEY);
    this.stopped = untilAborted(signal).then(() => this.#queue.untilIdle());
  }

  unready(): string[] {
    return this.#unreadyReasons;
  }

  async #save(): Promise<void> {
    const [client, { namespace, policies, name, startOver }] = [this.#client, this.#options];
    const rules = (this.#rules ??= new RuleResolver(client, await discover(client), policies));
    const reader = { client, namespace, rules, list: (resource: Resource) => this.#list(resource) };
    const options = { ...this.#options, now: client.clock.now(), startOver: startOver && !this.#saved, mayDrop: true };
    const { checkpoint, revision, bytesWritten, warnings } = await saveSnapshot(options, async () => {
      const snapshot = await takeSnapshot(reader, this.#known);
      const wait = this.#lastDeletion + DELETIONS_SETTLE - client.clock.now();
      options.mayDrop = wait <= 0;
      if (wait > 0) this.#queue.addAfter(KEY, wait);
      else if ([...(this.#saved?.entries.keys() ?? [])].some((key) => !snapshot.objects.has(key)))
        await this.#checkKindsStay(rules);
      return snapshot;
    });
    const { log } = this.#runtime;
    if (bytesWritten > 0 || !this.#saved)
      log.write('info', 'saved', { checkpoint: name, revision, objects: checkpoint.entries.size, bytes: bytesWritten });
    for (const warning of warnings)
      if (!this.#warnings.has(describeProblem(warning))) log.write('warn', 'warning', { problems: [warning] });
    this.#warnings = new Set(warnings.map(describeProblem));
    this.#saved = checkpoint;
    this.#unreadyReasons = checkpoint.missing.length > 0 ? ['the checkpoint is incomplete'] : [];
    // The kind of what is missing may be missing too.
    if (checkpoint.missing.some(({ to }) => !this.#informers.has(to.split('/', 1)[0] ?? ''))) {
      this.#rules = undefined;
      this.#queue.addAfter(KEY, 15_000);
    }
  }

  /** Deleting a CRD deletes its objects, and not because anybody has finished with them. */
  async #checkKindsStay(rules: RuleResolver): Promise<void> {
    for (const { plural, group } of rules.selectedKinds.filter((kind) => !isBuiltInGroup(kind.group))) {
      const crd = await this.#client
        .get(CRDS, { name: `${plural}.${group}` }, { metadataOnly: true })
        .catch(tolerate(403));
      if (crd?.metadata.deletionTimestamp) throw new TrueupError(`the CRD ${crd.metadata.name} is being deleted`);
    }
  }

  #failed(error: unknown): void {
    const problems = problemsOf(error);
    const unreadyReasons = problems.map(describeProblem);
    if (unreadyReasons.join() !== this.#unreadyReasons.join())
      this.#runtime.log.write('error', 'not saved, and will be tried again', { problems });
    [this.#unreadyReasons, this.#rules] = [unreadyReasons, undefined];
  }

  async #list(resource: Resource): Promise<Iterable<KubeObject>> {
    const informer = getOrSet(this.#informers, kindKey(resource), () => {
      const opened = this.#runtime.watch(this.#client, resource, { namespace: this.#options.namespace });
      opened.subscribe({
        changed: (now, before) => opened.hasSynced && this.#changed(resource, now, before),
        listed: () => this.#saved && this.#queue.addAfter(KEY, DEBOUNCE),
      });
      return opened;
    });
    if (!informer.hasSynced && !informer.error) await informer.untilAnswered();
    if (!informer.hasSynced || informer.error)
      throw new TrueupError(`${kindKey(resource)} cannot be watched: ${messageOf(informer.error)}`);
    return informer.values();
  }

  #changed(resource: Resource, now: KubeObject | undefined, before: KubeObject | undefined): void {
    const object = (now ?? before) as KubeObject;
    const [key, saved] = [localKeyOf(object), this.#saved];
    const isSaved = saved?.entries.has(key);
    // The namespace's other Secrets may be busy, and may be the store's own.
    const matters =
      isSaved !== false ||
      this.#rules?.selectedKinds.some((kind) => kindKey(kind) === kindKey(resource)) !== false ||
      object.metadata.ownerReferences?.length ||
      saved?.missing.some(({ to }) => to === key) ||
      this.#queue.isBusy;
    if (isSaved && !now) this.#lastDeletion = this.#client.clock.now();
    if (matters) this.#queue.addAfter(KEY, DEBOUNCE);
  }
}
