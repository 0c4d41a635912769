// Accessors for a FederatedObject, and the mapping between it and its source. Pure.

import { hash } from 'node:crypto';
import { sortedUnique } from '../../base/collections.ts';
import type { ObjectRef } from '../../base/errors.ts';
import type { Resource } from '../../kube/resource.ts';
import { at, copyOf, drop } from '../../objects/data/values.ts';
import { controllerOf, keyFor, kindKey, kindKeyOf, refOf } from '../../objects/identity.ts';
import { dropServerFields } from '../../objects/normalise.ts';
import type { KubeObject } from '../../objects/types.ts';
import { isSwitchedOn, PROTECT_ANNOTATION } from '../../objects/well-known.ts';
import {
  FEDERATED_OBJECTS,
  OPTION_ANNOTATIONS,
  ORPHAN_ANNOTATION,
  type CopyStatus,
  type FederatedObject,
  type FederatedObjectSpec,
} from './types.ts';

/** As a Job's `managedBy`, this tells a Job controller in the hub's cluster to leave the Job to the members. */
const JOB_MANAGER = 'trueup.dev/hub';

export function federatedResourceFor(namespace: string | undefined): Resource {
  return FEDERATED_OBJECTS[namespace ? 0 : 1];
}

/** The key of a source's FederatedObject, such as `web-deployment.apps`. A name that would be invalid gets a hash. */
export function federatedKeyFor({ group, kind, namespace, name }: ObjectRef): string {
  const suffix = `-${kind.toLowerCase()}${group && `.${group}`}`;
  const isUsable =
    /^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/.test(name) && (name + suffix).length <= 253;
  const stem = name
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, 100)
    .replace(/^-/, '');
  const own = isUsable
    ? name + suffix
    : `${stem}${suffix.slice(0, 100)}-${hash('sha256', name + suffix, 'hex').slice(0, 10)}`.replace(/^-|\.(?=-)/g, '');
  return keyFor(kindKey(federatedResourceFor(namespace)), namespace, own);
}

/** The source without what the server has added, and without what is meant for the hub's cluster alone. */
export function templateForSource(source: KubeObject): KubeObject {
  const template = copyOf(source);
  drop(template.metadata, ['finalizers', 'generateName']);
  drop(template.metadata.annotations, [...OPTION_ANNOTATIONS, PROTECT_ANNOTATION]);
  dropServerFields(template);
  if (at(template, 'spec.managedBy') === JOB_MANAGER) drop(template.spec, ['managedBy']);
  return template;
}

/** Names the source and the copies, which are always in the FederatedObject's own namespace. */
export function templateRefOf({ metadata, spec }: FederatedObject): ObjectRef {
  return { ...refOf(spec.template), namespace: metadata.namespace ?? '' };
}

/** Whether a FederatedObject was generated, and not written by hand; with `source`, from that very object. */
export function isGenerated(federated: FederatedObject, source?: KubeObject): boolean {
  const [owner, { template }] = [controllerOf(federated.metadata), federated.spec];
  if (!owner || (source && owner.uid !== source.metadata.uid)) return false;
  return owner.name === template.metadata.name && kindKeyOf(owner) === kindKeyOf(template);
}

export function placedClusters({ placements = [] }: Pick<FederatedObjectSpec, 'placements'>): string[] {
  return sortedUnique(placements.flatMap(({ placement = [] }) => placement.map(({ cluster }) => cluster)));
}

/** The clusters that should have a copy. */
export function targetClusters(federated: FederatedObject): string[] {
  return federated.metadata.deletionTimestamp ? [] : placedClusters(federated.spec);
}

export function copyStatusIn(federated: FederatedObject | undefined, cluster: string): CopyStatus | undefined {
  return federated?.status?.clusters?.find((entry) => entry.cluster === cluster);
}

/** Whether the cluster has a copy, or is to get one. */
export function mayHaveCopyIn(federated: FederatedObject, cluster: string): boolean {
  return copyStatusIn(federated, cluster)?.sent === true || targetClusters(federated).includes(cluster);
}

/** Whether the cluster's share has moved elsewhere, so that nobody wants its copy for more than the time being. */
export function isLeaving({ spec: { placements = [] } }: FederatedObject, name: string): boolean {
  const own = placements.flatMap(({ placement = [] }) => placement.filter(({ cluster }) => cluster === name));
  return own.length > 0 && own.every(({ leaving }) => leaving);
}

/** Whether the object is being deleted, and asks for its copies to stay. */
export function isOrphaning({ metadata }: KubeObject): boolean {
  return Boolean(metadata.deletionTimestamp) && isSwitchedOn(metadata.annotations?.[ORPHAN_ANNOTATION]);
}

/** Whether deleting this Namespace or CRD in a cluster would take a present or future copy of `federated` with it. */
export function hasCopyInside(federated: FederatedObject, cluster: string, container: KubeObject): boolean {
  const { namespace, kind, group } = templateRefOf(federated);
  const isInside =
    container.kind === 'Namespace'
      ? namespace === container.metadata.name
      : kind === at(container, 'spec.names.kind') && group === at(container, 'spec.group');
  return isInside && mayHaveCopyIn(federated, cluster);
}
