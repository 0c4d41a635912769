// The Secrets of forges and receivers.

import { legacyHookDecode } from '@exodus/bytes/encoding-browser.js';
import { bytesIn } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { deliveryFailure } from './http.ts';

/** Undefined if it is missing or empty. A value that came from a file often ends with a line break, which is dropped. */
export function textIn(secret: KubeObject, key: string): string | undefined {
  const bytes = bytesIn(secret, key);
  return (bytes && legacyHookDecode(bytes).trim()) || undefined;
}

export function requiredTextIn(secret: KubeObject, key: string): string {
  const text = textIn(secret, key);
  if (text === undefined) throw deliveryFailure(`the Secret ${secret.metadata.name} has no ${key}`);
  return text;
}
