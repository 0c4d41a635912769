import { attempt, TrueupError } from '../../base/errors.ts';
import { ALLOW_ANNOTATION, DECRYPTED_IN_CLUSTER, SOPS_VALUE } from '../../objects/ciphertext.ts';
import { listAt, own, stringAt } from '../../objects/data/values.ts';
import { parseDocuments } from '../../objects/yaml/documents.ts';
import type { ProgramContext } from '../context.ts';

const FOR_THE_OPERATOR = new RegExp(`(^kind|"kind"): *["']?${DECRYPTED_IN_CLUSTER}\\b`, 'm');
/** SOPS encrypts a file whose type it cannot tell from the name as one value, in this envelope. */
const ENVELOPE = /^\s*\{\s*"data"\s*:\s*"ENC\[[^"]*"\s*,\s*"sops"\s*:/;
const METADATA = /^sops:|[,{]\s*"sops"\s*:/m;
const DOTENV_OR_INI_METADATA = /^(sops_mac=|\[sops\])/m;
const AZURE_VAULT = /^https:\/\/[\w-]+\.(vault|managedhsm)\.(azure\.(net|cn)|usgovcloudapi\.net)\/?$/;

/** Whether a file that a renderer reads is encrypted by SOPS, and is not for the cluster to decrypt. */
export function isSopsFile(bytes: Buffer): boolean {
  if (!bytes.includes(SOPS_VALUE) || bytes.includes(ALLOW_ANNOTATION)) return false;
  const text = bytes.toString();
  return (METADATA.test(text) || DOTENV_OR_INI_METADATA.test(text)) && !FOR_THE_OPERATOR.test(text);
}

/** Decrypts a SOPS file, and returns any other text unchanged. The plaintext is never written to disk. */
export async function decrypted(text: string, file: string, context: ProgramContext): Promise<string> {
  if (!text.includes(SOPS_VALUE) || FOR_THE_OPERATOR.test(text)) return text;
  if (!METADATA.test(text)) {
    if (!DOTENV_OR_INI_METADATA.test(text)) return text;
    const message = 'is still encrypted by SOPS, as a dotenv or INI file';
    throw new TrueupError({ code: 'InvalidSource', file, message, hint: 'encrypt it as YAML or JSON' });
  }
  if (context.access && namesKeyServer(text, file, context))
    context.access.run(file, 'sops would send its credentials to a server that the file names');
  const { runTool, programFor, withPrivateFile } = await import('./programs.ts');
  // sops gets a copy, since the text may come from standard input or from a UTF-16 file.
  const name = ENVELOPE.test(text) ? 'encrypted' : /^\s*\{/.test(text) ? 'encrypted.json' : 'encrypted.yaml';
  return withPrivateFile(name, text, (path) =>
    runTool('sops', [programFor('sops', context), '--decrypt', path], file, context),
  );
}

/** Whether a key is on a server other than Azure's, or the Vault that this process was given. */
function namesKeyServer(text: string, file: string, { env }: ProgramContext): boolean {
  const origin = (url: string | undefined): string | undefined => attempt(() => new URL(url ?? '').origin);
  const isOurVault = (key: unknown): boolean =>
    origin(env.VAULT_ADDR) !== undefined && origin(stringAt(key, 'vault_address')) === origin(env.VAULT_ADDR);
  return parseDocuments(text, file)
    .map(({ value }) => own(value, 'sops'))
    .flatMap((metadata) => [metadata, ...listAt(metadata, 'key_groups')])
    .some(
      (group) =>
        !listAt(group, 'hc_vault').every(isOurVault) ||
        !listAt(group, 'azure_kv').every((key) => AZURE_VAULT.test(stringAt(key, 'vault_url') ?? '')),
    );
}
