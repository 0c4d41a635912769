// Every style in which a person or a controller changes a live object.

import { hasStatus } from '../../../src/kube/api-error.ts';
import { eventually } from '../process.js';

const podOf = (live) => live.spec.template.spec;

/** A merge patch to declared fields, to others, or to both. */
function randomChange({ pick }, live) {
  const key = pick(['p', 'q', 'extra']);
  const edited = (container) => ({
    ...container,
    ...pick([{ image: 'edited' }, { env: [{ name: 'A', value: 'edited' }] }]),
  });
  const byKind = {
    ConfigMap: () => ({ data: { [key]: pick(['x', 'edited', null]) } }),
    Secret: () => ({ data: { [key]: pick([btoa('edited'), null]) } }),
    Service: () => ({ spec: { ports: [{ name: 'http', port: pick([80, 82]) }] } }),
    Deployment: () => ({
      spec: pick([{ minReadySeconds: 5 }, { template: { spec: { containers: podOf(live).containers.map(edited) } } }]),
    }),
    Widget: () => ({ spec: { [key]: pick(['edited', null]) } }),
  };
  const metadata = { labels: pick([{ team: 'edited' }, { tier: null }, { foreign: 'yes' }]) };
  const change = !live.immutable && byKind[live.kind];
  return change ? pick([{ metadata }, change(), change()]) : { metadata };
}

function merged(target, patch) {
  if (typeof patch !== 'object' || Array.isArray(patch)) return patch;
  const entries = Object.entries({ ...target, ...patch }).filter(([, value]) => value !== null);
  return Object.fromEntries(entries.map(([key, value]) => [key, key in patch ? merged(target?.[key], value) : value]));
}

/** The paths of the lists that have an order to disturb. */
function listsOf(live) {
  const lists = {
    Service: () => ({ '/spec/ports': live.spec.ports }),
    Deployment: () => ({
      '/spec/template/spec/initContainers': podOf(live).initContainers,
      '/spec/template/spec/containers/0/env': podOf(live).containers[0].env,
    }),
    Widget: () => ({ '/spec/items': live.spec.items }),
  };
  return Object.entries(lists[live.kind]()).flatMap(([path, list]) => (list?.length > 1 ? path : []));
}

async function remove(site, live) {
  if (await site.delete(live)) await eventually(async () => (await site.get(live))?.metadata.uid !== live.metadata.uid);
}

const patching = (patchOf, subresource) => async (site, live, random) => {
  const patch = patchOf(random, live);
  await site.patch(live, patch, subresource);
  return patch;
};

/**
 * `kinds` limits a style to the kinds that it suits. One that `disowns` can take the object out of its owner's hands,
 * and one that `deletes` ends its UID.
 */
export const EDITS = {
  'merge patch': { edit: patching(randomChange) },
  reorder: {
    kinds: ['Service', 'Deployment', 'Widget'],
    edit: patching(({ pick }, live) =>
      [pick(listsOf(live))].flatMap((path) => (path ? { op: 'move', from: `${path}/0`, path: `${path}/-` } : [])),
    ),
  },
  update: {
    edit: async (site, live, random) => {
      const change = randomChange(random, live);
      await site.update(merged(live, change));
      return change;
    },
  },
  'server-side apply': {
    edit: async (site, live, random) => {
      const { apiVersion, kind, metadata } = live;
      const pod = { containers: [{ name: 'main', image: 'applied' }] };
      const byKind = {
        ConfigMap: { data: { q: 'applied' } },
        Secret: { data: { q: btoa('applied') } },
        Service: { spec: { selector: { app: 'applied' } } },
        Deployment: { spec: { template: { spec: pod } } },
      };
      // With the value that it has already, the label gets a second owner.
      const labels = { team: random.pick(['applied', metadata.labels?.team]) };
      const fields = { metadata: { name: metadata.name, labels }, ...(!live.immutable && byKind[kind]) };
      await site.apply({ apiVersion, kind, ...fields });
      return fields;
    },
  },
  scale: {
    kinds: ['Deployment', 'Widget'],
    edit: patching(({ below }) => ({ spec: { replicas: below(3) } }), 'scale'),
  },
  'write status': {
    kinds: ['Service', 'Deployment', 'Widget'],
    edit: patching(({ below }, { kind }) => {
      const condition = { type: 'Edited', status: 'True', reason: 'Edited', message: String(below(100)) };
      const conditions = [{ ...condition, lastTransitionTime: '2020-01-01T00:00:00Z' }];
      return { status: { conditions, ...(kind === 'Deployment' && { readyReplicas: 0, availableReplicas: 0 }) } };
    }, 'status'),
  },
  'clear managedFields': { disowns: true, edit: patching(() => ({ metadata: { managedFields: [{}] } })) },
  'remove labels': { disowns: true, edit: patching(() => ({ metadata: { labels: null } })) },
  'remove owners': { disowns: true, edit: patching(() => ({ metadata: { ownerReferences: null } })) },
  delete: { deletes: true, edit: remove },
  'delete and create again': {
    deletes: true,
    disowns: true,
    edit: async (site, live, random) => {
      const { name, labels, annotations, ownerReferences } = live.metadata;
      const change = randomChange(random, live);
      const spec = live.kind === 'Service' ? { ports: live.spec.ports, selector: live.spec.selector } : live.spec;
      await remove(site, live);
      await site.create(merged({ ...live, metadata: { name, labels, annotations, ownerReferences }, spec }, change));
      return change;
    },
  },
};

export const suits = ({ kinds }, { kind }) => kinds?.includes(kind) ?? true;

/** An edit races with the service, and may make no sense after an earlier one. The server's refusal is its outcome. */
export function orRefusal(attempt) {
  return attempt.catch((error) => {
    if (!hasStatus(error, 404, 409, 422)) throw error;
    return `refused: ${error.message}`;
  });
}
