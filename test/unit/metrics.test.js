import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../../scripts/support/tools.js';

const namesIn = (text, pattern) => [...new Set([...text.matchAll(pattern)].map(([, name]) => name))].sort();

test('the manual lists every metric, and no other', () => {
  const source = readdirSync(join(ROOT, 'src'), { recursive: true })
    .filter((name) => name.endsWith('.ts') && !name.includes('built-in-kinds'))
    .map((name) => readFileSync(join(ROOT, 'src', name), 'utf8'))
    .join('')
    .replaceAll("  single('", "'trueup_sync_");
  const page = readFileSync(join(ROOT, 'docs/reference/metrics.md'), 'utf8');
  expect(namesIn(page, /^\| `((?:trueup|workqueue|process)_\w+)` +\| (?:gauge|counter|histogram)/gm)).toEqual(
    namesIn(source, /'((?:trueup|workqueue|process)_\w+)'/g),
  );
});
