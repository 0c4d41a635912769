// The hub's commands, with their flags and their help.

import { Option } from 'commander';
import type { Definition } from './definition.ts';
import {
  closingFlags,
  clusterFlags,
  installFlags,
  listed,
  named,
  namespaceFlag,
  outputFlag,
  parseDuration,
  repeatable,
  serviceFlags,
} from './flags.ts';

const homeFlag = (): Option =>
  namespaceFlag("where the hub keeps its identity and its members' credentials (default: trueup-system)");

const hubFlags = (): Option[] => [
  homeFlag(),
  repeatable('--allow-exec <program>', "a credential plugin that a member's kubeconfig may run; repeatable"),
  repeatable('--allow-exec-env <name>', 'a variable that it may set for that plugin; repeatable'),
  new Option('--probe-interval <duration>', "how often each member's health is probed (default: 5s)").argParser(
    parseDuration,
  ),
  listed('--controller-order <names>', "whose overrides run in what order, after the hub's own unless those are named"),
];

const membershipFlags = (): Option[] => [
  named('--member-kubeconfig <file>', "the kubeconfig that has that context, if it is not the hub's"),
  homeFlag(),
  outputFlag('text', 'json'),
  ...clusterFlags(),
];

export const hubDefinition = (): Definition => ({
  usage: 'hub',
  description: "propagate the cluster's objects to its members, as its policies say, until stopped",
  options: [...hubFlags(), ...serviceFlags(), ...clusterFlags()],
  examples: ['hub --context hub', 'hub --leader-elect --listen :8080 --allow-exec aws'],
  handler: async () => (await import('../commands/hub.ts')).hubCommand,
  subcommands: [
    {
      usage: 'join <name>',
      acts: true,
      description: 'create a ServiceAccount in a member, and register it with the hub',
      options: [
        named('--member-context <name>', "the member's context").makeOptionMandatory(),
        repeatable('--label <key=value>', 'a label for its Cluster; repeatable'),
        named('--server <url>', 'where the hub reaches it, if not where this machine does'),
        named('--role <name>', 'the ClusterRole that the hub gets there').default('cluster-admin'),
        ...membershipFlags(),
      ],
      examples: ['hub join eu-1 --context hub --member-context eu-1 --label region=eu'],
      handler: async () => (await import('../commands/membership.ts')).joinCommand,
    },
    {
      usage: 'drain <name>',
      acts: true,
      description: "move a member's copies to the others, and wait until they have gone",
      options: [
        new Option('--timeout <duration>', 'stop waiting after this long (default: 5m)').argParser(parseDuration),
        ...closingFlags(),
      ],
      examples: ['hub drain eu-1 --context hub'],
      handler: async () => (await import('../commands/hub.ts')).drainCommand,
    },
    {
      usage: 'uncordon <name>',
      acts: true,
      description: 'let a drained member have copies again',
      options: closingFlags(),
      examples: ['hub uncordon eu-1 --context hub'],
      handler: async () => (await import('../commands/hub.ts')).uncordonCommand,
    },
    {
      usage: 'leave <name>',
      acts: true,
      description: 'forget a member, and leave its copies there',
      options: [
        named('--member-context <name>', "the member's context, to remove the ServiceAccount too"),
        ...membershipFlags(),
      ],
      examples: ['hub leave eu-1 --context hub --member-context eu-1'],
      handler: async () => (await import('../commands/membership.ts')).leaveCommand,
    },
  ],
});

export const installHubDefinition = (): Definition => ({
  usage: 'hub',
  description: 'the CRDs, and a hub',
  options: [
    new Option('--crds-only', 'print nothing but the CRDs'),
    listed(
      '--resource <resource>',
      'what it may propagate, such as deployments.apps; repeatable (default: everything)',
    ),
    ...hubFlags(),
    ...installFlags(),
  ],
  examples: [
    'install hub --crds-only',
    'install hub --resource deployments.apps,services --image registry.example/trueup:1',
  ],
  handler: async () => (await import('../commands/hub.ts')).installHubCommand,
});
