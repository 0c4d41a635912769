// Describes what Argo CD or Flux deploys as Apps. It writes nothing. See docs/how-to/migrate-from-argo-cd-or-flux.md.

import { allOrProblems } from '../../base/async.ts';
import { sortedUnique } from '../../base/collections.ts';
import { TrueupError, type Problem } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import { at, own } from '../../objects/data/values.ts';
import { checkName, objectKey, refOf } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import { isKustomization, type SourceContext } from '../../sources/index.ts';
import { appsFrom, type ImportedApp } from './apps.ts';
import { argoCd } from './argocd/peer.ts';
import { Checkouts } from './checkouts.ts';
import type { ImportContext, Peer } from './context.ts';
import { about } from './draft.ts';
import { flux } from './flux/peer.ts';
import { objectsAt, sourcesAt } from './files.ts';
import { fromFiles, namespaceOf, PeerObjects } from './input.ts';
import { reportUnread } from './unread.ts';

const PEERS = { argocd: argoCd, flux };

export interface PeerImportOptions extends Pick<ImportContext, 'appNamespace' | 'env' | 'signal'> {
  readonly tool: keyof typeof PEERS;
  /** Without it, the objects come from the paths and the kustomizations. */
  readonly client: Client | undefined;
  /** In a cluster, the only one to import; undefined is all. In files, the default. */
  readonly namespace: string | undefined;
  readonly paths: readonly string[];
  readonly kustomizations: readonly string[];
  readonly checkouts: readonly string[];
  /** For the Apps whose originals name none. */
  readonly serviceAccount: string | undefined;
  readonly stdin: SourceContext['stdin'];
}

export interface PeerImport {
  readonly apps: readonly ImportedApp[];
  /** What concerns no single App. */
  readonly notes: readonly Problem[];
}

export async function importFromPeer(options: PeerImportOptions): Promise<PeerImport> {
  const { tool, client, appNamespace, serviceAccount, env, signal } = options;
  for (const name of [options.namespace, appNamespace]) if (name !== undefined) checkName(name, 'a namespace');
  const [peer, namespace] = [PEERS[tool], client && options.namespace];
  const checkouts = await Checkouts.open(options.checkouts, { env, signal });
  const given = new PeerObjects(await (client ? peer.list(client, { namespace }) : readFiles(peer, options)));
  const { drafts, objects } = await peer.convert({ objects: given, checkouts, namespace, appNamespace, env, signal });

  const roots = drafts.flatMap((draft) => draft.roots);
  for (const root of roots) reportUnread(root, peer.omissions[root.object.kind]);
  const used = new Set(roots.map(({ object }) => objectKey(object)));
  const unused = objects.filter(
    (object) =>
      peer.isOwnKind(refOf(object)) &&
      !used.has(objectKey(object)) &&
      (namespace ?? namespaceOf(object)) === namespaceOf(object),
  );
  if (drafts.length + unused.length === 0) {
    const place = !client ? 'the files have' : namespace ? `the namespace "${namespace}" has` : 'the cluster has';
    throw new TrueupError({ code: 'NotFound', message: `${place} no ${peer.imports}` });
  }
  const apps = appsFrom(drafts, serviceAccount);
  const notes = [
    ...unused.map((object) => ({
      code: 'ObjectNotImported',
      ...about(object),
      message: `is not carried over: ${peer.unconverted[object.kind] ?? 'no App is made from it'}`,
    })),
    ...checkouts.unused.map((file) => ({
      code: 'SuspiciousSource',
      file,
      message: 'the checkout is not used, since none of its remotes is a repository that the import needs to read',
    })),
    ...setupNotes(apps.flatMap(({ app }) => app ?? [])),
  ];
  return { apps, notes };
}

async function readFiles(peer: Peer, options: PeerImportOptions): Promise<KubeObject[]> {
  const { paths, kustomizations, namespace = peer.namespace } = options;
  const file = kustomizations.find((folder) => !isKustomization(folder));
  if (file)
    throw new TrueupError({ code: 'InvalidSource', file, message: 'is not a folder with a kustomization.yaml' });
  const sources = [...paths.flatMap((path) => sourcesAt(path, /\.(ya?ml|json)$/i)), ...kustomizations];
  const loaded = await allOrProblems(sources.map((path) => objectsAt(path, options)));
  return fromFiles(loaded.flat(), peer.isOwnKind, namespace);
}

function setupNotes(apps: readonly KubeObject[]): Problem[] {
  const namespacesWhere = (field: string, value: string | undefined): string => {
    const isMeant = (app: KubeObject): boolean => own(at(app, 'spec.template.spec') ?? app.spec, field) === value;
    return sortedUnique(apps.filter(isMeant).map(namespaceOf)).join(', ');
  };
  const [unnamed, deleting] = [
    namespacesWhere('serviceAccountName', undefined),
    namespacesWhere('deletionPolicy', 'Delete'),
  ];
  return [
    unnamed && {
      code: 'ServiceAccountNeeded',
      message: `the Apps in ${unnamed} run as the ServiceAccount default, which has no rights, and no longer as an administrator`,
      hint: 'create a ServiceAccount there, bind it to a role that covers their objects and Secrets, and name it',
    },
    deleting && {
      code: 'SetupNeeded',
      message: `as with its original, deleting an App that has deletionPolicy: Delete deletes its objects`,
      hint: `when you uninstall the old tool, keep ${deleting}, where such Apps are`,
    },
  ].filter((note) => note !== '');
}
