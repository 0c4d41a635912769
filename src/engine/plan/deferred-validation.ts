// A dry run sees the cluster as it is, not as it will be when the object's turn comes. This file says which
// rejections an earlier write of the same run may cure, so that the object is planned as unchecked instead of failing. Pure.

import { describeRef } from '../../base/errors.ts';
import type { ApiError } from '../../kube/api-error.ts';
import { listAt, own } from '../../objects/data/values.ts';
import { isWebhookConfiguration } from '../../objects/references.ts';
import type { Dependencies } from '../desired/dependencies.ts';
import type { DesiredObject } from '../model/desired-object.ts';

export function deferredValidation(
  desired: ReadonlyMap<string, DesiredObject>,
  dependencies: Dependencies,
  willChange: (item: DesiredObject) => boolean,
): (item: DesiredObject, rejection: ApiError) => string | undefined {
  const changingAmong = (keys: Iterable<string>): DesiredObject[] =>
    [...keys].flatMap((key) => desired.get(key) ?? []).filter(willChange);
  const after = (other: DesiredObject | undefined): string | undefined =>
    other && `it depends on ${describeRef(other.ref)}, which this run writes first`;

  return (item, { status, message, unreachableWebhook, isSchemaMismatch }) => {
    if (/does not support dry run/.test(message)) return 'a webhook does not support dry runs';
    if (unreachableWebhook) {
      const configuration = [...desired.values()].find(
        ({ kind, object }) =>
          isWebhookConfiguration(kind) &&
          listAt(object, 'webhooks').some((webhook) => own(webhook, 'name') === unreachableWebhook),
      );
      const mayRecover =
        configuration && changingAmong([configuration.key, ...dependencies.needsOf(configuration)]).length > 0;
      return mayRecover
        ? `the app's webhook ${unreachableWebhook} does not answer, and this run changes it`
        : undefined;
    }

    const [provider] = changingAmong([item.provider ?? '']);
    if (!item.served) return 'its version is not served yet';
    if (provider && (isSchemaMismatch || status === 400 || status === 422)) return after(provider);
    if (/ cannot \w+ resource /.test(message)) return undefined; // the user's rights will be no greater later

    const awaited = changingAmong(dependencies.awaitedBy(item.key).flatMap((key) => dependencies.behind(key)));
    const needed = [...changingAmong(dependencies.needsOf(item)), ...awaited];
    if (/denied (the )?request/.test(message)) {
      return after(awaited[0] ?? needed.find(({ ref }) => ref.namespace && message.includes(`"${ref.name}"`)));
    }
    if (status !== 403 && status !== 404) return undefined;
    if (/not found|was found|not currently held/.test(message))
      return after(needed.find(({ ref }) => ref.kind !== 'Namespace'));
    if (/PodSecurity/.test(message)) return after(needed.find(({ ref }) => ref.kind === 'Namespace'));
    if (!/quota|usage per/.test(message)) return undefined;
    const limits = [...desired.values()].filter(
      ({ kind, ref }) => ['ResourceQuota', 'LimitRange'].includes(kind) && ref.namespace === item.ref.namespace,
    );
    return after(limits.find(willChange));
  };
}
