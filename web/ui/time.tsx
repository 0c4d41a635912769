import { Store, useStore } from '../lib/store.ts';

const UNITS = [
  ['y', 365 * 86_400],
  ['d', 86_400],
  ['h', 3600],
  ['m', 60],
] as const;

const tick = new Store(0);
setInterval(() => tick.set(tick.value + 1), 20_000);

/** How long ago, with the exact time as a tooltip. */
export function Time({ at }: { at: string | undefined }) {
  useStore(tick);
  if (!at) return null;
  const seconds = (Date.now() - Date.parse(at)) / 1000;
  const unit = UNITS.find(([, size]) => seconds >= size);
  return (
    <time dateTime={at} title={new Date(at).toString()}>
      {unit ? `${Math.floor(seconds / unit[1])}${unit[0]} ago` : 'just now'}
    </time>
  );
}
