import { call } from '../api/client.ts';
import type { HistoryDocument } from '../api/types.ts';
import { useRequest } from '../api/use-request.ts';
import type { AppProps } from '../app/app-screen.tsx';
import { clustersOf } from '../app/clusters.ts';
import { Problems } from '../domain/problems.tsx';
import { Result } from '../domain/result.tsx';
import { useParam } from '../lib/router.ts';
import { Empty } from '../ui/empty.tsx';
import { Select } from '../ui/select.tsx';
import { Comparison } from './comparison.tsx';
import { Timeline, type NamedRevision } from './timeline.tsx';

export function HistoryTab({ id, app }: AppProps) {
  const version = JSON.stringify([app.summary.lastRun, clustersOf(app).map(({ revision }) => revision)]);
  const loaded = useRequest((signal) => call('GET /api/v1/apps/{id}/history', { id, signal }), id, { version });
  if (loaded.failure?.status === 404) return <NoHistory />;
  return (
    <Result of={loaded} loading="Reading the history">
      {(history) => <History id={id} app={app} history={history} />}
    </Result>
  );
}

function History({ id, app, history }: AppProps & { history: HistoryDocument }) {
  const [asked, askedFrom, askedTo] = [useParam('cluster'), useParam('from'), useParam('to')];
  const { clusters } = history;
  const own = clusters?.find(({ cluster }) => cluster === asked) ?? clusters?.[0];
  // Across a fleet a revision's number differs, and its release does not.
  const revisions = ((own ?? history).revisions ?? [])
    .map((revision): NamedRevision => ({ ...revision, name: clusters ? revision.release : String(revision.number) }))
    .reverse();
  const to = askedTo ?? revisions[0]?.name;
  if (to === undefined) return <NoHistory />;
  const from = askedFrom ?? revisions[revisions.findIndex(({ name }) => name === to) + 1]?.name;
  return (
    <>
      <Problems errors={history.errors} warnings={history.warnings} />
      <div class="history">
        <div class="stack tight">
          <div class="toolbar">
            <h2>Revisions</h2>
            {clusters && (
              <span class="end">
                <Select
                  label="Cluster"
                  param="cluster"
                  value={own?.cluster}
                  options={clusters.map(({ cluster }) => [cluster, cluster])}
                />
              </span>
            )}
          </div>
          <Timeline id={id} revisions={revisions} selected={to} mayRollBack={app.actions.includes('rollback')} />
        </div>
        <Comparison id={id} cluster={own?.cluster} revisions={revisions} from={from} to={to} />
      </div>
    </>
  );
}

function NoHistory() {
  return (
    <div class="card">
      <Empty icon="waiting" title="No revisions yet">
        <p>Each apply or sync that changes the app adds one, which you can compare and roll back to.</p>
      </Empty>
    </div>
  );
}
