import { importHelm } from '../../app/index.ts';
import { toYaml } from '../../objects/yaml/write.ts';
import type { AppFlags } from '../definitions/flags.ts';
import type { Session } from '../session.ts';

export async function importHelmCommand(
  session: Session,
  flags: AppFlags & { repository?: string; allNamespaces?: boolean },
  releases: string[],
): Promise<0> {
  const cluster = await session.open(flags);
  const { app, repository, allNamespaces, namespace = cluster.namespace } = flags;
  const { project, warnings } = await importHelm(session.clientOf(cluster), {
    namespace,
    allNamespaces,
    app,
    releases,
    repository,
  });
  for (const warning of warnings) session.warn(warning);
  if (flags.output === 'json') session.out.json(project);
  else session.out.raw(`# To take the releases over: trueup apply -n ${namespace} --adopt\n${toYaml([project])}`);
  return 0;
}
