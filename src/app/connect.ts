// An environment's clusters, and getting in touch with them.

import { withTimeout } from '../base/async.ts';
import { describeDuration } from '../base/clock.ts';
import { messageOf, TrueupError, type Problem } from '../base/errors.ts';
import { nearest } from '../base/nearest.ts';
import { appNamed, type App } from '../engine/model/app.ts';
import { type Cluster } from '../kube/cluster.ts';
import { clusterUid, namespaceUid } from '../kube/uids.ts';
import { checkRules, problemIn, type Candidate, type PlacementRules } from '../placement/rules.ts';
import { wavesOf, type WaveRule } from './rollout/waves.ts';

export interface Target extends Candidate {
  readonly context: string;
  readonly server?: string | undefined;
  /** The default is the context's. */
  readonly namespace?: string | undefined;
}

export interface Fleet extends PlacementRules {
  readonly app: string;
  readonly members: readonly Target[];
  readonly waves?: readonly WaveRule[] | undefined;
  readonly connect: (context: string) => Promise<Cluster>;
}

export interface ConnectedTarget {
  readonly target: Target;
  readonly cluster: Cluster;
  readonly app: App;
  /** Two entries that have one of these in common are the same app in the same cluster. */
  readonly identities: readonly string[];
}

export interface UnreachableTarget {
  readonly target: Target;
  readonly reason: string;
}

export function checkFleet(fleet: Fleet): void {
  checkRules(fleet, fleet.members);
  wavesOf(fleet);
}

/** With no names, all. */
export function membersNamed({ members }: Fleet, names: readonly string[] | undefined): Target[] {
  const known = members.map(({ name }) => name);
  const unknown = names?.find((name) => !known.includes(name));
  if (unknown !== undefined)
    throw new TrueupError({
      message: `the environment has no cluster "${unknown}"`,
      hint: `did you mean ${nearest(unknown, known)}? It has ${known.join(', ')}`,
    });
  return members.filter(({ name }) => names?.includes(name) ?? true);
}

/** Throws only for a context that leads somewhere else than the project says. */
export async function connectTarget(
  fleet: Fleet,
  member: Target,
  signal: AbortSignal | undefined,
): Promise<ConnectedTarget | UnreachableTarget> {
  const cluster = await fleet.connect(member.context).catch((error: unknown) => messageOf(error));
  if (typeof cluster === 'string') return { target: member, reason: cluster };
  if (member.server && new URL(member.server).href.replace(/\/+$/, '') !== cluster.server)
    throw new TrueupError(
      problemIn(
        fleet,
        ['clusters', member.name, 'server'],
        `is ${member.server}, but the context ${member.context} leads to ${cluster.server}`,
        'correct the kubeconfig, or the project',
      ),
    );
  const app = appNamed(fleet.app, member.namespace ?? cluster.namespace);
  const { reachTimeout } = cluster.client.timings;
  try {
    const uids = await withTimeout(cluster.client.clock, reachTimeout, signal, (stop) => {
      const client = cluster.client.with({ signal: stop, retryTimeout: 1000 });
      return Promise.all([clusterUid(client), namespaceUid(client, app.namespace)]);
    });
    if (!uids)
      return { target: member, reason: `${cluster.server} did not answer in ${describeDuration(reachTimeout)}` };
    return {
      target: member,
      cluster,
      app,
      identities: [cluster.server, ...uids.filter(Boolean)].map((identity) => `${identity} ${app.namespace}`),
    };
  } catch (error) {
    signal?.throwIfAborted();
    return { target: member, reason: messageOf(error) };
  }
}

export function isConnected(contact: ConnectedTarget | UnreachableTarget): contact is ConnectedTarget {
  return 'cluster' in contact;
}

export function twinOf(one: ConnectedTarget, others: readonly ConnectedTarget[]): ConnectedTarget | undefined {
  return others.find(
    (other) =>
      other.target.name !== one.target.name && other.identities.some((identity) => one.identities.includes(identity)),
  );
}

/** Each would prune what the other had been given. */
export function twinProblem(fleet: Fleet, one: ConnectedTarget, twin: ConnectedTarget): Problem {
  return problemIn(
    fleet,
    ['clusters', one.target.name],
    `is the same cluster and namespace as ${twin.target.name}`,
    'remove one of them, or give it a namespace of its own',
  );
}

export async function connectTargets(
  fleet: Fleet,
  members: readonly Target[],
  signal: AbortSignal | undefined,
): Promise<{ reached: ConnectedTarget[]; unreachable: UnreachableTarget[] }> {
  const contacts = await Promise.all(members.map((member) => connectTarget(fleet, member, signal)));
  const reached = contacts.filter(isConnected);
  for (const [index, one] of reached.entries()) {
    const twin = twinOf(one, reached.slice(0, index));
    if (twin) throw new TrueupError(twinProblem(fleet, one, twin));
  }
  return { reached, unreachable: contacts.filter((contact) => 'reason' in contact) };
}

export function unreachableProblem({ target: member, reason }: UnreachableTarget): Problem {
  return { cluster: member.name, message: `is unreachable: ${reason}` };
}
