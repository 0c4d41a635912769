// Runs every App and AppSet of a cluster: one of sync/'s loops for each App, with what many of them can share.
//
//   api/       the kinds                              sources/   fetches each source once for all of its Apps
//   app/       a sync for each App, and its status    render/    renders in other processes, within limits
//   forge/     webhooks, statuses and pull requests   notify/    tells receivers, once
//   appset/    makes Apps from a template             import/    Apps for Argo CD's and Flux's objects
//
// Every read and write for an App is made with its ServiceAccount or its kubeconfig, and only while this replica holds
// the Lease of the App's shard. Kubernetes is the only store. At rest, and after a restart, only Leases are written.

export { APP_REASONS, REFRESH_ANNOTATION, type AppObject, type AppReason } from './api/types.ts';
export { dependenciesOf } from './app/dependencies.ts';
export { appOf, sourceAddressOf } from './app/options.ts';
export { APP_SET_LABEL } from './appset/types.ts';
export { RemoteClusters } from './clusters.ts';
export { withFields } from './hints.ts';
export { loadAppSetControls, loadImporter, loadServer, loadServerInstaller } from './lazy.ts';
export { SERVER_NAMESPACE, type FittedMarkdown, type PlanReport, type ServerOptions } from './options.ts';
export { sentenceOf } from './status.ts';
export { readSecret } from './tenant.ts';
