// The public API. Whatever is exported here keeps working in every later release, so add to it with care.

export { load, type LoadOptions } from './app/load.ts';
export { TrueupError, type ObjectRef, type Problem } from './base/errors.ts';
export { apply, deleteApp, type ApplyOptions } from './engine/run/apply.ts';
export type { Action, Change, Counts, FieldChange, Revision } from './engine/model/changes.ts';
export type { HookOutcome, PlannedHook } from './engine/model/hook.ts';
export type { ApplyEvent, ApplyResult, Outcome } from './engine/run/events.ts';
export { history, planRollback, type RollbackOptions } from './engine/history.ts';
export { listApps, type AppSummary, type ListOptions } from './engine/list.ts';
export {
  plan,
  planDelete,
  type AppOptions,
  type Manifest,
  type PlanDeleteOptions,
  type PlanOptions,
} from './engine/plan/library.ts';
export { PlanError, type Plan } from './engine/plan/plan.ts';
export { status, type AppStatus, type ObjectStatus } from './engine/status.ts';
export { connect, type Cluster, type ConnectOptions } from './kube/cluster.ts';
export type { Kinds, KnownObject, LiveKinds } from './objects/kinds.ts';
export type { ReadinessRule } from './objects/readiness/rules.ts';
export type { KubeObject } from './objects/types.ts';
export type { ModuleContext } from './sources/formats/module-context.ts';
