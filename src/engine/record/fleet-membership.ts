// The clusters of an app's fleet, as an annotation on its ApplySet parent in each. See docs/reference/formats.md.

import type { Client } from '../../kube/client.ts';
import { tryParseJson } from '../../objects/data/json.ts';
import { stringAt } from '../../objects/data/values.ts';
import type { ObjectMeta } from '../../objects/types.ts';
import type { App } from '../model/app.ts';
import { parentName, parentStore } from './parent.ts';

const FLEET_ANNOTATION = 'trueup.dev/fleet';
const FIELDS = ['name', 'context', 'server', 'namespace'] as const;

export type FleetMembership = readonly Readonly<Record<(typeof FIELDS)[number], string>>[];

/** Empty if the annotation is missing or damaged: the next apply writes it again. */
export function fleetMembershipOf(parent: ObjectMeta | undefined): FleetMembership {
  const stored = tryParseJson(parent?.annotations?.[FLEET_ANNOTATION] ?? '[]');
  return Array.isArray(stored) ? stored.filter((entry) => FIELDS.every((field) => stringAt(entry, field))) : [];
}

export async function recordFleetMembership(client: Client, app: App, membership: FleetMembership): Promise<void> {
  const annotations = { [FLEET_ANNOTATION]: JSON.stringify(membership) };
  await parentStore(client, app).patch({ ...parentName(app), annotations });
}
