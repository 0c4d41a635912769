import { describePlace, TrueupError } from '../base/errors.ts';
import { findText } from '../objects/ciphertext.ts';
import { locate, type Path } from '../objects/data/path.ts';
import { equal, isMap, own, type JsonObject } from '../objects/data/values.ts';
import { joinPatches } from '../objects/merging/merge-patch.ts';
import { placeOf } from '../objects/origin.ts';
import { withInputs } from '../objects/renderer-inputs.ts';
import { parseDocuments, type YamlDocument } from '../objects/yaml/documents.ts';
import type { ProgramContext } from './context.ts';
import { isBlank, readBytes, textOf } from './files.ts';
import { decrypted } from './formats/sops.ts';
import type { Layer } from './params.ts';
import { resemblesError } from './placeholders.ts';

export const VALUES_LAYER = 'values file';

const ONLY_AN_ERROR = 'its whole content looks like an error message; if this is intended, add a comment to it';

/** Parameters from a file, such as a chart's values. As in Helm, its documents merge, and the last of a repeated key counts. */
export async function readValues(file: string, context: ProgramContext): Promise<Layer> {
  const parse = (source: string): YamlDocument[] => parseDocuments(source, file, { repeatedKeys: 'last-wins' });
  const text = textOf(await readBytes(file, context.signal), file, true);
  const plain = await decrypted(text, file, context);
  const documents = parse(plain);
  const params = joinPatches(...documents.map((document) => mapOf(document, file)));
  refuseNoBreakSpace(plain, params, file);
  const mayBeAnError = resemblesError(plain);
  const written = plain === text ? documents : parse(text);
  const documentWith = (path: Path): YamlDocument | undefined =>
    written.findLast(({ value }) => locate(value, path).length > 0) ?? written[0];
  return {
    name: VALUES_LAYER,
    params,
    placeOf: (path) => describePlace(placeOf(documentWith(path)?.origin, path)),
    input: {
      file,
      isValues: true,
      isEmpty: isBlank(plain) || mayBeAnError,
      ...(mayBeAnError && { hint: ONLY_AN_ERROR }),
    },
    decrypted:
      plain === text ? undefined : changedValues(params, joinPatches(...written.map((one) => mapOf(one, file)))),
  };
}

function mapOf({ value }: YamlDocument, file: string): JsonObject {
  if (isMap(value ?? {})) return (value ?? {}) as JsonObject;
  throw new TrueupError({ code: 'InvalidSource', file, message: 'must hold one map of parameters in each document' });
}

/** Text that is pasted from a web page has these. After a key's colon, one turns the key and its value into a string. */
function refuseNoBreakSpace(text: string, params: JsonObject, file: string): void {
  const lines = text.includes(':\u00a0') ? text.split(/\r?\n/) : [];
  const index = lines.findIndex((line) => /^[ -]*[\w.-]+:\u00a0/.test(line));
  if (index < 0 || !findText(params, (value) => /^[\w.-]+:\u00a0[^\n]*$/.test(value))) return;
  const [message, hint] = ['has a no-break space (U+00A0) after a colon', 'replace it with a space, or quote the text'];
  throw new TrueupError({ code: 'InvalidSyntax', file, line: index + 1, message, hint });
}

/** SOPS may leave some keys of a file in the clear. */
function changedValues(params: JsonObject, written: unknown): JsonObject {
  const changed = Object.entries(params).filter(([key, value]) => !equal(value, own(written, key)));
  return Object.fromEntries(
    changed.map(([key, value]) => [key, isMap(value) ? changedValues(value, own(written, key)) : value]),
  );
}

/** A list of no objects that carries the values files. */
export function valuesInputs(layers: readonly Layer[]): object[] {
  return withInputs(
    [],
    layers.flatMap(({ input }) => input ?? []),
  );
}
