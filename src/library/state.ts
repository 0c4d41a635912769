// Save, restore and move, as `trueup state` does them. See docs/reference/state.md.

import { failOn, type Problem } from '../base/errors.ts';
import { countActions, type Change, type Counts } from '../engine/model/changes.ts';
import type { Cluster } from '../kube/cluster.ts';
import { abortMove as abort } from '../state/move/abort.ts';
import type { MoveOptions } from '../state/move/move.ts';
import { planMove, runMove } from '../state/move/run.ts';
import { moveOptionsOf, readRequested, restoreNamespaceOf, saveOptionsOf, stateClient } from '../state/requests.ts';
import type { RestorePlan } from '../state/restore/plan.ts';
import { restoreCheckpoint } from '../state/restore/restorer.ts';
import { missingReferenceProblems, saveCheckpoint } from '../state/save/save.ts';
import { connected } from './connected.ts';
import { checkOptions } from './option-schemas.ts';
import { ABORT, MOVE, RESTORE, SAVE } from './state-schemas.ts';

interface CheckpointOptions {
  /** The name of the checkpoint, or of the move. */
  name: string;
  /** The cluster that keeps the checkpoint. */
  store?: Cluster | undefined;
  /** The namespace there. The default is `trueup-state`. */
  storeNamespace?: string | undefined;
  /** A file that keeps it, in place of `store`. */
  file?: string | undefined;
  /** Files of age identities that open it. */
  identityFiles?: readonly string[] | undefined;
  /** Go on although something is missing, or would be lost. */
  allowIncomplete?: boolean | undefined;
  signal?: AbortSignal | undefined;
}

interface SavingOptions extends CheckpointOptions {
  /** The objects' namespace. The default is the context's. */
  namespace?: string | undefined;
  /** The kinds to save, each as `KIND` or `KIND.GROUP`. */
  kinds?: readonly string[] | undefined;
  /** A StatePolicy's file, in place of `kinds`. */
  policy?: string | undefined;
  /** The age public keys to encrypt it to. */
  recipients?: readonly string[] | undefined;
  /** Do not encrypt a file, or a checkpoint that was encrypted. */
  plaintext?: boolean | undefined;
}

/** For `saveState`. */
export interface SaveStateOptions extends SavingOptions {
  /** Keep nothing of the last checkpoint, though the source is empty or is another. */
  startOver?: boolean | undefined;
}

/** For `restoreState`. */
export interface RestoreStateOptions extends CheckpointOptions {
  /** The default is the namespace that was saved. */
  namespace?: string | undefined;
  /** One of the store's earlier revisions. */
  revision?: number | undefined;
  /** Plan, and write nothing. */
  dryRun?: boolean | undefined;
}

interface RouteOptions extends SavingOptions {
  /** The destination, which is also the default `store`. */
  to: Cluster;
  /** The namespace there. The default is the same. */
  toNamespace?: string | undefined;
  /** When a side is removed, also delete the claims that were moved. */
  allowDataLoss?: boolean | undefined;
  /** Milliseconds to wait for an operator. The default is five minutes. */
  timeout?: number | undefined;
  /** Told of each phase, such as `pausing` or `restoring`, and of what the move waits for. */
  onProgress?: ((progress: { readonly phase?: string; readonly waiting?: string }) => void) | undefined;
}

/** For `moveState`. */
export interface MoveStateOptions extends RouteOptions {
  /** Then remove the objects from the source, without their operator's clean-up. By default they stay, paused. */
  deleteSource?: boolean | undefined;
  /** Plan, and write nothing. */
  dryRun?: boolean | undefined;
}

/** For `abortMove`. */
export interface AbortMoveOptions extends RouteOptions {
  /** Do without the destination, which you know will never act again. */
  destinationGone?: boolean | undefined;
}

/** A checkpoint that `saveState` has stored, or found to be up to date. */
export interface SavedState {
  readonly id: string;
  readonly time: string;
  /** Undefined in a file, which keeps only one. */
  readonly revision: number | undefined;
  readonly objects: number;
  /** False only with `allowIncomplete`. */
  readonly complete: boolean;
  /** Zero if nothing had changed. */
  readonly bytesWritten: number;
  readonly warnings: readonly Problem[];
}

