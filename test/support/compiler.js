// Runs the TypeScript compiler on programs that say which errors they expect.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { ROOT } from '../../scripts/support/tools.js';
import { run } from './process.js';

const FLAGS = '--ignoreConfig --strict --noEmit --module nodenext --target es2023 --pretty false'.split(' ');

/** The statement after each comment `// error: TEXT` must fail with that text, and nothing else may fail. */
export async function expectErrorsAsMarked(cwd, files, flags = []) {
  const { stdout, stderr } = await run(join(ROOT, 'node_modules/.bin/tsc'), [...FLAGS, ...flags, ...files], { cwd });
  const errors = `${stdout}${stderr}`.split(/\n(?! )/).filter(Boolean);
  const marks = files.flatMap((file) => {
    const text = readFileSync(join(cwd, file), 'utf8');
    return [...text.matchAll(/^\/\/ error: (.*)\n(.+(?:\n[ \]})].*)*)/gm)].map(
      ({ 1: message, 2: statement, index }) => {
        const first = text.slice(0, index).split('\n').length + 1;
        return { file, message, first, last: first + statement.split('\n').length - 1 };
      },
    );
  });
  const isFor = ({ file, message, first, last }, error) => {
    const line = error.startsWith(`${file}(`) && parseInt(error.slice(file.length + 1));
    return line >= first && line <= last && error.includes(message);
  };
  expect(errors.filter((error) => !marks.some((mark) => isFor(mark, error)))).toEqual([]);
  expect(marks.filter((mark) => !errors.some((error) => isFor(mark, error)))).toEqual([]);
}
