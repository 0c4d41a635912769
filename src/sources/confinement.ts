// Keeps a source that comes from a repository inside its checkout.

import { existsSync, realpathSync } from 'node:fs';
import { isAbsolute, relative, resolve, sep } from 'node:path';
import { TrueupError } from '../base/errors.ts';
import type { SourceAccess } from './context.ts';

export function isInside(path: string, folder: string): boolean {
  const way = relative(folder, path);
  return way.split(sep)[0] !== '..' && !isAbsolute(way);
}

export function confinedTo(folder: string, allowsCode: boolean): SourceAccess {
  return {
    read(path) {
      const spellings = [resolve(path), ...(existsSync(path) ? [realpathSync.native(path)] : [])];
      if (spellings.some((spelling) => !isInside(spelling, folder)))
        throw new TrueupError({ code: 'InvalidSource', file: path, message: 'is outside the checkout' });
    },
    run(file, why) {
      if (!allowsCode)
        throw new TrueupError({
          code: 'CodeNotAllowed',
          file,
          message: `is not loaded from a repository, since ${why}`,
          hint: 'allowing code trusts the repository with all the rights of this process',
        });
    },
  };
}
