// What the demo's apps declare. No container runs in a sandbox, so the images need not exist.

export const object = (apiVersion, kind, name, rest, metadata) => ({
  apiVersion,
  kind,
  metadata: { name, ...metadata },
  ...rest,
});
export const configMap = (name, data) => object('v1', 'ConfigMap', name, { data });
const secret = (name, stringData) => object('v1', 'Secret', name, { stringData });

function workload(name, version, { replicas = 2, simulate, env } = {}) {
  const labels = { app: name };
  const metadata = { labels, ...(simulate && { annotations: { 'trueup.dev/simulate': simulate } }) };
  const template = { metadata, spec: { containers: [{ name, image: `registry.example/${name}:${version}`, env }] } };
  return [
    object('apps/v1', 'Deployment', name, { spec: { replicas, selector: { matchLabels: labels }, template } }),
    object('v1', 'Service', name, { spec: { selector: labels, ports: [{ name: 'main', port: 8080 }] } }),
  ];
}

const nginx = (...more) =>
  ['server {', '  listen 8080;', '  root /srv/shop;', ...more, '  gzip on;', '}', ''].join('\n');
const dashboards = (...names) => names.map((name) => configMap(`dashboard-${name}`, { title: name }));
const uploads = object('v1', 'PersistentVolumeClaim', 'uploads', {
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
});
const migrate = object(
  'batch/v1',
  'Job',
  'migrate',
  {
    spec: {
      template: {
        spec: { restartPolicy: 'Never', containers: [{ name: 'main', image: 'registry.example/migrate:3.2' }] },
      },
    },
  },
  { annotations: { 'trueup.dev/hook': 'pre-apply' } },
);

/** The Apps of the server, by namespace and name. Each is a folder of the repository. */
export const APPS = {
  'platform/postgres': {},
  'platform/dashboards': { maxPrune: 1 },
  'shop/catalog': { dependsOn: [{ namespace: 'platform', name: 'postgres' }] },
  'shop/checkout': { dependsOn: [{ namespace: 'platform', name: 'postgres' }, { name: 'catalog' }] },
  'shop/storefront': { dependsOn: [{ name: 'catalog' }] },
};

/** The repository's history: who committed what, and the objects of each folder that it changed. */
export const COMMITS = [
  [
    'Platform team',
    'Declare the shop and its platform',
    {
      postgres: [...workload('postgres', '17.2', { replicas: 1 }), secret('postgres', { password: 'only-an-example' })],
      dashboards: dashboards('latency', 'errors', 'orders', 'nodes'),
      catalog: [...workload('catalog', '2.8.0'), configMap('catalog', { pageSize: '20' })],
      checkout: [
        ...workload('checkout', '5.0.3'),
        configMap('checkout', { currency: 'EUR' }),
        secret('checkout', { apiKey: 'only-an-example' }),
      ],
      storefront: [
        ...workload('storefront', '3.1.4'),
        configMap('nginx', { 'site.conf': nginx('  expires 1h;') }),
        configMap('legacy-banner', { text: 'Winter sale' }),
        secret('storefront', { sessionKey: 'only-an-example' }),
        uploads,
      ],
    },
  ],
  [
    'Catalog team',
    'Show more products on a page',
    { catalog: [...workload('catalog', '2.9.0'), configMap('catalog', { pageSize: '48' })] },
  ],
  [
    'Shop team',
    'Release the spring storefront and the new checkout',
    {
      dashboards: dashboards('latency'),
      checkout: [
        ...workload('checkout', '5.1.0', { simulate: 'crash-loop' }),
        configMap('checkout', { currency: 'EUR' }),
        secret('checkout', { apiKey: 'only-an-example' }),
      ],
      storefront: [
        ...workload('storefront', '3.2.0', { replicas: 3, env: [{ name: 'THEME', value: 'spring' }] }),
        configMap('nginx', { 'site.conf': nginx('  expires 7d;', '  http2 on;') }),
        configMap('features', { wishlist: 'true' }),
        secret('storefront', { sessionKey: 'another-example' }),
        migrate,
      ],
    },
  ],
];

/** An app that is applied from a terminal, and has no sync to repair it. */
export const billing = (version) => [...workload('billing', version), configMap('billing', { vat: '19' })];

export const gateway = (version) => [
  ...workload('gateway', version),
  configMap('routes', { upstream: 'storefront' }),
  configMap('consent-banner', { law: 'GDPR' }),
];

/** `clusters` has the settings of each of the fleet's contexts. The first is the canary. */
export function gatewayProject(clusters) {
  const labelled = Object.entries(clusters).map(([name, settings], index) => [
    name,
    { ...settings, labels: { region: name.split('-')[0], ring: index === 0 ? 'canary' : 'main' } },
  ]);
  const prod = {
    namespace: 'edge',
    clusters: Object.fromEntries(labelled),
    placement: [
      {
        resources: [{ kind: 'ConfigMap', name: 'consent-banner' }],
        clusterSelector: { matchLabels: { region: 'eu' } },
      },
    ],
    rollout: { waves: [{ clusterSelector: { matchLabels: { ring: 'canary' } }, soak: '1s' }] },
  };
  const components = { gateway: { path: 'gateway.yaml' } };
  return { apiVersion: 'trueup.dev/v1', kind: 'Project', name: 'gateway', components, environments: { prod } };
}
