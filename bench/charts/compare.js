// Reduces objects and requests to what Helm and trueup must agree on. Pure.

const MARKS =
  /^metadata\.(annotations\.(meta\.helm\.sh|trueup\.dev)\/|labels\.(app\.kubernetes\.io\/managed-by$|applyset\.kubernetes\.io\/))/;
const SERVER_SET = [
  /^status\b/,
  /^metadata\.(name|uid|resourceVersion|generation|creationTimestamp|managedFields)\b/,
  /^metadata\.annotations\.(deployment\.kubernetes\.io|deprecated\.daemonset|(pv|volume(\.beta)?)\.kubernetes\.io)/,
];
/** Fields that are filled in for an object that does not declare them. */
const FILLED_IN = {
  Service: /^spec\.(clusterIPs?|healthCheckNodePort|ports\.\d+\.nodePort)\b/,
  PersistentVolumeClaim: /^spec\.volumeName$/,
  Pod: /^spec\.nodeName$/,
  Namespace: /^metadata\.labels\.name$/,
};

export const isHook = (object) => Boolean(object?.metadata?.annotations?.['helm.sh/hook']);
/** Kubernetes deletes a Job that has this by itself, in a race with the tool. trueup sets it once the hook has ended. */
const TTL = 'spec.ttlSecondsAfterFinished';

/** Each value by its dotted path. */
function flatten(value, path = '', fields = new Map()) {
  if (typeof value !== 'object' || value === null) return fields.set(path, value);
  const entries = Object.entries(value);
  if (entries.length === 0 && !/^metadata\.\w+$/.test(path)) fields.set(path, JSON.stringify(value));
  for (const [key, inner] of entries) flatten(inner, path ? `${path}.${key}` : key, fields);
  return fields;
}

/** What a chart declares, and which of it is random, from pairs of renders with the same values. */
export function describeChart(pairs) {
  const [declared, random, randomNames] = [new Set(), new Set(), []];
  const nameOf = ({ kind, metadata: { name, generateName } }) => {
    const full = `${kind} ${generateName ? `${generateName}*` : name}`;
    const prefix = randomNames.find((start) => full.startsWith(start));
    return prefix ? `${prefix}*` : full;
  };
  for (const [first, second] of pairs)
    for (const [index, object] of first.entries()) {
      if (object.metadata.name !== second[index].metadata.name)
        randomNames.push(`${object.kind} ${object.metadata.name.replace(/[^-]+$/, '')}`);
      const again = flatten(second[index]);
      for (const [path, value] of flatten(object)) {
        const field = `${nameOf(object)} ${path.replace(/^stringData\./, 'data.')}`;
        if (value || path === TTL) declared.add(field);
        if (value !== again.get(path)) random.add(field);
      }
    }
  return { nameOf, declared, random };
}

/** Follows one cluster through the steps of one chart. */
export function observer({ nameOf, declared, random }) {
  const firstSeen = new Map();
  const hooks = new Map();
  const expires = (object) => declared.has(`${nameOf(object)} ${TTL}`);

  /** A random value is replaced by the step that made it, so both tools must keep, renew and restore the same ones. */
  function fieldsOf(object, step) {
    const fields = new Map();
    for (const [path, value] of flatten(object)) {
      const field = `${nameOf(object)} ${path}`;
      if (MARKS.test(path) || SERVER_SET.some((pattern) => pattern.test(path))) continue;
      if (path === TTL && isHook(object)) continue;
      if (FILLED_IN[object.kind]?.test(path) && !declared.has(field)) continue;
      if (object.aggregationRule && /^rules\b/.test(path)) continue;
      if (object.type === 'kubernetes.io/service-account-token' && /^data\.|service-account\.uid$/.test(path)) continue;
      if (random.has(field)) {
        if (!firstSeen.has(`${field} ${value}`)) firstSeen.set(`${field} ${value}`, step);
        fields.set(path, `(random, made by ${firstSeen.get(`${field} ${value}`)})`);
      } else if (value === object.metadata.uid) fields.set(path, '(its UID)');
      else if (value === object.metadata.name && nameOf(object).endsWith('*')) fields.set(path, '(its name)');
      else fields.set(path, String(value).startsWith('kube-api-access-') ? 'kube-api-access' : value);
    }
    return fields;
  }

  function byName(objects, step) {
    const named = new Map();
    for (const object of objects) {
      let key = `${nameOf(object)}${object.metadata.namespace ? ` in ${object.metadata.namespace}` : ''}`;
      while (named.has(key)) key += ', again';
      named.set(key, { object, fields: fieldsOf(object, step) });
    }
    return named;
  }

  return {
    objects: (objects, step) =>
      byName(
        objects.filter((object) => !object.metadata.deletionTimestamp && !expires(object)),
        step,
      ),

    /** The hooks as they were created, and their order. "the objects" stands for a run of ordinary writes. */
    hooks(writes, step) {
      const [created, order] = [[], []];
      for (const { verb, path, resource, object, isRecord } of writes) {
        if (isRecord || /^(events|namespaces|customresourcedefinitions)$/.test(resource)) continue;
        if (verb === 'create') hooks.set(path, isHook(object) && object);
        const hook = hooks.get(path);
        if (hook && verb === 'create') created.push(hook);
        if (hook && (verb === 'create' || (verb === 'delete' && !expires(hook)))) order.push(`${verb} ${nameOf(hook)}`);
        if (!hook && order.at(-1) !== 'the objects') order.push('the objects');
      }
      return { created: byName(created, step), order };
    },
  };
}

const keysOf = (...maps) => new Set(maps.flatMap((map) => [...map.keys()]));
const shown = (value, { kind }, path) => {
  if (value === undefined) return 'nothing';
  const isSecret = kind === 'Secret' && path.startsWith('data.') && !value.startsWith('(');
  return isSecret ? `a value of ${Buffer.from(value, 'base64').length} bytes` : JSON.stringify(value).slice(0, 100);
};

/** Between two results of `observer`, which `names` tell apart. */
export function differences(left, right, names) {
  return [...keysOf(left, right)].flatMap((key) => {
    const [a, b] = [left.get(key), right.get(key)];
    const about = { left: a?.object, right: b?.object };
    if (!a || !b) return { ...about, path: '', text: `${key}: only ${names[a ? 0 : 1]}` };
    return [...keysOf(a.fields, b.fields)]
      .filter((path) => a.fields.get(path) !== b.fields.get(path))
      .map((path) => {
        const values = [a, b].map(
          ({ fields, object }, side) => `${shown(fields.get(path), object, path)} ${names[side]}`,
        );
        return { ...about, path, text: `${key}: ${path} is ${values.join(', and ')}` };
      });
  });
}

/** trueup upgrades what is in crds/, and keeps claims and Namespaces. Helm's object is on the left. */
export function isIntended({ left, right }, step) {
  // Kubernetes creates an aggregated role again if it is deleted along with its parts, as Helm does.
  if (step === 'delete' && !right && left.kind === 'ClusterRole') return !left.metadata.labels;
  if (step === 'install' || !right) return false;
  if (/^(PersistentVolume(Claim)?|Namespace)$/.test(right.kind)) return !left;
  const isFromCrds = !left?.metadata.annotations?.['meta.helm.sh/release-name'];
  return right.kind === 'CustomResourceDefinition' && isFromCrds && (Boolean(left) || step === 'upgrade');
}
