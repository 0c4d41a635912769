// Makes one cluster's copy match its FederatedObject.

import { describeDuration } from '../../base/clock.ts';
import { listSome } from '../../base/collections.ts';
import { describeRef, TrueupError } from '../../base/errors.ts';
import type { SharedInformer } from '../../kube/shared-informer.ts';
import { kindKey, refOf } from '../../objects/identity.ts';
import { hasReadiness, readinessOf } from '../../objects/readiness/readiness.ts';
import type { KubeObject } from '../../objects/types.ts';
import { DIGEST_ANNOTATION, PART_OF_LABEL } from '../../objects/well-known.ts';
import type { ConflictBackoff, Log } from '../../runtime/index.ts';
import { templateRefOf } from '../api/federated-object.ts';
import { FEDERATED_OBJECT_ANNOTATION, type CopyStatus } from '../api/types.ts';
import type { ClusterClient } from '../clusters/cluster-client.ts';
import type { HubContext } from '../context.ts';
import { CLUSTER_NOT_READY, withStatus } from '../status/federated-object.ts';
import { truncated } from '../status/messages.ts';
import { applyCopy } from './apply-copy.ts';
import type { CopyRequest, PropagationController } from './controller.ts';
import { hasOutcomeFinalizer, jobOutcomeOf, removeOutcomeFinalizer } from './jobs.ts';
import { ensureImplicitNamespace } from './namespaces.ts';
import { checkProofFormat, isUpToDate } from './proof.ts';
import { withUndigestedMetadata, type Copy } from './render.ts';

/** What one reconcile of one copy works with. */
export interface CopyContext {
  readonly hub: HubContext;
  readonly controller: PropagationController;
  readonly log: Log;
  readonly conflictBackoff: ConflictBackoff;
  /** The FederatedObject's key. */
  readonly key: string;
  readonly queuedAt: number;
  readonly request: CopyRequest;
  /** Undefined while the cluster is not ready. */
  readonly clusterClient: ClusterClient | undefined;
  readonly requeueAfter: (delay: number) => void;
}

/** Throws if the initial list has failed. When it succeeds, the copies are queued again. */
function isSyncing(informer: SharedInformer): boolean {
  if (!informer.hasSynced && informer.error) throw informer.error;
  return !informer.hasSynced;
}

/** Returns the cluster's new status, or undefined while the informers have yet to sync. */
export async function ensureCopy(context: CopyContext): Promise<CopyStatus | undefined> {
  const { hub, request, clusterClient, key } = context;
  const { federated, render, entry, stored } = request;
  const ref = templateRefOf(federated);
  if (entry.outcome && !clusterClient) return withStatus(entry, 'Finished');
  if (!render) return withStatus(entry, 'InvalidTemplate', `its data is in ${describeRef(ref)}, which is not there`);
  const copy = render(entry.cluster);
  if (!('digest' in copy)) return withStatus(entry, copy.status, copy.message);
  if (!clusterClient) {
    // A copy that was written stays `OK`, but whether it is ready is no longer known.
    const isWritten = entry.status === 'OK' && entry.digest === copy.digest;
    return withStatus(entry, isWritten ? 'OK' : 'ClusterNotReady', CLUSTER_NOT_READY);
  }

  const resource = await clusterClient.kinds.resolve(copy.object);
  if (resource.namespaced !== Boolean(ref.namespace)) {
    const scope = resource.namespaced ? 'namespaced' : 'not namespaced';
    return withStatus(entry, 'InvalidTemplate', `a ${ref.kind} is ${scope}, so a ${federated.kind} cannot hold it`);
  }
  const informer = clusterClient.copiesOf(resource);
  if ([informer, clusterClient.namespaces].filter(isSyncing).length > 0) return undefined;
  const seen = informer.get(ref);
  const live = seen?.metadata.labels?.[PART_OF_LABEL] === hub.identity.app.id ? seen : undefined;
  const owner = live?.metadata.annotations?.[FEDERATED_OBJECT_ANNOTATION];
  if (owner !== undefined && owner !== key && hub.cache.getByKey(owner)) {
    context.requeueAfter(10_000);
    return withStatus(entry, 'AlreadyExists', `already exists, and belongs to ${owner}`);
  }

  const outcome = entry.outcome ?? jobOutcomeOf(live);
  // A Job may go once its outcome is stored, or if it is deleted before it has one.
  if (live && hasOutcomeFinalizer(live) && (outcome ? stored?.outcome : live.metadata.deletionTimestamp))
    await removeOutcomeFinalizer(clusterClient.client, live, live.metadata.resourceVersion);
  if (outcome) return { ...withStatus(entry, 'Finished'), outcome, sent: entry.sent ?? (live && true) };
  if (live?.metadata.deletionTimestamp) return withStatus(entry, 'Pending', 'it will be created again once it is gone');
  checkProofFormat(entry.proof);
  if (live && isUpToDate(live, copy.digest, entry.proof)) return inSyncStatus(context, entry, live);
  // The status must say that there may be a copy before there is one.
  if (!stored?.sent) return { ...withStatus(entry, 'Pending'), sent: true };
  return write(context, clusterClient, informer, withUndigestedMetadata(copy, federated, live?.metadata), live);
}

