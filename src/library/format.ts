import * as z from 'zod';
import type { AppPlan } from '../app/app-plan.ts';
import { TrueupError, type Problem } from '../base/errors.ts';
import type { Plan } from '../engine/plan/plan.ts';
import { appPlanLines } from '../views/app-plan.ts';
import { appHeading, fleetHeading } from '../views/heading.ts';
import { plainLayout, type Layout } from '../views/layout.ts';
import { markdown } from '../views/markdown.ts';
import { plainProblemLines } from '../views/problems.ts';
import { plainText, type Line } from '../views/text.ts';
import { checkOptions } from './option-schemas.ts';
import type { FormatOptions } from './options.ts';
import { heldBy, type RolloutPlan } from './plans.ts';

const FORMAT = {
  format: z.enum(['text', 'markdown']).optional(),
  detail: z.enum(['summary', 'clipped', 'full']).optional(),
};

interface Content {
  readonly heading: readonly Line[];
  readonly lines: readonly Line[];
  readonly warnings: readonly Problem[];
  readonly errors: readonly Problem[];
}

export async function formatted(subject: Plan | RolloutPlan | TrueupError, options: FormatOptions): Promise<string> {
  checkOptions(options, FORMAT);
  const { format, detail = 'clipped' } = options;
  const { heading, lines, warnings, errors } = await contentOf(subject, plainLayout(detail));
  if (format === 'markdown')
    return markdown({ heading: heading.map(plainText).join(), lines: lines.map(plainText) }, errors, warnings);
  const all = [
    ...heading,
    ...warnings.flatMap((warning) => plainProblemLines(warning, 'warning')),
    ...lines,
    ...errors.flatMap((error, index) => plainProblemLines(error, 'error', errors[index + 1])),
  ];
  return all.map((line) => `${plainText(line)}\n`).join('');
}

async function contentOf(subject: Plan | RolloutPlan | TrueupError, layout: Layout): Promise<Content> {
  if (subject instanceof TrueupError) return { heading: [], lines: [], warnings: [], errors: subject.problems };
  const { plan, operation } = heldBy(subject);
  return {
    heading: headingOf(plan),
    lines: await appPlanLines(plan, operation === 'delete' ? 'delete' : 'prune', layout),
    warnings: subject.warnings,
    errors: plan.problems.length > 0 ? plan.problems : plan.skipped,
  };
}

function headingOf({ app: { spec, env, connected } }: AppPlan): Line[] {
  const commit = env.checkout?.commit;
  return spec.fleet ? [fleetHeading(spec, commit)] : connected.map((one) => appHeading(spec, one, commit));
}
