// The manifests that run controllers inside a cluster.

import { readFileSync } from 'node:fs';
import { dirname, relative, resolve, sep } from 'node:path';
import { render, withSchemaDigest } from '../engine/index.ts';
import type { NamespacedName } from '../kube/client.ts';
import { CONFIG_MAPS, NAMESPACES } from '../kube/resource.ts';
import type { KubeObject } from '../objects/types.ts';
import { toYaml } from '../objects/yaml/write.ts';
import { leaseRules, manifestsFor } from '../runtime/index.ts';
import { MODULE } from '../sources/index.ts';
import { admissionInstallation } from './admission/install.ts';
import { keepsRevisions, type ControllerDefinition } from './definition.ts';
import { loadControllers, type ControllerIo } from './load.ts';
import { metacontrollerCrds, revisionCrd } from './metacontroller/api.ts';
import { isControllerObject } from './metacontroller/definition.ts';
import { controllerRules, type ControllerRulesOptions } from './rbac.ts';
import { defaultLeaseName, METACONTROLLER_LEASE } from './service.ts';

export interface InstallControllersOptions extends ControllerRulesOptions {
  readonly io: ControllerIo;
  /** Files of the controllers that the roles are for. */
  readonly paths: readonly string[];
  readonly crdsOnly?: boolean | undefined;
  readonly name?: string | undefined;
  /** Where the Deployment goes. */
  readonly installNamespace?: string | undefined;
  /** Which of the cluster's controllers the Pod runs. */
  readonly labelSelector?: string | undefined;
  readonly image?: string | undefined;
  /** The Pod's arguments, given the mounted files that it is to run, if any, its Lease, and the Service of its webhooks. */
  readonly argsFor: (paths: readonly string[], leaseName: string, service: NamespacedName | undefined) => string[];
}

const MOUNT_PATH = '/etc/trueup/controllers';

export async function controllerManifests(options: InstallControllersOptions): Promise<KubeObject[]> {
  const { paths, namespace, image, warn } = options;
  const read = new Set<string>();
  const access = { read: (path: string) => read.add(resolve(path)), run: () => {} };
  const { definitions, admission, objects } = await loadControllers(paths, access, options.io);
  // A process that is limited to a namespace cannot read the cluster's controllers, so it brings its own.
  const runsFiles = paths.some((path) => MODULE.test(path)) || (namespace !== undefined && definitions.length > 0);
  const crds = crdsFor(definitions, runsFiles);
  if (options.crdsOnly) return crds;
  if (definitions.length + admission.length === 0)
    warn({
      code: 'NoControllers',
      message: 'no controller is given, so the printed roles do not allow any controller to run',
      hint: "pass the cluster's CompositeControllers and DecoratorControllers as a file",
    });

  const leaseName = defaultLeaseName(runsFiles ? definitions : [], admission, options.labelSelector);
  const name = options.name ?? (leaseName === METACONTROLLER_LEASE ? 'trueup-controller' : leaseName);
  const metadata = { name, namespace: options.installNamespace ?? namespace ?? 'trueup-system' };
  const { files, entries } = bundleOf(paths, read, runsFiles ? objects.filter(isControllerObject) : []);
  // The keys of a ConfigMap cannot contain folders.
  const items = [...files.keys()].map((path, index) => ({ key: `${index}-${path.replace(/[^\w.-]/g, '_')}`, path }));
  const data = Object.fromEntries(items.map(({ key, path }) => [key, files.get(path)]));
  const mounted = entries.map((path) => `${MOUNT_PATH}/${path}`);
  const webhooks = admission.length > 0 ? admissionInstallation(admission, metadata, namespace) : undefined;
  if (webhooks)
    warn({
      code: 'PrivilegeEscalation',
      message: `${name} may change its own webhook configurations, and so could see or change any request in the cluster`,
    });
  return [
    ...crds,
    ...(namespace ? [] : [{ apiVersion: 'v1', kind: NAMESPACES.kind, metadata: { name: metadata.namespace } }]),
    ...(runsFiles ? [{ apiVersion: 'v1', kind: CONFIG_MAPS.kind, metadata, data }] : []),
    ...manifestsFor({
      ...metadata,
      image,
      webhookPort: webhooks?.webhookPort,
      rollout: webhooks?.rollout,
      args: options.argsFor(mounted, leaseName, webhooks && metadata),
      rules: [
        ...leaseRules(metadata.namespace, leaseName),
        ...controllerRules(definitions, runsFiles, options),
        ...(webhooks?.rules ?? []),
      ],
      volumes: runsFiles
        ? [{ mountPath: MOUNT_PATH, volume: { name: 'controllers', configMap: { name, items } } }]
        : [],
    }),
    ...(webhooks?.objects ?? []),
  ];
}

/** A process that runs files leaves an installation of Metacontroller alone, but for the ControllerRevisions it needs. */
function crdsFor(definitions: readonly ControllerDefinition[], runsFiles: boolean): KubeObject[] {
  const ours = runsFiles ? (definitions.some(keepsRevisions) ? [revisionCrd()] : []) : metacontrollerCrds();
  const all = [...definitions.flatMap(({ crds }) => crds).map(withSchemaDigest), ...ours];
  return [...new Map(all.map((crd) => [crd.metadata.name, crd])).values()];
}

/**
 * The modules among `paths` with whatever they import, and one manifest of the `controllers` from the other paths, all
 * relative to where they are mounted. `entries` are the files that hold controllers, and are not only imported.
 */
function bundleOf(paths: readonly string[], read: ReadonlySet<string>, controllers: readonly KubeObject[]) {
  const manifests = paths.filter((path) => !MODULE.test(path)).map((path) => resolve(path));
  const code = [...read].filter((path) => !manifests.includes(path));
  const root = commonFolder(code);
  const files = new Map(code.map((path) => [relative(root, path), readFileSync(path, 'utf8')]));
  const entries = paths.filter((path) => MODULE.test(path)).map((path) => relative(root, path));
  if (controllers.length > 0) {
    files.set('controllers.yaml', toYaml(render(controllers)));
    entries.push('controllers.yaml');
  }
  return { files, entries };
}

function commonFolder(files: readonly string[]): string {
  let folder = dirname(files[0] ?? sep);
  while (files.some((file) => relative(folder, file).startsWith('..'))) folder = dirname(folder);
  return folder;
}
