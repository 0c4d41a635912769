import { basename } from 'node:path';
import { Command, CommanderError, Option } from 'commander';
import { messageOf, TrueupError, type Problem } from '../base/errors.ts';
import { VERSION } from '../base/version.ts';
import { applyCommand, deleteCommand, diffCommand } from './commands/apply.ts';
import {
  appFlag,
  clusterFlags,
  namespaceFlag,
  outputFlag,
  planFlags,
  repeatable,
  runFlags,
  sourceFlags,
  writeFlags,
} from './flags.ts';
import { Session } from './session.ts';

/** Returns the exit code: 1 for "found something". An error is thrown, and exits with 2. */
type Handler<Flags> = (session: Session, flags: Flags, operands: string[]) => Promise<0 | 1>;

export async function runCommandLine(args: readonly string[]): Promise<number> {
  const session = new Session();
  let exitCode = 0;
  const define = <Flags>(
    parent: Command,
    usage: string,
    description: string,
    options: Option[],
    examples: string[],
    handler: Handler<Flags>,
  ): void => {
    const command = parent.command(usage).description(description);
    for (const option of options) command.addOption(option);
    command.addHelpText(
      'after',
      `\nExamples:\n${examples.map((example) => `  ${program.name()} ${example}`).join('\n')}`,
    );
    command.action(async () => {
      exitCode = await handler(session, command.opts() as Flags, command.args);
    });
  };

  const program = new Command(basename(process.argv[1] ?? '').startsWith('kubectl-') ? 'kubectl trueup' : 'trueup')
    .description('Makes Kubernetes clusters match what was declared.')
    .version(VERSION, '--version', 'print the version')
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({
      outputError: (text) =>
        session.err.print(
          text
            .trimEnd()
            .split('\n')
            .map((line) => [line]),
        ),
    })
    .addHelpText('after', '\nExit codes: 0 done; 1 diff or status found something; 2 an error.');
  const appFlags = (): Option[] => [appFlag().makeOptionMandatory(), namespaceFlag()];
  const closingFlags = (): Option[] => [outputFlag('text', 'json'), ...clusterFlags()];

  define(
    program,
    'apply',
    'make an app match its manifests, and prune what they no longer declare',
    [
      ...appFlags(),
      ...sourceFlags(),
      new Option('--wait', 'wait until everything is ready'),
      ...writeFlags(),
      ...planFlags(),
      ...runFlags(),
      ...closingFlags(),
    ],
    ['apply -a shop -n shop -f manifests/ --create-namespace --wait'],
    applyCommand,
  );
  define(
    program,
    'diff',
    'show what apply would do',
    [...appFlags(), ...sourceFlags(), ...planFlags(), ...runFlags(), ...closingFlags()],
    ['diff -a shop -n shop -f manifests/'],
    diffCommand,
  );
  define(
    program,
    'render',
    'print the objects, with no cluster; Secrets are printed too',
    [
      ...sourceFlags(),
      appFlag().hideHelp(),
      namespaceFlag('the namespace for objects that have none'),
      outputFlag('yaml', 'json'),
    ],
    ['render -f manifests/ -o json'],
    lazily(async () => (await import('./commands/render.ts')).renderCommand),
  );
  define(
    program,
    'status',
    "show an app's objects down to their Pods, with readiness and drift",
    [...appFlags(), ...closingFlags()],
    ['status -a shop -n shop'],
    lazily(async () => (await import('./commands/status.ts')).statusCommand),
  );
  define(
    program,
    'list',
    'list the apps in a cluster',
    [
      namespaceFlag('only the apps in this namespace'),
      new Option('-A, --all-namespaces').hideHelp(),
      ...closingFlags(),
    ],
    ['list', 'list -n shop -o json'],
    lazily(async () => (await import('./commands/status.ts')).listCommand),
  );
  define(
    program,
    'delete',
    'delete an app and its objects, and wait until they are gone',
    [
      ...appFlags(),
      new Option('--orphan', 'let go of the objects, and delete none'),
      new Option('--ignore-not-found', 'succeed if there is no such app'),
      ...writeFlags(),
      ...runFlags(),
      new Option('--wait').hideHelp(),
      ...closingFlags(),
    ],
    ['delete -a shop -n shop', 'delete -a shop -n shop --orphan'],
    deleteCommand,
  );

  const sandbox = program
    .command('sandbox')
    .description('run real control planes on this machine; no container runs in them');
  const sandboxCommands = (): Promise<typeof import('./commands/sandbox.ts')> => import('./commands/sandbox.ts');
  define(
    sandbox,
    'up [names...]',
    'create or start control planes, each with a context of its name (default: sandbox)',
    [
      new Option('--kubernetes-version <version>', 'install and use this release, such as 1.30'),
      repeatable('--api-server-arg <flag>', 'a flag for kube-apiserver; repeatable'),
    ],
    ['sandbox up', 'sandbox up dev prod'],
    lazily(async () => (await sandboxCommands()).upCommand),
  );
  define(
    sandbox,
    'env',
    'print the shell command that points KUBECONFIG at the sandbox',
    [],
    ['sandbox env'],
    lazily(async () => (await sandboxCommands()).envCommand),
  );
  define(
    sandbox,
    'stop [names...]',
    'stop control planes, and keep their data (default: all)',
    [],
    ['sandbox stop prod'],
    lazily(async () => (await sandboxCommands()).stopCommand),
  );
  define(
    sandbox,
    'down [names...]',
    'stop control planes, and delete their data (default: all)',
    [],
    ['sandbox down'],
    lazily(async () => (await sandboxCommands()).downCommand),
  );

  try {
    await program.parseAsync(args, { from: 'user' });
    session.end([]);
    return exitCode;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
    session.end(explain(session.signal.aborted ? session.signal.reason : error));
    return 2;
  }
}

function lazily<Flags>(loadHandler: () => Promise<Handler<Flags>>): Handler<Flags> {
  return async (...args) => (await loadHandler())(...args);
}

function explain(error: unknown): readonly Problem[] {
  if (error instanceof TrueupError) return error.problems;
  if (process.env.TRUEUP_DEBUG && error instanceof Error) return [{ message: error.stack ?? error.message }];
  return [
    { message: messageOf(error), hint: 'if this looks like a bug in trueup, TRUEUP_DEBUG=1 shows where it happened' },
  ];
}
