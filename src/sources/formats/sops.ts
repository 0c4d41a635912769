import { DECRYPTED_IN_CLUSTER, SOPS_VALUE } from '../../objects/ciphertext.ts';
import type { SourceContext } from '../context.ts';

const FOR_THE_OPERATOR = new RegExp(`(^kind|"kind"): *["']?${DECRYPTED_IN_CLUSTER}\\b`, 'm');
/** SOPS encrypts a file whose type it cannot tell from the name as one value, in this envelope. */
const ENVELOPE = /^\s*\{\s*"data"\s*:\s*"ENC\[[^"]*"\s*,\s*"sops"\s*:/;

/** The text as it is, or what `sops` makes of it if it is one of its files. The plain text is never put on disk. */
export async function decrypted(text: string, file: string, context: SourceContext): Promise<string> {
  if (!text.includes(SOPS_VALUE) || !/^sops:|[,{]\s*"sops"\s*:/m.test(text) || FOR_THE_OPERATOR.test(text)) return text;
  const { runTool, programFor, withPrivateFile } = await import('./programs.ts');
  // A copy, since the text may be from standard input, or have been UTF-16.
  const name = ENVELOPE.test(text) ? 'encrypted' : /^\s*\{/.test(text) ? 'encrypted.json' : 'encrypted.yaml';
  return withPrivateFile(name, text, (path) =>
    runTool('sops', [programFor('sops', context), '--decrypt', path], file, context),
  );
}
