// For a chart whose output is shown to people who may not read Secrets. A template can encode a value in any way, so the
// value cannot be looked for in the output. The chart must never get it. Pure.

import { mapAt, mapValues, own } from '../../../objects/data/values.ts';
import { isSecret, redacted } from '../../../objects/redact.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { isObject, type ChartDocument } from './documents.ts';
import { keyIn } from './lookups.ts';

const STAND_IN = btoa('(hidden)');

export function withStandIns(object: KubeObject): KubeObject {
  const safe = redacted(object);
  return isSecret(object) ? { ...safe, data: mapValues(mapAt(object, 'data'), () => STAND_IN) } : safe;
}

/** The value of each document. Where a chart keeps a key of a Secret as it found it, the real value is put back. */
export function withKeptValues(
  documents: readonly ChartDocument[],
  lookedUp: readonly KubeObject[],
  namespace: string,
): unknown[] {
  const keyOf = (object: KubeObject): string => keyIn(namespace, object, object.metadata);
  const secrets = new Map(lookedUp.filter(isSecret).map((secret) => [keyOf(secret), secret]));
  return documents.map(({ value }) => {
    if (!isObject(value) || !value.data) return value;
    const live = secrets.get(keyOf(value));
    if (!live) return value;
    const kept = (text: unknown, key: string): unknown => (text === STAND_IN && own(live.data, key)) || text;
    return { ...value, data: mapValues(mapAt(value, 'data'), kept) };
  });
}
