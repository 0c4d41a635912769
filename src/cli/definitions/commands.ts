// Every command, with its flags and its help. A command's code is loaded only when it runs.

import { Option } from 'commander';
import { applyCommand, deleteCommand, diffCommand, rollbackCommand } from '../commands/apply.ts';
import { controllerFlags, hookFlags, metacontrollerFlags, webhookFlags } from './controller-flags.ts';
import type { Definition } from './definition.ts';
import {
  appFlag,
  appFlags,
  closingFlags,
  clusterFlags,
  componentFlag,
  fleetFlags,
  fullFlag,
  gitFlags,
  named,
  namespaceFlag,
  outputFlag,
  paramFlags,
  planFlags,
  projectFlag,
  projectFlags,
  protectableFlag,
  repeatable,
  revisionFlags,
  runFlags,
  serviceFlags,
  skipHooksFlag,
  skipUnreachableFlag,
  sourceFlags,
  syncingFlags,
  timeoutFlag,
  writeFlags,
  yesFlag,
} from './flags.ts';
import { hubDefinition } from './hub.ts';
import { importCommands } from './import.ts';
import { installCommands } from './install.ts';
import { sandboxCommands } from './sandbox.ts';
import { stateCommands } from './state.ts';
import { serverDefinition } from './server.ts';
import { uiDefinition } from './ui.ts';

