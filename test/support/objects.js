// Small valid objects. The last argument is merged into `metadata`.

export const configMap = (name, data = { colour: 'teal' }, metadata) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, ...metadata },
  data,
});

export const secret = (name, stringData, metadata) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name, ...metadata },
  stringData,
});

export const namespace = (name, metadata) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, ...metadata } });

export const service = (name, spec, metadata) => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name, ...metadata },
  spec: { selector: { app: name }, ports: [{ name: 'http', port: 80 }], ...spec },
});

export const claim = (name, metadata) => ({
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { name, ...metadata },
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
});

function template(name, { simulate, container, pod }) {
  return {
    metadata: { labels: { app: name }, ...(simulate && { annotations: { 'trueup.dev/simulate': simulate } }) },
    spec: { containers: [{ name: 'main', image: 'registry.example/app:1', ...container }], ...pod },
  };
}

const workload =
  (kind) =>
  (name, { simulate, container, pod, ...spec } = {}, metadata = {}) => ({
    apiVersion: 'apps/v1',
    kind,
    metadata: { name, ...metadata },
    spec: { selector: { matchLabels: { app: name } }, template: template(name, { simulate, container, pod }), ...spec },
  });
export const deployment = workload('Deployment');
export const statefulSet = workload('StatefulSet');
export const daemonSet = workload('DaemonSet');

export const job = (name, { simulate, container, ...spec } = {}, metadata = {}) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name, ...metadata },
  spec: { template: template(name, { simulate, container, pod: { restartPolicy: 'Never' } }), ...spec },
});

export const autoscaler = (name) => ({
  apiVersion: 'autoscaling/v2',
  kind: 'HorizontalPodAutoscaler',
  metadata: { name },
  spec: { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name }, minReplicas: 1, maxReplicas: 9 },
});

/** The kind `Widget`, in a group of the test's own. */
export const crd = (
  group,
  { schema = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true }, ...version } = {},
) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `widgets.${group}` },
  spec: {
    group,
    scope: 'Namespaced',
    names: { kind: 'Widget', plural: 'widgets' },
    versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: schema }, ...version }],
  },
});

export const widget = (group, name, spec = {}, metadata = {}) => ({
  apiVersion: `${group}/v1`,
  kind: 'Widget',
  metadata: { name, ...metadata },
  spec,
});

export const annotated = (annotations) => ({
  annotations: Object.fromEntries(Object.entries(annotations).map(([key, value]) => [`trueup.dev/${key}`, value])),
});
