// A Job that cleans itself up is not missing. To create it again would run it again, for ever. Pure.

import { at } from '../../objects/values.ts';
import type { Entry } from '../record/inventory.ts';
import type { Declared } from './declared.ts';
import type { Step } from './steps.ts';

/** For an object that is not in the cluster. Without `presume`, only what the inventory knows counts. */
export function finishedStep(declared: Declared, entry: Entry | undefined, presume: boolean): Step | undefined {
  if (declared.kind !== 'Job.batch' || entry?.digest !== declared.digest || entry.retired) return undefined;
  if (!entry.finished && !(presume && at(declared.object, 'spec.ttlSecondsAfterFinished') !== undefined))
    return undefined;
  return {
    action: 'unchanged',
    declared,
    entry: entry.finished ? entry : { ...entry, finished: true },
    isLeftAlone: true,
    notes: ['it has run and been cleaned up, and runs again only when it changes'],
  };
}
