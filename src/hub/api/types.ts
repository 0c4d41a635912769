// The hub's kinds, and the labels, annotations and finalizers that it uses. See docs/reference/hub.md.

import { API_VERSION } from '../../base/formats.ts';
import { customResource, type Resource } from '../../kube/resource.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { OverrideRule, PlacementRule, Taint } from '../../placement/index.ts';

export const HUB_GROUP = 'trueup.dev';

/** A namespaced kind, and its cluster-scoped counterpart. */
const inBothScopes = (kind: string): [Resource, Resource] => [
  customResource(API_VERSION, kind, true),
  customResource(API_VERSION, `Cluster${kind}`, false),
];

export const CLUSTERS = customResource(API_VERSION, 'Cluster', false);
export const PROPAGATION_POLICIES = inBothScopes('PropagationPolicy');
export const OVERRIDE_POLICIES = inBothScopes('OverridePolicy');
export const FEDERATED_OBJECTS = inBothScopes('FederatedObject');
export const HUB_KINDS = [CLUSTERS, ...PROPAGATION_POLICIES, ...OVERRIDE_POLICIES, ...FEDERATED_OBJECTS];

/** On the copy of a Job or a Pod, until the hub has recorded how it ended. */
export const OUTCOME_FINALIZER = 'trueup.dev/record-outcome';

export const MANAGED_LABEL = 'trueup.dev/managed';
export const SOURCE_GENERATION_ANNOTATION = 'trueup.dev/source-generation';
/** On a copy: the key of its FederatedObject. A Namespace of the hub's that lacks it was created implicitly. */
export const FEDERATED_OBJECT_ANNOTATION = 'trueup.dev/federated-object';
export const ADOPT_ANNOTATION = 'trueup.dev/adopt';
export const ORPHAN_ANNOTATION = 'trueup.dev/orphan';
/** The annotations by which a source steers the hub. They go on its FederatedObject, and not into the template. */
export const OPTION_ANNOTATIONS = [ADOPT_ANNOTATION, ORPHAN_ANNOTATION];
/** On a FederatedObject: why it keeps its last placement, instead of following a policy. */
export const HELD_ANNOTATION = 'trueup.dev/held';

/** On a Cluster, with the effect `NoExecute`. Each copy leaves once its replacements are ready. */
export const DRAIN_TAINT = 'trueup.dev/drain';

// The names under which the hub itself contributes placements and overrides to a FederatedObject.
export const SCHEDULER_CONTROLLER = 'trueup.dev/scheduler';
export const FOLLOWER_CONTROLLER = 'trueup.dev/follower';
/** Keeps a follower in the clusters where a workload that uses it was orphaned. */
export const ORPHANS_CONTROLLER = 'trueup.dev/orphans';
export const OVERRIDES_CONTROLLER = 'trueup.dev/overrides';

export interface ClusterObject extends KubeObject {
  spec: { secretRef: { namespace: string; name: string; key?: string }; taints?: Taint[] };
  status?: { uid?: string; strays?: Strays };
}

/** The hub's copies in a member that no FederatedObject accounts for. */
export interface Strays {
  readonly count: number;
  /** The first few, such as `ConfigMap shop/settings`. */
  readonly objects?: readonly string[] | undefined;
}

export interface PropagationPolicy extends KubeObject {
  spec: PlacementRule & { priority?: number; failover?: { after: string } };
}

export interface OverridePolicy extends KubeObject {
  spec: OverrideRule & { priority?: number };
}

export type HubPolicy = PropagationPolicy | OverridePolicy;

export interface ClusterPlacement {
  readonly cluster: string;
  /** The cluster's share of a divided total. During a failover, an override may keep more replicas running. */
  readonly replicas?: number;
  /** The copy stays only until its replacements in other clusters are ready. */
  readonly leaving?: boolean;
}

/** A JSON Patch operation; or `merge` or `image`, whose `value` is that field of an OverridePolicy. */
export interface OverridePatch {
  readonly op?: string;
  readonly path?: string;
  readonly from?: string;
  readonly value?: unknown;
}

interface ClusterOverride {
  readonly cluster: string;
  readonly patches: readonly OverridePatch[];
}

export interface FederatedObjectSpec {
  readonly template: KubeObject;
  readonly sourceGeneration?: number;
  /** For a Secret, whose data is read from the source and not kept in the template: the source's resourceVersion. */
  readonly dataVersion?: string;
  readonly placements?: readonly { readonly controller: string; readonly placement?: readonly ClusterPlacement[] }[];
  readonly overrides?: readonly { readonly controller: string; readonly clusters?: readonly ClusterOverride[] }[];
}

export const PROPAGATION_STATUSES = [
  'OK',
  'Pending',
  'Finished',
  'ClusterNotFound',
  'ClusterNotReady',
  'AlreadyExists',
  'Protected',
  'Contested',
  'KindNotServed',
  'InvalidTemplate',
  'OverrideFailed',
  'WriteFailed',
  'PendingRemoval',
  'RemovalFailed',
] as const;
export type PropagationStatus = (typeof PROPAGATION_STATUSES)[number];

/** How a Job or a Pod ended in one cluster. `Skipped`: the cluster was selected after it had ended everywhere else. */
export interface JobOutcome {
  readonly phase: 'Succeeded' | 'Failed' | 'Skipped';
  readonly succeeded?: number | undefined;
  readonly failed?: number | undefined;
}

/** One cluster's entry in a FederatedObject's status. */
export interface CopyStatus {
  readonly cluster: string;
  readonly status: PropagationStatus;
  /** Why it is not written, or not ready. */
  readonly message?: string | undefined;
  /** The cluster may have a copy. This is stored before the first write, so that no copy is ever forgotten. */
  readonly sent?: boolean | undefined;
  /** Undefined unless the copy is written and its cluster answers. */
  readonly ready?: boolean | undefined;
  /** The digest of the copy as last written. */
  readonly digest?: string | undefined;
  /** The fingerprint of the copy's metadata after that write, by which drift is noticed. */
  readonly proof?: string | undefined;
  readonly outcome?: JobOutcome | undefined;
}

export interface ObservedCopy {
  readonly entry: CopyStatus;
  /** As the member's informer has it. Undefined while the member is down, since that may no longer be true. */
  readonly copy: KubeObject | undefined;
}

export interface FederatedObject extends KubeObject {
  spec: FederatedObjectSpec;
  status?: { observedGeneration?: number; clusters?: CopyStatus[]; conditions?: object[] };
}
