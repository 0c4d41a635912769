// What each Kustomization declares. That may be more Kustomizations, HelmReleases and sources, which are followed.

import { existsSync } from 'node:fs';
import { getOrSet } from '../../../base/collections.ts';
import { describeProblem, TrueupError } from '../../../base/errors.ts';
import { stringifyJson } from '../../../objects/data/json.ts';
import { at, equal, listAt, stringAt } from '../../../objects/data/values.ts';
import { kindKeyOf, objectKey, refOf } from '../../../objects/identity.ts';
import type { KubeObject, ObjectRef } from '../../../objects/types.ts';
import type { ImportContext } from '../context.ts';
import type { Draft } from '../draft.ts';
import { inNamespace, namespaceOf, PeerObjects } from '../input.ts';
import { build, substituted } from './build.ts';
import { isFluxKind, KUSTOMIZATION } from './kinds.ts';
import { kustomizationDraft } from './kustomization.ts';

const DEEPEST_NESTING = 20;

export interface KustomizationContents {
  /** Undefined if neither a checkout nor the Kustomization's status shows them. */
  readonly refs: readonly ObjectRef[] | undefined;
  /** From a checkout. */
  readonly built?: { readonly folder: string; readonly objects: readonly KubeObject[] };
  /** Why the checkout could not be built. */
  readonly failure?: string;
}

type Found = KustomizationContents & { readonly children?: readonly KubeObject[] };

/** A Kustomization may patch another, which then declares other objects, so this goes on until nothing changes. */
export async function followKustomizations(
  context: ImportContext,
): Promise<{ objects: PeerObjects; contents: ReadonlyMap<string, KustomizationContents> }> {
  const builds = new Map<string, Promise<KubeObject[]>>();
  let { objects } = context;
  const contents = new Map<string, Found>();
  for (let depth = 0; depth < DEEPEST_NESTING; depth++) {
    contents.clear();
    for (const kustomization of objects.ofKind(KUSTOMIZATION)) {
      const draft = kustomizationDraft(kustomization, objects);
      contents.set(objectKey(kustomization), await contentsOf(draft, objects, builds, context));
    }
    const children = [...contents.values()].flatMap((found) => found.children ?? []);
    const next = new PeerObjects([...context.objects.all, ...children]);
    if (equal(next.all, objects.all)) break;
    objects = next;
  }
  return { objects, contents };
}

async function contentsOf(
  draft: Draft,
  objects: PeerObjects,
  builds: Map<string, Promise<KubeObject[]>>,
  context: ImportContext,
): Promise<Found> {
  const { original, spec } = draft;
  const refs = inventoryOf(original);
  const folder = context.checkouts.locateSource(spec.source?.git?.url, spec.source?.path);
  if (!folder) return { refs };
  if (!existsSync(folder)) return { refs, failure: 'its path is not there' };
  try {
    const built = await getOrSet(builds, stringifyJson([folder, original.spec]), () => build(draft, folder, context));
    const isWanted = (object: KubeObject): boolean => isFluxKind(refOf(object)) || kindKeyOf(object) === 'ConfigMap';
    const own = built.filter((object) => isFluxKind(refOf(object)));
    const children = [
      ...(await substituted(draft, own, objects, context)),
      ...built.filter((one) => isWanted(one) && !own.includes(one)),
    ].map((object) => inNamespace(object, namespaceOf(original)));
    const others = built.filter((object) => !isWanted(object));
    return { refs: [...children, ...others].map(refOf), built: { folder, objects: built }, children };
  } catch (error) {
    return { refs, failure: reasonOf(error) };
  }
}

export function reasonOf(error: unknown): string {
  if (!(error instanceof TrueupError)) throw error;
  return error.problems.map(describeProblem).join('; ');
}

/** Each entry is `NAMESPACE_NAME_GROUP_KIND`. */
function inventoryOf(kustomization: KubeObject): ObjectRef[] | undefined {
  if (!at(kustomization, 'status.inventory')) return undefined;
  return listAt(kustomization, 'status.inventory.entries').map((entry) => {
    const [, namespace = '', name = '', group = '', kind = ''] =
      /^([^_]*)_(.*)_([^_]*)_([^_]*)$/.exec(stringAt(entry, 'id') ?? '') ?? [];
    return { group, kind, namespace, name };
  });
}
