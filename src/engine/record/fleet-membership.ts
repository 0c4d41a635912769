// The clusters of an app's fleet, as an annotation on its parent in each. See docs/formats.md.

import type { Client } from '../../kube/client.ts';
import { SECRETS } from '../../kube/resource.ts';
import { Writer } from '../../kube/writer.ts';
import { stringAt } from '../../objects/data/values.ts';
import type { ObjectMeta } from '../../objects/types.ts';
import type { App } from '../model/app.ts';

const ROSTER = 'trueup.dev/fleet';
const FIELDS = ['name', 'context', 'server', 'namespace'] as const;

export type FleetMembership = readonly Readonly<Record<(typeof FIELDS)[number], string>>[];

export function fleetMembershipOf(parent: ObjectMeta | undefined): FleetMembership {
  try {
    return (JSON.parse(parent?.annotations?.[ROSTER] ?? '[]') as FleetMembership).filter((entry) =>
      FIELDS.every((field) => stringAt(entry, field)),
    );
  } catch {
    return [];
  }
}

export async function recordFleetMembership(
  client: Client,
  { namespace, parent: name }: App,
  roster: FleetMembership,
): Promise<void> {
  await new Writer(client).patch(
    SECRETS,
    { namespace, name },
    { metadata: { annotations: { [ROSTER]: JSON.stringify(roster) } } },
    { metadataOnly: true },
  );
}
