// The second half of a run: deletions, in the reverse of the order of writing.

import { getOrSet } from '../../base/collections.ts';
import { describeRef } from '../../base/errors.ts';
import { pollUntil } from '../../base/retry.ts';
import { tolerate } from '../../kube/api-error.ts';
import { CRDS, type Resource } from '../../kube/resource.ts';
import { isBuiltInGroup, isContainer, joinApiVersion, kindKey, parseRefKey } from '../../objects/identity.ts';
import { PART_OF_LABEL } from '../../objects/well-known.ts';
import { executeGraph } from '../desired/execute-graph.ts';
import { crdKeyOf, servedVersionsOf } from '../desired/unserved-kinds.ts';
import { withOwnerMetadata } from '../guards/ownership.ts';
import { describeGroup, isDeletion } from '../model/hook.ts';
import { RejectedError } from '../model/rejections.ts';
import type { Removal } from '../model/steps.ts';
import { SERVES_NO_VERSION } from '../plan/hidden-kinds.ts';
import { unlistedWarning } from '../plan/unlisted-members.ts';
import { ADMISSION_DELAY } from '../resource/strategy.ts';
import { waitUntilGone } from '../resource/wait-until-gone.ts';
import type { PhaseContext } from './context.ts';
import { comeBeforeADeletion, deletionOrder } from './deletion-order.ts';
import type { HookPhase } from './hooks/phase.ts';

export class PrunePhase {
  readonly #run: PhaseContext;
  readonly #hookPhase: HookPhase;
  /** Deleted, but not yet seen to be gone. */
  readonly #terminating = new Map<string, Removal>();

  /** The removals that later steps needed out of the way, which have been tried already. */
  readonly #obstacles = new Set<string>();
  /** By kind. */
  readonly #served = new Map<string, Promise<Resource | undefined>>();

  constructor(run: PhaseContext, hookPhase: HookPhase) {
    this.#hookPhase = hookPhase;
    this.#run = run;
    for (const removal of run.data.removals)
      if (removal.action === 'terminating') this.#terminating.set(removal.key, removal);
  }

