// The hub: controllers that propagate the objects of one API server to member clusters, as KubeFed and KubeAdmiral do.
//
//   source + policies --federate/--> FederatedObject --propagation/--> a copy in each member cluster (clusters/)
//
// A "source" is an ordinary object in the hub's cluster, a "copy" is its counterpart in a member, and a "member" is
// always a cluster here. api/ defines the hub's kinds, and status/ works out what comes back to them and to the sources.
//
// All that must survive a restart is in the FederatedObjects. A copy is recorded there before it is first written,
// and finalizers keep the source and the FederatedObject until every copy is gone, so no crash leaks a copy. Each
// member has its own queue, so a slow one delays no other. Every write goes through the engine's ResourceManager.

export { drainCluster, uncordonCluster } from './drain.ts';
export { runHub } from './hub.ts';
export { HUB_NAMESPACE } from './identity.ts';
export { hubCrdManifests, hubManifests } from './install.ts';
export { joinCluster, leaveCluster } from './membership.ts';
export { readHubOverview, type HubOverview } from './overview.ts';
