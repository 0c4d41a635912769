// npm run bench:sync -- [--objects N] [--rest SECONDS] [--soak MINUTES] [--rate EDITS_A_SECOND]

import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { onFreshControlPlane } from './measure.js';
import { bareClient, percentile, spread, startService, tally } from './service.js';
import { workload } from './workload.js';

const option = (value) => ({ type: 'string', default: value });
const { values } = parseArgs({
  options: { objects: option('2000'), rest: option('90'), soak: option('10'), rate: option('10') },
});
const [objects, rest, soak, rate] = ['objects', 'rest', 'soak', 'rate'].map((name) => Number(values[name]));

/** Each says what to send, and how to tell from a watch that the object has been put right. */
const EDITS = [
  {
    kind: '/api/v1/configmaps',
    patch: { data: { OPTION_1: 'edited' } },
    isRight: ({ object }) => object.data.OPTION_1 !== 'edited',
  },
  {
    kind: '/api/v1/secrets',
    patch: { data: { password: 'eA==' } },
    isRight: ({ object }) => object.data.password !== 'eA==',
  },
  {
    kind: '/apis/apps/v1/deployments',
    patch: { metadata: { labels: { tier: 'edited' } } },
    isRight: ({ object }) => object.metadata.labels.tier !== 'edited',
  },
  { kind: '/apis/rbac.authorization.k8s.io/v1/roles', isRight: ({ type }) => type === 'ADDED' },
];

await onFreshControlPlane(async (_, { sandbox, requestsDuring }) => {
  const file = join(sandbox.folder, 'app.yaml');
  writeFileSync(file, workload(objects, 0));
  const sync = await startService(['sync', '-a', 'bench', '-f', file, '--leader-elect'], sandbox.env);
  let client;
  try {
    await sync.ready();
    await sleep(5000);
    console.log(`${objects} objects, Node ${process.version}`);
    console.log(`requests in ${rest} s at rest: ${tally(await requestsDuring(() => sleep(rest * 1000)))}`);

    client = bareClient(sandbox);
    const open = new Map();
    const [heard, repaired, memory] = [[], [], []];
    for (const { kind, isRight } of EDITS) {
      await client.watch(kind, (event) => {
        const key = `${kind} ${event.object.metadata.namespace} ${event.object.metadata.name}`;
        const edit = open.get(key);
        if (edit && !edit.isHeard && !isRight(event)) edit.isHeard = heard.push(performance.now() - edit.sent);
        else if (edit?.isHeard && isRight(event) && open.delete(key)) repaired.push(performance.now() - edit.sent);
      });
    }
    const started = performance.now();
    for (let count = 0; count < soak * 60 * rate; count++) {
      await sleep(started + (count * 1000) / rate - performance.now());
      // Every object has its turn before any has another, or the edits would look like a fight.
      const { kind, patch } = EDITS[count % EDITS.length];
      const target = Math.floor(count / EDITS.length) % (Math.ceil(objects / 100) * 14);
      const [namespace, name] = [`bench-${Math.floor(target / 14)}`, `service-${target % 14}`];
      open.set(`${kind} ${namespace} ${name}`, { sent: performance.now() });
      void client.send(
        patch ? 'PATCH' : 'DELETE',
        `${kind.replace(/\/\w+$/, (plural) => `/namespaces/${namespace}${plural}`)}/${name}`,
        patch,
      );
      if (count % rate === 0) (memory[Math.floor(count / rate / 60)] ??= []).push(sync.memory());
    }
    await sleep(3000);
    console.log(`from an edit to its repair: ${spread(repaired)}; ${open.size} not repaired`);
    console.log(`from an edit to a watcher hearing of it: ${spread(heard)}`);
    console.log(`ratio of the medians: ${(percentile(repaired, 0.5) / percentile(heard, 0.5)).toFixed(1)}`);
    console.log(
      `median memory of each minute, MB: ${memory.map((samples) => percentile(samples, 0.5).toFixed(0)).join(' ')}`,
    );
    console.log(`peak memory, with the first apply: ${sync.peakMemory().toFixed(0)} MB`);
  } finally {
    client?.close();
    await sync.stop();
  }
});
