// Rolls a workload when its configuration changes, by putting a digest of that configuration in its Pod template.

import { createHmac } from 'node:crypto';
import { sortedUnique } from '../../base/collections.ts';
import type { Client } from '../../kube/client.ts';
import { toPlain } from '../../objects/data/plain.ts';
import { at, mapAt } from '../../objects/data/values.ts';
import { extractFields, ourEntry } from '../../objects/fields.ts';
import { podReferences, ROLLING_KINDS } from '../../objects/pods.ts';
import { CONFIG_DIGEST_ANNOTATION, RESTART_ANNOTATION } from '../../objects/well-known.ts';
import { updatePolicyOf, type DesiredObject } from '../model/desired-object.ts';
import { isFromCache } from './document-cache.ts';
import { digestFor } from './resolve.ts';

/** The configuration of an `unselected` component is read from the cluster, as it was last applied. */
export async function addConfigDigests(
  client: Client,
  desired: Map<string, DesiredObject>,
  unselected: ReadonlyMap<string, DesiredObject>,
  digestKey: Buffer,
): Promise<void> {
  const contentOf = async (key: string): Promise<unknown> => {
    const item = desired.get(key) ?? unselected.get(key);
    if (!item || (item.kind !== 'ConfigMap' && item.kind !== 'Secret') || updatePolicyOf(item.object) === 'on-delete')
      return undefined;
    const live = desired.has(key) ? undefined : await client.get(item.resource, item.ref);
    const object = live ? extractFields(live, ourEntry(live.metadata)?.fieldsV1 ?? {}) : item.object;
    return toPlain([key, mapAt(object, 'data'), mapAt(object, 'binaryData')], true);
  };

  for (const item of desired.values()) {
    if (isFromCache(item) || !ROLLING_KINDS.includes(item.kind)) continue;
    if (item.object.metadata.annotations?.[RESTART_ANNOTATION] !== 'true') continue;
    const keys = sortedUnique(podReferences(at(item.object, 'spec.template.spec'), item.ref.namespace));
    const contents = (await Promise.all(keys.map(contentOf))).filter(Boolean);
    // Keyed, since whoever can read a Pod could otherwise test guesses at a Secret.
    const digest = createHmac('sha256', digestKey).update(JSON.stringify(contents)).digest('hex').slice(0, 32);
    const template = mapAt(item.object, 'spec.template');
    const annotations = { ...mapAt(template, 'metadata.annotations'), [CONFIG_DIGEST_ANNOTATION]: digest };
    const metadata = { ...mapAt(template, 'metadata'), annotations };
    const spec = toPlain({ ...mapAt(item.object, 'spec'), template: { ...template, metadata } }, true);
    const object = contents.length > 0 ? { ...item.object, spec } : item.object;
    // Its digest now depends on other documents too, so the document cache must not remember it.
    desired.set(item.key, { ...item, object, digest: digestFor(object, digestKey), isUncacheable: true });
  }
}
