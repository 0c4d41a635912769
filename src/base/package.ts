import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { attempt, TrueupError } from './errors.ts';

/** The path of a file in the installed package's dist/, from whichever bundle this code is in. */
export function distFile(...path: string[]): string {
  // A bundler that makes CommonJS of this code leaves `import.meta` empty.
  const from = (import.meta.filename as string | undefined) ?? __filename;
  const manifest = attempt(() => createRequire(from).resolve('trueup/package.json'));
  if (manifest) return join(dirname(manifest), 'dist', ...path);
  throw new TrueupError({
    code: 'FileUnreadable',
    message: `this needs the files of the package trueup, which is not installed beside ${from}`,
  });
}
