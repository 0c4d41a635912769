import fc from 'fast-check';
import { dump } from 'js-yaml';

const PIECES = [
  'a',
  'yes',
  'n',
  '~',
  '0',
  '1',
  '8',
  'e',
  '_',
  '.',
  'x',
  '-',
  ':',
  '#',
  '"',
  "'",
  '\\',
  ' ',
  ' ',
  '\n',
  '\t',
  '[',
  '}',
  ',',
  '|',
  '*',
  '&',
  '!',
  '%',
  '?',
  '<<',
  '=',
  'é',
  '😀',
  '---',
  '__proto__',
  '\x1b',
  '\x85',
  '\u2028',
];
const text = fc.array(fc.constantFrom(...PIECES), { maxLength: 6 }).map((pieces) => pieces.join(''));
const number = fc.oneof(fc.integer(), fc.constantFrom(0.5, -1.25, 1e-7, 1e21, 2n ** 53n + 1n, -(2n ** 63n)));

/** JSON made of the strings that YAML finds hardest. */
export const jsonValue = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(text, text, text, number, fc.boolean(), fc.constant(null)),
    fc.array(tie('value'), { maxLength: 3 }),
    fc.array(fc.tuple(text, tie('value')), { maxLength: 3 }).map(Object.fromEntries),
  ),
})).value;

/** One value, as another library writes it in several styles. */
export function yamlStyles(value) {
  const styles = [{}, { lineWidth: 4, indent: 4, seqNoIndent: true }, { flowLevel: 1 }];
  const written = styles.map((style) => dump(value, { ...style, skipInvalid: true, noRefs: true }));
  // Inside brackets kubectl refuses a bare question mark or a leading colon, which trueup reads.
  return written.filter(
    (yaml, index) => yaml.startsWith('value') && !(styles[index].flowLevel && /\?|[[{ ]:/.test(yaml)),
  );
}
