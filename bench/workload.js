// The benchmark's app: namespaces of 100 objects, each with a release ConfigMap and fourteen small services.

function service(namespace, name) {
  const head = (apiVersion, kind) => `apiVersion: ${apiVersion}
kind: ${kind}
metadata:
  name: ${name}
  namespace: ${namespace}
  labels: {app: ${name}, tier: backend}
`;
  const rbac = 'rbac.authorization.k8s.io';
  const settings = [...Array(12).keys()].map((n) => `  OPTION_${n}: setting-${n}-for-${name}\n`);
  return [
    head('v1', 'ServiceAccount'),
    `${head('v1', 'ConfigMap')}data:\n${settings.join('')}`,
    `${head('v1', 'Secret')}stringData:\n  password: only-for-the-benchmark-${name}\n`,
    `${head(`${rbac}/v1`, 'Role')}rules:\n- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}\n`,
    `${head(`${rbac}/v1`, 'RoleBinding')}roleRef: {apiGroup: ${rbac}, kind: Role, name: ${name}}
subjects:
- {kind: ServiceAccount, name: ${name}, namespace: ${namespace}}
`,
    `${head('v1', 'Service')}spec:
  selector: {app: ${name}}
  ports:
  - {name: web, port: 80, targetPort: 8080}
`,
    // No replicas, so that the cores go to the tools and the API server, not to simulated Pods.
    `${head('apps/v1', 'Deployment')}spec:
  replicas: 0
  selector:
    matchLabels: {app: ${name}}
  template:
    metadata:
      labels: {app: ${name}}
    spec:
      serviceAccountName: ${name}
      containers:
      - name: server
        image: registry.example/${name}:1.0.0
        envFrom:
        - configMapRef: {name: ${name}}
        - secretRef: {name: ${name}}
        ports:
        - {name: web, containerPort: 8080}
        readinessProbe:
          httpGet: {path: /healthy, port: web}
        resources:
          limits: {memory: 0.25Gi}
          requests: {cpu: 0.1, memory: 128Mi}
`,
  ];
}

/** Each revision changes the release ConfigMaps, which are 1% of the objects. */
export function workload(objects, revision) {
  const documents = [...Array(Math.ceil(objects / 100)).keys()].flatMap((index) => {
    const namespace = `bench-${index}`;
    return [
      `apiVersion: v1\nkind: Namespace\nmetadata:\n  name: ${namespace}\n`,
      `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: release\n  namespace: ${namespace}\ndata:\n  revision: "${revision}"\n`,
      ...[...Array(14).keys()].flatMap((n) => service(namespace, `service-${n}`)),
    ];
  });
  return documents.join('---\n');
}

/** In the namespace `default`. Each revision changes one ConfigMap. */
export function oneNamespace(name, objects, revision) {
  const services = [...Array(Math.ceil(objects / 7)).keys()].flatMap((n) => service('default', `${name}-${n}`));
  const release = `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\ndata:\n  revision: "${revision}"\n`;
  return [release, ...services].slice(0, objects).join('---\n');
}

/** CRDs of fifty fields, ten to a group, with an object each. Each revision changes 1% of those, or one. */
export function definitions(count, revision) {
  const fields = [...Array(50).keys()].map((n) => `field${n}: {type: string, description: Option ${n} of the thing.}`);
  const documents = [...Array(count).keys()].flatMap((index) => {
    const [group, kind] = [`g${Math.floor(index / 10)}.bench.example.com`, `Thing${index}`];
    return [
      `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: thing${index}s.${group}}
spec:
  group: ${group}
  scope: Namespaced
  names: {kind: ${kind}, plural: thing${index}s}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {${fields.join(', ')}}}}}
`,
      `apiVersion: ${group}/v1\nkind: ${kind}\nmetadata: {name: one}\nspec: {field0: "${index % 50 === 0 ? revision : 0}"}\n`,
    ];
  });
  return documents.join('---\n');
}
