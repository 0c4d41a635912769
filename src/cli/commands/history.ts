// history, history show and history diff. They need no source, and write nothing.

import { appHistory, diffRevisions, perClusterFields, showRevision, type RevisionComparison } from '../../app/index.ts';
import { failOn } from '../../base/errors.ts';
import { countActions } from '../../engine/index.ts';
import { loadYamlWriter } from '../../objects/yaml/lazy.ts';
import { inspectApp, printClusters } from '../app.ts';
import { parseRevision, type AppFlags } from '../definitions/flags.ts';
import type { Session } from '../session.ts';
import { historyLines, revisionDiffLines, revisionLines } from '../views/history.ts';

export async function historyCommand(session: Session, flags: AppFlags): Promise<0> {
  session.begin('History', flags);
  const app = await inspectApp(session, flags);
  const { clusters, problems } = await appHistory(app);
  const outputs = clusters.map(({ cluster, revisions }) => ({
    cluster,
    lines: historyLines(revisions),
    json: { revisions },
  }));
  printClusters(session, app.spec, outputs);
  failOn(problems);
  return 0;
}

export async function historyShowCommand(session: Session, flags: AppFlags, [name = '']: string[]): Promise<0> {
  session.begin('Revision', flags);
  const wanted = parseRevision(name);
  const app = await inspectApp(session, flags);
  const { clusters, problems } = await showRevision(app, wanted);
  session.report(perClusterFields(app.spec, clusters));
  for (const content of session.wantsJson ? [] : clusters) {
    if (content.cluster) session.print([[['bold', `In ${content.cluster}:`]]]);
    session.print(revisionLines(content));
    const toYaml = (await loadYamlWriter()).yamlWriter();
    for (const object of content.objects) session.out.raw(`---\n${toYaml(object)}`);
    for (const hook of content.hooks) session.out.raw(`--- # hook\n${toYaml(hook)}`);
  }
  failOn(problems);
  return 0;
}

export async function historyDiffCommand(session: Session, flags: AppFlags, names: string[]): Promise<0 | 1> {
  session.begin('RevisionComparison', flags);
  const [from = '', to] = names.map(parseRevision);
  const app = await inspectApp(session, flags);
  const { clusters, problems } = await diffRevisions(app, from, to);
  const differs = ({ changes }: RevisionComparison): boolean => changes.some(({ action }) => action !== 'unchanged');
  const outputs = clusters.map(async ({ cluster, ...comparison }) => {
    const counts = countActions(comparison.changes.map(({ action }) => action));
    const json = { hasChanges: differs(comparison), counts, ...comparison };
    return { cluster, json, lines: await revisionDiffLines(comparison, session.layout) };
  });
  printClusters(session, app.spec, await Promise.all(outputs));
  const hasChanges = clusters.some(differs);
  session.report({ hasChanges });
  failOn(problems);
  return hasChanges ? 1 : 0;
}
