import { plural } from '../base/collections.ts';
import { describeRef } from '../base/errors.ts';
import type { ApplyResult, HookOutcome, PlannedHook } from '../engine/index.ts';
import type { Line } from './text.ts';

const STATES = { running: 'dim', succeeded: 'green', failed: 'red' } as const;

/** Puts the hooks around the lines of the changes: before them those that run first, and after them the others. */
export function withHookLines(hooks: readonly PlannedHook[], changes: readonly Line[]): Line[] {
  const lineOf = (hook: PlannedHook): Line => [
    ['cyan', '* hook    '],
    describeRef(hook.object),
    ['dim', `: ${whenOf(hook)}`],
  ];
  const isFirst = ({ event }: PlannedHook): boolean => event.startsWith('pre-');
  return [...hooks.filter(isFirst).map(lineOf), ...changes, ...hooks.filter((hook) => !isFirst(hook)).map(lineOf)];
}

function whenOf({ event, component }: PlannedHook): string {
  return event + (component ? ` of ${component}` : '') + (event === 'on-failure' ? ', only if the run fails' : '');
}

/** Such as "2 hooks to run", if there are any. */
export function describeHooks(hooks: readonly PlannedHook[], suffix: string): string[] {
  const count = hooks.filter(({ event }) => event !== 'on-failure').length;
  return count > 0 ? [`${plural(count, 'hook')} ${suffix}`] : [];
}

export function hookOutcomeLines({ object, event, state, log = [] }: HookOutcome, cluster = ''): Line[] {
  const where = cluster && `${cluster}: `;
  return [
    [where, `${event} hook ${describeRef(object)}: `, [STATES[state], state]],
    ...log.map((line): Line => [['dim', `  log: ${line}`]]),
  ];
}

export function noteLines(notes: ApplyResult['notes'] = []): Line[] {
  return notes.flatMap(({ release, text }): Line[] => [
    [['bold', `Notes of ${release}:`]],
    ...text.split(/\r?\n/).map((line) => [line && `  ${line}`]),
  ]);
}
