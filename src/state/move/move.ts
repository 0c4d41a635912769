// What a move and its abort share: the Lease, the journal, and finding the objects on either side.

import { attempt, problemsOf, TrueupError, type Problem } from '../../base/errors.ts';
import { isMarkedProtected, SecretStore, type SecretType } from '../../engine/index.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client, NamespacedName } from '../../kube/client.ts';
import { Lease } from '../../kube/lease.ts';
import { NAMESPACES } from '../../kube/resource.ts';
import { clusterUid } from '../../kube/uids.ts';
import { refTo } from '../../objects/identity.ts';
import { bytesIn } from '../../objects/redact.ts';
import type { ObjectMeta } from '../../objects/types.ts';
import { PROTECT_ANNOTATION } from '../../objects/well-known.ts';
import { isRestoredFrom, keyIn, STATE_FORMAT, type Checkpoint } from '../checkpoint.ts';
import type { ResolvedKindPolicy } from '../policy/schema.ts';
import type { RestorePlan } from '../restore/plan.ts';
import { TextPool } from '../text-pool.ts';
import { directReader, NamespaceTerminatingError, readExistingNamespace, type StateReader } from '../save/reader.ts';
import type { CheckpointStore } from '../storage/checkpoint-store.ts';
import type { MoveJournal, MovePhase } from '../storage/schemas.ts';
import type { ResourceObject } from '../writes.ts';
import type { OperatorWaitOptions } from './pause.ts';
import type { MarkedObject } from './removal.ts';

const JOURNAL: SecretType = { type: 'trueup.dev/move', description: 'the record of a move' };

export interface MoveSide {
  readonly client: Client;
  readonly context: string;
  readonly namespace: string;
}

export interface MoveOptions extends OperatorWaitOptions {
  readonly name: string;
  readonly source: MoveSide;
  readonly destination: MoveSide;
  /** May be empty if the move is under way, since its journal has them. */
  readonly policies: readonly ResolvedKindPolicy[];
  readonly store: CheckpointStore;
  readonly deletesSource: boolean;
  readonly allowIncomplete: boolean;
  /** Removing either side may delete the claims that were moved. */
  readonly allowDataLoss: boolean;
  readonly onPhase: (phase: MovePhase) => void;
  readonly onWarning: (warning: Problem) => void;
  /** Shows what a new move would do, and throws to stop it. */
  readonly approve: (plan: RestorePlan) => Promise<void>;
}

/**
 * Runs `task` under the move's Lease, so that a move and its abort never run at once. If the task fails after it has
 * entered a phase, `unfinished` tells the user how to go on.
 */
export async function withMoveLease<Result>(
  options: MoveOptions,
  unfinished: Problem,
  task: (move: Move) => Promise<Result>,
): Promise<Result> {
  const { source, destination, timeout, onWaiting, onWarning } = options;
  await readExistingNamespace(source.client, source.namespace).catch((error: unknown) => {
    if (!(error instanceof NamespaceTerminatingError)) throw error;
    const hint =
      "the objects that a move paused there wait for their finalizers; remove the finalizers, since unpausing would start the operator's clean-up";
    throw new TrueupError(error.problems.map((problem) => ({ ...problem, hint })));
  });
  const deadline = source.client.clock.now() + timeout;
  let lastHolder: string | undefined;
  const onHeld = (holder: string): void => {
    if (source.client.clock.now() > deadline)
      throw new TrueupError({ code: 'Timeout', message: `${holder} is still running this move` });
    if (holder !== lastHolder) onWaiting(`${(lastHolder = holder)} holds the move's Lease`);
  };
  const lease = await Lease.acquire(source.client, { metadata: journalName(options), onHeld });
  const fenced = (client: Client): Client => client.fencedBy((signal) => lease.confirm(signal));
  const move = new Move({
    ...options,
    source: { ...source, client: fenced(source.client) },
    destination: { ...destination, client: fenced(destination.client) },
    store: options.store.through(fenced),
  });
  try {
    await move.readJournal();
    return await task(move);
  } catch (error) {
    if (!move.hasEnteredPhase) throw error;
    // After an interruption, the caller reports the signal's reason in place of this error.
    if (source.client.signal?.aborted) onWarning(unfinished);
    throw new TrueupError([...problemsOf(error), unfinished]);
  } finally {
    await lease.release();
  }
}

/** The move's Lease has the same name. */
function journalName({ name, source }: MoveOptions): Required<NamespacedName> {
  return { namespace: source.namespace, name: `trueup.${name}.move` };
}

export class Move {
  readonly options: MoveOptions;
  /** A move reads both sides many times. */
  readonly pool = new TextPool();

  /** How far the move has come, if one is under way. It is kept at the source, so that an abort needs no destination. */
  journal: MoveJournal | undefined;
  /** Whether this process has written the journal. */
  hasEnteredPhase = false;
  readonly #secrets: SecretStore;
  #journalSecret: ObjectMeta | undefined;

