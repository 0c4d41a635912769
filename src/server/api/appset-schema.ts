// The shape of an AppSet. Its CRD and its types both come from here. See docs/reference/appsets.md.

import * as z from 'zod';
import { commonStatusFields } from '../../objects/status-schema.ts';
import { selector, validated } from '../../sources/index.ts';
import { appSpecSchema, git, secretRef } from './app-schema.ts';

const text = z.string();
const anything = z.record(text, z.unknown());
const globs = z.array(text.min(1).max(256)).max(32);
const { serviceAccountName, interval, maxPrune } = appSpecSchema.shape;

function oneOf(...fields: string[]): Record<string, unknown> {
  const rule = `[${fields.map((field) => `has(self.${field})`).join(', ')}].exists_one(it, it)`;
  return validated(rule, `needs one of ${fields.slice(0, -1).join(', ')} and ${fields.at(-1)}`);
}

const generatorFields = {
  list: z.array(anything).describe('Generate an App for each item. An item is a map of parameters.').optional(),
  git: git
    .extend({
      secretRef: secretRef.describe("A Secret with the repository's credentials, as in an App's source.").optional(),
      folders: globs.min(1).describe('Generate an App for each folder that matches one of these globs.').optional(),
      files: globs
        .min(1)
        .describe('Generate an App for each YAML or JSON file of parameters that matches one of these globs.')
        .optional(),
      exclude: globs
        .describe('Leave out the paths that match one of these globs, and everything below them.')
        .optional(),
    })
    .meta(oneOf('folders', 'files'))
    .describe('Generate Apps from the folders or files of a git repository. Set exactly one of `folders` and `files`.')
    .optional(),
  clusters: z
    .object({ selector: selector.describe('The labels that a Secret must have.') })
    .describe("Generate an App for each matching Secret in the AppSet's namespace.")
    .optional(),
  as: text.regex(/^\w+$/).max(63).describe("Nest the generator's parameters under this name.").optional(),
};

const generator = z
  .object({
    ...generatorFields,
    product: z
      .array(z.object(generatorFields).meta(oneOf('list', 'git', 'clusters')))
      .min(2)
      .max(4)
      .describe('Generate an App for each combination of the results of two to four generators.')
      .optional(),
  })
  .meta(oneOf('list', 'git', 'clusters', 'product'));

export const appSetSpecSchema = z.object({
  serviceAccountName: serviceAccountName.describe(
    'The ServiceAccount whose permissions the AppSet uses to read Secrets and write Apps. The default is "default".',
  ),
  generators: z
    .array(generator)
    .min(1)
    .max(8)
    .describe(
      'Each generator produces one set of parameters for each App. A generator has exactly one of `list`, `git`, `clusters` and `product`.',
    ),
  template: z
    .object({
      metadata: z
        .object({
          name: text.describe("The App's name."),
          labels: z.record(text, text).describe("The App's labels.").optional(),
          annotations: z.record(text, text).describe("The App's annotations.").optional(),
        })
        .describe("The App's metadata."),
      spec: anything.describe("The App's spec. It is validated after the parameters are filled in."),
    })
    .describe('The App to generate. In its strings, {{NAME}} is replaced by the parameter NAME.'),
  interval: interval.describe('How often to poll the repositories of git generators. The default is 30s.'),
  maxPrune: maxPrune.describe(
    'Hold back the removal of more Apps than this number or percentage until `trueup allow-prune`. The default is half of the Apps or 10, whichever is more, and 0 if the generators produce nothing.',
  ),
});

export const appSetStatusSchema = z
  .object({
    ...commonStatusFields,
    message: text.describe('One sentence that says whether the Apps match the generators, and if not, why.'),
    apps: z.int().describe('How many Apps the generators last produced.'),
    refresh: text.describe('The last value of the annotation trueup.dev/refresh that the server has handled.'),
    heldPrune: z
      .object({
        id: text.describe("A hash of the Apps' names and UIDs, so that an approval covers exactly these Apps."),
        count: z.int().describe('How many Apps would be removed.'),
        apps: z.array(text).describe('The names of the first 100 Apps that would be removed.'),
        setSize: z.int().describe('How many Apps the AppSet had before the removal was held back.'),
      })
      .describe('The removal of Apps that waits for `trueup allow-prune`.'),
  })
  .partial();
