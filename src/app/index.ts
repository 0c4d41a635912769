// The application layer: everything that a front end can do with an app, in one cluster or in a fleet.
//
//   withSource → resolveApp → connectApp → planApp → applyApp          appStatus, appHistory and renderApp only read
//
// One cluster is a fleet of one, and `AppSpec` holds the differences as data. This layer knows no flag, terminal or
// process: it gets its connections and its signal from an `AppEnv`, and answers with values, events and Problems.

export { cancelled, countDestructive, partialRemoval, type AppPlan, type TargetPlan } from './app-plan.ts';
export type { AppEvent, ClusterProgress, RolloutResult } from './apply.ts';
export type { ClusterState, ClusterStatusState } from './cluster-states.ts';
export {
  connectApp,
  connectTarget,
  connectTargets,
  isConnected,
  keepingConnections,
  twinOf,
  twinProblem,
  unreachableProblem,
  type ConnectedApp,
  type ConnectedTarget,
  type TargetParent,
} from './connect.ts';
export { commitFinder } from './commit.ts';
export { headerFields, perClusterFields, runFields, statusFields } from './documents.ts';
export { whereInstalled } from './each-target.ts';
export { planExactly } from './exact-plan.ts';
export { latestOf } from './fleet-history.ts';
export type { GitSource } from './git-source.ts';
export {
  applyApp,
  diffRevisions,
  importHelm,
  lockCharts,
  openGitSource,
  readSavedPlans,
  savePlans,
  showRevision,
  testApp,
  withSource,
} from './lazy.ts';
export { inspectObject, readPodLog, type ObjectEvent } from './inspect.ts';
export { load, type LoadOptions } from './load.ts';
export { findRemovedTargets, membershipOf } from './membership.ts';
export { appIn, planIn, type AppPlace } from './one-cluster.ts';
export type { GitOptions, OpenedSource, SourceRequest } from './opened-source.ts';
export { planApp, planRendering, type Operation } from './plan.ts';
export {
  compareEnvironments,
  explainObject,
  explainParams,
  previewApp,
  type ObjectExplanation,
  type TargetObjects,
} from './preview.ts';
export { recordedFleet } from './recorded-fleet.ts';
export { releaseOf } from './release.ts';
export { renderApp } from './render.ts';
export { resolveApp, type ResolveOptions } from './resolve.ts';
export { renderedHere, type ResolvedSource } from './resolved-source.ts';
export type { RevisionComparison, RevisionContent } from './revisions.ts';
export { rollOut } from './rollout/rollout.ts';
export { soak, soakLeft, statusIn } from './rollout/soak.ts';
export { SavedPlans } from './saved-plan.ts';
export type { AppEnv, AppSpec, Fleet, Rendering, Target, Wave } from './spec.ts';
export { appHistory, appStatus, type ClusterStatus } from './status.ts';
export { failureInTree, openTree, problemInTree } from './tree-source.ts';