  constructor(options: MoveOptions) {
    this.options = options;
    this.#secrets = new SecretStore(options.source.client, JOURNAL);
  }

  async readJournal(): Promise<void> {
    const secret = await this.#secrets.get(journalName(this.options));
    if (!secret) return;
    const { journalSchema, parseStored } = await import('../storage/schemas.ts');
    const stored = attempt((): unknown => JSON.parse(String(bytesIn(secret, 'journal'))));
    this.journal = parseStored(journalSchema, stored, `the move's journal, the Secret ${secret.metadata.name},`);
    this.#journalSecret = secret.metadata;
  }

  async deleteJournal(): Promise<void> {
    if (this.#journalSecret) await this.#secrets.delete(this.#journalSecret);
  }

  is(...phases: readonly MovePhase[]): boolean {
    return this.journal !== undefined && phases.includes(this.journal.phase);
  }

  async enter(phase: MovePhase, changes: Partial<MoveJournal> = {}): Promise<void> {
    const journal = { ...this.journal, ...changes, phase } as MoveJournal;
    const data = { journal: Buffer.from(JSON.stringify({ format: STATE_FORMAT, ...journal })) };
    const content = { ...journalName(this.options), data };
    this.#journalSecret = await this.#secrets.write(content, this.#journalSecret, { verb: 'patch' });
    this.journal = journal;
    this.hasEnteredPhase = true;
    this.options.onPhase(phase);
  }

  reader({ client, namespace }: MoveSide): Promise<StateReader> {
    return directReader(client, namespace, this.journal?.kinds ?? [], this.pool);
  }

  /** An object that has been marked is part of the move, even if its labels no longer match the selector. */
  readerWithoutSelectors({ client, namespace }: MoveSide): Promise<StateReader> {
    const kinds = this.journal?.kinds.map((policy) => ({ ...policy, selector: undefined }));
    return directReader(client, namespace, kinds ?? [], this.pool);
  }

  /** Refuses a destination other than the journal's. If that cluster is gone, only the contexts' names are compared. */
  async checkDestination(isGone = false): Promise<void> {
    const [{ destination }, { context, uid, namespace }] = [this.options, (this.journal as MoveJournal).destination];
    // Where either run could not read the cluster's UID, it has the context's name in its place.
    const id = isGone ? destination.context : await clusterIdOf(destination);
    const isSame = uid === context || id === destination.context ? context === destination.context : uid === id;
    if (!isSame || namespace !== destination.namespace)
      throw new TrueupError({
        code: 'OtherDestination',
        message: `this move was started with another destination, the namespace ${namespace} of ${context}`,
        hint: 'resume or abort the move with that destination',
      });
  }

  /** The checkpoint that this move saved. It need not be the latest revision, since a watch may share its name. */
  async checkpoint(): Promise<Checkpoint> {
    const { name, store } = this.options;
    const revisions = (await store.list()).filter((summary) => summary.name === name).map(({ revision }) => revision);
    for (const revision of revisions.toReversed()) {
      const checkpoint = await store.read(name, revision, this.pool);
      if (checkpoint.id === this.journal?.checkpoint) return checkpoint;
    }
    throw new TrueupError({
      code: 'MoveCheckpointGone',
      message: `${store.description} no longer has the checkpoint of this move`,
      hint: 'an abort works without the checkpoint',
    });
  }

  readonly isRestored = ({ object }: ResourceObject): boolean => isRestoredFrom(object, this.journal?.checkpoint);

  /** Searches all objects of the move's kinds. A snapshot would miss those whose owner a killed run left out or deleted. */
  async listMarked(side: MoveSide, isMarked: (item: MarkedObject) => boolean): Promise<MarkedObject[]> {
    const { rules, list, namespace } = await this.reader(side);
    const found = rules.givenKinds.map(async (resource) => {
      const { pause } = await rules.of(resource);
      return [...(await list(resource))]
        .map((object) => ({ key: keyIn(namespace, object), resource, object, pause }))
        .filter(isMarked);
    });
    return (await Promise.all(found)).flat();
  }
}

/** A move pauses or deletes objects in the namespace, so a protected one is refused as a whole. */
export async function checkUnprotected({ client, namespace: name }: MoveSide): Promise<void> {
  const live = await client.get(NAMESPACES, { name }, { metadataOnly: true }).catch(tolerate(403));
  if (isMarkedProtected(live?.metadata))
    throw new TrueupError({
      code: 'NamespaceProtected',
      object: refTo(NAMESPACES, { name }),
      message: `is annotated ${PROTECT_ANNOTATION}, so a move may neither change nor delete its objects`,
    });
}

export async function clusterIdOf({ client, context }: MoveSide): Promise<string> {
  return (await clusterUid(client)) ?? context;
}
