// Builds a source's FederatedObject, keeping what other controllers have contributed to it. Pure.

import { byText, sortedUnique } from '../../base/collections.ts';
import { API_VERSION } from '../../base/formats.ts';
import { omit } from '../../objects/data/values.ts';
import { parseRefKey, refOf } from '../../objects/identity.ts';
import { withAnnotations, withOwner } from '../../objects/metadata.ts';
import { isSecret } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { PROPAGATION_FINALIZER } from '../../objects/well-known.ts';
import { whyNotSelected, type Candidate } from '../../placement/index.ts';
import { federatedKeyFor, placedClusters, templateForSource } from '../api/federated-object.ts';
import {
  FOLLOWER_CONTROLLER,
  HELD_ANNOTATION,
  OPTION_ANNOTATIONS,
  ORPHAN_ANNOTATION,
  ORPHANS_CONTROLLER,
  OVERRIDES_CONTROLLER,
  SCHEDULER_CONTROLLER,
  type FederatedObject,
  type OverridePatch,
  type OverridePolicy,
} from '../api/types.ts';
import type { FollowerPlacement } from './followers.ts';
import type { ScheduleResult } from './schedule.ts';

interface Contributions {
  readonly schedule: ScheduleResult;
  readonly following: FollowerPlacement;
  /** In the order in which they run. */
  readonly overriding: readonly OverridePolicy[];
  readonly clusters: readonly Candidate[];
}

/** Copies the source's options to its FederatedObject. They must be there before the FederatedObject is deleted. */
export function withSourceOptions(
  source: KubeObject,
  federated: FederatedObject,
  held = federated.metadata.annotations?.[HELD_ANNOTATION],
): FederatedObject {
  const options = Object.entries(source.metadata.annotations ?? {}).filter(([key]) => OPTION_ANNOTATIONS.includes(key));
  const annotations = {
    ...omit(federated.metadata.annotations ?? {}, [...OPTION_ANNOTATIONS, HELD_ANNOTATION]),
    ...Object.fromEntries(options),
    ...(held && { [HELD_ANNOTATION]: held }),
  };
  return {
    ...federated,
    metadata: { ...federated.metadata, annotations: Object.keys(annotations).length > 0 ? annotations : undefined },
  };
}

/** A follower is orphaned with its leader, even if both sources are deleted at once, with their Namespace. */
export function withInheritedOrphaning(
  source: KubeObject,
  federated: FederatedObject | undefined,
  following: FollowerPlacement,
): KubeObject {
  const isKept =
    following.mayBeOrphaned ||
    following.orphanedIn.length > 0 ||
    federated?.spec.placements?.some(({ controller }) => controller === ORPHANS_CONTROLLER);
  return isKept ? withAnnotations(source, { [ORPHAN_ANNOTATION]: 'true', ...source.metadata.annotations }) : source;
}

export function generateFederatedObject(
  source: KubeObject,
  existing: FederatedObject | undefined,
  { schedule, following, overriding, clusters }: Contributions,
): FederatedObject {
  const shares = schedule.shares.toSorted(byText(({ cluster }) => cluster));
  const named = (names: Iterable<string>) => sortedUnique(names).map((cluster) => ({ cluster }));
  const placedBy = (name: string): string[] =>
    placedClusters({ placements: existing?.spec.placements?.filter(({ controller }) => controller === name) });
  // A follower need not be written again for a leader, in a cluster where its own policy keeps it anyway.
  const recorded = placedBy(FOLLOWER_CONTROLLER);
  const followed = following.clusters.filter(
    (name) => recorded.includes(name) || !shares.some(({ cluster, leaving }) => cluster === name && !leaving),
  );
  const placements = mergeContributions(existing?.spec.placements, 'placement', {
    [SCHEDULER_CONTROLLER]: shares.map(({ cluster, replicas, leaving }) => ({ cluster, replicas, leaving })),
    [FOLLOWER_CONTROLLER]: named(followed).map(({ cluster }) => ({
      cluster,
      leaving: following.leaving?.includes(cluster) || undefined,
    })),
    [ORPHANS_CONTROLLER]: named([...placedBy(ORPHANS_CONTROLLER), ...following.orphanedIn]),
  });
  const overrides = mergeContributions(existing?.spec.overrides, 'clusters', {
    [SCHEDULER_CONTROLLER]: shares.flatMap(({ cluster, running }) =>
      running === undefined ? [] : { cluster, patches: [{ op: 'add', path: '/spec/replicas', value: running }] },
    ),
    [OVERRIDES_CONTROLLER]: placedClusters({ placements }).flatMap((name) => {
      const cluster = clusters.find((candidate) => candidate.name === name);
      const patches = overriding.flatMap(({ spec }) =>
        cluster && !whyNotSelected(spec, cluster) ? patchesOf(spec) : [],
      );
      return patches.length > 0 ? { cluster: name, patches } : [];
    }),
  });

  const template = templateForSource(source);
  const { generation: sourceGeneration, resourceVersion } = source.metadata;
  // A Secret's data is left out, since the right to read FederatedObjects does not imply the right to read Secrets.
  const content = isSecret(source)
    ? { template: omit(template, ['data']), dataVersion: resourceVersion }
    : { template };
  const { kind, namespace, name } = parseRefKey(federatedKeyFor(refOf(source)));
  const base = existing ?? {
    apiVersion: API_VERSION,
    kind,
    metadata: { name, namespace: namespace || undefined, finalizers: [PROPAGATION_FINALIZER] },
  };
  const spec = { ...content, sourceGeneration, placements, overrides };
  const federated = withOwner({ ...base, spec }, source) as FederatedObject;
  return withSourceOptions(withInheritedOrphaning(source, existing, following), federated, schedule.held ?? '');
}

/** Replaces the hub's own contributions in place, and drops those that have become empty. */
function mergeContributions<Contribution extends { controller: string }>(
  stored: readonly Contribution[] | undefined,
  field: string,
  ours: Record<string, readonly object[]>,
): Contribution[] {
  const byController = new Map(stored?.map((contribution) => [contribution.controller, contribution]));
  for (const [controller, items] of Object.entries(ours)) {
    if (items.length > 0) byController.set(controller, { controller, [field]: items } as unknown as Contribution);
    else byController.delete(controller);
  }
  return [...byController.values()];
}

function patchesOf({ jsonPatch, merge, image }: OverridePolicy['spec']): readonly OverridePatch[] {
  return jsonPatch ?? [merge ? { op: 'merge', value: merge } : { op: 'image', value: image }];
}
