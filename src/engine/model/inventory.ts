import type { FieldPath } from '../../objects/fields.ts';

/** What one member looked like when we last wrote or checked it. */
export interface InventoryEntry {
  readonly uid: string;
  readonly digest: string;
  /** The `time` and `fieldsV1` (as JSON) of our `managedFields` entry. */
  readonly time: string;
  readonly fields: string;
  /** The ignored fields, which others may take without that being drift. */
  readonly ceded?: readonly FieldPath[];
  /** The declared replicas were set aside for an autoscaler, and apply again if it goes. */
  readonly autoscaled?: true;
  /** No longer declared, but kept. */
  readonly retired?: true;
  /** A Job that has run and been cleaned up. */
  readonly finished?: true;
}

/** By object key. */
export type Inventory = ReadonlyMap<string, InventoryEntry>;
