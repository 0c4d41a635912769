// The second half of a run: deletions, in the reverse of the order of writing.

import { groupBy } from '../../base/collections.ts';
import { describeRef, problemsOf } from '../../base/errors.ts';
import { discover } from '../../kube/discovery.ts';
import { kindKey, parseRefKey } from '../../objects/identity.ts';
import { COMPONENT_ANNOTATION, COMPONENT_NEEDS_ANNOTATION, DEPENDS_ON_ANNOTATION } from '../../objects/well-known.ts';
import { buildGraph, findCycle, isContainer, reversed, type Graph, type GraphNode } from '../desired/order.ts';
import { componentKey, componentsBefore, dependsOnTargets, targetFinder } from '../desired/dependencies.ts';
import type { PlanData } from '../plan/compute.ts';
import { reasonsToKeep } from '../guards/deletion.ts';
import { describeKeep } from '../guards/types.ts';
import type { Removal } from '../model/steps.ts';
import type { Protection } from '../guards/protection.ts';
import { executeGraph } from '../desired/execute-graph.ts';
import type { RunRecorder } from './run-recorder.ts';
import { waitUntilGone } from './polling.ts';
import { remove } from '../resource/delete.ts';
import { noticingWrites, objectsAtOnce, type RunContext } from './context.ts';

export class PrunePhase {
  readonly #run: RunContext;
  readonly #data: PlanData;
  readonly #recorder: RunRecorder;
  readonly #protection: Protection;
  /** Deleted, but not yet seen to be gone. */
  readonly #terminating = new Set<Removal>();

  constructor(run: RunContext, data: PlanData, recorder: RunRecorder) {
    this.#run = run;
    this.#data = data;
    this.#recorder = recorder;
    this.#protection = data.guarding.protection.afresh(run.client);
    for (const removal of data.removals) if (removal.action === 'linger') this.#terminating.add(removal);
  }

  /** Everything but Namespaces and CRDs. */
  async removeContents(): Promise<void> {
    const { removals, request } = this.#data;
    const limit = objectsAtOnce(request.concurrency);
    await Promise.all(removals.filter(({ action }) => action === 'release').map((removal) => this.#removeOne(removal)));
    const contents = removals.filter(
      ({ action, ref }) => (action === 'delete' || action === 'linger') && !isContainer(kindKey(ref)),
    );
    const byKey = new Map(contents.map((removal) => [removal.key, removal]));
    const graph = deletionOrder(contents);
    const awaited = comeBeforeADeletion(graph, (key) => byKey.get(key)?.action === 'delete');
    await executeGraph(graph, async (key, blocker) => {
      const removal = byKey.get(key);
      if (!removal) return true;
      if (this.#run.client.signal?.aborted) return false;
      if (blocker) {
        if (removal.action === 'delete')
          this.#recorder.record(
            removal.ref,
            'delete',
            'skipped',
            `${describeRef(parseRefKey(blocker))} is still there`,
          );
        return false;
      }
      if (removal.action === 'delete' && !(await limit(() => this.#removeOne(removal)))) return false;
      return !awaited.has(key) || this.#untilGone(removal);
    });
  }

  /** Asks the guards again: somebody may have put something in a Namespace while a person read the plan. */
  async removeContainers(isDue: (removal: Removal) => boolean): Promise<void> {
    const { removals, guarding } = this.#data;
    const doomed = removals.filter(
      (removal) => removal.action === 'delete' && isContainer(kindKey(removal.ref)) && isDue(removal),
    );
    if (doomed.length === 0) return;
    const { client } = this.#run;
    const departed = removals.filter(({ key, action }) => action === 'delete' && this.#recorder.hasDeparted(key));
    const reasons = await reasonsToKeep(
      { ...guarding, client, protection: this.#protection, discovery: await discover(client) },
      doomed,
      departed,
    );
    const outcomes = doomed.map(async (removal) => {
      const keep = reasons.get(removal.key);
      if (keep) this.#recorder.record(removal.ref, 'keep', 'done', describeKeep(keep));
      else await this.#removeOne(removal);
    });
    await Promise.all(outcomes);
  }

  async untilAllGone(isDue: (removal: Removal) => boolean = () => true): Promise<void> {
    await Promise.all([...this.#terminating].filter(isDue).map((removal) => this.#untilGone(removal)));
  }

  async #removeOne(removal: Removal): Promise<boolean> {
    const { key, ref } = removal;
    const action = removal.action === 'release' ? 'release' : 'delete';
    const { client, wasSent } = noticingWrites(this.#run.client);
    try {
      const removed = await remove(client, this.#data.request.app, removal, this.#protection);
      if (removed === 'terminating') this.#terminating.add(removal);
      if (typeof removed === 'string' || !removed.isMember) this.#recorder.depart(key);
      if (typeof removed === 'string')
        this.#recorder.record(
          ref,
          action,
          'done',
          removed === 'terminating' && removal.metadata.finalizers?.length
            ? `it goes once ${removal.metadata.finalizers.join(', ')} lets it`
            : removal.reason,
        );
      else this.#recorder.record(ref, 'keep', 'done', removed.spared);
      return true;
    } catch (error) {
      if (!client.signal?.aborted) {
        this.#recorder.fail(error);
        this.#recorder.record(ref, action, 'failed', problemsOf(error)[0]?.message);
      } else if (wasSent()) this.#recorder.record(ref, action, 'unknown');
      return false;
    }
  }

  async #untilGone(removal: Removal): Promise<boolean> {
    if (!this.#terminating.delete(removal)) return true;
    try {
      await waitUntilGone(this.#run, removal.resource, removal.ref, removal.metadata.uid);
      return true;
    } catch (error) {
      if (!this.#run.client.signal?.aborted) this.#recorder.fail(error);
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
