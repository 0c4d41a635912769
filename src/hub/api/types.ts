// The hub's kinds, and the marks that it reads and writes. See docs/hub.md.

import { API_VERSION } from '../../base/formats.ts';
import type { OverrideRule, PlacementRule, Taint } from '../../placement/rules.ts';
import { customResource, type Resource } from '../../kube/resource.ts';
import type { KubeObject } from '../../objects/types.ts';

export const HUB_GROUP = 'trueup.dev';

/** The namespaced kind, and its cluster-scoped twin. */
const twins = (kind: string): [Resource, Resource] => [
  customResource(API_VERSION, kind, true),
  customResource(API_VERSION, `Cluster${kind}`, false),
];

export const CLUSTERS = customResource(API_VERSION, 'Cluster', false);
export const PROPAGATION_POLICIES = twins('PropagationPolicy');
export const OVERRIDE_POLICIES = twins('OverridePolicy');
export const FEDERATED_OBJECTS = twins('FederatedObject');
export const HUB_KINDS = [CLUSTERS, ...PROPAGATION_POLICIES, ...OVERRIDE_POLICIES, ...FEDERATED_OBJECTS];

/** On a source, and on its FederatedObject, until the copies are gone. */
export const PROPAGATION_FINALIZER = 'trueup.dev/propagation';
/** On the copy of a Job or a Pod, until the hub has recorded how it ended. */
export const OUTCOME_FINALIZER = 'trueup.dev/record-outcome';

export const MANAGED_LABEL = 'trueup.dev/managed';
export const SOURCE_GENERATION_ANNOTATION = 'trueup.dev/source-generation';
/** On a copy: the key of its FederatedObject. A Namespace without it was made only because copies needed it. */
export const FEDERATED_OBJECT_ANNOTATION = 'trueup.dev/federated-object';
export const ADOPT_ANNOTATION = 'trueup.dev/adopt';
export const ORPHAN_ANNOTATION = 'trueup.dev/orphan';
/** On a FederatedObject: why its policy no longer decides where it goes. */
export const HELD_ANNOTATION = 'trueup.dev/held';

// The controllers whose contributions the hub itself writes.
export const SCHEDULER_CONTROLLER = 'trueup.dev/scheduler';
export const FOLLOWER_CONTROLLER = 'trueup.dev/follower';
/** Where a follower stays for the sake of a workload that was orphaned. */
export const ORPHANS_CONTROLLER = 'trueup.dev/orphans';
export const OVERRIDES_CONTROLLER = 'trueup.dev/overrides';

export interface ClusterObject extends KubeObject {
  spec: { secretRef: { namespace: string; name: string; key?: string }; taints?: Taint[] };
  status?: { uid?: string };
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
  /** Its share of a divided total. During a failover, an override may hold it at more. */
  readonly replicas?: number;
  /** It stays only until its replacements are ready. */
  readonly leaving?: boolean;
}

/** An operation of JSON Patch, or `merge` or `image` with what an OverridePolicy takes as its `value`. */
export interface OverridePatch {
  readonly op?: string;
  readonly path?: string;
  readonly from?: string;
  readonly value?: unknown;
}

export interface ClusterOverride {
  readonly cluster: string;
  readonly patches: readonly OverridePatch[];
}

export interface FederatedObjectSpec {
  readonly template: KubeObject;
  readonly sourceGeneration?: number;
  /** A Secret's data is not in the template. It is read from the source, which had this version. */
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

/** How a Job or a Pod ended in one cluster. */
export interface JobOutcome {
  readonly phase: 'Succeeded' | 'Failed' | 'Skipped';
  readonly succeeded?: number | undefined;
  readonly failed?: number | undefined;
}

/** One cluster, in a FederatedObject's status. */
export interface CopyStatus {
  readonly cluster: string;
  readonly status: PropagationStatus;
  readonly message?: string | undefined;
  /** There may be a copy. It is stored before the first write, and so no copy is ever forgotten. */
  readonly sent?: boolean | undefined;
  readonly ready?: boolean | undefined;
  readonly digest?: string | undefined;
  readonly proof?: string | undefined;
  readonly outcome?: JobOutcome | undefined;
}

export interface FederatedObject extends KubeObject {
  spec: FederatedObjectSpec;
  status?: { observedGeneration?: number; clusters?: CopyStatus[]; conditions?: object[] };
}
