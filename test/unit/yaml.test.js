import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { dump } from 'js-yaml';
import { describe, expect, test, vi } from 'vitest';
import { TrueupError } from '../../src/base/errors.ts';
import { parseJson, safeJson, stringifyJson } from '../../src/objects/data/json.ts';
import { decodeText } from '../../src/objects/data/text.ts';
import { parseDocuments } from '../../src/objects/yaml/documents.ts';
import { Parser } from '../../src/objects/yaml/parser.ts';
import { toYaml } from '../../src/objects/yaml/write.ts';
import { jsonValue } from '../support/arbitraries.js';

const SCALARS = JSON.parse(readFileSync(join(import.meta.dirname, '..', 'cases', 'yaml-scalars.json'), 'utf8'));
const values = (text, file = 'a.yaml', options) => parseDocuments(text, file, options).map(({ value }) => value);

describe("kubectl's scalars", () => {
  test.for(SCALARS.filter(({ yaml }) => yaml !== '{a: 1, a: 2}'))('$yaml', ({ yaml, json }) => {
    if (json === 'error') expect(() => values(`value: ${yaml}`)).toThrow(/^a\.yaml:1: /);
    else expect(values(`value: ${yaml}`)).toEqual([parseJson(`{"value":${json}}`)]);
  });

  test('but a repeated key is refused, and a merge over a written key warns', () => {
    expect(() => values('a: 1\nb: 2\na: 3')).toThrow('a.yaml:3: the key "a" is repeated');
    const warnings = [];
    values('x:\n  <<: {a: 1}\n  a: 2\ny:\n  a: 2\n  <<: {a: 1}', 'a.yaml', {
      warn: (warning) => warnings.push(warning),
    });
    expect(warnings).toEqual([
      { code: 'SuspiciousSource', file: 'a.yaml', line: 6, message: expect.stringContaining('overrides the key "a"') },
    ]);
  });
});

test.for([
  ['---\n# only a comment\n---\n\n---\na: 1\n---', [{ a: 1 }]],
  ['%YAML 1.1\n--- # note\na: 1\n...\n--- {b: 2}\n', [{ a: 1 }, { b: 2 }]],
  ['a: |\n  ---\n  x\n---x: 1', [{ a: '---\nx\n', '---x': 1 }]],
  ['a: |\r\n  x\r\n  y\r\n---\r\n\ufeffb: 1\r\n', [{ a: 'x\ny\n' }, { b: 1 }]],
  ['{"a":"\\/\\ud83d\\ude00\x85"}{"b":2}\n\t{"c":3}', [{ a: '/😀\x85' }, { b: 2 }, { c: 3 }]],
  ['---#first\na: |\n  x\n---#second\n---#third\nb: 2\n---#', [{ a: 'x\n' }, { b: 2 }]],
])('documents: %j', ([text, expected]) => {
  expect(values(text)).toEqual(expected);
});

test.for([
  ['a.json', '{"a": 1\n "b": 2}', 1],
  ['a.json', '{\n"a": CANARY}', 2],
  ['a.json', '{"a": [1,\n', 1],
  ['a.yaml', 'a: 1\n---\nb: *CANARY', 3],
  ['a.yaml', 'a: 1\nb: "CANARY\nc: 2', 2],
  ['a.yaml', 'a: 1\nb: CANARY: x', 2],
  ['a.yaml', 'a: &x [*x]', 1],
  ['a.yaml', 'a: 1\n---#note\nb: *CANARY', 3],
  ['a.yaml', 'a: &x 1\n---\nb: *x', 3],
  ['a.yaml', 'a: 1\nb: CANARY\x1b', 2],
])('an error in %s has its line, and quotes no value: %j', ([file, text, line]) => {
  expect(() => values(text, file)).toThrow(new RegExp(`^${file}:${line}: (?!.*CANARY)`));
});

test.for([
  ['a.yaml', 'a:\xa0x\nb: 1', 'no-break space'],
  ['a.json', '{\n// note\n"a": 1}', 'no comments'],
  ['a.json', '// note\n{\n"a": 1}', 'no comments'],
  ['a.yaml', '```yaml\na: 1\n```', 'Markdown'],
  ['a.yaml', 'a: 1\n```', 'Markdown'],
])('%s: %j gets a hint', ([file, text, hint]) => {
  expect(() => values(text, file)).toThrow(
    expect.objectContaining({ problems: [expect.objectContaining({ hint: expect.stringContaining(hint) })] }),
  );
});

test('input past the limits is refused', () => {
  const levels = [...Array(12).keys()].map((n) => `l${n + 1}: &l${n + 1} [${`*l${n},`.repeat(9)}]`);
  expect(() => values(`l0: &l0 x\n${levels.join('\n')}`)).toThrow('aliases expand past the limit');
  expect(() => values(`a: &a ${'x'.repeat(30_000)}\nb: [${'*a,'.repeat(100)}]\n---\n`.repeat(20))).toThrow(
    'aliases expand past the limit',
  );
  for (const text of ['['.repeat(100_000), `${'- '.repeat(100_000)}x`])
    expect(() => values(text)).toThrow('nested deeper than the limit');
});

