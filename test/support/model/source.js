// The objects that a model declares, and the ways in which their author changes them.

import { annotated, claim, configMap, deployment, secret, service } from '../objects.js';
import { byName, nameOf } from './site.js';

export const KINDS = ['ConfigMap', 'Secret', 'Service', 'Deployment', 'PersistentVolumeClaim'];
const ANCHOR = configMap('anchor');

const someOf = ({ pick, chance }, keys) =>
  Object.fromEntries(keys.filter(() => chance(75)).map((key) => [key, pick(['x', 'y'])]));
const inAnyOrder = ({ chance }, list) => (chance(30) ? list.toReversed() : list);

function randomDeployment(random, name, metadata, hasHardUpdates) {
  const { below, chance } = random;
  const env = Object.entries(someOf(random, ['A', 'B', 'C'])).map(([key, value]) =>
    hasHardUpdates && value === 'y'
      ? { name: key, valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } }
      : { name: key, value },
  );
  const initContainers = inAnyOrder(random, ['first', 'second']).map((step) => ({ name: step, image: 'init:1' }));
  const spec = {
    replicas: chance(25) ? 1 : 0,
    simulate: chance(40) && 'not-ready',
    container: { image: `app:${below(2)}`, env: inAnyOrder(random, env) },
    pod: { initContainers },
    ...(hasHardUpdates && chance(30) && { strategy: { type: 'Recreate' } }),
  };
  return JSON.parse(JSON.stringify(deployment(name, { ...spec, simulate: spec.simulate || undefined }, metadata)));
}

/** By kind, or by name where that is what matters. Each gives a new version of the object with this name. */
function generators(random, hasHardUpdates) {
  const { pick, chance } = random;
  const metadata = { labels: someOf(random, ['team', 'tier']) };
  const data = someOf(random, ['p', 'q']);
  const ignoring = hasHardUpdates && chance(20) && annotated({ ignore: 'data.p' });
  const ports = [
    { name: 'http', port: pick([80, 81]) },
    { name: 'admin', port: 90 },
  ];
  return {
    ConfigMap: (name) => configMap(name, data, { ...metadata, ...ignoring }),
    Secret: (name) => secret(name, data, metadata),
    Service: (name) => service(name, { ports: inAnyOrder(random, ports) }, metadata),
    Deployment: (name) => randomDeployment(random, name, metadata, hasHardUpdates),
    data: () => claim('data', metadata),
    kept: () => configMap('kept', data, { ...metadata, ...annotated({ keep: 'true' }) }),
    ...(hasHardUpdates && {
      frozen: () => ({ ...configMap('frozen', { p: pick(['x', 'y']) }, metadata), immutable: true }),
    }),
  };
}

/** As the server stores the object. */
export function withoutStringData({ stringData, ...object }) {
  if (!stringData) return object;
  return { ...object, data: Object.fromEntries(Object.entries(stringData).map(([key, value]) => [key, btoa(value)])) };
}

/**
 * Starts with an object of every sort. `publish` is called after each change. With `hasHardUpdates`, there are also
 * changes that the engine alone can make: those that need a replacement, or another field's removal.
 */
export function createSource(random, publish, { hasHardUpdates = false } = {}) {
  const generate = (own, sort, name) => generators(own, hasHardUpdates)[sort](name);
  const sorts = Object.keys(generators(random, hasHardUpdates));
  let objects = byName([ANCHOR, ...sorts.map((sort) => generate(random, sort, random.pick(['a', 'b'])))]);
  const history = [];

  const change = async (next, note) => {
    history.push(objects);
    objects = byName([ANCHOR, ...next]);
    await publish();
    return note;
  };
  const declare = (object) => change([...objects.values(), object], object);
  const dropAll = (isDropped) => {
    const all = [...objects.values()];
    return change(
      all.filter((object) => !isDropped(object)),
      all.filter(isDropped).map(nameOf),
    );
  };
  const source = {
    objects: () => [...objects.values()],
    redeclare: (own, { kind, metadata: { name } }) =>
      name === 'anchor' ? undefined : declare(generate(own, sorts.includes(name) ? name : kind, name)),
    drop: (object) => dropAll((other) => nameOf(other) === nameOf(object)),
    dropAll,
  };
  const add = (own) => declare(generate(own, own.pick(sorts), own.pick(['a', 'b'])));
  const declareMissing = (own) => {
    const all = sorts.flatMap((sort) => ['a', 'b'].map((name) => generate(own, sort, name)));
    const missing = all.filter((object) => !objects.has(nameOf(object)));
    return missing.length > 0 ? declare(own.pick(missing)) : undefined;
  };
  source.moves = {
    declare: add,
    'declare a new object': declareMissing,
    'declare another new object': declareMissing,
    redeclare: (own) => source.redeclare(own, own.pick(source.objects())),
    drop: (own) => source.drop(own.pick(source.objects())),
    'drop the guarded': () => dropAll(({ metadata }) => ['data', 'kept'].includes(metadata.name)),
    revert: (own) => {
      const earlier = own.pick([objects, ...history]);
      return change(earlier.values(), [...earlier.keys()]);
    },
  };
  return source;
}
