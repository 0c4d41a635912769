import { readFileSync } from 'node:fs';
import { dirname, relative, resolve, sep } from 'node:path';
import type { Problem } from '../../base/errors.ts';
import { loadControllers } from '../../compose/load.ts';
import { isControllerObject } from '../../compose/metacontroller/definition.ts';
import { controllerManifests, crdsFor } from '../../compose/install.ts';
import { render } from '../../engine/desired/render.ts';
import { toYaml } from '../../objects/yaml/write.ts';
import { parseGroupResource } from '../../runtime/install.ts';
import { MODULE } from '../../sources/paths.ts';
import type { ControllerFlags } from '../definitions/controller-flags.ts';
import type { Session } from '../session.ts';
import { leaseNameOf } from './controller.ts';

interface Flags extends ControllerFlags {
  crdsOnly?: boolean;
  name?: string;
  installNamespace?: string;
  related?: string[];
  image?: string;
  output?: string;
}

/** These are about this command, and are not for the Pod. */
const LOCAL = ['filename', 'crdsOnly', 'name', 'installNamespace', 'related', 'image', 'output'];

export async function installControllerCommand(session: Session, flags: Flags): Promise<0> {
  const { filename: paths = [], namespace, targetLabelSelector, image } = flags;
  const read = new Set<string>();
  const { definitions, objects } = await loadControllers(
    paths,
    {
      read: (path) => read.add(resolve(path)),
      run: () => {},
    },
    session.io,
  );
  const modules = paths.filter((path) => MODULE.test(path)).map((path) => resolve(path));
  // A process that keeps to a namespace cannot read the cluster's controllers, so it brings its own.
  const runsFiles = modules.length > 0 || (namespace !== undefined && definitions.length > 0);
  if (flags.crdsOnly) {
    await session.printObjects(crdsFor(definitions, runsFiles), flags);
    return 0;
  }

  const code = [...read].filter((path) => !paths.some((given) => resolve(given) === path && !MODULE.test(given)));
  const root = commonFolder(code);
  const files = new Map(code.map((path) => [relative(root, path), readFileSync(path, 'utf8')]));
  const entries = modules.map((path) => relative(root, path));
  const written = runsFiles ? render(objects.filter(isControllerObject)) : [];
  if (written.length > 0) {
    files.set('controllers.yaml', toYaml(written));
    entries.push('controllers.yaml');
  }

  const leaseName = leaseNameOf({ targetLabelSelector }, runsFiles ? definitions : []);
  const related = (flags.related ?? []).map(parseGroupResource);
  const manifests = controllerManifests({
    definitions,
    files,
    entries,
    name: flags.name ?? (leaseName === 'metacontroller' ? 'trueup-controller' : leaseName),
    installNamespace: flags.installNamespace ?? namespace ?? 'trueup-system',
    namespace,
    leaseName,
    usesServerSideApply: flags.applyStrategy === 'server-side-apply',
    related,
    flags: session.flagsAsGiven(LOCAL),
    image,
    warn: (warning: Problem) => session.warn(warning),
  });
  await session.printObjects(manifests, flags);
  return 0;
}

function commonFolder(files: readonly string[]): string {
  let folder = dirname(files[0] ?? sep);
  while (files.some((file) => relative(folder, file).startsWith('..'))) folder = dirname(folder);
  return folder;
}
