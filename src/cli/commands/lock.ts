import { lockCharts } from '../../app/index.ts';
import { TrueupError } from '../../base/errors.ts';
import { appEnvOf } from '../app.ts';
import type { AppFlags, SourceFlags } from '../definitions/flags.ts';
import type { Session } from '../session.ts';
import { headings, table, type Span } from '../terminal/stream.ts';

export async function lockCommand(session: Session, flags: AppFlags & SourceFlags & { update?: boolean }): Promise<0> {
  session.begin('Lock', flags);
  const { project, update, component: components } = flags;
  if (components && !update)
    throw new TrueupError({ code: 'InvalidArgument', message: '-c needs --update: a lock covers the whole project' });
  const { file, charts } = await lockCharts(appEnvOf(session, flags), { project, update, components });
  session.report({ file, charts });
  const rows = charts.map(({ name, version, previous, action, repository }): Span[] => [
    name,
    previous && previous !== version ? `${previous} → ${version}` : version,
    [action === 'unchanged' ? 'dim' : 'green', action],
    ['dim', repository],
  ]);
  const heading = headings('CHART', 'VERSION', 'CHANGE', 'REPOSITORY');
  session.print(rows.length > 0 ? table([heading, ...rows]) : [['No chart comes from a repository.']]);
  return 0;
}
