// Saves what operators keep in `status` and in generated Secrets as a checkpoint, restores it, and moves it between
// clusters. See docs/reference/state.md.
//
// policy/ says what is saved of a kind and how it is paused; save/ turns live objects into a checkpoint; storage/ keeps
// checkpoints in a cluster or a file; restore/ creates their objects; move/ pauses, saves, restores and removes.
//
// A restore or a move can be killed at any write, and the same call resumes it. No object is resumed until all have
// their state, and a kind that has a pause is never active on both sides. Objects are written through the engine's
// `ResourceManager`, and checkpoints and journals through its `SecretStore`.

export { describeScope, type Checkpoint, type CheckpointEntry } from './checkpoint.ts';
export { diffCheckpoint } from './compare.ts';
export { loadCheckpointWatcher } from './lazy.ts';
export { abortMove } from './move/abort.ts';
export type { MoveOptions } from './move/move.ts';
export { planMove, runMove } from './move/run.ts';
export {
  moveOptionsOf,
  readRequested,
  restoreNamespaceOf,
  saveOptionsOf,
  stateClient,
  storeOf,
  type SaveRequest,
} from './requests.ts';
export type { RestorePlan } from './restore/plan.ts';
export { restoreCheckpoint } from './restore/restorer.ts';
export { missingReferenceProblems, saveCheckpoint } from './save/save.ts';
export type { MovePhase } from './storage/schemas.ts';
