// Hands objects from one cluster to another, so that the two are never active at once.

import { inTime } from '../../base/async.ts';
import { listSome } from '../../base/collections.ts';
import { describeRef, failOn, messageOf, TrueupError, type Problem } from '../../base/errors.ts';
import type { Placed } from '../../engine/transplant.ts';
import { ApiError, ConnectionError, tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { discover } from '../../kube/discovery.ts';
import { Lease } from '../../kube/lease.ts';
import { clusterUid } from '../../kube/uids.ts';
import { refOf } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import { localKeyOf, RESTORED_ANNOTATION, type Checkpoint } from '../checkpoint.ts';
import { Rules, type SettledPolicy } from '../policy/rules.ts';
import { planRestore, type RestorePlan } from '../restoring/plan.ts';
import { Restoration } from '../restoring/restore.ts';
import {
  capture,
  readNamespace,
  sourceByRequests,
  type Capture,
  type Captured,
  type Source,
} from '../saving/capture.ts';
import { checkpointOf } from '../saving/merge.ts';
import { checkWritable, gapsOf, type Saving } from '../saving/save.ts';
import type { Vault } from '../storage/vault.ts';
import {
  checkReplaceable,
  goneFromDestination,
  latecomers,
  moveWarnings,
  obstaclesToReturn,
  stirredAtSource,
  strippedOfState,
} from './hazards.ts';
import { dropJournal, journalName, readJournal, writeJournal, type Journal, type Phase } from './journal.ts';
import { checkMovable, isDriven, moverOf, quiesce, release, until, type Patience } from './quiesce.ts';
import { lossesIn, removeQuietly, type Doomed } from './removal.ts';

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

const GONE_AFTER = 5000;
const ABORTING: readonly Phase[] = ['returning', 'withdrawing', 'releasing'];

/** One process at a time, so that a move and its abort cannot cross. */
export async function underLease<Result>(options: MoveOptions, task: (move: Move) => Promise<Result>): Promise<Result> {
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
    return await task(new Move({ ...options, ...sides }, options.vaultFor(fenced)));
  } finally {
    await lease.release();
  }
}

export class Move {
  readonly #options: MoveOptions;
  readonly #vault: Vault;
  #journal: Journal | undefined;

  constructor(options: MoveOptions, vault: Vault) {
    this.#options = options;
    this.#vault = vault;
  }

