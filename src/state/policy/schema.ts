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
    annotation: text.optional(),
    field: field.optional(),
    value: z.union([z.string(), z.boolean(), z.number()]).optional(),
    acknowledged: text.optional(),
  })
  .refine(
    ({ annotation, field: named }) => (annotation === undefined) !== (named === undefined),
    'needs either annotation or field',
  );

const kindPolicy = z.strictObject({
  kind: text,
  preset: z.enum(['trueup', 'gardener', 'cluster-api', 'none']).optional(),
  select: z.boolean().optional(),
  selector: selector.optional(),
  status: z.array(field).optional(),
  references: z.array(z.strictObject({ path, kind: text.optional(), namespace: text.optional() })).optional(),
  owned: z.array(text).optional(),
  recreated: z.array(text).optional(),
  pause: pause.optional(),
});

/** As a checkpoint or a journal stores it: the kind is spelt in full, and the preset is decided. */
export const resolvedKindPolicy = z.object({
  ...kindPolicy.shape,
  /** The kind is not selected. Its objects are saved only if a saved object owns them or refers to them. */
  isIncidental: z.boolean().optional(),
  isClusterScoped: z.boolean().optional(),
});

export const statePolicySchema = z.strictObject({
  apiVersion: z.literal(API_VERSION),
  kind: z.literal('StatePolicy'),
  metadata: z.looseObject({}).optional(),
  kinds: z.array(kindPolicy).min(1, 'is empty'),
});

export type KindPolicy = z.infer<typeof kindPolicy>;
export type ResolvedKindPolicy = z.infer<typeof resolvedKindPolicy>;
export type PausePolicy = z.infer<typeof pause>;
