// A shared object, such as a CRD from a chart's `crds/`, may be declared by several apps. It is a member of the one that
// last changed it. The others leave it as it is, until their own declaration of it changes.

import { firstRemoval } from '../../../objects/crd-changes.ts';
import { CRD } from '../../../objects/identity.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { isShared } from '../../../objects/well-known.ts';
import type { FieldChange } from '../../model/changes.ts';
import { updatePolicyOf, type DesiredObject } from '../../model/desired-object.ts';
import type { Inventory } from '../../model/inventory.ts';
import type { Policy } from '../../model/policy.ts';
import { skippedStep, type Step } from '../../model/steps.ts';

interface SharedContext {
  readonly policy: Pick<Policy, 'adopt'>;
  readonly inventory: Inventory;
  readonly isRollback?: boolean | undefined;
}

/** The step for a shared object that exists, if it is decided with no dry run. */
export function sharedStep(
  context: SharedContext,
  desired: DesiredObject,
  live: KubeObject,
  isOurs: boolean,
): Step | undefined {
  const { policy, inventory, isRollback } = context;
  const isKnown = inventory.get(desired.key)?.digest === desired.digest;
  if (!isOurs && (isKnown || isRollback || updatePolicyOf(desired.object) === 'on-delete'))
    return leftToOthers(context, desired, live);
  const mayRemove = isOurs ? !isRollback : policy.adopt === 'always';
  const removal = mayRemove || desired.kind !== CRD ? undefined : firstRemoval(live, desired.object);
  if (!removal) return undefined;
  const message = `it is shared, and the declared one lacks ${removal}`;
  return { ...skippedStep({ desired, live }), protectedBy: { code: 'Shared', message } };
}

/** The step for a shared object that has another owner, once a dry run has shown what adopting it would change. */
export function sharedAdoption(context: SharedContext, step: Step & { live: KubeObject }, owner: string): Step {
  const { desired, live, fields = [] } = step;
  const isOurMark = ({ path }: FieldChange): boolean => path.startsWith('metadata.annotations["trueup.dev/');
  if (fields.every(isOurMark)) return leftToOthers(context, desired, live);
  if (isShared(live.metadata) || context.policy.adopt === 'always') return step;
  return { ...skippedStep(step), fields, protectedBy: { code: 'Shared', message: `it belongs to ${owner}` } };
}

function leftToOthers({ inventory }: SharedContext, desired: DesiredObject, { metadata }: KubeObject): Step {
  const known = inventory.get(desired.key);
  const entry = { uid: metadata.uid ?? '', digest: desired.digest, time: '', fields: '{}', shared: true } as const;
  return { ...skippedStep({ desired }), entry: known?.digest === desired.digest ? known : entry };
}
