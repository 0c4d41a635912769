import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { armor, generateIdentity, identityToRecipient } from 'age-encryption';
import { expect, test } from 'vitest';
import { entryKeyOf } from '../../src/state/checkpoint.ts';
import { FileCheckpointStore } from '../../src/state/storage/file-store.ts';
import { shareText, TextPool } from '../../src/state/text-pool.ts';
import { scratchFolder } from '../support/process.js';

const identity = await generateIdentity();
const AGE = { recipients: [await identityToRecipient(identity)], identities: [identity] };
const PLAIN = { recipients: [], identities: [] };

const entryOf = (name, key) => ({
  object: { apiVersion: 'v1', kind: 'Secret', metadata: { name }, data: { key } },
  uid: name,
});
const byKey = (entries) => new Map(entries.map((entry) => [entryKeyOf(entry), entry]));
// The file has several gzip members, and its lines are longer than any chunk.
const entries = byKey(['a', 'b', 'c'].map((name) => entryOf(name, `é${randomBytes(250_000).toString('base64')}`)));
const checkpoint = { id: '1', name: 'cp', time: '', namespace: 'shop', kinds: [], missing: [], entries };

async function saved(context, keys) {
  const file = join(scratchFolder(context).write({}), 'cp');
  const store = new FileCheckpointStore(file, keys);
  return { file, store, ...(await store.update('cp', async () => checkpoint)) };
}

test.for([
  ['plain', PLAIN, (bytes) => bytes],
  ['plain, in one gzip member', PLAIN, (bytes) => gzipSync(gunzipSync(bytes), { level: 1 })],
  ['encrypted', AGE, (bytes) => bytes],
  ['armoured', AGE, armor.encode],
])('a large file reads back: %s', async ([, keys, convert], context) => {
  const { file, store, bytesWritten } = await saved(context, keys);
  expect(await store.list()).toMatchObject([{ bytes: bytesWritten, objects: 3, isEncrypted: keys === AGE }]);
  writeFileSync(file, convert(readFileSync(file)));
  expect(await store.read('cp', undefined, new TextPool(byKey([entryOf('a', 'other')])))).toEqual(checkpoint);
});

const inText = (change) => (bytes) => gzipSync(change(String(gunzipSync(bytes))), { level: 0 });

test.for([
  ['emptied', PLAIN, () => '', 'it does not decompress'],
  ['cut short', PLAIN, (bytes) => bytes.subarray(0, -1), 'it does not decompress'],
  ['cut short, and encrypted', AGE, (bytes) => bytes.subarray(0, -1), 'it does not decrypt'],
  ['cut in its header', AGE, (bytes) => bytes.subarray(0, 30), 'it does not decrypt'],
  ['without its last line', PLAIN, inText((text) => text.replace(/{"sha256.*\n/, '')), 'its checksum is wrong'],
  ['with more after its last line', PLAIN, inText((text) => `${text}{}`), 'its checksum is wrong'],
  ['with a broken line', PLAIN, inText((text) => `{\n${text}`), 'it is not JSON'],
  ['with a line that is no entry', PLAIN, inText((text) => `{"object":1}\n${text}`), 'its checksum is wrong'],
])('a file is refused: %s', async ([, keys, spoil, message], context) => {
  const { file, store } = await saved(context, keys);
  writeFileSync(file, spoil(readFileSync(file)));
  await expect(store.read('cp', undefined, new TextPool())).rejects.toThrow(message);
});

test('sharing text changes no value, and no order of keys', () => {
  const [long, other] = ['a', 'b'].map((letter) => letter.repeat(1000));
  const fresh = { z: long, list: [long, other], map: { long }, none: null, own: long };
  const before = JSON.stringify(fresh);
  shareText(fresh, { list: [long, long, long], map: long, none: { long }, z: long, more: long });
  expect(JSON.stringify(fresh)).toBe(before);
});
