import type { Path } from './data/path.ts';
import { isMap, mapAt, type JsonObject } from './data/values.ts';

export const SOPS_VALUE = 'ENC[AES256_GCM,data:';
const WHOLE_VALUE = /ENC\[AES256_GCM,data:[\w+/=]*,iv:/;
export const ALLOW_ANNOTATION = 'trueup.dev/allow-ciphertext';
/** sops-secrets-operator decrypts this kind in the cluster. */
export const DECRYPTED_IN_CLUSTER = 'SopsSecret';

/** The path of a value that is still encrypted by SOPS, as when Kustomize or Helm has read an encrypted file. */
export function ciphertextIn(object: JsonObject): Path | undefined {
  if (object.kind === DECRYPTED_IN_CLUSTER || mapAt(object, 'metadata.annotations')[ALLOW_ANNOTATION] === 'true')
    return undefined;
  const encoded = object.kind === 'Secret' ? 'data' : object.kind === 'ConfigMap' ? 'binaryData' : undefined;
  const data = encoded ? mapAt(object, encoded) : {};
  const key = Object.keys(data).find(
    (name) => typeof data[name] === 'string' && Buffer.from(data[name], 'base64').includes(SOPS_VALUE),
  );
  return encoded && key !== undefined ? [encoded, key] : search(object);
}

function search(value: unknown): Path | undefined {
  if (typeof value === 'string') return value.includes(SOPS_VALUE) && WHOLE_VALUE.test(value) ? [] : undefined;
  if (!isMap(value) && !Array.isArray(value)) return undefined;
  for (const key of Object.keys(value)) {
    const below = search((value as JsonObject)[key]);
    if (below) return [Array.isArray(value) ? Number(key) : key, ...below];
  }
  return undefined;
}
