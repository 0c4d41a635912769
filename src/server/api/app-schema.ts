// The shape of an App. Its CRD and its types both come from here. See docs/reference/server.md.

import * as z from 'zod';
import { commonStatusFields } from '../../objects/status-schema.ts';
import { ignoreRule, overrideRule, resourceSelector, selector, sharedFields, validated } from '../../sources/index.ts';

const { name, chart, paramsSource, readinessRule, component } = sharedFields;
const text = z.string();
const objectName = text.regex(/^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$/).max(253);
const url = text.min(1).max(2048);
const switchFor = (description: string) => z.boolean().describe(description).optional();

const duration = text.regex(/^([0-9]{1,6}(ms|s|m|h)){1,4}$/);
/** A reference has no namespace, so it cannot leave its object's. */
export const secretRef = z.object({ name: objectName.describe('The name of a Secret in the same namespace.') });

export const git = z.object({
  url: url.describe("The repository's URL: https://, ssh:// or USER@HOST:PATH."),
  ref: text
    .min(1)
    .max(256)
    .describe(
      "A branch, a tag, a full commit SHA or a range of tags such as ^1.2. The default is the repository's default branch.",
    )
    .optional(),
  verify: z
    .object({
      secretRef: secretRef.describe('A Secret whose values are SSH or OpenPGP public keys.'),
      signed: z
        .enum(['commit', 'tag', 'both'])
        .describe('What must be signed. The default is either the commit or its tag.')
        .optional(),
    })
    .describe('Require a signature by a trusted key.')
    .optional(),
});

