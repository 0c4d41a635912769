// Reports the fields that a conversion has not read. Pure.

import { own } from '../../objects/data/values.ts';
import type { Field, Hold } from './field.ts';

/** What it means to leave out a field, with all that is in it. */
export interface Omission {
  /** Without it, nothing is lost. */
  readonly why?: string;
  readonly hold?: Hold;
  /** The values that mean what an App does anyway. The default is `false`. */
  readonly sameAt?: readonly unknown[];
}

/** By a field's path, with no index in it. */
export type Omissions = Readonly<Record<string, Omission>>;

export const NOTHING_LOST: Omission = {};

const UNKNOWN: Omission = { why: 'an App has no equivalent', hold: 'manual', sameAt: [] };

const OF_ANY_OBJECT: Omissions = {
  apiVersion: NOTHING_LOST,
  kind: NOTHING_LOST,
  metadata: NOTHING_LOST,
  status: NOTHING_LOST,
  sops: { why: 'an App cannot be encrypted, so put those values in a Secret, and use paramsFrom', hold: 'suspend' },
};

/** A field that no table knows may change what is rendered, so its App waits for approval. */
export function reportUnread(root: Field, omissions: Omissions = {}): void {
  const known = { ...OF_ANY_OBJECT, ...omissions };
  for (const field of root.unread()) {
    const keys = field.location.map((step) => (typeof step === 'number' ? undefined : step));
    const omissionAt = (index: number) =>
      own(
        known,
        keys
          .slice(0, index + 1)
          .filter(Boolean)
          .join('.'),
      ) as Omission;
    const index = keys.findLastIndex((key, at) => key && omissionAt(at));
    const { why, hold, sameAt = [false] } = index < 0 ? UNKNOWN : omissionAt(index);
    if (why && field.value !== '' && !sameAt.includes(field.value))
      (index < 0 ? field : field.ancestor(index + 1)).drop(why, hold);
  }
}

/** The same omission for several fields below `prefix`, given with spaces between. */
export function each(prefix: string, names: string, omission: Omission): Omissions {
  return Object.fromEntries(names.split(' ').map((name) => [`${prefix}.${name}`, omission]));
}
