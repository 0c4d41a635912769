// With no hub, each cluster remembers the others. That is how one that has been struck from the project is not forgotten.

import { byText } from '../base/collections.ts';
import { TrueupError, type Problem } from '../base/errors.ts';
import { Plan } from '../engine/plan/plan.ts';
import { readApplySetParent } from '../engine/record/parent.ts';
import { recordFleetMembership, fleetMembershipOf, type FleetMembership } from '../engine/record/fleet-membership.ts';
import { equal } from '../objects/data/values.ts';
import { isConnected, connectTarget, twinOf, type Fleet, type ConnectedTarget } from './connect.ts';
import type { Planned } from './plan.ts';

export interface Departures {
  /** Those that `--remove-from` names. */
  readonly leaving: readonly ConnectedTarget[];
  /** Those that may still have the app, and stay on the roster. */
  readonly remembered: FleetMembership;
  readonly warnings: readonly Problem[];
}

export interface DepartureOptions {
  readonly removeFrom: readonly string[];
  readonly forget: readonly string[];
  readonly signal: AbortSignal | undefined;
}

function rostersIn(planned: readonly Planned[]): FleetMembership {
  return planned.flatMap(({ plan }) => fleetMembershipOf(Plan.dataOf(plan).parent?.metadata));
}

/** If its name has been given to another place, the old place is called `NAME@NAMESPACE`, or `NAME@CONTEXT`. */
function nameNow(
  { name, context, server, namespace }: FleetMembership[number],
  staying: readonly ConnectedTarget[],
): string {
  const now = staying.find(({ target: member }) => member.name === name);
  if (now && now.app.namespace !== namespace) return `${name}@${namespace}`;
  return now && now.target.context !== context && now.cluster.server !== server ? `${name}@${context}` : name;
}

/** The clusters that the roster has and the project no longer does. `staying` are the project's, as far as they are reached. */
export async function findDepartures(
  fleet: Fleet,
  planned: readonly Planned[],
  staying: readonly ConnectedTarget[],
  { removeFrom, forget, signal }: DepartureOptions,
): Promise<Departures> {
  const isListed = (name: string): boolean => fleet.members.some((member) => member.name === name);
  const known = rostersIn(planned).map((entry) => ({ ...entry, name: nameNow(entry, staying) }));
  const departed = [...new Map(known.map((entry) => [entry.name, entry])).values()].filter(
    ({ name }) => !isListed(name),
  );
  const unknown = [...removeFrom.filter((name) => !isListed(name)), ...forget].find(
    (name) => !departed.some((entry) => entry.name === name),
  );
  if (unknown)
    throw new TrueupError(
      isListed(unknown)
        ? `${unknown} is still in the project, so it cannot be forgotten`
        : `no cluster "${unknown}" is known to have had the app`,
    );

  const [leaving, remembered, warnings]: [ConnectedTarget[], FleetMembership[number][], Problem[]] = [[], [], []];
  const look = async (member: FleetMembership[number]): Promise<void> => {
    const { name: cluster } = member;
    const contact = await connectTarget(fleet, { ...member, server: undefined }, signal);
    const isElsewhere = isConnected(contact) && contact.cluster.server !== member.server;
    if (!isConnected(contact) || isElsewhere) {
      const reason = isConnected(contact)
        ? `the context ${member.context} no longer leads to ${member.server}`
        : contact.reason;
      if (removeFrom.includes(cluster)) throw new TrueupError({ cluster, message: `is unreachable: ${reason}` });
      warnings.push({
        cluster,
        message: `is no longer in the project, and may still have the app: ${reason}`,
        hint: `if it is gone for good, pass --forget ${cluster}`,
      });
      return void remembered.push(member);
    }
    // It has only been renamed.
    const twin = twinOf(contact, staying);
    if (twin && removeFrom.includes(cluster))
      throw new TrueupError({ cluster, message: `is the cluster that the project now calls ${twin.target.name}` });
    if (twin || !(await readApplySetParent(contact.cluster.client.with({ signal }), contact.app))) return;
    remembered.push(member);
    if (removeFrom.includes(cluster)) leaving.push(contact);
    else
      warnings.push({
        cluster,
        message: 'is no longer in the project, but still has the app',
        hint: `--remove-from ${cluster} deletes it there; --forget ${cluster} leaves it`,
      });
  };
  await Promise.all(departed.filter(({ name }) => !forget.includes(name)).map(look));
  return { leaving, remembered, warnings };
}

/** Writes only where the roster has changed. It is a courtesy, so a cluster that does not take it is passed over. */
export async function updateRosters(
  fleet: Fleet,
  planned: readonly Planned[],
  remembered: FleetMembership,
  signal: AbortSignal | undefined,
): Promise<void> {
  const staying = planned.filter(({ removesApp }) => !removesApp);
  const listed = rostersIn(planned).filter(({ name }) => fleet.members.some((member) => member.name === name));
  const entries = new Map([...listed, ...remembered].map((entry) => [entry.name, entry]));
  for (const {
    contact: { target: member, cluster, app },
  } of staying)
    entries.set(member.name, {
      name: member.name,
      context: member.context,
      server: cluster.server,
      namespace: app.namespace,
    });
  const roster = [...entries.values()].sort(byText(({ name }) => name));
  const outdated = staying.filter(({ plan }) => !equal(fleetMembershipOf(Plan.dataOf(plan).parent?.metadata), roster));
  await Promise.allSettled(
    outdated.map(({ contact: { cluster, app } }) =>
      recordFleetMembership(cluster.client.with({ signal, retryTimeout: 1000 }), app, roster),
    ),
  );
}
