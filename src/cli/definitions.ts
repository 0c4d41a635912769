// Every command, with its flags and its help. A command's code is loaded only when it runs.

import { Option } from 'commander';
import { applyCommand, deleteCommand, diffCommand } from './commands/apply.ts';
import { controllerFlags, hookFlags, metacontrollerFlags } from './controller-flags.ts';
import {
  appFlag,
  clusterFlags,
  fleetFlags,
  installFlags,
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
  syncFlags,
  writeFlags,
} from './flags.ts';
import { hubDefinition, installHubDefinition } from './hub-definitions.ts';
import type { Session } from './session.ts';
import { stateCommands } from './state/definitions.ts';

export interface Definition {
  readonly usage: string;
  readonly description: string;
  readonly options: readonly Option[];
  readonly examples: readonly string[];
  readonly subcommands?: readonly Definition[];
  /** The handler returns the exit code: 1 for "found something". An error is thrown, and exits with 2. */
  readonly handler: () => Promise<(session: Session, flags: never, operands: string[]) => Promise<0 | 1>>;
}

const subjectFlags = (): Option[] => [appFlag(), namespaceFlag(), ...projectFlags()];
const closingFlags = (...formats: string[]): Option[] => [outputFlag('text', 'json', ...formats), ...clusterFlags()];

const syncingFlags = (): Option[] => [
  ...subjectFlags(),
  ...sourceFlags(),
  ...syncFlags(),
  ...revisionFlags(),
  ...planFlags(),
  ...runFlags(),
];

export const commands = (): Definition[] => [
  {
    usage: 'apply',
    description: 'make an app match its source, and prune what that no longer declares',
    options: [
      ...subjectFlags(),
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
      ...subjectFlags(),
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
    usage: 'render',
    description: 'print the objects; Secrets are printed too',
    options: [
      ...subjectFlags(),
      ...sourceFlags(),
      new Option('--offline', 'do not ask the cluster for its version and APIs'),
      outputFlag('yaml', 'json'),
      ...clusterFlags(),
    ],
    examples: ['render -f manifests/ -o json', 'render -e prod -c web'],
    handler: async () => (await import('./commands/project.ts')).renderCommand,
  },
  {
    usage: 'explain <object>',
    description: 'say which clusters of a fleet get an object, why, and what overrides do to it',
    options: [
      ...subjectFlags(),
      ...sourceFlags(),
      new Option('--offline', 'do not ask the clusters anything'),
      ...closingFlags(),
    ],
    examples: ['explain -e prod Deployment/web'],
    handler: async () => (await import('./fleet/inspect.ts')).explainCommand,
  },
  {
    usage: 'status',
    description: "show an app's objects down to their Pods, with readiness and drift",
    options: [...subjectFlags(), protectableFlag(), ...closingFlags()],
    examples: ['status -a shop -n shop', 'status -e prod'],
    handler: async () => (await import('./commands/status.ts')).statusCommand,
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
    handler: async () => (await import('./commands/status.ts')).listCommand,
  },
  {
    usage: 'history',
    description: "list an app's revisions",
    options: [...subjectFlags(), ...closingFlags()],
    examples: ['history -a shop -n shop'],
    handler: async () => (await import('./commands/history.ts')).historyCommand,
  },
  {
    usage: 'rollback [revision]',
    description: 'apply an earlier revision (default: the last good one before the current)',
    options: [
      ...subjectFlags(),
      ...revisionFlags(),
      skipUnreachableFlag(),
      ...writeFlags(),
      ...planFlags(),
      ...runFlags(),
      ...closingFlags(),
    ],
    examples: ['rollback -a shop -n shop', 'rollback 3 -e prod --dry-run'],
    handler: async () => (await import('./commands/history.ts')).rollbackCommand,
  },
  {
    usage: 'delete',
    description: 'delete an app and its objects, and wait until they are gone',
    options: [
      ...subjectFlags(),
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
    handler: async () => (await import('./commands/sync.ts')).syncCommand,
  },
  {
    usage: 'pause',
    description: "hold an app's sync: it reports drift, and writes nothing",
    options: [...subjectFlags(), named('--reason <text>', 'why, for `trueup status`'), ...closingFlags()],
    examples: ['pause -a shop -n shop --reason "incident 12"'],
    handler: async () => (await import('./commands/orders.ts')).pauseCommand,
  },
  {
    usage: 'resume',
    description: "let an app's sync write again",
    options: [...subjectFlags(), ...closingFlags()],
    examples: ['resume -a shop -n shop'],
    handler: async () => (await import('./commands/orders.ts')).resumeCommand,
  },
  {
    usage: 'allow-prune',
    description: 'let a prune that a sync holds back go ahead',
    options: [...subjectFlags(), new Option('-y, --yes', 'do not ask'), ...closingFlags()],
    examples: ['allow-prune -a shop -n shop'],
    handler: async () => (await import('./commands/orders.ts')).allowPruneCommand,
  },
  {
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
    handler: async () => (await import('./commands/controller.ts')).controllerCommand,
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
        handler: async () => (await import('./commands/controller.ts')).controllerRenderCommand,
      },
    ],
  },
  hubDefinition(),
  {
    usage: 'init [folder]',
    description: 'start a project',
    options: [appFlag()],
    examples: ['init', 'init deploy -a shop'],
    handler: async () => (await import('./commands/project.ts')).initCommand,
  },
  {
    usage: 'params',
    description: "show a project's parameters, and where each comes from",
    options: [...projectFlags(), ...paramFlags(), outputFlag('text', 'json')],
    examples: ['params -e prod'],
    handler: async () => (await import('./commands/project.ts')).paramsCommand,
  },
];

