import { listSome } from '../../../base/collections.ts';
import { rejectionOf, type ApiError, type StatusCause } from '../../../kube/api-error.ts';
import type { Client } from '../../../kube/client.ts';
import type { Resource } from '../../../kube/resource.ts';
import { Writer, type WriteOptions } from '../../../kube/writer.ts';
import { allocationsOf, withoutAllocations } from '../../../objects/allocations.ts';
import { EVERY_ITEM, formatPath, parsePath, valuesAt, type Path } from '../../../objects/data/path.ts';
import { at, listAt } from '../../../objects/data/values.ts';
import type { Difference } from '../../../objects/diff.ts';
import { fieldsOf, namedField, ourEntry, pathOf, type FieldPath } from '../../../objects/fields.ts';
import { kindKeyOf } from '../../../objects/identity.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { withOwnerMetadata } from '../../guards/ownership.ts';
import type { App } from '../../model/app.ts';
import { problemAt, updatePolicyOf } from '../../model/desired-object.ts';
import type { Policy } from '../../model/policy.ts';
import type { Step } from '../../model/steps.ts';
import { ignoredPaths, setAsidePaths, withLiveValues } from './ignored-fields.ts';
import { fieldsLeftToManagers } from './ignored-managers.ts';

const ORPHANS_NOTE = 'its Pods and claims are left in place; only new claims follow the new templates';

/** Plans to replace an object that the server will not update. Throws the server's rejection if the new one is invalid. */
export async function checkReplacement(
  { writer, app, policy }: { writer: Client; app: App; policy: Pick<Policy, 'replace'> },
  update: Step & { live: KubeObject },
  causes: readonly Pick<StatusCause, 'field' | 'message'>[],
  differences: readonly Difference[],
): Promise<Step> {
  const { desired, live } = update;
  await proveValid(writer, desired.resource, withOwnerMetadata(replacementOf(update), app, desired.digest), live);
  const paths = causes.flatMap((cause) => immutablePaths(cause, differences));
  const why = `${listSome([...new Set(paths.map(formatPath))])} cannot be changed in place`;
  const orphans = keepsItsPods(desired.object, live, paths);
  const aboutPods =
    desired.kind === 'StatefulSet.apps' ? [orphans ? ORPHANS_NOTE : 'all its Pods are deleted with it'] : [];
  const notes = [...(update.notes ?? []), why, ...aboutPods];
  const step = { ...update, action: 'replace', notes, orphans } as const;
  if (policy.replace || updatePolicyOf(desired.object) === 'recreate') return step;
  const hint = 'allow replacement to delete it and create it again, or annotate it with trueup.dev/update: recreate';
  const problem = problemAt(desired, paths[0] ?? [], 'NeedsReplacement', `needs replacing: ${why}`, hint);
  return { ...step, problems: [problem] };
}

/** A new StatefulSet adopts the old one's Pods, unless they lack a volume that it gives them. */
function keepsItsPods(desired: KubeObject, live: KubeObject, immutable: readonly Path[]): boolean {
  const namesIn = (object: KubeObject): unknown[] =>
    valuesAt(object, ['spec', 'volumeClaimTemplates', EVERY_ITEM, 'metadata', 'name']);
  return (
    kindKeyOf(live) === 'StatefulSet.apps' &&
    immutable.every(([, field]) => field === 'volumeClaimTemplates') &&
    namesIn(desired).every((name) => namesIn(live).includes(name))
  );
}

/** The server quietly keeps a headless Service headless when an update leaves `clusterIP` out. */
export function staysHeadless(live: KubeObject, body: KubeObject, takeover: readonly FieldPath[]): boolean {
  const isDropped = !at(body, 'spec.clusterIP') && listAt(body, 'spec.clusterIPs').length === 0;
  if (kindKeyOf(live) !== 'Service' || at(live, 'spec.clusterIP') !== 'None' || !isDropped) return false;
  const wasDeclared = [...fieldsOf(ourEntry(live.metadata)), ...takeover].includes(namedField('spec', 'clusterIP'));
  return wasDeclared && at(body, 'spec.type') !== 'ExternalName';
}

/** The declared object, with the live values of its ignored fields, such as autoscaled replicas. */
export function replacementOf({ desired: { object }, live, autoscaled = false }: Step): KubeObject {
  if (!live) return object;
  const unowned = { ...live, metadata: { ...live.metadata, managedFields: [] } };
  // A new claim gets a volume of its own, of the declared size and class.
  const paths = kindKeyOf(object).startsWith('PersistentVolume') ? setAsidePaths : ignoredPaths;
  return withLiveValues(object, unowned, [
    ...paths(object, autoscaled),
    ...fieldsLeftToManagers(object, live).map(pathOf),
  ]);
}

/** A dry-run create answers AlreadyExists only after validation has passed, which proves the object valid. */
export async function proveValid(
  client: Client,
  resource: Resource,
  replacement: KubeObject,
  live: KubeObject,
  fieldValidation?: WriteOptions['fieldValidation'],
): Promise<void> {
  try {
    await new Writer(client).create(resource, replacement, { dryRun: true, metadataOnly: true, fieldValidation });
  } catch (error) {
    const rejection = rejectionOf(error);
    if (clashesOverAllocations(live, rejection))
      return proveValid(client, resource, withoutAllocations(replacement), live, fieldValidation);
    if (rejection.reason !== 'AlreadyExists' && !clashesOverPlace(live, rejection)) throw error;
  }
}

/** Whether the create failed only over the old object's place in a quota, or as the default PriorityClass. */
function clashesOverPlace(live: KubeObject, { message }: ApiError): boolean {
  const [, used, limit] =
    /exceeded quota: \S+, requested: count\/[\w.]+=1, used: \S+=(\d+), limited: \S+=(\d+)$/.exec(message) ?? [];
  return (
    (used && used === limit) || message.includes(`PriorityClass ${live.metadata.name} is already marked as default`)
  );
}

/** Whether the create failed only over addresses and ports that the old Service holds. */
function clashesOverAllocations(live: KubeObject, { causes }: ApiError): boolean {
  const held = kindKeyOf(live) === 'Service' ? allocationsOf(live).map(String) : [];
  const isHeld = (message: string): boolean =>
    message.includes('already allocated') &&
    (message.match(/[\da-f][\da-f.:]*\d/g) ?? []).some((word) => held.includes(word));
  return causes.length > 0 && causes.every(({ message }) => isHeld(message));
}

/** The server often blames a whole `spec`, and lists what may change instead of what did. */
function immutablePaths(
  { field, message }: Pick<StatusCause, 'field' | 'message'>,
  differences: readonly Difference[],
): Path[] {
  const blamed = parsePath(field) ?? [];
  // A rule at the root of a custom resource blames no field.
  if (field === '' || field === '<nil>')
    return differences.length > 0 ? differences.map(({ path }) => path) : [['spec']];
  if (field !== 'spec') return [blamed];
  const changed = differences
    .map(({ path }) => path)
    .filter(([first, second]) => first === 'spec' && typeof second === 'string' && !message.includes(`'${second}'`));
  return changed.length > 0 ? changed : [blamed];
}
