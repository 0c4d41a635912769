// The one way to write or delete an object in a cluster.

import { TrueupError, type ObjectRef, type Problem } from '../../base/errors.ts';
import { ApiError, hasStatus, rejectionOf } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import type { Resource } from '../../kube/resource.ts';
import type { ApiResponse } from '../../kube/rest-client.ts';
import { retryOnConflict } from '../../kube/retry-on-conflict.ts';
import { Writer, type WriteOptions } from '../../kube/writer.ts';
import { equal, type JsonObject } from '../../objects/data/values.ts';
import { joinApiVersion, kindKey, refOf } from '../../objects/identity.ts';
import { joinPatches, mergePatch } from '../../objects/merging/merge-patch.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import { DeletionGuard, type DeletionGuardOptions } from '../guards/deletion.ts';
import type { Dependents } from '../guards/dependents.ts';
import { Protection } from '../guards/protection.ts';
import { problemAt } from '../model/desired-object.ts';
import { candidateOf, type DeletionCandidate, type SkipReason } from '../model/live-object.ts';
import type { Policy } from '../model/policy.ts';
import { explainRejection, rejectedError, RejectedError } from '../model/rejections.ts';
import { CONFLICTS_BEFORE_RELAXING, MOST_CONFLICTS, type Attempt, type Strategy, type WriteStep } from './strategy.ts';

/** A cache that is told of every write, so that no later decision is made from an older state. */
export interface WriteThroughCache {
  assume(resource: Resource, object: KubeObject): void;
  assumeDeleted(resource: Resource, metadata: ObjectMeta): void;
}

export interface ResourceManagerOptions extends DeletionGuardOptions {
  readonly policy: Pick<Policy, 'allowDataLoss' | 'protectable'>;
  readonly cache?: WriteThroughCache | undefined;
  /** For `create`, `update` and `patch`. A strategy chooses its own. */
  readonly fieldManager?: string | undefined;
  /** Namespaces that the caller has just read or is watching, which saves reading them for their protection. */
  readonly namespaces?: Iterable<ObjectMeta> | undefined;
}

export type EditOptions = Pick<WriteOptions, 'dryRun' | 'metadataOnly' | 'fieldValidation' | 'subresource'>;

export interface Applied<Step> {
  /** The step that was carried out in the end, which after a conflict may differ from the planned one. */
  readonly step: Step;
  /** Undefined if no write was needed. */
  readonly response: ApiResponse<KubeObject> | undefined;
}

export type Deletion =
  /** `disowned`: the object stopped being the owner's after it was read, and was left alone. */
  | { readonly state: 'gone' | 'terminating' | 'released' | 'disowned' }
  | { readonly state: 'kept'; readonly reason: SkipReason };

/**
 * Writes for apply, sync, controllers, the hub and state, under the same rules:
 *
 * - Every write has a precondition, so it never overwrites a change that the caller has not seen.
 * - A protected object is neither changed nor deleted.
 * - A deletion passes the `DeletionGuard`, just before it is sent.
 * - A rejection is thrown as a `RejectedError`, which holds no value of a Secret.
 *
 * A manager remembers which Namespaces are protected, so make one for each plan, run or reconcile.
 */
export class ResourceManager {
  readonly #writer: Writer;
  readonly #options: ResourceManagerOptions;
  readonly #protection: Protection;
  readonly #guard: DeletionGuard;

  /** With `shared`, the two managers differ only in their client. */
  constructor(client: Client, options: ResourceManagerOptions, shared?: ResourceManager) {
    this.#writer = new Writer(client);
    this.#options = options;
    this.#protection = shared
      ? shared.#protection
      : new Protection(client, options.policy.protectable, options.owner, options.namespaces);
    this.#guard = shared ? shared.#guard : new DeletionGuard(client, this.#protection, options);
  }

  get client(): Client {
    return this.#writer;
  }

