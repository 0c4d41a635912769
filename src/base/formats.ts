// What every stored format has in common. See docs/reference/formats.md.

import { TrueupError } from './errors.ts';

/** The `apiVersion` of trueup's own files, kinds and JSON output. */
export const API_VERSION = 'trueup.dev/v1';
/** Holds the format version of a Secret that trueup stores its state in. */
export const FORMAT_ANNOTATION = 'trueup.dev/format';

/** Refuses data that a later release has written, so that it is never misread or overwritten. */
export function refuseNewer(what: string, found: unknown, known: number): void {
  if (Number(found) <= known) return;
  throw new TrueupError({
    code: 'NewerFormat',
    message: `${what} has format ${String(found)}, which is newer than this release of trueup can read`,
    hint: 'upgrade trueup',
  });
}
