// What each member looked like when we last wrote or checked it. Only a cache: without it, objects get a dry run.

import { gunzipSync, gzipSync } from 'node:zlib';
import { getOrSet } from '../../base/collections.ts';
import { TrueupError } from '../../base/errors.ts';
import { refuseNewer } from '../../base/formats.ts';
import type { Inventory, InventoryEntry } from '../model/inventory.ts';

/** The objects that each source document gave, by the document's ID. Their digests are in the inventory. */
export type DocumentCache = ReadonlyMap<string, readonly { readonly key: string; readonly version: string }[]>;

const VERSION = 1;
const LARGEST_INVENTORY = 256 * 1024 * 1024;

/** The file that each member came from, by key. plan/source-files.ts says how a file is named. */
export type MemberFiles = ReadonlyMap<string, string>;

export interface StoredInventory {
  readonly inventory: Inventory;
  readonly documents: DocumentCache;
  readonly files: MemberFiles;
  /** The names of the files and folders that renderers read, and that were not empty. */
  readonly inputs: readonly string[];
}

type HashesRow = [resourceVersion: string, generation: number, metadata: string, body: string, replicas?: string];
/** A release that does not know the columns after `flags` drops them when it writes, so they are never out of date. */
type Row = [
  key: string,
  uid: string,
  digest: string,
  time: string,
  fieldSet: number,
  flags?: Partial<InventoryEntry>,
  file?: string | null,
  hashes?: HashesRow | null,
];

interface Stored {
  version: number;
  /** Objects of a kind mostly have the same fields, so each set is stored once. */
  fieldSets: string[];
  objects: Row[];
  /** The document cache. */
  fragments: [id: string, ...objects: [row: number, version: string][]][];
  inputs?: readonly string[];
}

export function encodeInventory({ inventory, documents, files, inputs }: StoredInventory): Buffer {
  const fieldSets = new Map<string, number>();
  const objects = [...inventory].map(([key, entry]): Row => {
    const { uid, digest, time, fields, hashes, resourceVersion = '', generation = 0, ...flags } = entry;
    const fieldSet = getOrSet(fieldSets, fields, () => fieldSets.size);
    const hashesRow: HashesRow | undefined = hashes && [resourceVersion, generation, hashes.metadata, hashes.body];
    if (hashes?.replicas !== undefined) hashesRow?.push(hashes.replicas);
    return [key, uid, digest, time, fieldSet, flags, files.get(key), hashesRow];
  });
  const rows = new Map(objects.map((row, index) => [row[0], index]));
  const stored: Stored = {
    version: VERSION,
    fieldSets: [...fieldSets.keys()],
    objects,
    fragments: [...documents].map(([id, items]) => [
      id,
      ...items.map(({ key, version }): [number, string] => [rows.get(key) ?? -1, version]),
    ]),
    inputs,
  };
  return gzipSync(JSON.stringify(stored), { level: 1 });
}

/** Undefined if it is damaged, which gzip's checksum shows. */
export function decodeInventory(bytes: Buffer): StoredInventory | undefined {
  try {
    const {
      version,
      fieldSets,
      objects,
      fragments,
      inputs = [],
    } = JSON.parse(gunzipSync(bytes, { maxOutputLength: LARGEST_INVENTORY }).toString()) as Stored;
    refuseNewer("the app's inventory", version, VERSION);
    const inventory = new Map<string, InventoryEntry>();
    const files = new Map<string, string>();
    for (const row of objects) {
      const fields = fieldSets[row[4]] ?? '{}';
      inventory.set(row[0], Object.assign(entryIn(row, fields), row[5]));
      if (row[6]) files.set(row[0], row[6]);
    }
    const objectOf = (item: [number, string]) => ({ key: objects[item[0]]?.[0] ?? '', version: item[1] });
    const documents = new Map(fragments.map((row) => [row[0], (row.slice(1) as [number, string][]).map(objectOf)]));
    return { inventory, documents, files, inputs };
  } catch (error) {
    if (error instanceof TrueupError) throw error;
    return undefined;
  }
}

function entryIn(row: Row, fields: string): InventoryEntry {
  const seen = row[7];
  if (!seen) return { uid: row[1], digest: row[2], time: row[3], fields };
  return {
    uid: row[1],
    digest: row[2],
    time: row[3],
    fields,
    resourceVersion: seen[0],
    generation: seen[1] || undefined,
    hashes:
      seen[4] === undefined
        ? { metadata: seen[2], body: seen[3] }
        : { metadata: seen[2], body: seen[3], replicas: seen[4] },
  };
}
