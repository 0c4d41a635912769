// The commands of `trueup state`, with their flags and their help.

import { Option } from 'commander';
import type { Definition } from './definition.ts';
import {
  closingFlags,
  clusterFlags,
  dryRunFlag,
  listed,
  named,
  namespaceFlag,
  parseCount,
  parseDuration,
  repeatable,
  serviceFlags,
  yesFlag,
} from './flags.ts';

const storeFlags = (store = "keep checkpoints in this context's cluster"): Option[] => [
  named('--store <context>', store).conflicts('file'),
  named('--store-namespace <name>', 'the namespace there (default: trueup-state)').conflicts('file'),
  named('--file <path>', 'keep one checkpoint in this file instead'),
  repeatable('--identity <file>', 'an age identity that opens it; repeatable'),
];

const saveFlags = (): Option[] => [
  namespaceFlag("the objects' namespace"),
  listed('--kind <kind>', 'save the objects of this KIND[.GROUP]; repeatable').conflicts('policy'),
  named('--policy <file>', 'a StatePolicy, which says more of each kind'),
  repeatable('--recipient <key>', 'encrypt it to this age public key; repeatable').conflicts('plaintext'),
  new Option('--plaintext', 'do not encrypt a file, or a checkpoint that was encrypted'),
];

const startOverFlag = (): Option =>
  new Option('--start-over', 'keep nothing of the last checkpoint, though the source is empty or is another');
const revisionFlag = (): Option =>
  new Option('--revision <number>', "one of the store's earlier revisions").argParser((text) => parseCount(text, 1));
const incompleteFlag = (): Option =>
  new Option('--allow-incomplete', 'go on although something is missing, or would be lost');
const timeoutFlag = (what: string): Option =>
  new Option('--timeout <duration>', `how long to wait for ${what} (default: 5m)`).argParser(parseDuration);

export const stateCommands = (): Definition[] => [
  {
    usage: 'save <name>',
    acts: true,
    description: 'save objects with their status, and all that they refer to or own',
    options: [...saveFlags(), ...storeFlags(), startOverFlag(), ...closingFlags()],
    examples: [
      'state save dbs -n shop --kind Database --store vault',
      'state save dbs -n shop --policy state.yaml --file dbs.age --recipient age1…',
    ],
    handler: async () => (await import('../commands/state/save.ts')).saveCommand,
  },
  {
    usage: 'watch <name>',
    description: 'save them again whenever they change, until stopped',
    options: [...saveFlags(), ...storeFlags(), startOverFlag(), ...serviceFlags(), ...clusterFlags()],
    examples: ['state watch dbs -n shop --kind Database --store vault --listen :8080'],
    handler: async () => (await import('../commands/state/save.ts')).watchCommand,
  },
  {
    usage: 'list',
    description: 'list checkpoints, with their revisions',
    options: [...storeFlags(), ...closingFlags()],
    examples: ['state list --store vault'],
    handler: async () => (await import('../commands/state/inspect.ts')).listCommand,
  },
  {
    usage: 'show <name>',
    description: "show what a checkpoint holds, without any Secret's values",
    options: [...storeFlags(), revisionFlag(), ...closingFlags()],
    examples: ['state show dbs --store vault', 'state show dbs --file dbs.age --identity key.txt -o json'],
    handler: async () => (await import('../commands/state/inspect.ts')).showCommand,
  },
  {
    usage: 'diff <name>',
    description: 'show how the cluster differs from a checkpoint',
    options: [
      namespaceFlag('compare with this namespace (default: the one that was saved)'),
      ...storeFlags(),
      revisionFlag(),
      ...closingFlags(),
    ],
    examples: ['state diff dbs --store vault'],
    handler: async () => (await import('../commands/state/inspect.ts')).diffCommand,
  },
  {
    usage: 'restore <name>',
    acts: true,
    description: "create a checkpoint's objects paused, give them their state, and resume them",
    options: [
      namespaceFlag('restore to this namespace (default: the one that was saved)'),
      ...storeFlags(),
      revisionFlag(),
      incompleteFlag(),
      dryRunFlag(),
      ...closingFlags(),
    ],
    examples: ['state restore dbs --store vault --context new --dry-run'],
    handler: async () => (await import('../commands/state/transfer.ts')).restoreCommand,
  },
  {
    usage: 'move <name>',
    acts: true,
    description: 'hand objects and their state to another cluster; running it again resumes it',
    options: [
      ...saveFlags(),
      named('--to <context>', 'the destination').makeOptionMandatory(),
      named('--to-namespace <name>', 'the namespace there (default: the same)'),
      new Option('--delete-source', "then remove them from the source, without their operator's clean-up").conflicts(
        'abort',
      ),
      new Option('--abort', 'give control back to the source').conflicts('dryRun'),
      new Option('--destination-gone', 'abort without the destination, which you know will never act again'),
      new Option('--allow-data-loss', 'with --delete-source or --abort, also delete the claims that were moved'),
      ...storeFlags("keep the checkpoint in this context's cluster (default: the destination)"),
      incompleteFlag(),
      dryRunFlag(),
      yesFlag(),
      timeoutFlag('an operator'),
      ...closingFlags(),
    ],
    examples: [
      'state move dbs -n shop --kind Database --context old --to new --delete-source',
      'state move dbs -n shop --context old --to new --abort',
    ],
    handler: async () => (await import('../commands/state/transfer.ts')).moveCommand,
  },
];
