import { tolerate } from '../../src/kube/api-error.ts';
import { CRDS } from '../../src/kube/resource.ts';
import { kindKeyOf } from '../../src/objects/identity.ts';
import { fixture } from './fixture.js';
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
export async function define(context, t, definition) {
  const { metadata, spec } = (await t.client.apply(CRDS, definition)).body;
  context.onTestFinished(async () => {
    // The test may have left objects with finalizers that nothing removes.
    if (await t.client.delete(CRDS, { name: metadata.name, uid: metadata.uid }))
      await t.client.patch(CRDS, metadata, { metadata: { finalizers: null } }).catch(tolerate(404));
  });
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

/** Leaves a move as it would be if it were killed on entering `phase`. */
export async function killedIn(s, phase, ...flags) {
  s.t.relay.intercept = async ({ body }, { deliver }) =>
    atob(/"journal":"([^"]+)/.exec(body)?.[1] ?? '').includes(`"phase":"${phase}"`) &&
    (await deliver()) &&
    running.child.kill('SIGKILL');
  const running = s.move(...flags);
  await running;
  s.t.relay.intercept = undefined;
  await s.freeLease();
}

/** A fixture with the kind Widget. The store and the destination are other namespaces of the same control plane. */
export async function stateFixture(context, definition = (t) => crd(t.group, { subresources: { status: {} } })) {
  const t = await fixture(context);
  const { spec } = (await t.client.apply(CRDS, definition(t))).body;
  const kind = `${spec.names.kind}.${spec.group}`;
  await eventually(() => t.resourceOf(kind));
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
    freeLease: () => t.kubectl('delete lease --all'),
  };
}
