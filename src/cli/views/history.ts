import type { RevisionComparison, RevisionContent } from '../../app/index.ts';
import { plural } from '../../base/collections.ts';
import type { Revision } from '../../engine/index.ts';
import type { Commit } from '../../objects/commit.ts';
import type { Layout } from '../../views/layout.ts';
import { comparisonLines, describeCounts } from '../../views/plan.ts';
import { headings, table, type Line, type Span } from '../terminal/stream.ts';

/** What a commit says comes last in its row, where it cannot pass for another column. */
export function historyLines(revisions: readonly Revision[]): Line[] {
  const ofCommits = revisions.some(({ commit }) => commit) ? ['COMMIT', 'AUTHOR', 'SUBJECT'] : [];
  const heading = headings('REVISION', 'RELEASE', 'TIME', 'STATE', 'OBJECTS', 'BY', 'CHANGES', ...ofCommits);
  const rows = revisions.map((revision): Span[] => {
    const { number, release, time, objects, user = '-', commit } = revision;
    const about = commit ? [describeCommit(commit), commit.author ?? '', commit.subject ?? ''] : [];
    return [String(number), release, time, stateOf(revision), String(objects), user, changesOf(revision), ...about];
  });
  return rows.length > 0 ? table([heading, ...rows]) : [['No revisions.']];
}

function stateOf({ state, ready }: Revision): Span {
  if (state === 'succeeded') return ready === false ? ['yellow', 'not ready'] : ['green', state];
  return [state === 'failed' ? 'red' : 'yellow', state];
}

function changesOf({ changed, description, rolledBack }: Revision): string {
  // A sync's description starts with the commit, which has a place of its own.
  const said = description?.replace(/^commit [\da-f]{40,64}(, |$)/, '');
  const notes = [said, rolledBack && 'rolled back'].filter(Boolean).join('; ');
  return [describeCounts(changed, 'prune', 'past'), notes && `(${notes})`].filter(Boolean).join(' ');
}

function describeCommit({ id, dirty, tag }: Commit, length = 8): string {
  return `${id.slice(0, length)}${dirty ? '-dirty' : ''}${tag ? ` (${tag})` : ''}`;
}

/** What is known of a revision, to go above its objects. */
export function revisionLines({ revision, objects, hooks }: RevisionContent): Line[] {
  const { number, release, time, user, commit } = revision;
  const facts: [string, Span | undefined][] = [
    ['Revision', `${number}, of release ${release}`],
    ['Time', time],
    ['State', stateOf(revision)],
    ['By', user],
    ['Changes', changesOf(revision)],
    ['Commit', commit && describeCommit(commit, Infinity)],
    ['Author', commit?.email ? `${commit.author} <${commit.email}>` : commit?.author],
    ['Subject', commit?.subject],
    ['Holds', plural(objects.length, 'object') + (hooks.length > 0 ? `, ${plural(hooks.length, 'hook')}` : '')],
  ];
  return table(facts.flatMap(([name, value]): Span[][] => (value ? [[['bold', `${name}:`], value]] : [])));
}

export async function revisionDiffLines({ from, to, changes }: RevisionComparison, layout: Layout): Promise<Line[]> {
  const commits = [from, to].flatMap(({ number, commit }): Line[] =>
    commit
      ? [
          [
            [
              'dim',
              `Revision ${number} is commit ${describeCommit(commit)}${commit.subject ? `: ${commit.subject}` : ''}`,
            ],
          ],
        ]
      : [],
  );
  return [...commits, ...(await comparisonLines(changes, `revision ${from.number}`, `revision ${to.number}`, layout))];
}
