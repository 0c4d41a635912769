// Every style in which somebody else can edit an app's members, and an app with a member for each style and kind.

import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { inject } from 'vitest';
import { CRDS } from '../../src/kube/resource.ts';
import { crd, deployment, secret, service, widget } from './objects.js';
import { eventually } from './process.js';

const OTHER = { fieldManager: 'other' };
const METADATA = { labels: { team: 'shop' }, annotations: { note: 'declared' } };
const named = (...names) => names.map((name) => ({ name }));
const POD = '/spec/template/spec';

/** `path` leads to a declared value and `value` is another; `lists` are declared lists whose items have keys. */
const kindsIn = (group) => ({
  Deployment: {
    make: (name) => {
      const initContainers = named('first', 'second').map((item) => ({ ...item, image: 'registry.example/init:1' }));
      const container = { env: named('A', 'B'), ports: [{ containerPort: 1 }, { containerPort: 2 }], resources: {} };
      return deployment(name, { replicas: 0, container, pod: { initContainers } }, METADATA);
    },
    path: `${POD}/containers/0/image`,
    value: 'registry.example/other:1',
    lists: [`${POD}/initContainers`, `${POD}/containers/0/env`, `${POD}/containers/0/ports`],
    item: () => ({ name: `foreign${Date.now()}`, image: 'registry.example/foreign:1' }),
    status: { collisionCount: 1 },
  },
  Service: {
    make: (name) => {
      const ports = [1, 2].map((port) => ({ name: `p${port}`, port }));
      return service(name, { clusterIP: 'None', ports }, METADATA);
    },
    path: '/spec/selector/app',
    value: 'other',
    lists: ['/spec/ports'],
    item: ({ spec }) => ({ name: `foreign${spec.ports.length}`, port: 100 + spec.ports.length }),
    status: {
      conditions: [{ type: 'Seen', status: 'True', reason: 'Seen', lastTransitionTime: '2020-01-01T00:00:00Z' }],
    },
  },
  Secret: { make: (name) => secret(name, { key: 'declared' }, METADATA), path: '/data/key', value: btoa('other') },
  Widget: {
    make: (name) => widget(group, name, { colour: 'teal', size: 1, parts: named('a', 'b') }, METADATA),
    path: '/spec/colour',
    value: 'other',
    lists: ['/spec/parts'],
    item: ({ spec }) => ({ name: `foreign${spec.parts.length}` }),
    status: { seen: true },
  },
});

const set = (path, value) => [{ op: 'add', path, value }];
function withValue(object, path, value) {
  const [copy, steps] = [structuredClone(object), path.split('/').slice(1)];
  steps.slice(0, -1).reduce((node, step) => node[step], copy)[steps.at(-1)] = value;
  return copy;
}
const valueAt = (object, path) => path.split('/').reduce((node, step) => (step ? node?.[step] : node), object);
const swap = (index) => ({
  isDrift: true,
  fits: ({ lists }) => lists?.[index],
  run: ({ patch, lists, live }) => patch(set(lists[index], valueAt(live, lists[index]).toReversed())),
});
/** The webhook applies the patch in this annotation, which it finds on the label's way in. */
const throughWebhook = ({ patch }, operations) =>
  patch({ metadata: { labels: { poked: String(Date.now()) }, annotations: { rewrite: JSON.stringify(operations) } } });
const hasStatus = ({ status }) => status;
const isDeployment = ({ kind }) => kind === 'Deployment';

