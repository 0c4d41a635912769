import { DECRYPTED_IN_CLUSTER, SOPS_VALUE } from '../../objects/ciphertext.ts';
import type { SourceContext } from '../context.ts';

const FOR_THE_OPERATOR = new RegExp(`(^kind|"kind"): *["']?${DECRYPTED_IN_CLUSTER}\\b`, 'm');
/** SOPS encrypts a file whose type it cannot tell from the name as one value, in this envelope. */
const ENVELOPE = /^\s*\{\s*"data"\s*:\s*"ENC\[[^"]*"\s*,\s*"sops"\s*:/;

/** Decrypts a SOPS file, and returns any other text unchanged. The plaintext is never written to disk. */
export async function decrypted(text: string, file: string, context: SourceContext): Promise<string> {
  if (!text.includes(SOPS_VALUE) || !/^sops:|[,{]\s*"sops"\s*:/m.test(text) || FOR_THE_OPERATOR.test(text)) return text;
  const { runTool, programFor, withPrivateFile } = await import('./programs.ts');
  // sops gets a copy, since the text may come from standard input or from a UTF-16 file.
  const name = ENVELOPE.test(text) ? 'encrypted' : /^\s*\{/.test(text) ? 'encrypted.json' : 'encrypted.yaml';
  return withPrivateFile(name, text, (path) =>
    runTool('sops', [programFor('sops', context), '--decrypt', path], file, context),
  );
}
