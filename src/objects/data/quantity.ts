import type { Path } from './path.ts';

const QUANTITY = /^([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)([numkMGTPE]|[KMGTPE]i)?$/;
/** The maps whose values are quantities. */
export const QUANTITY_MAPS = new Set<unknown>(['requests', 'limits', 'hard', 'capacity', 'overhead']);

/** Undefined if it is no quantity. */
export function amountOf(value: unknown): string | undefined {
  const match = typeof value === 'string' || typeof value === 'number' ? QUANTITY.exec(String(value)) : null;
  if (!match) return undefined;
  const suffix = match[2] ?? ' ';
  const scale = suffix.endsWith('i')
    ? 1024 ** ' KMGTPE'.indexOf(suffix.charAt(0))
    : 1000 ** ('num kMGTPE'.indexOf(suffix) - 3);
  return (Number(match[1]) * scale).toPrecision(15);
}

/** Whether two values are the same quantity in different spellings, such as `2000m` and `2`. */
export function sameQuantity(a: unknown, b: unknown): boolean {
  const amount = amountOf(a);
  return amount !== undefined && amount === amountOf(b);
}

/** False unless both values are quantities. */
export function isSmaller(a: unknown, b: unknown): boolean {
  return Number(amountOf(a)) < Number(amountOf(b));
}

/** The paths of the malformed quantities in an object. The server's error does not name the field. */
export function badQuantities(value: unknown, path: Path = []): Path[] {
  if (typeof value === 'object')
    return Object.entries(value ?? {}).flatMap(([key, item]) =>
      badQuantities(item, [...path, Array.isArray(value) ? Number(key) : key]),
    );
  const takesAmount = QUANTITY_MAPS.has(path.at(-2)) || path.at(-1) === 'sizeLimit';
  return takesAmount && amountOf(value) === undefined ? [path] : [];
}
