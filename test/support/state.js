import { CRDS, LEASES } from '../../src/kube/resource.ts';
import { kindKeyOf } from '../../src/objects/identity.ts';
import { fixture } from './fixture.js';
import { killAt } from './kill.js';
import { crd, widget } from './objects.js';
import { eventually } from './process.js';

export const PAUSE = { annotation: 'example.com/paused' };
export const refersTo = (...names) => ({
  resources: names.map((name) => ({ name, resourceRef: { apiVersion: 'v1', kind: 'Secret', name } })),
});
export const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }) => ({
  ownerReferences: [{ apiVersion, kind, name, uid, controller: true }],
});

/** A further kind in the group, with a status. */
export function crdOf(group, kind, scope = 'Namespaced') {
  const { spec, ...rest } = crd(group, { subresources: { status: {} } });
  const plural = `${kind.toLowerCase()}s`;
  return { ...rest, metadata: { name: `${plural}.${group}` }, spec: { ...spec, scope, names: { kind, plural } } };
}

/** Installs a CRD until the test ends, and returns its kind. */
export async function define(t, definition) {
  const { spec } = (await t.client.apply(CRDS, definition)).body;
  t.groups.push(spec.group);
  const kind = `${spec.names.kind}.${spec.group}`;
  await eventually(() => t.resourceOf(kind));
  return kind;
}

/** Creates or changes the object, with its status. */
export async function putIn(t, { status, ...object }, namespace = t.ns) {
  const resource = await t.resourceOf(kindKeyOf(object));
  const metadata = { ...object.metadata, ...(resource.namespaced && { namespace }) };
  const { body } = await t.client.apply(resource, { ...object, metadata }, { fieldManager: 'tester' });
  if (!status) return body;
  const patch = [{ op: 'add', path: '/status', value: status }];
  return (await t.client.patch(resource, body.metadata, patch, { subresource: 'status' })).body;
}

/** The phase that a request writes to a move's journal, if any. */
export function phaseIn({ body }) {
  const [, journal] = /"journal":"([^"]+)/.exec(body) ?? [];
  return journal && JSON.parse(atob(journal)).phase;
}

export const deleteLeases = async (t) =>
  Promise.all((await t.list('Lease')).map(({ metadata }) => t.client.delete(LEASES, metadata)));

/** Leaves a move as it would be if it were killed on entering `phase`. */
export async function killedIn(s, phase, ...flags) {
  await killAt(
    [s.t.relay],
    (request) => phaseIn(request) === phase,
    () => s.move(...flags),
  );
  await s.freeLease();
}

/** A fixture with the kind Widget. The store and the destination are other namespaces of the same control plane. */
export async function stateFixture(context, definition = (t) => crd(t.group, { subresources: { status: {} } })) {
  const t = await fixture(context);
  const kind = await define(t, definition(t));
  const [store, other] = [`${t.ns}-store`, `${t.ns}-other`];
  const put = (object, namespace) => putIn(t, object, namespace);
  const inStore = ['--store sandbox --store-namespace', store];
  const state = (verb, ...args) =>
    t.trueup([`state ${verb} cp`, ...(args.some((arg) => arg.includes('--file')) ? [] : inStore), ...args]);
  return {
    t,
    kind,
    store,
    other,
    inStore,
    put,
    state,
    widget: (name, status, metadata) => put({ ...widget(t.group, name, { size: 1 }, metadata), status }),
    policy: (rule, ...others) => (
      t.write({
        'policy.yaml': { apiVersion: 'trueup.dev/v1', kind: 'StatePolicy', kinds: [{ kind, ...rule }, ...others] },
      }),
      '--policy policy.yaml'
    ),
    save: (...args) =>
      state('save', '-n', t.ns, ...(args.some((arg) => arg.includes('--policy')) ? [] : ['--kind', kind]), ...args),
    move: (...args) => state('move', '-n', t.ns, '--to sandbox --to-namespace', other, ...args),
    /** The saved objects, by name. */
    saved: async (...args) => {
      const { objects = [] } = JSON.parse((await state('show', '-o json', ...args)).stdout);
      return Object.fromEntries(objects.map(({ object }) => [object.metadata.name, object]));
    },
    patch: async (name, patch, options, namespace = t.ns) =>
      t.client.patch(await t.resourceOf(kind), { namespace, name }, patch, options),
    /** Stands in for waiting twelve seconds for a killed move's Lease. */
    freeLease: () => deleteLeases(t),
  };
}
