import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, inject } from 'vitest';
import { startSandbox } from '../../scripts/support/sandbox.js';
import { connect } from '../../src/index.ts';
import { discover } from '../../src/kube/discovery.ts';
import { Writer } from '../../src/kube/writer.ts';
import { kindKeyOf } from '../../src/objects/identity.ts';
import { runTrueup } from './command.js';
import { ok } from './fixture.js';
import { configMap, deployment } from './objects.js';
import { asText, eventually, run } from './process.js';
import { startRelay } from './relay.js';
import { startService } from './service.js';

export const MEMBERS = ['eu-1', 'eu-2', 'us-1'];
const API = 'trueup.dev/v1';

export const policy = (kind, name, spec) => ({ apiVersion: API, kind, metadata: { name }, spec });
export const propagate = (objects, spec, name = 'all') => {
  const resources = objects.map(({ apiVersion, kind, metadata }) => ({ apiVersion, kind, name: metadata.name }));
  return policy('PropagationPolicy', name, { resources, ...spec });
};
export const federated = (name, template, clusters, overrides) =>
  policy('FederatedObject', name, {
    template,
    placements: [{ controller: 'me', placement: clusters.map((cluster) => ({ cluster })) }],
    overrides,
  });

/**
 * A hub and three members, for one file. The hub's process has only the rights that `install hub` gives it, and reaches
 * every control plane through a relay.
 */