const source = z
  .object({
    git: git.describe('A git repository.').optional(),
    oci: z
      .object({
        url: url.regex(/^oci:\/\//).describe("The artifact's URL, as oci://HOST/REPOSITORY with no tag."),
        ref: text.min(1).max(256).describe('A tag, a digest or a range of tags. The default is latest.').optional(),
      })
      .describe('An archive of files in an OCI registry, such as `flux push artifact` creates.')
      .optional(),
    chart: chart.describe('A Helm chart from a repository.').optional(),
    path: text
      .max(1024)
      .describe("The source's folder in the repository or archive. The default is the root.")
      .optional(),
    secretRef: secretRef
      .describe(
        'A Secret with the keys username and password, bearerToken, or identity and known_hosts, and optionally ca.crt.',
      )
      .optional(),
  })
  .meta(
    validated('[has(self.git), has(self.oci), has(self.chart)].exists_one(it, it)', 'needs one of git, oci and chart'),
  );

/** The server refuses a CEL rule in lists of lists that have no bound. The renderer checks what those rules would. */
const plainSelector = selector.extend({
  matchExpressions: z
    .array(z.object(selector.shape.matchExpressions.unwrap().element.shape))
    .describe('Requirements on labels, all of which must be met.')
    .optional(),
});
const labelSelector = plainSelector.describe('Select objects by label.').optional();
const clusterSelector = plainSelector.describe('Select clusters by label.').optional();
const resources = z
  .array(resourceSelector.extend({ labelSelector }))
  .describe(
    'The objects that the rule applies to. An object must match every field of at least one entry. The default is all objects.',
  )
  .optional();

const window = z.object({
  kind: z.enum(['allow', 'deny']).describe('Whether changes are allowed or denied during the window.'),
  schedule: text.max(256).describe('When the window opens, as a five-field cron expression.'),
  duration: duration.describe('How long the window stays open, such as 2h.'),
  timeZone: text.max(64).describe("The schedule's time zone, such as Europe/Berlin. The default is UTC.").optional(),
});

const label = objectName
  .max(63)
  .describe(
    'A name for this cluster, such as prod, to distinguish it from other clusters that have an App of the same name.',
  )
  .optional();

const forge = z.object({
  type: z.enum(['github', 'gitlab', 'gitea']).describe('The kind of forge.'),
  url: url.describe("The URL of the forge's API. The default is derived from the repository's URL.").optional(),
  secretRef: secretRef.describe(
    'A Secret with the keys token, for writing statuses and comments, and webhookSecret, for verifying webhooks.',
  ),
  pullRequests: switchFor("Post the plan as a comment on each pull request that changes the App's files."),
  label,
});

const notification = z.object({
  type: z.enum(['slack', 'webhook']).describe('The kind of receiver.'),
  secretRef: secretRef.describe(
    "A Secret with the key url. For a webhook, an optional key token signs the request's body.",
  ),
  events: z
    .array(z.enum(['failure', 'recovery', 'deployment', 'approval']))
    .describe('The events to send. The default is all events.')
    .optional(),
  includeMessage: switchFor("Also send the App's status message, which may quote the App's source."),
  label,
});

/** How the source becomes objects. Each field means what it means in a project. */
const rendering = {
  environment: text.min(1).max(253).describe('If the source is a project: the environment to deploy.').optional(),
  paramsFrom: z
    .array(paramsSource.omit({ namespace: true }))
    .max(64)
    .describe(
      "Secrets and ConfigMaps in the App's namespace to read parameters from. The values are hidden in output, like a Secret's.",
    )
    .optional(),
  valuesFiles: z.array(text.min(1)).describe('YAML files of parameters, relative to source.path.').optional(),
  params: component.params,
  substitute: component.substitute,
  helm: component.helm,
  kustomize: component.kustomize,
  overrides: z
    .array(overrideRule.extend({ resources, clusterSelector }))
    .describe('Patches for the rendered objects. Every matching override applies, in order.')
    .optional(),
  ignore: z
    .array(ignoreRule.extend({ resources }))
    .describe('Rules for fields that trueup leaves to other controllers or people.')
    .optional(),
  readiness: z.array(readinessRule).describe('Rules that say when the objects of a kind are ready.').optional(),
  decryption: z
    .object({ secretRef: secretRef.describe('A Secret whose values are age identities.') })
    .describe('The keys for files that are encrypted with SOPS.')
    .optional(),
};

/** Each field means what the flag of `trueup sync` means. */
const policies = {
  prune: switchFor('Delete the objects that the source no longer declares. The default is true.'),
  maxPrune: z
    .union([z.int(), text])
    .describe(
      'Hold back a prune of more objects than this number or percentage until `trueup allow-prune`. The default is half of the app or 10, whichever is more.',
    )
    .optional(),
  createNamespace: switchFor('Create the namespaces of the app and its components if they are missing.'),
  adopt: switchFor('Take over objects that belong to another app, a Helm release or a controller.'),
  replace: switchFor('Delete and recreate objects whose immutable fields have changed.'),
  revertEdits: switchFor('Also remove undeclared fields that were added with kubectl.'),
  allowDataLoss: switchFor(
    'Allow deleting PersistentVolumeClaims, PersistentVolumes, and Namespaces or CRDs that hold objects from outside the app.',
  ),
  protectable: z
    .array(text)
    .describe(
      'Honour the annotation trueup.dev/protect only on these objects, as KIND or KIND/NAME. The default is all objects.',
    )
    .optional(),
  skipHooks: switchFor('Do not run hooks.'),
  wait: switchFor('Make each run wait until every object is ready.'),
  timeout: duration.describe('How long a run may wait. The default is 5m.').optional(),
  rollbackOnFailure: switchFor('Wait for readiness, and roll back to the last good revision if a change fails.'),
  history: z.int().min(0).max(100).describe('How many revisions to keep. The default is 10.').optional(),
  reportOnly: switchFor('Report drift, and write nothing.'),
};

export const appSpecSchema = z.object({
  source: source.describe("Where the App's manifests come from. Set exactly one of `git`, `oci` and `chart`."),
  serviceAccountName: objectName
    .describe('The ServiceAccount in the App\'s namespace whose permissions the App has. The default is "default".')
    .optional(),
  kubeConfig: z
    .object({
      secretRef: secretRef
        .extend({
          key: text
            .describe("The Secret's key that holds the kubeconfig. The default is value or kubeconfig.")
            .optional(),
        })
        .describe("A Secret with a kubeconfig, or one of Argo CD's cluster Secrets."),
    })
    .describe('Deploy to another cluster, or to the contexts of a fleet. This field cannot be added or removed later.')
    .optional(),
  namespace: name
    .max(63)
    .describe("The namespace to deploy to. The default is the App's own namespace. This field cannot be changed.")
    .optional(),
  ...rendering,
  dependsOn: z
    .array(
      z.object({
        name: name.describe("The other App's name."),
        namespace: name.describe("The other App's namespace. The default is this App's own namespace.").optional(),
      }),
    )
    .max(64)
    .describe('Apps that must be ready before a change to this App is applied.')
    .optional(),
  interval: duration.describe('How often to poll the source. The default is 30s.').optional(),
  suspend: switchFor('Stop fetching, applying and repairing drift.'),
  approval: z
    .enum(['automatic', 'manual'])
    .describe('With manual, each change waits for `trueup approve`. The default is automatic.')
    .optional(),
  windows: z
    .array(window)
    .max(32)
    .describe(
      'When changes may be applied. A deny window takes precedence. If there is an allow window, changes wait at all other times.',
    )
    .optional(),
  deletionPolicy: z
    .enum(['Orphan', 'Delete'])
    .describe('Whether deleting the App leaves its objects or deletes them. The default is Orphan.')
    .optional(),
  ...policies,
  forge: forge
    .describe('For a git source: webhooks, commit statuses and pull request comments on GitHub, GitLab or Gitea.')
    .optional(),
  notifications: z.array(notification).max(16).describe('Where to send notifications.').optional(),
});

export const appStatusSchema = z
  .object({
    ...commonStatusFields,
    message: text.describe('One sentence that says whether the App is deployed, and if not, why.'),
    commit: text.describe(
      "The version of the source that is enforced: a commit, an archive's digest or a chart's version.",
    ),
    attemptedCommit: text.describe(
      'The newest version of the source that changes the App. The conditions describe this version.',
    ),
    refresh: text.describe('The last value of the annotation trueup.dev/refresh that the server has handled.'),
    pendingPlan: z
      .object({
        id: text.describe("The plan's ID, for `trueup approve`."),
        summary: text.describe('What the plan would do, in one line.'),
      })
      .describe('The plan that waits for approval. `trueup approve` shows it.'),
    clusters: z
      .array(
        z.object({
          name: text.describe("The cluster's name in the project."),
          context: text.describe("The cluster's kubeconfig context.").optional(),
          namespace: text.describe("The app's namespace in the cluster."),
        }),
      )
      .describe('In a fleet: the clusters that have the app, so that deleting the App can remove it from each.'),
    notified: z.record(text, text).describe('What each receiver was last sent, so that no notification is repeated.'),
  })
  .partial();
