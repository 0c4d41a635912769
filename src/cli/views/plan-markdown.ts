import type { FittedMarkdown, PlanReport } from '../../server/index.ts';
import { plainText } from '../terminal/stream.ts';
import { fleetPlanLines } from './fleet-plan.ts';
import { markdown } from './markdown.ts';
import { clusterPlanLines } from './plan.ts';

/** For the server's comments. The result keeps the plan's lines, and not the plan, which holds Secrets' values. */
export async function planAsMarkdown({ heading, plan, errors, warnings }: PlanReport): Promise<FittedMarkdown> {
  const linesOf = plan?.app.spec.fleet ? fleetPlanLines : clusterPlanLines;
  const lines = plan ? await linesOf(plan, 'prune', 'clipped') : [];
  const report = { heading: plainText([heading]), lines: lines.map(plainText) };
  return (room) => markdown(report, errors, warnings, room);
}
