// Keeps a checkpoint current, from informers.

import { untilAborted } from '../../base/async.ts';
import { describeProblem, messageOf, problemsOf, TrueupError } from '../../base/errors.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import type { InformerCache } from '../../kube/informer-cache.ts';
import { CRDS, type Resource } from '../../kube/resource.ts';
import { isBuiltInGroup, kindKey, parseRefKey } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import { runWithLeaderElection, type Runtime, type Service, type WorkQueue } from '../../runtime/index.ts';
import { keyIn, type Checkpoint } from '../checkpoint.ts';
import { checkNamesKinds } from '../policy/rules.ts';
import { shareText } from '../text-pool.ts';
import { directReader, type StateReader } from './reader.ts';
import { saveSnapshot, type SaveOptions } from './save.ts';
import { takeSnapshot, type EntryCache } from './snapshot.ts';
import { OwnershipSurvey } from './survey.ts';

export interface WatchCheckpointOptions extends SaveOptions {
  readonly leaderElect?: boolean | undefined;
}

const KEY = 'checkpoint';
/** Changes come in bursts, which share one revision. */
const DEBOUNCE = 300;
/** A source that is being emptied loses its objects one by one. None is dropped until that has stopped. */
const DELETIONS_SETTLE = 1000;
const REDISCOVER_AFTER = 15_000;
/** No watch shows the first object of a kind that nothing owned before. It is likeliest to come after a change. */
const SURVEY_AFTER = { change: 30_000, quiet: 600_000 };

/** Saves the checkpoint whenever its objects change, until the client's signal is aborted. */
export function watchCheckpoint(runtime: Runtime, client: Client, options: WatchCheckpointOptions): Service {
  const { name, namespace, policies, leaderElect } = options;
  checkNamesKinds(policies);
  const election = leaderElect ? { lease: { namespace, name: `trueup.${name}.watch` } } : undefined;
  return runWithLeaderElection(runtime, client, election, (leading) => {
    // The store may be in another cluster, and its writes must stop with the leadership too.
    const { signal, beforeWrite } = leading.policy;
    const store = options.store.through((storeClient) => storeClient.with({ signal, beforeWrite }));
    return new CheckpointWatcher(runtime, leading, { ...options, store });
  });
}

class CheckpointWatcher implements Service {
  readonly stopped: Promise<void>;
  readonly #runtime: Runtime;
  readonly #client: Client;
  readonly #options: SaveOptions;
  readonly #queue: WorkQueue;
  readonly #cache: InformerCache;
  readonly #known: EntryCache = new WeakMap();
  readonly #survey: OwnershipSurvey;
  #surveyDue: number;
  #reader: StateReader | undefined;
  #saved: Checkpoint | undefined;
  #unreadyReasons = ['it has not been saved yet'];
  #warnings = new Set<string>();
  #lastDeletion = -Infinity;