  /** Deletes a member ahead of the others, for a step that it blocks. As with any pruning, a failure so far prevents it. */
  async removeEarly(removal: Removal): Promise<boolean> {
    const [{ client, recorder }, { key }] = [this.#run, removal];
    if (client.signal?.aborted || recorder.problems.length > 0) return false;
    this.#obstacles.add(key);
    return (await this.removeOne(removal)) && this.#untilGone(key);
  }

  /** Everything but Namespaces and CRDs, and what follows the wait. */
  async removeContents(): Promise<void> {
    const { client, data, recorder, limit } = this.#run;
    const { removals } = data;
    const contents = removals.filter(
      ({ key, action, ref, followsWait, isHelmRecord }) =>
        (action === 'delete' || action === 'terminating') &&
        !isContainer(kindKey(ref)) &&
        !followsWait &&
        !isHelmRecord &&
        !this.#obstacles.has(key),
    );
    const byKey = new Map(contents.map((removal) => [removal.key, removal]));
    const hooks = this.#hookPhase;
    const graph = deletionOrder(contents, data.releases.groups.filter(isDeletion));
    const awaited = comeBeforeADeletion(
      graph,
      (key) => byKey.get(key)?.action === 'delete' || Boolean(hooks.groupAt(key)),
    );
    await executeGraph(graph, async (key, blocker) => {
      const [removal, group] = [byKey.get(key), hooks.groupAt(key)];
      if (!removal) return !group || (!blocker && hooks.run(group));
      if (client.signal?.aborted) return false;
      if (blocker) {
        const failed = hooks.groupAt(blocker);
        const message = failed
          ? `${describeGroup(failed)} failed`
          : `${describeRef(parseRefKey(blocker))} is still there`;
        if (removal.action === 'delete') recorder.record(removal.ref, 'delete', 'skipped', { message });
        return false;
      }
      if (removal.action === 'delete' && !(await limit(() => this.removeOne(removal)))) return false;
      return !awaited.has(key) || this.#untilGone(key);
    });
    const released = recorder.problems.length > 0 ? [] : removals.filter(({ action }) => action === 'release');
    await Promise.all(released.map((removal) => this.removeOne(removal)));
  }

  /** Makes members of what only a Helm release declared, so that a later run can prune whatever this one does not. */
  async inherit(): Promise<void> {
    const { manager, data } = this.#run;
    const inherited = data.removals.filter(
      ({ metadata, action, code, isHelmRecord }) =>
        !isHelmRecord && !metadata.labels?.[PART_OF_LABEL] && action !== 'terminating' && !code?.endsWith('Protected'),
    );
    const patches = inherited.map(({ resource, metadata }) => {
      const live = { apiVersion: joinApiVersion(resource), kind: resource.kind, metadata };
      const marks = withOwnerMetadata({ ...live, metadata: { name: metadata.name } }, data.app, 'none').metadata;
      return manager.patch(resource, live, { metadata: marks }, { metadataOnly: true });
    });
    await Promise.all(patches);
  }

  /** The latest goes last, so that a run which is killed here still finds the release. */
  async removeHelmRecords(): Promise<void> {
    for (const removal of this.#run.data.removals)
      if (removal.isHelmRecord && removal.action === 'delete' && !(await this.removeOne(removal))) return;
  }

  /** Namespaces and CRDs, which go once everything else has. */
  async removeContainers(isDue: (removal: Removal) => boolean): Promise<void> {
    const containers = this.#run.data.removals.filter(
      (removal) => removal.action === 'delete' && isContainer(kindKey(removal.ref)) && isDue(removal),
    );
    await Promise.all(containers.map((removal) => this.removeOne(removal)));
  }

  async untilAllGone(): Promise<void> {
    await Promise.all([...this.#terminating.keys()].map((key) => this.#untilGone(key)));
  }

  /** The manager asks the guards again, since the cluster may have changed while a person read the plan. */
  removeOne(planned: Removal): Promise<boolean> {
    const { recorder } = this.#run;
    const { key, ref, metadata, reason, code } = planned;
    const action = planned.action === 'release' ? 'release' : 'delete';
    return recorder.attempt(this.#run.manager, { ref, action }, async (manager) => {
      const resource = await getOrSet(this.#served, kindKey(ref), () => this.#servedVersionOf(planned.resource));
      if (!resource) return recorder.record(ref, 'keep', 'done', { code: 'KindNotListed', message: SERVES_NO_VERSION });
      const removal = { ...planned, resource };
      // The policy or webhook that refused it has just been changed, and the server takes a moment to learn of that.
      const patience = manager.client.clock.now() + (planned.blocked ? ADMISSION_DELAY : 0);
      const deletion = await pollUntil(manager.client, { interval: { first: 50, longest: 1000 } }, () =>
        manager[action](removal).catch((error: unknown) => {
          if (error instanceof RejectedError && manager.client.clock.now() < patience) return undefined;
          throw error;
        }),
      );
      if (deletion.state === 'kept') return recorder.record(ref, 'keep', 'done', deletion.reason);
      recorder.departed.add(key);
      if (deletion.state === 'disowned' && action === 'delete')
        return recorder.record(ref, 'keep', 'done', { code: 'MemberLeft', message: 'it has left the app' });
      if (deletion.state === 'terminating') this.#terminating.set(key, removal);
      const finalizers = deletion.state === 'terminating' && metadata.finalizers?.join(', ');
      const message = finalizers ? `its deletion waits for the finalizer ${finalizers}` : reason;
      recorder.record(ref, action, 'done', message ? { code, message } : undefined);
    });
  }

  /** A version that is not served answers 404, as if the object were gone. The CRD may have changed since the plan. */
  async #servedVersionOf(resource: Resource): Promise<Resource | undefined> {
    if (isBuiltInGroup(resource.group)) return resource;
    const { client, recorder, emit } = this.#run;
    const crdKey = crdKeyOf(resource);
    const crd = await client.get(CRDS, parseRefKey(crdKey)).catch(tolerate(403));
    const versions = crd && servedVersionsOf(crd);
    if (!versions || versions.includes(resource.version)) return resource;
    if (versions[0]) return { ...resource, version: versions[0] };
    // The members stay recorded as any kept removal does.
    const unlisted = {
      kind: kindKey(resource),
      reason: SERVES_NO_VERSION,
      crd: crdKey,
      namespaces: [],
      entries: new Map(),
    };
    recorder.unserved.push(unlisted);
    emit({ type: 'warning', warning: unlistedWarning(unlisted) });
    return undefined;
  }

  async #untilGone(key: string): Promise<boolean> {
    const removal = this.#terminating.get(key);
    if (!removal) return true;
    this.#terminating.delete(key);
    try {
      await waitUntilGone(this.#run.client, this.#run, removal);
      return true;
    } catch (error) {
      this.#run.recorder.fail(error);
      return false;
    }
  }
}
