import { inspect } from 'node:util';
import { dump } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { goJson } from '../../src/objects/data/go-json.ts';
import { scrubbedProblem, scrubberFor, scrubberForValues } from '../../src/objects/redact.ts';
import { seeded } from '../support/random.js';

const PASSWORD = 'Tr0ub4dor&3horse';
const hex = (number, width) => number.toString(16).padStart(width, '0');
const bytesOf = (text) => [...Buffer.from(text)];
const parseError = (text) => {
  try {
    return JSON.parse(text);
  } catch (error) {
    return error.message;
  }
};

/** Go's %+q. */
const goQuote = (text) =>
  `"${text.replace(/[^ -~]|["\\]/gu, (character) => {
    const code = character.codePointAt(0);
    if ('"\\\n\t'.includes(character)) return JSON.stringify(character).slice(1, -1);
    return code < 0x80 ? `\\x${hex(code, 2)}` : code < 0x10000 ? `\\u${hex(code, 4)}` : `\\U${hex(code, 8)}`;
  })}"`;

const QUOTINGS = {
  plain: (text) => text,
  json: (text) => JSON.stringify(text),
  goJson,
  goQuote,
  inspect: (text) => inspect(text, { breakLength: 20, maxStringLength: null }),
  yaml: (text) => dump(text, { lineWidth: 20 }),
  yamlSingle: (text) => `'${text.replaceAll("'", "''")}'`,
  url: encodeURIComponent,
  form: (text) => new URLSearchParams([['', text]]).toString(),
  html: (text) => text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`),
};
const ENCODINGS = {
  base64: (text) => Buffer.from(text).toString('base64'),
  base64url: (text) => Buffer.from(text).toString('base64url'),
  basic: (text) => Buffer.from(`user:${text}`).toString('base64'),
  hex: (text) => Buffer.from(text).toString('hex'),
  goBytes: (text) => `[${bytesOf(text).join(' ')}]`,
  goSyntax: (text) =>
    `{${bytesOf(text)
      .map((byte) => `0x${hex(byte, 1)}`)
      .join(', ')}}`,
  array: (text) => inspect(bytesOf(text), { maxArrayLength: null }),
  octal: (text) =>
    bytesOf(text)
      .map((byte) => `\\${byte.toString(8).padStart(3, '0')}`)
      .join(''),
};

describe('a value is hidden', () => {
  test.for([
    [PASSWORD, 'denied: {"p":"Tr0ub4dor\\u00263horse"}', 'denied: {"p":"(hidden)"}'],
    [PASSWORD, 'denied: "{\\"p\\":\\"Tr0ub4dor\\\\u00263horse\\"}"', 'denied: "{\\"p\\":\\"(hidden)\\"}"'],
    [PASSWORD, 'GET /?p=Tr0ub4dor%263horse&q=1', 'GET /?p=(hidden)&q=1'],
    [PASSWORD, 'it is Tr0ub4dor&amp;3horse', 'it is (hidden)'],
    [PASSWORD, 'ENOTFOUND tr0ub4dor&3horse', 'ENOTFOUND (hidden)'],
    [PASSWORD, 'it starts with Tr0ub4', 'it starts with (hidden)'],
    [PASSWORD, 'it starts with "Tr0u"', 'it starts with "(hidden)"'],
    ['swordfish', 'it is swor…', 'it is (hidden)…'],
    [PASSWORD, 'keyTr0ub4dor&3h', 'key(hidden)'],
    [PASSWORD, `got ${inspect(Buffer.from(PASSWORD))}`, 'got (hidden)'],
    [PASSWORD, `got ${btoa(PASSWORD).slice(0, 10)}...`, 'got (hidden)...'],
    [PASSWORD, 'got [84 114 48 117 98 52 100...', 'got (hidden)...'],
    [PASSWORD, parseError(PASSWORD), 'Unexpected token (hidden) is not valid JSON'],
    ['abc', parseError('abc'), 'Unexpected token (hidden) is not valid JSON'],
    [
      '{\n    "a": x\n}        \n',
      parseError('{\n    "a": x\n}        \n'),
      'Unexpected token (hidden) is not valid JSON',
    ],
    ['correcthorsebattery', 'got "correcthor"', 'got "(hidden)"'],
    ['correct horse battery staple', 'got correct horse', 'got (hidden)'],
    ['correct horse battery staple', 'got ...battery', 'got ...(hidden)'],
    ['first\nsecond\nthird', 'line 2: second', 'line 2: (hidden)'],
    ['postgres://app:swordfish@db/shop', 'wrong password swordfish', 'wrong password (hidden)'],
    ['{"user":"app","apiToken":"swordfish"}', 'swordfish has expired', '(hidden) has expired'],
    ['пароль', 'got "\\u043f\\u0430\\u0440\\u043e\\u043b\\u044c"', 'got "(hidden)"'],
    [Buffer.from([0xff, 0x41, 0xc3, 0xa9, 0xfe, 1, 0x42]), 'got "\\xffAé\\xfe\\x01B"', 'got "(hidden)"'],
    ['a&b', 'got "a\\u0026b", YSZi and [97 38 98]', 'got "(hidden)", (hidden) and (hidden)'],
    [`'"'+`, `got '"'+ here`, 'got (hidden) here'],
    [{ db: { pins: [493817] } }, 'pin 493817', 'pin (hidden)'],
  ])('%j in %j', ([value, message, shown]) => expect(scrubberForValues([value])(message)).toBe(shown));

  test('under data, valid or not, and under stringData', () => {
    const secret = {
      apiVersion: 'v1',
      kind: 'Secret',
      data: { a: btoa('alpha'), b: 'b!ravo' },
      stringData: { c: 1234 },
    };
    const scrub = scrubberFor([secret, { apiVersion: 'v1', kind: 'ConfigMap', data: { d: 'delta' } }]);
    expect(scrubbedProblem({ code: 'X', message: 'alpha, b!ravo', hint: '1234, delta' }, scrub)).toEqual({
      code: 'X',
      message: '(hidden), (hidden)',
      hint: '(hidden), delta',
    });
  });

  test('however it is cut, quoted and encoded', () => {
    const random = seeded(1);
    const letters = [...'abcdefghijkmnopqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ0123456789'];
    const awkward = [...'&<>"\'\\%+=/:# \n\t\x01\x1bé€\u2028😀'];
    const some = (count, percent) =>
      Array.from({ length: count }, () => random.pick(random.chance(percent) ? awkward : letters));
    for (let round = 0; round < 1000; round++) {
      const characters = [...some(2, 0), ...some(20 + random.below(60), 20), ...some(2, 0)];
      const value = characters.join('');
      const start = random.chance(70) ? 0 : random.below(characters.length - 23);
      const part = random.chance(50)
        ? value
        : characters
            .slice(start, start + 24)
            .join('')
            .replace(/^[\s"'\\+]+|[\s"'\\+]+$/g, '');
      const spellings = [
        random.pick(Object.entries({ ...QUOTINGS, ...ENCODINGS })),
        random.pick(Object.entries(QUOTINGS)),
      ];
      const spelt = spellings.reduce((text, [, spell]) => spell(text), part);
      const shown = scrubberForValues([value])(`refused ( ${spelt} ) today`);
      const story = JSON.stringify({ value, part, spellings: spellings.map(([name]) => name), shown });
      // All that may be left is the quoting around the value.
      const rest = /^refused \( ([^]*) \) today$/.exec(shown)[1].replaceAll('(hidden)', '');

      expect(rest.replace(/%(25)?(2[027B]|5C|60|0[9A]|3[DE]|7C)|&#\d+;|\\+(u\w{4}|[ntL])|\W/g, ''), story).toMatch(
        /^\d?$/,
      );
    }
  });
});

describe('an ordinary message stays as it is', () => {
  const settings = 'namespace: production\nlogging:\n  level: warning\nconnection:\n  timeout: 30\n  replicas: 12\n';
  const scrub = scrubberForValues([
    PASSWORD,
    settings,
    'postgres://app:s3cr3t-pw@db.shop.svc:5432/orders',
    '1',
    'admin',
    '',
  ]);
  test.for([
    'namespaces "production" not found',
    'deployments.apps "postgres" is forbidden: User "system:serviceaccount:shop:default" cannot patch it',
    'dial tcp 10.0.0.1:443: connection refused',
    'spec.template.spec.containers[49].image: Required value',
    'spec.replicas: must be at least 2; a bad minimum is only a warning',
    'uid 0b1f6c52-7f0e-4d0c-9a55-3c1d2e4f5a6b has changed, at 100% of C:\\new',
    parseError('<html><body>Bad Gateway</body></html>'),
  ])('%s', (message) => expect(scrub(message)).toBe(message));
});

test('a long value, and a long message that repeats itself, are scrubbed whole', () => {
  const value = 'a1'.repeat(30_000);
  expect(scrubberForValues([value])(`<${value}> ${'\\'.repeat(30_000)}`)).toBe(`<(hidden)> ${'\\'.repeat(30_000)}`);
});
