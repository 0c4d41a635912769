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
    description: 'print a Deployment that syncs one app, with the least RBAC that the app needs',
    options: [
      ...syncingFlags(),
      named(
        '--git-secret <name>',
        'a Secret with git credentials: the keys username and password, or identity and known_hosts',
      ),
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
    description: 'print the CRDs and a Deployment for controllers, with the least RBAC that they need',
    options: [
      ...hookFlags(),
      new Option('--crds-only', 'print only the CRDs'),
      named('--name <name>', 'the name of the Deployment and its roles'),
      named(
        '--install-namespace <name>',
        'the namespace of the Deployment (default: the value of -n, or trueup-system)',
      ),
      listed(
        '--related <resource>',
        'a resource that a customize webhook asks for, such as configmaps or jobs.batch; repeatable',
      ),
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
