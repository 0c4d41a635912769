// Decides which components have changed, and so which hooks run. See docs/reference/hooks.md.

import { randomBytes } from 'node:crypto';
import { groupBy } from '../../base/collections.ts';
import { TrueupError, type Problem } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import type { ChartRender } from '../../objects/chart-render.ts';
import { exclusionMarkOf } from '../../objects/foreign-marks.ts';
import type { LifecycleEvent } from '../../objects/hooks.ts';
import type { KubeObject } from '../../objects/types.ts';
import { isShared } from '../../objects/well-known.ts';
import { doneMark, groupHooks, resolveHooks } from '../desired/hooks.ts';
import { prepare } from '../desired/prepare.ts';
import type { ResolveContext } from '../desired/resolve.ts';
import { problemAt, type DesiredObject, type PreparedObject } from '../model/desired-object.ts';
import type { Hook, HookGroup } from '../model/hook.ts';
import type { LiveObject } from '../model/live-object.ts';
import { digestOfRevision } from '../record/history.ts';
import type { ApplySetParent } from '../record/parent.ts';
import { componentOfRender, readAttachment, type HookProgress } from '../record/release-index.ts';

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
  request: HooksRequest,
  component: string,
  members: readonly DesiredObject[],
  hooks: readonly Hook[],
): HookProgress {
  const { parent, found, isRollback } = request;
  const last = parent?.releases.components[component];
  const id = `hooks-${digestOfRevision(hooks.map(({ desired }) => desired.digest)).slice(0, 16)}`;
  const stored = last?.hooks.id === id ? last.hooks : { id, pieces: 0 };
  // A new test or delete hook is no reason to migrate a database again.
  const applied = hooks.filter(({ events }) => !events[0] || events.some((one) => !/test|delete/.test(one)));
  const released = [...members, ...applied.map(({ desired }) => desired)];
  const digest = digestOfRevision(released.map((item) => item.digest));
  if (last?.digest === digest && last.action !== 'delete') return { ...last, hooks: stored };

  // A delete that has failed before it deleted anything leaves nothing to do.
  if (last?.digest === digest && members.every(({ key }) => found.has(key)))
    return { ...last, action: 'upgrade', done: [], isFinished: true, hooks: stored };

  const stage = last && last.action !== 'delete' ? last.stage : stageFromTraces(request, component, members, last);
  const action = isRollback ? 'rollback' : stage === 'new' ? 'install' : 'upgrade';
  const done = last && last.action !== 'delete' && stage !== 'installed' ? doneInInstall(last.done, hooks) : [];
  // An install that has not written its members yet goes on, and only the hooks that have changed run again.
  if (action === 'install' && last?.action === 'install') return { ...last, digest, hooks: stored, done };
  // An earlier release of trueup applied hooks as members, and upgrading trueup is no change of the app.
  const isFinished = !last && released.every(({ key, digest: own }) => parent?.inventory?.get(key)?.digest === own);
  return { digest, action, stage, run: newRunId(), done, isFinished, hooks: stored };
}

/** For a component with no record, or one whose delete has begun. What a delete has kept is no sign of an install. */
function stageFromTraces(
  { parent, found, renders }: HooksRequest,
  component: string,
  members: readonly DesiredObject[],
  last: HookProgress | undefined,
): HookProgress['stage'] {
  const own = members.filter(({ kind, object }) => kind !== 'Namespace' && !isShared(object.metadata));
  if (last) return own.some(({ key, kind }) => found.has(key) && kind !== 'PersistentVolumeClaim') ? last.stage : 'new';
  const exists = own.some(({ key }) => {
    const entry = parent?.inventory?.get(key);
    return entry ? !entry.retired : found.has(key);
  });
  const charts = renders.filter(({ key }) => componentOfRender(key) === component);
  const isRendered = charts.some(({ key, record }) => record.isUpgrade || parent?.releases.renders[key]?.isInstalled);
  return exists || isRendered ? 'installed' : 'new';
}

/** What a change of the source does not undo. A hook that only installs, and so may have made a password, stays done. */
function doneInInstall(done: readonly string[], hooks: readonly Hook[]): string[] {
  const groups = groupHooks('', hooks, ['pre-install', 'sync', 'post-install']);
  return groups.flatMap((group) =>
    group.hooks
      .filter((hook) => done.includes(doneMark(group, hook)) || (done.includes(group.id) && onlyInstalls(hook)))
      .map((hook) => doneMark(group, hook)),
  );
}

function onlyInstalls({ events }: Hook): boolean {
  return !events.some((event) => event === 'sync' || event.endsWith('-upgrade'));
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
  // Should the delete fail, the change that it interrupts must still count as due.
  const digest = last.isFinished ? last.digest : '';
  const started = { ...last, digest, action: 'delete', run: newRunId(), done: [], isFinished: false } as const;
  const hooks = await storedHooks(client, context, last);
  return { component, hooks, progress: last.action === 'delete' ? last : started };
}

export async function storedHooks(client: Client, context: ResolveContext, { hooks }: HookProgress): Promise<Hook[]> {
  const objects = (await readAttachment(client, context.app, hooks)) as KubeObject[] | undefined;
  if (objects) return resolveHooks(prepare(objects).objects as PreparedObject[], context).hooks;
  const hint = 'apply a change to any hook to store the hooks again, or delete the app without hooks';
  throw new TrueupError({ code: 'DamagedData', message: "a Secret with the app's hooks is damaged or missing", hint });
}

export function groupsOf({ component, hooks, progress }: ComponentChange): HookGroup[] {
  const { action, stage, done, isFinished } = progress;
  const groups = (events: LifecycleEvent[], some = hooks): HookGroup[] => groupHooks(component, some, events, done);
  if (isFinished) return [];
  if (action === 'delete') return groups(['pre-delete', 'post-delete']);
  const owed = action === 'upgrade' && stage === 'written' ? hooks.filter(onlyInstalls) : [];
  return [
    ...groups([`pre-${action}`, 'sync']),
    ...groups(['post-install'], owed),
    ...groups([`post-${action}`, 'on-failure']),
  ];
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
