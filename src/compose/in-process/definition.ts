// Turns what `defineController` or `defineDecorator` returns into a definition. Its functions take the place of webhooks.

import { relative, resolve } from 'node:path';
import { childController } from '../../base/async.ts';
import { describeDuration, onAbort } from '../../base/clock.ts';
import { messageOf, TrueupError } from '../../base/errors.ts';
import type { KindRule } from '../../kube/kind-resolver.ts';
import { crdFor } from '../../objects/crd.ts';
import { formatPath } from '../../objects/data/path.ts';
import { copyOf, isMap, own, stringAt, type JsonObject } from '../../objects/data/values.ts';
import { isBuiltInGroup, pluralOf, splitApiVersion } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import { PAUSABLE_ANNOTATION } from '../../objects/well-known.ts';
import type { PolicyRule } from '../../runtime/index.ts';
import {
  invalidController,
  keepsRevisions,
  type ControllerDefinition,
  type ControllerHook,
  type ObjectGroup,
  type SyncRequest,
} from '../definition.ts';
import { HookError } from '../hooks/errors.ts';
import { relativeName } from '../hooks/request.ts';
import { revisionCrd } from '../metacontroller/api.ts';
import { CONTROLLER_KIND_KEY, parseInProcessOptions, type InProcessOptions } from './options.ts';

/** More than for webhooks, since there is no small server to overload. */
const WORKERS = 16;
/** No object can have this name. It stands for an empty `names`, which in a related rule would mean every object. */
const NO_NAME = '/';
/** A shared reason for aborting, since making one for each call would capture a stack each time. */
const FINISHED = new Error('the hook has finished');

/** `file` is the one that exports it, unless a program has passed it. */
export function definitionFromModule(value: unknown, file?: string): ControllerDefinition {
  const options = parseInProcessOptions(value, file);
  const { [CONTROLLER_KIND_KEY]: kind, parent, generateSelector, revisionPaths, resyncPeriodSeconds } = options;
  const { labelSelector, annotationSelector, ignoreStatusChanges } = parent;
  const children = Object.values(options.children).map((child) => ({
    ...ruleOf(child),
    method: child.update,
    statusChecks: child.statusChecks,
    allowDataLoss: child.allowDataLoss,
  }));
  const related = Object.values(options.related).map(ruleOf);
  const customize = {
    isStrict: true,
    isNamespaceBound: false,
    isCached: false,
    call: (request: { parent: KubeObject }) => relatedRules(options, request.parent, file),
  };
  return {
    kind,
    name: options.name ?? ruleOf(parent).resource,
    parents: [{ ...ruleOf(parent), labelSelector, annotationSelector, ignoreStatusChanges }],
    children,
    generateSelector,
    fieldPaths: revisionPaths,
    resyncPeriodSeconds,
    workers: WORKERS,
    crds: [...parentCrd(options, file), ...(keepsRevisions({ kind, children }) ? [revisionCrd()] : [])],
    access: { finalizer: options.finalize !== undefined, related, credentials: [], extra: policyRules(options) },
    hooks: () => ({
      sync: hookOf(options, 'sync', file),
      finalize: hookOf(options, 'finalize', file),
      customize: related.length > 0 ? customize : undefined,
    }),
  };
}

export function ruleOf({ apiVersion, kind, plural }: InProcessOptions['related'][string]): KindRule {
  return { apiVersion, kind, resource: plural ?? pluralOf(kind) };
}

function policyRules({ rbac }: InProcessOptions): PolicyRule[] {
  return rbac.flatMap(({ apiGroups, resources, verbs, resourceNames = [undefined], namespace = '' }) =>
    apiGroups.flatMap((group) =>
      resources.flatMap((plural) =>
        resourceNames.map((name) => ({ resource: { group, plural }, namespace, verbs, name })),
      ),
    ),
  );
}

function parentCrd({ [CONTROLLER_KIND_KEY]: controller, parent }: InProcessOptions, file?: string): KubeObject[] {
  const { apiVersion, kind, spec, status, crd = {} } = parent;
  const groupVersion = splitApiVersion(apiVersion);
  if (!spec || !crd || controller !== 'CompositeController' || isBuiltInGroup(groupVersion.group)) {
    if (!crd?.validations?.length) return [];
    const hint = "one is generated for a controller's custom kind that has a spec schema";
    throw invalidController('parent.crd.validations would have no effect, since no CRD is generated', { file, hint });
  }
  const names = { ...groupVersion, kind, plural: ruleOf(parent).resource, namespaced: crd.scope !== 'Cluster' };
  const annotations = { [PAUSABLE_ANNOTATION]: 'true' };
  try {
    return [
      crdFor(names, { ...crd, fields: { spec, status }, isStatusOpen: true, completesDefaults: true, annotations }),
    ];
  } catch (error) {
    throw invalidController(messageOf(error), { file });
  }
}

