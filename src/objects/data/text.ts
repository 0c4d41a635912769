import { isUtf8 } from 'node:buffer';
import { legacyHookDecode } from '@exodus/bytes/encoding-browser.js';
import { TrueupError } from '../../base/errors.ts';
import { lineOutsideComments, UNMARKED_UTF16 } from '../yaml/documents.ts';

/** YAML or JSON in UTF-8, or in the UTF-16 that a byte order mark announces, as in the files that PowerShell writes. */
export function decodeText(bytes: Uint8Array, file: string): string {
  const text = legacyHookDecode(bytes);
  // The decoder replaces invalid bytes with U+FFFD, which must not reach a cluster unless the file really holds it.
  const isSpoilt = text.includes('\ufffd') && !isUtf8(bytes);
  const line = isSpoilt ? lineOutsideComments(text, file, '\ufffd') : undefined;
  if (line === undefined) return text;
  const hint = text.includes('\0') ? UNMARKED_UTF16 : 'save it as UTF-8';
  throw new TrueupError({ code: 'InvalidSyntax', file, line, message: 'is not valid UTF-8', hint });
}
