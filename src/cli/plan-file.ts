import { rename, rm, writeFile } from 'node:fs/promises';
import { messageOf, TrueupError } from '../base/errors.ts';
import type { Plan } from '../engine/plan.ts';
import { openPlan, savePlan, type SavedPlan } from '../engine/saved-plan.ts';
import type { Cluster } from '../kube/cluster.ts';
import { stringifyJson } from '../objects/json.ts';
import { decodeText } from '../objects/text.ts';
import { parseDocuments } from '../objects/yaml/documents.ts';
import { readBytes } from '../sources/files.ts';
import type { PlanFlags } from './flags.ts';

export async function writePlanFile(
  file: string,
  plan: Plan,
  { context, server }: Cluster,
  environment: string | undefined,
): Promise<void> {
  const partial = `${file}.${process.pid}`;
  try {
    await writeFile(partial, `${stringifyJson(savePlan(plan, { context, server, environment }), 2)}\n`);
    await rename(partial, file);
  } catch (error) {
    await rm(partial, { force: true });
    throw new TrueupError({ file, message: `the plan cannot be saved: ${messageOf(error)}` });
  }
}

export async function readPlanFile(file: string): Promise<SavedPlan> {
  return openPlan(parseDocuments(decodeText(await readBytes(file), file), file)[0]?.value, file);
}

/** What was consented to at review holds, and nothing more. The plan also fills in where it was made for. */
export function flagsFrom(saved: SavedPlan, given: PlanFlags): Partial<PlanFlags> {
  const isNarrower = given.component && (saved.components ?? ['']).some((name) => !given.component?.includes(name));
  if (isNarrower || (given.prune === false && saved.options.prune)) {
    throw new TrueupError({
      message: 'a saved plan cannot be narrowed with -c or --no-prune',
      hint: 'save a plan with those flags',
    });
  }
  const where = {
    app: given.app ?? saved.app,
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
