// Renders one cluster's copy of a FederatedObject: the template, its overrides, and the hub's metadata. Pure.

import { failOn, messageOf, TrueupError } from '../../base/errors.ts';
import { digestFor, prepare, type PreparedObject } from '../../engine/index.ts';
import { isMap } from '../../objects/data/values.ts';
import { objectKey } from '../../objects/identity.ts';
import { withAnnotations } from '../../objects/metadata.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import { DIGEST_ANNOTATION } from '../../objects/well-known.ts';
import { override, type OverrideRule } from '../../placement/index.ts';
import {
  FEDERATED_OBJECT_ANNOTATION,
  MANAGED_LABEL,
  OUTCOME_FINALIZER,
  SOURCE_GENERATION_ANNOTATION,
  type CopyStatus,
  type FederatedObject,
  type FederatedObjectSpec,
  type OverridePatch,
} from '../api/types.ts';
import { runsToCompletion } from './jobs.ts';

/** An object that is ready to be written to a member. */
export interface Copy {
  readonly object: KubeObject;
  readonly digest: string;
}

type RenderFailure = Required<Pick<CopyStatus, 'status' | 'message'>>;

/** One cluster's patches: first those of the controllers in `order`, then the rest as they are stored. */
export function overridesFor(spec: FederatedObjectSpec, name: string, order: readonly string[]): OverridePatch[] {
  const rankOf = ({ controller }: { controller: string }): number =>
    order.includes(controller) ? order.indexOf(controller) : order.length;
  return (spec.overrides ?? [])
    .toSorted((a, b) => rankOf(a) - rankOf(b))
    .flatMap(({ clusters = [] }) => clusters.flatMap(({ cluster, patches }) => (cluster === name ? patches : [])));
}

/** Returns the patched object, or a string that says why a patch does not apply. */
export function applyOverrides(template: KubeObject, patches: readonly OverridePatch[]): KubeObject | string {
  const rules: (OverrideRule & { jsonPatch?: object[] })[] = [];
  for (const { op = 'replace', ...patch } of patches) {
    const isWhole = op === 'merge' || op === 'image';
    if (isWhole && !isMap(patch.value)) return `needs a map as the value of ${op}`;
    // Consecutive JSON Patch operations run as one patch, so only their final result has to be valid.
    if (!isWhole && !rules.at(-1)?.jsonPatch) rules.push({ jsonPatch: [] });
    if (isWhole) rules.push({ [op]: patch.value });
    else rules.at(-1)?.jsonPatch?.push({ op, ...patch });
  }
  return rules.reduce<KubeObject | string>(
    (object, rule) => (typeof object === 'string' ? object : override(object, rule)),
    template,
  );
}

export type CopyRenderer = (cluster: string) => Copy | RenderFailure;

/** The clusters that have no overrides share one copy, which is rendered once. */
export function copyRenderer(
  federated: FederatedObject,
  template: KubeObject,
  order: readonly string[],
  digestKey: Buffer,
): CopyRenderer {
  let plain: Copy | RenderFailure | undefined;
  return (cluster) => {
    const patches = overridesFor(federated.spec, cluster, order);
    const render = () => renderCopy(federated, template, patches, digestKey);
    return patches.length > 0 ? render() : (plain ??= render());
  };
}

function renderCopy(
  federated: FederatedObject,
  template: KubeObject,
  patches: readonly OverridePatch[],
  digestKey: Buffer,
): Copy | RenderFailure {
  const { namespace } = federated.metadata;
  const wanted = template.metadata.namespace;
  if (wanted !== undefined && wanted !== namespace)
    return { status: 'InvalidTemplate', message: `a ${federated.kind} cannot reach into the namespace ${wanted}` };
  const placed = { ...template, metadata: { ...template.metadata, ...(namespace && { namespace }) } };
  const object = applyOverrides(placed, patches);
  if (typeof object === 'string') return { status: 'OverrideFailed', message: `an override ${object}` };
  try {
    // The hub's metadata is added after the overrides, so that none can remove it.
    const annotations = { [FEDERATED_OBJECT_ANNOTATION]: objectKey(federated) };
    return toCopy(withAnnotations(validated(object), annotations), digestKey);
  } catch (error) {
    return { status: object === placed ? 'InvalidTemplate' : 'OverrideFailed', message: messageOf(error) };
  }
}

export function toCopy(desired: KubeObject, digestKey: Buffer): Copy {
  const labels = { ...desired.metadata.labels, [MANAGED_LABEL]: 'true' };
  const object = validated({ ...desired, metadata: { ...desired.metadata, labels } });
  return { object, digest: digestFor(object, digestKey) };
}

/** Returns the object normalised, or throws its problems. */
function validated(desired: KubeObject): KubeObject {
  const { objects, problems } = prepare([desired]);
  failOn(problems);
  const object = (objects[0] as PreparedObject | undefined)?.object;
  // The items of a List could be anything, in any namespace.
  if (!object || objects.length > 1 || objectKey(object) !== objectKey(desired))
    throw new TrueupError({ code: 'InvalidObject', message: 'must be one object, and not a list' });
  return object;
}

/**
 * Adds the metadata that is written with a copy, but is no reason to write it. The source's generation is thus that
 * of the last change which affected this cluster.
 */
export function withUndigestedMetadata(
  { object, digest }: Copy,
  { spec, metadata }: FederatedObject,
  live: ObjectMeta | undefined,
): Copy {
  const kept =
    live?.annotations?.[DIGEST_ANNOTATION] === digest ? live.annotations[SOURCE_GENERATION_ANNOTATION] : undefined;
  const generation = kept ?? String(spec.sourceGeneration ?? metadata.generation);
  const copy = withAnnotations(object, { [SOURCE_GENERATION_ANNOTATION]: generation });
  if (runsToCompletion(object)) copy.metadata.finalizers = [...(copy.metadata.finalizers ?? []), OUTCOME_FINALIZER];
  return { object: copy, digest };
}
