// The flags that several commands share. One idea has one flag, wherever it appears.

import { InvalidArgumentError, Option } from 'commander';
import { durationOf } from '../../base/clock.ts';
import { TrueupError } from '../../base/errors.ts';
import { amountOf } from '../../objects/data/quantity.ts';
import type { PolicyOptions } from '../../engine/index.ts';

export interface ClusterFlags {
  kubeconfig?: string;
  context?: string;
  namespace?: string;
  as?: string;
  asGroup?: string[];
  asUid?: string;
  output?: string;
}

export interface AppFlags extends ClusterFlags {
  app?: string;
  project?: string;
  env?: string;
  cluster?: string[] | undefined;
  inCluster?: boolean;
}

export interface SourceFlags {
  filename?: string[];
  kustomize?: string[];
  helmCharts?: boolean;
  filesAbove?: boolean;
  component?: string[];
  set?: string[];
  setString?: string[];
  setJson?: string[];
  setFile?: string[];
  setLiteral?: string[];
  values?: string[] | undefined;
  readonly skipHooks?: boolean | undefined;
}

export interface GitFlags {
  git?: string;
  ref?: string;
  path?: string;
  allowCode?: boolean;
  allowRepository?: string[];
  signedBy?: string[];
  signed?: 'commit' | 'tag' | 'both';
}

export interface PlanFlags extends AppFlags, SourceFlags, GitFlags, PolicyOptions {
  history?: number;
  concurrency?: number;
  timeout?: number;
  dryRun?: boolean;
  wait?: boolean;
  yes?: boolean;
  rollbackOnFailure?: boolean;
  skipUnreachable?: boolean;
}

export function repeatable(flags: string, description: string): Option {
  return new Option(flags, description).argParser((value, earlier?: string[]) => [...(earlier ?? []), value]);
}

/** Repeatable, and each value may be several with commas between. */
export function listed(flags: string, description: string): Option {
  return new Option(flags, description).argParser((text, earlier?: string[]) => [
    ...(earlier ?? []),
    ...text.split(',').map((entry) => entry.trim()),
  ]);
}

/** An unset shell variable must not quietly select the current context, or the default namespace. */
export function named(flags: string, description: string): Option {
  return new Option(flags, description).argParser((value) => {
    if (value === '') throw new InvalidArgumentError('It is empty.');
    return value;
  });
}

export const appFlag = (): Option => named('-a, --app <name>', "the app's name");
export const namespaceFlag = (
  description = "the app's namespace, which is also the default namespace of its objects",
): Option => named('-n, --namespace <name>', description);
export const outputFlag = (...formats: string[]): Option =>
  new Option('-o, --output <format>', 'the output format').choices(formats).default(formats[0]);

export const projectFlag = (): Option =>
  named(
    '--project <path>',
    'the project file or its folder (default: trueup.yaml in this folder or the nearest one above)',
  );

export const projectFlags = (): Option[] => [
  named('-e, --env <name>', "the project's environment to use"),
  projectFlag(),
  repeatable('--cluster <name>', "act only on this cluster of the environment's fleet; repeatable"),
];

export const componentFlag = (): Option =>
  repeatable('-c, --component <name>', 'act only on this component of the project; repeatable');

export const paramFlags = (): Option[] => [
  componentFlag(),
  ...[
    repeatable('--values <file>', "read parameters from a YAML file, such as a chart's values; repeatable"),
    repeatable(
      '--set <key=value>',
      'set a parameter, such as image.tag=1.5, or web:replicas=3 for the component web; repeatable',
    ),
    repeatable('--set-string <key=value>', 'set a parameter to a string; repeatable'),
    repeatable('--set-json <key=json>', 'set a parameter to a JSON value; repeatable'),
    repeatable('--set-file <key=file>', 'set a parameter to the text of a file; repeatable'),
    repeatable(
      '--set-literal <key=text>',
      'set a parameter to a string in which commas and backslashes are not special; repeatable',
    ),
  ].map((option) => option.helpGroup('Parameters:')),
];

export const skipHooksFlag = (): Option =>
  new Option('--skip-hooks', 'do not run hooks, and list those that are skipped');

