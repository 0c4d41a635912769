// Globs with `*` and `**`, matched one segment at a time. A regular expression made from a tenant's glob could take
// for ever, and would not tell which folders need not be read.

import { invalidAppSet } from './types.ts';

/** What is left to match of some globs. The empty string is one that has matched. */
export type Globs = ReadonlySet<string>;

export function globsOf(patterns: readonly string[] = []): Globs {
  return new Set(
    patterns.map((pattern) => {
      const segments = pattern.split('/').filter((segment) => segment !== '' && segment !== '.');
      if (segments.length === 0 || segments.includes('..') || /^!|[?[\]{}\\]/.test(pattern))
        throw invalidAppSet(`"${pattern}" is not a path below the repository's root, with only * and ** as wildcards`);
      return segments.join('/');
    }),
  );
}

export function hasMatched(globs: Globs): boolean {
  return globs.has('');
}

/** The globs that apply below the entry `name`. A wildcard does not match a leading dot. */
export function descend(globs: Globs, name: string): Globs {
  const [pending, left] = [new Set(globs), new Set<string>()];
  for (const glob of pending) {
    const [first = ''] = glob.split('/', 1);
    const rest = glob.slice(first.length + 1);
    if (first === '**' && rest) pending.add(rest);
    if (name.startsWith('.') && !first.startsWith('.')) continue;
    if (first === '**') left.add(glob);
    if (first === '**' ? !rest : matchesName(first, name)) left.add(rest);
  }
  return left;
}

function matchesName(pattern: string, name: string): boolean {
  const [start = '', ...parts] = pattern.split('*');
  const end = parts.pop();
  if (end === undefined) return name === pattern;
  let from = start.length;
  for (const part of parts) {
    if (!name.includes(part, from)) return false;
    from = name.indexOf(part, from) + part.length;
  }
  return name.startsWith(start) && name.endsWith(end) && from + end.length <= name.length;
}
