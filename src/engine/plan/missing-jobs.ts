// A Job that cleans itself up is not missing. To create it again would run it again, for ever. Pure.

import { at } from '../../objects/data/values.ts';
import type { InventoryEntry } from '../record/inventory.ts';
import type { ApplySetParent } from '../record/parent.ts';
import type { DesiredObject } from '../model/desired-object.ts';
import type { Step } from '../model/steps.ts';

/** Which Jobs that are gone are taken to have run, beside those that the inventory knows to have. */
export type Presumption = 'self-cleaning' | 'all' | undefined;

/** After a run that failed, a Job may have been deleted in order to have it tried again. */
export function presumptionOf(wanted: Presumption, parent: ApplySetParent | undefined): Presumption {
  const state = parent?.history.at(-1)?.state ?? parent?.state;
  return wanted === 'all' && state !== 'succeeded' ? 'self-cleaning' : wanted;
}

/** For an object that is not in the cluster. */
export function finishedJobStep(
  desired: DesiredObject,
  entry: InventoryEntry | undefined,
  presumes: Presumption,
): Step | undefined {
  if (desired.kind !== 'Job.batch' || entry?.digest !== desired.digest || entry.retired) return undefined;
  const isPresumed =
    presumes === 'all' || (presumes !== undefined && at(desired.object, 'spec.ttlSecondsAfterFinished') !== undefined);
  if (!entry.finished && !isPresumed) return undefined;
  return {
    action: 'unchanged',
    desired,
    entry: entry.finished ? entry : { ...entry, finished: true },
    isSkipped: true,
    notes: ['it has run and been cleaned up, and runs again only when it changes'],
  };
}
