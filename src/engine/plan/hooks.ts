// Decides which components have changed, and so which hooks run. See docs/hooks.md.

import { randomBytes } from 'node:crypto';
import { groupBy } from '../../base/collections.ts';
import { TrueupError, type Problem } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import type { ChartRender } from '../../objects/chart-render.ts';
import { exclusionMarkOf } from '../../objects/foreign-marks.ts';
import type { LifecycleEvent, ReleaseAction } from '../../objects/hooks.ts';
import type { KubeObject } from '../../objects/types.ts';
import { groupHooks, resolveHooks } from '../desired/hooks.ts';
import { prepare } from '../desired/prepare.ts';
import type { ResolveContext } from '../desired/resolve.ts';
import { problemAt, type DesiredObject, type PreparedObject } from '../model/desired-object.ts';
import type { Hook, HookGroup } from '../model/hook.ts';
import type { LiveObject } from '../model/live-object.ts';
import { digestOfRevision } from '../record/history.ts';
import type { ApplySetParent } from '../record/parent.ts';
import { componentOfRender, readAttachment, type HookProgress } from '../record/releases.ts';

export interface HooksRequest {
  readonly parent: ApplySetParent | undefined;
  readonly hooks: readonly Hook[];
  readonly desired: ReadonlyMap<string, DesiredObject>;
  /** The app's members in the cluster. */
  readonly found: ReadonlyMap<string, LiveObject>;
  readonly renders: readonly ChartRender[];
  readonly isRollback: boolean;
}

export interface ComponentChange {
  readonly component: string;
  readonly progress: HookProgress;
  readonly hooks: readonly Hook[];
}

/** The record that each component with hooks is to have. It is unfinished if the component has changed. */
export function planComponents(request: HooksRequest): ComponentChange[] {
  const members = groupBy(request.desired.values(), ({ component = '' }) => component);
  return [...groupBy(request.hooks, ({ desired }) => desired.component ?? '')].map(([component, hooks]) => ({
    component,
    hooks,
    progress: progressOf(request, component, members.get(component) ?? [], hooks),
  }));
}

function progressOf(
  { parent, found, renders, isRollback }: HooksRequest,
  component: string,
  members: readonly DesiredObject[],
  hooks: readonly Hook[],
): HookProgress {
  const last = parent?.releases.components[component];
  const id = `hooks-${digestOfRevision(hooks.map(({ desired }) => desired.digest)).slice(0, 16)}`;
  const stored = last?.hooks.id === id ? last.hooks : { id, pieces: 0 };
  // A new test or delete hook is no reason to migrate a database again.
  const applied = hooks.filter(({ events }) => !events[0] || events.some((one) => !/test|delete/.test(one)));
  const released = [...members, ...applied.map(({ desired }) => desired)];
  const digest = digestOfRevision(released.map((item) => item.digest));
  if (last?.digest === digest && last.action !== 'delete') return { ...last, hooks: stored };

  const charts = renders.filter(({ key }) => componentOfRender(key) === component);
  const isInstalled = last
    ? last.action !== 'delete' && (last.isFinished || last.action !== 'install')
    : charts.some(({ key, record }) => record.isUpgrade || parent?.releases.renders[key]?.isInstalled) ||
      members.some(({ key, kind }) => kind !== 'Namespace' && (found.has(key) || parent?.inventory?.has(key)));
  const action = isRollback ? 'rollback' : isInstalled ? 'upgrade' : 'install';
  // An install that has not succeeded yet goes on, and only the hooks that have changed run again.
  if (action === 'install' && last?.action === 'install')
    return { ...last, digest, hooks: stored, done: last.done.filter((mark) => mark.includes(' ')) };
  // An earlier release of trueup applied hooks as members, and upgrading trueup is no change of the app.
  const isFinished = !last && released.every(({ key, digest: own }) => parent?.inventory?.get(key)?.digest === own);
  return { digest, action, run: newRunId(), done: [], isFinished, hooks: stored };
}

export function newRunId(): string {
  return randomBytes(6).toString('hex');
}

/** For a component that leaves the app. Its hooks are those that it was last applied with. */
export async function planDeletion(
  client: Client,
  context: ResolveContext,
  component: string,
  last: HookProgress,
): Promise<ComponentChange> {
  const started = { ...last, action: 'delete', run: newRunId(), done: [], isFinished: false } as const;
  const hooks = await storedHooks(client, context, last);
  return { component, hooks, progress: last.action === 'delete' ? last : started };
}

export async function storedHooks(client: Client, context: ResolveContext, { hooks }: HookProgress): Promise<Hook[]> {
  const objects = (await readAttachment(client, context.app, hooks)) as KubeObject[] | undefined;
  if (objects) return resolveHooks(prepare(objects).objects as PreparedObject[], context).hooks;
  const hint = 'a changed hook stores them again, and a delete can skip its hooks';
  throw new TrueupError({ code: 'DamagedData', message: "a Secret with the app's hooks is damaged or missing", hint });
}

export function groupsOf({ component, hooks, progress }: ComponentChange): HookGroup[] {
  return progress.isFinished ? [] : groupHooks(component, hooks, eventsOf(progress.action), progress.done);
}

function eventsOf(action: ReleaseAction): LifecycleEvent[] {
  return action === 'delete'
    ? ['pre-delete', 'post-delete']
    : [`pre-${action}`, 'sync', `post-${action}`, 'on-failure'];
}

/** Names what a change leaves out: the objects that are marked so, and with `skipsAll` the hooks that are due. */
export function skippedHookWarnings(change: ComponentChange, skipsAll: boolean): Problem[] {
  const { hooks, progress } = change;
  const warning = ({ desired }: Hook, message: string): Problem => problemAt(desired, [], 'HookSkipped', message);
  const marked = progress.isFinished || progress.action === 'delete' ? [] : hooks.filter((one) => !one.events[0]);
  const markOf = ({ desired }: Hook): string => exclusionMarkOf(desired.object.metadata) ?? 'as a hook to skip';
  return [
    ...marked.map((hook) => warning(hook, `is left out, since it is marked ${markOf(hook)}`)),
    ...(skipsAll ? groupsOf(change) : []).flatMap(({ event, due }) =>
      due.map((hook) => warning(hook, `is a ${event} hook, and is skipped`)),
    ),
  ];
}
