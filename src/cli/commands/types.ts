import { previewApp, resolveApp } from '../../app/index.ts';
import { plural } from '../../base/collections.ts';
import { problemsOf } from '../../base/errors.ts';
import { findUpwards, PROJECT_FILE } from '../../sources/index.ts';
import {
  clusterDeclarations,
  crdDeclarations,
  planFolder,
  updateFolder,
  type Declarations,
  type FileChange,
} from '../../typegen/index.ts';
import { appEnvOf, sourceRequestOf, usingSource } from '../app.ts';
import type { AppFlags, GitFlags, SourceFlags } from '../definitions/flags.ts';
import type { Session } from '../session.ts';
import type { Line } from '../terminal/stream.ts';

type Flags = AppFlags & SourceFlags & GitFlags & { out: string; check?: boolean; offline?: boolean };

const DONE = { create: 'created', update: 'updated', delete: 'deleted' };
const FOUND = { create: 'missing', update: 'out of date', delete: 'not needed' };

export async function typesCommand(session: Session, flags: Flags): Promise<0 | 1> {
  session.begin('Types', flags);
  const { out: folder, check = false } = flags;
  const declarations = await declarationsFor(session, flags);
  for (const warning of declarations.warnings) session.warn(warning);
  const files = await planFolder(folder, declarations);
  if (!check) await updateFolder(folder, files);

  const hasChanges = files.some(({ action }) => action !== 'unchanged');
  session.report({ folder, hasChanges, files: files.map(({ file, action }) => ({ file, action })) });
  session.print([...changeLines(files, check), [verdict(folder, declarations.kinds, hasChanges, check)]]);
  return check && hasChanges ? 1 : 0;
}

async function declarationsFor(session: Session, flags: Flags): Promise<Declarations> {
  const { filename, kustomize, env, project, component, git, offline, kubeconfig, context } = flags;
  if (filename ?? kustomize ?? env ?? project ?? component ?? git ?? offline) return fromSource(session, flags);
  const cluster = await session.connect(flags).catch((error: unknown) => {
    const hasNoCluster = !(kubeconfig ?? context) && problemsOf(error).some(({ code }) => code === 'NoCluster');
    if (!hasNoCluster || !findUpwards(process.cwd(), PROJECT_FILE)) throw error;
  });
  if (!cluster) return fromSource(session, flags);
  session.announce(cluster, 'types of its kinds');
  return clusterDeclarations(session.clientOf(cluster));
}

function fromSource(session: Session, flags: Flags): Promise<Declarations> {
  session.heading(["With no cluster: types of the source's CRDs, and of the built-in kinds"]);
  return usingSource(session, sourceRequestOf(session, flags), async ({ env, options }) => {
    const spec = await resolveApp(options, 'render');
    const rendered = await previewApp({ ...appEnvOf(session, flags), ...env }, spec, true);
    return crdDeclarations(rendered.flatMap(({ objects }) => objects));
  });
}

/** A new folder's files are not worth a line each. */
function changeLines(files: readonly FileChange[], isCheck: boolean): Line[] {
  if (files.every(({ action }) => action === 'create')) return [];
  return files.flatMap(({ file, action }): Line[] =>
    action === 'unchanged' ? [] : [[isCheck ? ['yellow', FOUND[action]] : ['green', DONE[action]], ` ${file}`]],
  );
}

function verdict(folder: string, kinds: number, hasChanges: boolean, isCheck: boolean): string {
  if (!hasChanges) return `${folder} is up to date.`;
  if (isCheck) return `${folder} is out of date. The same command without --check updates it.`;
  return `Wrote the types of ${plural(kinds, 'kind')} to ${folder}.`;
}
