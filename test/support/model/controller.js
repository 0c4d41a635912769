// `trueup controller`. A parent's spec lists its children, and its status repeats what the hook was shown, so a cache
// that has gone stale shows there. The objects named a and b have a parent each, which exists while it has children.

import { fixture } from '../fixture.js';
import { conditionIn } from '../operator.js';
import { widget } from '../objects.js';
import { isGuarded, trackMembers } from './members.js';
import { disturb } from './network.js';
import { runService, unlessEqual } from './service.js';
import { nameOf, openSite } from './site.js';
import { createSource, KINDS, withoutStringData } from './source.js';
import { trackWebhooks, WEBHOOK_SOURCE } from './webhooks.js';
import { defineWidgets } from './widgets.js';

const UID_LABEL = 'controller-uid';

const controllerFor = (group) => `import { defineAdmission, defineController } from 'trueup/controller';
${WEBHOOK_SOURCE}
const namesOf = (children) =>
  Object.values(children).flatMap((ofKind) => Object.values(ofKind).map((child) => child.kind + '/' + child.metadata.name)).sort();
const statusOf = ({ children, related }) => ({ children: namesOf(children), input: related.inputs.input?.metadata.labels.value });
export default defineController({
  parent: { apiVersion: '${group}/v1', kind: 'Widget', crd: false },
  children: {
    configMaps: { apiVersion: 'v1', kind: 'ConfigMap' },
    secrets: { apiVersion: 'v1', kind: 'Secret' },
    services: { apiVersion: 'v1', kind: 'Service' },
    deployments: { apiVersion: 'apps/v1', kind: 'Deployment' },
    claims: { apiVersion: 'v1', kind: 'PersistentVolumeClaim' },
  },
  related: { inputs: { apiVersion: 'v1', kind: 'ServiceAccount' } },
  select: () => ({ inputs: { names: ['input'] } }),
  sync: (request) => ({ children: request.parent.spec.children, status: statusOf(request) }),
  finalize: (request) => ({ children: [], status: statusOf(request), finalized: namesOf(request.children).length === 0 }),
});`;

const parentNameOf = ({ metadata: { name } }) => (['a', 'b'].includes(name) ? name : 'main');
const ownerOf = ({ metadata }) => metadata.ownerReferences?.find(({ controller }) => controller)?.uid;

export async function controllerModel(context, sandbox, random) {
  const t = await fixture(context, sandbox);
  const site = await openSite('cluster', t.client, t.ns, KINDS);
  const inputs = await openSite('inputs', t.client, t.ns, [await defineWidgets(t), 'ServiceAccount']);
  let input = 'first';
  const publish = () => {
    const children = source.objects().map(withoutStringData);
    const parents = [...new Set(children.map(parentNameOf))].map((name) =>
      widget(t.group, name, { children: children.filter((child) => parentNameOf(child) === name) }),
    );
    const related = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'input', labels: { value: input } } };
    return inputs.mirror([...parents, ...(input ? [related] : [])]);
  };
  const source = createSource(random, publish);
  const members = trackMembers({
    sites: [site],
    source,
    declaredIn: source.objects,
    isOurs: (live) => ownerOf(live) !== undefined && ownerOf(live) === live.metadata.labels?.[UID_LABEL],
    // The three-way merge leaves an order that the hook has not changed, as Metacontroller does.
    keepsOrder: false,
    // An object with the labels and no controller would rightly be adopted.
    imitate: () => ({ ownerReferences: [{ apiVersion: 'v1', kind: 'Namespace', name: t.ns, uid, controller: true }] }),
  });
  const { uid } = (await t.get('Namespace', t.ns)).metadata;
  const webhooks = await trackWebhooks(context, t);

  const read = async () => {
    const parents = [...(await inputs.read()).values()].filter(({ kind }) => kind === 'Widget');
    return Object.assign(await members.read(), { parents, webhooks: await webhooks.read() });
  };
  const wantedBy = ({ metadata, spec }) => (metadata.deletionTimestamp ? [] : spec.children);
  const childrenOf = (parent, objects) => [...objects.values()].filter((live) => ownerOf(live) === parent.metadata.uid);
  /** A child that loses its label is released, and its name is then somebody else's. */
  const isTakenFrom = (parent, live) => live.metadata.labels?.[UID_LABEL] !== parent.metadata.uid;

  const differences = (cluster) => {
    const [objects, { parents }] = [cluster.get(site), cluster];
    const parentOf = (live) => parents.find(({ metadata }) => metadata.name === parentNameOf(live));
    const lingering = parents.filter((one) => one.metadata.deletionTimestamp && childrenOf(one, objects).length === 0);
    return [
      ...members.differences(site, objects, parents.flatMap(wantedBy), (live) => isTakenFrom(parentOf(live), live)),
      ...lingering.map((parent) => `${nameOf(parent)} should be gone`),
      ...webhooks.differences(cluster.webhooks),
    ];
  };

  const statusComplaints = (parent, objects) => {
    const { children, input: shown, observedGeneration } = parent.status ?? {};
    const [owned, wanted] = [childrenOf(parent, objects), wantedBy(parent).map(nameOf)];
    const taken = wanted.filter((name) => isTakenFrom(parent, objects.get(name)));
    const kept = owned.filter((live) => isGuarded(live) && !wanted.includes(nameOf(live)));
    const error = conditionIn(parent, 'SyncError')?.message;
    const isErrorDue = taken.length > 0 || kept.some(({ kind }) => kind === 'PersistentVolumeClaim');
    return [
      ...unlessEqual('the children', children, owned.map(nameOf).sort()),
      ...unlessEqual('the related object', shown, input),
      ...unlessEqual('the observed generation', observedGeneration, parent.metadata.generation),
      ...unlessEqual(`whether there is an error (${error})`, Boolean(error), isErrorDue),
    ].map((text) => `in the status of ${nameOf(parent)}, ${text}`);
  };

  t.write({ 'controller.mjs': controllerFor(t.group) });
  await publish();
  const isReady = async (running) => (await running.probe('/readyz')).status === 200;
  const service = await runService(context, t, random, {
    args: ['controller -f controller.mjs -n', t.ns, ...webhooks.flags],
    networks: [disturb(context, t.relay, sandbox)],
    leasesIn: [site],
    read,
    differences,
    status: async (cluster, running) => [
      ...cluster.parents.flatMap((parent) => statusComplaints(parent, cluster.get(site))),
      ...unlessEqual('whether it is ready', await isReady(running), true),
    ],
    verify: (_, fresh) => fresh.service(t.ns, isReady),
    tidy: members.tidy,
    onNewProcess: members.onNewProcess,
  });

  const setInput = async (value) => {
    input = value;
    await publish();
    return value;
  };
  const moves = members.moves({
    'change the related object': ({ below }) => setInput(`value-${below(100)}`),
    'delete the related object': () => setInput(undefined),
    'delete a parent': ({ pick }) => {
      const name = pick(['a', 'b']);
      return source.dropAll(({ metadata }) => metadata.name === name);
    },
  });
  return { ...service, moves: [...moves, webhooks.moves] };
}
