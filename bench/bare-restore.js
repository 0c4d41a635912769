// node bench/bare-restore.js KUBECONFIG FILE NAMESPACE
//
// The floor of a restore: the same four writes for each object, in the same order, with no plan, retry or verification.
// FILE is a list of Secrets and Databases.

import { readFileSync } from 'node:fs';
import { bareClient } from '../scripts/support/bare-client.js';

const [kubeconfig, file, namespace] = process.argv.slice(2);
const client = bareClient({ kubeconfig }, 1);
const { items } = JSON.parse(readFileSync(file, 'utf8'));
const [secrets, databases] = ['Secret', 'Database'].map((kind) => items.filter((item) => item.kind === kind));
const QUERY = '?fieldManager=bench&fieldValidation=Ignore';
const REQUESTS_AT_ONCE = 32;

const RESTORED = { 'trueup.dev/restored-from': crypto.randomUUID() };
const PAUSED = { 'trueup.dev/restoring': 'bench', 'trueup.dev/paused': new Date().toISOString() };
const RELEASED = { 'trueup.dev/restoring': null, 'trueup.dev/paused': null };

function forEach(objects, write) {
  const queue = objects.values();
  const worker = async () => {
    for (const object of queue) await write(object);
  };
  return Promise.all(Array.from({ length: REQUESTS_AT_ONCE }, worker));
}

const create = (path, object, annotations) =>
  client.send('POST', path + QUERY, { ...object, metadata: { ...object.metadata, annotations } });
const path = `/apis/${databases[0].apiVersion}/namespaces/${namespace}/databases`;

await client.send('POST', '/api/v1/namespaces', { metadata: { name: namespace } });
await forEach(secrets, (secret) => create(`/api/v1/namespaces/${namespace}/secrets`, secret, RESTORED));
await forEach(databases, async ({ status, ...database }) => {
  await create(path, database, { ...RESTORED, ...PAUSED });
  await client.send('PATCH', `${path}/${database.metadata.name}/status${QUERY}`, { status });
});
await forEach(databases, ({ metadata }) =>
  client.send('PATCH', `${path}/${metadata.name}${QUERY}`, { metadata: { annotations: RELEASED } }),
);
client.close();
