import { isDeepStrictEqual } from 'node:util';
import { tolerate } from '../../../src/kube/api-error.ts';
import { discover } from '../../../src/kube/discovery.ts';
import { LEASES } from '../../../src/kube/resource.ts';
import { Writer } from '../../../src/kube/writer.ts';
import { eventually } from '../process.js';

export const nameOf = ({ kind, metadata }) => `${kind}/${metadata.name}`;
export const byName = (objects) => new Map(objects.map((object) => [nameOf(object), object]));

/** One namespace of one cluster, as the test reads and writes it: past the relay, and never as trueup's manager. */
export async function openSite(name, client, namespace, types) {
  const writer = new Writer(client);
  const resources = await eventually(async () => {
    const served = (await discover(client)).kinds();
    const found = types.map((type) => served.find(({ kind, group }) => [kind, `${kind}.${group}`].includes(type)));
    return found.every(Boolean) && new Map(found.map((resource) => [resource.kind, resource]));
  });
  const resourceOf = ({ kind }) => resources.get(kind);
  const placed = (object) => ({ ...object, metadata: { ...object.metadata, namespace } });
  const write = (verb, object, ...rest) => writer[verb](resourceOf(object), ...rest).then(({ body }) => body);
  const as = { fieldManager: 'kubectl-edit' };
  let mirrored = new Map();

  const site = {
    name,
    namespace,
    /** Every object of the kinds, by name, but those that Kubernetes and trueup keep for themselves. */
    read: async () => {
      const lists = await Promise.all([...resources.values()].map((resource) => client.list(resource, { namespace })));
      return byName(
        lists.flatMap(({ items }) => items).filter(({ metadata }) => !/^(trueup|kube-root)/.test(metadata.name)),
      );
    },
    get: (object) => client.get(resourceOf(object), placed(object).metadata),
    create: (object) => write('create', object, placed(object), as),
    update: (object) => write('update', object, object, as),
    apply: (object) => write('apply', object, placed(object), { fieldManager: 'another-tool' }),
    patch: (live, patch, subresource) => write('patch', live, live.metadata, patch, { ...as, subresource }),
    delete: (live) => writer.delete(resourceOf(live), { ...live.metadata, resourceVersion: undefined }),
    freeLeases: async () => {
      for (const { metadata } of (await client.list(LEASES, { namespace })).items)
        await writer.patch(LEASES, metadata, { spec: { holderIdentity: null } }, as).catch(tolerate(404));
    },

    /** Creates, replaces and deletes what has changed since the last call, as the author of these objects would. */
    mirror: async (objects) => {
      const [before, after] = [mirrored, (mirrored = byName(objects))];
      for (const [key, object] of after) if (!isDeepStrictEqual(object, before.get(key))) await put(object);
      for (const [key, object] of before) {
        const live = !after.has(key) && (await site.get(object));
        if (live) await site.delete(live);
      }
    },
  };

  /** An object that is terminating goes all the same, and is not made again until it next changes. */
  const put = (object) =>
    eventually(async () => {
      const live = await site.get(object);
      const { uid, resourceVersion, finalizers } = live?.metadata ?? {};
      const metadata = { ...object.metadata, namespace, uid, resourceVersion, finalizers };
      return (live ? site.update({ ...object, metadata }) : site.create(object)).catch(tolerate(404, 409));
    });
  return site;
}
