// node bench/floor.js FILE
//
// A bare client's first apply: the same server-side applies as trueup's, from JSON that is ready to send. It reads
// nothing, checks nothing and keeps no record.

import { readFileSync } from 'node:fs';
import { bareClient } from '../scripts/support/bare-client.js';

const CONCURRENCY = 64;

const client = bareClient({ kubeconfig: process.env.KUBECONFIG });
for (const stage of JSON.parse(readFileSync(process.argv[2], 'utf8'))) {
  const rest = stage.values();
  const sender = async () => {
    for (const { path, object } of rest) await client.apply(path, object);
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, sender));
}
client.close();
