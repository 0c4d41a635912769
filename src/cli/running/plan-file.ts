import { TrueupError } from '../../base/errors.ts';
import { replaceFile } from '../../base/files.ts';
import type { Plan } from '../../engine/plan/plan.ts';
import { openFleetPlan, openPlan, saveFleetPlan, savePlan, type SavedPlan } from '../../app/saved-plan.ts';
import type { Planned } from '../../app/plan.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import { decodeText } from '../../objects/data/text.ts';
import { parseDocuments } from '../../objects/yaml/documents.ts';
import { readBytes } from '../../sources/files.ts';
import type { PlanFlags } from '../definitions/flags.ts';

export function writePlanFile(
  file: string,
  plan: Plan,
  { context, server }: Cluster,
  environment: string | undefined,
): Promise<void> {
  return writeWhole(file, savePlan(plan, { context, server, environment }));
}

export function writeFleetPlanFile(
  file: string,
  planned: readonly Planned[],
  environment: string | undefined,
): Promise<void> {
  const plans = planned.map(
    ({ contact: { target: member, cluster }, plan }) =>
      [member.name, savePlan(plan, { context: cluster.context, server: cluster.server, environment })] as const,
  );
  return writeWhole(file, saveFleetPlan(new Map(plans)));
}

async function writeWhole(file: string, document: object): Promise<void> {
  await replaceFile(file, `${stringifyJson(document, 2)}\n`);
}

export async function readPlanFile(
  file: string,
): Promise<{ saved: SavedPlan; byCluster: ReadonlyMap<string, SavedPlan> | undefined }> {
  const value = parseDocuments(decodeText(await readBytes(file), file), file)[0]?.value;
  const byCluster = openFleetPlan(value, file);
  return { saved: byCluster?.values().next().value ?? openPlan(value, file), byCluster };
}

/** What was consented to at review holds, and nothing more. The plan also fills in where it was made for. */
export function flagsFrom(
  saved: SavedPlan,
  given: PlanFlags,
  byCluster: ReadonlyMap<string, SavedPlan> | undefined,
): Partial<PlanFlags> {
  const unplanned = byCluster && given.cluster?.find((name) => !byCluster.has(name));
  if (unplanned) throw new TrueupError(`the saved plan has nothing for the cluster ${unplanned}`);
  const isNarrower = given.component && (saved.components ?? ['']).some((name) => !given.component?.includes(name));
  if (isNarrower || (given.prune === false && saved.options.prune)) {
    throw new TrueupError({
      message: 'a saved plan cannot be narrowed with -c or --no-prune',
      hint: 'save a plan with those flags',
    });
  }
  const where = {
    app: given.app ?? saved.app,
    cluster: given.cluster ?? (byCluster && [...byCluster.keys()]),
    env: given.env ?? saved.environment,
    namespace: given.namespace ?? (saved.environment ? undefined : saved.namespace),
  };
  return { ...saved.options, ...where, component: saved.components && [...saved.components] };
}

export function checkTarget(
  saved: SavedPlan,
  { cluster, app, namespace }: { cluster: Cluster; app: string; namespace: string },
  file: string,
): void {
  if (saved.server === cluster.server && saved.app === app && saved.namespace === namespace) return;
  const message = `was saved for the app ${saved.app} in the namespace ${saved.namespace} of ${saved.context} (${saved.server})`;
  throw new TrueupError({ file, message, hint: 'apply it there, or save a plan for here' });
}
