// Proves that an object is unchanged from its metadata and the inventory, with no request of its own.

import type { Client } from '../../kube/client.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { DesiredObject } from '../model/desired-object.ts';
import type { Inventory } from '../model/inventory.ts';
import type { Policy } from '../model/policy.ts';
import type { Step } from '../model/steps.ts';
import { REPLICAS, type Autoscalers } from '../resource/server-side/autoscalers.ts';
import { lostFields } from '../resource/server-side/drift.ts';
import { kubectlEdits } from '../resource/server-side/field-takeover.ts';
import { autoscalerNote } from '../resource/server-side/notes.ts';

export interface FastPathContext {
  readonly client: Client;
  readonly policy: Pick<Policy, 'revertEdits'>;
  readonly inventory: Inventory;
  readonly autoscalers: Autoscalers;
}

/** Undefined means only that the server must be asked. To save time, it is async only when it needs an autoscaler. */
export function provenUnchanged(
  context: FastPathContext,
  desired: DesiredObject,
  live: KubeObject | undefined,
): Step | undefined | Promise<Step | undefined> {
  const entry = context.inventory.get(desired.key);
  if (!live || entry?.digest !== desired.digest || entry.retired || live.metadata.deletionTimestamp) return undefined;
  if (context.policy.revertEdits && kubectlEdits(live.metadata).length > 0) return undefined;
  const lost = lostFields(entry, live.metadata);
  if (typeof lost === 'string' || lost.some((field) => field !== REPLICAS)) return undefined;
  const step = { action: 'unchanged', desired, live, entry } as const;
  if (lost.length === 0 && !entry.autoscaled) return step;
  return context.autoscalers
    .of(context.client, desired.ref)
    .then((autoscaler) => (autoscaler ? { ...step, notes: [autoscalerNote(autoscaler)] } : undefined));
}