/** By the name of the member that gets it first. `racesWithSync`: it takes several writes, and a repair may come between. */
export const EDITS = {
  'swap-0': swap(0),
  'swap-1': swap(1),
  'swap-2': swap(2),
  'json-patch': { isDrift: true, run: ({ patch, path, value }) => patch(set(path, value)) },
  'merge-patch': { isDrift: true, run: ({ patch }) => patch({ metadata: { labels: { team: 'other' } } }) },
  update: {
    isDrift: true,
    run: ({ client, resource, live, path, value }) => client.update(resource, withValue(live, path, value), OTHER),
  },
  'other-apply': {
    isDrift: true,
    run: ({ client, resource, declared, path, value }) => {
      const { stringData, ...object } = declared;
      return client.apply(resource, withValue({ ...object, ...(stringData && { data: {} }) }, path, value), OTHER);
    },
  },
  'same-apply': { run: ({ client, resource, declared }) => client.apply(resource, declared, OTHER) },
  label: { run: ({ patch }) => patch({ metadata: { labels: { foreign: String(Date.now()) } } }) },
  'foreign-item': {
    fits: ({ lists }) => lists,
    run: ({ patch, lists, item, live }) => patch(set(`${lists[0]}/1`, item(live))),
  },
  'fill-empty': {
    fits: isDeployment,
    run: ({ patch }) => patch(set(`${POD}/containers/0/resources`, { requests: { cpu: '1m' } })),
  },
  status: { fits: hasStatus, run: ({ patch, status }) => patch({ status }, { subresource: 'status' }) },
  'note-by-status': {
    isDrift: true,
    fits: isDeployment,
    run: ({ patch }) => patch({ metadata: { annotations: { note: 'other' } } }, { subresource: 'status' }),
  },
  scale: {
    isDrift: true,
    fits: isDeployment,
    run: ({ patch }) => patch({ spec: { replicas: 1 } }, { subresource: 'scale' }),
  },
  'managers-cleared': { isDrift: true, run: ({ patch }) => patch({ metadata: { managedFields: [{}] } }) },
  'managers-dated': {
    run: ({ patch, live }) => {
      const entries = live.metadata.managedFields?.map((entry) => ({ ...entry, time: '2020-01-01T00:00:00Z' }));
      return patch({ metadata: { managedFields: entries } });
    },
  },
  'managers-restored': {
    isDrift: true,
    racesWithSync: true,
    run: async ({ patch, path, value, live }) => {
      await patch(set(path, value));
      await patch({ metadata: { managedFields: live.metadata.managedFields } });
    },
  },
  webhook: { isDrift: true, run: (member) => throughWebhook(member, set(member.path, member.value)) },
  'webhook-label': { isDrift: true, run: (member) => throughWebhook(member, set('/metadata/labels/team', 'other')) },
  'webhook-replicas': {
    isDrift: true,
    fits: isDeployment,
    run: (member) => throughWebhook(member, set('/spec/replicas', 1)),
  },
  /** Runs while the CRD lacks `spec.size`, so the write stores the object without it. */
  pruned: {
    isDrift: true,
    fits: ({ kind }) => kind === 'Widget',
    run: ({ patch }) => patch({ status: { at: Date.now() } }, { subresource: 'status' }),
  },
  deleted: { isDrift: true, run: ({ client, resource, live }) => client.delete(resource, { ...live.metadata }) },
  recreated: {
    isDrift: true,
    racesWithSync: true,
    run: async ({ client, resource, live }) => {
      const { name, namespace, labels, annotations } = live.metadata;
      await client.delete(resource, live.metadata);
      await client.create(resource, { ...live, metadata: { name, namespace, labels, annotations } }, OTHER);
    },
  },
};

function widgetCrd(group, hasSize) {
  const part = { type: 'object', required: ['name'], properties: { name: { type: 'string' } } };
  const parts = { type: 'array', items: part, 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['name'] };
  const properties = {
    spec: {
      type: 'object',
      properties: { colour: { type: 'string' }, parts, ...(hasSize && { size: { type: 'integer' } }) },
    },
    status: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
  };
  return crd(group, { schema: { type: 'object', properties }, subresources: { status: {} } });
}

