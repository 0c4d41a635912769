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
  namespaceFlag("the namespace for the hub's identity and its members' credentials (default: trueup-system)");

const hubFlags = (): Option[] => [
  homeFlag(),
  repeatable('--allow-exec <program>', "allow a member's kubeconfig to run this credential plugin; repeatable"),
  repeatable(
    '--allow-exec-env <name>',
    "allow a member's kubeconfig to set this environment variable for its plugin; repeatable",
  ),
  new Option('--probe-interval <duration>', "how often to probe each member's health (default: 5s)").argParser(
    parseDuration,
  ),
  listed(
    '--controller-order <names>',
    "the order in which controllers' overrides apply to a FederatedObject; the hub's own come first unless you list them",
  ),
];

const membershipFlags = (): Option[] => [
  named('--member-kubeconfig <file>', "the kubeconfig that has --member-context (default: the hub's kubeconfig)"),
  homeFlag(),
  outputFlag('text', 'json'),
  ...clusterFlags(),
];

export const hubDefinition = (): Definition => ({
  usage: 'hub',
  description: "propagate this cluster's objects to member clusters according to policies, until stopped",
  options: [...hubFlags(), ...serviceFlags(), ...clusterFlags()],
  examples: ['hub --context hub', 'hub --leader-elect --listen :8080 --allow-exec aws'],
  handler: async () => (await import('../commands/hub.ts')).hubCommand,
  subcommands: [
    {
      usage: 'join <name>',
      acts: true,
      description: "register a member cluster with the hub, and create the hub's ServiceAccount in it",
      options: [
        named('--member-context <name>', "the member's kubeconfig context").makeOptionMandatory(),
        repeatable('--label <key=value>', "a label for the member's Cluster object; repeatable"),
        named(
          '--server <url>',
          'the URL at which the hub reaches the member (default: the server of --member-context)',
        ),
        named('--role <name>', "the ClusterRole to bind to the hub's ServiceAccount in the member").default(
          'cluster-admin',
        ),
        ...membershipFlags(),
      ],
      examples: ['hub join eu-1 --context hub --member-context eu-1 --label region=eu'],
      handler: async () => (await import('../commands/membership.ts')).joinCommand,
    },
    {
      usage: 'drain <name>',
      acts: true,
      description: 'move the propagated objects out of a member to the other members, and wait until they are gone',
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
      description: 'let a drained member receive objects again',
      options: closingFlags(),
      examples: ['hub uncordon eu-1 --context hub'],
      handler: async () => (await import('../commands/hub.ts')).uncordonCommand,
    },
    {
      usage: 'leave <name>',
      acts: true,
      description: 'remove a member from the hub, and leave the propagated objects in the member',
      options: [
        named(
          '--member-context <name>',
          "the member's kubeconfig context; if given, the hub's ServiceAccount is removed too",
        ),
        ...membershipFlags(),
      ],
      examples: ['hub leave eu-1 --context hub --member-context eu-1'],
      handler: async () => (await import('../commands/membership.ts')).leaveCommand,
    },
  ],
});

export const installHubDefinition = (): Definition => ({
  usage: 'hub',
  description: 'print the CRDs, RBAC and Deployment of a hub',
  options: [
    new Option('--crds-only', 'print only the CRDs'),
    listed(
      '--resource <resource>',
      "limit the hub's RBAC to this resource, such as deployments.apps; repeatable (default: all resources)",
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
