// The server's commands, with their flags and their help.

import { Option } from 'commander';
import type { Definition } from './definition.ts';
import {
  clusterFlags,
  installFlags,
  listed,
  namespaceFlag,
  parseAddress,
  parseDuration,
  parseSize,
  serviceFlags,
} from './flags.ts';
import { serverUiFlags } from './ui.ts';

const hostsFlag = (flag: string, what: string): Option =>
  listed(
    `${flag} <hosts>`,
    `allow only these hosts for ${what}, such as *.example.com; repeatable (default: any host)`,
  );

const serverFlags = (): Option[] => [
  namespaceFlag("the server's own namespace, which holds its Leases (default: trueup-system)"),
  listed(
    '--allow-code <namespaces>',
    "let the Apps in these namespaces run a repository's code, which then has the server's permissions",
  ),
  hostsFlag('--allow-source-host', 'repositories and registries'),
  hostsFlag('--allow-cluster-host', 'the clusters that Apps deploy to'),
  hostsFlag('--allow-notification-host', 'forges, Slack and webhooks'),
  new Option('--render-timeout <duration>', 'the time limit for rendering one App (default: 2m)').argParser(
    parseDuration,
  ),
  new Option(
    '--max-source-disk <size>',
    'the disk space that all fetched sources may use together (default: 10Gi)',
  ).argParser(parseSize),
];

export const serverDefinition = (): Definition => ({
  usage: 'server',
  description: 'keep every App in the cluster matching its source, until stopped',
  options: [
    ...serverFlags(),
    // Replicas always share the work. The flag is accepted so that another service's command line works as it stands.
    ...serviceFlags().map((option) => option.hideHelp(option.long === '--leader-elect')),
    new Option(
      '--metrics-listen <address>',
      'serve /metrics at HOST:PORT, instead of on the --listen address, which also serves /webhook',
    ).argParser(parseAddress),
    ...serverUiFlags(),
    ...clusterFlags(),
  ],
  examples: ['server', 'server --listen :8080 --allow-source-host git.example'],
  handler: async () => (await import('../commands/server.ts')).serverCommand,
});

export const installServerDefinition = (): Definition => ({
  usage: 'server',
  description: 'print the CRDs, RBAC and Deployment of a server for Apps',
  options: [new Option('--crds-only', 'print only the CRDs'), ...serverFlags(), ...installFlags(), ...serverUiFlags()],
  examples: ['install server --crds-only', 'install server --image registry.example/trueup:1'],
  handler: async () => (await import('../commands/server.ts')).installServerCommand,
});
