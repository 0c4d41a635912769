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
  .describe('Parameters. Maps merge deeply with earlier ones; anything else replaces.');
const valuesFiles = z
  .array(z.string().min(1))
  .describe('Files of parameters, relative to this file. SOPS may encrypt them. `params` beside them win.');
const paramsSource = z.strictObject({
  kind: z.enum(['Secret', 'ConfigMap']),
  name: z.string().regex(/^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$/, 'must be lower-case letters, digits, dots and dashes'),
  namespace: name.describe("The default is the app's.").optional(),
  key: z.string().min(1).describe('Only this key: a YAML map of parameters, or with `param` one text.').optional(),
  param: z
    .string()
    .refine((text) => parsePath(text)?.every((step) => typeof step === 'string'), 'must be keys joined by dots')
    .describe('Where it goes among the parameters, such as auth.password.')
    .optional(),
  optional: z.boolean().describe('The object or its key may be missing.').optional(),
});
/** Weakest first. */
const paramsFields = {
  paramsFrom: z
    .array(paramsSource)
    .describe("Parameters from the target cluster. They are hidden like a Secret's values.")
    .optional(),
  valuesFiles: valuesFiles.optional(),
  params: params.optional(),
};
const paramsSchema = z
  .union([z.string().min(1), z.record(z.string(), z.unknown())], 'must be a JSON Schema, or the path of one')
  .describe('A JSON Schema for the parameters, or the path of a file that holds one.');
const componentNamespace = name.describe(
  "For its objects that name none, and a chart's release. The default is the app's.",
);
const rules = {
  overrides: z.array(overrideRule).describe('Patches. All that match apply, in order.').optional(),
  ignore: z.array(ignoreRule).describe('Fields that are left to others.').optional(),
};
const enabled = z.boolean().describe('False leaves the component out, and so prunes it.');
const restartOnConfigChange = z
  .boolean()
  .describe('Roll a workload when a ConfigMap or Secret of the app that it uses changes.');

const chart = z.strictObject({
  repository: z
    .string()
    .regex(/^(https?|oci):\/\//, 'must start with https:// or oci://')
    .describe("An https:// or oci:// URL, without the chart's name."),
  name: label,
  version: z.string().describe('A version or a range, as in Chart.yaml. The default is the newest.').optional(),
});

const component = z
  .strictObject({
    path: z
      .string()
      .min(1)
      .describe('A file or folder, relative to this file: manifests, a kustomization, a chart, Jsonnet or a module.')
      .optional(),
    chart: chart.describe('A chart from a repository, in place of a path.').optional(),
    namespace: componentNamespace.optional(),
    ...paramsFields,
    paramsSchema: paramsSchema.optional(),
    substitute: z.boolean().describe('Fill ${name} in its objects with the parameters, as Flux does.').optional(),
    dependsOn: z.array(label).describe('Components that must be ready before this one is written.').optional(),
    enabled: enabled.optional(),
    restartOnConfigChange: restartOnConfigChange.optional(),
    helm: z
      .strictObject({
        release: name.describe("The release's name. The default is the component's.").optional(),
        hooks: z
          .enum(['run', 'refuse', 'skip'])
          .describe("What to do about the chart's hooks. The default is run.")
          .optional(),
        crds: z
          .enum(['upgrade', 'create', 'skip'])
          .describe('What to do about the CRDs in crds/. The default is upgrade.')
          .optional(),
      })
      .optional(),
    kustomize: z
      .strictObject({
        helmCharts: z.boolean().describe("Render the kustomization's helmCharts.").optional(),
        filesAbove: z.boolean().describe('Let it read files outside its own folder.').optional(),
      })
      .optional(),
  })
  .meta({ oneOf: [{ required: ['path'] }, { required: ['chart'] }] });

const cluster = z.strictObject({
  context: z.string().min(1).describe("The kubeconfig context. The default is the cluster's name.").optional(),
  server: z.url().describe('If the context leads to another server, the run is refused.').optional(),
  namespace: name.describe("The default is the environment's.").optional(),
  valuesFiles: valuesFiles.optional(),
  params: params.optional(),
  ...clusterFields,
});

const environment = z.strictObject({
  context: z.string().min(1).describe('The kubeconfig context. The default is the current one.').optional(),
  server: z.url().describe('If the context leads to another server, the run is refused.').optional(),
  namespace: name.describe("The app's namespace. The default is the context's.").optional(),
  ...paramsFields,
  components: z
    .record(
      label,
      z.strictObject({ namespace: componentNamespace.optional(), ...paramsFields, enabled: enabled.optional() }),
    )
    .optional(),
  restartOnConfigChange: restartOnConfigChange.optional(),
  clusters: z.record(label, cluster).describe('Makes the environment a fleet.').optional(),
  placement: z
    .array(placementRule)
    .describe('The first rule that is about an object decides. With none, it goes to every cluster.')
    .optional(),
  ...rules,
  rollout: rollout.optional(),
});

const readinessRule = z.strictObject({
  kind: z
    .string()
    .regex(/^[A-Z][\w.-]*$/, 'must be KIND or KIND.GROUP')
    .describe('KIND or KIND.GROUP.'),
  ready: z.string().describe('CEL over self, metadata, spec and status: true when the object is ready.'),
  failed: z.string().describe('CEL: true when waiting is of no use.').optional(),
});

export const projectSchema = z
  .strictObject({
    apiVersion: z.literal(API_VERSION),
    kind: z.literal('Project'),
    name: name.describe("The app's name."),
    ...paramsFields,
    paramsSchema: paramsSchema.optional(),
    components: z.record(label, component),
    ...rules,
    environments: z.record(label, environment).optional(),
    readiness: z.array(readinessRule).optional(),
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
