// The `${…}` expressions of Flux's envsubst. They look like a shell's, but where the two differ this follows Flux. Pure.

import { attempt } from '../base/errors.ts';

/** Its message quotes nothing of the text, which may be a Secret's. */
export class BadSubstitution extends Error {}

/** A value that is `isRequired` has no default and no operator. The others count as empty if they are not set. */
export type Variables = (name: string, isRequired: boolean) => string;

const NAME = /[\p{L}\p{Nd}_]+/uy;
const OPERATOR = /:[=?+-]|[=:]|\/[/#%]?|##?|%%?|\^\^?|,,?/y;
const DEEPEST = 50;

export function envsubst(text: string, variables: Variables): string {
  let position = 0;
  const take = (pattern: RegExp | string): string | undefined => {
    if (typeof pattern !== 'string') pattern.lastIndex = position;
    const found = typeof pattern === 'string' ? text.startsWith(pattern, position) && pattern : pattern.exec(text)?.[0];
    if (found) position += found.length;
    return found || undefined;
  };
  /** Expands up to one of the `ends`. Each of the `escapes` stands for its second character. */
  const expandUntil = (ends: string, escapes: readonly string[], depth: number): string => {
    let result = '';
    while (position < text.length && !ends.includes(text.charAt(position))) {
      const escape = escapes.find(take);
      result += escape ? escape.charAt(1) : take('${') ? expression(depth + 1) : text.charAt(position++);
    }
    return result;
  };
  const expression = (depth: number): string => {
    if (depth > DEEPEST) throw new BadSubstitution('it is nested too deeply');
    const isLength = take('#');
    const name = take(NAME);
    if (!name) throw new BadSubstitution('a name must follow ${');
    const operator = isLength ? undefined : take(OPERATOR);
    const value = variables(name, !operator && !isLength);
    const argument = (ends = '', escapes: string[] = []): string => expandUntil(`${ends}}`, escapes, depth);
    let result = isLength ? String(Buffer.byteLength(value)) : value;
    if (operator === ':') result = substring(value, argument(':'), take(':') && argument());
    else if (operator?.startsWith('/')) {
      const escapes = ['$$', '\\/', '\\\\'];
      const pattern = expandUntil('/', escapes, depth);
      if (!take('/')) throw new BadSubstitution('a replacement needs a second /');
      result = replaced(value, operator, pattern, argument('', escapes));
    } else if (operator && /^[#%]/.test(operator)) result = trimmed(value, operator, argument());
    else if (operator && /^[\^,]/.test(operator)) result = recased(value, operator);
    else if (operator) result = [value, argument()].find(Boolean) ?? '';
    if (!take('}')) throw new BadSubstitution('a } must follow the name, or its operator');
    return result;
  };
  return expandUntil('', ['$$'], 0);
}

/** Counts bytes. An argument that is no number leaves the value whole. */
function substring(value: string, offset: string, length: string | undefined): string {
  if (![offset, length ?? '0'].every((number) => /^[-+]?\d+$/.test(number))) return value;
  if (Number(length) < 0) throw new BadSubstitution('a length cannot be negative');
  const rest = Buffer.from(value).subarray(Number(offset));
  return rest.subarray(0, length === undefined ? undefined : Number(length)).toString();
}

/** The pattern is plain text. */
function replaced(value: string, operator: string, pattern: string, replacement: string): string {
  if (operator === '/#') return value.startsWith(pattern) ? replacement + value.slice(pattern.length) : value;
  if (operator === '/%')
    return value.endsWith(pattern) ? value.slice(0, value.length - pattern.length) + replacement : value;
  return operator === '//' ? value.replaceAll(pattern, () => replacement) : value.replace(pattern, () => replacement);
}

/** Removes the shortest start or end that matches a glob, or with a doubled operator the longest. */
function trimmed(value: string, operator: string, glob: string): string {
  if (!glob) throw new BadSubstitution(`a pattern must follow ${operator}`);
  const parts = glob.replace(/\\(.)|(\[[^\]]+\])|(.)/gs, (_, escaped?: string, set?: string, plain?: string) =>
    plain === '*' ? '.*' : plain === '?' ? '.' : (set ?? (escaped ?? plain ?? '').replace(/\W/, '\\$&')),
  );
  const pattern = attempt(() => new RegExp(`^${parts}$`, 's'));
  const lengths = Array.from({ length: value.length }, (_, index) => index + 1);
  const isStart = operator.startsWith('#');
  const matches = (length: number): unknown => pattern?.test(isStart ? value.slice(0, length) : value.slice(-length));
  const length = (operator.length > 1 ? lengths.findLast(matches) : lengths.find(matches)) ?? 0;
  return isStart ? value.slice(length) : value.slice(0, value.length - length);
}

function recased(value: string, operator: string): string {
  const change = (text: string): string => (operator.startsWith('^') ? text.toUpperCase() : text.toLowerCase());
  return operator.length > 1 ? change(value) : value.replace(/^./su, change);
}
