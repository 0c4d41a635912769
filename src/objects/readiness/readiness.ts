import { explain, isOutdated, syncErrorOf, trueCondition } from '../conditions.ts';
import { isBuiltInGroup, kindKey, kindKeyOf, refOf, type GroupKind } from '../identity.ts';
import type { KubeObject } from '../types.ts';
import { BUILT_IN_RULES } from './built-in.ts';
import { customReadiness, isStatic } from './custom-resources.ts';
import { failed, progressing, ready, suspended, UNOBSERVED, type Readiness } from './state.ts';
import { suspensionOf } from './suspension.ts';

type Rule = (object: KubeObject) => Readiness;

/** False for kinds that are ready as soon as they exist, such as ConfigMaps. */
export function hasReadiness(kind: GroupKind): boolean {
  return BUILT_IN_RULES.has(kindKey(kind)) || !isBuiltInGroup(kind.group);
}

/** A user's rule takes the place of the kind's own, and of the conditions `Stalled` and `Reconciling`. */
export function readinessOf(object: KubeObject, userRule?: Rule): Readiness {
  if (object.metadata.deletionTimestamp) return { state: 'terminating', message: terminationBlockers(object) };
  const readiness = fromStatus(object, userRule);
  const suspension = readiness.state === 'progressing' && suspensionOf(object);
  return suspension ? suspended(`${suspension}; ${readiness.message}`) : readiness;
}

function fromStatus(object: KubeObject, userRule: Rule | undefined): Readiness {
  const syncError = syncErrorOf(object);
  // Not `failed`, since the controller keeps trying, and its hook may be a Pod that is still starting.
  if (syncError) return progressing(explain(syncError, 'its sync fails'));
  // Most objects are of kinds such as ConfigMap, and need not be tried against every rule.
  if (isStatic(object) || (!userRule && !object.status && !hasReadiness(refOf(object)))) return ready();
  if (isOutdated(object)) return UNOBSERVED;
  if (userRule) return userRule(object);
  const [reconciling, stalled] = [trueCondition(object, 'Reconciling'), trueCondition(object, 'Stalled')];
  if (stalled && !isOutdated(object, stalled)) return failed(explain(stalled, 'stalled'));
  if (reconciling) return progressing(explain(reconciling, 'reconciling'));
  return (BUILT_IN_RULES.get(kindKeyOf(object)) ?? customReadiness)(object);
}

/** Why an object that is being deleted is still there. */
export function terminationBlockers(object: KubeObject): string {
  const remaining = ['NamespaceFinalizersRemaining', 'NamespaceContentRemaining', 'NamespaceDeletionDiscoveryFailure'];
  const reasons = remaining.flatMap((type) => trueCondition(object, type)?.message ?? []);
  const { finalizers = [] } = object.metadata;
  if (finalizers.length > 0) reasons.unshift(`held by the finalizer ${finalizers.join(', ')}`);
  return reasons.join('; ') || 'being deleted';
}
