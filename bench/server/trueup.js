// `trueup server` as a peer, and what only it is asked: writes at rest and on a restart, watches, and a failover.

import { execFileSync } from 'node:child_process';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { TRUEUP } from '../../scripts/support/tools.js';

const RBAC = 'rbac.authorization.k8s.io';
const REST = 30_000;

export async function trueupServer({ client, namespaces, apps, processes, url }) {
  const crds = execFileSync(process.execPath, [TRUEUP, 'install', 'server', '--crds-only', '-o', 'json']);
  for (const crd of JSON.parse(crds).items)
    await client.send('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', crd);
  for (const namespace of namespaces) {
    const roleRef = { apiGroup: RBAC, kind: 'ClusterRole', name: 'cluster-admin' };
    const binding = {
      metadata: { name: 'deployer' },
      roleRef,
      subjects: [{ kind: 'ServiceAccount', name: 'deployer', namespace }],
    };
    await client.send('POST', `/apis/${RBAC}/v1/namespaces/${namespace}/rolebindings`, binding);
  }
  await sleep(2000);

  const start = () => {
    const replica = {
      ...processes.start(process.execPath, [TRUEUP, 'server']),
      inStep: 0,
    };
    createInterface({ input: replica.log }).on('line', (line) => {
      if (line.includes('"message":"in step"')) replica.inStep++;
      else if (!line.includes('"level":"info"')) console.error(line.slice(0, 400));
    });
    return replica;
  };
  const secondsUntil = async (check) => {
    const started = performance.now();
    while (!check()) await sleep(50);
    return (performance.now() - started) / 1000;
  };
  /** Sums one of the API server's metrics, over the series that match. */
  const metric = async (pattern) =>
    (await client.text('/metrics'))
      .split('\n')
      .filter((line) => pattern.test(line))
      .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
  const writes = () =>
    metric(/^apiserver_request_total\{(?!.*resource="(leases|)").*dry_run="".*verb="(POST|PUT|PATCH|APPLY|DELETE)"/);
  const watches = () => metric(/^apiserver_longrunning_requests\{.*verb="WATCH"/);
  const during = async (count, action) => {
    const before = await count();
    await action();
    return (await count()) - before;
  };

  const watchesWithout = await watches();
  let first = start();
  await sleep(5000);
  const pathOf = (namespace) => `/apis/trueup.dev/v1/namespaces/${namespace}/apps`;
  return {
    create: ({ name, namespace }) =>
      client.send('POST', pathOf(namespace), {
        apiVersion: 'trueup.dev/v1',
        kind: 'App',
        metadata: { name },
        spec: { source: { git: { url, ref: 'main' }, path: name }, serviceAccountName: 'deployer' },
      }),
    refresh: ({ name, namespace }) =>
      client.send('PATCH', `${pathOf(namespace)}/${name}`, {
        metadata: { annotations: { 'trueup.dev/refresh': 'now' } },
      }),

    async measureMore() {
      // Every App's status has to move on to the last commit first.
      while ((await during(writes, () => sleep(3000))) > 0);
      const result = {
        watches: (await watches()) - watchesWithout,
        writesAtRest: await during(writes, () => sleep(REST)),
      };
      result.writesOnRestart = await during(writes, async () => {
        await first.stop();
        first = start();
        result.restartSeconds = await secondsUntil(() => first.inStep >= apps.length);
        await sleep(5000);
      });
      const second = start();
      for (let before = -1; second.inStep === 0 || second.inStep !== before; await sleep(5000)) before = second.inStep;
      const taken = second.inStep;
      await first.stop('SIGKILL');
      result.failoverSeconds = await secondsUntil(() => second.inStep > taken);
      result.failoverAllSeconds = result.failoverSeconds + (await secondsUntil(() => second.inStep >= apps.length));
      return result;
    },
  };
}
