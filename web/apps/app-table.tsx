import type { AppRow } from '../api/types.ts';
import { Commit } from '../domain/commit.tsx';
import { DRIFTED, HEALTH, SYNC } from '../domain/looks.ts';
import { appPath } from '../domain/paths.ts';
import { classes, plural } from '../lib/text.ts';
import type { VisibleRows } from '../lib/visible-rows.ts';
import { Prose } from '../ui/prose.tsx';
import { Status } from '../ui/status.tsx';
import { Time } from '../ui/time.tsx';

const COLUMNS = ['App', 'Health', 'Sync', 'Status', 'Commit', 'Updated'];

export function AppTable({ apps, rows }: { apps: readonly AppRow[]; rows: VisibleRows<HTMLDivElement> }) {
  return (
    <div class="app-table" role="table" aria-label="Apps" aria-rowcount={apps.length + 1}>
      <div class="app-row column-heads" role="row" aria-rowindex={1}>
        {COLUMNS.map((name) => (
          <span key={name} role="columnheader">
            {name}
          </span>
        ))}
      </div>
      <div class="rows" role="rowgroup" {...rows.list}>
        {rows.indexes.map((index) => {
          const app = apps[index] as AppRow;
          return (
            <div key={app.id} class="app-row" role="row" aria-rowindex={index + 2} {...rows.row(index)}>
              <Cells app={app} isActive={index === rows.active} />
            </div>
          );
        })}
      </div>
    </div>
  );
}

function Cells({ app, isActive }: { app: AppRow; isActive: boolean }) {
  const isCalm = app.attention === 'none' && !app.drifted;
  return (
    <>
      <span role="rowheader" class="app-name">
        <a class="clip" href={appPath(app.id)} tabIndex={isActive ? 0 : -1} title={app.message}>
          <b>{app.name}</b> <span class="muted">{app.namespace}</span>
        </a>
        {app.clusters && <span class="tag">{plural(app.clusters.length, 'cluster')}</span>}
      </span>
      <span role="cell">
        <Status look={HEALTH[app.health]} />
      </span>
      <span role="cell">
        <Status look={app.drifted && app.sync === 'none' ? DRIFTED : SYNC[app.sync]} />
      </span>
      <span role="cell" class={classes('app-message', isCalm && 'muted')}>
        {app.drifted && app.sync !== 'none' && <Status look={DRIFTED} pill />}
        <span class="clip">
          <Prose text={app.message} />
        </span>
      </span>
      <span role="cell" class="muted clip">
        <Commit id={app.commit} />
      </span>
      <span role="cell" class="muted">
        <Time at={app.updated ?? app.created} />
      </span>
    </>
  );
}