/** A contested copy stays `Contested` until the other manager has left it alone for a while. */
function inSyncStatus(context: CopyContext, entry: CopyStatus, live: KubeObject): CopyStatus {
  const { conflictBackoff, key, hub, requeueAfter } = context;
  conflictBackoff.resolved(key);
  if (entry.status === 'Contested' && conflictBackoff.isContested(key, hub.client.clock.now())) {
    requeueAfter(10_000);
    return entry;
  }
  const readiness = hasReadiness(refOf(live)) ? readinessOf(live) : undefined;
  if (!readiness || readiness.state === 'ready') return { ...withStatus(entry, 'OK'), ready: true };
  return { ...withStatus(entry, 'OK', truncated(readiness.message)), ready: false };
}

async function write(
  context: CopyContext,
  clusterClient: ClusterClient,
  informer: SharedInformer,
  copy: Copy,
  live: KubeObject | undefined,
): Promise<CopyStatus> {
  const { request, key, conflictBackoff, log } = context;
  const { entry, adopts } = request;
  const { clock } = clusterClient.client;
  const isDrift = entry.digest === copy.digest;
  const wait = isDrift ? conflictBackoff.waitFor(key, clock.now()) : 0;
  if (wait > 0) {
    context.requeueAfter(wait);
    return entry;
  }
  const { namespace } = copy.object.metadata;
  if (namespace) await ensureImplicitNamespace(context.hub, clusterClient, namespace);
  const resource = await clusterClient.kinds.resolve(copy.object);
  const isLikelyNew = !live && entry.status !== 'AlreadyExists';
  const applied = await applyCopy(clusterClient, resource, copy, { adopts, isLikelyNew });
  if ('protectedBy' in applied) {
    context.requeueAfter(30_000);
    return withStatus(entry, 'Protected', applied.protectedBy.message);
  }
  const { stored: written, proof, change } = applied;
  // Without its digest, the copy would count as drifted and be written for ever.
  if (written.metadata.annotations?.[DIGEST_ANNOTATION] !== copy.digest)
    throw new TrueupError({ code: 'Rejected', message: `the cluster drops the annotations of a ${kindKey(resource)}` });
  informer.assume(written);
  const done = { ...entry, digest: copy.digest, proof };
  if (!change) return inSyncStatus(context, done, written);

  const { action, fields } = change;
  const object = describeRef(change.object);
  log.write('info', isDrift ? 'drift repaired' : 'applied', {
    object,
    action,
    ...(isDrift && fields.length > 0 && { fields }),
  });
  const paths = fields.length > 0 ? fields.map(({ path }) => path) : ['the object itself'];
  const conflict = isDrift ? conflictBackoff.repaired(key, paths, clock.now()) : undefined;
  if (!conflict) return inSyncStatus(context, withStatus(done, 'OK'), written);
  const managers = [...new Set(fields.flatMap(({ takenFrom = [] }) => takenFrom))].join(', ') || 'another controller';
  log.write('warn', 'backing off from a contested field', { object, backoff: describeDuration(conflict.pause) });
  return withStatus(done, 'Contested', `${managers} keeps changing ${listSome(conflict.fields)}`);
}