test('a field is found on its line', () => {
  const [, { origin }] = parseDocuments(
    'a: 1\n---\n# note\nlist:\n- name: x\n- name: z\n  map: {a: 1,\n    b: 2}\n',
    'a.yaml',
  );
  const paths = [[], ['list', 1], ['list', { name: 'z' }, 'map', 'b'], ['list', 0, 'absent']];
  expect(paths.map((path) => origin.lineOf(path))).toEqual([4, 6, 8, 5]);
});

test('the lines of all fields cost one more parse, even where a key is repeated', (context) => {
  const names = Array.from({ length: 40 }, (_, index) => `n${index}`);
  const text = `a: 1\na: 2\nlist:\n${names.map((name) => `- name: ${name}\n`).join('')}`;
  const [{ origin }] = parseDocuments(text, 'a.yaml', { repeatedKeys: 'last-wins' });
  const parses = vi.spyOn(Parser.prototype, 'nextDocument');
  context.onTestFinished(() => parses.mockRestore());
  expect(names.map((name) => origin.lineOf(['list', { name }]))).toEqual(names.map((_, index) => index + 4));
  expect(parses).toHaveBeenCalledOnce();
});

describe('a byte that is not UTF-8', () => {
  const read = (text) => values(decodeText(Buffer.from(text, 'latin1'), 'a.yaml'));

  test('is passed over in a comment', () => {
    expect(read('# caf\xe9\na: b # \xff\x92\n--- # \xe9\nc: | # \xe9\n  d\n---#\xe9\n')).toEqual([
      { a: 'b' },
      { c: 'd\n' },
    ]);
  });

  test.for([
    ['# caf\xe9\na: caf\xe9', 2],
    ['a: 1 # \xe9\r\n---\r\ncaf\xe9: 1', 3],
    ['a: "b # caf\xe9"', 1],
    ['a: b#\xe9', 1],
    ['a: |\n  # caf\xe9\n', 2],
    ['a: [\n\xe9', 2],
  ])('is refused anywhere else: %j', ([text, line]) => {
    expect(() => read(text)).toThrow(`a.yaml:${line}: is not valid UTF-8`);
  });
});

test('control characters and the marks that reorder text are written as escapes', () => {
  const unsafe = /[^\P{Cc}\n\t]|[\p{Bidi_Control}\u2028\u2029]/u;
  const characters = Array.from({ length: 0x2100 }, (_, code) => String.fromCharCode(code));
  for (const character of characters.filter((each) => unsafe.test(each))) {
    const value = { [`a${character}`]: [`b${character}c`, `d\n${character}\n`], [character.repeat(300)]: { e: 1 } };
    for (const text of [toYaml([value]), safeJson(value)]) {
      expect(text).not.toMatch(unsafe);
      expect(values(text)).toEqual([value]);
    }
  }
});

test.for([
  ['a', 5_000_000],
  ['1', 5_000_000],
  ['é: "\n', 1_000_000],
  ['a', 1024 * 1024],
])('%j, %i times over, is read and written', ([piece, count]) => {
  const long = piece.repeat(count);
  const [value] = values(toYaml([{ list: [{ [long]: long }] }]));
  expect(Object.entries(value.list[0])[0].map((text) => text === long)).toEqual([true, true]);
  if (piece.length === 1) expect(values(`a: ${long}`)[0].a === long).toBe(true);
});

describe('for any value', () => {
  const holds = (arbitrary, property) => fc.assert(fc.property(arbitrary, property), { seed: 1, numRuns: 1000 });

  test('YAML and JSON read back as written', () => {
    holds(jsonValue, (value) => {
      expect(values(toYaml([{ value }]))).toEqual([{ value }]);
      expect(values(stringifyJson({ value }, 1), 'a.json')).toEqual([{ value }]);
      expect(parseJson(stringifyJson([value]))).toEqual([value]);
    });
  });

  test('YAML is laid out as js-yaml lays it out', () => {
    const value = {
      list: [[1, ['a']], { text: 'one\n two\n\nthree\n' }, {}, []],
      map: { a: [' x\ny'] },
    };
    const longKey = { outer: { ['k'.repeat(2000)]: value } };
    expect(values(toYaml([longKey]))).toEqual([longKey]);
    expect(toYaml([value])).toBe(dump(value, { lineWidth: -1 }));
  });

  test('damaged YAML is read or refused, and never crashes the reader', () => {
    holds(
      fc.tuple(jsonValue, fc.nat(), fc.constantFrom(...' \n\t:-?"\'[]{}|>&*!#\\')),
      ([value, position, character]) => {
        const text = toYaml([{ value }]);
        try {
          values(
            text.slice(0, position % text.length) + character + text.slice((position % text.length) + (position % 3)),
          );
        } catch (error) {
          expect(error).toBeInstanceOf(TrueupError);
        }
      },
    );
  });
});