  constructor(runtime: Runtime, client: Client, options: SaveOptions) {
    const { clock, signal = new AbortController().signal } = client;
    this.#runtime = runtime;
    this.#client = client;
    this.#options = options;
    this.#survey = new OwnershipSurvey(client);
    this.#surveyDue = clock.now() + SURVEY_AFTER.quiet;
    this.#cache = runtime.informerCache(client, {
      onChange: (object, old, { resource }) => {
        if (!object && old && this.#saved?.entries.has(keyIn(this.#saved.namespace, old)))
          this.#lastDeletion = clock.now();
        this.#onEvent(resource, (object ?? old) as KubeObject);
      },
      onSync: () => this.#saved && this.#queue.addAfter(KEY, DEBOUNCE),
    });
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
    const [client, { name, startOver }] = [this.#client, this.#options];
    const reader = await this.#currentReader();
    const options = { ...this.#options, startOver: startOver && !this.#saved };
    const { checkpoint, revision, bytesWritten, warnings } = await saveSnapshot(client.clock, options, async () => {
      const snapshot = await takeSnapshot(reader, this.#known);
      const wait = this.#lastDeletion + DELETIONS_SETTLE - client.clock.now();
      if (wait > 0) this.#queue.addAfter(KEY, wait);
      else
        await this.#checkKindsStay(
          reader,
          [...(this.#saved?.entries.keys() ?? [])].filter((key) => !snapshot.objects.has(key)),
        );
      return { snapshot, mayDrop: wait <= 0 };
    });
    const { log } = this.#runtime;
    if (bytesWritten > 0 || !this.#saved)
      log.write('info', 'saved', { checkpoint: name, revision, objects: checkpoint.entries.size, bytes: bytesWritten });
    for (const warning of warnings)
      if (!this.#warnings.has(describeProblem(warning))) log.write('warn', 'warning', { problems: [warning] });
    this.#warnings = new Set(warnings.map(describeProblem));
    this.#saved = checkpoint;
    this.#unreadyReasons = checkpoint.missing.length > 0 ? ['the checkpoint is incomplete'] : [];
    // A missing object's kind may not be served yet, so discovery is read again.
    if (checkpoint.missing.some(({ to }) => this.#cache.informers(parseRefKey(to)).length === 0)) {
      this.#reader = undefined;
      this.#queue.addAfter(KEY, REDISCOVER_AFTER);
    }
    const now = client.clock.now();
    if (bytesWritten > 0) this.#surveyDue = Math.min(this.#surveyDue, now + SURVEY_AFTER.change);
    this.#queue.addAfter(KEY, this.#surveyDue - now);
  }

  async #currentReader(): Promise<StateReader> {
    const [client, { namespace, policies }] = [this.#client, this.#options];
    const isSurveyDue = client.clock.now() >= this.#surveyDue;
    if (this.#reader && !isSurveyDue) return this.#reader;
    const direct = await directReader(client, namespace, policies);
    if (isSurveyDue) {
      await this.#survey.repeat(direct.rules, direct.scope);
      this.#surveyDue = client.clock.now() + SURVEY_AFTER.quiet;
    }
    this.#reader = { ...direct, survey: this.#survey, list: (resource) => this.#list(resource, direct.scope) };
    return this.#reader;
  }

  /** Objects that go with their CRD were not deleted on purpose, so their entries must stay. */
  async #checkKindsStay({ rules }: StateReader, goneKeys: readonly string[]): Promise<void> {
    if (goneKeys.length === 0) return;
    const gone = goneKeys.flatMap((key) => rules.resourceOf(kindKey(parseRefKey(key))) ?? []);
    for (const { plural, group } of new Set([...rules.selectedKinds, ...gone])) {
      if (isBuiltInGroup(group)) continue;
      const crd = await this.#client
        .get(CRDS, { name: `${plural}.${group}` }, { metadataOnly: true })
        .catch(tolerate(403));
      if (crd?.metadata.deletionTimestamp)
        throw new TrueupError({ code: 'Terminating', message: `the CRD ${crd.metadata.name} is being deleted` });
    }
  }

  #failed(error: unknown): void {
    const problems = problemsOf(error);
    const unreadyReasons = problems.map(describeProblem);
    if (unreadyReasons.join() !== this.#unreadyReasons.join())
      this.#runtime.log.write('error', 'not saved, and will be tried again', { problems });
    [this.#unreadyReasons, this.#reader] = [unreadyReasons, undefined];
  }

  async #list(resource: Resource, namespace: string): Promise<Iterable<KubeObject>> {
    // A kind stays in the version in which it was first watched.
    const [running] = this.#cache.informers({ group: resource.group, kind: resource.kind });
    const informer = running ?? this.#cache.informerFor(resource, { namespace, transform: this.#withSavedText });
    if (!informer.error) await this.#cache.waitForCacheSync(informer);
    // An informer whose watch fails is out of date, even if it has synced.
    if (informer.error)
      throw new TrueupError({
        code: 'WatchFailed',
        message: `${kindKey(resource)} cannot be watched: ${messageOf(informer.error)}`,
      });
    return informer.list();
  }

  /** An entry outlasts the object that it was made from, if that changes only in what is not saved, or is listed again. */
  readonly #withSavedText = (object: KubeObject): KubeObject => {
    shareText(object, this.#saved?.entries.get(keyIn(this.#saved.namespace, object))?.object);
    return object;
  };

  /** Ignores objects that cannot affect the checkpoint: other Secrets may be busy, and may be the store's own. */
  #onEvent(resource: Resource, object: KubeObject): void {
    const saved = this.#saved;
    const key = keyIn(saved?.namespace ?? '', object);
    const matters =
      !saved ||
      saved.entries.has(key) ||
      this.#reader?.rules.selectedKinds.some((kind) => kindKey(kind) === kindKey(resource)) !== false ||
      object.metadata.ownerReferences?.length ||
      saved.missing.some(({ to }) => to === key) ||
      this.#queue.isBusy;
    if (matters) this.#queue.addAfter(KEY, DEBOUNCE);
  }
}
