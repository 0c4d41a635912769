const QUANTITY = /^([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)([numkMGTPE]|[KMGTPE]i)?$/;

function amountOf(value: unknown): string | undefined {
  const match = typeof value === 'string' || typeof value === 'number' ? QUANTITY.exec(String(value)) : null;
  if (!match) return undefined;
  const suffix = match[2] ?? ' ';
  const scale = suffix.endsWith('i')
    ? 1024 ** ' KMGTPE'.indexOf(suffix.charAt(0))
    : 1000 ** ('num kMGTPE'.indexOf(suffix) - 3);
  return (Number(match[1]) * scale).toPrecision(15);
}

/** Whether two values are one amount in different spellings, such as `2000m` and `2`. */
export function sameQuantity(a: unknown, b: unknown): boolean {
  const amount = amountOf(a);
  return amount !== undefined && amount === amountOf(b);
}
