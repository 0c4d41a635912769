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

type Row = [key: string, uid: string, digest: string, time: string, fieldSet: number, rest?: Partial<InventoryEntry>];

interface Stored {
  version: number;
  /** Objects of a kind mostly have the same fields, so each set is stored once. */
  fieldSets: string[];
  objects: Row[];
  /** The document cache. */
  fragments: [id: string, ...objects: [row: number, version: string][]][];
}

export function encodeInventory(inventory: Inventory, documents: DocumentCache): Buffer {
  const fieldSets = new Map<string, number>();
  const objects = [...inventory].map(([key, { uid, digest, time, fields, ...rest }]): Row => {
    const fieldSet = getOrSet(fieldSets, fields, () => fieldSets.size);
    return Object.keys(rest).length > 0 ? [key, uid, digest, time, fieldSet, rest] : [key, uid, digest, time, fieldSet];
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
  };
  return gzipSync(JSON.stringify(stored), { level: 1 });
}

/** Undefined if it is damaged, which gzip's checksum shows. */
export function decodeInventory(bytes: Buffer): { inventory: Inventory; documents: DocumentCache } | undefined {
  try {
    const { version, fieldSets, objects, fragments } = JSON.parse(
      gunzipSync(bytes, { maxOutputLength: LARGEST_INVENTORY }).toString(),
    ) as Stored;
    refuseNewer("the app's inventory", version, VERSION);
    const inventory = new Map<string, InventoryEntry>();
    for (const row of objects) {
      const fields = fieldSets[row[4]] ?? '{}';
      inventory.set(row[0], { uid: row[1], digest: row[2], time: row[3], fields, ...row[5] });
    }
    const objectOf = (item: [number, string]) => ({ key: objects[item[0]]?.[0] ?? '', version: item[1] });
    const documents = new Map(fragments.map((row) => [row[0], (row.slice(1) as [number, string][]).map(objectOf)]));
    return { inventory, documents };
  } catch (error) {
    if (error instanceof TrueupError) throw error;
    return undefined;
  }
}
