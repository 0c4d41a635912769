// The shape of an AppSet. Its CRD and its types both come from here. See docs/reference/appsets.md.

import * as z from 'zod';
import { selector, validated } from '../../sources/index.ts';
import { appSpecSchema, conditions, git, secretRef } from './app-schema.ts';

const text = z.string();
const anything = z.record(text, z.unknown());
const globs = z.array(text.min(1).max(256)).max(32);
const { serviceAccountName, interval, maxPrune } = appSpecSchema.shape;

function oneOf(...fields: string[]): Record<string, unknown> {
  const rule = `[${fields.map((field) => `has(self.${field})`).join(', ')}].exists_one(it, it)`;
  return validated(rule, `needs one of ${fields.slice(0, -1).join(', ')} and ${fields.at(-1)}`);
}

const generatorFields = {
  list: z.array(anything).describe("Each item holds one App's parameters.").optional(),
  git: git
    .extend({
      secretRef: secretRef.describe("As in an App's source.").optional(),
      folders: globs.min(1).describe('An App for each folder that matches one of these.').optional(),
      files: globs.min(1).describe('An App for each file of parameters that matches one of these.').optional(),
      exclude: globs.describe('Leave out what matches one of these, and all that is below it.').optional(),
    })
    .meta(oneOf('folders', 'files'))
    .optional(),
  clusters: z
    .object({ selector })
    .describe("An App for each Secret of the AppSet's namespace that has these labels.")
    .optional(),
  as: text.regex(/^\w+$/).max(63).describe("Put the generator's parameters under this name.").optional(),
};

const generator = z
  .object({
    ...generatorFields,
    product: z
      .array(z.object(generatorFields).meta(oneOf('list', 'git', 'clusters')))
      .min(2)
      .max(4)
      .describe('An App for each combination of what these give.')
      .optional(),
  })
  .meta(oneOf('list', 'git', 'clusters', 'product'));

export const appSetSpecSchema = z.object({
  serviceAccountName: serviceAccountName.describe('Whose rights the AppSet has. The default is "default".'),
  generators: z.array(generator).min(1).max(8).describe('Each gives Apps of its own.'),
  template: z
    .object({
      metadata: z.object({
        name: text,
        labels: z.record(text, text).optional(),
        annotations: z.record(text, text).optional(),
      }),
      spec: anything.describe("An App's spec. It is checked once the parameters are filled in."),
    })
    .describe('An App, in whose strings {{NAME}} stands for a parameter.'),
  interval,
  maxPrune,
});

export const appSetStatusSchema = z
  .object({
    observedGeneration: z.int(),
    conditions,
    message: text.describe('Why the Apps are not as generated, or that they are.'),
    apps: z.int().describe('How many Apps the generators last gave.'),
    refresh: text.describe('The value of the annotation trueup.dev/refresh that was last answered.'),
    heldPrune: z
      .object({
        id: text.describe("A hash of the Apps' names and UIDs, so that allowing it allows no other prune."),
        count: z.int(),
        apps: z.array(text).describe('The first hundred.'),
        setSize: z.int().describe('How many Apps the set had before the prune.'),
      })
      .describe('The removal that waits for `trueup allow-prune`.'),
  })
  .partial();