export const commands = (): Definition[] => [
  {
    heading: 'Apply an app, to one cluster or a fleet:',
    usage: 'apply',
    acts: true,
    description: "apply an app's source, and prune the objects that the source no longer declares",
    options: [
      ...appFlags(),
      ...sourceFlags(),
      ...gitFlags(),
      ...revisionFlags(),
      new Option('--plan <file>', 'apply exactly the plan that `diff --out` saved; the source must be unchanged'),
      new Option(
        '--rollback-on-failure',
        'wait for readiness, and roll back to the last good revision if the apply fails',
      ),
      ...fleetFlags(),
      ...writeFlags(),
      ...planFlags(),
      ...runFlags(),
      fullFlag(),
      ...closingFlags(),
    ],
    examples: [
      'apply -a shop -n shop -f manifests/ --create-namespace --wait',
      'apply -e prod -c web --set tag=1.5',
      'apply -e prod --git https://git.example/shop.git --ref ^1.2 --signed-by releasers.pub',
    ],
    handler: async () => applyCommand,
  },
  {
    usage: 'diff',
    description: 'show what apply would change, without writing anything',
    options: [
      ...appFlags(),
      ...sourceFlags(),
      ...gitFlags(),
      new Option('--out <file>', 'save the plan to this file, for `apply --plan`'),
      new Option('--against <env>', 'compare with this environment instead of the cluster'),
      ...fleetFlags(),
      ...planFlags(),
      ...runFlags(),
      fullFlag(),
      ...closingFlags('markdown', 'summary'),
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
    description: "show an app's objects and their Pods, with readiness and drift",
    options: [...appFlags(), protectableFlag(), ...closingFlags()],
    examples: ['status -a shop -n shop', 'status -e prod'],
    handler: async () => (await import('../commands/status.ts')).statusCommand,
  },
  {
    usage: 'test',
    acts: true,
    description: 'run the test hooks that were last applied with an app',
    options: [...appFlags(), componentFlag(), timeoutFlag(), ...closingFlags()],
    examples: ['test -a shop -n shop', 'test -e prod -c db'],
    handler: async () => (await import('../commands/test.ts')).testCommand,
  },
  {
    usage: 'list',
    description: 'list the apps in a cluster',
    options: [
      namespaceFlag('list only the apps in this namespace (default: all namespaces)'),
      new Option('-A, --all-namespaces').hideHelp(),
      ...closingFlags(),
    ],
    examples: ['list', 'list -n shop -o json'],
    handler: async () => (await import('../commands/status.ts')).listCommand,
  },
  uiDefinition(),
  {
    usage: 'history',
    description: "list an app's revisions, with their commits and who applied them",
    options: [...appFlags(), ...closingFlags()],
    examples: ['history -a shop -n shop'],
    handler: async () => (await import('../commands/history.ts')).historyCommand,
    subcommands: [
      {
        usage: 'show <revision>',
        description:
          'print the objects of a revision, with Secret values hidden; <revision> is a number, a release ID or a commit',
        options: [...appFlags(), ...closingFlags()],
        examples: ['history show 3 -a shop -n shop', 'history show 3f9c2a1b -e prod -o json'],
        handler: async () => (await import('../commands/history.ts')).historyShowCommand,
      },
      {
        usage: 'diff <from> [to]',
        description: 'compare two revisions, with Secret values hidden; [to] defaults to the latest revision',
        options: [...appFlags(), fullFlag(), ...closingFlags('summary')],
        examples: ['history diff 2 3 -a shop -n shop', 'history diff 3f9c2a1b -e prod -o summary'],
        handler: async () => (await import('../commands/history.ts')).historyDiffCommand,
      },
    ],
  },
  {
    usage: 'rollback [revision]',
    acts: true,
    description:
      'apply an earlier revision, given as a number, a release ID or a commit (default: the last good revision before the current one)',
    options: [
      ...appFlags(),
      ...revisionFlags(),
      skipHooksFlag(),
      skipUnreachableFlag(),
      ...writeFlags(),
      ...planFlags(),
      ...runFlags(),
      fullFlag(),
      ...closingFlags(),
    ],
    examples: ['rollback -a shop -n shop', 'rollback 3 -e prod --dry-run', 'rollback 3f9c2a1b -e prod'],
    handler: async () => rollbackCommand,
  },
  {
    usage: 'delete',
    acts: true,
    description: 'delete an app and its objects, and wait until they are gone',
    options: [
      ...appFlags(),
      new Option(
        '--orphan',
        "leave the objects in the cluster, and remove only trueup's record, label and annotations",
      ),
      new Option('--ignore-not-found', 'exit with 0 if the app does not exist'),
      skipHooksFlag(),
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
    heading: "Work on an app's source:",
    usage: 'init [folder]',
    acts: true,
    description: 'create a project, a typed app or an operator in a folder',
    options: [
      appFlag(),
      new Option('--template <name>', 'create an npm package from this template, with types and a test').choices([
        'app',
        'operator',
      ]),
    ],
    examples: ['init', 'init deploy -a shop', 'init websites --template operator'],
    handler: async () => (await import('../commands/init.ts')).initCommand,
  },
  {
    usage: 'types',
    description: "write TypeScript types for the cluster's kinds, or for the CRDs of a source",
    options: [
      named('--out <folder>', 'the folder to write the types to').makeOptionMandatory(),
      new Option('--check', 'write nothing, and exit with 1 if the types are out of date'),
      new Option('--offline', "use the project's CRDs, and do not contact a cluster"),
      ...appFlags(),
      ...sourceFlags(),
      ...gitFlags(),
      ...closingFlags(),
    ],
    examples: ['types --out kinds', 'types --out kinds -f crds/', 'types --out kinds -e prod --check'],
    handler: async () => (await import('../commands/types.ts')).typesCommand,
  },
  {
    usage: 'lock',
    acts: true,
    description: "pin the versions and digests of a project's charts in trueup.lock",
    options: [
      new Option('--update', 'update to the newest chart versions that the project allows'),
      repeatable('-c, --component <name>', "with --update, update only this component's charts; repeatable"),
      projectFlag(),
      outputFlag('text', 'json'),
    ],
    examples: ['lock', 'lock --update -c cache'],
    handler: async () => (await import('../commands/lock.ts')).lockCommand,
  },
  group('import', 'convert what Helm, Argo CD or Flux has deployed into a project or Apps', importCommands()),
  {
    usage: 'params',
    description: "show a project's parameters, and where each value is set",
    options: [...projectFlags(), namespaceFlag(), ...paramFlags(), outputFlag('text', 'json'), ...clusterFlags()],
    examples: ['params -e prod'],
    handler: async () => (await import('../commands/project.ts')).paramsCommand,
  },
  {
    usage: 'render',
    description: 'print the objects that a source declares, including Secret values',
    options: [
      ...appFlags(),
      ...sourceFlags(),
      ...gitFlags(),
      new Option('--offline', 'render without asking the cluster for its version and APIs'),
      outputFlag('yaml', 'json'),
      ...clusterFlags(),
    ],
    examples: ['render -f manifests/ -o json', 'render -e prod -c web'],
    handler: async () => (await import('../commands/project.ts')).renderCommand,
  },
  {
    usage: 'explain <object>',
    description:
      'show which clusters of a fleet receive an object, why, and how overrides change it; <object> is KIND/NAME or KIND/NAMESPACE/NAME',
    options: [
      ...appFlags(),
      ...sourceFlags(),
      ...gitFlags(),
      new Option('--offline', 'do not contact the clusters'),
      ...closingFlags(),
    ],
    examples: ['explain -e prod Deployment/web'],
    handler: async () => (await import('../commands/project.ts')).explainCommand,
  },
  {
    heading: 'Deploy continuously:',
    usage: 'sync',
    description: 'keep one app matching its source and repair drift, until stopped',
    options: [
      ...syncingFlags(),
      new Option('--in-cluster', "ignore the environment's context and server; use this when running in a Pod"),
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
  serverDefinition(),
  {
    usage: 'approve [plan]',
    acts: true,
    description:
      'show the plan that an App is waiting to apply, and approve it; with [plan], approve only the plan with that ID',
    options: [...appFlags(), fullFlag(), ...writeFlags(), ...closingFlags()],
    examples: ['approve -a shop -n shop', 'approve 3f9c2a7e5b1d8c40 -a shop -n shop'],
    handler: async () => (await import('../commands/approve.ts')).approveCommand,
  },
  {
    usage: 'pause',
    acts: true,
    description: "pause an app's sync, so that it reports drift but writes nothing",
    options: [
      ...appFlags(),
      named('--reason <text>', 'the reason for the pause, which `trueup status` shows'),
      ...closingFlags(),
    ],
    examples: ['pause -a shop -n shop --reason "incident 12"'],
    handler: async () => (await import('../commands/sync-controls.ts')).pauseCommand,
  },
  {
    usage: 'resume',
    acts: true,
    description: 'resume a paused sync',
    options: [...appFlags(), ...closingFlags()],
    examples: ['resume -a shop -n shop'],
    handler: async () => (await import('../commands/sync-controls.ts')).resumeCommand,
  },
  {
    usage: 'allow-prune',
    acts: true,
    description: 'allow a large prune that a sync has held back',
    options: [
      ...appFlags(),
      named('--appset <name>', "allow this AppSet to remove Apps, instead of allowing an app's prune").conflicts([
        'app',
        'env',
        'project',
        'cluster',
      ]),
      yesFlag(),
      ...closingFlags(),
    ],
    examples: ['allow-prune -a shop -n shop', 'allow-prune --appset shops -n shop'],
    handler: async () => (await import('../commands/sync-controls.ts')).allowPruneCommand,
  },
  {
    heading: 'Run controllers and a hub, and move state:',
    usage: 'controller',
    description: "run the cluster's Metacontroller controllers, or the controllers in files, until stopped",
    options: [
      ...hookFlags(),
      new Option('--watch', 'reload the files of -f when they change'),
      ...controllerFlags(),
      ...webhookFlags(),
      ...serviceFlags(),
      ...metacontrollerFlags(),
      ...clusterFlags(),
    ],
    examples: ['controller --hook-host hooks.shop=127.0.0.1:8080', 'controller -f my-operator.ts --watch'],
    handler: async () => (await import('../commands/controller.ts')).controllerCommand,
    subcommands: [
      {
        usage: 'render [files...]',
        description:
          'print the children that a controller returns for the parents in [files...], including Secret values; needs no cluster',
        options: [
          ...hookFlags(),
          repeatable('--parent <file>', 'a file of parents, the same as giving it as an argument; repeatable'),
          new Option('--finalizing', 'run the finalize hook instead of the sync hook'),
          repeatable(
            '--old <file>',
            'for validate and mutate: the stored object, to test an update or a delete; repeatable',
          ),
          named('--as <user>', 'for validate and mutate: the user who makes the request'),
          repeatable('--as-group <group>', 'for validate and mutate: a group of that user; repeatable'),
          namespaceFlag('the namespace for objects that do not name one'),
          outputFlag('yaml', 'json'),
        ],
        examples: ['controller render -f my-operator.ts website.yaml'],
        handler: async () => (await import('../commands/controller.ts')).controllerRenderCommand,
      },
    ],
  },
  hubDefinition(),
  group('state', 'save, restore or move the state that operators keep in status and Secrets', stateCommands()),
  {
    heading: 'Set up:',
    ...group('install', 'print the manifests that run trueup inside a cluster', installCommands()),
  },
  group('sandbox', 'run local Kubernetes control planes for testing; Pods are simulated', sandboxCommands()),
  {
    usage: 'completion <shell>',
    description: 'print the shell completion script for bash, zsh or fish',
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
