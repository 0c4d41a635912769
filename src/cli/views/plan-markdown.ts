import type { FittedMarkdown, PlanReport } from '../../server/index.ts';
import { appPlanLines } from '../../views/app-plan.ts';
import { markdown } from '../../views/markdown.ts';
import { withFlags } from '../hints/index.ts';
import { plainText } from '../terminal/stream.ts';
import { layoutWithFlags } from './layout.ts';

/** For the server's comments. The result keeps the plan's lines, and not the plan, which holds Secrets' values. */
export async function planAsMarkdown({ heading, plan, errors, warnings }: PlanReport): Promise<FittedMarkdown> {
  const lines = plan ? await appPlanLines(plan, 'prune', layoutWithFlags()) : [];
  const report = { heading: plainText([heading]), lines: lines.map(plainText) };
  return (room) => markdown(report, errors.map(withFlags), warnings.map(withFlags), room);
}
