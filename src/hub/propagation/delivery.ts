// Makes one cluster's copy match its FederatedObject.

import { describeDuration } from '../../base/clock.ts';
import { listSome } from '../../base/collections.ts';
import { describeRef, TrueupError } from '../../base/errors.ts';
import { isProven, putCopy, type Copy } from './copies.ts';

import { kindKey, refOf } from '../../objects/identity.ts';
import { DIGEST_ANNOTATION, PART_OF_LABEL } from '../../objects/well-known.ts';
import { hasReadiness, readinessOf } from '../../objects/readiness/readiness.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { Informer } from '../../kube/informer.ts';
import type { Log } from '../../runtime/log.ts';
import type { ConflictBackoff } from '../../runtime/conflict-backoff.ts';
import { subjectOf } from '../api/federated.ts';
import { OWNER_ANNOTATION, type Code, type Entry } from '../api/types.ts';
import type { Link } from '../clusters/link.ts';
import type { Shared } from '../shared.ts';
import { ensureMemberNamespace } from './namespaces.ts';
import { renderCopy, stamped } from './render.ts';
import { isHeld, letGo, outcomeOf } from './runs.ts';
import type { Dispatch, Task } from './task.ts';

/** One look at one copy. */
export interface Visit {
  readonly shared: Shared;
  readonly dispatch: Dispatch;
  readonly log: Log;
  readonly conflictBackoff: ConflictBackoff;
  readonly key: string;
  readonly task: Task;
  /** Undefined while the cluster is not ready. */
  readonly link: Link | undefined;
  readonly lookAgainIn: (delay: number) => void;
}

export function coded(entry: Entry, status: Code, message?: string): Entry {
  return { ...entry, status, message, ready: undefined };
}

/** Whether a watch has yet to say what is there. It brings another visit when it does. */
function isUnlisted(informer: Informer): boolean {
  if (!informer.hasSynced && informer.error) throw informer.error;
  return !informer.hasSynced;
}

/** Undefined if nothing can be said yet. */
export async function deliver(visit: Visit): Promise<Entry | undefined> {
  const { shared, task, link, key } = visit;
  const { federated, template, entry, stored } = task;
  const ref = subjectOf(federated);
  if (entry.outcome && !link) return coded(entry, 'Finished');
  if (!template) return coded(entry, 'InvalidTemplate', `its data is in ${describeRef(ref)}, which is not there`);
  const copy = renderCopy(
    federated,
    template,
    entry.cluster,
    shared.settings.controllerOrder,
    shared.identity.digestKey,
  );
  if (!('digest' in copy)) return coded(entry, copy.status, copy.message);
  if (!link) return entry.status === 'OK' && entry.digest === copy.digest ? entry : coded(entry, 'ClusterNotReady');

  const resource = await link.kinds.resolve(copy.object);
  if (resource.namespaced !== Boolean(ref.namespace))
    return coded(
      entry,
      'InvalidTemplate',
      `a ${ref.kind} is ${resource.namespaced ? '' : 'not '}namespaced, so a ${federated.kind} cannot hold it`,
    );
  const informer = link.copiesOf(resource);
  if ([informer, link.namespaces].filter(isUnlisted).length > 0) return undefined;
  const seen = informer.get(ref);
  const live = seen?.metadata.labels?.[PART_OF_LABEL] === link.app.id ? seen : undefined;
  const owner = live?.metadata.annotations?.[OWNER_ANNOTATION];
  if (owner !== undefined && owner !== key && visit.dispatch.exists(owner)) {
    visit.lookAgainIn(10_000);
    return coded(entry, 'AlreadyExists', `already exists, and belongs to ${owner}`);
  }

  const outcome = entry.outcome ?? outcomeOf(live);
  if (isHeld(live) && (outcome ? stored?.outcome : live.metadata.deletionTimestamp)) await letGo(link.client, live);
  if (outcome) return { ...coded(entry, 'Finished'), outcome, sent: entry.sent ?? (live && true) };
  if (live?.metadata.deletionTimestamp) return coded(entry, 'Pending', 'it will be created again once it is gone');
  if (live && isProven(live.metadata, copy, entry.proof)) return sound(visit, entry, live);
  if (!stored?.sent) return { ...coded(entry, 'Pending'), sent: true };
  return write(visit, link, informer, stamped(copy, federated, live?.metadata), live);
}

function sound({ conflictBackoff, key, shared, lookAgainIn }: Visit, entry: Entry, live: KubeObject): Entry {
  conflictBackoff.conceded(key);
  if (entry.status === 'Contested' && conflictBackoff.isContested(key, shared.client.clock.now())) {
    lookAgainIn(10_000);
    return entry;
  }
  const isJudged = hasReadiness(refOf(live));
  return { ...coded(entry, 'OK'), ready: !isJudged || readinessOf(live).state === 'ready' };
}

async function write(
  visit: Visit,
  link: Link,
  informer: Informer,
  copy: Copy,
  live: KubeObject | undefined,
): Promise<Entry> {
  const { task, key, conflictBackoff, log } = visit;
  const { entry, adopts } = task;
  const { clock } = link.client;
  const isDrift = entry.digest === copy.digest;
  const wait = isDrift ? conflictBackoff.waitFor(key, clock.now()) : 0;
  if (wait > 0) {
    visit.lookAgainIn(wait);
    return entry;
  }
  const { namespace } = copy.object.metadata;
  if (namespace) await ensureMemberNamespace(visit.shared, link, namespace);
  const resource = await link.kinds.resolve(copy.object);
  const put = await putCopy(link, resource, copy, { adopts, isLikelyNew: !live && entry.status !== 'AlreadyExists' });
  if ('protectedBy' in put) {
    visit.lookAgainIn(30_000);
    return coded(entry, 'Protected', put.protectedBy);
  }
  const { metadata, proof, change } = put;
  if (metadata.annotations?.[DIGEST_ANNOTATION] !== copy.digest)
    throw new TrueupError(`the cluster drops the annotations of a ${kindKey(resource)}`);
  const written = { apiVersion: copy.object.apiVersion, kind: copy.object.kind, ...informer.get(metadata), metadata };
  informer.assume(written);
  const done = { ...entry, digest: copy.digest, proof };
  if (!change) return sound(visit, done, written);

  const { object, action, fields } = change;
  log.write('info', isDrift ? 'drift repaired' : 'applied', {
    object: describeRef(object),
    action,
    ...(isDrift && fields.length > 0 && { fields }),
  });
  const paths = fields.length > 0 ? fields.map(({ path }) => path) : ['the object itself'];
  const contest = isDrift ? conflictBackoff.repaired(key, paths, clock.now()) : undefined;
  if (!contest) return sound(visit, coded(done, 'OK'), written);
  const rivals = [...new Set(fields.flatMap(({ takenFrom = [] }) => takenFrom))].join(', ') || 'another controller';
  log.write('warn', 'backing off from a contested field', {
    object: describeRef(object),
    backoff: describeDuration(contest.pause),
  });
  return coded(done, 'Contested', `${rivals} keeps changing ${listSome(contest.fields)}`);
}
