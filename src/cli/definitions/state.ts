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

const storeFlags = (store = 'the kubeconfig context of the cluster that stores the checkpoints'): Option[] => [
  named('--store <context>', store).conflicts('file'),
  named('--store-namespace <name>', 'the namespace that stores the checkpoints (default: trueup-state)').conflicts(
    'file',
  ),
  named('--file <path>', 'use this checkpoint file instead of a store'),
  repeatable('--identity <file>', 'a file with an age identity that decrypts the checkpoint; repeatable'),
];

const saveFlags = (): Option[] => [
  namespaceFlag('the namespace of the objects to save'),
  listed('--kind <kind>', 'save the objects of this KIND[.GROUP]; repeatable').conflicts('policy'),
  named('--policy <file>', 'a StatePolicy file, which lists the kinds and says how to save and pause each'),
  repeatable('--recipient <key>', 'encrypt the checkpoint to this age public key; repeatable').conflicts('plaintext'),
  new Option(
    '--plaintext',
    'allow an unencrypted checkpoint file, or replacing an encrypted checkpoint with an unencrypted one',
  ),
];

const startOverFlag = (): Option =>
  new Option(
    '--start-over',
    'replace the last checkpoint instead of merging into it, even if the source is empty or is a different cluster or namespace',
  );
const revisionFlag = (): Option =>
  new Option('--revision <number>', 'use this revision of the checkpoint (default: the latest)').argParser((text) =>
    parseCount(text, 1),
  );
const incompleteFlag = (): Option =>
  new Option('--allow-incomplete', 'continue even though objects or state are missing or would be lost');
const timeoutFlag = (what: string): Option =>
  new Option('--timeout <duration>', `how long to wait for ${what} (default: 5m)`).argParser(parseDuration);

export const stateCommands = (): Definition[] => [
  {
    usage: 'save <name>',
    acts: true,
    description: 'save objects to the checkpoint <name>, with their status and everything that they refer to or own',
    options: [...saveFlags(), ...storeFlags(), startOverFlag(), ...closingFlags()],
    examples: [
      'state save dbs -n shop --kind Database --store vault',
      'state save dbs -n shop --policy state.yaml --file dbs.age --recipient age1…',
    ],
    handler: async () => (await import('../commands/state/save.ts')).saveCommand,
  },
  {
    usage: 'watch <name>',
    description: 'save the checkpoint <name> whenever its objects change, until stopped',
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
    description: 'show what a checkpoint holds, with Secret values hidden',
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
    description: "create a checkpoint's objects paused, restore their status, and then resume them",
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
    description:
      'move objects and their state to another cluster or namespace; run it again to resume an interrupted move',
    options: [
      ...saveFlags(),
      named('--to <context>', 'the kubeconfig context of the destination').makeOptionMandatory(),
      named('--to-namespace <name>', "the namespace at the destination (default: the source's namespace)"),
      new Option(
        '--delete-source',
        'afterwards, delete the objects from the source without running their finalizers',
      ).conflicts('abort'),
      new Option('--abort', 'undo the move, and resume the objects at the source').conflicts('dryRun'),
      new Option(
        '--destination-gone',
        'with --abort, do not contact the destination; use this only if its operators will never run again',
      ),
      new Option(
        '--allow-data-loss',
        'with --delete-source or --abort, also delete the PersistentVolumeClaims that were moved',
      ),
      ...storeFlags('the kubeconfig context of the cluster that stores the checkpoint (default: the destination)'),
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
