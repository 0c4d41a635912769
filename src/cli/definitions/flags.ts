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
export const namespaceFlag = (description = "the app's namespace, and the default for its objects"): Option =>
  named('-n, --namespace <name>', description);
export const outputFlag = (...formats: string[]): Option =>
  new Option('-o, --output <format>', 'how to print the result').choices(formats).default(formats[0]);

export const projectFlag = (): Option =>
  named('--project <path>', 'the project file or its folder (default: the nearest trueup.yaml)');

export const projectFlags = (): Option[] => [
  named('-e, --env <name>', "one of the project's environments"),
  projectFlag(),
  repeatable('--cluster <name>', "only this one of the environment's clusters; repeatable"),
];

export const componentFlag = (): Option =>
  repeatable('-c, --component <name>', 'only this component of the project; repeatable');

export const paramFlags = (): Option[] => [
  componentFlag(),
  repeatable('--values <file>', "parameters from a YAML file, such as a chart's values; repeatable"),
  repeatable('--set <key=value>', 'a parameter, such as image.tag=1.5 or web:replicas=3; repeatable'),
  repeatable('--set-string <key=value>', 'the same, but always a string; repeatable'),
  repeatable('--set-json <key=json>', 'the same, as JSON; repeatable'),
  repeatable('--set-file <key=file>', "the same, with a file's text; repeatable"),
  repeatable('--set-literal <key=text>', 'the same, with commas and backslashes as they are; repeatable'),
];

export const skipHooksFlag = (): Option => new Option('--skip-hooks', 'run no hook, and name those that are skipped');

export const sourceFlags = (): Option[] => [
  repeatable(
    '-f, --filename <path>',
    'manifests, a kustomization, a chart or its oci:// address, Jsonnet, a module, or - for standard input; repeatable',
  ),
  repeatable('-k, --kustomize <folder>', 'a kustomization; repeatable'),
  new Option('--helm-charts', "render a kustomization's helmCharts"),
  new Option('--files-above', 'let a kustomization read files outside its folder'),
  ...paramFlags(),
  skipHooksFlag(),
  // Folders are always read recursively. The flag is accepted because kubectl needs it.
  new Option('-R, --recursive').hideHelp(),
];

export const revisionFlags = (): Option[] => [
  new Option('--wait', 'wait until everything is ready'),
  new Option('--history <count>', 'how many revisions to keep, from now on; 0 for none (default: 10)').argParser(
    (text) => parseCount(text, 0),
  ),
];

export const clusterFlags = (): Option[] =>
  [
    named('--kubeconfig <file>', 'the kubeconfig to use, instead of KUBECONFIG or ~/.kube/config'),
    named('--context <name>', 'the context to use, instead of the current one'),
    named('--as <user>', 'a user to impersonate'),
    repeatable('--as-group <group>', 'a group to impersonate; repeatable'),
    named('--as-uid <uid>', 'a UID to impersonate'),
  ].map((option) => option.helpGroup('Connection:'));

export const planFlags = (): Option[] => [
  new Option('--no-prune', 'keep objects that are no longer declared'),
  new Option('--create-namespace', "create the app's and its components' namespaces if they are missing"),
  new Option('--adopt', 'take over objects from another app, a Helm release or a controller'),
  new Option('--replace', 'delete and create again what cannot be changed in place'),
  new Option('--revert-edits', 'also remove fields that were added by hand with kubectl'),
  new Option('--verify', 'dry-run every object, even those whose metadata shows no change'),
];

export const protectableFlag = (): Option =>
  listed('--protectable <kinds>', 'honour trueup.dev/protect only on these, as KIND[/NAME],… (default: everywhere)');

export const timeoutFlag = (): Option =>
  new Option(
    '--timeout <duration>',
    'give up after this long, such as 90s or 10m (default: 5m for each wait)',
  ).argParser(parseDuration);

export const runFlags = (): Option[] => [
  protectableFlag(),
  new Option('--allow-data-loss', "delete claims and volumes, and Namespaces and CRDs that hold others' objects"),
  new Option('--sweep', "search every kind for the app's objects, after losing its parent Secret"),
  new Option('--concurrency <count>', 'the most requests at once (default: 64)').argParser((text) =>
    parseCount(text, 1),
  ),
  timeoutFlag(),
];

export const skipUnreachableFlag = (): Option =>
  new Option('--skip-unreachable', 'in a fleet, go on without the clusters that are down, and still exit with 2');

export const fleetFlags = (): Option[] => [
  skipUnreachableFlag(),
  repeatable('--remove-from <cluster>', 'delete the whole app from this cluster of the fleet; repeatable'),
  repeatable('--forget <cluster>', 'stop asking after a cluster that has left the project; repeatable'),
];

export const dryRunFlag = (): Option => new Option('--dry-run', 'show the plan, and write nothing');
export const yesFlag = (): Option => new Option('-y, --yes', 'do not ask');
export const writeFlags = (): Option[] => [dryRunFlag(), yesFlag()];
export const closingFlags = (...formats: string[]): Option[] => [
  outputFlag('text', 'json', ...formats),
  ...clusterFlags(),
];

const LOG_LEVELS = ['debug', 'info', 'warn', 'error'];
const LOG_FORMATS = ['text', 'json'];

export const serviceFlags = (): Option[] => [
  new Option('--listen <address>', 'serve /healthz, /readyz and /metrics at HOST:PORT').argParser(parseAddress),
  new Option('--leader-elect', 'of several processes, let only one write at a time'),
  new Option('--log-level <level>', 'the least that is logged (default: info)').choices(LOG_LEVELS),
  new Option('-o, --output <format>', 'how to log (default: text on a terminal, json elsewhere)').choices(LOG_FORMATS),
];

export const gitFlags = (): Option[] =>
  [
    named('--git <url>', 'take the source from this repository'),
    named(
      '--ref <ref>',
      "its branch, tag or commit, or a range of tags such as ^1.2 (default: the repository's own default)",
    ),
    named('--path <folder>', 'the folder in it (default: its root)'),
    new Option('--allow-code', 'run its TypeScript, JavaScript and Jsonnet, and fetch its remote bases and charts'),
    repeatable('--allow-repository <url>', 'let it use the charts at this https:// or oci:// URL; repeatable'),
    repeatable('--signed-by <file>', 'take only what one of these SSH or OpenPGP public keys has signed; repeatable'),
    new Option('--signed <what>', 'what must be signed (default: the commit or its tag)').choices([
      'commit',
      'tag',
      'both',
    ]),
  ].map((option) => option.helpGroup('From git:'));

export const fullFlag = (): Option => new Option('--full', 'show every changed field in full, and fold nothing');

const syncFlags = (): Option[] => [
  ...gitFlags(),
  new Option('--interval <duration>', 'how often to ask git for news (default: 30s)').argParser(parseDuration),
  new Option(
    '--max-prune <count>',
    'hold back a larger prune: a number or a percentage (default: half, and at least 10)',
  ).argParser((text) =>
    text.endsWith('%') ? { percent: parseCount(text.slice(0, -1), 0) } : { count: parseCount(text, 0) },
  ),
  new Option('--report-only', 'report drift, and write nothing'),
  new Option('--rollback-on-failure', 'wait, and when a source fails return to the last good revision'),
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
  named('--image <image>', 'the image to run (default: trueup:VERSION)'),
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
