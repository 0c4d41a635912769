import { live } from '../api/live.ts';
import type { AppListDocument } from '../api/types.ts';
import { Result } from '../domain/result.tsx';
import { useParam } from '../lib/router.ts';
import { useStore } from '../lib/store.ts';
import { matches } from '../lib/text.ts';
import { useTitle } from '../lib/title.ts';
import { Empty } from '../ui/empty.tsx';
import { Late } from '../ui/late.tsx';
import { More, useFirst } from '../ui/more.tsx';
import { Search } from '../ui/search.tsx';
import { connectedEdges } from './edges.ts';

export function DependenciesScreen() {
  useTitle('Dependencies');
  return (
    <>
      <div class="page-head">
        <h1>Dependencies</h1>
        <p class="muted">An arrow leads from an app to those that wait for it.</p>
      </div>
      <Result of={useStore(live.apps)} loading="Reading the apps">
        {(list) => <Graphs {...list} />}
      </Result>
    </>
  );
}

function Graphs({ apps }: AppListDocument) {
  const search = useParam('q') ?? '';
  const all = connectedEdges(apps);
  const [shown, rest] = useFirst(
    all.filter((edges) => edges.flat().some((id) => matches(search, id))),
    10,
  );
  const byId = new Map(apps.map((app) => [app.id, app]));
  if (all.length === 0)
    return (
      <div class="card">
        <Empty icon="graph" title="No app depends on another">
          <p>
            Give an App <code>spec.dependsOn</code>, and it is deployed only once those apps are ready.
          </p>
        </Empty>
      </div>
    );
  return (
    <>
      <div class="toolbar">
        <Search label="Find an app" />
      </div>
      <div class="card">
        <Late load={() => import('./graph.tsx')}>
          {({ Graph }) =>
            shown.map((edges) => <Graph key={edges[0]?.join()} edges={edges} apps={byId} search={search} />)
          }
        </Late>
        {shown.length === 0 && (
          <Empty icon="search" title="No app matches">
            <p>Only apps that have a dependency, or are one, are drawn. Try another name.</p>
          </Empty>
        )}
        <More {...rest} />
      </div>
    </>
  );
}
