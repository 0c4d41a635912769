// The one walk over everything that a deletion takes with it: what the object owns, what is in a Namespace, the
// instances of a CRD, and the same again for each of those.

import type { Client } from '../../kube/client.ts';
import { CRDS, type Resource } from '../../kube/resource.ts';
import { conditionOf } from '../../objects/conditions.ts';
import { CRD, isBuiltInGroup, isContainer, kindKey, splitApiVersion } from '../../objects/identity.ts';
import type { DeletionCandidate, LiveObject } from '../model/live-object.ts';
import { crdNameOf, type ObjectIndex, type UnlistedKind } from './object-index.ts';

export interface Dependent extends LiveObject {
  /** `owner`: the garbage collector deletes it. `container`: it goes with its Namespace or its CRD. */
  readonly via: 'owner' | 'container';
}

/** What could not be listed, so that the walk may have missed something. */
export interface BlindSpot {
  readonly via: Dependent['via'];
  readonly message: string;
  /** The name of the APIService that serves it. */
  readonly apiService?: string;
}

export interface Dependents {
  readonly objects: readonly Dependent[];
  readonly blindSpots: readonly BlindSpot[];
  /** Every kind beside the object that could not be listed, including those that are not taken for blind spots. */
  readonly unlisted: readonly UnlistedKind[];
}

/** Where the walk reads. */
export interface DependentsSource {
  readonly client: Client;
  /** With an empty namespace, the whole cluster's. It may have been listed for an earlier deletion. */
  readonly indexFor: (namespace: string) => Promise<ObjectIndex>;
  /** The same, listed for this deletion: somebody may have put something in a container a moment ago. */
  readonly freshIndexFor: (namespace: string) => Promise<ObjectIndex>;
  /** Objects that the caller has seen, by their owners' UIDs, in case their kind cannot be listed across the cluster. */
  readonly knownByOwner: ReadonlyMap<string | undefined, readonly LiveObject[]>;
}

/** Objects that are terminating already are left out, since this deletion changes nothing for them. */
export async function dependentsOf(source: DependentsSource, root: DeletionCandidate): Promise<Dependents> {
  const found = new Map<string | undefined, Dependent>();
  const blindSpots = new Map<string, BlindSpot>();
  const queue: Pick<DeletionCandidate, 'resource' | 'metadata'>[] = [root];
  const add = (items: readonly LiveObject[], via: Dependent['via']): void => {
    for (const item of items) {
      const { metadata } = item.object;
      if (metadata.deletionTimestamp || metadata.uid === root.metadata.uid || found.has(metadata.uid)) continue;
      found.set(metadata.uid, { ...item, via });
      queue.push({ resource: item.resource, metadata });
    }
  };

  for (const { resource, metadata } of queue) {
    const index = await source.indexFor(metadata.namespace ?? '');
    for (const byOwner of [index.byOwner, source.knownByOwner]) add(byOwner.get(metadata.uid) ?? [], 'owner');
    // A user who may not list a kind could otherwise delete nothing, and neither could one whose cluster has a
    // broken extension. A built-in kind that fails is an outage, and may hide a claim.
    for (const { resource: failed, error } of index.unlisted)
      if (isBuiltInGroup(failed.group) && error.status !== 403)
        blindSpots.set(`owner ${error.message}`, { via: 'owner', message: error.message });

    if (!isContainer(kindKey(resource))) continue;
    const contents = await (kindKey(resource) === CRD ? instancesOf : contentsOf)(source, metadata.name);
    add(contents.objects, 'container');
    for (const spot of contents.blindSpots) blindSpots.set(`${spot.apiService} ${spot.message}`, spot);
  }
  const { unlisted } = await source.indexFor(root.metadata.namespace ?? '');
  return { objects: [...found.values()], blindSpots: [...blindSpots.values()], unlisted };
}

interface Contents {
  readonly objects: readonly LiveObject[];
  readonly blindSpots: readonly BlindSpot[];
}

async function contentsOf({ freshIndexFor }: DependentsSource, namespace: string): Promise<Contents> {
  const index = await freshIndexFor(namespace);
  const blindSpot = ({ group, version }: Pick<Resource, 'group' | 'version'>, message: string): BlindSpot => ({
    via: 'container',
    message,
    apiService: `${version}.${group}`,
  });
  return {
    objects: index.byNamespace.get(namespace) ?? [],
    blindSpots: [
      ...index.discovery.unavailable.map((api) => blindSpot(splitApiVersion(api), `the API ${api} is unavailable`)),
      ...index.unlisted.flatMap(({ resource, error }) =>
        resource.namespaced ? blindSpot(resource, error.message) : [],
      ),
    ],
  };
}

async function instancesOf({ client, freshIndexFor }: DependentsSource, name: string): Promise<Contents> {
  const index = await freshIndexFor('');
  const isDefined = (resource: Resource): boolean => crdNameOf(resource) === name;
  let message = index.unlisted.find(({ resource }) => isDefined(resource))?.error.message;
  if (!index.discovery.kinds().some(isDefined)) {
    // A CRD that serves no version can still have stored objects. One that was never established cannot.
    const definition = await client.get(CRDS, { name });
    if (definition && conditionOf(definition, 'Established')?.status === 'True') message = 'its kind is not served';
  }
  return { objects: index.byCrdName.get(name) ?? [], blindSpots: message ? [{ via: 'container', message }] : [] };
}
