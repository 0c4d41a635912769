// Finds the hook that a request is for, calls it, and logs and counts what it said.

import { describeRef } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import { NAMESPACES } from '../../kube/resource.ts';
import { mapAt, type JsonObject } from '../../objects/data/values.ts';
import { joinApiVersion, refOf } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { Runtime } from '../../runtime/index.ts';
import { pathOf, type AdmissionHook } from './hook.ts';
import { review, type Review, type AdmissionVerdict } from './review.ts';
import type { ReviewHandler, ReviewRequest } from './server.ts';
import { PROBE_PATH } from './webhooks.ts';

const NAMESPACE_TIMEOUT = 900;

export function reviewHandler(runtime: Runtime, client: Client, hooks: () => readonly AdmissionHook[]): ReviewHandler {
  const labelNames = ['name', 'type'];
  const requests = runtime.counter('trueup_admission_requests_total', 'Requests that admission hooks have reviewed.', [
    ...labelNames,
    'result',
  ]);
  const durations = runtime.histogram(
    'trueup_admission_duration_seconds',
    'How long admission hooks took.',
    labelNames,
  );

  return async (path, request) => {
    if (path.startsWith(PROBE_PATH)) return { denials: [path] };
    const hook = hooks().find((one) => pathOf(one) === path && takes(one, request));
    // During a reload or a rolling update, the configuration is briefly ahead of this replica, or behind it.
    if (!hook) return { warnings: [`the webhook ${path.slice(0, 100)} was skipped: this replica has no such hook`] };

    const labels = { name: hook.name, type: hook.type };
    const given = reviewOf(request);
    runtime.noteSeen([given.object, given.oldObject]);
    const end = durations.startTimer(labels);
    let verdict: AdmissionVerdict = await review(hook, given);
    end();
    if (verdict.denials.length > 0 && request.operation === 'DELETE' && (await isBeingEmptied(client, request)))
      verdict = { ...verdict, denials: [] };

    const { denials, failure, patch } = verdict;
    const result = failure ? 'failed' : denials.length > 0 ? 'denied' : patch.length > 0 ? 'mutated' : 'allowed';
    requests.inc({ ...labels, result });
    runtime.log.write(
      failure ? 'error' : result === 'denied' ? 'info' : 'debug',
      failure ? 'admission hook failed' : `request ${result}`,
      {
        hook: `${hook.type} ${hook.name}`,
        operation: request.operation,
        object: describeRef(refOf(given.object)),
        user: request.userInfo.username,
        dryRun: request.dryRun || undefined,
        ...(failure ? { problems: failure } : { reason: denials.join('; ') || undefined }),
      },
    );
    return verdict;
  };
}

function takes({ rule, subresource, operations }: AdmissionHook, request: ReviewRequest): boolean {
  const isKind = subresource
    ? request.subResource === subresource
    : !request.subResource && request.kind.kind === rule.kind;
  return isKind && joinApiVersion(request.resource) === rule.apiVersion && operations.includes(request.operation);
}

function reviewOf({ operation, object, oldObject, name, namespace, userInfo: user, dryRun }: ReviewRequest): Review {
  // A name that is to be generated is missing, and the options of an `exec` have no metadata at all.
  const named = (sent: JsonObject): KubeObject =>
    ({ ...sent, metadata: { name, ...mapAt(sent, 'metadata') } }) as KubeObject;
  const subject = named(object ?? oldObject ?? {});
  if (operation === 'CONNECT' && namespace) subject.metadata.namespace = namespace;
  return { operation, object: subject, oldObject: object && oldObject ? named(oldObject) : undefined, user, dryRun };
}

/** The configuration exempts the namespace controller by its usual names. Some clusters give it another. */
async function isBeingEmptied(client: Client, { namespace: name }: ReviewRequest): Promise<boolean> {
  if (!name) return false;
  const reader = client.unlimited().with({ signal: AbortSignal.timeout(NAMESPACE_TIMEOUT) });
  const namespace = await reader.get(NAMESPACES, { name }, { metadataOnly: true }).catch(() => undefined);
  return namespace?.metadata.deletionTimestamp !== undefined;
}