export const commandGroups = (): { name: string; description: string; definitions: Definition[] }[] => [
  {
    name: 'state',
    description: 'save what operators keep in status and Secrets, and restore or move it',
    definitions: stateCommands(),
  },
  {
    name: 'install',
    description: 'print the manifests that run trueup inside a cluster',
    definitions: installCommands(),
  },
  {
    name: 'sandbox',
    description: 'run real control planes on this machine; no container runs in them',
    definitions: sandboxCommands(),
  },
];

const installCommands = (): Definition[] => [
  {
    usage: 'sync',
    description: "an app's sync, with no more rights than the app needs",
    options: [
      ...syncingFlags(),
      named('--git-secret <name>', 'a Secret with username and password, or identity and known_hosts'),
      new Option('--leader-elect').hideHelp(),
      ...installFlags(),
      ...clusterFlags(),
    ],
    examples: [
      'install sync -a shop -n shop --git https://git.example/shop.git --path deploy --image registry.example/trueup:1',
    ],
    handler: async () => (await import('./commands/sync.ts')).installSyncCommand,
  },
  {
    usage: 'controller',
    description: 'the CRDs, and a controller with no more rights than the given ones need',
    options: [
      ...hookFlags(),
      new Option('--crds-only', 'print nothing but the CRDs'),
      named('--name <name>', 'of the Deployment and its roles'),
      named('--install-namespace <name>', 'where it runs (default: that of -n, or trueup-system)'),
      repeatable(
        '--related <resource>',
        'what a customize webhook reads, such as configmaps or jobs.batch; repeatable',
      ),
      ...installFlags(),
      ...controllerFlags(),
    ],
    examples: [
      'install controller --crds-only',
      'install controller -f my-operator.ts --image registry.example/trueup:1',
    ],
    handler: async () => (await import('./commands/install-controller.ts')).installControllerCommand,
  },
  installHubDefinition(),
];

const sandboxCommands = (): Definition[] => [
  {
    usage: 'up [names...]',
    description: 'create or start control planes, each with a context of its name (default: sandbox)',
    options: [
      new Option('--kubernetes-version <version>', 'install and use this release, such as 1.30'),
      new Option('--no-workloads', 'run no workload controllers and no node, as a hub would'),
      repeatable('--api-server-arg <flag>', 'a flag for kube-apiserver; repeatable'),
    ],
    examples: ['sandbox up', 'sandbox up dev prod'],
    handler: async () => (await import('./commands/sandbox.ts')).upCommand,
  },
  {
    usage: 'env',
    description: 'print the shell command that points KUBECONFIG at the sandbox',
    options: [],
    examples: ['sandbox env'],
    handler: async () => (await import('./commands/sandbox.ts')).envCommand,
  },
  {
    usage: 'stop [names...]',
    description: 'stop control planes, and keep their data (default: all)',
    options: [],
    examples: ['sandbox stop prod'],
    handler: async () => (await import('./commands/sandbox.ts')).stopCommand,
  },
  {
    usage: 'down [names...]',
    description: 'stop control planes, and delete their data (default: all)',
    options: [],
    examples: ['sandbox down'],
    handler: async () => (await import('./commands/sandbox.ts')).downCommand,
  },
];
