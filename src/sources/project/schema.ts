// The shape of trueup.yaml. schema/project.json is generated from it.

import * as z from 'zod';
import { API_VERSION } from '../../base/formats.ts';
import { parsePath } from '../../objects/data/path.ts';
import { clusterFields, ignoreRule, overrideRule, placementRule, rollout } from './fleet-schema.ts';

const name = z
  .string()
  .regex(/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/, 'must be at most 63 lower-case letters, digits and dashes');
const label = z.string().regex(/^[A-Za-z0-9][\w.-]*$/, 'must be letters, digits, dots, dashes and underscores');
const params = z
  .record(z.string(), z.unknown())
  .describe(
    'Parameters. Maps are merged recursively with those of earlier levels, and any other value replaces the earlier one.',
  );
const valuesFiles = z
  .array(z.string().min(1))
  .describe(
    'YAML files of parameters, relative to the project file. They may be encrypted with SOPS. `params` at the same level take precedence.',
  );
const paramsSource = z.strictObject({
  kind: z.enum(['Secret', 'ConfigMap']).describe('The kind of object to read.'),
  name: z
    .string()
    .regex(/^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$/, 'must be lower-case letters, digits, dots and dashes')
    .describe("The object's name."),
  namespace: name.describe("The object's namespace. The default is the app's namespace.").optional(),
  key: z
    .string()
    .min(1)
    .describe(
      'Read only this key. It holds a YAML map of parameters or, with `param`, one string. The default is to read each key as a parameter.',
    )
    .optional(),
  param: z
    .string()
    .refine((text) => parsePath(text)?.every((step) => typeof step === 'string'), 'must be keys joined by dots')
    .describe('The parameter that receives what is read, such as auth.password.')
    .optional(),
  optional: z.boolean().describe('Continue if the object or its key is missing.').optional(),
});
/** Weakest first. */
const paramsFields = {
  paramsFrom: z
    .array(paramsSource)
    .describe(
      "Secrets and ConfigMaps in the target cluster to read parameters from. The values are hidden in output, like a Secret's.",
    )
    .optional(),
  valuesFiles: valuesFiles.optional(),
  params: params.optional(),
};
const paramsSchema = z
  .union([z.string().min(1), z.record(z.string(), z.unknown())], 'must be a JSON Schema, or the path of one')
  .describe('A JSON Schema for the parameters, or the path of a file that holds one.');
const componentNamespace = name.describe(
  "The namespace for the component's objects that do not name one, and for a chart's release. The default is the app's namespace.",
);
const rules = {
  overrides: z
    .array(overrideRule)
    .describe('Patches for the rendered objects. Every matching override applies, in order.')
    .optional(),
  ignore: z
    .array(ignoreRule)
    .describe('Rules for fields that trueup leaves to other controllers or people.')
    .optional(),
};
const enabled = z
  .boolean()
  .describe('Set to false to leave the component out, which prunes its objects. The default is true.');
const restartOnConfigChange = z
  .boolean()
  .describe(
    "Restart a Deployment, StatefulSet or DaemonSet when one of the app's ConfigMaps or Secrets that it uses changes.",
  );

