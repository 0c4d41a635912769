// `trueup sync` of a project in two clusters, with a placement and an override.

import { fleetFixture } from '../fleet.js';
import { trackMembers } from './members.js';
import { disturb } from './network.js';
import { createPlacement } from './placement.js';
import { runService } from './service.js';
import { openSite } from './site.js';
import { createSource, KINDS } from './source.js';
import { syncOracle } from './sync.js';

const NAMES = ['a', 'b'];

export async function fleetModel(context, sandbox, random) {
  const f = await fleetFixture(context, sandbox);
  const sites = await Promise.all(NAMES.map((name) => openSite(name, f.t.client, f.nsOf(name), KINDS)));
  const publish = () =>
    f.declare(source.objects(), {
      clusters: Object.fromEntries(NAMES.map((name) => [name, f.clusters[name]])),
      placement: [{ resources: [{ name: 'b' }], clusters: placement.clusters }],
      overrides: [placement.override()],
    });
  const source = createSource(random, publish, { hasHardUpdates: true });
  const placement = createPlacement(NAMES, publish);
  const declaredIn = (site) => placement.objectsIn(site, source.objects());
  const members = trackMembers({ sites, source, declaredIn });
  const run = async (...args) => (await f.json(...args)).clusters ?? [];
  publish();
  const service = await runService(context, f.t, random, {
    args: ['sync -e prod --replace'],
    networks: NAMES.map((name) => disturb(context, f.relays[name], sandbox)),
    ...syncOracle({ sites, members, declaredIn, run }),
  });
  return { ...service, moves: members.moves(placement.moves) };
}
