// A Job that has run and been cleaned up is not missing. Creating it again would run it again, for ever. Pure.

import { at } from '../../objects/data/values.ts';
import { describeGoneJob, type InventoryEntry } from '../model/inventory.ts';
import type { Policy } from '../model/policy.ts';
import { skippedStep, type Step } from '../model/steps.ts';
import type { ApplySetParent } from '../record/parent.ts';

/** After a failed run, somebody may have deleted a Job in order to retry it, so `skip` then falls back to `skip-ttl`. */
export function missingJobsPolicy(
  wanted: Policy['missingJobs'],
  parent: ApplySetParent | undefined,
): Policy['missingJobs'] {
  const state = parent?.history.at(-1)?.state ?? parent?.state;
  return wanted === 'skip' && state !== 'succeeded' ? 'skip-ttl' : wanted;
}

/** The step that leaves a Job gone, or going, if it counts as completed. */
export function finishedJobStep(
  { desired, live }: Step,
  entry: InventoryEntry | undefined,
  policy: Policy['missingJobs'],
): Step | undefined {
  if (live && !live.metadata.deletionTimestamp) return undefined;
  if (desired.kind !== 'Job.batch' || entry?.digest !== desired.digest || entry.retired) return undefined;
  const isSkipped =
    policy === 'skip' || (policy === 'skip-ttl' && at(desired.object, 'spec.ttlSecondsAfterFinished') !== undefined);
  if (!entry.finished && !isSkipped) return undefined;
  const notes = [`${describeGoneJob(entry)}${entry.unwatched ? '; it' : ', and'} runs again only when it changes`];
  return { ...skippedStep({ desired }), entry: entry.finished ? entry : { ...entry, finished: true }, notes };
}

/** A dry run says nothing about how a Job has ended, so an unchanged step keeps what the inventory knows of that. */
export function withKnownOutcome(step: Step, known: InventoryEntry | undefined): Step {
  if (!step.entry || !step.live || step.entry.uid !== known?.uid) return step;
  return { ...step, entry: { ...step.entry, finished: known.finished, unwatched: known.unwatched } };
}
