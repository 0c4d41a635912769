const CLUSTER_SCOPED =
  /^(Namespace|Node|PersistentVolume)$|^(Cluster\w+|\w+Class|CSIDriver|CSINode|VolumeAttachment|CustomResourceDefinition|APIService|CertificateSigningRequest|FlowSchema|PriorityLevelConfiguration|ServiceCIDR|IPAddress|ResourceSlice)\.|\.admissionregistration\.k8s\.io$/;

/** Whether a built-in kind is cluster-scoped, for when there is no cluster to ask. */
export function isClusterScoped(kind: string): boolean {
  return CLUSTER_SCOPED.test(kind);
}
