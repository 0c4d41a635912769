// The part of an AppSpec that comes from an environment's `clusters`, `placement`, `overrides` and `rollout`.

import { TrueupError } from '../base/errors.ts';
import { nearest } from '../base/nearest.ts';
import type { Path } from '../objects/data/path.ts';
import { placeOf } from '../objects/origin.ts';
import { checkRules, needsPresence } from '../placement/index.ts';
import type { ProjectEnvironment } from '../sources/index.ts';
import { wavesOf } from './rollout/waves.ts';
import type { Fleet, Target, TargetOptions } from './spec.ts';

/** `targets` are the selected clusters. */
export function resolveFleet(
  environment: ProjectEnvironment,
  options: TargetOptions,
): { fleet: Fleet; targets: Target[] } {
  const { clusters = {}, placement, overrides, rollout } = environment.settings;
  const selected = options.clusters;
  if ((options.context ?? options.inCluster) && selected?.length !== 1)
    throw new TrueupError({
      code: 'NoClusterSelected',
      message: `the environment ${environment.name} has clusters, each with a context of its own`,
      hint: 'select one of them',
    });
  const all = Object.entries(clusters).map(([name, settings]): Target => {
    const { context = name, namespace = options.namespace } = settings;
    const target = { ...settings, name, context, namespace };
    return selected?.includes(name) ? redirected(target, options) : target;
  });
  const rules = {
    placement,
    overrides,
    ignore: environment.rules.ignore.map(({ rule }) => rule),
    placeOf: (path: Path) => placeOf(environment.project.origin, ['environments', environment.name ?? '', ...path]),
  };
  checkRules(rules, all);
  const waves = wavesOf({ ...rules, waves: rollout?.waves }, all);

  const names = Object.keys(clusters);
  const unknown = selected?.find((name) => !names.includes(name));
  if (unknown !== undefined)
    throw new TrueupError({
      code: 'InvalidArgument',
      message: `the environment has no cluster "${unknown}"`,
      hint: `did you mean ${nearest(unknown, names)}? It has ${names.join(', ')}`,
    });
  const asksClusters = placement?.some((rule) => all.some((target) => needsPresence(rule, target))) ?? false;
  return {
    fleet: { ...rules, targets: all, waves, needsEveryone: asksClusters && !options.inCluster },
    targets: all.filter(({ name }) => selected?.includes(name) ?? true),
  };
}

/** As for a single cluster, only a pinned server lets a machine have its own name for the context. */
function redirected(target: Target, { inCluster, context }: TargetOptions): Target {
  if (inCluster) return { ...target, context, server: undefined };
  if (!context || context === target.context || target.server) return { ...target, context: context ?? target.context };
  throw new TrueupError({
    code: 'ContradictsProject',
    message: `the cluster ${target.name} has the context ${target.context}, but the context option says ${context}`,
  });
}