export const sourceFlags = (): Option[] => [
  ...[
    repeatable(
      '-f, --filename <path>',
      'a file or folder of manifests, a kustomization, a chart or its oci:// address, Jsonnet, a TypeScript or JavaScript module, or - for standard input; repeatable',
    ),
    repeatable('-k, --kustomize <folder>', 'a folder with a kustomization; repeatable'),
    new Option('--helm-charts', 'render the helmCharts field of a kustomization'),
    new Option('--files-above', 'let a kustomization read files outside its folder'),
  ].map((option) => option.helpGroup('Source:')),
  ...paramFlags(),
  skipHooksFlag(),
  // Folders are always read recursively. The flag is accepted because kubectl needs it.
  new Option('-R, --recursive').hideHelp(),
];

export const revisionFlags = (): Option[] => [
  new Option('--wait', 'wait until every object is ready'),
  new Option(
    '--history <count>',
    'how many revisions to keep, in this and later runs; 0 keeps none (default: 10)',
  ).argParser((text) => parseCount(text, 0)),
];

export const clusterFlags = (): Option[] =>
  [
    named('--kubeconfig <file>', 'the kubeconfig to use, instead of KUBECONFIG or ~/.kube/config'),
    named('--context <name>', 'the kubeconfig context to use, instead of the current one'),
    named('--as <user>', 'a user to impersonate'),
    repeatable('--as-group <group>', 'a group to impersonate; repeatable'),
    named('--as-uid <uid>', 'a UID to impersonate'),
  ].map((option) => option.helpGroup('Connection:'));

export const planFlags = (): Option[] => [
  new Option('--no-prune', 'keep the objects that the source no longer declares'),
  new Option('--create-namespace', 'create the namespaces of the app and its components if they are missing'),
  new Option('--adopt', 'take over objects that belong to another app, a Helm release or a controller'),
  new Option('--replace', 'delete and recreate objects whose immutable fields have changed'),
  new Option('--revert-edits', 'also remove undeclared fields that were added with kubectl'),
  new Option('--verify', 'check every object with a server-side dry run, even if it appears unchanged'),
];

export const protectableFlag = (): Option =>
  listed(
    '--protectable <kinds>',
    'honour the annotation trueup.dev/protect only on these objects, as KIND[/NAME],… or none (default: on all objects)',
  );

export const timeoutFlag = (): Option =>
  new Option(
    '--timeout <duration>',
    'give up after this long, such as 90s or 10m (default: 5m for each wait)',
  ).argParser(parseDuration);

export const runFlags = (): Option[] => [
  protectableFlag(),
  new Option(
    '--allow-data-loss',
    'allow deleting PersistentVolumeClaims, PersistentVolumes, and Namespaces or CRDs that hold objects from outside the app',
  ),
  new Option(
    '--sweep',
    "search every kind for objects with the app's label; use this if the app's parent Secret was deleted",
  ),
  new Option('--concurrency <count>', 'the maximum number of concurrent requests (default: 64)').argParser((text) =>
    parseCount(text, 1),
  ),
  timeoutFlag(),
];

export const skipUnreachableFlag = (): Option =>
  new Option(
    '--skip-unreachable',
    'in a fleet, continue without the clusters that are unreachable; the exit code is still 2',
  );

export const fleetFlags = (): Option[] => [
  skipUnreachableFlag(),
  repeatable('--remove-from <cluster>', 'delete the whole app from this cluster of the fleet; repeatable'),
  repeatable(
    '--forget <cluster>',
    'stop warning about a cluster that was removed from the project, and leave the app in it; repeatable',
  ),
];

export const dryRunFlag = (): Option => new Option('--dry-run', 'show the plan, and write nothing');
export const yesFlag = (): Option => new Option('-y, --yes', 'do not ask for confirmation');
export const writeFlags = (): Option[] => [dryRunFlag(), yesFlag()];
export const closingFlags = (...formats: string[]): Option[] => [
  outputFlag('text', 'json', ...formats),
  ...clusterFlags(),
];

const LOG_LEVELS = ['debug', 'info', 'warn', 'error'];
const LOG_FORMATS = ['text', 'json'];

export const serviceFlags = (): Option[] => [
  new Option('--listen <address>', 'serve /healthz, /readyz and /metrics at HOST:PORT').argParser(parseAddress),
  new Option('--leader-elect', 'use a Lease, so that only one of several replicas writes at a time'),
  new Option('--log-level <level>', 'the lowest level to log (default: info)').choices(LOG_LEVELS),
  new Option('-o, --output <format>', 'the log format (default: text on a terminal, json elsewhere)').choices(
    LOG_FORMATS,
  ),
];

