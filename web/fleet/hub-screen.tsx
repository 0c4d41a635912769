import { live } from '../api/live.ts';
import type { HubCopy, HubDocument } from '../api/types.ts';
import { bad, busy, good, none, queued } from '../domain/looks.ts';
import { Problems } from '../domain/problems.tsx';
import { Result } from '../domain/result.tsx';
import { useStore } from '../lib/store.ts';
import { plural } from '../lib/text.ts';
import { useTitle } from '../lib/title.ts';
import { Empty } from '../ui/empty.tsx';
import type { Look } from '../ui/status.tsx';
import { Grid, type Cell } from './grid.tsx';

const NOT_FAILURES: Partial<Record<string, Look>> = {
  Pending: busy('Pending'),
  PendingRemoval: busy('Leaving'),
  Finished: good('Finished'),
  Protected: none('Protected'),
};

export function HubScreen() {
  useTitle('Hub');
  return (
    <>
      <div class="page-head">
        <h1>Hub</h1>
        <p class="muted">The objects that policies carry to member clusters.</p>
      </div>
      <Result of={useStore(live.hub)} loading="Reading the hub">
        {(hub) => (
          <>
            <Problems errors={hub.errors} warnings={hub.warnings} />
            {hub.clusters.length + hub.objects.length > 0 ? <HubGrid {...hub} /> : <NoHub />}
          </>
        )}
      </Result>
    </>
  );
}

function HubGrid({ clusters, objects }: HubDocument) {
  const columns = clusters.map(({ name: cluster, ready, message }) => {
    const look = ready === undefined ? queued('Unknown') : ready ? good('Ready') : bad('Not ready');
    return { cluster, look, detail: !ready && message && <small>{message}</small> };
  });
  const rows = objects.map(({ object, ready, message, copies }) => ({
    object,
    problem: ready ? undefined : message,
    cells: new Map(copies.map((copy) => [copy.cluster, cellOf(copy)])),
  }));
  return <Grid columns={columns} rows={rows} />;
}

function cellOf({ status, ready, message, replicas }: HubCopy): Cell {
  const written = ready === false ? busy('Not ready') : good('Ready');
  const look = status === 'OK' ? written : (NOT_FAILURES[status] ?? bad(status));
  return { look, message, note: replicas === undefined ? undefined : plural(replicas, 'replica') };
}

function NoHub() {
  return (
    <div class="card">
      <Empty icon="cluster" title="This cluster is not a hub">
        <p>
          Choose the hub’s context, or make this cluster one: add members with <code>trueup hub join</code>, and run{' '}
          <code>trueup hub</code>.
        </p>
      </Empty>
    </div>
  );
}
