// Divides replicas by the Sainte-Laguë method: each next replica goes to the cluster with the greatest
// weight / (2 × replicas + 1). So one more replica moves no other, and a cluster that joins only takes from the rest.

import type { ReplicaWeight } from './rules.ts';

const BISECTIONS = 60;

/** In the order of `shares`, in which the earlier wins a tie. A string is why the total cannot be met. */
export function divide(total: number, shares: readonly ReplicaWeight[]): number[] | string {
  if (total === 0) return shares.map(() => 0);
  const bounded = shares.map(({ weight = 1, min = 0, max = Infinity }) => ({
    weight,
    min,
    max: weight === 0 ? min : max,
  }));
  const [least, most] = [sum(bounded.map(({ min }) => min)), sum(bounded.map(({ max }) => max))];
  if (least > total) return `the minimums add up to ${least}`;
  if (most < total) return `the clusters take at most ${most}`;

  // Most replicas are given out at once, by the greatest scale that does not give too many.
  const atScale = (scale: number): number[] =>
    bounded.map(({ weight, min, max }) => Math.min(Math.max(Math.round(weight * scale), min), max));
  const weights = bounded.map(({ weight }) => weight).filter(Boolean);
  let [low, high] = [0, total / Math.min(...weights)];
  for (let step = 0; step < BISECTIONS && (high - low) * Math.max(...weights) > 1; step++) {
    const middle = (low + high) / 2;
    if (sum(atScale(middle)) <= total) low = middle;
    else high = middle;
  }
  const counts = atScale(low);
  for (let left = total - sum(counts); left > 0; left--) {
    let [best, bestClaim] = [0, -1];
    for (const [index, { weight, max }] of bounded.entries()) {
      const count = counts[index] ?? 0;
      const claim = count < max ? weight / (2 * count + 1) : -1;
      if (claim > bestClaim) [best, bestClaim] = [index, claim];
    }
    counts[best] = (counts[best] ?? 0) + 1;
  }
  return counts;
}

function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
