// The server's kinds, and the annotations and finalizers that it uses. See docs/reference/server.md.

import type * as z from 'zod';
import { API_VERSION } from '../../base/formats.ts';
import type { NamespacedName } from '../../kube/client.ts';
import { APPS, customResource } from '../../kube/resource.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { appSpecSchema, appStatusSchema } from './app-schema.ts';

export { APPS };
export const APP_SETS = customResource(API_VERSION, 'AppSet', true);

/** Each new value has the source fetched at once. */
export const REFRESH_ANNOTATION = 'trueup.dev/refresh';
/** On an App whose `deletionPolicy` is `Delete`. */
export const DELETE_FINALIZER = 'trueup.dev/delete-objects';

export type AppObjectSpec = z.infer<typeof appSpecSchema>;
export type AppObjectStatus = z.infer<typeof appStatusSchema>;
export type SourceSpec = AppObjectSpec['source'];

export interface AppObject extends KubeObject {
  metadata: KubeObject['metadata'] & { namespace: string };
  spec: AppObjectSpec;
  status?: AppObjectStatus;
}

/** The reason of an App's `Ready` condition, and which other condition is true with it. */
export const APP_REASONS = {
  Deployed: undefined,
  Suspended: undefined,
  Paused: undefined,
  /** The App only reports, and the cluster differs from the source. */
  Drifted: undefined,
  Progressing: 'Reconciling',
  Deleting: 'Reconciling',
  DependencyNotReady: 'Reconciling',
  OutsideWindow: 'Reconciling',
  AwaitingApproval: 'Reconciling',
  InvalidSpec: 'Stalled',
  DependencyCycle: 'Stalled',
  /** Another App runs the same app. */
  Conflict: 'Stalled',
  /** The source cannot be fetched, rendered or planned. */
  SourceRefused: 'Stalled',
  /** A cluster of its fleet does not answer. */
  Unreachable: 'Stalled',
  ApplyFailed: 'Stalled',
  Unhealthy: 'Stalled',
  PruneHeld: 'Stalled',
  RolledBack: 'Stalled',
  DeletionFailed: 'Stalled',
} as const;

export type AppReason = keyof typeof APP_REASONS;

/** `NAMESPACE/NAME`: the key of an App or an AppSet in queues and shards. */
export function keyOf({ namespace, name }: NamespacedName): string {
  return `${namespace}/${name}`;
}

export function nameOf(key: string): Required<NamespacedName> {
  const [namespace = '', name = ''] = key.split('/');
  return { namespace, name };
}
