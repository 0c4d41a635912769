// `trueup hub`, with sources in one namespace that policies carry to two members. `h` is an `ownHub`.

import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { policy } from '../hub.js';
import { annotated, namespace } from '../objects.js';
import { conditionIn } from '../operator.js';
import { NAMESPACES } from '../../../src/kube/resource.ts';
import { Writer } from '../../../src/kube/writer.ts';
import { isProtected, isReady, trackMembers } from './members.js';
import { disturb } from './network.js';
import { createPlacement } from './placement.js';
import { runService, unlessEqual } from './service.js';
import { nameOf, openSite } from './site.js';
import { createSource, KINDS, withoutStringData } from './source.js';

const MEMBERS = ['eu-1', 'us-1'];
const TYPES = KINDS.map((kind) => ({ apiVersion: kind === 'Deployment' ? 'apps/v1' : 'v1', kind }));

/** The hub would otherwise refuse, for good, a copy that somebody has made again or that it has released. */
function adopting({ metadata, ...object }) {
  const annotations = { ...metadata.annotations, ...annotated({ adopt: 'true' }).annotations };
  return { ...object, metadata: { ...metadata, annotations } };
}

export async function hubModel(context, h, random) {
  const ns = `t-${randomBytes(4).toString('hex')}`;
  const clusters = ['hub', ...MEMBERS];
  await Promise.all(clusters.map((name) => new Writer(h.clients[name]).create(NAMESPACES, namespace(ns))));
  const open = (name, kinds, within = ns) => openSite(name, h.clients[name], within, kinds);
  const [hub, policies, system, ...sites] = await Promise.all([
    open('hub', [...KINDS, 'FederatedObject']),
    open('hub', ['PropagationPolicy', 'OverridePolicy']),
    open('hub', [], 'trueup-system'),
    ...MEMBERS.map((name) => open(name, KINDS)),
  ]);
  const publish = async () => {
    const named = TYPES.map((type) => ({ ...type, name: 'b' }));
    await policies.mirror([
      policy('OverridePolicy', 'team', placement.override()),
      policy('PropagationPolicy', 'b', { resources: named, clusters: placement.clusters, priority: 1 }),
      policy('PropagationPolicy', 'all', { resources: TYPES, clusters: MEMBERS }),
    ]);
    await hub.mirror(source.objects().map(withoutStringData).map(adopting));
  };
  const source = createSource(random, publish);
  const placement = createPlacement(MEMBERS, publish);
  const members = trackMembers({ sites, source, declaredIn: (site) => placement.objectsIn(site, source.objects()) });

  const read = async () => {
    const objects = await hub.read();
    const federated = [...objects.values()].filter(({ kind }) => kind === 'FederatedObject');
    const sources = new Map([...objects].filter(([, { kind }]) => kind !== 'FederatedObject'));
    // A source that was declared again while it was terminating has gone all the same.
    const isLive = (object) => sources.has(nameOf(object)) && !sources.get(nameOf(object)).metadata.deletionTimestamp;
    return Object.assign(await members.read(), { sources, federated, declared: source.objects().filter(isLive) });
  };

  const differences = (cluster) => {
    const { sources, federated, declared } = cluster;
    const isHeld = (name) => sites.some((site) => isProtected(cluster.get(site).get(name)));
    const isDue = (name) => !declared.some((object) => nameOf(object) === name) && !isHeld(name);
    const names = [...sources.keys(), ...federated.map(({ spec }) => nameOf(spec.template))];
    return [
      ...sites.flatMap((site) => members.differences(site, cluster.get(site), placement.objectsIn(site, declared))),
      ...names.filter(isDue).map((name) => `the source or the FederatedObject of ${name} should be gone`),
    ];
  };

  const statusComplaints = (cluster, object) => {
    const name = nameOf(object);
    const federated = cluster.federated.find(({ spec }) => nameOf(spec.template) === name);
    const { clusters: entries = [], observedGeneration } = federated?.status ?? {};
    const copies = sites.map((site) => [site, cluster.get(site).get(name)]);
    const placed = copies.filter(([site]) => placement.objectsIn(site, [object]).length > 0);
    // A protected copy is OK or not by whether a write to it is due, which the model does not follow.
    if (copies.some(([, copy]) => isProtected(copy))) return [];
    const total = placed.reduce((sum, [, copy]) => sum + (copy.status?.readyReplicas ?? 0), 0);
    const { readyReplicas = 0 } = cluster.sources.get(name).status ?? {};
    return [
      ...unlessEqual(
        'the clusters',
        entries.map((entry) => [entry.cluster, entry.status, entry.ready]),
        placed.map(([site, copy]) => [site.name, 'OK', isReady(copy)]),
      ),
      ...unlessEqual('the observed generation', observedGeneration, federated?.metadata.generation),
      ...unlessEqual('Propagated', federated && conditionIn(federated, 'Propagated')?.status, 'True'),
      ...unlessEqual(
        'Ready',
        federated && conditionIn(federated, 'Ready')?.status,
        placed.every(([, copy]) => isReady(copy)) ? 'True' : 'False',
      ),
      ...unlessEqual("the source's ready replicas", readyReplicas, total),
    ].map((text) => `in the status of ${name}, ${text}`);
  };

  const hasMembers = async (running) => {
    const { text } = await running.probe('/metrics');
    return MEMBERS.every((name) => text.includes(`trueup_hub_cluster_ready{cluster="${name}"} 1`));
  };
  const clusterComplaints = async (name) => {
    const ready = conditionIn(await h.get('hub', 'Cluster', name), 'Ready')?.status;
    return unlessEqual(`the condition Ready of ${name}`, ready, 'True');
  };

  // The file's own process gives way to the model's. It must come to rest afterwards, and polls a protected copy.
  await h.process.stop();
  context.onTestFinished(() => members.unmark().then(h.start));
  await publish();
  const service = await runService(context, h, random, {
    args: ['hub --probe-interval 300ms'],
    options: { env: { KUBECONFIG: join(h.sandbox.folder, 'hub.yaml') } },
    networks: clusters.map((name) => disturb(context, h.relays[name], h.sandbox, name)),
    leasesIn: [system],
    read,
    differences,
    status: async (cluster, running) => [
      ...cluster.declared.flatMap((object) => statusComplaints(cluster, object)),
      ...(await Promise.all(MEMBERS.map(clusterComplaints))).flat(),
      ...unlessEqual('/readyz', (await running.probe('/readyz')).status, 200),
    ],
    verify: (_, fresh) => fresh.service(ns, hasMembers),
    tidy: members.tidy,
    onNewProcess: members.onNewProcess,
  });
  return { ...service, moves: members.moves(placement.moves) };
}
