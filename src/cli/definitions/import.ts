// The commands of `trueup import`, with their flags and their help.

import { Option } from 'commander';
import type { Definition } from './definition.ts';
import { appFlag, clusterFlags, named, namespaceFlag, outputFlag, repeatable } from './flags.ts';

const peerFlags = (objects: string): Option[] => [
  repeatable(
    '-f, --filename <path>',
    `instead of the cluster, read this file or folder of ${objects}, or - for standard input; repeatable`,
  ),
  repeatable('-k, --kustomize <folder>', 'read the objects from this kustomization; repeatable'),
  namespaceFlag('the namespace to read; with files, the namespace for objects that do not name one'),
  new Option('-A, --all-namespaces', 'read every namespace').conflicts(['filename', 'kustomize', 'namespace']),
  repeatable(
    '--checkout <folder>',
    'a local clone of a repository that the objects refer to, so that their paths can be inspected; repeatable',
  ),
  named('--service-account <name>', 'the ServiceAccount for Apps whose originals do not name one'),
  named(
    '--app-namespace <name>',
    "the namespace for the Apps whose originals name no ServiceAccount (default: each original's namespace)",
  ),
  outputFlag('yaml', 'json'),
  ...clusterFlags(),
];

export const importCommands = (): Definition[] => [
  {
    usage: 'helm [releases...]',
    description: 'print a project for Helm releases and their values (default: every release in the namespace)',
    options: [
      appFlag(),
      namespaceFlag("the releases' namespace; with -A, the app's namespace"),
      new Option('-A, --all-namespaces', 'import the releases of every namespace'),
      named('--repository <url>', "the repository of the releases' charts, which Helm does not record"),
      outputFlag('yaml', 'json'),
      ...clusterFlags(),
    ],
    examples: [
      'import helm -n shop > trueup.yaml',
      'import helm db -n shop --repository oci://registry.example/charts',
    ],
    handler: async () => (await import('../commands/import.ts')).importHelmCommand,
  },
  {
    usage: 'argocd',
    description: "print Apps for Argo CD's Applications, and warn of settings that cannot be converted",
    options: peerFlags('Applications'),
    examples: ['import argocd -n argocd --service-account deployer > apps.yaml', 'import argocd -f apps/ --checkout .'],
    handler: async () => (await import('../commands/import-apps.ts')).importArgoCdCommand,
  },
  {
    usage: 'flux',
    description: "print Apps for Flux's Kustomizations and HelmReleases, and warn of settings that cannot be converted",
    options: peerFlags('Kustomizations, HelmReleases and their sources'),
    examples: ['import flux -A --service-account deployer > apps.yaml', 'import flux -f clusters/staging --checkout .'],
    handler: async () => (await import('../commands/import-apps.ts')).importFluxCommand,
  },
];
