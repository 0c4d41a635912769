// What may be said about an App outside the cluster. Pure.

import { conditionOf } from '../../objects/conditions.ts';
import { APP_REASONS, type AppObject, type AppReason } from '../api/types.ts';

export interface AppState {
  readonly phase: 'pending' | 'success' | 'failure';
  readonly reason: AppReason;
  readonly commit: string | undefined;
  /** A fixed sentence. A status message may quote a renderer, and so whatever the renderer has read. */
  readonly description: string;
}

/** Receivers are not told of a reason that has no description. */
const DESCRIPTIONS: Record<AppReason, string | undefined> = {
  Suspended: undefined,
  Paused: undefined,
  Drifted: undefined,
  Deleting: undefined,
  Deployed: 'It is deployed and ready.',
  Progressing: 'It is being deployed.',
  DependencyNotReady: 'It waits for an App that it depends on.',
  OutsideWindow: 'It waits for a window to open.',
  AwaitingApproval: 'Its plan waits for approval.',
  InvalidSpec: 'Its spec is not valid.',
  DependencyCycle: 'Its dependencies form a cycle.',
  Conflict: 'Another App runs the same app.',
  SourceRefused: 'Its source cannot be fetched, rendered or planned.',
  Unreachable: 'One of its clusters does not answer.',
  ApplyFailed: 'Its objects cannot be applied.',
  Unhealthy: 'One of its objects has failed.',
  PruneHeld: 'A large prune is held back.',
  RolledBack: 'It has been rolled back.',
  DeletionFailed: 'Its objects cannot be deleted.',
};

/** Undefined if there is nothing to say, as when the status is about an earlier generation. */
export function stateOf(app: AppObject): AppState | undefined {
  const { metadata, status } = app;
  const ready = conditionOf(app, 'Ready');
  const reason = ready?.reason as AppReason;
  const description = Object.hasOwn(DESCRIPTIONS, reason) ? DESCRIPTIONS[reason] : undefined;
  if (!description || status?.observedGeneration !== metadata.generation) return undefined;
  const isDeployed = reason === 'Deployed' && ready?.status === 'True';
  const phase = isDeployed ? 'success' : APP_REASONS[reason] === 'Stalled' ? 'failure' : 'pending';
  return { phase, reason, description, commit: status?.attemptedCommit ?? status?.commit };
}

/** `NAMESPACE/NAME`, after the label that tells one cluster from another. */
export function labelled(label: string | undefined, ...names: string[]): string {
  return [label, ...names].filter(Boolean).join('/');
}