export const gitFlags = (): Option[] =>
  [
    named('--git <url>', 'fetch the source from this git repository'),
    named(
      '--ref <ref>',
      "the branch, tag, commit or range of tags, such as ^1.2 (default: the repository's default branch)",
    ),
    named('--path <folder>', "the source's folder in the repository (default: the root)"),
    new Option(
      '--allow-code',
      "run the repository's TypeScript, JavaScript and Jsonnet, and fetch its remote bases and charts",
    ),
    repeatable(
      '--allow-repository <url>',
      'let the source use the charts under this https:// or oci:// URL; repeatable',
    ),
    repeatable(
      '--signed-by <file>',
      'require a signature by one of the SSH or OpenPGP public keys in this file; repeatable',
    ),
    new Option(
      '--signed <what>',
      'with --signed-by, what must be signed (default: either the commit or its tag)',
    ).choices(['commit', 'tag', 'both']),
  ].map((option) => option.helpGroup('From git:'));

export const fullFlag = (): Option =>
  new Option('--full', 'show every changed field, without shortening or folding the plan');

const syncFlags = (): Option[] => [
  ...gitFlags(),
  new Option('--interval <duration>', 'how often to poll git (default: 30s)').argParser(parseDuration),
  new Option(
    '--max-prune <count>',
    'hold back a prune of more objects than this number or percentage until `trueup allow-prune` (default: half of the app or 10, whichever is more)',
  ).argParser((text) =>
    text.endsWith('%') ? { percent: parseCount(text.slice(0, -1), 0) } : { count: parseCount(text, 0) },
  ),
  new Option('--report-only', 'report drift, and write nothing'),
  new Option('--rollback-on-failure', 'wait for readiness, and roll back to the last good revision if a change fails'),
];

export const appFlags = (): Option[] => [appFlag(), namespaceFlag(), ...projectFlags()];

export const syncingFlags = (): Option[] => [
  ...appFlags(),
  ...sourceFlags(),
  ...syncFlags(),
  ...revisionFlags(),
  ...planFlags(),
  ...runFlags(),
];

export const installFlags = (): Option[] => [
  named('--image <image>', 'the container image in the manifests (default: trueup:VERSION)'),
  outputFlag('yaml', 'json'),
];

/** A port alone is on loopback. `:PORT` is every interface, as in Kubernetes' own programs. */
export function parseAddress(text: string): { host: string | undefined; port: number } {
  const [, host = '127.0.0.1', port] = /^(?:(\[[\da-f:.]+\]|[\w.-]*):)?(\d{1,5})$/i.exec(text) ?? [];
  if (port === undefined || Number(port) > 65_535)
    throw new InvalidArgumentError('It must be HOST:PORT, such as 127.0.0.1:8080.');
  return { host: host.replace(/^\[|\]$/g, '') || undefined, port: Number(port) };
}

/** A revision's number, a release's ID, or a commit or its start. Only the history can tell which. */
export function parseRevision(text: string): string {
  if (/^(\d+|[\da-f]{4,64}|[\da-f]{8}\.\d+)$/i.test(text)) return text.toLowerCase();
  throw new TrueupError({
    code: 'InvalidArgument',
    message: `"${text}" is not a revision`,
    hint: '`trueup history` shows their numbers, releases and commits',
  });
}

export function parseCount(text: string, least: number): number {
  if (!/^\d{1,9}$/.test(text) || Number(text) < least)
    throw new InvalidArgumentError(`It must be a whole number, at least ${least}.`);
  return Number(text);
}

/** In bytes. A number with no unit is most likely a mistake, so it must come to a mebibyte. */
export function parseSize(text: string): number {
  const bytes = Number(amountOf(text));
  if (!(bytes >= 2 ** 20)) throw new InvalidArgumentError('It must be a size of at least 1Mi, such as 500Mi or 20Gi.');
  return bytes;
}

export function parseDuration(text: string): number {
  const total = durationOf(text);
  if (!total) throw new InvalidArgumentError('It must be a duration above zero, such as 90s, 5m or 1h30m.');
  return total;
}
