// The fields of Argo CD's objects that an App does not get. Any other that is left unread is reported as unknown.

import { each, NOTHING_LOST, type Omissions } from '../unread.ts';

const sourceFields = (source: string): Omissions => ({
  [`${source}.ref`]: NOTHING_LOST,
  ...each(`${source}.directory`, 'include exclude', { why: 'an App takes every manifest', hold: 'suspend' }),
  [`${source}.directory.jsonnet`]: { why: "give Jsonnet's variables and arguments as params", hold: 'suspend' },
  ...each(source, 'helm.kubeVersion helm.apiVersions kustomize.kubeVersion kustomize.apiVersions helm.namespace', {
    why: 'a chart is rendered for the cluster and the namespace that it goes to',
    hold: 'manual',
  }),
  ...each(source, 'helm.version kustomize.version', { why: 'the server has one such program', sameAt: ['v3'] }),
  [`${source}.helm.fileParameters`]: { why: "put the files' texts in params", hold: 'suspend' },
  [`${source}.helm.passCredentials`]: { why: "a login goes only to the repository's own host" },
  [`${source}.helm.skipSchemaValidation`]: { why: "values are always checked against the chart's schema" },
  // Tests run only with `trueup test`.
  [`${source}.helm.skipTests`]: NOTHING_LOST,
  ...each(`${source}.kustomize`, 'namePrefix nameSuffix components patches.path patches.options', {
    why: 'put it in a kustomization',
    hold: 'suspend',
  }),
  // These only qualify another field.
  ...each(`${source}.kustomize`, 'ignoreMissingComponents forceCommonLabels forceCommonAnnotations', NOTHING_LOST),
  [`${source}.kustomize.commonAnnotationsEnvsubst`]: { why: 'annotations are taken as they are', hold: 'manual' },
});

export const OMISSIONS: Readonly<Record<string, Omissions>> = {
  Application: {
    operation: NOTHING_LOST,
    ...sourceFields('spec.source'),
    ...sourceFields('spec.sources'),
    'spec.info': { why: 'an App has no page to show it on' },
    'spec.sourceHydrator': { why: 'an App renders its source itself', hold: 'suspend' },
    'spec.syncPolicy.automated.allowEmpty': { why: 'an App refuses a source that has no objects' },
    'spec.syncPolicy.managedNamespaceMetadata': { why: 'declare the Namespace in the source' },
    'spec.syncPolicy.retry': { why: 'an App keeps trying, with a backoff' },
  },
  ApplicationSet: {
    ...each('spec', 'goTemplateOptions applyNestedSelectors', NOTHING_LOST),
    ...each('spec.generators', 'git.requeueAfterSeconds matrix.generators.git.requeueAfterSeconds', {
      why: "set the AppSet's interval",
    }),
    'spec.strategy': { why: 'the Apps of an AppSet change all at once', hold: 'manual', sameAt: ['AllAtOnce'] },
    'spec.syncPolicy.applicationsSync': {
      why: 'an AppSet updates and removes its Apps',
      hold: 'manual',
      sameAt: ['sync'],
    },
    ...each('spec', 'ignoreApplicationDifferences preservedFields', {
      why: 'an AppSet leaves alone only what its template does not set',
    }),
  },
  AppProject: {
    ...each('spec', 'description sourceNamespaces syncWindows.description', NOTHING_LOST),
    'spec.sourceRepos': { why: "only the server's operator can restrict the hosts of sources", sameAt: ['*'] },
    ...each(
      'spec',
      'destinations clusterResourceWhitelist namespaceResourceWhitelist permitOnlyProjectScopedClusters',
      {
        why: "an App is restricted by its ServiceAccount's roles",
        sameAt: ['*', false],
      },
    ),
    ...each('spec', 'clusterResourceBlacklist namespaceResourceBlacklist', {
      why: "an App is restricted by its ServiceAccount's roles",
    }),
    'spec.orphanedResources': { why: 'an App does not look for objects that belong to none' },
    'spec.roles': { why: 'give people rights on Apps with RBAC' },
    ...each('spec', 'signatureKeys sourceIntegrity', {
      why: 'put the public keys in a Secret, and name it as source.git.verify.secretRef',
      hold: 'suspend',
    }),
    'spec.syncWindows.manualSync': { why: 'a window also holds back a plan that has been approved' },
  },
};
