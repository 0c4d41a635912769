import type { Path } from './data/path.ts';
import { isMap, mapAt, own, type JsonObject } from './data/values.ts';

export const SOPS_VALUE = 'ENC[AES256_GCM,data:';
const WHOLE_VALUE = /ENC\[AES256_GCM,data:[\w+/=]*,iv:/;
export const ALLOW_ANNOTATION = 'trueup.dev/allow-ciphertext';
/** sops-secrets-operator decrypts this kind in the cluster. */
export const DECRYPTED_IN_CLUSTER = 'SopsSecret';

/** How each tool's output starts. These encrypt a whole file, and trueup does not decrypt them. */
const HEADERS = Object.entries({
  'git-crypt': /^\0GITCRYPT/,
  'Ansible Vault': /^\s*\$ANSIBLE_VAULT;/,
  age: /^\s*(age-encryption\.org\/v1\r?\n|-----BEGIN AGE ENCRYPTED FILE-----)/,
  PGP: /^\s*-----BEGIN PGP MESSAGE-----/,
  OpenSSL: /^(Salted__|U2FsdGVkX1)/,
});

/** The tool that encrypted a text, other than SOPS, which encrypts each value by itself. */
export function encrypterOf(text: string): string | undefined {
  return HEADERS.find(([, header]) => header.test(text))?.[0];
}

export function hasSopsValue(text: string): boolean {
  return text.includes(SOPS_VALUE) && WHOLE_VALUE.test(text);
}

export function allowsCiphertext(object: unknown): boolean {
  return (
    own(object, 'kind') === DECRYPTED_IN_CLUSTER || mapAt(object, 'metadata.annotations')[ALLOW_ANNOTATION] === 'true'
  );
}

/** The path of a value that is still encrypted by SOPS, as when Kustomize or Helm has read an encrypted file. */
export function ciphertextIn(object: JsonObject): Path | undefined {
  if (allowsCiphertext(object)) return undefined;
  const encoded = object.kind === 'Secret' ? 'data' : object.kind === 'ConfigMap' ? 'binaryData' : undefined;
  const data = encoded ? mapAt(object, encoded) : {};
  const key = Object.keys(data).find(
    (name) => typeof data[name] === 'string' && Buffer.from(data[name], 'base64').includes(SOPS_VALUE),
  );
  return encoded && key !== undefined ? [encoded, key] : findText(object, hasSopsValue);
}

/** The path of the first string in a value that passes the test. */
export function findText(value: unknown, test: (text: string) => boolean): Path | undefined {
  if (typeof value === 'string') return test(value) ? [] : undefined;
  if (!isMap(value) && !Array.isArray(value)) return undefined;
  for (const key of Object.keys(value)) {
    const below = findText((value as JsonObject)[key], test);
    if (below) return [Array.isArray(value) ? Number(key) : key, ...below];
  }
  return undefined;
}
