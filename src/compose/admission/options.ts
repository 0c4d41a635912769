// Turns what `defineAdmission` returns, and the functions beside a controller's `sync`, into hooks.

import * as z from 'zod';
import { isMap } from '../../objects/data/values.ts';
import { isDnsLabel, splitApiVersion } from '../../objects/identity.ts';
import { invalidController } from '../definition.ts';
import { callWithin, ruleOf } from '../in-process/definition.ts';
import { CONTROLLER_KIND_KEY, FIELDS, parseInProcessOptions, parseOptions } from '../in-process/options.ts';
import type { Subresource } from './define.ts';
import { HOOK_TYPES, OPERATIONS, type AdmissionHook } from './hook.ts';
import { CONFIGURATIONS } from './webhooks.ts';

/** The operations that each subresource has, and the kind that its requests hold if that is not the object's. */
const SUBRESOURCES = {
  status: { operations: ['UPDATE'] },
  ephemeralcontainers: { operations: ['UPDATE'] },
  resize: { operations: ['UPDATE'] },
  approval: { operations: ['UPDATE'] },
  scale: { operations: ['UPDATE'], holds: { apiVersion: 'autoscaling/v1', kind: 'Scale' } },
  eviction: { operations: ['CREATE'], holds: { apiVersion: 'policy/v1', kind: 'Eviction' } },
  binding: { operations: ['CREATE'], holds: { apiVersion: 'v1', kind: 'Binding' } },
  exec: { operations: ['CONNECT'], holds: { apiVersion: 'v1', kind: 'PodExecOptions' } },
  attach: { operations: ['CONNECT'], holds: { apiVersion: 'v1', kind: 'PodAttachOptions' } },
  portforward: { operations: ['CONNECT'], holds: { apiVersion: 'v1', kind: 'PodPortForwardOptions' } },
} as const satisfies Record<Subresource, unknown>;

const settings = z.strictObject({
  operations: z.array(z.enum(OPERATIONS)).min(1).optional(),
  namespaceSelector: FIELDS.selector,
  failurePolicy: z.enum(['Fail', 'Ignore']).default('Fail'),
  timeoutSeconds: z.number().positive().max(29).default(5),
});

const admission = settings.extend({
  [CONTROLLER_KIND_KEY]: z.literal('Admission'),
  name: z.string().refine(isDnsLabel, 'must be at most 63 lower-case letters, digits and dashes'),
  // The options of a parent or a child do no harm, so that one constant can name the kind everywhere.
  for: z.object(FIELDS.kind.shape),
  subresource: z.enum(Object.keys(SUBRESOURCES) as Subresource[]).optional(),
  labelSelector: FIELDS.selector,
  validate: FIELDS.callback.optional(),
  mutate: FIELDS.callback.optional(),
});

type Options = Omit<z.infer<typeof admission>, typeof CONTROLLER_KIND_KEY> & Pick<AdmissionHook, 'annotationSelector'>;

export function isAdmission(value: unknown): boolean {
  return isMap(value) && value[CONTROLLER_KIND_KEY] === 'Admission';
}

/** The hooks of a controller, or of what `defineAdmission` has returned. `file` is the one that exports it, if any. */
export function admissionHooksOf(value: unknown, file?: string): AdmissionHook[] {
  const problem = { code: 'InvalidController', file };
  if (isAdmission(value)) return hooksFrom(parseOptions(admission, value, problem), file);
  const { name, parent, validate, mutate, admission: given } = parseInProcessOptions(value, file);
  if (!validate && !mutate && given === undefined) return [];
  const { admission: chosen } = parseOptions(z.object({ admission: settings }), { admission: given ?? {} }, problem);
  const { labelSelector, annotationSelector } = parent;
  const names = { name: name ?? ruleOf(parent).resource, for: parent };
  return hooksFrom({ ...chosen, ...names, labelSelector, annotationSelector, validate, mutate }, file);
}

/** The kind of the objects in the hook's requests. */
export function typeMetaHeldBy({ rule, subresource }: AdmissionHook): { apiVersion: string; kind: string } {
  const entry = subresource && SUBRESOURCES[subresource];
  return entry && 'holds' in entry ? entry.holds : rule;
}

export function refuseDuplicateHooks(hooks: readonly AdmissionHook[]): void {
  const duplicate = hooks.find((one, index) =>
    hooks.slice(0, index).some(({ type, name }) => type === one.type && name === one.name),
  );
  if (duplicate)
    throw invalidController(`two ${duplicate.type} hooks have the name ${duplicate.name}`, {
      hint: 'give one of them another',
    });
}

/** A hook that could never be called is refused, since nothing else would ever say so. */
function hooksFrom(options: Options, file: string | undefined): AdmissionHook[] {
  const {
    name,
    subresource,
    for: kind,
    labelSelector,
    annotationSelector,
    namespaceSelector,
    failurePolicy,
    timeoutSeconds,
  } = options;
  const invalid = (message: string): Error => invalidController(`${name}: ${message}`, { file });
  const possible: readonly string[] = subresource
    ? SUBRESOURCES[subresource].operations
    : ['CREATE', 'UPDATE', 'DELETE'];
  const operations = OPERATIONS.filter(
    (one) => options.operations?.includes(one) ?? (possible.includes(one) && one !== 'DELETE'),
  );
  const impossible = operations.find((one) => !possible.includes(one));
  const holdsObject = !subresource || !('holds' in SUBRESOURCES[subresource]);
  if (!options.validate && !options.mutate) throw invalid('there is neither validate nor mutate');
  if (impossible) throw invalid(`${subresource ?? kind.kind} has no ${impossible}, only ${possible.join(', ')}`);
  if (labelSelector && !holdsObject)
    throw invalid(`labelSelector cannot match, since a request for ${subresource} has no labels`);
  if (splitApiVersion(kind.apiVersion).group === CONFIGURATIONS.validate.group)
    throw invalid(`Kubernetes calls no webhook for ${kind.kind}`);

  return HOOK_TYPES.flatMap((type): AdmissionHook[] => {
    const run = options[type];
    if (!run) return [];
    const taken = operations.filter((one) => type === 'validate' || one === 'CREATE' || one === 'UPDATE');
    if (taken.length === 0) throw invalid('mutate needs the operation CREATE or UPDATE');
    const selectors = { labelSelector, annotationSelector, namespaceSelector };
    return [
      {
        type,
        name,
        rule: { ...ruleOf(kind), kind: kind.kind },
        subresource,
        spec: holdsObject ? kind.spec : undefined,
        operations: taken,
        ...selectors,
        failurePolicy,
        timeoutSeconds,
        call: (request, stopping) =>
          callWithin({ name: type, file, timeoutSeconds }, stopping, (signal) => run({ ...request, signal })),
      },
    ];
  });
}
