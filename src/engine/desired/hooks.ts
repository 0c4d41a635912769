// Takes the hooks out of a source's objects, and puts the hooks of one event in their order. Pure.

import { byText, groupBy } from '../../base/collections.ts';
import type { Problem } from '../../base/errors.ts';
import { hookSpecOf, type LifecycleEvent, type LifecycleHook } from '../../objects/hooks.ts';
import { isBuiltInGroup, keyFor } from '../../objects/identity.ts';
import { hasReadiness } from '../../objects/readiness/readiness.ts';
import type { PreparedObject } from '../model/desired-object.ts';
import type { Hook, HookGroup } from '../model/hook.ts';
import { resolveObjects, type ResolveContext } from './resolve.ts';

/** The order in which Helm and Argo CD write kinds. Any other kind comes after these. */
const KINDS = `PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange PodDisruptionBudget ServiceAccount Secret
  ConfigMap StorageClass PersistentVolume PersistentVolumeClaim CustomResourceDefinition ClusterRole ClusterRoleBinding
  Role RoleBinding Service DaemonSet Pod ReplicationController ReplicaSet Deployment HorizontalPodAutoscaler StatefulSet
  Job CronJob IngressClass Ingress APIService MutatingWebhookConfiguration ValidatingWebhookConfiguration`.split(/\s+/);

/** Each is resolved by itself, since a hook may have the name of a member or of another hook. */
export function resolveHooks(
  prepared: readonly PreparedObject[],
  context: ResolveContext,
): { hooks: Hook[]; problems: Problem[] } {
  const results = prepared.map((item) => {
    // An operator may add the kind before the hook's turn comes.
    const { desired, problems } = resolveObjects([item], { ...context, toleratesMissingKinds: true });
    const spec = hookSpecOf(item.object) ?? EXCLUDED;
    const hooks = [...desired.values()].map((one) => ({ ...spec, desired: one }));
    return { hooks, problems: spec.events.length > 0 ? problems : [] };
  });
  const distinct = new Map(results.flatMap(({ hooks }) => hooks.map((hook) => [hook.desired.digest, hook] as const)));
  return { hooks: [...distinct.values()], problems: results.flatMap(({ problems }) => problems) };
}

/** An object that Flux is told to leave out is as one of Argo CD's `Skip` hooks. */
const EXCLUDED: LifecycleHook = { tool: 'trueup', events: [], weight: 0, deletePolicies: [], showsLog: false };

/** Helm waits for Jobs and Pods alone. The others also wait for whatever else has a readiness. */
export function isAwaited({ tool, desired }: Hook): boolean {
  return desired.kind === 'Job.batch' || desired.kind === 'Pod' || (tool !== 'helm' && isWorkload(desired.ref));
}

function isWorkload(ref: Hook['desired']['ref']): boolean {
  return hasReadiness(ref) && (ref.group === 'apps' || !isBuiltInGroup(ref.group));
}

/** Whether it does its work when it is created. Any other hook only serves those, as a ServiceAccount does. */
export function runsOnce(hook: Hook): boolean {
  return isAwaited(hook) && hook.desired.ref.group !== 'apps';
}

/** Names a hook that has succeeded, in its component's record. */
export function doneMark(group: Pick<HookGroup, 'id'>, { desired }: Hook): string {
  return `${group.id} ${desired.digest}`;
}

/** The groups of these events that have hooks. `done` is what an earlier run has recorded. */
export function groupHooks(
  component: string,
  hooks: readonly Hook[],
  events: readonly LifecycleEvent[],
  done: readonly string[] = [],
): HookGroup[] {
  return events.flatMap((event) => {
    const ofEvent = hooks.filter((hook) => hook.events.includes(event)).sort(inOrder);
    return [...groupBy(ofEvent, ({ weight }) => (event === 'sync' ? weight : undefined))].map(([wave, some]) => {
      const id = wave === undefined ? event : `${event}:${wave}`;
      const left = done.includes(id) ? [] : some.filter((hook) => !done.includes(doneMark({ id }, hook)));
      return { key: keyFor('hooks', '', `${component}:${id}`), component, event, wave, id, hooks: some, due: left };
    });
  });
}

/** Helm goes by name before kind, so there a Job can come before its own ServiceAccount. */
function inOrder(a: Hook, b: Hook): number {
  const rank = ({ desired: { ref } }: Hook): number => KINDS.indexOf(ref.kind) + 1 || KINDS.length + 1;
  const byKind = rank(a) - rank(b) || byText(({ desired }: Hook) => desired.ref.kind)(a, b);
  const byName = byText(({ desired: { object } }: Hook) => object.metadata.name)(a, b);
  return a.weight - b.weight || (a.tool === 'helm' && b.tool === 'helm' ? byName || byKind : byKind || byName);
}
