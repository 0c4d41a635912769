// Removing a CRD removes its objects, but a CRD that serves no version keeps them, out of anybody's sight.

import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { CRDS } from '../../kube/resource.ts';
import { stringAt } from '../../objects/data/values.ts';
import { isBuiltInGroup, objectKey, parseKindKey } from '../../objects/identity.ts';
import { servedVersionsOf } from '../desired/unserved-kinds.ts';

/** A kind that may have objects which cannot be seen. */
export interface HiddenKind {
  readonly kind: string;
  readonly reason: string;
  /** The key of its CRD, if that does not serve it. */
  readonly crd?: string;
  /** It is not served, and the user may not look for its CRD. */
  readonly mayBeGone?: true;
}

export const SERVES_NO_VERSION = 'its CRD serves no version';

/** Takes kinds that the server does not serve, and leaves out those that are gone for good. */
export async function kindsWithHiddenObjects(client: Client, kinds: readonly string[]): Promise<HiddenKind[]> {
  const custom = kinds.filter((kind) => !isBuiltInGroup(parseKindKey(kind).group));
  if (custom.length === 0) return [];
  const list = await client.list(CRDS, { metadataOnly: true }).catch(tolerate(403));
  const unknown =
    'it is not served, and without permission to list CRDs, trueup cannot tell whether its objects are gone';
  if (!list) return custom.map((kind) => ({ kind, reason: unknown, mayBeGone: true }));
  const groups = new Set(custom.map((kind) => parseKindKey(kind).group));
  const inGroups = list.items.filter(({ metadata: { name } }) => groups.has(name.slice(name.indexOf('.') + 1)));
  const crds = await Promise.all(inGroups.map(({ metadata }) => client.get(CRDS, metadata)));
  return crds.flatMap((crd) => {
    const kind = `${stringAt(crd, 'spec.names.kind')}.${stringAt(crd, 'spec.group')}`;
    if (!crd || crd.metadata.deletionTimestamp || !custom.includes(kind)) return [];
    const reason = servedVersionsOf(crd).length > 0 ? 'its CRD is not established yet' : SERVES_NO_VERSION;
    return { kind, reason, crd: objectKey(crd) };
  });
}
