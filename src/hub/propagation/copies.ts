// Objects that a front end keeps in a cluster one by one, with its own record in place of an inventory. They are
// checked, written and guarded as an app's members are.

import { hash } from 'node:crypto';
import { failOn, TrueupError } from '../../base/errors.ts';
import { prepare } from '../../engine/desired/prepare.ts';
import { digestFor } from '../../engine/desired/resolve.ts';
import { applySetOwner } from '../../engine/guards/ownership.ts';
import type { App } from '../../engine/model/app.ts';
import type { Change } from '../../engine/model/changes.ts';
import type { DesiredObject, PreparedObject } from '../../engine/model/desired-object.ts';
import { candidateOf } from '../../engine/model/live-object.ts';
import { policyOf } from '../../engine/model/policy.ts';
import { warningsOnly } from '../../engine/model/progress.ts';
import { ConflictError } from '../../engine/model/rejections.ts';
import { changeOfStep, type Step } from '../../engine/model/steps.ts';
import { ResourceManager } from '../../engine/resource/manager.ts';
import { ServerSideApply, writtenOf } from '../../engine/resource/server-side/strategy.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import type { Discovery } from '../../kube/discovery.ts';
import type { Resource } from '../../kube/resource.ts';
import { Writer } from '../../kube/writer.ts';
import { ourEntry } from '../../objects/fields.ts';
import { kindKey, objectKey, refKey, refOf } from '../../objects/identity.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import { DIGEST_ANNOTATION } from '../../objects/well-known.ts';

export interface Destination {
  readonly client: Client;
  /** Only its marks are used. It has no parent. */
  readonly app: App;
  readonly discover: () => Promise<Discovery>;
  /** The Namespace's metadata, if a watch has it. */
  readonly namespaceOf: (name: string) => ObjectMeta | undefined;
}

export interface Copy {
  readonly object: KubeObject;
  readonly digest: string;
}

export type Put =
  | { readonly protectedBy: string }
  | { readonly metadata: ObjectMeta; readonly proof: string; readonly change: Change | undefined };

export type Withdrawn = 'gone' | 'terminating' | { readonly protectedBy: string } | { readonly keptBecause: string };

/** For an object that is being replaced, or that somebody else has deleted. The caller tries again. */
const WAIT_PATIENCE = 2000;

/** Valid and normalised. Whatever is added to `object` afterwards is written with it, but is no reason for a write. */
export function copyFor(desired: KubeObject, digestKey: Buffer): Copy {
  const { objects, problems } = prepare([desired]);
  failOn(problems);
  const object = (objects[0] as PreparedObject | undefined)?.object;
  // A List would be opened, and could hold anything.
  if (!object || objects.length > 1 || objectKey(object) !== objectKey(desired))
    throw new TrueupError('must be one object, and not a list');
  return { object, digest: digestFor(object, digestKey) };
}

/** Whoever changes a field of ours takes it from our entry, and so spoils this. An autoscaler may have gone since. */
function proofOf(metadata: ObjectMeta, isAutoscaled: boolean): string {
  const { time, fieldsV1 } = ourEntry(metadata) ?? {};
  const state = [
    metadata.uid,
    time,
    fieldsV1,
    metadata.annotations?.[DIGEST_ANNOTATION],
    isAutoscaled && metadata.generation,
  ];
  return hash('sha256', JSON.stringify(state), 'base64url').slice(0, 16);
}

/** From metadata alone. `proof` is from the last `putCopy`. */
export function isProven(metadata: ObjectMeta, { digest }: Copy, proof: string | undefined): boolean {
  return (
    !metadata.deletionTimestamp &&
    metadata.annotations?.[DIGEST_ANNOTATION] === digest &&
    (proof === proofOf(metadata, false) || proof === proofOf(metadata, true))
  );
}

/** Throws `NameTaken` for an object that is not ours, unless it `adopts`. */
export async function putCopy(
  destination: Destination,
  resource: Resource,
  { object, digest }: Copy,
  { adopts, isLikelyNew }: { adopts: boolean; isLikelyNew: boolean },
): Promise<Put> {
  const { client, app } = destination;
  const ref = refOf(object);
  const desired: DesiredObject = {
    object,
    digest,
    ref,
    resource,
    key: refKey(ref),
    kind: kindKey(ref),
    served: true,
    origin: undefined,
    dependsOn: undefined,
    component: undefined,
    componentNeeds: undefined,
    provider: undefined,
  };
  const manager = managerFor(destination, ref.namespace);
  const policy = { ...policyOf(), adopt: adopts ? 'always' : 'never' } as const;
  const strategy = new ServerSideApply({ app, policy, progress: warningsOnly(client.clock, () => {}, WAIT_PATIENCE) });
  // A create cannot overwrite anything, so it needs no dry run.
  const step: Step = isLikelyNew ? { action: 'create', desired } : await manager.diff(strategy, { desired });
  failOn(step.problems ?? []);
  const applied = await manager.apply(strategy, step);
  if ('protectedBy' in applied) return { protectedBy: applied.protectedBy.message };
  const written = writtenOf(step, applied);
  const metadata = written.metadata ?? object.metadata;
  const change = step.entry ? undefined : changeOfStep({ ...step, action: written.action });
  return { metadata, proof: proofOf(metadata, written.entry.autoscaled ?? false), change };
}

/** Deletes a copy that has just been read, unless it is protected, or that would lose data or other people's objects. */
export async function deleteCopy(destination: Destination, resource: Resource, live: KubeObject): Promise<Withdrawn> {
  if (live.metadata.deletionTimestamp) return 'terminating';
  const deletion = await managerFor(destination, live.metadata.namespace).delete(candidateOf(resource, live));
  if (deletion.state === 'disowned') throw new ConflictError();
  if (deletion.state !== 'kept') return deletion.state === 'terminating' ? 'terminating' : 'gone';
  const { code, message } = deletion.reason;
  return code === 'Protected' || code === 'NamespaceProtected' ? { protectedBy: message } : { keptBecause: message };
}

/** Unless it has gone, or has changed since the version that `metadata` names. */
export async function dropFinalizer(
  client: Client,
  resource: Resource,
  metadata: ObjectMeta,
  finalizer: string,
): Promise<void> {
  const { uid, resourceVersion } = metadata;
  const finalizers = metadata.finalizers?.filter((other) => other !== finalizer);
  await new Writer(client)
    .patch(resource, metadata, { metadata: { uid, resourceVersion, finalizers } }, { metadataOnly: true })
    .catch(tolerate(404, 409));
}

/**
 * Leaves the object to whoever comes next. `unmarking` is a patch to its metadata that takes the caller's marks off.
 * The engine's go last, so that a copy which is half released is still found.
 */
export async function releaseCopy(
  destination: Destination,
  resource: Resource,
  { metadata }: KubeObject,
  unmarking: object,
): Promise<void> {
  const patch = { metadata: { uid: metadata.uid, ...unmarking } };
  const { body: live } = await new Writer(destination.client).patch(resource, metadata, patch, { metadataOnly: true });
  await managerFor(destination, '').release(candidateOf(resource, live));
}

function managerFor({ client, app, namespaceOf }: Destination, namespace: string | undefined): ResourceManager {
  const known = namespace ? namespaceOf(namespace) : undefined;
  return new ResourceManager(client, { policy: policyOf(), owner: applySetOwner(app), namespaces: known && [known] });
}
