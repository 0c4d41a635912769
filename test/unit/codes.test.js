// docs/reference/errors.md is the catalogue of problem codes. Add to it, and take nothing away.

import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../../scripts/support/tools.js';

const source = readdirSync(join(ROOT, 'src'), { recursive: true })
  .filter((file) => file.endsWith('.ts'))
  .map((file) => readFileSync(join(ROOT, 'src', file), 'utf8'))
  .join('\n');
const documented = [...readFileSync(join(ROOT, 'docs/reference/errors.md'), 'utf8').matchAll(/^\| `(\w+)`/gm)].map(
  ([, code]) => code,
);

test('every code that the source gives a problem is documented', () => {
  const expressions = source.match(/\bcode(:| =) [^,;\n]*|\bproblemAt\([^`"]*?, '[A-Z]\w+'/g);
  const used = new Set(expressions.flatMap((text) => [...text.matchAll(/'([A-Z][a-z]\w+)'/g)].map(([, code]) => code)));
  expect(used).toContain('NeedsReplacement');
  expect([...used].filter((code) => !documented.includes(code))).toEqual([]);
});

test('every documented code is listed once, and is still in use', () => {
  expect(
    documented.filter((code, index) => documented.indexOf(code) !== index || !source.includes(`'${code}'`)),
  ).toEqual([]);
});

test('no error is made from a bare message, which would have no code of its own', () => {
  expect(source.match(/new TrueupError\(\s*['"`].*/g)).toBeNull();
});
