import { useEffect, useRef, useState } from 'preact/hooks';
import type { PlanDocument } from '../api/types.ts';
import type { AppProps } from '../app/app-screen.tsx';
import { clusterOf } from '../app/clusters.ts';
import { bad, busy, good, warning } from '../domain/looks.ts';
import { appPath } from '../domain/paths.ts';
import { Problems } from '../domain/problems.tsx';
import { Icon } from '../ui/icon.tsx';
import type { Look } from '../ui/status.tsx';
import { ACTIONS } from './actions.ts';
import { Steps } from './steps.tsx';
import { syncProgress } from './sync-progress.ts';
import type { Run } from './use-run.ts';
import { plansOf } from './words.ts';

interface Props extends AppProps {
  plan: PlanDocument;
  run: Run;
  onPlanAgain: () => void;
}

export function Progress({ id, app, plan, run, onPlanAgain }: Props) {
  const isBySync = plan.action !== 'apply' && plan.action !== 'rollback';
  const [{ label, icon, tone }, detail] = headline(plan, run, isBySync);
  const isFollowing = isBySync && run.done?.state === 'succeeded';
  const [before] = useState(app);
  // The button that had the focus is gone.
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => heading.current?.focus(), []);
  return (
    <>
      <div class="toolbar">
        <div class={`run-state ${tone}`} role="status">
          <Icon name={icon} />
          <h2 ref={heading} tabIndex={-1}>
            {label}
          </h2>
          <span class="muted">{detail}</span>
        </div>
        <div class="actions end">
          {(run.isLost || run.done?.state === 'failed') && (
            <button type="button" class="button" onClick={onPlanAgain}>
              <Icon name="refresh" />
              Plan again
            </button>
          )}
          <a class="button" href={appPath(id)}>
            Back to the app
          </a>
        </div>
      </div>
      <Problems errors={run.done?.errors} warnings={run.done?.warnings ?? run.warnings} />
      {plansOf(plan).map((one) => (
        <Steps
          key={one.cluster}
          plan={one}
          run={run}
          bySync={isFollowing ? syncProgress(clusterOf(before, one.cluster), clusterOf(app, one.cluster)) : undefined}
        />
      ))}
    </>
  );
}

function headline({ action }: PlanDocument, { done, isLost, lockedBy }: Run, isBySync: boolean): [Look, string] {
  if (isLost) return [warning('The connection was lost'), 'The run may have gone on. The history shows how it ended.'];
  if (!done)
    return [busy('Running'), lockedBy ? `Waiting for ${lockedBy}, which holds the app.` : 'It goes on if you leave.'];
  if (done.state === 'failed') return [bad('The run failed'), 'Mend the cause and plan again, or roll back.'];
  return [
    good(ACTIONS[action].done),
    isBySync ? 'The app’s sync carries out the plan. Each object’s state is live.' : '',
  ];
}
