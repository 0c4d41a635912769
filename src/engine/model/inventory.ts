import { equal } from '../../objects/data/values.ts';
import type { FieldPath } from '../../objects/fields.ts';

/** Keyed hashes of the values of our fields, and of the order of our list items. Ceded fields are left out. */
export interface FieldHashes {
  readonly metadata: string;
  /** Everything outside `metadata`, but `spec.replicas`. */
  readonly body: string;
  /** `spec.replicas` as JSON, if it is ours. It is apart because an autoscaler may take it. */
  readonly replicas?: string | undefined;
}

/** What one member looked like when we last wrote or checked it. */
export interface InventoryEntry {
  readonly uid: string;
  readonly digest: string;
  /** The `time` and `fieldsV1` (as JSON) of our `managedFields` entry. */
  readonly time: string;
  readonly fields: string;
  /** Absent if an earlier release wrote the entry. Without them, only a dry run shows that the member is unchanged. */
  readonly hashes?: FieldHashes | undefined;
  /** A version of the member that had those hashes. */
  readonly resourceVersion?: string | undefined;
  readonly generation?: number | undefined;
  /** The ignored fields, which others may take without that being drift. */
  readonly ceded?: readonly FieldPath[];
  /** The declared replicas were set aside for an autoscaler, and apply again if it goes. */
  readonly autoscaled?: true;
  /** Its declaration has changed, and its protection has kept that from being written. */
  readonly held?: true | undefined;
  /** Other apps may declare it too, and it may be a member of one of them. */
  readonly shared?: true | undefined;
  /** No longer declared, but kept. */
  readonly retired?: true | undefined;
  /** A Job that is not created again when it is gone: it has completed, or has a generated name and is not known to have failed. */
  readonly finished?: true | undefined;
  /** It is `finished` only because its name is generated: no wait has seen its end. */
  readonly unwatched?: true | undefined;
}

/** By object key. */
export type Inventory = ReadonlyMap<string, InventoryEntry>;

/** A newer version of the same values is stored along with other changes, but is no reason to write the inventory. */
export function isSameEntry(a: InventoryEntry, b: InventoryEntry | undefined): boolean {
  if (a === b || !b) return a === b;
  const keys = Object.keys({ ...a, ...b }) as (keyof InventoryEntry)[];
  return keys.every((key) => key === 'resourceVersion' || key === 'generation' || equal(a[key], b[key]));
}

export function withOutcome(entry: InventoryEntry, hasCompleted: boolean): InventoryEntry {
  return { ...entry, finished: hasCompleted || undefined, unwatched: undefined };
}

export function describeGoneJob({ unwatched }: InventoryEntry): string {
  return unwatched ? 'it was created and is gone, and no run has seen how it ended' : 'it has run and been cleaned up';
}
