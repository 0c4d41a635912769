import type { Revision } from '../api/types.ts';
import { Commit } from '../domain/commit.tsx';
import { revisionLook } from '../domain/looks.ts';
import { appPath } from '../domain/paths.ts';
import { here } from '../lib/router.ts';
import { capitalise, classes, visible } from '../lib/text.ts';
import { describeCounts } from '../plan/words.ts';
import { Icon } from '../ui/icon.tsx';
import { Time } from '../ui/time.tsx';

/** `name` is what the API calls it. */
export type NamedRevision = Revision & { readonly name: string };

interface Props {
  id: string;
  /** Newest first. */
  revisions: readonly NamedRevision[];
  selected: string;
  mayRollBack: boolean;
}

export function Timeline({ id, revisions, selected, mayRollBack }: Props) {
  return (
    <ol class="card timeline" aria-label="Revisions">
      {revisions.map(({ name, number, state, ready, time, commit, description, user, changed, rolledBack }, index) => {
        const { icon, tone, label } = revisionLook({ state, ready });
        const changes = describeCounts([{ ...changed, unchanged: 0 }], 'past');
        // A sync's description starts with the commit, which has a line of its own.
        const remark = description?.replace(/^commit [\da-f]+(, |$)/, '');
        return (
          <li key={number} class={classes(tone, name === selected && 'selected')}>
            <Icon name={icon} />
            <div class="revision-head">
              <a href={here({ from: undefined, to: name })} aria-current={name === selected}>
                Revision {number}
              </a>
              {index === 0 && <span class="tag">Current</span>}
              <span class={tone === 'good' ? 'unseen' : 'tag'}>{label}</span>
              {rolledBack && <span class="tag">Rolled back</span>}
              <Time at={time} />
            </div>
            {commit?.subject && <p>{visible(commit.subject)}</p>}
            {remark && <p>{capitalise(remark)}</p>}
            {commit && (
              <p class="muted">
                <Commit id={commit.id} />{' '}
                {[commit.tag, commit.author, commit.dirty && 'with uncommitted changes'].filter(Boolean).join(' · ')}
              </p>
            )}
            <div class="revision-foot">
              <p class="muted">
                {[changes, user && `by ${user.replace(/^system:serviceaccount:/, '')}`].filter(Boolean).join(' ')}
              </p>
              {mayRollBack && index > 0 && (
                <a
                  class="button"
                  href={appPath(id, 'plan', { action: 'rollback', revision: name })}
                  aria-label={`Roll back to revision ${number}`}
                >
                  <Icon name="undo" />
                  Roll back
                </a>
              )}
            </div>
          </li>
        );
      })}
    </ol>
  );
}
