import { useMemo } from 'preact/hooks';
import type { AppRow } from '../api/types.ts';
import { ATTENTION, DRIFTED, HEALTH, SYNC } from '../domain/looks.ts';
import { here, useAddress, useParam } from '../lib/router.ts';
import { classes } from '../lib/text.ts';
import { Icon } from '../ui/icon.tsx';
import { Search } from '../ui/search.tsx';
import { Select } from '../ui/select.tsx';
import type { Look } from '../ui/status.tsx';
import { isShown } from './filter.ts';

const { trouble, ...others } = ATTENTION;
const ALL: Look = { label: 'All', icon: 'box', tone: 'quiet' };
const GROUPS = Object.entries({ '': ALL, trouble, drifted: DRIFTED, ...others });

export function AttentionFilter({ apps }: { apps: readonly AppRow[] }) {
  const current = useParam('show') ?? '';
  return (
    <nav class="attention" aria-label="Show">
      {GROUPS.map(([show, { label, icon, tone }]) => {
        const count = apps.filter((app) => isShown(app, show)).length;
        return (
          <a
            key={show}
            class={classes(count > 0 ? tone : 'quiet', count === 0 && 'muted')}
            href={here({ show })}
            aria-current={show === current}
          >
            <span>
              <Icon name={icon} />
              {label}
            </span>{' '}
            <b>{count.toLocaleString('en')}</b>
          </a>
        );
      })}
    </nav>
  );
}

const SORTS = [
  ['', 'Trouble first'],
  ['name', 'By name'],
  ['updated', 'Latest first'],
] as const;

export function AppFilters({ apps, onLeave }: { apps: readonly AppRow[]; onLeave: () => void }) {
  const params = useAddress().searchParams;
  const namespaces = useMemo(() => [...new Set(apps.map(({ namespace }) => namespace))].sort(), [apps]);
  const labels = (looks: Record<string, Look>) =>
    Object.entries(looks).map(([key, { label }]) => [key, label] as const);
  const select = (label: string, param: string, options: readonly (readonly [string, string])[]) => (
    <Select label={label} param={param} value={params.get(param) ?? ''} options={options} />
  );
  return (
    <div class="toolbar app-filters">
      <Search label="Search apps" onLeave={onLeave} />
      {select('Namespace', 'namespace', [['', 'Any namespace'], ...namespaces.map((name) => [name, name] as const)])}
      {select('Health', 'health', [['', 'Any health'], ...labels(HEALTH)])}
      {select('Sync', 'sync', [['', 'Any sync'], ...labels(SYNC)])}
      <span class="end wide-only">{select('Order', 'sort', SORTS)}</span>
    </div>
  );
}
