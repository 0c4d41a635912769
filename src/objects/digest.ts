import { createHash, createHmac } from 'node:crypto';
import { stringifyJson } from './data/json.ts';
import { isSecret } from './redact.ts';
import type { KubeObject } from './types.ts';

/**
 * A hash of what was declared, for an object from `toPlain`, whose keys are sorted. A Secret's is keyed: annotations
 * can be read by people who cannot read the data, and a plain hash would let them test guesses.
 */
export function digestOf(object: KubeObject, key: Buffer): string {
  const hash = isSecret(object) ? createHmac('sha256', key) : createHash('sha256');
  return hash.update(stringifyJson(object)).digest('hex').slice(0, 32);
}
