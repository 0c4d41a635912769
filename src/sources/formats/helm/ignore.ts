// The patterns of a chart's .helmignore.

import { basename } from 'node:path';
import picomatch from 'picomatch';
import { attempt } from '../../../base/errors.ts';
import { isFolder } from '../../files.ts';

/** A rule with no slash is about a name at any depth. */
export function helmIgnore(text: string): (path: string, file: string) => boolean {
  const rules = text
    .split('\n')
    .map((line) => line.trim())
    .filter((line) => /^[^#!]/.test(line))
    .map((line) => ({ line, pattern: globPattern(line.replace(/^\/|\/$/g, '')) }));
  return (path, file) =>
    rules.some(
      ({ line, pattern }) =>
        pattern.test(line.slice(0, -1).includes('/') ? path : basename(path)) &&
        (!line.endsWith('/') || isFolder(file)),
    );
}

export function globPattern(glob: string): RegExp {
  // In Go's patterns, `**` crosses folders wherever it stands, and a name that starts with a dot is like any other.
  const spelt = glob.replace(/\*\*(?=[^/])/g, '**/*');
  return attempt(() => picomatch.makeRe(spelt, { dot: true, nonegate: true, noextglob: true })) ?? /^$/;
}
