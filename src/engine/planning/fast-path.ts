// Shows that an object is unchanged from its metadata and the inventory, with no request of its own.

import type { KubeObject } from '../../objects/types.ts';
import { REPLICAS } from '../rules/autoscalers.ts';
import { lostFields } from '../record/drift.ts';
import type { Checking } from './check.ts';
import { handEdits } from './claims.ts';
import type { Declared } from './declared.ts';
import { autoscalerNote } from './notes.ts';
import type { Step } from './steps.ts';

/** Undefined means only that the server must be asked. It is a promise only if an autoscaler has to be looked up. */
export function provenUnchanged(
  checking: Checking,
  declared: Declared,
  live: KubeObject | undefined,
): Step | undefined | Promise<Step | undefined> {
  const entry = checking.inventory.get(declared.key);
  if (!live || entry?.digest !== declared.digest || entry.retired || live.metadata.deletionTimestamp) return undefined;
  if (checking.consent.revertEdits && handEdits(live.metadata).length > 0) return undefined;
  const lost = lostFields(entry, live.metadata);
  if (typeof lost === 'string' || lost.some((field) => field !== REPLICAS)) return undefined;
  const step = { action: 'unchanged', declared, live, entry } as const;
  if (lost.length === 0 && !entry.autoscaled) return step;
  return checking.autoscalers
    .of(checking.client, declared.ref)
    .then((autoscaler) => (autoscaler ? { ...step, notes: [autoscalerNote(autoscaler)] } : undefined));
}
