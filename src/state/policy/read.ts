// Reads a StatePolicy from a file.

import { failOn, messageOf, TrueupError } from '../../base/errors.ts';
import { isMap } from '../../objects/data/values.ts';
import { compileCel } from '../../objects/readiness/rules.ts';
import { selectorError } from '../../objects/selectors.ts';
import { problemFactory, readDocuments, schemaProblems } from '../../sources/index.ts';
import { statePolicySchema, type KindPolicy } from './schema.ts';

export async function readStatePolicy(file: string): Promise<KindPolicy[]> {
  const [document, ...others] = await readDocuments(file);
  if (!document || others.length > 0 || !isMap(document.value))
    throw new TrueupError({ code: 'InvalidObject', file, message: 'must hold one StatePolicy' });
  const problem = problemFactory(document.origin, 'InvalidObject');
  const problems = schemaProblems(statePolicySchema, document.value, problem);
  const kinds = problems.length > 0 ? [] : (document.value.kinds as KindPolicy[]);
  for (const [index, policy] of kinds.entries()) {
    const flaw = selectorError(policy.selector ?? {});
    if (flaw) problems.push(problem(['kinds', index, 'selector'], flaw));
    if (policy.pause?.acknowledged)
      await compileCel(policy.pause.acknowledged).catch((error: unknown) =>
        problems.push(problem(['kinds', index, 'pause', 'acknowledged'], messageOf(error))),
      );
  }
  failOn(problems);
  return kinds;
}
