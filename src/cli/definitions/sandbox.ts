// The commands of `trueup sandbox`, with their flags and their help.

import { Option } from 'commander';
import type { Definition } from './definition.ts';
import { repeatable } from './flags.ts';

export const sandboxCommands = (): Definition[] => [
  {
    usage: 'up [names...]',
    acts: true,
    description:
      'create or start control planes, each with a kubeconfig context of the same name (default name: sandbox)',
    options: [
      new Option('--kubernetes-version <version>', 'install and use this Kubernetes release, such as 1.30'),
      new Option('--no-workloads', 'run no workload controllers and no simulated node, which suits a hub'),
      repeatable('--api-server-arg <flag>', 'pass this flag to kube-apiserver; repeatable'),
    ],
    examples: ['sandbox up', 'sandbox up dev prod'],
    handler: async () => (await import('../commands/sandbox.ts')).upCommand,
  },
  {
    usage: 'env',
    description: 'print the shell command that points KUBECONFIG at the sandbox',
    options: [],
    examples: ['sandbox env'],
    handler: async () => (await import('../commands/sandbox.ts')).envCommand,
  },
  {
    usage: 'stop [names...]',
    acts: true,
    description: 'stop control planes, and keep their data (default: all)',
    options: [],
    examples: ['sandbox stop prod'],
    handler: async () => (await import('../commands/sandbox.ts')).stopCommand,
  },
  {
    usage: 'down [names...]',
    acts: true,
    description: 'stop control planes, and delete their data (default: all)',
    options: [],
    examples: ['sandbox down'],
    handler: async () => (await import('../commands/sandbox.ts')).downCommand,
  },
];
