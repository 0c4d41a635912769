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
import { Rules, type SettledPolicy } from '../policy/rules.ts';
import { capture } from './capture.ts';
import { save, type Saving } from './save.ts';

export interface Watching extends Omit<Saving, 'now'> {
  readonly namespace: string;
  readonly policies: readonly SettledPolicy[];
}

const KEY = 'checkpoint';
/** Changes come in bursts, which share one revision. */
const GATHERING = 300;
/** A source that is being emptied loses its objects one by one. None is dropped until that has stopped. */
const DELETIONS_SETTLE = 1000;

export class StateWatch {
  readonly stopped: Promise<void>;
  readonly #runtime: Runtime;
  readonly #client: Client;
  readonly #watching: Watching;
  readonly #queue: WorkQueue;
  readonly #informers = new Map<string, Informer>();
  readonly #known: Parameters<typeof capture>[1] = new WeakMap();
  #rules: Rules | undefined;
  #saved: Checkpoint | undefined;
  #troubles = ['it has yet to be saved'];
  #warnings = new Set<string>();
  #lastDeletion = -Infinity;

  constructor(runtime: Runtime, client: Client, watching: Watching) {
    const { clock, signal = new AbortController().signal } = client;
    this.#runtime = runtime;
    this.#client = client;
    this.#watching = watching;
    const pace = { clock, signal, workers: 1, firstBackoff: 500, longestBackoff: 15_000 };
    this.#queue = runtime.queue(`state-${watching.name}`, {
      ...pace,
      handle: () => this.#save(),
      onError: (_, error) => this.#failed(error),
    });
    const labels = { checkpoint: watching.name };
    runtime.gauge(
      'trueup_state_current',
      'Whether the checkpoint is complete, and the last save succeeded.',
      ['checkpoint'],
      () => [[labels, Number(this.#troubles.length === 0)]],
      signal,
    );
    this.#queue.add(KEY);
    this.stopped = untilAborted(signal).then(() => this.#queue.untilIdle());
  }

  unready(): string[] {
    return this.#troubles;
  }

  async #save(): Promise<void> {
    const [client, { namespace, policies, name, startOver }] = [this.#client, this.#watching];
    const rules = (this.#rules ??= new Rules(client, await discover(client), policies));
    const source = { client, namespace, rules, list: (resource: Resource) => this.#list(resource) };
    const saving = { ...this.#watching, now: client.clock.now(), startOver: startOver && !this.#saved, mayDrop: true };
    const { checkpoint, revision, bytesWritten, warnings } = await save(saving, async () => {
      const taken = await capture(source, this.#known);
      const wait = this.#lastDeletion + DELETIONS_SETTLE - client.clock.now();
      saving.mayDrop = wait <= 0;
      if (wait > 0) this.#queue.addAfter(KEY, wait);
      else if ([...(this.#saved?.entries.keys() ?? [])].some((key) => !taken.objects.has(key)))
        await this.#checkKindsStay(rules);
      return taken;
    });
    const { log } = this.#runtime;
    if (bytesWritten > 0 || !this.#saved)
      log.write('info', 'saved', { checkpoint: name, revision, objects: checkpoint.entries.size, bytes: bytesWritten });
    for (const warning of warnings)
      if (!this.#warnings.has(describeProblem(warning))) log.write('warn', 'warning', { problems: [warning] });
    this.#warnings = new Set(warnings.map(describeProblem));
    this.#saved = checkpoint;
    this.#troubles = checkpoint.missing.length > 0 ? ['the checkpoint is incomplete'] : [];
    // The kind of what is missing may be missing too.
    if (checkpoint.missing.some(({ to }) => !this.#informers.has(to.split('/', 1)[0] ?? ''))) {
      this.#rules = undefined;
      this.#queue.addAfter(KEY, 15_000);
    }
  }

  /** Deleting a CRD deletes its objects, and not because anybody has finished with them. */
  async #checkKindsStay(rules: Rules): Promise<void> {
    for (const { plural, group } of rules.selectedKinds.filter((kind) => !isBuiltInGroup(kind.group))) {
      const crd = await this.#client
        .get(CRDS, { name: `${plural}.${group}` }, { metadataOnly: true })
        .catch(tolerate(403));
      if (crd?.metadata.deletionTimestamp) throw new TrueupError(`the CRD ${crd.metadata.name} is being deleted`);
    }
  }

  #failed(error: unknown): void {
    const problems = problemsOf(error);
    const troubles = problems.map(describeProblem);
    if (troubles.join() !== this.#troubles.join())
      this.#runtime.log.write('error', 'not saved, and will be tried again', { problems });
    [this.#troubles, this.#rules] = [troubles, undefined];
  }

  async #list(resource: Resource): Promise<Iterable<KubeObject>> {
    const informer = getOrSet(this.#informers, kindKey(resource), () => {
      const opened = this.#runtime.watch(this.#client, resource, { namespace: this.#watching.namespace });
      opened.subscribe({
        changed: (now, before) => opened.hasSynced && this.#changed(resource, now, before),
        listed: () => this.#saved && this.#queue.addAfter(KEY, GATHERING),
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
    if (matters) this.#queue.addAfter(KEY, GATHERING);
  }
}
