// The shape of an App. Its CRD and its types both come from here. See docs/reference/server.md.

import * as z from 'zod';
import { ignoreRule, overrideRule, resourceSelector, selector, sharedFields, validated } from '../../sources/index.ts';

const { name, chart, paramsSource, readinessRule, component } = sharedFields;
const text = z.string();
const objectName = text.regex(/^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$/).max(253);
const url = text.min(1).max(2048);
const switchFor = (description: string) => z.boolean().describe(description).optional();

const duration = text.regex(/^([0-9]{1,6}(ms|s|m|h)){1,4}$/);
/** A reference has no namespace, so it cannot leave its object's. */
export const secretRef = z.object({ name: objectName });

export const git = z.object({
  url: url.describe('An https:// or ssh:// URL, or USER@HOST:PATH.'),
  ref: text
    .min(1)
    .max(256)
    .describe("A branch, a tag, a commit or a range of tags. The default is the repository's own.")
    .optional(),
  verify: z
    .object({
      secretRef: secretRef.describe('Each of its values holds SSH or OpenPGP public keys.'),
      signed: z.enum(['commit', 'tag', 'both']).describe('The default is the commit or its tag.').optional(),
    })
    .describe('Take only what one of these keys has signed.')
    .optional(),
});

const source = z
  .object({
    git: git.optional(),
    oci: z
      .object({
        url: url.regex(/^oci:\/\//).describe('oci://HOST/REPOSITORY, with no tag.'),
        ref: text.min(1).max(256).describe('A tag, a digest or a range of tags. The default is latest.').optional(),
      })
      .describe('An archive of files in a registry, such as `flux push artifact` makes.')
      .optional(),
    chart: chart.describe('A chart from a repository.').optional(),
    path: text.max(1024).describe('The folder in the repository or the archive. The default is its root.').optional(),
    secretRef: secretRef.describe('Has username and password, bearerToken, or identity and known_hosts.').optional(),
  })
  .meta(
    validated('[has(self.git), has(self.oci), has(self.chart)].exists_one(it, it)', 'needs one of git, oci and chart'),
  );

/** The server refuses a CEL rule in lists of lists that have no bound. The renderer checks what those rules would. */
const labelSelector = selector
  .extend({ matchExpressions: z.array(z.object(selector.shape.matchExpressions.unwrap().element.shape)).optional() })
  .optional();
const resources = z
  .array(resourceSelector.extend({ labelSelector }))
  .describe('The objects that match any of these. The default is all.')
  .optional();

const window = z.object({
  kind: z.enum(['allow', 'deny']),
  schedule: text.max(256).describe('When it opens, as five fields of cron.'),
  duration,
  timeZone: text.max(64).describe('Such as Europe/Berlin. The default is UTC.').optional(),
});

const label = objectName
  .max(63)
  .describe('Tells this cluster from others that have an App of the same name.')
  .optional();

const forge = z.object({
  type: z.enum(['github', 'gitlab', 'gitea']),
  url: url.describe("The forge's API. The default follows from the repository's URL.").optional(),
  secretRef: secretRef.describe('Its `token` writes statuses and comments, and its `webhookSecret` signs webhooks.'),
  pullRequests: switchFor('Comment the plan on each pull request that touches the App.'),
  label,
});

const notification = z.object({
  type: z.enum(['slack', 'webhook']),
  secretRef: secretRef.describe('Has `url`, and for a webhook optionally `token`, which signs the body.'),
  events: z
    .array(z.enum(['failure', 'recovery', 'deployment', 'approval']))
    .describe('The default is all of them.')
    .optional(),
  includeMessage: switchFor("Also send the App's status message, which may quote its source."),
  label,
});

/** How the source becomes objects. Each field means what it means in a project. */
const rendering = {
  environment: text.min(1).max(253).describe("One of the project's environments.").optional(),
  paramsFrom: z
    .array(paramsSource.omit({ namespace: true }))
    .max(64)
    .describe("Parameters from the App's namespace. They are hidden like a Secret's values.")
    .optional(),
  valuesFiles: z.array(text.min(1)).describe('Files of parameters, relative to source.path.').optional(),
  params: component.params,
  substitute: component.substitute,
  helm: component.helm,
  kustomize: component.kustomize,
  overrides: z
    .array(overrideRule.extend({ resources, clusterSelector: labelSelector }))
    .describe('Patches. All that match apply, in order.')
    .optional(),
  ignore: z.array(ignoreRule.extend({ resources })).describe('Fields that are left to others.').optional(),
  readiness: z.array(readinessRule).optional(),
  decryption: z
    .object({ secretRef: secretRef.describe('Each of its values holds age identities.') })
    .describe('For files that SOPS has encrypted.')
    .optional(),
};

/** Each field means what the flag of `trueup sync` means. */
const policies = {
  prune: switchFor('Delete objects that are no longer declared. The default is true.'),
  maxPrune: z
    .union([z.int(), text])
    .describe('Hold back a larger prune: a number or a percentage. The default is half, and at least 10.')
    .optional(),
  createNamespace: switchFor("Create the app's and its components' namespaces if they are missing."),
  adopt: switchFor('Take over objects from another app, a Helm release or a controller.'),
  replace: switchFor('Delete and create again what cannot be changed in place.'),
  revertEdits: switchFor('Also remove fields that were added by hand with kubectl.'),
  allowDataLoss: switchFor("Delete claims and volumes, and Namespaces and CRDs that hold others' objects."),
  protectable: z.array(text).describe('Honour trueup.dev/protect only on these, as KIND or KIND/NAME.').optional(),
  skipHooks: switchFor('Run no hook.'),
  wait: switchFor('Let each run last until everything is ready.'),
  timeout: duration.describe('How long a run may wait. The default is 5m.').optional(),
  rollbackOnFailure: switchFor('Wait, and when a source fails return to the last good revision.'),
  history: z.int().min(0).max(100).describe('How many revisions to keep. The default is 10.').optional(),
  reportOnly: switchFor('Report drift, and write nothing.'),
};

export const appSpecSchema = z.object({
  source,
  serviceAccountName: objectName.describe('Whose rights the App has. The default is "default".').optional(),
  kubeConfig: z
    .object({ secretRef: secretRef.extend({ key: text.describe('The default is value or kubeconfig.').optional() }) })
    .describe("Another cluster, or a fleet's contexts: a kubeconfig, or one of Argo CD's cluster Secrets.")
    .optional(),
  namespace: name.max(63).describe("The app's namespace. The default is the App's.").optional(),
  ...rendering,
  dependsOn: z
    .array(z.object({ name, namespace: name.optional() }))
    .max(64)
    .describe('Apps that must be ready before a change of this one is applied.')
    .optional(),
  interval: duration.describe('How often to ask the source for news. The default is 30s.').optional(),
  suspend: switchFor('Neither fetch, apply nor repair.'),
  approval: z.enum(['automatic', 'manual']).describe('With manual, a change waits for `trueup approve`.').optional(),
  windows: z.array(window).max(32).describe('When changes may be applied.').optional(),
  deletionPolicy: z
    .enum(['Orphan', 'Delete'])
    .describe('What deleting the App does to its objects. The default is Orphan.')
    .optional(),
  ...policies,
  forge: forge.describe('Webhooks, commit statuses and comments, for a git source.').optional(),
  notifications: z.array(notification).max(16).optional(),
});

export const conditions = z
  .array(z.object({ type: text, status: text, reason: text, message: text, lastTransitionTime: text }))
  .meta({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['type'] });

export const appStatusSchema = z
  .object({
    observedGeneration: z.int(),
    conditions,
    message: text.describe('Why the App is not deployed, or that it is.'),
    commit: text.describe("What is enforced: a commit, an archive's digest, or a chart's version."),
    attemptedCommit: text.describe('The newest that has changed the App, or would. The conditions are about this one.'),
    refresh: text.describe('The value of the annotation trueup.dev/refresh that was last answered.'),
    pendingPlan: z
      .object({ id: text, summary: text })
      .describe('The plan that waits for approval. `trueup approve` shows it.'),
    clusters: z
      .array(z.object({ name: text, context: text.optional(), namespace: text }))
      .describe("A fleet's clusters, from which deleting the App removes it."),
    notified: z.record(text, text).describe('What each receiver was last told, so that nothing is said twice.'),
  })
  .partial();
