// `trueup/state`. Whatever is exported here keeps working in every later release, so add to it with care.

export {
  abortMove,
  moveState,
  restoreState,
  saveState,
  type AbortMoveOptions,
  type MoveStateOptions,
  type RestoreStateOptions,
  type SavedState,
  type SaveStateOptions,
  type StateTransfer,
} from './library/state.ts';
