import { createHash, createHmac } from 'node:crypto';
import { stringifyJson } from './data/json.ts';
import { holdsSecrets } from './redact.ts';
import type { KubeObject } from './types.ts';

/**
 * A hash of what was declared, for an object from `toPlain`, whose keys are sorted. With secrets it is keyed: annotations
 * can be read by people who cannot read the data, and a plain hash would let them test guesses.
 */
export function digestOf(object: KubeObject, key: Buffer): string {
  const hash = holdsSecrets(object) ? createHmac('sha256', key) : createHash('sha256');
  return hash.update(stringifyJson(object)).digest('hex').slice(0, 32);
}
