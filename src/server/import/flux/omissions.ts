// The fields of Flux's objects that an App does not get. Any other that is left unread is reported as unknown.

import { each, NOTHING_LOST, type Omission, type Omissions } from '../unread.ts';

const RETRIES: Omission = { why: 'an App keeps trying, with a backoff', sameAt: [0, -1, false, 'RetryOnFailure'] };
const SIGNATURES: Omission = { why: 'only the signatures of git are checked', hold: 'manual' };

const OF_SOURCES: Omissions = {
  'spec.timeout': { why: 'the server has one limit for all fetches', sameAt: ['60s', '1m', '1m0s'] },
  ...each('spec', 'provider serviceAccountName', {
    why: 'an App logs in only with the Secret in source.secretRef',
    sameAt: ['generic'],
  }),
  ...each('spec', 'certSecretRef proxySecretRef', { why: "an App uses the server's authorities and proxy" }),
  'spec.insecure': { why: 'only a registry on loopback may lack TLS' },
  'spec.ignore': { why: 'an App reads every file of its folder', hold: 'manual' },
  'spec.accessFrom': NOTHING_LOST,
};

const chartFields = (spec: string): Omissions => ({
  [`${spec}.verify`]: SIGNATURES,
  [`${spec}.ignoreMissingValuesFiles`]: { why: 'an App cannot skip a missing file' },
});

const OF_DEPLOYMENTS: Omissions = {
  // Drift is repaired as it happens.
  'spec.interval': NOTHING_LOST,
  'spec.dependsOn.readyExpr': { why: 'an App waits until the other is ready', hold: 'manual' },
};

export const OMISSIONS: Readonly<Record<string, Omissions>> = {
  GitRepository: {
    ...OF_SOURCES,
    // Submodules are always checked out.
    'spec.recurseSubmodules': NOTHING_LOST,
    'spec.include': { why: 'an App has one repository; use a submodule', hold: 'suspend' },
    'spec.sparseCheckout': { why: 'an App reads every file of its folder', hold: 'manual' },
  },
  OCIRepository: {
    ...OF_SOURCES,
    'spec.verify': SIGNATURES,
    'spec.ref.semverFilter': { why: 'an App takes the newest of all the tags in its range', hold: 'suspend' },
    'spec.layerSelector.operation': NOTHING_LOST,
    'spec.layerSelector.mediaType': {
      why: 'an App does not choose among layers',
      hold: 'manual',
      sameAt: ['application/vnd.cncf.flux.content.v1.tar+gzip', 'application/vnd.cncf.helm.chart.content.v1.tar+gzip'],
    },
  },
  HelmRepository: {
    ...OF_SOURCES,
    // The URL says it too.
    'spec.type': NOTHING_LOST,
    'spec.passCredentials': { why: "a login goes only to the repository's own host" },
  },
  HelmChart: chartFields('spec'),
  // What it says about one artifact is read there, and the others give their own Apps.
  ArtifactGenerator: each('spec', 'sources artifacts', NOTHING_LOST),
  Kustomization: {
    ...OF_DEPLOYMENTS,
    'spec.retryInterval': RETRIES,
    ...each('spec', 'namePrefix nameSuffix components', { why: 'put it in a kustomization', hold: 'suspend' }),
    'spec.ignoreMissingComponents': NOTHING_LOST,
    'spec.decryption.serviceAccountName': { why: 'an App decrypts only with the age keys of a Secret' },
  },
  HelmRelease: {
    ...OF_DEPLOYMENTS,
    ...chartFields('spec.chart.spec'),
    ...each('spec', 'chart.metadata persistentClient', NOTHING_LOST),
    'spec.waitStrategy': { why: 'an App has its own rules of readiness', sameAt: ['poller'] },
    'spec.test': { why: 'tests run only with `trueup test`' },
    ...each('spec', 'install.remediation install.strategy upgrade.remediation upgrade.strategy', RETRIES),
    ...Object.assign(
      {},
      ...['spec.install', 'spec.upgrade'].map((action) => ({
        ...each(action, 'disableOpenAPIValidation disableSchemaValidation', { why: 'an App always validates' }),
        [`${action}.disableHooks`]: { why: 'an App skips all hooks or none', hold: 'manual' },
        [`${action}.disableWaitForJobs`]: { why: 'an App is ready only once its Jobs are done' },
        [`${action}.disableTakeOwnership`]: { why: 'the App needs adopt for the takeover; remove that afterwards' },
        [`${action}.serverSideApply`]: { why: 'an App always applies server-side', sameAt: [true, 'enabled', 'auto'] },
      })),
    ),
    // An App's name can always be used again.
    'spec.install.replace': NOTHING_LOST,
    'spec.upgrade.cleanupOnFail': { why: 'only rollbackOnFailure removes what a failed run has created' },
    'spec.upgrade.force': { why: 'an App patches; set replace if it may delete what cannot be patched' },
    'spec.upgrade.preserveValues': { why: 'an App has only the values that it names', hold: 'manual' },
    'spec.rollback': { why: 'a rollback has the settings of any other run' },
    'spec.uninstall': { why: 'deleting an App has no settings', sameAt: [false, 'background'] },
  },
};
