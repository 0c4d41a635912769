import { CRDS } from '../../src/kube/resource.ts';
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

/** A fixture with the kind Widget. The store and the destination are other namespaces of the same control plane. */
export async function stateFixture(context, definition = (t) => crd(t.group, { subresources: { status: {} } })) {
  const t = await fixture(context);
  const { spec } = (await t.client.apply(CRDS, definition(t))).body;
  const kind = `${spec.names.kind}.${spec.group}`;
  await eventually(() => t.resourceOf(kind));
  const [store, other] = [`${t.ns}-store`, `${t.ns}-other`];
  const put = async ({ status, ...object }, namespace = t.ns) => {
    const resource = await t.resourceOf(object.kind === spec.names.kind ? kind : object.kind);
    const options = { fieldManager: 'tester' };
    const { body } = await t.client.apply(
      resource,
      { ...object, metadata: { ...object.metadata, namespace } },
      options,
    );
    return status
      ? (
          await t.client.patch(resource, body.metadata, [{ op: 'add', path: '/status', value: status }], {
            subresource: 'status',
          })
        ).body
      : body;
  };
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
    policy: (rule) => (
      t.write({ 'policy.yaml': { apiVersion: 'trueup.dev/v1', kind: 'StatePolicy', kinds: [{ kind, ...rule }] } }),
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
