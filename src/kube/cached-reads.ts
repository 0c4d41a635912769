import type { KubeObject, ObjectMeta } from '../objects/types.ts';
import type { Resource } from './resource.ts';

export interface Selection {
  readonly namespace?: string | undefined;
  readonly labelSelector?: string | undefined;
  readonly fieldSelector?: string | undefined;
  readonly metadataOnly?: boolean | undefined;
}

export interface LeaseCheck {
  readonly isRenewed: boolean;
  readonly renewTime: string | undefined;
}

/**
 * Answers a client's reads from memory, a moment behind the server. Undefined means that the server must be asked.
 * The objects are shared, and must not be changed. Nothing that leads to a write may be read this way.
 */
export interface CachedReads {
  list(resource: Resource, selection: Selection): Promise<KubeObject[] | undefined>;
  get(resource: Resource, name: Pick<ObjectMeta, 'namespace' | 'name'>): Promise<KubeObject | undefined>;
  checkLease(name: Pick<ObjectMeta, 'namespace' | 'name'>): Promise<LeaseCheck>;
}
