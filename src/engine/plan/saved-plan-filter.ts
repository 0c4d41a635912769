// Holds a new plan to one that was saved for review.

import { hash, randomBytes, scryptSync } from 'node:crypto';
import { byText } from '../../base/collections.ts';
import type { Problem } from '../../base/errors.ts';
import { parseRefKey } from '../../objects/identity.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import type { ObjectMeta } from '../../objects/types.ts';
import { isWrite } from '../model/changes.ts';
import type { PlanData } from './compute.ts';
import { skippedStep, type Removal, type Step } from '../model/steps.ts';

export interface PlanFingerprint {
  readonly salt: string;
  readonly source: string;
  /** For each object that the plan writes, by key: its action, and the state that the object was in. */
  readonly touches: Readonly<Record<string, string>>;
}

/** Changes with an object's content, but not with its status where the kind tells them apart. */
export function contentVersionOf(metadata: ObjectMeta | undefined): string {
  if (!metadata) return 'absent';
  const { uid, generation, resourceVersion, labels, annotations, finalizers } = metadata;
  return hash(
    'sha256',
    JSON.stringify([uid, generation ? [generation, labels, annotations, finalizers] : resourceVersion]),
    'hex',
  ).slice(0, 16);
}

export function fingerprintOf(
  { steps, removals, parent }: PlanData,
  salt = randomBytes(16).toString('hex'),
): PlanFingerprint {
  const desired = [...steps.values()].map((step) => step.desired).sort(byText(({ key }) => key));
  // A Pod template's digest of its configuration depends on a key that an app without a parent has yet to get.
  const text = desired
    .map(({ object }) => stringifyJson(object).replace(/"trueup\.dev\/config-digest":"\w+"/, ''))
    .join('\n');
  // The file is passed around, and this covers Secrets: so it is keyed, and slow to test guesses against.
  const source = scryptSync(hash('sha256', text), salt + (parent?.key?.toString('hex') ?? ''), 16).toString('hex');
  const touches = [
    ...[...steps].flatMap(([key, { action, live }]) =>
      isWrite(action) ? [[key, `${action} ${contentVersionOf(live?.metadata)}`]] : [],
    ),
    ...removals.flatMap(({ key, action, metadata }) =>
      action === 'delete' ? [[key, `${action} ${contentVersionOf(metadata)}`]] : [],
    ),
  ];
  return { salt, source, touches: Object.fromEntries(touches) as Record<string, string> };
}

/** The draft with only what was reviewed in it, or with a problem for whatever is no longer as it was. */
export function holdTo(reviewed: PlanFingerprint, data: PlanData): PlanData {
  if (data.problems.length > 0) return data;
  const current = fingerprintOf(data, reviewed.salt);
  const hint = 'save a new plan with `trueup diff --out`';
  const stale = Object.keys(reviewed.touches).filter((key) => reviewed.touches[key] !== current.touches[key]);
  const problems: Problem[] =
    current.source === reviewed.source
      ? stale.map((key) => ({ object: parseRefKey(key), message: 'has changed since the plan was saved', hint }))
      : [
          {
            message: "the source has changed since the plan was saved, or the app's parent Secret has been made anew",
            hint,
          },
        ];

  const extra = new Set(Object.keys(current.touches).filter((key) => !Object.hasOwn(reviewed.touches, key)));
  const warnings =
    problems.length > 0
      ? []
      : [...extra].map((key) => ({
          object: parseRefKey(key),
          message: 'has drifted since the plan was saved, and is left for a later run',
        }));
  const steps = [...data.steps].map(([key, step]): [string, Step] => [key, extra.has(key) ? skippedStep(step) : step]);
  const removals = data.removals.map((removal): Removal =>
    extra.has(removal.key) ? { ...removal, action: 'keep', reason: 'the saved plan does not delete it' } : removal,
  );
  return { ...data, steps: new Map(steps), removals, problems, warnings: [...data.warnings, ...warnings] };
}
