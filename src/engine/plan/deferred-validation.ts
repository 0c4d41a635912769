// A dry run sees the cluster as it is, not as it will be when the object's turn comes. This file says which
// rejections an earlier write of the same run may cure, so that the object is planned as unchecked instead of failing. Pure.

import { describeRef } from '../../base/errors.ts';
import type { ApiError } from '../../kube/api-error.ts';
import { isBuiltInGroup } from '../../objects/identity.ts';
import type { Dependencies } from '../desired/dependencies.ts';
import type { DesiredObject } from '../model/desired-object.ts';
import type { Deferral } from '../model/steps.ts';
import type { Obstacles } from './obstacles.ts';

export const NO_DRY_RUNS = 'a webhook does not support dry runs';

export function deferredValidation(
  desired: ReadonlyMap<string, DesiredObject>,
  dependencies: Dependencies,
  obstacles: Obstacles,
  willChange: (item: DesiredObject) => boolean,
  earlyHooks: readonly DesiredObject[],
): (item: DesiredObject, rejection: ApiError) => Deferral | undefined {
  const changingAmong = (keys: Iterable<string>): DesiredObject[] =>
    [...keys].flatMap((key) => desired.get(key) ?? []).filter(willChange);

  /** The object that comes first in any case, and whose write may cure the rejection. */
  const prerequisiteOf = (item: DesiredObject, rejection: ApiError): DesiredObject | undefined => {
    const { status, message, isSchemaMismatch, isDenial } = rejection;
    const [provider] = changingAmong([item.provider ?? '']);
    if (provider && (isSchemaMismatch || status === 400 || status === 422)) return provider;
    if (/ cannot \w+ resource /.test(message)) return undefined; // the user's rights will be no greater later

    const awaited = changingAmong(dependencies.awaitedBy(item.key).flatMap((key) => dependencies.behind(key)));
    const needed = [...changingAmong(dependencies.needsOf(item)), ...awaited];
    if (isDenial) return awaited[0] ?? needed.find(({ ref }) => ref.namespace && message.includes(`"${ref.name}"`));
    if (status !== 403 && status !== 404) return undefined;
    if (isMissingSomething(rejection)) return needed.find(({ ref }) => ref.kind !== 'Namespace');
    return /PodSecurity/.test(message) ? needed.find(({ ref }) => ref.kind === 'Namespace') : undefined;
  };

  return (item, rejection) => {
    if (/does not support dry run/.test(rejection.message)) return { reason: NO_DRY_RUNS };
    const blocked = obstacles.deferralFor(item.ref, rejection, item.object);
    if (blocked || rejection.unreachableWebhook) return blocked;
    if (!item.served) return { reason: 'its version is not served yet' };
    const first = prerequisiteOf(item, rejection);
    if (first) return { reason: `it depends on ${describeRef(first.ref)}, which this run writes first` };
    // A hook may create a ServiceAccount or a role, or upgrade a CRD.
    const isCurable = isBuiltInGroup(item.ref.group) ? isMissingSomething(rejection) : rejection.isSchemaMismatch;
    return isCurable && earlyHooks.some(({ component }) => component === item.component)
      ? { reason: 'it may depend on a hook, which this run creates first' }
      : undefined;
  };
}

function isMissingSomething({ status, message }: ApiError): boolean {
  return (status === 403 || status === 404) && /not found|was found|not currently held/.test(message);
}
