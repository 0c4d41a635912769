// Finds the deletions that would take more with them than the app's own objects.

import { listSome } from '../../base/collections.ts';
import { describeRef } from '../../base/errors.ts';
import { CRD, kindKey } from '../../objects/identity.ts';
import { KEEP_ANNOTATION } from '../../objects/well-known.ts';
import { isMarkedKeep } from './ownership.ts';
import { Contents } from './dependents.ts';
import type { DesiredObject } from '../model/desired-object.ts';
import { final, overridable, type DeletionCandidate, type Guarding, type SkipReason } from './types.ts';

/** Why each of `doomed` must be kept, by key. The others may go, as those in `deleted` have. */
export async function reasonsToKeep(
  guarding: Guarding,
  doomed: readonly DeletionCandidate[],
  deleted: readonly DeletionCandidate[] = [],
): Promise<Map<string, SkipReason>> {
  const reasons = new Map<string, SkipReason>();
  const guard = async (
    reasonFor: (item: DeletionCandidate) => SkipReason | undefined | Promise<SkipReason | undefined>,
  ): Promise<void> => {
    const open = doomed.filter(({ key }) => !reasons.has(key));
    for (const [key, reason] of await Promise.all(
      open.map(async (item) => [item.key, await reasonFor(item)] as const),
    )) {
      if (reason) reasons.set(key, reason);
    }
  };
  const contents = new Contents(guarding, [...doomed, ...deleted], reasons);
  await guard(async ({ ref, metadata }) => {
    const reason = await guarding.protection.reasonFor(ref, metadata);
    return reason === undefined ? undefined : final(reason);
  });
  await guard((item) => plainReason(guarding, item));
  await guard((item) => contents.ownedData(item));
  await guard((item) => (kindKey(item.ref) === CRD ? contents.ofDefinition(item) : undefined));
  await guard((item) => (kindKey(item.ref) === 'Namespace' ? contents.ofNamespace(item) : undefined));
  return reasons;
}

function plainReason(
  { app, desired, allowDataLoss }: Guarding,
  { key, ref, metadata }: DeletionCandidate,
): SkipReason | undefined {
  const kind = kindKey(ref);
  const redeclared = desired.get(key);
  if (isMarkedKeep(metadata) || (redeclared && isMarkedKeep(redeclared.object.metadata)))
    return final(`it is annotated ${KEEP_ANNOTATION}`);
  if (kind === 'PersistentVolumeClaim' || kind === 'PersistentVolume')
    return allowDataLoss ? undefined : overridable('it may hold data');
  if (kind !== 'Namespace' && kind !== CRD) return undefined;
  const isInside = ({ ref: { namespace }, resource }: DesiredObject): boolean =>
    (kind === CRD ? `${resource.plural}.${resource.group}` : namespace) === ref.name;
  const inside = [...desired.values()].filter(isInside);
  if (inside.length > 0)
    return final(`the app still declares ${listSome(inside.map((item) => describeRef(item.ref)))}`);
  return kind === 'Namespace' && ref.name === app.namespace && desired.size > 0
    ? final("it holds the app's parent Secret")
    : undefined;
}
