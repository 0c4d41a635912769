import { useMemo } from 'preact/hooks';
import { live } from '../api/live.ts';
import type { AppListDocument } from '../api/types.ts';
import { pagePath } from '../domain/paths.ts';
import { Problems } from '../domain/problems.tsx';
import { Result } from '../domain/result.tsx';
import { useAddress } from '../lib/router.ts';
import { useStore } from '../lib/store.ts';
import { plural } from '../lib/text.ts';
import { useTitle } from '../lib/title.ts';
import { useVisibleRows } from '../lib/visible-rows.ts';
import { Empty } from '../ui/empty.tsx';
import { AppFilters, AttentionFilter } from './app-filters.tsx';
import { AppTable } from './app-table.tsx';
import { filterApps, isShown, sortApps } from './filter.ts';

export function AppsScreen() {
  useTitle('Apps');
  const loaded = useStore(live.apps);
  const namespaces = loaded.document?.namespaces;
  return (
    <>
      <div class="page-head">
        <h1>Apps</h1>
        {namespaces && namespaces.length > 0 && <p class="muted">You may see only {namespaces.join(', ')}.</p>}
      </div>
      <Result of={loaded} loading="Reading the apps">
        {(document) => (
          <>
            <Problems errors={document.errors} warnings={document.warnings} />
            {document.apps.length > 0 ? <AppList {...document} /> : <NoApps {...document} />}
          </>
        )}
      </Result>
    </>
  );
}

function AppList({ apps }: AppListDocument) {
  const params = useAddress().searchParams;
  const sorted = useMemo(() => sortApps(apps, params.get('sort')), [apps, params.get('sort')]);
  const found = useMemo(() => filterApps(sorted, params), [sorted, params]);
  const shown = useMemo(() => found.filter((app) => isShown(app, params.get('show'))), [found]);
  return (
    <>
      <AttentionFilter apps={found} />
      <Results all={apps} shown={shown} />
    </>
  );
}

function Results({ all, shown }: Record<'all' | 'shown', AppListDocument['apps']>) {
  const rows = useVisibleRows<HTMLDivElement>(shown.length);
  return (
    <>
      <AppFilters apps={all} onLeave={() => rows.focus(0)} />
      <p class="unseen" role="status">
        {plural(shown.length, 'app')}
      </p>
      <div class="card">
        {shown.length > 0 ? (
          <AppTable apps={shown} rows={rows} />
        ) : (
          <Empty icon="search" title="No app matches">
            <p>Try fewer words, or clear the filters to see all {all.length.toLocaleString('en')}.</p>
            <a class="button" href={pagePath('/')}>
              Clear filters
            </a>
          </Empty>
        )}
      </div>
    </>
  );
}

function NoApps({ namespaces }: AppListDocument) {
  return (
    <div class="card">
      {namespaces?.length === 0 ? (
        <Empty icon="lock" title="You may not see any app">
          <p>Kubernetes RBAC decides. Ask an administrator for a Role in your team’s namespace.</p>
        </Empty>
      ) : (
        <Empty icon="box" title="No apps yet">
          <p>
            Run <code>trueup apply -a NAME -f FOLDER</code>, or create an App for <code>trueup server</code>. It will
            appear here at once.
          </p>
        </Empty>
      )}
    </div>
  );
}
