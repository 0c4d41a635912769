// sync, for an environment that has clusters.

import { connectTargets } from '../../../app/connect.ts';
import { renderApp } from '../../../app/render.ts';
import type { AppEnv } from '../../../app/spec.ts';
import { TrueupError } from '../../../base/errors.ts';
import type { Service } from '../../../runtime/service.ts';
import { FleetSync, type FleetSource, type FleetSyncOptions } from '../../../sync/fleet/fleet-sync.ts';
import type { Load, SyncSource } from '../../subjects/sync-source.ts';

export async function startFleetSync(
  env: AppEnv,
  { first, watchSource }: SyncSource,
  options: FleetSyncOptions,
): Promise<Service> {
  const sync = new FleetSync(options);
  await sync.start({ env, spec: first }, first.targets);

  const load: Load<FleetSource> = async (spec, context) => {
    const { fleet, targets } = spec;
    if (!fleet || spec.name !== first.name)
      throw new TrueupError({
        message: `the project no longer names the app ${first.name} in a fleet`,
        hint: 'to move the app, start the sync again',
      });
    const scoped = { ...env, signal: context.signal };
    const unselected = fleet.needsEveryone ? fleet.targets.filter((target) => !targets.includes(target)) : [];
    const [ours, others] = await Promise.all([
      sync.enlist({ env, spec }, targets),
      connectTargets(scoped, spec, unselected),
    ]);
    const { desired, provisional } = await renderApp(scoped, spec, [...ours, ...others.connected], { context });
    const isKnown = (name: string): boolean => targets.some((target) => target.name === name) && !provisional.has(name);
    const objects = [...new Set([...desired.values()].flatMap((state) => state.objects))];
    return { objects, waves: fleet.waves, byCluster: new Map([...desired].filter(([name]) => isKnown(name))) };
  };
  return { unready: () => sync.unready(), stopped: sync.run(watchSource(load)) };
}
