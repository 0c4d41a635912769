// Proves members unchanged from the label search and the inventory, with at most one more request for each kind.

import { groupBy } from '../../base/collections.ts';
import type { Client } from '../../kube/client.ts';
import type { Resource } from '../../kube/resource.ts';
import { revertsEdits } from '../../objects/foreign-marks.ts';
import { objectKey } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { DesiredObject } from '../model/desired-object.ts';
import type { Inventory, InventoryEntry } from '../model/inventory.ts';
import type { Policy } from '../model/policy.ts';
import type { Step } from '../model/steps.ts';
import type { Autoscalers } from '../resource/server-side/autoscalers.ts';
import { driftSince, type Drift } from '../resource/server-side/drift.ts';
import { hashFields } from '../resource/server-side/field-hashes.ts';
import { kubectlEdits } from '../resource/server-side/field-takeover.ts';
import { autoscalerNote } from '../resource/server-side/notes.ts';
import type { LabelSearch } from './label-search.ts';

/** A member that the label search has found. */
export interface RecordedMember {
  readonly key: string;
  readonly entry: InventoryEntry;
  /** In the version that was applied. */
  readonly resource: Resource;
  readonly live: KubeObject;
  /** `live` is the whole object, in that version. */
  readonly isWhole?: boolean;
}

/** Reads the members that their metadata does not settle. Those that cannot be read stay `unread`. */
export async function findDrift<Member extends RecordedMember>(
  search: LabelSearch,
  members: readonly Member[],
  digestKey: Buffer,
): Promise<{ member: Member; live: KubeObject; drift: Drift }[]> {
  const compare = ({ entry }: Member, live: KubeObject, isWhole = false): Drift =>
    driftSince(entry, live, digestKey, isWhole ? () => hashFields(live, entry, digestKey) : undefined);
  const results = members.map((member) => {
    const { live, isWhole } = member;
    return { member, live, drift: compare(member, live, isWhole) };
  });
  const unread = results.filter(({ drift }) => drift.values === 'unread');
  const readings = [...groupBy(unread, ({ member }) => member.resource)].map(async ([resource, ofKind]) => {
    const names = ofKind.map(({ live }) => live.metadata);
    const objects = new Map((await search.readWhole(resource, names)).map((object) => [objectKey(object), object]));
    for (const result of ofKind) {
      const whole = objects.get(result.member.key);
      if (!whole) continue;
      result.drift = compare(result.member, whole, true);
      result.live = { apiVersion: whole.apiVersion, kind: whole.kind, metadata: whole.metadata };
    }
  });
  await Promise.all(readings);
  return results;
}

export interface FastPathContext {
  readonly client: Client;
  readonly search: LabelSearch;
  readonly policy: Pick<Policy, 'revertEdits'>;
  readonly inventory: Inventory;
  readonly digestKey: Buffer;
  readonly autoscalers: Autoscalers;
}

/** The steps of the objects that are certainly unchanged, by key. About the others, the server must be asked. */
export async function provenUnchanged(
  { client, search, policy, inventory, digestKey, autoscalers }: FastPathContext,
  objects: Iterable<DesiredObject>,
): Promise<Map<string, Step>> {
  const members: (RecordedMember & { desired: DesiredObject })[] = [];
  for (const desired of objects) {
    const { key, resource, digest } = desired;
    const [entry, live] = [inventory.get(key), search.found.get(key)?.object];
    if (live && entry?.digest === digest && !entry.retired && !entry.held)
      members.push({ key, entry, resource, live, desired });
  }
  const proven = new Map<string, Step>();
  const scaled: Step[] = [];
  for (const { member, live, drift } of await findDrift(search, members, digestKey)) {
    const { key, desired, entry } = member;
    const { resourceVersion, generation, deletionTimestamp } = live.metadata;
    if (drift.values !== 'same' || deletionTimestamp) continue;
    if (revertsEdits(live.metadata, policy) && kubectlEdits(live.metadata).length > 0) continue;
    // An entry that still claims the replicas is not true of this version, and must not vouch for it.
    const keepsVersion = drift.lost.length > 0 || resourceVersion === entry.resourceVersion;
    const current = keepsVersion ? entry : { ...entry, resourceVersion, generation };
    const step = { action: 'unchanged', desired, live, entry: current } as const;
    if (drift.lost.length > 0 || entry.autoscaled) scaled.push(step);
    else proven.set(key, step);
  }
  const lookups = scaled.map(async (step) => {
    const autoscaler = await autoscalers.of(client, step.desired.ref);
    if (autoscaler) proven.set(step.desired.key, { ...step, notes: [autoscalerNote(autoscaler)] });
  });
  await Promise.all(lookups);
  return proven;
}
