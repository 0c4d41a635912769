// A StatePolicy: what is saved of each kind, and how it is paused. See docs/state.md.

import * as z from 'zod';
import { failOn, messageOf, TrueupError } from '../../base/errors.ts';
import { API_VERSION } from '../../base/formats.ts';
import { parsePath } from '../../objects/data/path.ts';
import { compile } from '../../objects/readiness/rules.ts';
import { selectorFlaw } from '../../objects/selectors.ts';
import { decodeText } from '../../objects/data/text.ts';
import { isMap } from '../../objects/data/values.ts';
import { parseDocuments } from '../../objects/yaml/documents.ts';
import { readBytes } from '../../sources/files.ts';
import { selector } from '../../sources/project/fleet-schema.ts';
import { complainerFor, schemaProblems } from '../../sources/schema-problems.ts';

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
  selector: selector.optional(),
  status: z.array(field).optional(),
  references: z.array(z.strictObject({ path, kind: text.optional() })).optional(),
  owned: z.array(text).optional(),
  pause: pause.optional(),
});

const statePolicy = z.strictObject({
  apiVersion: z.literal(API_VERSION),
  kind: z.literal('StatePolicy'),
  metadata: z.looseObject({}).optional(),
  kinds: z.array(kindPolicy).min(1, 'is empty'),
});

export type KindPolicy = z.infer<typeof kindPolicy>;
export type PausePolicy = z.infer<typeof pause>;

export async function readStatePolicy(file: string): Promise<KindPolicy[]> {
  const [document, ...others] = parseDocuments(decodeText(await readBytes(file), file), file);
  if (!document || others.length > 0 || !isMap(document.value))
    throw new TrueupError({ file, message: 'must hold one StatePolicy' });
  const problem = complainerFor(document.origin);
  const problems = schemaProblems(statePolicy, document.value, problem);
  const kinds = problems.length > 0 ? [] : (document.value.kinds as KindPolicy[]);
  for (const [index, policy] of kinds.entries()) {
    const flaw = selectorFlaw(policy.selector ?? {});
    if (flaw) problems.push(problem(['kinds', index, 'selector'], flaw));
    if (policy.pause?.acknowledged)
      await compile(policy.pause.acknowledged).catch((error: unknown) =>
        problems.push(problem(['kinds', index, 'pause', 'acknowledged'], messageOf(error))),
      );
  }
  failOn(problems);
  return kinds;
}
