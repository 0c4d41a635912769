import type { AppRow } from '../api/types.ts';
import { HEALTH, SYNC } from '../domain/looks.ts';
import { matches } from '../lib/text.ts';

const RANK = { trouble: 1, waiting: 2, busy: 3, none: 4 };
const rankOf = ({ attention, health }: AppRow) => (health === 'degraded' ? 0 : RANK[attention]);
const collator = new Intl.Collator('en', { numeric: true });

export function isShown(app: AppRow, show: string | null): boolean {
  return !show || (show === 'drifted' ? app.drifted : app.attention === show);
}

/** Every filter but `show`, whose buttons count what these leave. */
export function filterApps(apps: readonly AppRow[], params: URLSearchParams): AppRow[] {
  const search = params.get('q') ?? '';
  const fields = (['namespace', 'health', 'sync'] as const).filter((field) => params.get(field));
  return apps.filter(
    (app) =>
      fields.every((field) => app[field] === params.get(field)) &&
      matches(search, app.id, app.commit, app.message, HEALTH[app.health].label, SYNC[app.sync].label),
  );
}

export function sortApps(apps: readonly AppRow[], sort: string | null): AppRow[] {
  const first = (a: AppRow, b: AppRow) => {
    if (sort === 'updated') return collator.compare(b.updated ?? '', a.updated ?? '');
    return sort === 'name' ? 0 : rankOf(a) - rankOf(b);
  };
  return apps.toSorted((a, b) => first(a, b) || collator.compare(a.name, b.name) || collator.compare(a.id, b.id));
}
