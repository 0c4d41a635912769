// The public API. Whatever is exported here keeps working in every later release, so add to it with care.

export { load, type LoadOptions } from './app/load.ts';
export { TrueupError, type ObjectRef, type Problem } from './base/errors.ts';
export { listApps, type AppSummary, type ListOptions } from './engine/list.ts';
export type { Action, Change, Counts, FieldChange, Revision } from './engine/model/changes.ts';
export type { HookOutcome, PlannedHook } from './engine/model/hook.ts';
export { PlanError, type Plan } from './engine/plan/plan.ts';
export type { ApplyResult, Outcome } from './engine/run/events.ts';
export type { AppStatus, ObjectStatus } from './engine/status.ts';
export { connect, type Cluster, type ConnectOptions } from './kube/cluster.ts';
export type {
  AppHandle,
  OpenAppOptions,
  RolloutOptions,
  RolloutStatus,
  RunningSync,
  StartSyncOptions,
} from './library/app-handle.ts';
export { apply } from './library/apply.ts';
export { deleteApp, history, plan, planDelete, planRollback, status } from './library/cluster.ts';
export { formatPlan, savePlan } from './library/documents.ts';
export { RunError, type ApplyEvent, type RunResult } from './library/events.ts';
export { openApp } from './library/open-app.ts';
export type {
  ApplyOptions,
  AppOptions,
  FormatOptions,
  Manifest,
  PlanDeleteOptions,
  PlanOptions,
  RollbackOptions,
} from './library/options.ts';
export type { RolloutPlan } from './library/plans.ts';
export type { Run } from './library/run.ts';
export type { Kinds, KnownObject, LiveKinds } from './objects/kinds.ts';
export type { ReadinessRule } from './objects/readiness/rules.ts';
export type { KubeObject } from './objects/types.ts';
export type { ModuleContext } from './sources/formats/module-context.ts';
