// A StatePolicy: what is saved of each kind, and how it is paused. See docs/reference/state.md.

import * as z from 'zod';
import { API_VERSION } from '../../base/formats.ts';
import { parsePath } from '../../objects/data/path.ts';
import { selector } from '../../sources/index.ts';

const text = z.string().min(1);
const isField = (written: string): boolean => parsePath(written)?.every((step) => typeof step === 'string') ?? false;
const field = text.refine(isField, 'must be the path of one field, with no list on the way');
const path = text.refine((written) => parsePath(written) !== undefined, 'must be a path, such as status.items[*].ref');

const pause = z
  .strictObject({
    annotation: text
      .describe('The annotation that pauses an object. Set exactly one of `annotation` and `field`.')
      .optional(),
    field: field.describe('The path of the field that pauses an object, such as spec.suspend.').optional(),
    value: z
      .union([z.string(), z.boolean(), z.number()])
      .describe('The value that means paused. The default is true.')
      .optional(),
    acknowledged: text
      .describe(
        'A CEL expression that is true once the operator has stopped. Without it, a move waits until nothing has changed for two seconds.',
      )
      .optional(),
  })
  .refine(
    ({ annotation, field: named }) => (annotation === undefined) !== (named === undefined),
    'needs either annotation or field',
  );

const kindPolicy = z.strictObject({
  kind: text.describe('The kind, as KIND or KIND.GROUP.'),
  preset: z
    .enum(['trueup', 'gardener', 'cluster-api', 'none'])
    .describe(
      'Defaults for a known family of operators. By default, trueup uses the preset that fits the kind, if any.',
    )
    .optional(),
  select: z
    .boolean()
    .describe(
      'Set to false to save an object of this kind only if a saved object owns it or refers to it. The default is true.',
    )
    .optional(),
  selector: selector.describe('Save only the objects with these labels.').optional(),
  status: z
    .array(field)
    .describe('The paths of the status fields to save, relative to status. The default is the whole status.')
    .optional(),
  references: z
    .array(
      z.strictObject({
        path: path.describe(
          'The path of the reference, such as status.volumes[*].ref. It leads to a kind and a name, or to a bare name.',
        ),
        kind: text.describe('For a bare name: the kind of the object that it names.').optional(),
        namespace: text
          .describe('For a bare name in a cluster-scoped object: the namespace of the object that it names.')
          .optional(),
      }),
    )
    .describe('Fields that refer to other objects, which are then saved too.')
    .optional(),
  owned: z
    .array(text)
    .describe('The kinds of owned objects to save besides custom resources. The default is Secret and ConfigMap.')
    .optional(),
  recreated: z
    .array(text)
    .describe("Owned custom kinds that are not saved, because the operator recreates them. '*' means all.")
    .optional(),
  pause: pause.describe('How to make the operator leave an object alone during a restore or a move.').optional(),
});

/** As a checkpoint or a journal stores it: the kind is spelt in full, and the preset is decided. */
export const resolvedKindPolicy = z.object({
  ...kindPolicy.shape,
  /** The kind is not selected. Its objects are saved only if a saved object owns them or refers to them. */
  isIncidental: z.boolean().optional(),
  isClusterScoped: z.boolean().optional(),
});

export const statePolicySchema = z.strictObject({
  apiVersion: z.literal(API_VERSION).describe("The version of this file's format."),
  kind: z.literal('StatePolicy').describe('The kind of this file.'),
  metadata: z.looseObject({}).describe('Accepted, and not used.').optional(),
  kinds: z.array(kindPolicy).min(1, 'is empty').describe('The kinds to save.'),
});

export type KindPolicy = z.infer<typeof kindPolicy>;
export type ResolvedKindPolicy = z.infer<typeof resolvedKindPolicy>;
export type PausePolicy = z.infer<typeof pause>;
