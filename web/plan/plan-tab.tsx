import { useEffect } from 'preact/hooks';
import { call } from '../api/client.ts';
import type { PlanDocument, ActionRequest } from '../api/types.ts';
import { useRequest } from '../api/use-request.ts';
import type { AppProps } from '../app/app-screen.tsx';
import { Commit } from '../domain/commit.tsx';
import { appPath } from '../domain/paths.ts';
import { Problems } from '../domain/problems.tsx';
import { Result } from '../domain/result.tsx';
import { setParams, useParam } from '../lib/router.ts';
import { Callout } from '../ui/callout.tsx';
import { Empty } from '../ui/empty.tsx';
import { Icon } from '../ui/icon.tsx';
import { ACTIONS, isPlannedAction, pendingAction } from './actions.ts';
import { ClusterPlans } from './cluster-plan.tsx';
import { ConfirmBar } from './confirm-bar.tsx';
import { Progress } from './progress.tsx';
import { useRun } from './use-run.ts';

export function PlanTab({ id, app }: AppProps) {
  const [asked, revision] = [useParam('action'), useParam('revision')];
  const action = isPlannedAction(asked) ? asked : pendingAction(id, app);
  // Once it is in the address, the plan stays on the screen when it no longer waits.
  useEffect(() => {
    if (action !== asked) setParams({ action });
  }, [action, asked]);
  if (action) return <Review key={`${action} ${revision}`} id={id} app={app} request={{ action, revision }} />;
  return (
    <div class="card">
      <Empty icon="ok" title="No plan is waiting">
        <p>
          One appears here when a commit needs approval or a prune is held back. To plan a rollback, choose a revision
          in the <a href={appPath(id, 'history')}>history</a>. To plan your own files, run <code>trueup ui</code> in
          their project’s folder.
        </p>
      </Empty>
    </div>
  );
}

/** The plan is never replaced unasked, so what is confirmed is what was read. */
function Review({ id, app, request }: AppProps & { request: ActionRequest }) {
  const loaded = useRequest((signal) => call('POST /api/v1/apps/{id}/plan', { id, body: request, signal }), request);
  const { run, refusal, start, reset } = useRun(id);
  const planAgain = () => {
    reset();
    loaded.reload();
  };
  const draw = (plan: PlanDocument) =>
    run ? (
      <Progress id={id} app={app} plan={plan} run={run} onPlanAgain={planAgain} />
    ) : (
      <>
        <div class="toolbar">
          <h2>{titleOf(request)}</h2>
          <Commit id={plan.commit} />
          <button type="button" class="button end" onClick={planAgain}>
            <Icon name="refresh" />
            Plan again
          </button>
        </div>
        {refusal?.status === 409 && (
          <Callout tone="warn" icon="warning" role="alert">
            <strong>Nothing was written.</strong> The source or the cluster has changed since this plan was made. Plan
            again, and review the new one.
          </Callout>
        )}
        <Problems
          errors={refusal && refusal.status !== 409 ? refusal.problems : plan.errors}
          warnings={plan.warnings}
        />
        <ClusterPlans plan={plan} waves={app.waves} />
        {refusal?.status !== 409 && (
          <ConfirmBar id={id} plan={plan} onConfirm={(token) => start({ ...request, plan: token })} />
        )}
      </>
    );
  return (
    <Result of={loaded} loading="Planning, which writes nothing">
      {draw}
    </Result>
  );
}

function titleOf({ action, revision }: ActionRequest): string {
  if (action !== 'rollback') return ACTIONS[action].title;
  if (!revision) return 'Roll back to the last good revision';
  return `Roll back to ${/^\d{1,6}$/.test(revision) ? 'revision' : 'release'} ${revision}`;
}