const chart = z.strictObject({
  repository: z
    .string()
    .regex(/^(https?|oci):\/\//, 'must start with https:// or oci://')
    .describe("The repository's https:// or oci:// URL, without the chart's name."),
  name: label.describe("The chart's name."),
  version: z
    .string()
    .describe('A version or a range of versions, as in Chart.yaml. The default is the newest version.')
    .optional(),
});

const component = z
  .strictObject({
    path: z
      .string()
      .min(1)
      .describe(
        'A file or folder, relative to the project file: manifests, a kustomization, a chart, Jsonnet or a module. A component has either `path` or `chart`.',
      )
      .optional(),
    chart: chart.describe('A Helm chart from a repository.').optional(),
    namespace: componentNamespace.optional(),
    ...paramsFields,
    paramsSchema: paramsSchema.optional(),
    substitute: z
      .boolean()
      .describe("Replace ${name} in the rendered objects with parameters, like Flux's postBuild.")
      .optional(),
    dependsOn: z
      .array(label)
      .describe('Components that must be ready before this component is applied. Deletion runs in reverse order.')
      .optional(),
    enabled: enabled.optional(),
    restartOnConfigChange: restartOnConfigChange.optional(),
    helm: z
      .strictObject({
        release: name
          .describe("The release's name. The default is the name of the component, or of the App.")
          .optional(),
        hooks: z
          .enum(['run', 'refuse', 'skip'])
          .describe("Run the chart's hooks, refuse a chart that has hooks, or skip them. The default is run.")
          .optional(),
        crds: z
          .enum(['upgrade', 'create', 'skip'])
          .describe(
            "Create and upgrade the CRDs in the chart's crds/ folder, only create them, or skip them. The default is upgrade.",
          )
          .optional(),
      })
      .describe('Settings for a Helm chart.')
      .optional(),
    kustomize: z
      .strictObject({
        helmCharts: z.boolean().describe('Render the helmCharts field of the kustomization.').optional(),
        filesAbove: z.boolean().describe('Let the kustomization read files outside its folder.').optional(),
      })
      .describe('Settings for a kustomization.')
      .optional(),
  })
  .meta({ oneOf: [{ required: ['path'] }, { required: ['chart'] }] });

const cluster = z.strictObject({
  context: z.string().min(1).describe("The kubeconfig context. The default is the cluster's name.").optional(),
  server: z
    .url()
    .describe("The API server's URL. trueup refuses to run if the context points to another server.")
    .optional(),
  namespace: name
    .describe("The app's namespace in this cluster. The default is the environment's namespace.")
    .optional(),
  valuesFiles: valuesFiles.optional(),
  params: params.optional(),
  ...clusterFields,
});

const environment = z.strictObject({
  context: z.string().min(1).describe('The kubeconfig context. The default is the current context.').optional(),
  server: z
    .url()
    .describe("The API server's URL. trueup refuses to run if the context points to another server.")
    .optional(),
  namespace: name.describe("The app's namespace. The default is the context's namespace.").optional(),
  ...paramsFields,
  components: z
    .record(
      label,
      z.strictObject({ namespace: componentNamespace.optional(), ...paramsFields, enabled: enabled.optional() }),
    )
    .describe("Changes to the project's components in this environment, by component name.")
    .optional(),
  restartOnConfigChange: restartOnConfigChange.optional(),
  clusters: z
    .record(label, cluster)
    .describe("The environment's clusters, by name. An environment that has clusters is a fleet.")
    .optional(),
  placement: z
    .array(placementRule)
    .describe(
      'In a fleet: which clusters get which objects. The first rule that selects an object applies. An object that no rule selects goes to every cluster.',
    )
    .optional(),
  ...rules,
  rollout: rollout.describe('In a fleet: the order in which clusters are updated.').optional(),
});

const readinessRule = z.strictObject({
  kind: z
    .string()
    .regex(/^[A-Z][\w.-]*$/, 'must be KIND or KIND.GROUP')
    .describe('The kind that the rule is for, as KIND or KIND.GROUP.'),
  ready: z
    .string()
    .describe('A CEL expression that is true when the object is ready. It can use self, metadata, spec and status.'),
  failed: z
    .string()
    .describe('A CEL expression that is true when the object has failed, so that trueup stops waiting.')
    .optional(),
});

export const projectSchema = z
  .strictObject({
    apiVersion: z.literal(API_VERSION).describe("The version of this file's format."),
    kind: z.literal('Project').describe('The kind of this file.'),
    name: name.describe("The app's name."),
    ...paramsFields,
    paramsSchema: paramsSchema.optional(),
    components: z.record(label, component).describe('The sources that make up the app, by component name.'),
    ...rules,
    environments: z
      .record(label, environment)
      .describe('The places that the app is deployed to, by environment name.')
      .optional(),
    readiness: z.array(readinessRule).describe('Rules that say when the objects of a kind are ready.').optional(),
    restartOnConfigChange: restartOnConfigChange.optional(),
  })
  .describe('A trueup project');

/** What an App, which runs a source with no project file, has in common with a project. */
export const sharedFields = { name, chart, paramsSource, readinessRule, component: component.shape };

export type ProjectFile = z.infer<typeof projectSchema>;
export type ParamsSource = z.infer<typeof paramsSource>;

export function jsonSchema(): object {
  return z.toJSONSchema(projectSchema, { target: 'draft-7' });
}