  /** The same manager, sending its writes through another client. */
  using(client: Client): ResourceManager {
    return new ResourceManager(client, this.#options, this);
  }

  whyProtected(ref: ObjectRef, metadata: ObjectMeta): Promise<SkipReason | undefined> {
    return this.#protection.reasonFor(ref, metadata);
  }

  /** Why each of these objects would be kept if they were all deleted together, by key. */
  whyKeep(candidates: readonly DeletionCandidate[]): Promise<Map<string, SkipReason>> {
    return this.#guard.check(candidates);
  }

  /** Why the object would be kept even if nothing went with it. */
  whyKeepItself(candidate: DeletionCandidate): Promise<SkipReason | undefined> {
    return this.#guard.ownReason(candidate);
  }

  /** Everything that deleting the object would take along. */
  dependentsOf(candidate: DeletionCandidate): Promise<Dependents> {
    return this.#guard.dependentsOf(candidate);
  }

  diff<Input, Step extends WriteStep>(strategy: Strategy<Input, Step>, input: Input): Promise<Step> {
    return strategy.diff({ writer: this.#writer, protection: this.#protection }, input);
  }

  /** Carries out a step. A replacement that a guard forbids is thrown as an error. */
  async apply<Input, Step extends WriteStep>(
    strategy: Strategy<Input, Step>,
    planned: Step,
  ): Promise<Applied<Step> | { protectedBy: SkipReason }> {
    const context = { writer: this.#writer, protection: this.#protection };
    let attempt: Attempt<Step> = { planned, conflicts: 0, failures: 0 };
    for (let step = planned; ;) {
      const { conflicts, failures } = attempt;
      const { action, desired, live } = step;
      const changesLive = live && action !== 'create' && action !== 'unchanged';
      const protectedBy = step.protectedBy ?? (changesLive && (await this.whyProtected(refOf(live), live.metadata)));
      if (protectedBy) return { protectedBy };
      if (action === 'unchanged') return { step, response: undefined };
      try {
        const isTerminating = live && action === 'replace' && (await this.#deleteToReplace(step, live, conflicts));
        const response = await strategy.write(context, step, { ...attempt, isTerminating });
        this.#options.cache?.assume(desired.resource, response.body);
        return { step, response };
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        attempt = { ...attempt, failingSince: attempt.failingSince ?? this.client.clock.now() };
        const next = await strategy.retry?.(context, step, error, attempt);
        if (!next) throw rejectedError(error, desired, live, action !== 'create');
        attempt = { ...attempt, failures: failures + 1, conflicts: conflicts + Number(next !== step) };
        step = next;
      }
    }
  }

  /** Creates the object as it is given. If its name is taken, that is a `ConflictError`. */
  create(resource: Resource, object: KubeObject, options: EditOptions = {}): Promise<KubeObject> {
    return this.#send(resource, object, undefined, options, (all) => this.#writer.create(resource, object, all));
  }

  /** Replaces `live` with `changed`. If it has changed or gone since it was read, that is a `ConflictError`. */
  update(resource: Resource, live: KubeObject, changed: KubeObject, options: EditOptions = {}): Promise<KubeObject> {
    const { uid, resourceVersion } = live.metadata;
    // Without `managedFields`, which is half of a small object, the server keeps its own.
    const object = { ...changed, metadata: { ...changed.metadata, uid, resourceVersion, managedFields: undefined } };
    const lenient = { fieldValidation: 'Ignore', ...options } as const;
    return this.#send(resource, object, live, lenient, (all) => this.#writer.update(resource, object, all));
  }

  updateStatus(resource: Resource, live: KubeObject, status: unknown, options: EditOptions = {}): Promise<KubeObject> {
    const subresource = resource.hasStatus ? 'status' : undefined;
    return this.update(resource, live, { ...live, status }, { ...options, subresource });
  }

  /** A merge patch, or for an array a JSON Patch, to the object with this UID, whatever else of it has changed. */
  patch(
    resource: Resource,
    live: KubeObject,
    patch: JsonObject | JsonObject[],
    options: EditOptions = {},
  ): Promise<KubeObject> {
    const { uid } = live.metadata;
    const guarded = Array.isArray(patch)
      ? [{ op: 'test', path: '/metadata/uid', value: uid }, ...patch]
      : joinPatches(patch, { metadata: { uid } });
    return this.#send(resource, live, live, options, (all) =>
      this.#writer.patch(resource, live.metadata, guarded, all),
    );
  }

  /**
   * Deletes the object unless a guard keeps it. `patchFirst` is a merge patch, such as one that removes finalizers; the
   * deletion then holds only for the patched version, so a controller cannot undo the patch in between.
   */
  delete(candidate: DeletionCandidate, { patchFirst }: { patchFirst?: JsonObject } = {}): Promise<Deletion> {
    const { key, resource } = candidate;
    return this.#whileOwned(candidate, 'cannot be deleted: ', async (metadata, conflicts) => {
      const reason = (await this.whyKeep([{ ...candidate, metadata }])).get(key);
      if (reason) return { state: 'kept', reason };
      // At first the deletion requires the version that was read, so a patch that would not change that one is left out.
      const needsPatch = patchFirst && (conflicts > 0 || !equal(mergePatch({ metadata }, patchFirst), { metadata }));
      if (!needsPatch) return { state: await this.#delete({ ...candidate, metadata }, conflicts) };
      const patch = joinPatches(patchFirst, { metadata: { uid: metadata.uid } });
      const options = { fieldManager: this.#options.fieldManager, metadataOnly: true };
      const { body } = await this.#writer.patch(resource, metadata, patch, options);
      // The patch holds for any version, so its answer may show a mark that the guard has not seen.
      const patched = { ...candidate, metadata: body.metadata };
      const marked = await this.whyKeepItself(patched);
      return marked ? { state: 'kept', reason: marked } : { state: await this.#delete(patched, 0) };
    });
  }

  /** The server's objection to a deletion, if it has one. `isFinal` picks rejections that are not worth repeating. */
  async dryRunDelete(
    candidate: DeletionCandidate,
    isFinal: (error: unknown) => boolean,
  ): Promise<{ rejection: ApiError; problems: readonly Problem[] } | undefined> {
    const target = { ...candidate.metadata, resourceVersion: undefined };
    const answer = await this.#writer.delete(candidate.resource, target, { dryRun: true, isFinal }).catch(rejectionOf);
    if (!(answer instanceof ApiError) || answer.status === 409) return undefined;
    return { rejection: answer, problems: await this.#explain(answer, candidate, 'cannot be deleted: ') };
  }

  /** Takes the owner's marks off the object, and leaves it in the cluster. */
  release(candidate: DeletionCandidate): Promise<Deletion> {
    return this.#whileOwned(candidate, '', async (metadata, conflicts) => {
      const patch = { ...this.#options.owner?.releasePatch?.(metadata), ...preconditionsOf(metadata, conflicts) };
      await this.#writer.patch(candidate.resource, metadata, { metadata: patch }, { metadataOnly: true });
      return { state: 'released' };
    });
  }

  async #send(
    resource: Resource,
    object: KubeObject,
    live: KubeObject | undefined,
    options: EditOptions,
    request: (options: WriteOptions) => Promise<ApiResponse<KubeObject>>,
  ): Promise<KubeObject> {
    const protectedBy = live && (await this.whyProtected(refOf(live), live.metadata));
    if (protectedBy) {
      const { code, message } = protectedBy;
      throw new TrueupError({ code, object: refOf(object), message: `cannot be changed, since ${message}` });
    }
    const { body } = await request({ fieldManager: this.#options.fieldManager, ...options }).catch((error: unknown) => {
      throw rejectedError(rejectionOf(error), { object }, live, live !== undefined);
    });
    if (options.dryRun) return body;
    if (live && !options.subresource && endsWithLastFinalizer(body, object))
      this.#options.cache?.assumeDeleted(resource, body.metadata);
    else this.#options.cache?.assume(resource, body);
    return body;
  }

  /** Whether the object is still terminating. */
  async #deleteToReplace({ desired, orphans }: WriteStep, live: KubeObject, conflicts: number): Promise<boolean> {
    const candidate = { ...candidateOf(desired.resource, live), orphans };
    const reason = (await this.whyKeep([candidate])).get(candidate.key);
    if (reason) throw new TrueupError(replacementKept(desired, reason));
    return (await this.#delete(candidate, conflicts)) === 'terminating';
  }

  async #delete(candidate: DeletionCandidate, conflicts: number): Promise<'gone' | 'terminating'> {
    const { resource, metadata, orphans } = candidate;
    const target = { ...metadata, ...preconditionsOf(metadata, conflicts) };
    const remains = await this.#writer.delete(resource, target, {
      propagationPolicy: orphans ? 'Orphan' : 'Background',
    });
    this.#guard.noteDeleted(candidate);
    if (remains) this.#options.cache?.assume(resource, remains);
    else this.#options.cache?.assumeDeleted(resource, metadata);
    return remains ? 'terminating' : 'gone';
  }

  /** Runs `task`, and after each conflict runs it again with newer metadata, as long as the object is still ours. */
  async #whileOwned(
    candidate: DeletionCandidate,
    prefix: string,
    task: (metadata: ObjectMeta, conflicts: number) => Promise<Deletion>,
  ): Promise<Deletion> {
    const { resource, ref } = candidate;
    const attempt = async (conflicts: number): Promise<Deletion> => {
      if (conflicts === 0) return task(candidate.metadata, 0);
      const { metadata } = (await this.client.get(resource, ref, { metadataOnly: true })) ?? {};
      if (!metadata || metadata.uid !== candidate.metadata.uid) return { state: 'gone' };
      if (metadata.deletionTimestamp) return { state: 'terminating' };
      return this.#options.owner?.owns(metadata) === false ? { state: 'disowned' } : task(metadata, conflicts);
    };
    const isConflict = (error: unknown): boolean => hasStatus(error, 409) || isOtherUid(error);
    const options = { attempts: MOST_CONFLICTS, isConflict };
    const result = await retryOnConflict(this.client, attempt, options).catch(rejectionOf);
    if (!(result instanceof ApiError)) return result;
    if (result.status === 404) return { state: 'gone' };
    throw new RejectedError(await this.#explain(result, candidate, prefix), result.status);
  }

  /** A webhook that refuses to let a Secret go may quote it, so the Secret's values are read in order to hide them. */
  async #explain(error: ApiError, { resource, ref, metadata }: DeletionCandidate, prefix: string): Promise<Problem[]> {
    const whole = kindKey(ref) === 'Secret' ? await this.client.get(resource, ref).catch(() => undefined) : undefined;
    const object = { apiVersion: joinApiVersion(resource), kind: resource.kind, metadata };
    const problems = explainRejection(error, object, undefined, whole);
    return problems.map((problem) => ({ ...problem, message: prefix + problem.message }));
  }
}

export function replacementKept({ object, origin }: WriteStep['desired'], { code, message }: SkipReason): Problem {
  return problemAt({ object, origin }, [], code, `needs replacing, but must not be deleted: ${message}`);
}

function preconditionsOf({ uid, resourceVersion }: ObjectMeta, conflicts: number): Partial<ObjectMeta> {
  return { uid, resourceVersion: conflicts < CONFLICTS_BEFORE_RELAXING ? resourceVersion : undefined };
}

/** A merge patch that names the UID of an object which has since been made anew is rejected as invalid. */
function isOtherUid(error: unknown): boolean {
  return hasStatus(error, 422) && error.causes.some(({ field }) => field === 'metadata.uid');
}

/** The answer to the update that removes a terminating object's last finalizer still shows the object. */
function endsWithLastFinalizer({ kind, metadata }: KubeObject, sent: KubeObject): boolean {
  const isHeld = sent.metadata.finalizers?.length || metadata.deletionGracePeriodSeconds || kind === 'Namespace';
  return metadata.deletionTimestamp !== undefined && !isHeld;
}
