// The last lines that a hook's Pod has printed. A program may print any Secret that it is given, so those are hidden.

import { byText } from '../../../base/collections.ts';
import { messageOf, type ObjectRef } from '../../../base/errors.ts';
import type { Client } from '../../../kube/client.ts';
import { PODS, SECRETS } from '../../../kube/resource.ts';
import { listAt, numberAt, stringAt } from '../../../objects/data/values.ts';
import { parseRefKey } from '../../../objects/identity.ts';
import type { Origin } from '../../../objects/origin.ts';
import { podReferences } from '../../../objects/pods.ts';
import { scrubberFor } from '../../../objects/redact.ts';
import type { KubeObject } from '../../../objects/types.ts';

const MOST_LINES = 20;
/** More is read than is shown, so that a value of many lines is recognised even if only its end is shown. */
const LINES_READ = 200;
const LONGEST_LINE = 500;

/** Empty for a hook that has no Pod. Never throws: a log only adds to a diagnosis. */
export async function logOf(
  patient: Client,
  hook: KubeObject,
  declared: readonly { readonly ref: ObjectRef; readonly object?: KubeObject | undefined }[],
  origin?: Origin,
): Promise<string[]> {
  const client = patient.with({ retryTimeout: 0 });
  try {
    const pod = await lastPodOf(client, hook);
    const container = pod && containerToRead(pod);
    if (!pod || !container) return [];
    const used = podReferences(pod.spec, pod.metadata.namespace ?? '').map(parseRefKey);
    const [text, ...secrets] = await Promise.all([
      client.log(pod.metadata, { ...container, tailLines: LINES_READ }),
      ...used.filter(({ kind }) => kind === 'Secret').map((ref) => client.get(SECRETS, ref)),
      // A test has no source, and knows the app's Secrets only by name.
      ...declared.map(({ ref, object }) => object ?? client.get(SECRETS, ref)),
    ]);
    const lines = scrubberFor(secrets, origin)(text).trimEnd().split(/\r?\n/).slice(-MOST_LINES);
    return text.trim()
      ? lines.map((line) => (line.length > LONGEST_LINE ? `${line.slice(0, LONGEST_LINE)}…` : line))
      : [];
  } catch (error) {
    return [`(it cannot be read: ${messageOf(error)})`];
  }
}

async function lastPodOf(client: Client, { kind, metadata }: KubeObject): Promise<KubeObject | undefined> {
  if (kind !== 'Job') return kind === 'Pod' ? client.get(PODS, metadata) : undefined;
  const labelSelector = `batch.kubernetes.io/controller-uid=${metadata.uid}`;
  const { items } = await client.list(PODS, { namespace: metadata.namespace, labelSelector });
  return items.sort(byText((pod) => pod.metadata.creationTimestamp ?? '')).at(-1);
}

/** The container that has failed, or else the first that has started. */
function containerToRead(pod: KubeObject): { container: string; previous: boolean } | undefined {
  const statuses = [...listAt(pod, 'status.containerStatuses'), ...listAt(pod, 'status.initContainerStatuses')];
  const hasFailed = (one: unknown, state: string): boolean => Boolean(numberAt(one, `${state}.terminated.exitCode`));
  const isWaiting = (one: unknown): boolean => stringAt(one, 'state.waiting.reason') !== undefined;
  const status =
    statuses.find((one) => hasFailed(one, 'state') || hasFailed(one, 'lastState')) ??
    statuses.find((one) => !isWaiting(one));
  return status ? { container: stringAt(status, 'name') ?? '', previous: isWaiting(status) } : undefined;
}