export function ownHub() {
  const h = { relays: {}, clients: {} };
  const closers = [];
  const words = (args) => args.flatMap((arg) => (/["{]/.test(arg) ? arg : arg.split(' ')));
  h.trueup = (args, options) => runTrueup(words(args), { ...options, env: { ...h.sandbox.env, ...options?.env } });
  h.kubectl = async (context, ...args) => {
    const input = typeof args.at(-1) === 'object' ? `---\n${asText(args.pop())}` : undefined;
    return ok(
      await run(inject('tools').kubectl, ['--context', context, ...words(args)], { env: h.sandbox.env, input }),
    );
  };
  h.join = (name, ...flags) =>
    h.trueup([
      `hub join ${name} --context hub --member-context ${name} --label region=${name.slice(0, 2)}`,
      `--server https://127.0.0.1:${h.relays[name].port}`,
      ...flags,
    ]);
  h.start = async () => {
    const context = { onTestFinished: (close) => closers.push(() => close({ task: {} })) };
    h.process = await startService(context, h, ['hub --probe-interval 1s'], {
      env: { KUBECONFIG: join(h.sandbox.folder, 'hub.yaml') },
    });
    await h.process.ready();
  };
  h.cutOff = async (name) => {
    h.relays[name].intercept = (_, faults) => faults.drop();
    await h.until('hub', 'Cluster', name, undefined, ({ status }) => status.conditions[0].status === 'False');
    return () => void (h.relays[name].intercept = undefined);
  };
  const discoveries = {};
  const resourceIn = async (cluster, kind) => {
    const find = () =>
      discoveries[cluster]
        ?.kinds()
        .find((resource) => [resource.kind, `${resource.kind}.${resource.group}`].includes(kind));
    if (!find()) discoveries[cluster] = await discover(h.clients[cluster]);
    return find();
  };
  h.get = async (cluster, kind, name, namespace) => {
    const resource = await resourceIn(cluster, kind);
    return resource && h.clients[cluster].get(resource, { namespace, name });
  };
  const applyInHub = async (object, namespace) => {
    const resource = await eventually(() => resourceIn('hub', kindKeyOf(object)));
    const metadata = { ...(resource.namespaced && { namespace }), ...object.metadata };
    await new Writer(h.clients.hub).apply(resource, { ...object, metadata }, { fieldManager: 'tester' });
  };
  h.until = (cluster, kind, name, namespace, test = Boolean) => {
    let last;
    return eventually(
      async () => (last = await h.get(cluster, kind, name, namespace)) && test(last) && last,
      30_000,
    ).catch((error) => {
      throw new Error(
        `${kind} ${name} in ${cluster}: ${test} of ${JSON.stringify(last && { spec: last.spec, status: last.status })}`,
        { cause: error },
      );
    });
  };

  /** The same, within a fresh namespace of the hub's. */
  h.fixture = async ({ onTestFailed }) => {
    const ns = `t-${randomBytes(4).toString('hex')}`;
    onTestFailed(() =>
      console.error(
        h.process
          .output()
          .split('\n')
          .filter((line) => line.includes(ns) || /"error"/.test(line))
          .slice(-25)
          .join('\n'),
      ),
    );
    await applyInHub({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: ns } });
    const t = {
      ns,
      kubectl: (cluster, ...args) => h.kubectl(cluster, '-n', ns, ...args),
      apply: async (...objects) => {
        for (const object of objects) await applyInHub(object, ns);
      },
      get: (cluster, kind, name) => h.get(cluster, kind, name, ns),
      until: (cluster, kind, name, test) => h.until(cluster, kind, name, ns, test),
      gone: (cluster, kind, name) => eventually(async () => !(await t.get(cluster, kind, name)), 30_000),
      across: (kind, name, read = Boolean) =>
        Promise.all(MEMBERS.map(async (member) => t.get(member, kind, name).then((live) => live && read(live)))),
      becomes: async (kind, name, read, expected) => {
        let last;
        await eventually(
          async () => JSON.stringify((last = await t.across(kind, name, read))) === JSON.stringify(expected),
          30_000,
        ).catch(() => {
          throw new Error(`${kind} ${name} is ${JSON.stringify(last)}, and not ${JSON.stringify(expected)}`);
        });
      },
      /** Waits for a FederatedObject's codes, in the order of its clusters. */
      codes: (name, ...codes) =>
        t.until(
          'hub',
          'FederatedObject',
          name,
          ({ metadata, status }) =>
            status?.observedGeneration === metadata.generation &&
            String(status.clusters.map((entry) => entry.status)) === String(codes),
        ),
      /** The members in which something of this namespace was written, since the last call. */
      written: () =>
        MEMBERS.filter(
          (member) =>
            h.relays[member]
              .writes()
              .filter((request) => request.path.includes(ns) && !request.isSeen && (request.isSeen = true)).length > 0,
        ),
    };
    return t;
  };

  beforeAll(async () => {
    h.sandbox = await startSandbox({ hub: 'hub', names: MEMBERS });
    const config = JSON.parse(readFileSync(h.sandbox.kubeconfig, 'utf8'));
    for (const { name, cluster } of config.clusters) {
      h.relays[name] = await startRelay({ ...h.sandbox, port: new URL(cluster.server).port }, { name });
      const direct = await connect({ kubeconfig: h.sandbox.kubeconfig, context: name });
      h.clients[name] = direct.client;
      closers.push(() => [h.relays[name], direct].forEach((open) => open.close()));
    }
    const input = ok(await h.trueup(['install hub']));
    ok(await h.trueup(['apply --context hub -a hub -n trueup-system -f -'], { input }));
    const token = (await h.kubectl('hub', 'create token trueup-hub -n trueup-system')).trim();
    const cluster = { ...config.clusters[0].cluster, server: `https://127.0.0.1:${h.relays.hub.port}` };
    const contexts = [{ name: 'hub', context: { cluster: 'hub', user: 'hub' } }];
    const login = {
      'current-context': 'hub',
      contexts,
      clusters: [{ name: 'hub', cluster }],
      users: [{ name: 'hub', user: { token } }],
    };
    writeFileSync(join(h.sandbox.folder, 'hub.yaml'), JSON.stringify(login));
    for (const result of await Promise.all(MEMBERS.map((name) => h.join(name)))) ok(result);
    await h.start();
  }, 300_000);
  afterAll(async () => {
    for (const close of closers.toReversed()) await close();
    await h.sandbox?.down();
  });
  return h;
}

export const settings = (value, metadata) => configMap('settings', { colour: value }, metadata);
export const web = (options) =>
  deployment('web', { container: { envFrom: [{ configMapRef: { name: 'settings' } }] }, ...options });
export const paint = (value, spec, name = value) =>
  policy('OverridePolicy', name, { resources: [{ kind: 'ConfigMap' }], merge: { data: { colour: value } }, ...spec });
export const inRegion = (region) => ({ clusterSelector: { matchLabels: { region } } });
export const [DIVIDE, ALL, NONE] = [{ replicas: { mode: 'divide' } }, [true, true, true], [null, null, null]];
