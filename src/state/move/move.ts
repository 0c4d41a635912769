// What a move and its abort share: the Lease, the journal, and finding the objects on either side.

import { messageOf, TrueupError, type Problem } from '../../base/errors.ts';
import type { ResourceObject } from '../../engine/resource/verbatim.ts';
import { ApiError, ConnectionError } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { discover } from '../../kube/discovery.ts';
import { Lease } from '../../kube/lease.ts';
import { clusterUid } from '../../kube/uids.ts';
import type { KubeObject } from '../../objects/types.ts';
import { RESTORED_ANNOTATION, type Checkpoint } from '../checkpoint.ts';
import { RuleResolver, type ResolvedKindPolicy } from '../policy/rules.ts';
import type { RestorePlan } from '../restore/plan.ts';
import { readNamespace, directReader, type NamespaceReader } from '../save/snapshot.ts';
import type { SaveOptions } from '../save/save.ts';
import type { CheckpointStore } from '../storage/checkpoint-store.ts';
import { journalName, JournalStore, type MoveJournal, type MovePhase } from './journal.ts';
import type { OperatorWaitOptions } from './pause.ts';
import { removeWithoutFinalizers, type MarkedObject } from './removal.ts';

export interface MoveSide {
  readonly client: Client;
  readonly context: string;
  readonly namespace: string;
}

export interface MoveOptions extends OperatorWaitOptions, Pick<SaveOptions, 'encrypts' | 'plaintext'> {
  readonly name: string;
  readonly source: MoveSide;
  readonly destination: MoveSide;
  /** Empty to go on with those of the move that is under way. */
  readonly policies: readonly ResolvedKindPolicy[];
  readonly openStore: (fenced: (client: Client) => Client) => CheckpointStore;
  readonly deletesSource: boolean;
  readonly allowIncomplete: boolean;
  readonly onPhase: (phase: MovePhase) => void;
  readonly onWarning: (warning: Problem) => void;
  /** Shows what a new move would do, and throws to stop it. */
  readonly approve: (plan: RestorePlan) => Promise<void>;
}

/** One process at a time, so that a move and its abort cannot cross. */
export async function withMoveLease<Result>(
  options: MoveOptions,
  task: (move: Move) => Promise<Result>,
): Promise<Result> {
  const { source, destination, name, timeout, onWaiting } = options;
  const home = await readNamespace(source.client, source.namespace).catch((error: unknown) => {
    const hint =
      "what a move has paused there waits for its finalizers: take those off, since lifting the pause sets off the operator's clean-up";
    throw error instanceof ApiError || error instanceof ConnectionError
      ? error
      : new TrueupError({ message: messageOf(error), hint });
  });
  if (home === 'missing') throw new TrueupError(`the namespace "${source.namespace}" does not exist`);
  const end = source.client.clock.now() + timeout;
  let said: string | undefined;
  const onHeld = (holder: string): void => {
    if (source.client.clock.now() > end) throw new TrueupError(`${holder} is still running this move`);
    if (holder !== said) onWaiting(`${(said = holder)} holds the move's Lease`);
  };
  const lease = await Lease.acquire(source.client, { metadata: journalName(name, source.namespace), onHeld });
  const fenced = (client: Client): Client => client.fencedBy((signal) => lease.confirm(signal));
  try {
    const sides = {
      source: { ...source, client: fenced(source.client) },
      destination: { ...destination, client: fenced(destination.client) },
    };
    const journals = new JournalStore(sides.source.client, journalName(name, source.namespace));
    return await task(new Move({ ...options, ...sides }, options.openStore(fenced), journals, await journals.read()));
  } finally {
    await lease.release();
  }
}

export class Move {
  readonly options: MoveOptions;
  readonly store: CheckpointStore;
  readonly journals: JournalStore;
  journal: MoveJournal | undefined;

  constructor(options: MoveOptions, store: CheckpointStore, journals: JournalStore, journal: MoveJournal | undefined) {
    this.options = options;
    this.store = store;
    this.journals = journals;
    this.journal = journal;
  }

  is(...phases: readonly MovePhase[]): boolean {
    return this.journal !== undefined && phases.includes(this.journal.phase);
  }

  async enter(phase: MovePhase, news: Partial<MoveJournal> = {}): Promise<void> {
    const journal = { ...this.journal, ...news, phase } as MoveJournal;
    await this.journals.write(journal);
    this.journal = journal;
    this.options.onPhase(phase);
  }

  reader(side: MoveSide): Promise<NamespaceReader> {
    return readerOf(side, this.journal?.kinds ?? []);
  }

  /** An object that has been marked is part of the move, whatever has become of its labels. */
  readerWithoutSelectors(side: MoveSide): Promise<NamespaceReader> {
    return readerOf(side, this.journal?.kinds.map((policy) => ({ ...policy, selector: undefined })) ?? []);
  }

  /** One that is gone cannot be asked who it is, so then its context's name must do. */
  async checkDestination(isGone = false): Promise<void> {
    const [{ destination }, { context, uid, namespace }] = [this.options, (this.journal as MoveJournal).destination];
    // Either run may have been a user's who could not read the cluster's UID.
    const now = isGone ? destination.context : await clusterIdOf(destination);
    const isSame = uid === context || now === destination.context ? context === destination.context : uid === now;
    if (!isSame || namespace !== destination.namespace)
      throw new TrueupError({
        message: `this move was begun to the namespace ${namespace} of ${context}`,
        hint: 'go on with it there, or --abort it there',
      });
  }

  /** A watch may have saved over it since, under the same name. */
  async checkpoint(): Promise<Checkpoint> {
    const { name } = this.options;
    const revisions = (await this.store.list())
      .filter((summary) => summary.name === name)
      .map(({ revision }) => revision);
    for (const revision of revisions.toReversed()) {
      const checkpoint = await this.store.read(name, revision);
      if (checkpoint && checkpoint.id === this.journal?.checkpoint) return checkpoint;
    }
    throw new TrueupError({
      message: `${this.store.description} no longer has the checkpoint of this move`,
      hint: '--abort needs none',
    });
  }

  isRestored({ object }: ResourceObject): boolean {
    return object.metadata.annotations?.[RESTORED_ANNOTATION] === this.journal?.checkpoint;
  }

  /** By their marks, since a run that was cut short may have left objects that nothing refers to any more, or yet. */
  async listMarked(side: MoveSide, isMarked: (item: ResourceObject) => boolean): Promise<MarkedObject[]> {
    const { rules, list } = await this.reader(side);
    const found = (this.journal?.kinds ?? [])
      .flatMap(({ kind }) => rules.resourceOf(kind) ?? [])
      .map(async (resource) => {
        const { pause } = await rules.of(resource);
        return [...(await list(resource))].map((object) => ({ resource, object, pause })).filter(isMarked);
      });
    return (await Promise.all(found)).flat();
  }

  async remove(
    { client, namespace }: MoveSide,
    doomed: readonly MarkedObject[],
    carried: (object: KubeObject) => boolean,
  ): Promise<void> {
    for (const warning of await removeWithoutFinalizers(client, namespace, doomed, carried))
      this.options.onWarning(warning);
  }
}

export async function readerOf(
  { client, namespace }: MoveSide,
  policies: readonly ResolvedKindPolicy[],
): Promise<NamespaceReader> {
  return directReader(client, namespace, new RuleResolver(client, await discover(client), policies));
}

export async function clusterIdOf({ client, context }: MoveSide): Promise<string> {
  return (await clusterUid(client)) ?? context;
}
