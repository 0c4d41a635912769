import type { AppPlan } from '../app/index.ts';
import { groupBy, plural } from '../base/collections.ts';
import { describeRef } from '../base/errors.ts';
import { isWrite, type Action, type Change, type Counts, type Plan } from '../engine/index.ts';
import { describeFields, fieldBlocks } from './folding.ts';
import { describeHooks, withHookLines } from './hooks.ts';
import type { Detail, Layout } from './layout.ts';
import { tally, type Line, type Span, type Style } from './text.ts';

/** What a deletion is called: an apply prunes. */
export type DeletionVerb = 'prune' | 'delete';

const LOOKS: Record<Action, { sign: string; style: Style; past: string }> = {
  create: { sign: '+', style: 'green', past: 'created' },
  update: { sign: '~', style: 'yellow', past: 'updated' },
  adopt: { sign: '>', style: 'cyan', past: 'adopted' },
  replace: { sign: '!', style: 'magenta', past: 'replaced' },
  delete: { sign: '-', style: 'red', past: 'deleted' },
  release: { sign: '<', style: 'cyan', past: 'released' },
  keep: { sign: '=', style: 'yellow', past: 'kept' },
  unchanged: { sign: ' ', style: 'dim', past: 'unchanged' },
};

export function looksOf(action: Action, verb: DeletionVerb): (typeof LOOKS)[Action] & { verb: string } {
  return action === 'delete' && verb === 'prune'
    ? { ...LOOKS.delete, verb: 'prune', past: 'pruned' }
    : { ...LOOKS[action], verb: action };
}

/** "2 to create, 1 to prune", or in the past, "2 created, 1 pruned". */
export function describeCounts(counts: Counts, verb: DeletionVerb, tense: 'future' | 'past'): string {
  const parts = (Object.keys(LOOKS) as Action[]).flatMap((action) => {
    const { verb: future, past } = looksOf(action, verb);
    return counts[action] > 0
      ? `${counts[action]} ${tense === 'future' && isWrite(action) ? `to ${future}` : past}`
      : [];
  });
  return parts.join(', ');
}

export async function changeLines(changes: readonly Change[], verb: DeletionVerb, layout: Layout): Promise<Line[]> {
  const { detail, notesOf, afterClipped } = layout;
  const lines: Line[] = [];
  const blocks = await fieldBlocks(changes, layout);
  for (const change of changes) {
    const { action, object, unchecked } = change;
    if (action === 'unchanged') continue;
    const { sign, style, verb: word } = looksOf(action, verb);
    const [first, ...others] = notesOf(change);
    lines.push([
      [style, `${sign} ${word.padEnd(7)} `],
      describeRef(object),
      remarks(change, detail === 'summary' ? [first, ...others] : [first], detail),
      ['dim', unchecked ? ' (unchecked)' : ''],
    ]);
    for (const note of detail === 'summary' ? [] : others) lines.push(['    ', ['dim', note]]);
    for (const line of blocks.get(change) ?? []) lines.push(line);
  }
  if (detail === 'summary') return lines;

  const noted = changes.filter(({ action, notes }) => action === 'unchanged' && notes.length > 0);
  for (const { object, notes } of noted.slice(0, 3))
    lines.push([['dim', `  note    ${describeRef(object)}: ${notes.join('; ')}`]]);
  if (noted.length > 3) lines.push([['dim', `  note    ${noted.length - 3} more like these${afterClipped}`]]);

  const unchecked = changes.filter((change) => change.unchecked);
  const reasons = [...groupBy(unchecked, (change) => change.unchecked)];
  for (const [reason, some] of reasons.slice(0, 3))
    lines.push([['dim', `${plural(some.length, 'object')} unchecked by the server: ${reason}`]]);
  const more = reasons.slice(3).flatMap(([, some]) => some).length;
  if (more > 0) lines.push([['dim', `${more} more unchecked, for reasons like these`]]);
  return lines;
}

/** What follows an object's name. In a summary, that includes its fields. */
function remarks({ fields }: Change, notes: readonly (string | undefined)[], detail: Detail): Span {
  const text = [detail === 'summary' && describeFields(fields), ...notes].filter(Boolean).join('; ');
  return ['dim', text && `: ${text}`];
}

/** Two renderings side by side, as the change from one to the other. */
export async function comparisonLines(
  changes: readonly Change[],
  from: string,
  to: string,
  layout: Layout,
): Promise<Line[]> {
  const words: Partial<Record<Action, string>> = {
    create: `only in ${to}`,
    delete: `only in ${from}`,
    update: 'different',
    unchanged: 'the same',
  };
  const lines: Line[] = [[['bold', `${from} → ${to}`]]];
  const blocks = await fieldBlocks(changes, layout);
  for (const change of changes.filter(({ action }) => action !== 'unchanged')) {
    const { action, object, notes } = change;
    const { style, sign } = LOOKS[action];
    const where = action === 'update' ? undefined : words[action];
    lines.push([[style, `${sign} `], describeRef(object), remarks(change, [where, ...notes], layout.detail)]);
    for (const line of blocks.get(change) ?? []) lines.push(line);
  }
  return [...lines, [['bold', `${tally(changes, ({ action }) => words[action]) || 'Neither has objects'}.`]]];
}

export async function clusterPlanLines(
  { targets: [only], refused }: AppPlan,
  verb: DeletionVerb,
  layout: Layout,
): Promise<Line[]> {
  // What needs replacing is worth seeing in full. The rest of a plan that cannot run would only bury the errors.
  if (!only) return changeLines(refused?.[0]?.changes.filter(({ action }) => action === 'replace') ?? [], verb, layout);
  const lines = await planLines(only.plan, verb, layout);
  if (!only.restores) return lines;
  const { revision, metadata } = only.restores;
  const heading = `${metadata.undoes ? 'Rolling back' : 'This is a rollback'} to revision ${revision.number}.`;
  return [[['bold', heading]], ...lines];
}

export async function planLines(
  { changes, counts, hasChanges, hooks }: Pick<Plan, 'changes' | 'counts' | 'hasChanges' | 'hooks'>,
  verb: DeletionVerb,
  layout: Layout,
): Promise<Line[]> {
  const described = [describeCounts(counts, verb, 'future') || [], describeHooks(hooks, 'to run')].flat().join(', ');
  const summary: Line = [['bold', hasChanges ? 'Plan' : 'No changes'], described ? `: ${described}.` : '.'];
  return [...withHookLines(hooks, await changeLines(changes, verb, layout)), summary];
}

export function countWrites({ changes }: Plan): number {
  return changes.filter(({ action }) => isWrite(action)).length;
}
