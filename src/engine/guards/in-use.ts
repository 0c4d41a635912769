// During a rollout, and for as long as one stalls, the old Pods need the old configuration: without it they cannot restart.

import { getOrSet, groupBy, listSome } from '../../base/collections.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import type { Discovery } from '../../kube/discovery.ts';
import { PODS } from '../../kube/resource.ts';
import { stringAt } from '../../objects/data/values.ts';
import { controllerOf, keyFor, kindKey, kindKeyOf, objectKey, parseRefKey } from '../../objects/identity.ts';
import { podReferences } from '../../objects/pods.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { DeletionCandidate, SkipReason } from '../model/live-object.ts';

/** Kubernetes itself holds back the deletion of a claim that a Pod uses. */
const CONFIGURATION = ['ConfigMap', 'Secret', 'ServiceAccount'];
/** As from a Pod up to an operator's custom resource. */
const LONGEST_OWNER_CHAIN = 5;

export interface InUseContext {
  readonly client: Client;
  readonly discovery: Discovery;
  /** Whether the app goes on declaring the object with this key. */
  readonly isStaying: (key: string) => boolean;
}

/** Why each candidate is still needed by a Pod of the app, by key. A user who may not list Pods learns of none. */
export async function neededByPods(
  context: InUseContext,
  candidates: readonly DeletionCandidate[],
): Promise<Map<string, SkipReason>> {
  const configuration = candidates.filter(({ ref }) => CONFIGURATION.includes(kindKey(ref)));
  const keys = new Set(configuration.map(({ key }) => key));
  const memberOf = memberFinder(context);
  const users = new Map<string, Set<string>>();
  const searches = [...groupBy(configuration, ({ ref }) => ref.namespace).keys()].map(async (namespace) => {
    const { items = [] } = (await context.client.list(PODS, { namespace }).catch(tolerate(403))) ?? {};
    for (const pod of items.filter(isRunning)) {
      const needed = new Set(podReferences(pod.spec, namespace, 'required').filter((key) => keys.has(key)));
      const member = needed.size > 0 && (await memberOf(pod));
      if (member) for (const key of needed) getOrSet(users, key, () => new Set()).add(member);
    }
  });
  await Promise.all(searches);
  const reasonFor = (members: Set<string>): SkipReason => {
    const names = [...members].map(parseRefKey).map(({ kind, name }) => `${kind} ${name}`);
    return { code: 'InUse', message: `it is needed until the current Pods of ${listSome(names.sort())} are gone` };
  };
  return new Map([...users].map(([key, members]) => [key, reasonFor(members)]));
}

/** A Pod that is being deleted starts no container again. */
function isRunning(pod: KubeObject): boolean {
  return !pod.metadata.deletionTimestamp && !['Succeeded', 'Failed'].includes(stringAt(pod, 'status.phase') ?? '');
}

/** The member that an object is, or that controls it from above, if that stays. A pruned workload's Pods go with it. */
function memberFinder({
  client,
  discovery,
  isStaying,
}: InUseContext): (object: KubeObject) => Promise<string | undefined> {
  const byOwner = new Map<string, Promise<string | undefined>>();
  const memberAbove = async (object: KubeObject, depth = 0): Promise<string | undefined> => {
    const [controller, { namespace = '' }] = [controllerOf(object.metadata), object.metadata];
    if (isStaying(objectKey(object))) return objectKey(object);
    if (!controller || depth >= LONGEST_OWNER_CHAIN) return undefined;
    const [kind, { name }] = [kindKeyOf(controller), controller];
    const member = [keyFor(kind, namespace, name), keyFor(kind, '', name)].find(isStaying);
    const readOwner = async (): Promise<string | undefined> => {
      const [resource] = discovery.versionsOf(kind);
      const owner =
        resource && (await client.get(resource, { namespace, name }, { metadataOnly: true }).catch(tolerate(403)));
      return owner && memberAbove(owner, depth + 1);
    };
    return member ?? getOrSet(byOwner, `${controller.uid} ${depth}`, readOwner);
  };
  return memberAbove;
}
