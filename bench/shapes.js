// Inputs that grow in something other than the number of valid objects: errors, warnings, keys and changed fields.

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const documents = (objects) => objects.map((object) => JSON.stringify(object, null, 1)).join('\n---\n');
const list = (items) => documents([{ apiVersion: 'v1', kind: 'List', items }]);
const keys = (count, value) => Object.fromEntries(times(count, (n) => [`key-${n}`, value(n)]));
const core = (kind, name, fields) => ({ apiVersion: 'v1', kind, metadata: { name }, ...fields });

function deployment(env, annotations) {
  const labels = { app: 'web' };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'web', image: 'web:1', env }] } };
  const spec = { replicas: 0, selector: { matchLabels: labels }, template };
  return { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'web', annotations }, spec };
}

const variables = (count, revision, name = 'VARIABLE') =>
  times(count, (n) => ({ name: `${name}_${n}`, value: `value ${revision}` }));
const changing = (declare) => ({ before: (count) => declare(count, 0), after: (count) => declare(count, 1), exit: 1 });
const refused = (after) => ({ after, exit: 2 });

/** `before` is applied, if there is one, and `after` is then compared. `size` is the larger of the two that are run. */
export const SHAPES = {
  'changed variables': { size: 3000, ...changing((count, at) => documents([deployment(variables(count, at))])) },
  'renamed variables': {
    size: 3000,
    ...changing((count, at) => documents([deployment(variables(count, 0, `NAME${at}`))])),
  },
  'ignored variables': {
    size: 3000,
    ...changing((count, at) => {
      const ignore = 'spec.template.spec.containers[*].env[*].value';
      return documents([deployment(variables(count, at), { 'trueup.dev/ignore': ignore, at: String(at) })]);
    }),
  },
  'repeated variables': {
    size: 6000,
    exit: 1,
    after: (count) => documents([deployment([...variables(count / 2, 0), ...variables(count / 2, 1)])]),
  },
  'changed keys of a ConfigMap': {
    size: 10_000,
    ...changing((count, at) => documents([core('ConfigMap', 'a', { data: keys(count, () => `${at}`) })])),
  },
  'changed keys and labels of a Secret': {
    size: 5000,
    ...changing((count, at) => {
      const metadata = { name: 'a', labels: keys(count, () => `label-${at}`) };
      return documents([core('Secret', 'a', { metadata, stringData: keys(count, (n) => `password ${at} ${n}`) })]);
    }),
  },
  'invalid items of a List': {
    size: 1500,
    ...refused((count) => list(times(count, (n) => core('ConfigMap', `c${n}`, { data: { number: n } })))),
  },
  'invalid documents': {
    size: 10_000,
    ...refused((count) => documents(times(count, (n) => core('ConfigMap', `c${n}`, { data: { number: n } })))),
  },
  'invalid keys of a ConfigMap': {
    size: 10_000,
    ...refused((count) => documents([core('ConfigMap', 'a', { data: keys(count, (n) => n) })])),
  },
  'copies of one object': {
    size: 5000,
    ...refused((count) => list(times(count, (n) => core('ConfigMap', 'a', { data: { a: String(n) } })))),
  },
  'items of unknown kinds': {
    size: 3000,
    ...refused((count) => list(times(count, (n) => core(`ConfigMap${n}`, 'a')))),
  },
  'items that the server rejects': {
    size: 1500,
    ...refused((count) => list(times(count, (n) => core('ConfigMap', `c${n}`, { dta: {} })))),
  },
  'variables that the server rejects': {
    size: 3000,
    ...refused((count) => documents([deployment(variables(count, 0, 'A=B'))])),
  },
  'keys of a Secret that the server rejects': {
    size: 3000,
    ...refused((count) => {
      const metadata = { name: 'a', labels: keys(count, () => 'not a label') };
      return documents([core('Secret', 'a', { metadata, stringData: keys(count, (n) => `password ${n}`) })]);
    }),
  },
  'items that the server warns of': {
    size: 1500,
    exit: 1,
    after: (count) =>
      list(
        times(count, (n) =>
          core('Secret', `s${n}`, { type: 'kubernetes.io/tls', stringData: { 'tls.crt': 'a', 'tls.key': 'b' } }),
        ),
      ),
  },
  'warnings about one document': {
    size: 10_000,
    exit: 1,
    after: (count) => {
      const data = times(count, (n) => `  key-${n}: a\n`).join('');
      return `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n${data}  <<: ${JSON.stringify(keys(count, () => 'b'))}\n`;
    },
  },
};
