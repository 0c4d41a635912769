// Continuous delivery: keeps an app matching its source, in one cluster or in a fleet, until it is stopped.
//
//   source/   watches files or git, and renders each change through app/
//   fleet/    takes a rendering through the clusters, with app/'s waves and soak
//   AppSync   one cluster: `AppReconciler` plans and applies the whole app, and drift/ repairs single objects
//   status/   the log, Events, metrics, and the status that `trueup status` shows
//   install/  the manifests that run a sync in its cluster
//
// A source that does not load changes nothing, and the last good one stays enforced. Every write to an app's objects
// goes through the engine, under the app's Lease and the same guards as an apply. A pause, a held prune and a rollback
// are stored in the cluster, so they outlast a restart. At rest a sync only renews its watches and its Lease.

export { allowPrune, approve, heldPruneOf, pause, pendingApprovalOf, resume } from './controls.ts';
export type { SyncInstallOptions } from './install/manifests.ts';
export { loadSync, loadSyncInstaller } from './lazy.ts';
export { DEFAULT_INTERVAL, type Supervisor, type SyncOptions } from './options.ts';
export { planOrder, type PlannedOrder } from './order-plans.ts';
export { heldPruneId, pruneLimit, type MaxPrune } from './plan-filters.ts';
export type { ClusterReport, SyncReport, SyncService } from './service.ts';
export type { Render, RenderedSource, SourceHandler } from './source/watcher.ts';
export type { SyncSourceOptions } from './source/open.ts';
