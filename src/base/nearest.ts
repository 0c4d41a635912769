/** The candidate with the smallest edit distance from `word`, ignoring case. */
export function nearest(word: string, candidates: Iterable<string>, mostEdits = Infinity): string | undefined {
  const scored = [...candidates].map((candidate) => ({
    candidate,
    edits: editDistance(word.toLowerCase(), candidate.toLowerCase()),
  }));
  return scored.filter(({ edits }) => edits <= mostEdits).sort((a, b) => a.edits - b.edits)[0]?.candidate;
}

/** Damerau-Levenshtein distance: swapping two adjacent characters counts as one edit. */
function editDistance(a: string, b: string): number {
  let earlier: number[] = [];
  let row = Array.from({ length: b.length + 1 }, (_, column) => column);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) {
      const swap = a[i] === b[j - 1] && a[i - 1] === b[j] ? (earlier[j - 1] ?? 0) + 1 : Infinity;
      next.push(Math.min((row[j + 1] ?? 0) + 1, (next[j] ?? 0) + 1, (row[j] ?? 0) + (a[i] === b[j] ? 0 : 1), swap));
    }
    [earlier, row] = [row, next];
  }
  return row[b.length] ?? 0;
}
