import { TrueupError } from '../../base/errors.ts';

/** Decodes UTF-8, or the UTF-16 that PowerShell writes. Bytes that are neither are an error, never a guess. */
export function decodeText(bytes: Uint8Array, file: string): string {
  const [first, second] = bytes;
  let encoding = 'utf-8';
  if ((first === 0xff && second === 0xfe) || (first && second === 0)) encoding = 'utf-16le';
  if ((first === 0xfe && second === 0xff) || (first === 0 && second)) encoding = 'utf-16be';
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    const lossy = new TextDecoder(encoding).decode(bytes);
    const line = lossy.slice(0, lossy.indexOf('\ufffd')).split('\n').length;
    throw new TrueupError({
      code: 'InvalidSyntax',
      file,
      line,
      message: `is not valid ${encoding.toUpperCase()}`,
      hint: 'save it as UTF-8',
    });
  }
}
