import { isUtf8 } from 'node:buffer';
import { legacyHookDecode } from '@exodus/bytes/encoding-browser.js';
import { TrueupError } from '../../base/errors.ts';

/** The hint for text with NULs in it. */
export const UNMARKED_UTF16 = 'this looks like UTF-16 without a byte order mark; save it as UTF-8';

/** UTF-8, or the UTF-16 that a byte order mark announces, as in the files that PowerShell writes. */
export function decodeText(bytes: Uint8Array, file: string): string {
  const text = legacyHookDecode(bytes);
  // The decoder replaces invalid bytes with U+FFFD, which must not reach a cluster unless the file really holds it.
  const replaced = text.indexOf('\ufffd');
  if (replaced < 0 || isUtf8(bytes)) return text;
  const line = text.slice(0, replaced).split('\n').length;
  const hint = text.includes('\0') ? UNMARKED_UTF16 : 'save it as UTF-8';
  throw new TrueupError({ code: 'InvalidSyntax', file, line, message: 'is not valid UTF-8', hint });
}
