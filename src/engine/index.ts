// Makes one app in one cluster match its desired objects, and guards every write of every front end.
//
//   desired/   validates, resolves and orders objects      plan/      reads the cluster, and decides: `planFor`
//   guards/    ownership, protection and data loss         run/       carries a plan out, as events: `execute`
//   resource/  the `ResourceManager` and its strategies    record/    the ApplySet parent, and the `SecretStore`
//
// Planning writes nothing, and a run does only what its plan showed. The parent lists a kind before any object of it is
// written, so a run that is killed leaks nothing. No plan, event or problem that leaves here shows a Secret's value.

export { dependsOnTargets, namespaceKey, targetFinder } from './desired/dependencies.ts';
export { executeGraph } from './desired/execute-graph.ts';
export { resolveHooks } from './desired/hooks.ts';
export { readMarks } from './desired/marks.ts';
export { buildGraph, type GraphNode } from './desired/order.ts';
export { prepare } from './desired/prepare.ts';
export { render } from './desired/render.ts';
export { digestFor, resolveObjects } from './desired/resolve.ts';
export { driftChanges } from './drift-report.ts';
export { isMarkedKeep } from './guards/keep.ts';
export { DependentsCache, type UnlistedKind } from './guards/object-index.ts';
export { AlreadyOwnedError, applySetOwner, isApplySetMember, isPrunable, type Owner } from './guards/ownership.ts';
export { checkProtectable, isMarkedProtected } from './guards/protection.ts';
export {
  addsRevision,
  chooseRevision,
  desiredStateOf,
  endRollbackHold,
  markRevisionReady,
  restoreRequest,
  revisionDigestOf,
  undoOf,
  wasRolledBack,
  type Undo,
} from './history.ts';
export { lastingPodFailure } from './health.ts';
export { listApps, listParents, summariseApps, type AppSummary } from './list.ts';
export {
  APP_LABEL,
  appNamed,
  appNotFound,
  AppNotFoundError,
  parentNameOf,
  RECORD_OF_LABEL,
  type App,
} from './model/app.ts';
export {
  countActions,
  isDestructive,
  isWrite,
  type Action,
  type Change,
  type Counts,
  type FieldChange,
  type Revision,
} from './model/changes.ts';
export type { DesiredObject, PreparedObject } from './model/desired-object.ts';
export type { Hook, HookOutcome, PlannedHook } from './model/hook.ts';
export { isSameEntry, type FieldHashes, type InventoryEntry } from './model/inventory.ts';
export {
  candidateOf,
  contentVersionOf,
  type DeletionCandidate,
  type LiveObject,
  type SkipReason,
} from './model/live-object.ts';
export { policyOf, type Policy, type PolicyOptions } from './model/policy.ts';
export { DEFAULT_WAIT_TIMEOUT, warningsOnly } from './model/progress.ts';
export { ConflictError } from './model/rejections.ts';
export { changeOfStep, skippedStep, type Step } from './model/steps.ts';
export { compare } from './plan/compare.ts';
export type { PlannerReads } from './plan/compute-request.ts';
export type { DesiredState } from './plan/desired-state.ts';
export { kindsWithHiddenObjects } from './plan/hidden-kinds.ts';
export { finishedJobStep, missingJobsPolicy } from './plan/missing-jobs.ts';
export { keeping, pruneOnly, type PlanData, type PlanFilter } from './plan/plan-data.ts';
export { Plan, PlanError } from './plan/plan.ts';
export { planFor, type PlanRequest } from './plan/planner.ts';
export { exactPlanFilter, fingerprintOf, planIdOf, savedPlanFilter } from './plan/saved-plan-filter.ts';
export { isSelected } from './plan/selection.ts';
export { ChunkStore, splitIntoChunks, type StoredChunk } from './record/chunks.ts';
export { fleetMembershipOf, recordFleetMembership, type FleetMembership } from './record/fleet-membership.ts';
export { readHelmReleases, type HelmRelease } from './record/helm-release.ts';
export {
  commitOf,
  isGood,
  objectsOf,
  type CommitFinder,
  type Release,
  type RevisionMetadata,
  type StoredRevision,
} from './record/history.ts';
export {
  amendInventory,
  newDigestKey,
  openApplySetParent,
  readApplySetParent,
  runOf,
  summaryOf,
  type ApplySetParent,
} from './record/parent.ts';
export { releaseReader } from './record/release-reader.ts';
export { isFleetWide, RELEASE_ID_LENGTH, releaseIn, shownRevisions } from './record/fleet-release.ts';
export { findRevision, noSuchRevision } from './record/revision-names.ts';
export { checkSecret, SecretStore, type SecretType } from './record/secret-store.ts';
export {
  isSyncRecord,
  openSyncRecord,
  readSyncRecord,
  SYNC_RECORDS,
  syncRecordName,
  writeSyncControl,
  writeSyncStatus,
  type SyncRecord,
} from './record/sync-record.ts';
export type { HeldPrune, PendingPlan, SyncOwner, SyncStatus, WaitingSource } from './record/sync-status.ts';
export { CHILD_LAST_APPLIED_ANNOTATION } from './resource/children/last-applied.ts';
export { bookkeepingManager } from './resource/bookkeeping.ts';
export { ServerSideChildStrategy } from './resource/children/server-side.ts';
export { changedPaths, ChildStrategy, DryRunCache, type ChildInput } from './resource/children/strategy.ts';
export { ThreeWayChildStrategy } from './resource/children/three-way.ts';
export { ensureCrd, ensureNamespace, withSchemaDigest } from './resource/ensure.ts';
export { describeDifferences } from './resource/field-changes.ts';
export { ResourceManager, type EditOptions, type ResourceManagerOptions } from './resource/manager.ts';
export { driftSince, entryFor, lostFields } from './resource/server-side/drift.ts';
export { hashFields } from './resource/server-side/field-hashes.ts';
export { kubectlEdits } from './resource/server-side/field-takeover.ts';
export { ServerSideApply, writtenOf, type Written } from './resource/server-side/strategy.ts';
export { WholeObjectStrategy } from './resource/whole-object.ts';
export { AppLease, type LeaseHandle } from './run/app-lease.ts';
export type { ExecutionEvent, ApplyResult, Outcome } from './run/events.ts';
export { execute, type ExecuteOptions } from './run/execute.ts';
export type { Host } from './run/execution.ts';
export { runTests } from './run/test.ts';
export { readDrift, readStatus, type AppStatus, type ObjectStatus } from './status.ts';
export {
  describeDeath,
  describeWait,
  needsOperator,
  checkSyncStatus,
  wasRolledBackByHand,
  wasSourceRolledBack,
} from './sync-report.ts';
