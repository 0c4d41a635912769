// Reads the public keys that may sign a repository's commits and tags.

import { TrueupError } from '../../base/errors.ts';
import { decodeText } from '../../objects/data/text.ts';
import { readBytes } from '../files.ts';

/** `text` is an `allowed_signers` file for SSH. OpenPGP's keys are `text` if they are armoured, and else `bytes`. */
export type KeyFile = { readonly file: string } & (
  | { readonly format: 'ssh' | 'openpgp'; readonly text: string; readonly bytes?: undefined }
  | { readonly format: 'openpgp'; readonly text?: undefined; readonly bytes: Buffer }
);

/** The first byte of an OpenPGP key, in each of the ways to write a packet's header. */
const [PUBLIC_PACKET, SECRET_PACKET] = [
  [0x98, 0x99, 0x9a, 0xc6],
  [0x94, 0x95, 0x96, 0xc5],
];
const SSH_KEY = /(?<=^|\s)((?:sk-)?(?:ssh|ecdsa)-[\w@.-]+)\s+(AAAA[\w+/]+=*)(?=\s|$)/;

export async function readKeyFile(file: string, signal?: AbortSignal): Promise<KeyFile> {
  return parseKeyFile(await readBytes(file, signal), file);
}

export function parseKeyFile(bytes: Buffer, file: string): KeyFile {
  const invalid = (message: string, line?: number): TrueupError =>
    new TrueupError({
      code: 'InvalidKeys',
      file,
      ...(line && { line }),
      message,
      hint: 'it takes public SSH keys, one a line, an allowed_signers file, or what `gpg --export` prints',
    });
  if (PUBLIC_PACKET.includes(bytes[0] ?? 0) && bytes.includes(0)) return { file, format: 'openpgp', bytes };
  const isSecret = SECRET_PACKET.includes(bytes[0] ?? 0) && bytes.includes(0);
  const text = isSecret ? '' : decodeText(bytes, file);
  if (isSecret || /-----BEGIN [A-Z ]*PRIVATE KEY/.test(text)) throw invalid('holds a private key');
  const lines = text.split(/\r\n?|\n/).map((line) => line.trim());
  if (lines.includes('-----BEGIN PGP PUBLIC KEY BLOCK-----')) {
    if (lines.some((line) => SSH_KEY.test(line)))
      throw invalid('holds both SSH and OpenPGP keys, which need a file each');
    return { file, format: 'openpgp', text: `${lines.join('\n')}\n` };
  }

  const signers = lines.flatMap((line, index) => {
    if (line === '' || line.startsWith('#')) return [];
    const key = SSH_KEY.exec(line);
    const [whole, type = '', blob = ''] = key ?? [];
    if (!key || !isWholeKey(type, Buffer.from(blob, 'base64'))) throw invalid('is not a public key', index + 1);
    // What comes before the key, in allowed_signers, may limit its use or its time.
    return `${line.slice(0, key.index) || 'signer '}${whole}\n`;
  });
  if (signers.length === 0) throw invalid('holds no key');
  return { file, format: 'ssh', text: signers.join('') };
}

/** An SSH key is fields that each start with their length, of which the first is its type. Pasting may have cut it. */
function isWholeKey(type: string, blob: Buffer): boolean {
  let [end, fields] = [0, 0];
  for (; end + 4 <= blob.length; fields++) end += 4 + blob.readUInt32BE(end);
  return end === blob.length && fields > 1 && blob.toString('latin1', 4, 4 + type.length) === type;
}
