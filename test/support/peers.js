// Objects of Argo CD and Flux. The last argument is merged into `metadata`.

export const REPOSITORY = 'https://git.example/shop.git';

const maker =
  (apiVersion, kind, defaults = {}) =>
  (name, spec, metadata) => ({ apiVersion, kind, metadata: { name, ...metadata }, spec: { ...defaults, ...spec } });

export const APPLICATION_SPEC = {
  project: 'default',
  source: { repoURL: REPOSITORY, path: 'web', directory: { recurse: true } },
  destination: { server: 'https://kubernetes.default.svc' },
  syncPolicy: { automated: { prune: true, selfHeal: true } },
};
export const application = maker('argoproj.io/v1alpha1', 'Application', APPLICATION_SPEC);
export const appProject = maker('argoproj.io/v1alpha1', 'AppProject');
export const applicationSet = maker('argoproj.io/v1alpha1', 'ApplicationSet');

export const argoSecret = (name, type, stringData, labels) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name, labels: { 'argocd.argoproj.io/secret-type': type, ...labels } },
  stringData,
});

export const fluxSource = (kind, ...rest) => maker('source.toolkit.fluxcd.io/v1', kind)(...rest);
export const artifactGenerator = maker('source.extensions.fluxcd.io/v1beta1', 'ArtifactGenerator');
export const kustomization = maker('kustomize.toolkit.fluxcd.io/v1', 'Kustomization', {
  interval: '10m',
  prune: true,
  sourceRef: { kind: 'GitRepository', name: 'repo' },
});
export const helmRelease = maker('helm.toolkit.fluxcd.io/v2', 'HelmRelease', {
  interval: '10m',
  driftDetection: { mode: 'enabled' },
  chart: { spec: { chart: 'web', sourceRef: { kind: 'HelmRepository', name: 'charts', namespace: 'flux-system' } } },
});

export const FLUX_SOURCES = [
  fluxSource('GitRepository', 'repo', { url: REPOSITORY, ref: { branch: 'main' } }, { namespace: 'flux-system' }),
  fluxSource('HelmRepository', 'charts', { url: 'https://charts.example' }, { namespace: 'flux-system' }),
];
