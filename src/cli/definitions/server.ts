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
  listed(`${flag} <hosts>`, `the only hosts of ${what}, such as *.example.com; repeatable (default: any)`);

const serverFlags = (): Option[] => [
  namespaceFlag('where the replicas keep their Leases (default: trueup-system)'),
  listed('--allow-code <namespaces>', "let these namespaces' Apps run a repository's code, with the server's rights"),
  hostsFlag('--allow-source-host', 'repositories and registries'),
  hostsFlag('--allow-cluster-host', 'other clusters'),
  hostsFlag('--allow-notification-host', 'forges, Slack and webhooks'),
  new Option('--render-timeout <duration>', 'the longest that one rendering may take (default: 2m)').argParser(
    parseDuration,
  ),
  new Option('--max-source-disk <size>', 'the most that all sources may take on the disk (default: 10Gi)').argParser(
    parseSize,
  ),
];

export const serverDefinition = (): Definition => ({
  usage: 'server',
  description: 'keep every App of the cluster matching its source, until stopped',
  options: [
    ...serverFlags(),
    // Replicas always share the work. The flag is accepted so that another service's command line works as it stands.
    ...serviceFlags().map((option) => option.hideHelp(option.long === '--leader-elect')),
    new Option('--metrics-listen <address>', 'serve /metrics at HOST:PORT, and not beside /webhook').argParser(
      parseAddress,
    ),
    ...serverUiFlags(),
    ...clusterFlags(),
  ],
  examples: ['server', 'server --listen :8080 --allow-source-host git.example'],
  handler: async () => (await import('../commands/server.ts')).serverCommand,
});

export const installServerDefinition = (): Definition => ({
  usage: 'server',
  description: 'the CRDs, and a server for Apps',
  options: [
    new Option('--crds-only', 'print nothing but the CRDs'),
    ...serverFlags(),
    ...installFlags(),
    ...serverUiFlags(),
  ],
  examples: ['install server --crds-only', 'install server --image registry.example/trueup:1'],
  handler: async () => (await import('../commands/server.ts')).installServerCommand,
});
