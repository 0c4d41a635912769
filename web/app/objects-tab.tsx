import { useMemo, useState } from 'preact/hooks';
import { objectPath } from '../domain/paths.ts';
import { navigate, setParams, useParam } from '../lib/router.ts';
import { sentence } from '../lib/text.ts';
import { useVisibleRows } from '../lib/visible-rows.ts';
import { Empty } from '../ui/empty.tsx';
import { Search } from '../ui/search.tsx';
import { Select } from '../ui/select.tsx';
import type { AppProps } from './app-screen.tsx';
import { clusterOf } from './clusters.ts';
import { ObjectTree } from './object-tree.tsx';
import { rowsOf, treeOf, type TreeRow } from './tree-rows.ts';

export function ObjectsTab({ app }: AppProps) {
  const { objects, cluster, namespace, reason } = clusterOf(app, useParam('cluster'));
  const search = useParam('q') ?? '';
  const isAllOpen = useParam('unfold') === 'all';
  const [chosen, setChosen] = useState<Readonly<Record<string, boolean>>>({});
  const tree = useMemo(() => treeOf(objects ?? [], search), [objects, search]);
  const rows = useMemo(
    () => rowsOf(tree, ({ key, severity }) => chosen[key] ?? (isAllOpen || search !== '' || severity > 0)),
    [tree, chosen, isAllOpen],
  );
  const visible = useVisibleRows<HTMLDivElement>(rows.length);

  const toggle = ({ key, isOpen }: TreeRow) => setChosen({ ...chosen, [key]: !isOpen });
  const open = (row: TreeRow) => (row.status ? navigate(objectPath(row.status.object, { cluster })) : toggle(row));
  const unfoldAll = () => {
    setChosen({});
    setParams({ unfold: isAllOpen ? undefined : 'all' });
  };
  return (
    <>
      <div class="toolbar">
        <Search label="Search objects" onLeave={() => visible.focus(0)} />
        {app.clusters && (
          <Select
            label="Cluster"
            param="cluster"
            value={cluster}
            options={app.clusters.map((one) => [one.cluster, one.cluster])}
          />
        )}
        <button type="button" class="button end" onClick={unfoldAll}>
          {isAllOpen ? 'Fold what is healthy' : 'Unfold all'}
        </button>
      </div>
      <div class="card">
        {rows.length > 0 ? (
          <ObjectTree rows={rows} visible={visible} home={namespace} onToggle={toggle} onOpen={open} />
        ) : objects?.length ? (
          <Empty icon="search" title="No object matches">
            <p>Search by kind, name or state, with fewer words.</p>
          </Empty>
        ) : (
          <Empty icon="box" title="No objects to show">
            <p>
              {reason
                ? sentence(reason)
                : 'They appear here once the app is deployed. The sentence above says what it waits for.'}
            </p>
          </Empty>
        )}
      </div>
    </>
  );
}