/** A mutating webhook for the fixture's namespace, with the API server's own certificate. */
async function startWebhook(context, t) {
  const certs = join(inject('sandbox').folder, 'sandbox', 'certs');
  const [cert, key] = ['crt', 'key'].map((ending) => readFileSync(join(certs, `apiserver.${ending}`)));
  const answer = async (incoming, outgoing) => {
    const { request, ...review } = await json(incoming);
    const rewrite = request.object.metadata.annotations?.rewrite;
    const patch = rewrite && [...JSON.parse(rewrite), { op: 'remove', path: '/metadata/annotations/rewrite' }];
    const mutation = patch && { patchType: 'JSONPatch', patch: btoa(JSON.stringify(patch)) };
    outgoing.setHeader('content-type', 'application/json');
    outgoing.end(JSON.stringify({ ...review, response: { uid: request.uid, allowed: true, ...mutation } }));
  };
  const server = createServer(
    { cert, key },
    (...exchange) => void answer(...exchange).catch(() => exchange[1].destroy()),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const webhook = {
    name: `rewrite.${t.group}`,
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    timeoutSeconds: 30,
    clientConfig: { url: `https://127.0.0.1:${server.address().port}`, caBundle: cert.toString('base64') },
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': t.ns } },
    objectSelector: { matchExpressions: [{ key: 'poked', operator: 'Exists' }] },
    rules: [
      { operations: ['CREATE', 'UPDATE'], apiGroups: ['*'], apiVersions: ['*'], resources: ['*'], scope: 'Namespaced' },
    ],
  };
  const resource = await t.resourceOf('MutatingWebhookConfiguration');
  const configuration = {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: resource.kind,
    metadata: { name: t.ns },
  };
  const { body } = await t.client.create(resource, { ...configuration, webhooks: [webhook] });
  context.onTestFinished(async () => {
    await t.client.delete(resource, body.metadata);
    server.close().closeAllConnections();
  });
  const probe = secret('probe', {}, { namespace: t.ns, labels: { poked: '' }, annotations: { rewrite: '[]' } });
  await eventually(async () => {
    const created = await t.client.create(await t.resourceOf('Secret'), probe, { dryRun: true });
    return !created.body.metadata.annotations;
  });
}

/** `edit` takes pairs of a member and the names of its edits. The CRD and the webhook are not the app's. */
export async function editedApp(context, t) {
  const { client } = t;
  const defineWidgets = async (hasSize) => {
    await client.apply(CRDS, widgetCrd(t.group, hasSize), OTHER);
    const probe = widget(t.group, 'probe', { size: 1 }, { namespace: t.ns });
    const options = { dryRun: true, fieldValidation: 'Ignore' };
    await eventually(async () => {
      const resource = await t.resourceOf(`Widget.${t.group}`);
      return resource && 'size' in (await client.create(resource, probe, options)).body.spec === hasSize;
    });
  };
  await Promise.all([defineWidgets(true), startWebhook(context, t)]);

  const members = [];
  for (const [kind, traits] of Object.entries(kindsIn(t.group))) {
    const resource = await t.resourceOf(kind === 'Widget' ? `Widget.${t.group}` : kind);
    for (const [name, { fits = () => true }] of Object.entries(EDITS)) {
      const declared = withValue(traits.make(name), '/metadata/namespace', t.ns);
      const patch = (body, options) => client.patch(resource, declared.metadata, body, { ...OTHER, ...options });
      if (fits({ kind, ...traits })) members.push({ ...traits, kind, name, client, resource, declared, patch });
    }
  }
  const editOne = async (member, name) => {
    const live = await client.get(member.resource, member.declared.metadata);
    try {
      if (live) await EDITS[name].run({ ...member, live });
    } catch (error) {
      // A controller has written the status meanwhile.
      if (error.status !== 409) throw error;
      await editOne(member, name);
    }
  };
  const editAll = (edits, isDue) =>
    Promise.all(
      edits.map(async ([member, names]) => {
        for (const name of names.filter(isDue)) await editOne(member, name);
      }),
    );
  const edit = async (edits) => {
    await defineWidgets(false);
    await editAll(edits, (name) => name === 'pruned');
    await defineWidgets(true);
    await editAll(edits, (name) => name !== 'pruned');
  };
  return { objects: members.map(({ declared }) => declared), members, edit };
}
