// Runs every App and AppSet of a cluster: one of sync/'s loops for each App, with what many of them can share.
//
// Every read and write for an App is made with its ServiceAccount or its kubeconfig. Kubernetes is the only store.

export { importApps } from './import/lazy.ts';
