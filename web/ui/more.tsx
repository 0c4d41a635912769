import { useState } from 'preact/hooks';

interface Rest {
  count: number;
  next: number;
  show: () => void;
}

/** The first items of a list whose rows differ in height, and the props of a `More` for the others. */
export function useFirst<T>(items: readonly T[], first: number): [readonly T[], Rest] {
  const [limit, setLimit] = useState(first);
  const count = Math.max(0, items.length - limit);
  const next = Math.min(count, limit * 3);
  return [items.slice(0, limit), { count, next, show: () => setLimit(limit + next) }];
}

export function More({ count, next, show }: Rest) {
  if (count === 0) return null;
  return (
    <button type="button" class="more" onClick={show}>
      Show {next.toLocaleString('en')} more{next < count && ` of ${count.toLocaleString('en')}`}
    </button>
  );
}
