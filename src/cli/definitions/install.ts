// The commands of `trueup install`, with their flags and their help.

import { Option } from 'commander';
import { controllerFlags, hookFlags } from './controller-flags.ts';
import type { Definition } from './definition.ts';
import { clusterFlags, installFlags, listed, named, syncingFlags } from './flags.ts';
import { installHubDefinition } from './hub.ts';
import { installServerDefinition } from './server.ts';

export const installCommands = (): Definition[] => [
  {
    usage: 'sync',
    description: "an app's sync, with no more rights than the app needs",
    options: [
      ...syncingFlags(),
      named('--git-secret <name>', 'a Secret with username and password, or identity and known_hosts'),
      new Option('--leader-elect').hideHelp(),
      ...installFlags(),
      ...clusterFlags(),
    ],
    examples: [
      'install sync -a shop -n shop --git https://git.example/shop.git --path deploy --image registry.example/trueup:1',
    ],
    handler: async () => (await import('../commands/sync.ts')).installSyncCommand,
  },
  installServerDefinition(),
  {
    usage: 'controller',
    description: 'the CRDs, and a controller with no more rights than the given ones need',
    options: [
      ...hookFlags(),
      new Option('--crds-only', 'print nothing but the CRDs'),
      named('--name <name>', 'of the Deployment and its roles'),
      named('--install-namespace <name>', 'where it runs (default: that of -n, or trueup-system)'),
      listed('--related <resource>', 'what a customize webhook reads, such as configmaps or jobs.batch; repeatable'),
      ...installFlags(),
      ...controllerFlags(),
    ],
    examples: [
      'install controller --crds-only',
      'install controller -f my-operator.ts --image registry.example/trueup:1',
    ],
    handler: async () => (await import('../commands/install-controller.ts')).installControllerCommand,
  },
  installHubDefinition(),
];
