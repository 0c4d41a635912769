// What a move and its abort share: the Lease, the journal, and finding the objects on either side.

import { messageOf, TrueupError, type Problem } from '../../base/errors.ts';
import type { Placed } from '../../engine/resource/verbatim.ts';
import { ApiError, ConnectionError } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { discover } from '../../kube/discovery.ts';
import { Lease } from '../../kube/lease.ts';
import { clusterUid } from '../../kube/uids.ts';
import type { KubeObject } from '../../objects/types.ts';
import { RESTORED_ANNOTATION, type Checkpoint } from '../checkpoint.ts';
import { Rules, type SettledPolicy } from '../policy/rules.ts';
import type { RestorePlan } from '../restore/plan.ts';
import { readNamespace, sourceByRequests, type Source } from '../save/capture.ts';
import type { Saving } from '../save/save.ts';
import type { Vault } from '../storage/vault.ts';
import { journalName, JournalStore, type Journal, type Phase } from './journal.ts';
import type { Patience } from './quiesce.ts';
import { removeQuietly, type Doomed } from './removal.ts';

export interface Side {
  readonly client: Client;
  readonly context: string;
  readonly namespace: string;
}

export interface MoveOptions extends Patience, Pick<Saving, 'encrypts' | 'plaintext'> {
  readonly name: string;
  readonly source: Side;
  readonly destination: Side;
  /** Empty to go on with those of the move that is under way. */
  readonly policies: readonly SettledPolicy[];
  readonly vaultFor: (fenced: (client: Client) => Client) => Vault;
  readonly deletesSource: boolean;
  readonly allowIncomplete: boolean;
  readonly onPhase: (phase: Phase) => void;
  readonly onWarning: (warning: Problem) => void;
  /** Shows what a new move would do, and throws to stop it. */
  readonly approve: (plan: RestorePlan) => Promise<void>;
}

/** One process at a time, so that a move and its abort cannot cross. */
export async function underLease<Result>(
  options: MoveOptions,
  task: (handover: Handover) => Promise<Result>,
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
    return await task(
      new Handover({ ...options, ...sides }, options.vaultFor(fenced), journals, await journals.read()),
    );
  } finally {
    await lease.release();
  }
}

export class Handover {
  readonly options: MoveOptions;
  readonly vault: Vault;
  readonly journals: JournalStore;
  journal: Journal | undefined;

  constructor(options: MoveOptions, vault: Vault, journals: JournalStore, journal: Journal | undefined) {
    this.options = options;
    this.vault = vault;
    this.journals = journals;
    this.journal = journal;
  }

  is(...phases: readonly Phase[]): boolean {
    return this.journal !== undefined && phases.includes(this.journal.phase);
  }

  async enter(phase: Phase, news: Partial<Journal> = {}): Promise<void> {
    const journal = { ...this.journal, ...news, phase } as Journal;
    await this.journals.write(journal);
    this.journal = journal;
    this.options.onPhase(phase);
  }

  reader(side: Side): Promise<Source> {
    return readerOf(side, this.journal?.kinds ?? []);
  }

  /** An object that has been marked is part of the move, whatever has become of its labels. */
  wideReader(side: Side): Promise<Source> {
    return readerOf(side, this.journal?.kinds.map((policy) => ({ ...policy, selector: undefined })) ?? []);
  }

  /** One that is gone cannot be asked who it is, so then its context's name must do. */
  async checkDestination(isGone = false): Promise<void> {
    const [{ destination }, { context, uid, namespace }] = [this.options, (this.journal as Journal).destination];
    // Either run may have been a user's who could not read the cluster's UID.
    const now = isGone ? destination.context : await identityOf(destination);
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
    const revisions = (await this.vault.list())
      .filter((summary) => summary.name === name)
      .map(({ revision }) => revision);
    for (const revision of revisions.toReversed()) {
      const checkpoint = await this.vault.read(name, revision);
      if (checkpoint && checkpoint.id === this.journal?.checkpoint) return checkpoint;
    }
    throw new TrueupError({
      message: `${this.vault.description} no longer has the checkpoint of this move`,
      hint: '--abort needs none',
    });
  }

  isRestored({ object }: Placed): boolean {
    return object.metadata.annotations?.[RESTORED_ANNOTATION] === this.journal?.checkpoint;
  }

  /** By their marks, since a run that was cut short may have left objects that nothing refers to any more, or yet. */
  async marked(side: Side, isMarked: (placed: Placed) => boolean): Promise<Doomed[]> {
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
    { client, namespace }: Side,
    doomed: readonly Doomed[],
    carried: (object: KubeObject) => boolean,
  ): Promise<void> {
    for (const warning of await removeQuietly(client, namespace, doomed, carried)) this.options.onWarning(warning);
  }
}

export async function readerOf({ client, namespace }: Side, policies: readonly SettledPolicy[]): Promise<Source> {
  return sourceByRequests(client, namespace, new Rules(client, await discover(client), policies));
}

export async function identityOf({ client, context }: Side): Promise<string> {
  return (await clusterUid(client)) ?? context;
}
