import { listSome } from '../../../base/collections.ts';
import { ApiError, type StatusCause } from '../../../kube/api-error.ts';
import type { Client } from '../../../kube/client.ts';
import type { Resource } from '../../../kube/resource.ts';
import { Writer, type WriteOptions } from '../../../kube/writer.ts';
import { formatPath, parsePath, type Path } from '../../../objects/data/path.ts';
import type { Difference } from '../../../objects/diff.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { withOwnerMetadata } from '../../guards/ownership.ts';
import type { App } from '../../model/app.ts';
import { problemAt, updatePolicyOf } from '../../model/desired-object.ts';
import type { Policy } from '../../model/policy.ts';
import type { Step } from '../../model/steps.ts';
import { ignoredPaths, withLiveValues } from './ignored-fields.ts';

/** Plans to replace an object that the server will not update. Throws the server's rejection if the new one is invalid. */
export async function checkReplacement(
  { writer, app, policy }: { writer: Client; app: App; policy: Pick<Policy, 'replace'> },
  update: Step & { live: KubeObject },
  causes: readonly StatusCause[],
  differences: readonly Difference[],
): Promise<Step> {
  const { desired, live } = update;
  await proveValid(writer, desired.resource, withOwnerMetadata(replacementOf(update), app, desired.digest), live);
  const paths = causes.flatMap((cause) => immutablePaths(cause, differences));
  const why = `${listSome([...new Set(paths.map(formatPath))])} cannot be changed in place`;
  const step = { ...update, action: 'replace', notes: [...(update.notes ?? []), why] } as const;
  if (policy.replace || updatePolicyOf(desired.object) === 'recreate') return step;
  const hint = 'allow replacement to delete it and create it again, or annotate it with trueup.dev/update: recreate';
  const problem = problemAt(desired, paths[0] ?? [], 'NeedsReplacement', `needs replacing: ${why}`, hint);
  return { ...step, problems: [problem] };
}

/** The declared object, with the live values of its ignored fields, such as autoscaled replicas. */
export function replacementOf({ desired: { object }, live, autoscaled = false }: Step): KubeObject {
  if (!live) return object;
  const unowned = { ...live, metadata: { ...live.metadata, managedFields: [] } };
  return withLiveValues(object, unowned, ignoredPaths(object, autoscaled));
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
    if (!(error instanceof ApiError) || !(error.reason === 'AlreadyExists' || clashesOnlyWith(live, error)))
      throw error;
  }
}

/** Whether the create failed only over what the old object holds and will free: an address, a port, or quota. */
function clashesOnlyWith(live: KubeObject, { causes, message: rejection }: ApiError): boolean {
  const [, used, limit] =
    /exceeded quota: \S+, requested: count\/[\w.]+=1, used: \S+=(\d+), limited: \S+=(\d+)$/.exec(rejection) ?? [];
  if (
    (used && used === limit) ||
    rejection.includes(`PriorityClass ${live.metadata.name} is already marked as default`)
  )
    return true;
  const held = JSON.stringify(live.kind === 'Service' ? live.spec : {}).match(/[\da-f.:]*\d/g) ?? [];
  const isHeld = (message: string): boolean =>
    held.some((value) => message.match(/[\da-f][\da-f.:]*\d/g)?.includes(value.replace(/^:/, '')));
  return causes.length > 0 && causes.every(({ message }) => message.includes('already allocated') && isHeld(message));
}

/** The server often blames a whole `spec`, and lists what may change instead of what did. */
function immutablePaths({ field, message }: StatusCause, differences: readonly Difference[]): Path[] {
  const blamed = parsePath(field) ?? [];
  if (field !== 'spec') return [blamed];
  const changed = differences
    .map(({ path }) => path)
    .filter(([first, second]) => first === 'spec' && typeof second === 'string' && !message.includes(`'${second}'`));
  return changed.length > 0 ? changed : [blamed];
}
