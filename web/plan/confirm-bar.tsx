import type { PlanDocument } from '../api/types.ts';
import { appPath } from '../domain/paths.ts';
import { plural } from '../lib/text.ts';
import { ACTIONS } from './actions.ts';
import { countOf, describeCounts, plansOf } from './words.ts';

export function ConfirmBar({
  id,
  plan,
  onConfirm,
}: {
  id: string;
  plan: PlanDocument;
  onConfirm: (plan: string) => void;
}) {
  const plans = plansOf(plan);
  const counts = plans.map((one) => one.counts);
  const hooks = plans.flatMap((one) => one.hooks ?? []).filter(({ event }) => event !== 'on-failure').length;
  const summary = [describeCounts(counts, 'future'), hooks > 0 && `${plural(hooks, 'hook')} to run`].filter(Boolean);
  const isDestructive = countOf(counts, 'delete', 'replace') > 0;
  const hasChanges = plans.some((one) => one.hasChanges);
  const token = plan.plan;
  return (
    <div class="confirm-bar">
      <p>
        <strong>{hasChanges ? 'Plan' : 'No changes'}</strong>
        {summary.length > 0 && `: ${summary.join(', ')}`}
        {hasChanges && plan.context && (
          <>
            , in <strong title={plan.server}>{plan.context}</strong>
          </>
        )}
        .{' '}
        {!token && hasChanges && (
          <span class="muted">
            {plan.errors?.length
              ? 'It cannot run until the errors above are mended.'
              : 'You may read it, but not run it.'}
          </span>
        )}
      </p>
      {token && (hasChanges || plan.action !== 'apply') && (
        <div class="actions">
          <a class="button" href={appPath(id)}>
            Cancel
          </a>
          <button
            type="button"
            class={isDestructive ? 'button danger' : 'button primary'}
            onClick={() => onConfirm(token)}
          >
            {ACTIONS[plan.action].verb}
          </button>
        </div>
      )}
    </div>
  );
}
