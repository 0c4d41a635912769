import { describeProblem, describeRef, type Problem } from '../../base/errors.ts';
import { toYaml } from '../../objects/yaml/write.ts';
import { loadImporter } from '../../server/index.ts';
import type { ClusterFlags, SourceFlags } from '../definitions/flags.ts';
import { withFlags } from '../hints/index.ts';
import type { Session } from '../session.ts';
import { plainText } from '../terminal/stream.ts';

interface ImportFlags extends ClusterFlags, Pick<SourceFlags, 'filename' | 'kustomize'> {
  allNamespaces?: boolean;
  checkout?: string[];
  serviceAccount?: string;
  appNamespace?: string;
}

export const importArgoCdCommand = (session: Session, flags: ImportFlags) => printApps('argocd', session, flags);
export const importFluxCommand = (session: Session, flags: ImportFlags) => printApps('flux', session, flags);

async function printApps(tool: 'argocd' | 'flux', session: Session, flags: ImportFlags): Promise<0> {
  const { filename: paths = [], kustomize: kustomizations = [], checkout: checkouts = [] } = flags;
  const cluster = paths.length + kustomizations.length === 0 ? await session.open(flags) : undefined;
  const { importFromPeer } = await loadImporter();
  const { apps, notes } = await importFromPeer({
    tool,
    client: cluster && session.clientOf(cluster),
    namespace: flags.allNamespaces ? undefined : (flags.namespace ?? cluster?.namespace),
    paths,
    kustomizations,
    checkouts,
    serviceAccount: flags.serviceAccount,
    appNamespace: flags.appNamespace,
    stdin: session.io.stdin,
    env: session.io.env,
    signal: session.signal,
  });
  for (const note of [...apps.flatMap((one) => one.notes), ...notes]) session.warn(note);
  if (flags.output === 'json') {
    await session.printObjects(
      apps.flatMap(({ app }) => app ?? []),
      flags,
    );
    return 0;
  }
  const general = [...apps.flatMap((one) => (one.app ? [] : one.notes)), ...notes];
  const documents = apps.flatMap(({ from, app, notes: own }) => {
    const lines = own.map((note) => `- ${sentenceOf(note).replace(`${describeRef(from)}: `, '')}`);
    return app ? `---\n${asComments([`From ${describeRef(from)}`, ...lines])}${toYaml([app])}` : [];
  });
  session.out.raw(asComments(general.map(sentenceOf)) + documents.join(''));
  return 0;
}

/** The file will be read elsewhere, so a note does not name this machine's files. */
function sentenceOf(note: Problem): string {
  const { hint, file: _, ...problem } = withFlags(note);
  return describeProblem(problem) + (hint ? `; ${hint}` : '');
}

/** No text of an object can end its comment. */
function asComments(lines: readonly string[]): string {
  return lines.map((line) => `# ${plainText([line])}\n`).join('');
}
