import type { ObjectRef } from '../../base/errors.ts';
import type { LifecycleEvent, LifecycleHook } from '../../objects/hooks.ts';
import type { DesiredObject } from './desired-object.ts';

/** An object that is created at an event of its component's release. It is no member of the app. */
export interface Hook extends LifecycleHook {
  readonly desired: DesiredObject;
}

/** The hooks of one component that run at one moment, in their order. */
export interface HookGroup {
  /** Its key in the graph of a run. */
  readonly key: string;
  /** Empty for an app that is no project. */
  readonly component: string;
  readonly event: LifecycleEvent;
  /** For `sync`: the wave of members that it runs with. */
  readonly wave?: number | undefined;
  /** Names the group in its component's record. */
  readonly id: string;
  /** With those that have succeeded in an earlier run, since they may still have to be cleaned up. */
  readonly hooks: readonly Hook[];
  /** The hooks that are still to run. */
  readonly due: readonly Hook[];
}

/** A hook that a plan runs. */
export interface PlannedHook {
  /** For a hook with `generateName`, the name is an example. */
  readonly object: ObjectRef;
  /** Such as `pre-install`, `post-upgrade`, `pre-delete` or `on-failure`. */
  readonly event: string;
  readonly component?: string;
}

/** What became of a hook. */
export interface HookOutcome extends PlannedHook {
  readonly state: 'running' | 'succeeded' | 'failed';
  /** The last lines of its log, without Secrets' values, if it has succeeded and asks for them to be shown. */
  readonly log?: readonly string[];
}

export function plannedHook({ event, component }: HookGroup, object: ObjectRef): PlannedHook {
  return { object, event, ...(component && { component }) };
}

export function isPost({ event }: Pick<HookGroup, 'event'>): boolean {
  return event.startsWith('post-');
}

export function isDeletion({ event }: Pick<HookGroup, 'event'>): boolean {
  return event.endsWith('-delete');
}

export function describeGroup({ event, component }: HookGroup): string {
  return `a ${event} hook${component && ` of ${component}`}`;
}
