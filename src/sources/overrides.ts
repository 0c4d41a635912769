// Reads the files that one run's parameters come from.

import { isUtf8 } from 'node:buffer';
import { allOrProblems } from '../base/async.ts';
import { TrueupError } from '../base/errors.ts';
import type { ProgramContext } from './context.ts';
import { readBytes } from './files.ts';
import { filesOf, withFiles, type Layer, type Overrides, type Setting } from './params.ts';
import { placeholderIn } from './placeholders.ts';
import { readValues } from './values-file.ts';

export async function readOverrides(
  valuesFiles: readonly string[],
  settings: readonly Setting[],
  context: ProgramContext,
): Promise<Overrides> {
  const textFiles = [...new Set(settings.flatMap(filesOf))];
  for (const file of [...valuesFiles, ...textFiles]) context.access?.read(file);
  const values = await allOrProblems(valuesFiles.map((file) => readValues(file, context)));
  const texts = new Map(await allOrProblems(textFiles.map((file) => readText(file, context))));
  // These layers set nothing. They pass each file along, so that it shows if one is emptied.
  const inputs = [...texts].map(([file, text]): Layer => ({ name: file, params: {}, input: { file, isEmpty: !text } }));
  return {
    files: [...values, ...inputs],
    settings: settings.map((setting) => withFiles(setting, (file) => texts.get(file) as string)),
  };
}

/** The text is kept as it is, with its line endings and any byte order mark, as in Helm. */
async function readText(file: string, { signal }: ProgramContext): Promise<[file: string, text: string]> {
  const bytes = await readBytes(file, signal);
  const fault = isUtf8(bytes)
    ? placeholderIn(bytes, file, false)
    : { message: 'is not UTF-8 text, so it cannot be a parameter', hint: 'save it as UTF-8, or encode it in base64' };
  if (fault) throw new TrueupError({ code: 'InvalidSource', file, ...fault });
  return [file, bytes.toString()];
}
