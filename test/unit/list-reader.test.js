import { Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ItemSplitter, readList } from '../../src/kube/list-reader.ts';

const text = fc.string({ unit: fc.constantFrom(...'"\\{}[],:é😀a', 'items') });
const value = fc.oneof(text, fc.array(fc.dictionary(text, fc.array(text)), { maxLength: 2 }), fc.jsonValue());
const list = fc.record({ before: value, items: fc.array(fc.dictionary(text, value), { maxLength: 4 }), after: value });

test('finds the items of any list, however it is laid out and cut into chunks', () => {
  fc.assert(
    fc.property(list, fc.nat(2), fc.integer({ min: 1, max: 40 }), (whole, indent, size) => {
      const bytes = Buffer.from(JSON.stringify(whole, null, indent));
      const items = [];
      const splitter = new ItemSplitter((json) => items.push(JSON.parse(json)));
      for (let at = 0; at < bytes.length; at += size) splitter.write(bytes.subarray(at, at + size));
      const expected = JSON.parse(bytes);
      expect([JSON.parse(splitter.envelope), items]).toEqual([{ ...expected, items: [] }, expected.items]);
    }),
    { seed: 1, numRuns: 200 },
  );
});

async function read(bytes, headers = {}) {
  const items = [];
  const rest = await readList(
    { headers, body: Readable.from([Buffer.from(bytes)]) },
    () => {},
    (item) => items.push(item),
  );
  return [String(rest), items];
}
const GZIP = { 'content-encoding': 'gzip' };

test.for([
  ['no items', '{"items":null}', {}, ['{"items":null}', []]],
  ['a 64-bit integer', '{"items":[{"n":9007199254740993}]}', {}, ['{"items":[]}', [{ n: 9007199254740993n }]]],
  ['gzip', gzipSync('{"items":[{"n":1}]}'), GZIP, ['{"items":[]}', [{ n: 1 }]]],
  ['its end missing, and the rest is no JSON', '{"items":[{"n":1},{"n"', {}, ['{"items":[', [{ n: 1 }]]],
])('reads a list with %s', async ([, bytes, headers, expected]) => {
  expect(await read(bytes, headers)).toEqual(expected);
});

test('fails on a broken item without quoting it, and on gzip that is cut short', async () => {
  await expect(read('{"items":[{"password":hunter2}]}')).rejects.toThrow(/^the answer is not JSON$/);
  await expect(read(gzipSync('{"items":[]}').subarray(0, -4), GZIP)).rejects.toThrow('unexpected end');
});
