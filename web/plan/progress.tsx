import { useEffect, useRef } from 'preact/hooks';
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
import type { Run } from './use-run.ts';
import { plansOf } from './words.ts';

export function Progress({ id, app, plan, run }: AppProps & { plan: PlanDocument; run: Run }) {
  const isBySync = plan.action !== 'apply' && plan.action !== 'rollback';
  const [{ label, icon, tone }, detail] = headline(plan, run, isBySync);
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
        <a class="button end" href={appPath(id)}>
          Back to the app
        </a>
      </div>
      <Problems errors={run.done?.errors} warnings={run.done?.warnings ?? run.warnings} />
      {plansOf(plan).map((one) => (
        <Steps
          key={one.cluster}
          plan={one}
          run={run}
          home={plan.namespace}
          live={isBySync && run.done ? (clusterOf(app, one.cluster).objects ?? []) : undefined}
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
