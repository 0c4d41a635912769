// The commands of `trueup import`, with their flags and their help.

import { Option } from 'commander';
import type { Definition } from './definition.ts';
import { appFlag, clusterFlags, named, namespaceFlag, outputFlag, repeatable } from './flags.ts';

const peerFlags = (objects: string): Option[] => [
  repeatable('-f, --filename <path>', `a file or a folder of ${objects}, or - for standard input; repeatable`),
  repeatable('-k, --kustomize <folder>', 'a kustomization that gives them; repeatable'),
  namespaceFlag('the namespace to read; for files, that of objects which name none'),
  new Option('-A, --all-namespaces', 'read every namespace').conflicts(['filename', 'kustomize', 'namespace']),
  repeatable('--checkout <folder>', 'a clone of a repository that they name, to see what their paths hold; repeatable'),
  named('--service-account <name>', 'whose rights the Apps have, where their originals name no ServiceAccount'),
  named('--app-namespace <name>', 'where those Apps go (default: beside their originals)'),
  outputFlag('yaml', 'json'),
  ...clusterFlags(),
];

export const importCommands = (): Definition[] => [
  {
    usage: 'helm [releases...]',
    description: "print a project for a namespace's Helm releases, with their values",
    options: [
      appFlag(),
      namespaceFlag("the releases' namespace; with -A, the app's"),
      new Option('-A, --all-namespaces', 'take the releases of every namespace'),
      named('--repository <url>', 'where their charts come from, which Helm does not record'),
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
    description: "print Apps for Argo CD's Applications, and name what cannot be carried over",
    options: peerFlags('Applications'),
    examples: ['import argocd -n argocd --service-account deployer > apps.yaml', 'import argocd -f apps/ --checkout .'],
    handler: async () => (await import('../commands/import-apps.ts')).importArgoCdCommand,
  },
  {
    usage: 'flux',
    description: "print Apps for Flux's Kustomizations and HelmReleases, and name what cannot be carried over",
    options: peerFlags('Kustomizations, HelmReleases and their sources'),
    examples: ['import flux -A --service-account deployer > apps.yaml', 'import flux -f clusters/staging --checkout .'],
    handler: async () => (await import('../commands/import-apps.ts')).importFluxCommand,
  },
];
