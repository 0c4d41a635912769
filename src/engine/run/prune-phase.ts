// The second half of a run: deletions, in the reverse of the order of writing.

import { getOrSet, groupBy } from '../../base/collections.ts';
import { describeRef } from '../../base/errors.ts';
import { findCycle } from '../../base/graph.ts';
import { pollUntil } from '../../base/retry.ts';
import { tolerate } from '../../kube/api-error.ts';
import { CRDS, type Resource } from '../../kube/resource.ts';
import { isBuiltInGroup, isContainer, kindKey, parseRefKey } from '../../objects/identity.ts';
import { COMPONENT_ANNOTATION, COMPONENT_NEEDS_ANNOTATION, DEPENDS_ON_ANNOTATION } from '../../objects/well-known.ts';
import { componentKey, componentsBefore, dependsOnTargets, targetFinder } from '../desired/dependencies.ts';
import { executeGraph } from '../desired/execute-graph.ts';
import { buildGraph, reversed, type Graph, type GraphNode } from '../desired/order.ts';
import { crdKeyOf, servedVersionsOf } from '../desired/unserved-kinds.ts';
import { RejectedError } from '../model/rejections.ts';
import type { Removal } from '../model/steps.ts';
import { SERVES_NO_VERSION } from '../plan/hidden-kinds.ts';
import { unlistedWarning } from '../plan/unlisted-members.ts';
import { ADMISSION_DELAY } from '../resource/strategy.ts';
import { waitUntilGone } from '../resource/wait-until-gone.ts';
import type { PhaseContext } from './context.ts';

export class PrunePhase {
  readonly #run: PhaseContext;
  /** Deleted, but not yet seen to be gone. */
  readonly #terminating = new Map<string, Removal>();

  /** The removals that later steps needed out of the way, which have been tried already. */
  readonly #obstacles = new Set<string>();
  /** By kind. */
  readonly #served = new Map<string, Promise<Resource | undefined>>();

  constructor(run: PhaseContext) {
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
    await Promise.all(removals.filter(({ action }) => action === 'release').map((removal) => this.removeOne(removal)));
    const contents = removals.filter(
      ({ key, action, ref, followsWait }) =>
        (action === 'delete' || action === 'terminating') &&
        !isContainer(kindKey(ref)) &&
        !followsWait &&
        !this.#obstacles.has(key),
    );
    const byKey = new Map(contents.map((removal) => [removal.key, removal]));
    const graph = deletionOrder(contents);
    const awaited = comeBeforeADeletion(graph, (key) => byKey.get(key)?.action === 'delete');
    await executeGraph(graph, async (key, blocker) => {
      const removal = byKey.get(key);
      if (!removal) return true;
      if (client.signal?.aborted) return false;
      if (blocker) {
        const message = `${describeRef(parseRefKey(blocker))} is still there`;
        if (removal.action === 'delete') recorder.record(removal.ref, 'delete', 'skipped', { message });
        return false;
      }
      if (removal.action === 'delete' && !(await limit(() => this.removeOne(removal)))) return false;
      return !awaited.has(key) || this.#untilGone(key);
    });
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
      const message = finalizers ? `it goes once ${finalizers} lets it` : reason;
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

/** Only metadata is at hand, so the order comes from the tiers and from `depends-on`. */
function deletionOrder(removals: readonly Removal[]): Graph {
  const find = targetFinder(removals.map(({ ref }) => ref));
  const nodes = removals.map(({ key, ref, metadata: { annotations = {} } }): GraphNode => {
    const named = dependsOnTargets(annotations[DEPENDS_ON_ANNOTATION]).flatMap((target) => find(target, ref));
    const needs = [...named, ...componentsBefore(kindKey(ref), annotations[COMPONENT_NEEDS_ANNOTATION])];
    return { key, kind: kindKey(ref), namespace: ref.namespace, needs };
  });
  for (const [name, members] of groupBy(removals, ({ metadata }) => metadata.annotations?.[COMPONENT_ANNOTATION])) {
    if (name) nodes.push({ key: componentKey(name), kind: '', namespace: '', needs: members.map(({ key }) => key) });
  }
  // Annotations from different revisions, or edited by hand, can form a cycle. That must not make an app undeletable.
  return reversed(buildGraph(findCycle(nodes) ? nodes.map((node) => ({ ...node, needs: [] })) : nodes));
}

/** The keys that have to be gone, not just deleted, before the run can go on. */
function comeBeforeADeletion(graph: Graph, isDeletion: (key: string) => boolean): Set<string> {
  const earlier = new Set([...graph].flatMap(([key, { needs }]) => (isDeletion(key) ? needs : [])));
  for (const key of earlier) for (const need of graph.get(key)?.needs ?? []) earlier.add(need);
  return earlier;
}