  /** What a new move would do to the destination. It writes nothing. */
  async check(): Promise<{ plan: RestorePlan; journal: Journal }> {
    const { name, source, destination, policies, allowIncomplete, deletesSource } = this.#options;
    if (policies.length === 0) throw new TrueupError({ message: 'no kind is named', hint: 'pass --kind or --policy' });
    const [uid, ownUid] = await Promise.all([identityOf(destination), identityOf(source)]);
    if (uid === ownUid && destination.namespace === source.namespace)
      throw new TrueupError('the destination is the source itself');
    const taken = await capture(await this.#reader(source, policies));
    if (taken.objects.size === 0) throw new TrueupError(`the namespace "${source.namespace}" has no such objects`);
    checkMovable(name, taken);
    if (!allowIncomplete) failOn(strippedOfState(taken));
    const plan = await planRestore(destination.client, checkpointOf(taken, name, 0), {
      namespace: destination.namespace,
      allowIncomplete,
      isMove: true,
      isThorough: true,
    });
    const driven = [...taken.objects.values()].filter(isDriven);
    const uids = new Set([...taken.objects.values()].map(({ entry }) => entry.uid));
    const losses = await lossesIn(source.client, source.namespace, driven, ({ metadata }) =>
      uids.has(metadata.uid ?? ''),
    ).catch(deletesSource ? undefined : tolerate(403));
    const warnings = [
      ...taken.warnings,
      ...moveWarnings(taken),
      ...(losses ?? []),
      ...plan.warnings.filter(({ message }) => !message.includes('has no pause')),
    ];
    const journal = {
      phase: 'pausing',
      destination: { context: destination.context, uid, namespace: destination.namespace },
      kinds: taken.rules.map(({ policy }) => policy),
    } as const;
    return { plan: { ...plan, warnings }, journal };
  }

  /** Goes on from wherever an earlier run stopped. */
  async run(): Promise<Phase> {
    const { name, source, destination, deletesSource, allowIncomplete } = this.#options;
    this.#journal = await readJournal(source.client, journalName(name, source.namespace));
    // Whatever the source has now has come back since, or was never part of that move.
    if (this.#is('moved', 'deleted') && (await this.#leftovers()).length === 0 && (await this.#latecomers()).length > 0)
      this.#journal = undefined;
    if (this.#is(...ABORTING))
      throw new TrueupError({ message: 'the move is being aborted', hint: 'finish that with --abort' });
    if (this.#journal) await this.#checkDestination();
    else {
      const { plan, journal } = await this.check();
      await this.#options.approve(plan);
      // A store that would refuse must do so before anything is paused.
      checkReplaceable(await checkWritable(this.#vault, name, this.#options), journal.kinds, [
        source.namespace,
        destination.namespace,
      ]);
      await this.#enter('pausing', journal);
    }

    let checkpoint: Checkpoint | undefined;
    if (this.#is('pausing')) {
      const taken = await quiesce(await this.#reader(source), name, this.#options);
      checkMovable(name, taken);
      const final = (checkpoint = checkpointOf(taken, name, source.client.clock.now()));
      if (final.missing.length > 0 && !allowIncomplete) throw new TrueupError(gapsOf(final));
      await this.#vault.update(name, async () => final);
      await this.#enter('restoring', { checkpoint: final.id, kinds: final.kinds });
    }
    if (this.#is('restoring', 'resuming')) {
      checkpoint ??= await this.#checkpoint();
      const plan = await planRestore(destination.client, checkpoint, {
        namespace: destination.namespace,
        allowIncomplete: true,
        isMove: true,
      });
      // Once anything has been resumed, an object that is not there has been deleted on purpose.
      const arrivals = plan.arrivals.filter(({ action }) => action !== 'create' || this.#is('restoring'));
      const restoration = new Restoration(destination.client, { ...plan, arrivals });
      if (this.#is('restoring')) {
        await restoration.write();
        await this.#checkStillPaused(checkpoint);
        await this.#enter('resuming');
      }
      await restoration.resume();
      await until(await this.#reader(destination), this.#options, async ({ objects }) =>
        [...objects.values()].flatMap((one) =>
          [(this.#isRestored(one) ? one.rule.pause?.awaitedAfterRelease?.(one.object) : undefined) ?? []]
            .flat()
            .map((why) => [one, why] as const),
        ),
      );
      await this.#enter('moved');
    }
    if (deletesSource && this.#is('moved')) {
      await this.#checkStillPaused((checkpoint ??= await this.#checkpoint()));
      if (!allowIncomplete)
        failOn(
          goneFromDestination(
            await this.#leftovers(),
            await this.#marked(destination, ({ object }) => !object.metadata.deletionTimestamp),
          ),
        );
      await this.#enter('deleting');
    }
    if (this.#is('deleting')) {
      const { entries } = checkpoint ?? (await this.#checkpoint());
      await this.#remove(
        source,
        await this.#leftovers(),
        (object) => entries.get(localKeyOf(object))?.uid === object.metadata.uid,
      );
      await this.#enter('deleted');
    }
    const hint = this.#is('deleted') ? 'run the command again' : 'after --delete-source, run the command again';
    failOn(
      (await this.#latecomers()).map(({ object }) => ({
        object: refOf(object),
        message: 'is not part of this move, and is still active at the source',
        hint,
      })),
    );
    return this.#journal?.phase as Phase;
  }

  /** Gives control back to the source, with whatever the destination has done since. */
  async abort(isDestinationGone: boolean): Promise<void> {
    const { name, source, destination } = this.#options;
    const where = journalName(name, source.namespace);
    this.#journal = await readJournal(source.client, where);
    if (!this.#journal) throw new TrueupError(`no move "${name}" of the namespace "${source.namespace}" is under way`);
    if (isDestinationGone) {
      await this.#checkDestinationIsGone();
      await this.#enter('releasing');
    }
    if (!this.#is('pausing', 'releasing')) await this.#checkDestination();

    if (this.#is('resuming', 'moved', 'deleting', 'deleted')) {
      // Before the destination is paused, or neither side might be able to go on.
      const arrived = await this.#arrived();
      failOn(obstaclesToReturn(await capture(await this.#reader(source)), arrived, name));
      await this.#enter('returning');
    }
    if (this.#is('returning')) {
      const there = await quiesce(await this.#reader(destination), name, this.#options, (one) => this.#isRestored(one));
      const theirs = this.#ownAt(there);
      const staying = latecomers(there).map(({ object }) => describeRef(refOf(object)));
      if (staying.length > 0)
        this.#options.onWarning({
          message: `not part of the move, and so left at the destination: ${listSome(staying)}`,
        });
      const plan = await planRestore(source.client, checkpointOf(theirs, name, source.client.clock.now()), {
        namespace: source.namespace,
        allowIncomplete: true,
        overwrites: true,
      });
      await new Restoration(source.client, plan).write();
      const { objects } = await capture(await this.#reader(source));
      const lost = [...objects].flatMap(([key, one]) => (moverOf(one) === name && !there.objects.has(key) ? key : []));
      for (const key of lost)
        this.#options.onWarning({
          object: refOf((objects.get(key) as Captured).object),
          message: 'was deleted at the destination, so it is left paused',
        });
      await this.#enter('withdrawing', { lost });
    }
    if (this.#is('restoring')) await this.#enter('withdrawing');
    if (this.#is('withdrawing')) await this.#remove(destination, await this.#arrived(), () => false);
    if (!this.#is('releasing')) await this.#enter('releasing');
    for (const warning of await release(await this.#reader(source), name, this.#journal.lost ?? []))
      this.#options.onWarning(warning);
    await dropJournal(source.client, where);
  }

  #is(...phases: readonly Phase[]): boolean {
    return this.#journal !== undefined && phases.includes(this.#journal.phase);
  }

  async #enter(phase: Phase, news: Partial<Journal> = {}): Promise<void> {
    const { name, source, onPhase } = this.#options;
    const journal = { ...this.#journal, ...news, phase } as Journal;
    await writeJournal(source.client, journalName(name, source.namespace), journal);
    this.#journal = journal;
    onPhase(phase);
  }

  async #reader({ client, namespace }: Side, policies = this.#journal?.kinds ?? []): Promise<Source> {
    return sourceByRequests(client, namespace, new Rules(client, await discover(client), policies));
  }

  async #checkDestination(): Promise<void> {
    const [{ destination }, { context, uid, namespace }] = [this.#options, (this.#journal as Journal).destination];
    // Either run may have been a user's who could not read the cluster's UID.
    const now = await identityOf(destination);
    const isSame = uid === context || now === destination.context ? context === destination.context : uid === now;
    if (!isSame || namespace !== destination.namespace)
      throw new TrueupError({
        message: `this move was begun to the namespace ${namespace} of ${context}`,
        hint: 'go on with it there, or --abort it there',
      });
  }

  /** A watch may have saved over it since, under the same name. */
  async #checkpoint(): Promise<Checkpoint> {
    const { name } = this.#options;
    const revisions = (await this.#vault.list())
      .filter((summary) => summary.name === name)
      .map(({ revision }) => revision);
    for (const revision of revisions.toReversed()) {
      const checkpoint = await this.#vault.read(name, revision);
      if (checkpoint && checkpoint.id === this.#journal?.checkpoint) return checkpoint;
    }
    throw new TrueupError({
      message: `${this.#vault.description} no longer has the checkpoint of this move`,
      hint: '--abort needs none',
    });
  }

  async #checkStillPaused(checkpoint: Checkpoint): Promise<void> {
    failOn(stirredAtSource(await capture(await this.#reader(this.#options.source)), checkpoint));
  }

  async #checkDestinationIsGone(): Promise<void> {
    const { destination, onWaiting } = this.#options;
    if (this.#is('deleting', 'deleted'))
      throw new TrueupError({
        message: 'the source has been removed, so there is nothing to resume',
        hint: '`trueup state restore` brings its checkpoint back',
      });
    if (this.#is('pausing', 'restoring', 'withdrawing', 'releasing')) return;
    onWaiting(`for an answer from ${destination.context}`);
    const arrived = await inTime(destination.client.clock, GONE_AFTER, destination.client.signal, (signal) =>
      this.#arrived({ ...destination, client: destination.client.with({ signal, patience: 0 }) }).catch(() => []),
    );
    const active = arrived?.filter(({ object, pause }) => pause?.isOn(object) === false) ?? [];
    failOn(
      active.map(({ object }) => ({
        object: refOf(object),
        message: 'is active at the destination, which still answers',
        hint: 'leave out --destination-gone',
      })),
    );
  }

  async #latecomers(): Promise<Captured[]> {
    const { source, policies } = this.#options;
    return latecomers(await capture(await this.#reader(source, policies.length > 0 ? policies : undefined)));
  }

  #arrived(destination = this.#options.destination): Promise<Doomed[]> {
    return this.#marked(destination, (placed) => this.#isRestored(placed));
  }

  #isRestored({ object }: Placed): boolean {
    return object.metadata.annotations?.[RESTORED_ANNOTATION] === this.#journal?.checkpoint;
  }

  /** The destination's namespace may have objects of its own, of the same kinds. */
  #ownAt(taken: Capture): Capture {
    const objects = new Map(
      [...taken.objects].map(([key, one]) => [key, { ...one, isSelected: one.isSelected && this.#isRestored(one) }]),
    );
    const { entries } = checkpointOf({ ...taken, objects }, '', 0);
    return { ...taken, objects: new Map([...objects].filter(([key]) => entries.has(key))) };
  }

  /** By their marks, since a run that was cut short may have left objects that nothing refers to any more, or yet. */
  async #marked(side: Side, isMarked: (placed: Placed) => boolean): Promise<Doomed[]> {
    const { rules, list } = await this.#reader(side);
    const found = (this.#journal?.kinds ?? [])
      .flatMap(({ kind }) => rules.resourceOf(kind) ?? [])
      .map(async (resource) => {
        const { pause } = await rules.of(resource);
        return [...(await list(resource))].map((object) => ({ resource, object, pause })).filter(isMarked);
      });
    return (await Promise.all(found)).flat();
  }

  /** What the move has paused at the source. What that owns goes with it, and what it only refers to stays. */
  #leftovers(): Promise<Doomed[]> {
    return this.#marked(this.#options.source, (placed) => moverOf(placed) === this.#options.name);
  }

  async #remove(
    { client, namespace }: Side,
    doomed: readonly Doomed[],
    carried: (object: KubeObject) => boolean,
  ): Promise<void> {
    for (const warning of await removeQuietly(client, namespace, doomed, carried)) this.#options.onWarning(warning);
  }
}

async function identityOf({ client, context }: Side): Promise<string> {
  return (await clusterUid(client)) ?? context;
}