/** What a restore or a move has planned for its destination. A move that is resumed plans nothing. */
export interface StateTransfer {
  readonly changes: readonly Change[];
  readonly counts: Counts;
  readonly warnings: readonly Problem[];
}

/**
 * Saves objects with their status, and all that they refer to or own. If something that they refer to is missing, the
 * checkpoint is saved and the call then fails.
 */
export async function saveState(cluster: Cluster, options: SaveStateOptions): Promise<SavedState> {
  checkOptions(options, SAVE);
  const saved = await saveCheckpoint(
    stateClient(connected(cluster), options.signal),
    await saveOptionsOf(cluster, options),
  );
  const { checkpoint, revision, bytesWritten, warnings } = saved;
  const { id, time, entries, missing } = checkpoint;
  if (missing.length > 0 && !options.allowIncomplete) failOn([INCOMPLETE, ...missingReferenceProblems(checkpoint)]);
  return { id, time, revision, objects: entries.size, complete: missing.length === 0, bytesWritten, warnings };
}

const INCOMPLETE = { code: 'IncompleteCheckpoint', message: 'the checkpoint was saved, but is incomplete' };

/** Creates a checkpoint's objects paused, gives them their state, and resumes them. Calling it again resumes it. */
export async function restoreState(cluster: Cluster, options: RestoreStateOptions): Promise<StateTransfer> {
  checkOptions(options, RESTORE);
  const { allowIncomplete = false, dryRun = false, signal } = options;
  const checkpoint = await readRequested(options);
  const record = new TransferRecord();
  const restoring = { namespace: restoreNamespaceOf(checkpoint, options), allowIncomplete, dryRun };
  await withAbortReason(
    signal,
    restoreCheckpoint(stateClient(connected(cluster), signal), checkpoint, { ...restoring, onPlan: record.onPlan }),
  );
  return record.transfer();
}

/** Hands objects and their state to another cluster, and never has both active. Calling it again resumes it. */
export async function moveState(from: Cluster, options: MoveStateOptions): Promise<StateTransfer> {
  checkOptions(options, MOVE);
  const record = new TransferRecord();
  const move = await moveOf(from, options, record, true);
  if (options.dryRun) await record.onPlan((await planMove(move)).plan);
  else await withAbortReason(options.signal, runMove(move));
  return record.transfer();
}

/** Gives control back to the source of a move. */
export async function abortMove(from: Cluster, options: AbortMoveOptions): Promise<Pick<StateTransfer, 'warnings'>> {
  checkOptions(options, ABORT);
  const record = new TransferRecord();
  await withAbortReason(
    options.signal,
    abort(await moveOf(from, options, record, false), options.destinationGone ?? false),
  );
  return { warnings: record.transfer().warnings };
}

async function moveOf(
  from: Cluster,
  options: RouteOptions,
  record: TransferRecord,
  saves: boolean,
): Promise<MoveOptions> {
  return {
    ...(await moveOptionsOf(connected(from), options, saves)),
    approve: record.onPlan,
    onWarning: record.onWarning,
    onPhase: (phase) => options.onProgress?.({ phase }),
    onWaiting: (waiting) => options.onProgress?.({ waiting }),
  };
}

/** As everywhere in the library, an abort throws the signal's reason. */
function withAbortReason(signal: AbortSignal | undefined, task: Promise<unknown>): Promise<unknown> {
  return task.catch((error: unknown) => Promise.reject(signal?.aborted ? signal.reason : error));
}

class TransferRecord {
  #changes: readonly Change[] = [];
  readonly #warnings: Problem[] = [];

  readonly onWarning = (warning: Problem): void => void this.#warnings.push(warning);

  readonly onPlan = async ({ changes, warnings }: RestorePlan): Promise<void> => {
    this.#changes = changes;
    warnings.forEach(this.onWarning);
  };

  transfer(): StateTransfer {
    const counts = countActions(this.#changes.map(({ action }) => action));
    return { changes: this.#changes, counts, warnings: this.#warnings };
  }
}
