// Runs a controller's hooks with no cluster.

import { timestampOf } from '../base/clock.ts';
import { describeRef, failOn, TrueupError } from '../base/errors.ts';
import { finalizerOf, matchesParentRule } from '../compose/definition.ts';
import { HookError } from '../compose/hooks/errors.ts';
import { redactedEvent, redactedProblems, redactedStatus } from '../compose/hooks/redact.ts';
import { relativeName } from '../compose/hooks/request.ts';
import type { Controller } from '../compose/in-process/define.ts';
import { definitionFromModule } from '../compose/in-process/definition.ts';
import type { Desired, DesiredStatus, Kind, Live, Returned } from '../compose/in-process/kinds.ts';
import { parseInProcessOptions } from '../compose/in-process/options.ts';
import { syncOffline } from '../compose/offline.ts';
import { withoutSyncError } from '../compose/reconcile/status.ts';
import { mapValues } from '../objects/data/values.ts';
import { kindKeyOf, objectKey, refOf } from '../objects/identity.ts';
import { withFinalizer, withOwner } from '../objects/metadata.ts';
import { scrubberFor } from '../objects/redact.ts';
import type { KubeObject } from '../objects/types.ts';
import { completed, GivenObjects, invalidArgument } from './given.ts';
import type { DeepPartial, GivenParent, KindsByName, WithConditions } from './types.ts';

/** As a hook gets them: for each name that you gave a kind, its objects by name, or by `namespace/name`. */
type Given<K extends KindsByName> = {
  readonly [Name in keyof K]?: Partial<Record<string, DeepPartial<Live<K[Name]>> | Desired<K[Name]>>>;
};

/** What the cluster would hold. Only the fields that the hook reads are needed. */
export interface SyncInput<P extends Kind, C extends KindsByName, R extends KindsByName> {
  /** Its `spec` goes through the schema. A namespaced one is in `default`, unless it says otherwise. */
  readonly parent: GivenParent<P>;
  /** The children that exist, which may be those of an earlier result. */
  readonly children?: Given<C> | undefined;
  /** Candidates, of which the hook gets those that `select` picks. */
  readonly related?: Given<R> | undefined;
  /** Whole objects: more candidates, the Namespaces for a `namespaceSelector`, and the CRDs of cluster-scoped kinds. */
  readonly objects?: readonly object[] | undefined;
}

/** A hook's answer, once it has been accepted. */
export interface SyncOutput<P extends Kind, C extends KindsByName> {
  /** For each name that you gave a kind: the wanted children by name, or by `namespace/name` outside the parent's. */
  readonly children: { [Name in keyof C]: Partial<Record<string, Returned<C[Name]>>> };
  readonly status: WithConditions<DesiredStatus<P>> | undefined;
  readonly events: { type: 'Normal' | 'Warning'; reason: string; message: string }[];
  readonly resyncAfterSeconds: number | undefined;
  readonly finalized: boolean;
  /** A decorator's changes to its parent. */
  readonly labels: Record<string, string | null>;
  readonly annotations: Record<string, string | null>;
}

const INPUT_FIELDS = ['parent', 'children', 'related', 'objects'];

/** Calls `select` and `sync` as the controller would. Rejects with whatever it would report as a `SyncError`. */
export function runSync<P extends Kind, C extends KindsByName, R extends KindsByName>(
  controller: Controller<P, C, R>,
  input: NoInfer<SyncInput<P, C, R>>,
): Promise<SyncOutput<P, C>> {
  return runHook(controller, input, false) as Promise<SyncOutput<P, C>>;
}

/** The same for `finalize`, with a parent that is being deleted unless it has ceased to match the selectors. */
export function runFinalize<P extends Kind, C extends KindsByName, R extends KindsByName>(
  controller: Controller<P, C, R>,
  input: NoInfer<SyncInput<P, C, R>>,
): Promise<SyncOutput<P, C>> {
  return runHook(controller, input, true) as Promise<SyncOutput<P, C>>;
}

async function runHook(
  controller: Controller,
  input: { parent: unknown; children?: unknown; related?: unknown; objects?: readonly object[] | undefined },
  finalizing: boolean,
): Promise<unknown> {
  const [kinds, definition] = [parseInProcessOptions(controller), definitionFromModule(controller)];
  const unknown = Object.keys(input).find((field) => !INPUT_FIELDS.includes(field));
  if (unknown) throw invalidArgument(`the input has no field ${unknown}, only: ${INPUT_FIELDS.join(', ')}`);
  const others = (input.objects ?? []).map((object, index) => completed(object, `objects[${index}]`));
  const given = new GivenObjects(definition, others);

  let parent = withoutSyncError(given.stored(completed(input.parent, 'parent', kinds.parent)));
  const isHandled = definition.parents.some((rule) => matchesParentRule(rule, parent));
  if (!isHandled && !finalizing) throw invalidArgument("parent does not match the controller's selectors");
  if (kinds.finalize) parent = withFinalizer(parent, finalizerOf(definition), true);
  if (isHandled && finalizing) parent.metadata.deletionTimestamp ??= timestampOf(Date.now());

  const owned = given.flatten('children', input.children, kinds.children, parent).map((one) => withOwner(one, parent));
  const { namespace } = parent.metadata;
  const stray = owned.find(({ metadata }) => namespace && metadata.namespace !== namespace);
  if (stray)
    throw invalidArgument(
      `${describeRef(refOf(stray))} is no child, since a parent owns nothing outside its namespace`,
    );
  const related = given.flatten('related', input.related, kinds.related, parent);
  const all = [...others.map((object) => given.stored(object, namespace)), ...related, ...owned];
  const objects = [...new Map(all.map((object) => [objectKey(object), object])).values()];

  let scrub = scrubberFor([parent, ...objects]);
  try {
    const { children, problems, status, events, resyncAfterSeconds, ...rest } = await syncOffline(definition, {
      parent,
      objects,
      isChild: (object) => owned.includes(object),
      resolve: given.resolve,
      finalizing,
      hosts: new Map(),
      signal: new AbortController().signal,
    });
    scrub = scrubberFor([parent, ...objects, ...children]);
    failOn(problems);
    return {
      ...rest,
      children: mapValues(kinds.children, (kind) => byName(children, kindKeyOf(kind), parent)),
      status: status && redactedStatus(status, scrub),
      events: events.map((event) => ({ ...redactedEvent(event, scrub), type: event.type ?? 'Normal' })),
      resyncAfterSeconds: Number.isFinite(resyncAfterSeconds) ? resyncAfterSeconds : undefined,
    };
  } catch (error) {
    const problems = redactedProblems(error, scrub).map((problem) => ({ object: refOf(parent), ...problem }));
    const cause = error instanceof HookError ? error.thrown : undefined;
    throw Object.assign(new TrueupError(problems), cause !== undefined && { cause });
  }
}

function byName(objects: readonly KubeObject[], kind: string, parent: KubeObject): Record<string, KubeObject> {
  const ofKind = objects.filter((object) => kindKeyOf(object) === kind);
  return Object.fromEntries(ofKind.map((object) => [relativeName(object.metadata, parent), object]));
}
