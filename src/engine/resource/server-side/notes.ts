// What a plan says about an object, beside its fields.

import { listSome } from '../../../base/collections.ts';
import { tolerate } from '../../../kube/api-error.ts';
import { formatPath, indexedSelector, locate } from '../../../objects/data/path.ts';
import type { Difference } from '../../../objects/diff.ts';
import { locateField, pathOf, type FieldPath } from '../../../objects/fields.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { IGNORE_ANNOTATION } from '../../../objects/well-known.ts';
import { differencesOf, isOwnerMetadataPath, managerFinder } from '../field-changes.ts';
import { afterTakeover, type DryRun, type DryRunResult } from './dry-run.ts';
import { predecessorsOf } from './field-takeover.ts';

export function autoscalerNote(autoscaler: string): string {
  return `spec.replicas is left to the autoscaler, ${autoscaler}`;
}

export function adoptionNote(live: KubeObject, otherOwner: string | undefined): string {
  if (otherOwner) return `taken over from ${otherOwner}`;
  const predecessors = predecessorsOf(live.metadata);
  if (predecessors.includes('kustomize-controller'))
    return 'taken over from Flux, which will take it back unless its Kustomization is suspended';
  return predecessors.length > 0 ? `taken over from ${predecessors.join(', ')}` : 'it exists, and no app manages it';
}

/** Why an update that changes no visible field is still a write. */
export function bookkeepingNote(live: KubeObject, marks: readonly Difference[], gained: readonly FieldPath[]): string {
  if (marks.some(({ before }) => before === undefined)) return "restores the app's label and annotations";
  const paths = gained.map(pathOf).filter((path) => !isOwnerMetadataPath(path));
  const managers = [...new Set(paths.flatMap(managerFinder(live)))];
  if (managers.length > 0)
    return `no value changes; takes ${listSome(paths.map(formatPath))} back from ${managers.join(', ')}`;
  return 'no value changes; records what is now declared';
}

/**
 * A list or map that the server does not merge has one owner. Whoever has added to one that we declare will probably do
 * so again. `gained` are the fields that the write takes back.
 */
export function additionNotes(
  live: KubeObject,
  differences: readonly Difference[],
  gained: readonly FieldPath[],
): string[] {
  const selector = indexedSelector();
  const additions = differences.filter(({ after }) => after === undefined);
  const extended = new Set(
    additions
      .flatMap(({ path }) => locate(live, path, selector))
      .flatMap((place) => place.map((_, end) => JSON.stringify(place.slice(0, end)))),
  );
  const contested = gained.filter((field) => extended.has(JSON.stringify(locateField(live, field)))).map(pathOf);
  const managersAt = contested.length > 0 ? managerFinder(live) : undefined;
  return contested.flatMap((path) => {
    const [managers, text] = [managersAt?.(path).join(', '), formatPath(path)];
    return managers
      ? `${managers} has added to ${text}; the annotation ${IGNORE_ANNOTATION}: ${text} would keep the addition`
      : [];
  });
}

export async function leftoverNotes(
  dryRun: DryRun,
  { after, takeover }: DryRunResult,
  created: readonly FieldPath[],
): Promise<string[]> {
  if (created.length === 0) return [];
  // Most of these fields are defaults. Those that would not come back were set on purpose.
  const without = await afterTakeover(dryRun, after, [...takeover, ...created]).catch(tolerate(400, 403, 422));
  if (!without) return ['it keeps fields that it was created with, but that the source does not declare'];
  const paths = differencesOf(after, without, dryRun.resource.hasStatus).map(({ path }) => formatPath(path));
  return paths.length > 0 ? [`left over, since nothing declares them: ${listSome(paths, 6)}`] : [];
}
