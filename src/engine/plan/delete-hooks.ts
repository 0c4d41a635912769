// Decides whether a component that leaves the app is deleted, or lives on under another name. Its delete hooks may
// destroy data, so they run only in the first case. Pure.

import { groupBy } from '../../base/collections.ts';
import type { Problem } from '../../base/errors.ts';
import { stringAt } from '../../objects/data/values.ts';
import { keyFor } from '../../objects/identity.ts';
import { podTemplatePath } from '../../objects/pods.ts';
import type { KubeObject } from '../../objects/types.ts';
import { COMPONENT_ANNOTATION } from '../../objects/well-known.ts';
import { problemAt } from '../model/desired-object.ts';
import { isDeletion, type Hook } from '../model/hook.ts';
import type { LiveObject } from '../model/live-object.ts';
import type { Step } from '../model/steps.ts';
import type { ComponentChange } from './hooks.ts';

interface Departures {
  readonly leaving: readonly ComponentChange[];
  /** The hooks of the components that stay. */
  readonly declared: readonly Hook[];
  readonly steps: Iterable<Step>;
  readonly pruned: readonly LiveObject[];
}

export function deletedComponents(
  { leaving, declared, steps, pruned }: Departures,
  warn: (warning: Problem) => void,
): ComponentChange[] {
  const existing = [...steps].filter(({ live, desired }) => live && desired.kind !== 'Namespace');
  const movedFrom = groupBy(existing, ({ live }) => componentOf(live));
  const losing = new Set(pruned.map(({ object }) => componentOf(object)));
  const others = leaving.filter(({ component }) => losing.has(component)).flatMap(({ hooks }) => hooks);

  return leaving.filter(({ component, hooks, progress }) => {
    const own = hooks.filter(({ events }) => events.some((event) => isDeletion({ event })));
    const isAmong = (some: readonly Hook[]): boolean =>
      own.every((hook) => some.some((other) => identityOf(other) === identityOf(hook)));
    const moved = (movedFrom.get(component) ?? []).map(({ desired }) => desired.kind);
    if (!losing.has(component)) return progress.stage !== 'new' && !moved[0] && !isAmong([...declared, ...others]);

    const livesOn = moved.some(
      (kind) => kind === 'PersistentVolumeClaim' || podTemplatePath(kind) || isAmong(declared),
    );
    const message = "is a delete hook, and is skipped, since its component's objects have moved to another component";
    for (const { desired } of livesOn ? own : []) warn(problemAt(desired, [], 'HookSkipped', message));
    return !livesOn;
  });
}

function componentOf(object: KubeObject | undefined): string {
  return object?.metadata.annotations?.[COMPONENT_ANNOTATION] ?? '';
}

function identityOf({ desired: { kind, ref, object } }: Hook): string {
  return keyFor(kind, ref.namespace, stringAt(object, 'metadata.generateName') ?? ref.name);
}
