// Makes a new plan do exactly what a reviewed plan showed, or nothing.

import { createHmac, hash, randomBytes, scryptSync } from 'node:crypto';
import { byText } from '../../base/collections.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import { withoutFields } from '../../objects/generated-fields.ts';
import { parseRefKey } from '../../objects/identity.ts';
import { isWrite } from '../model/changes.ts';
import type { DesiredObject } from '../model/desired-object.ts';
import { contentVersionOf } from '../model/live-object.ts';
import { skippedStep, type Step } from '../model/steps.ts';
import { keeping, type PlanData, type PlanFilter } from './plan-data.ts';

/** What a saved plan stores in order to recognise the source, and the state of each object, that it was made from. */
export interface PlanFingerprint {
  readonly salt: string;
  readonly source: string;
  readonly touches: Touches;
}

/** For each object that the plan writes, by key: its action, and the state that the object was in. */
type Touches = Readonly<Record<string, string>>;

export function fingerprintOf(data: PlanData, salt = randomBytes(16).toString('hex')): PlanFingerprint {
  const { text, touches } = contentOf(data);
  // The file is passed around and this hash covers Secrets, so it is keyed, and slow to test guesses against.
  const source = scryptSync(hash('sha256', text), salt + (data.parent?.key?.toString('hex') ?? ''), 16).toString('hex');
  return { salt, source, touches };
}

/** Equal for two plans only if they make the same writes to the same objects. `salt` must be as secret as those are. */
export function planIdOf(data: PlanData, salt: string): string {
  const { text, touches } = contentOf(data);
  return createHmac('sha256', salt)
    .update(text)
    .update(Object.entries(touches).map(String).sort().join())
    .digest('hex')
    .slice(0, 16);
}

function contentOf({ steps, removals, releases }: PlanData): { text: string; touches: Touches } {
  const desired = [...steps.values()].map((step) => step.desired).sort(byText(({ key }) => key));
  // A chart's inputs stand for the values that it generates, which the run that applies the plan makes anew.
  const generating = releases.renders.filter(({ record }) => Object.keys(record.generated).length > 0);
  const text = [
    ...desired.map(lastingText),
    ...releases.hooks.map((hook) => lastingText(hook.desired)).sort(),
    ...releases.groups.map(({ key, due }) => `${key} ${due.length}`).sort(),
    ...generating.map(({ record }) => record.inputs + record.lookups.map((one) => one.dataDigest).join()).sort(),
  ].join('\n');
  const touches = [
    ...[...steps].flatMap(([key, { action, live }]) =>
      isWrite(action) ? [[key, `${action} ${contentVersionOf(live?.metadata)}`]] : [],
    ),
    ...removals.flatMap(({ key, action, metadata }) =>
      action === 'delete' ? [[key, `${action} ${contentVersionOf(metadata)}`]] : [],
    ),
  ];
  return { text, touches: Object.fromEntries(touches) as Record<string, string> };
}

function lastingText({ object, origin }: DesiredObject): string {
  const lasting = origin?.generated ? withoutFields(object, origin.generated) : object;
  // The config digest depends on the digest key, which a new app gets only at its first apply.
  return stringifyJson(lasting).replace(/"trueup\.dev\/config-digest":"\w+"/, '');
}

export function savedPlanFilter(saved: PlanFingerprint): PlanFilter {
  return (data) => {
    const { source, touches } = fingerprintOf(data, saved.salt);
    if (source === saved.source) return onlyReviewed(data, touches, saved.touches, 'saved');
    const message = "the source has changed since the plan was saved, or the app's parent Secret has been recreated";
    return { ...data, problems: [{ code: 'StalePlan', message, hint: HINTS.saved }] };
  };
}

/** The same for a plan that is still in memory, which needs no slow hash. */
export function exactPlanFilter(reviewed: PlanData): PlanFilter {
  const before = contentOf(reviewed);
  return (data) => {
    const { text, touches } = contentOf(data);
    if (text === before.text) return onlyReviewed(data, touches, before.touches, 'made');
    const message = 'the hooks that are due, or what a chart renders, have changed since the plan was made';
    return { ...data, problems: [{ code: 'StalePlan', message, hint: HINTS.made }] };
  };
}

const HINTS = { saved: 'save a new plan', made: 'make a new plan' };

/** Leaves only the writes that were reviewed, and adds a problem for whatever is no longer as it was. */
function onlyReviewed(data: PlanData, current: Touches, reviewed: Touches, how: keyof typeof HINTS): PlanData {
  const message = `has changed since the plan was ${how}`;
  const problems = Object.keys(reviewed)
    .filter((key) => reviewed[key] !== current[key])
    .map((key) => ({ code: 'StalePlan', hint: HINTS[how], object: parseRefKey(key), message }));
  const extra = new Set(Object.keys(current).filter((key) => !Object.hasOwn(reviewed, key)));
  const warnings = (problems.length > 0 ? [] : [...extra]).map((key) => ({
    code: 'Drifted',
    object: parseRefKey(key),
    message: `has drifted since the plan was ${how}, and is left for a later run`,
  }));
  const steps = new Map<string, Step>();
  for (const [key, step] of data.steps) steps.set(key, extra.has(key) ? skippedStep(step) : { ...step, isExact: true });
  const reason = `the ${how === 'saved' ? 'saved' : 'reviewed'} plan does not delete it`;
  const narrowed = keeping(data, reason, ({ key }) => extra.has(key));
  return { ...narrowed, steps, problems, warnings: [...data.warnings, ...warnings] };
}
