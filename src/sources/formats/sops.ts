import { attempt, TrueupError } from '../../base/errors.ts';
import { ALLOW_ANNOTATION, DECRYPTED_IN_CLUSTER, SOPS_VALUE } from '../../objects/ciphertext.ts';
import { decodeText } from '../../objects/data/text.ts';
import { isMap, listAt, mapAt, omit, own, stringAt, type JsonObject } from '../../objects/data/values.ts';
import { parseDocuments } from '../../objects/yaml/documents.ts';
import type { ProgramContext } from '../context.ts';

const FOR_THE_OPERATOR = new RegExp(`(^kind|"kind"): *["']?${DECRYPTED_IN_CLUSTER}\\b`, 'm');
/** SOPS encrypts a file whose type it cannot tell from the name as one value, in this envelope. */
const ENVELOPE = /^\s*\{\s*"data"\s*:\s*"ENC\[[^"]*"\s*,\s*"sops"\s*:/;
const METADATA = /^sops:|[,{]\s*"sops"\s*:/m;
const DOTENV_OR_INI_METADATA = /^(sops_mac=|\[sops\])/m;
/** The dotenv and INI formats spell a key's place as `sops_kms__list_0__map_arn`. */
const FLATTENED_SERVICE_KEY = /__list_(?<!(^|^sops_|__map_)(age|pgp|key_groups)__list_)/m;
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
  return decodeText(await decryptedBytes(text, file, context), file);
}

/** Decrypts a file of any of SOPS's formats into that format. */
export async function decryptedBytes(text: string, file: string, context: ProgramContext): Promise<Buffer> {
  const ending = endingOf(text);
  if (context.access?.askKeyService && hasServiceKey(text, file)) context.access.askKeyService(file);
  if (context.access && namesKeyServer(text, file, context))
    context.access.run(file, 'sops would send its credentials to a server that the file names');
  const { outputOf, programFor, withPrivateFile } = await import('./programs.ts');
  // sops gets a copy, since the text may come from standard input, or have been saved on Windows.
  return withPrivateFile(`encrypted${ending}`, text.replaceAll('\r\n', '\n'), (path) =>
    outputOf('sops', [programFor('sops', context), '--decrypt', path], file, context),
  );
}

/** The values of a decrypted file that were encrypted. SOPS may leave some in the clear. */
export function secretsIn(text: string, plain: Buffer): unknown[] {
  const valuesOf = (source: string): unknown[] =>
    METADATA.test(text) ? documentsIn(source) : source.split('\n').map((line) => line.replace(/^[^=]*=/, ''));
  return (endingOf(text) && attempt(() => changedIn(valuesOf(plain.toString()), valuesOf(text)))) || [plain];
}

/** As `secretsIn`, for manifests. Secrets are hidden anyway, and an object's kind and name cannot be, so those are left out. */
export function secretsOutsideSecrets(text: string, plain: string): unknown[] {
  const contentOf = (document: unknown): unknown => {
    if (!isMap(document)) return document;
    if (document.kind === 'Secret' && document.apiVersion === 'v1') return {};
    return {
      ...omit(document, ['apiVersion', 'kind']),
      metadata: omit(mapAt(document, 'metadata'), ['name', 'namespace']),
    };
  };
  const written = (): unknown[] => (ENVELOPE.test(text) ? [] : documentsIn(text));
  return attempt(() => changedIn(documentsIn(plain).map(contentOf), written())) ?? [plain];
}

function documentsIn(text: string): unknown[] {
  return parseDocuments(text, '').map(({ value }) => value);
}

/** The leaves of `value` that are not the same in `written`. */
function changedIn(value: unknown, written: unknown): unknown[] {
  return typeof value === 'object' && value !== null
    ? Object.entries(value).flatMap(([key, item]) => changedIn(item, (Object(written) as JsonObject)[key]))
    : [value].filter((leaf) => leaf !== written);
}

/** The ending of a name by which sops knows the text's format. */
function endingOf(text: string): string {
  if (!METADATA.test(text)) return /^sops_mac=/m.test(text) ? '.env' : '.ini';
  return ENVELOPE.test(text) ? '' : /^\s*\{/.test(text) ? '.json' : '.yaml';
}

/** Whether it has a key of any kind but age and PGP, even of one that a later SOPS adds. */
function hasServiceKey(text: string, file: string): boolean {
  if (!METADATA.test(text)) return FLATTENED_SERVICE_KEY.test(text);
  // Go matches keys in any case, and takes `ſ` for `s`.
  const fieldsOf = (map: unknown): [string, unknown][] =>
    Object.entries(isMap(map) ? map : {}).map(([key, value]) => [key.toUpperCase().toLowerCase(), value]);
  const hasOne = (group: unknown): boolean =>
    fieldsOf(group).some(
      ([kind, keys]) =>
        Array.isArray(keys) && keys.some((key) => (kind === 'key_groups' ? hasOne(key) : !/^(age|pgp)$/.test(kind))),
    );
  return parseDocuments(text, file).some(({ value }) =>
    fieldsOf(value).some(([key, field]) => key === 'sops' && hasOne(field)),
  );
}

/** Whether a key is on a server other than Azure's, or the Vault that this process was given. */
function namesKeyServer(text: string, file: string, { env }: ProgramContext): boolean {
  const origin = (url: string | undefined): string | undefined => attempt(() => new URL(url ?? '').origin);
  const isOurVault = (url = ''): boolean => origin(url) !== undefined && origin(url) === origin(env.VAULT_ADDR);
  const isAzure = (url = ''): boolean => AZURE_VAULT.test(url);
  // The dotenv and INI formats have a line for each field of a key.
  if (!METADATA.test(text))
    return [...text.matchAll(/vault_(?:(address)|url)(?: *= *([\w:/.-]+)$)?/gimu)].some(
      ([, isVault, url]) => !(isVault ? isOurVault : isAzure)(url),
    );
  return parseDocuments(text, file)
    .map(({ value }) => own(value, 'sops'))
    .flatMap((metadata) => [metadata, ...listAt(metadata, 'key_groups')])
    .some(
      (group) =>
        !listAt(group, 'hc_vault').every((key) => isOurVault(stringAt(key, 'vault_address'))) ||
        !listAt(group, 'azure_kv').every((key) => isAzure(stringAt(key, 'vault_url'))),
    );
}