function hookOf(
  options: InProcessOptions,
  name: 'sync' | 'finalize',
  file?: string,
): ControllerHook<SyncRequest> | undefined {
  const run = options[name];
  const call = async (request: SyncRequest, stopping: AbortSignal): Promise<unknown> => {
    const parent = await typedParent(options, request.parent);
    const children = byAlias(options.children, request.children, parent);
    const related = byAlias(options.related, request.related, parent);
    const limit = { name, file, timeoutSeconds: options.timeoutSeconds };
    return toHookResponse(
      options,
      await callWithin(limit, stopping, (signal) => run?.({ parent, children, related, signal })),
    );
  };
  return run && { isStrict: true, call };
}

/** Calls a user's function with a signal. It fails with a `HookError` if that throws or takes too long. */
export async function callWithin(
  { name, file, timeoutSeconds }: { name: string; file: string | undefined; timeoutSeconds: number },
  stopping: AbortSignal | undefined,
  task: (signal: AbortSignal) => unknown,
): Promise<unknown> {
  const timeout = timeoutSeconds * 1000;
  const deadline = childController(stopping);
  const timer = setTimeout(
    () => deadline.abort(new HookError('HookFailed', `${name} did not finish in ${describeDuration(timeout)}`)),
    timeout,
  );
  try {
    const aborted = new Promise((_, reject) => onAbort(deadline.signal, reject));
    return await Promise.race([callUserCode(name, file, () => task(deadline.signal)), aborted]);
  } finally {
    clearTimeout(timer);
    deadline.abort(FINISHED);
  }
}

async function callUserCode(name: string, file: string | undefined, task: () => unknown): Promise<unknown> {
  try {
    return await task();
  } catch (error) {
    const place = placeOfThrow(error, file);
    throw new HookError('HookFailed', `${name} failed${place ? ` at ${place}` : ''}`, messageOf(error), error);
  }
}

/** The innermost line of the controller's file, or with no file, of the program's own code. */
function placeOfThrow(error: unknown, file: string | undefined): string | undefined {
  const frames = (stringAt(error, 'stack') ?? '').matchAll(
    /^ +at (?:.*? \(|async )?(?:file:\/\/)?(\/.+?):(\d+):\d+\)?$/gm,
  );
  const [, path, line] =
    [...frames].find(([, at = '']) => (file ? at === resolve(file) : !at.includes('/node_modules/'))) ?? [];
  return path && `${file ?? relative('.', path)}:${line}`;
}

/** Copies, so that a hook cannot spoil the cache. The maps have no prototype, as an object may be named `constructor`. */
function byAlias(kinds: object, groups: readonly ObjectGroup[], parent: KubeObject): JsonObject {
  const entries = Object.keys(kinds).map((alias, index) => {
    const byName = Object.create(null) as JsonObject;
    for (const object of groups[index]?.objects ?? []) byName[relativeName(object.metadata, parent)] = copyOf(object);
    return [alias, byName] as const;
  });
  return Object.fromEntries(entries);
}

/** A copy of the parent whose spec has been through its schema. */
async function typedParent({ parent: { spec } }: InProcessOptions, parent: KubeObject): Promise<KubeObject> {
  const copy = copyOf(parent);
  const result = await spec?.['~standard'].validate(copy.spec ?? {});
  if (!result?.issues) return result ? { ...copy, spec: result.value } : copy;
  const problems = result.issues.map(({ path = [], message }) => {
    const steps = path.map((step) => (isMap(step) ? step.key : step) as string);
    return { code: 'InvalidObject', message: `${formatPath(['spec', ...steps])}: ${message}` };
  });
  throw new TrueupError(problems);
}

function toHookResponse({ [CONTROLLER_KIND_KEY]: kind, children: kinds }: InProcessOptions, result: unknown): unknown {
  if (!isMap(result)) return result;
  const { children, ...rest } = result;
  // A webhook may leave `children` out to delete them all. In a function, that is more likely a mistake.
  if (!children && Object.keys(kinds).length > 0)
    throw new HookError('InvalidHookResponse', 'the hook returned no children; to have none, return children: []');
  return kind === 'DecoratorController' ? { ...rest, attachments: children } : result;
}

async function relatedRules(options: InProcessOptions, live: KubeObject, file?: string): Promise<unknown> {
  const parent = await typedParent(options, live);
  const filters = await callUserCode('select', file, () => options.select?.(parent));
  const relatedResources = Object.entries(options.related).map(([alias, rule]) => {
    const given = own(filters, alias);
    const filter = isMap(given) ? given : {};
    const isNone = Array.isArray(filter.names) && filter.names.length === 0;
    const namespace = filter.namespace ?? (filter.namespaceSelector ? undefined : parent.metadata.namespace);
    return { ...filter, ...ruleOf(rule), namespace, ...(isNone && { names: [NO_NAME] }) };
  });
  return { relatedResources };
}
