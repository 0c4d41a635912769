// `trueup install controller`.

import { controllerManifests } from '../../compose/index.ts';
import { parseGroupResource } from '../../runtime/index.ts';
import type { ControllerFlags } from '../definitions/controller-flags.ts';
import type { Session } from '../session.ts';

interface Flags extends ControllerFlags {
  crdsOnly?: boolean;
  name?: string;
  installNamespace?: string;
  related?: string[];
  image?: string;
  output?: string;
}

/** The flags of this command itself. Every other is passed on to the Pod. */
const LOCAL = ['filename', 'crdsOnly', 'name', 'installNamespace', 'related', 'image', 'output'];

export async function installControllerCommand(session: Session, flags: Flags): Promise<0> {
  const manifests = await controllerManifests({
    io: session.io,
    paths: flags.filename ?? [],
    crdsOnly: flags.crdsOnly,
    name: flags.name,
    installNamespace: flags.installNamespace,
    namespace: flags.namespace,
    labelSelector: flags.targetLabelSelector,
    usesServerSideApply: flags.applyStrategy === 'server-side-apply',
    related: (flags.related ?? []).map(parseGroupResource),
    image: flags.image,
    argsFor: (paths, leaseName, service) => [
      'controller',
      ...session.flagsAsGiven(LOCAL),
      ...paths.map((path) => `--filename=${path}`),
      ...(paths.length > 0 ? ['--watch'] : []),
      '--leader-elect',
      `--leader-election-id=${leaseName}`,
      ...(service ? [`--webhook-service=${service.namespace}/${service.name}`] : []),
    ],
    warn: (warning) => session.warn(warning),
  });
  await session.printObjects(manifests, flags);
  return 0;
}
