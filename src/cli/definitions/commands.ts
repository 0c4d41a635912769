// Every command, with its flags and its help. A command's code is loaded only when it runs.

import { Option } from 'commander';
import { applyCommand, deleteCommand, diffCommand, rollbackCommand } from '../commands/apply.ts';
import { controllerFlags, hookFlags, metacontrollerFlags } from './controller-flags.ts';
import type { Definition } from './definition.ts';
import {
  appFlag,
  appFlags,
  closingFlags,
  clusterFlags,
  fleetFlags,
  named,
  namespaceFlag,
  outputFlag,
  paramFlags,
  planFlags,
  projectFlags,
  protectableFlag,
  repeatable,
  revisionFlags,
  runFlags,
  serviceFlags,
  skipUnreachableFlag,
  sourceFlags,
  syncingFlags,
  writeFlags,
  yesFlag,
} from './flags.ts';
import { hubDefinition } from './hub.ts';
import { installCommands } from './install.ts';
import { sandboxCommands } from './sandbox.ts';
import { stateCommands } from './state.ts';

export const commands = (): Definition[] => [
  {
    heading: 'Apply an app, to one cluster or a fleet:',
    usage: 'apply',
    description: 'make an app match its source, and prune what that no longer declares',
    options: [
      ...appFlags(),
      ...sourceFlags(),
      ...revisionFlags(),
      new Option('--plan <file>', 'do exactly what `diff --out` saved, given the same source'),
      new Option('--rollback-on-failure', 'wait, and on failure return to the last good revision'),
      ...fleetFlags(),
      ...writeFlags(),
      ...planFlags(),
      ...runFlags(),
      ...closingFlags(),
    ],
    examples: ['apply -a shop -n shop -f manifests/ --create-namespace --wait', 'apply -e prod -c web --set tag=1.5'],
    handler: async () => applyCommand,
  },
  {
    usage: 'diff',
    description: 'show what apply would do',
    options: [
      ...appFlags(),
      ...sourceFlags(),
      new Option('--out <file>', 'save the plan, for `apply --plan`'),
      new Option('--against <env>', 'compare with another environment instead, with no cluster'),
      ...fleetFlags(),
      ...planFlags(),
      ...runFlags(),
      ...closingFlags('markdown'),
    ],
    examples: [
      'diff -a shop -n shop -f manifests/',
      'diff -e prod -o markdown --out plan.json',
      'diff -e dev --against prod',
    ],
    handler: async () => diffCommand,
  },
  {
    usage: 'status',
    description: "show an app's objects down to their Pods, with readiness and drift",
    options: [...appFlags(), protectableFlag(), ...closingFlags()],
    examples: ['status -a shop -n shop', 'status -e prod'],
    handler: async () => (await import('../commands/status.ts')).statusCommand,
  },
  {
    usage: 'list',
    description: 'list the apps in a cluster',
    options: [
      namespaceFlag('only the apps in this namespace'),
      new Option('-A, --all-namespaces').hideHelp(),
      ...closingFlags(),
    ],
    examples: ['list', 'list -n shop -o json'],
    handler: async () => (await import('../commands/status.ts')).listCommand,
  },
  {
    usage: 'history',
    description: "list an app's revisions",
    options: [...appFlags(), ...closingFlags()],
    examples: ['history -a shop -n shop'],
    handler: async () => (await import('../commands/status.ts')).historyCommand,
  },
  {
    usage: 'rollback [revision]',
    description: 'apply an earlier revision (default: the last good one before the current)',
    options: [
      ...appFlags(),
      ...revisionFlags(),
      skipUnreachableFlag(),
      ...writeFlags(),
      ...planFlags(),
      ...runFlags(),
      ...closingFlags(),
    ],
    examples: ['rollback -a shop -n shop', 'rollback 3 -e prod --dry-run'],
    handler: async () => rollbackCommand,
  },
  {
    usage: 'delete',
    description: 'delete an app and its objects, and wait until they are gone',
    options: [
      ...appFlags(),
      new Option('--orphan', 'let go of the objects, and delete none'),
      new Option('--ignore-not-found', 'succeed if there is no such app'),
      skipUnreachableFlag(),
      ...writeFlags(),
      ...runFlags(),
      new Option('--wait').hideHelp(),
      ...closingFlags(),
    ],
    examples: ['delete -a shop -n shop', 'delete -e dev --orphan'],
    handler: async () => deleteCommand,
  },
  {
    heading: 'Work on its source:',
    usage: 'init [folder]',
    description: 'start a project',
    options: [appFlag()],
    examples: ['init', 'init deploy -a shop'],
    handler: async () => (await import('../commands/project.ts')).initCommand,
  },
  {
    usage: 'params',
    description: "show a project's parameters, and where each comes from",
    options: [...projectFlags(), ...paramFlags(), outputFlag('text', 'json')],
    examples: ['params -e prod'],
    handler: async () => (await import('../commands/project.ts')).paramsCommand,
  },
  {
    usage: 'render',
    description: 'print the objects; Secrets are printed too',
    options: [
      ...appFlags(),
      ...sourceFlags(),
      new Option('--offline', 'do not ask the cluster for its version and APIs'),
      outputFlag('yaml', 'json'),
      ...clusterFlags(),
    ],
    examples: ['render -f manifests/ -o json', 'render -e prod -c web'],
    handler: async () => (await import('../commands/project.ts')).renderCommand,
  },
  {
    usage: 'explain <object>',
    description: 'say which clusters of a fleet get an object, why, and what overrides do to it',
    options: [
      ...appFlags(),
      ...sourceFlags(),
      new Option('--offline', 'do not ask the clusters anything'),
      ...closingFlags(),
    ],
    examples: ['explain -e prod Deployment/web'],
    handler: async () => (await import('../commands/project.ts')).explainCommand,
  },
  {
    heading: 'Keep it so:',
    usage: 'sync',
    description: 'keep an app matching its source, and repair drift, until stopped',
    options: [
      ...syncingFlags(),
      new Option('--in-cluster', "disregard the environment's context and server, as a Pod must"),
      // So that an apply's command line works as it stands.
      ...writeFlags().map((option) => option.hideHelp()),
      ...serviceFlags(),
      ...clusterFlags(),
    ],
    examples: [
      'sync -a shop -n shop -f manifests/',
      'sync -e prod --git https://git.example/shop.git --ref main --leader-elect --listen :8080',
    ],
    handler: async () => (await import('../commands/sync.ts')).syncCommand,
  },
  {
    usage: 'pause',
    description: "hold an app's sync: it reports drift, and writes nothing",
    options: [...appFlags(), named('--reason <text>', 'why, for `trueup status`'), ...closingFlags()],
    examples: ['pause -a shop -n shop --reason "incident 12"'],
    handler: async () => (await import('../commands/sync-controls.ts')).pauseCommand,
  },
  {
    usage: 'resume',
    description: "let an app's sync write again",
    options: [...appFlags(), ...closingFlags()],
    examples: ['resume -a shop -n shop'],
    handler: async () => (await import('../commands/sync-controls.ts')).resumeCommand,
  },
  {
    usage: 'allow-prune',
    description: 'let a prune that a sync holds back go ahead',
    options: [...appFlags(), yesFlag(), ...closingFlags()],
    examples: ['allow-prune -a shop -n shop'],
    handler: async () => (await import('../commands/sync-controls.ts')).allowPruneCommand,
  },
  {
    heading: 'Compose, propagate and move:',
    usage: 'controller',
    description: "run controllers: the cluster's Metacontroller objects, or those in files",
    options: [
      ...hookFlags(),
      new Option('--watch', 'reload the files when they change'),
      ...controllerFlags(),
      ...serviceFlags(),
      ...metacontrollerFlags(),
      ...clusterFlags(),
    ],
    examples: ['controller --hook-host hooks.shop=127.0.0.1:8080', 'controller -f my-operator.ts --watch'],
    handler: async () => (await import('../commands/controller.ts')).controllerCommand,
    subcommands: [
      {
        usage: 'render [files...]',
        description: 'print the children of the parents in these files, with no cluster; Secrets are printed too',
        options: [
          ...hookFlags(),
          repeatable('--parent <file>', 'another way to name such a file'),
          new Option('--finalizing', 'run the finalize hook'),
          namespaceFlag('the default for the objects'),
          outputFlag('yaml', 'json'),
        ],
        examples: ['controller render -f my-operator.ts website.yaml'],
        handler: async () => (await import('../commands/controller.ts')).controllerRenderCommand,
      },
    ],
  },
  hubDefinition(),
  group('state', 'save what operators keep in status and Secrets, and restore or move it', stateCommands()),
  {
    heading: 'Set up:',
    ...group('install', 'print the manifests that run trueup inside a cluster', installCommands()),
  },
  group('sandbox', 'run real control planes on this machine; no container runs in them', sandboxCommands()),
  {
    usage: 'completion <shell>',
    description: 'print the script that completes commands in bash, zsh or fish',
    options: [],
    examples: [
      'completion bash > ~/.local/share/bash-completion/completions/trueup',
      'completion zsh > "${fpath[1]}/_trueup"',
      'completion fish > ~/.config/fish/completions/trueup.fish',
    ],
    handler: async () => (await import('../commands/completion.ts')).completionCommand,
  },
];

function group(usage: string, description: string, subcommands: readonly Definition[]): Definition {
  return {
    usage,
    description,
    options: [],
    examples: subcommands.flatMap(({ examples }) => examples.slice(0, 1)),
    subcommands,
  };
}
