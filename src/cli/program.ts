import { basename } from 'node:path';
import { Command, CommanderError } from 'commander';
import { scoped, untilAborted } from '../base/async.ts';
import { systemClock } from '../base/clock.ts';
import { codeOf, messageOf, TrueupError, type Problem } from '../base/errors.ts';
import { VERSION } from '../base/version.ts';
import { commands } from './definitions/commands.ts';
import type { Definition } from './definitions/definition.ts';
import type { Io } from './io.ts';
import { Session } from './session.ts';
import { problemLines } from './views/problems.ts';

const FIRST_STEPS = [
  'sandbox up',
  'diff -a shop -n shop -f manifests/',
  'apply -a shop -n shop -f manifests/ --create-namespace',
];
const EXIT_CODES = `Exit codes:
  0  success
  1  found changes, drift, unready objects or an incomplete checkpoint
  2  an error`;

/** After a signal or a timeout: how long a command gets to finish its writes, and then its reader to take the output. */
const [STOP_LIMIT, FLUSH_LIMIT] = [10_000, 1000];

/** Runs a command line, which starts with the program's own name. Returns the exit code, once all output is written. */
export async function main(argv: readonly string[], io: Io): Promise<number> {
  const session = new Session(io);
  const { exitCode, hasActed } = await run(argv, session);
  const inTime = <T>(task: Promise<T>): Promise<T> => unlessOverdue(task, io.signal, FLUSH_LIMIT);
  const failure = await inTime(session.out.flushed()).catch((error: unknown) => error);
  // A reader that leaves, as `head` does, needs no message.
  const hasLeft = codeOf(failure) === 'EPIPE' || codeOf(failure) === 'ECONNRESET';
  if (failure && !hasLeft) {
    const message = `standard output cannot be written: ${messageOf(failure)}`;
    const hint = hasActed && exitCode === 0 ? 'the command succeeded, and only its output was lost' : undefined;
    session.err.print(problemLines({ code: 'FileUnwritable', message, ...(hint && { hint }) }, 'error'));
  }
  await inTime(session.err.flushed()).catch(() => {});
  return !failure || (hasLeft && (hasActed || exitCode !== 0)) ? exitCode : 2;
}

/** Rejects with the signal's reason if `task` is still running `limit` milliseconds after the abort. */
function unlessOverdue<T>(task: Promise<T>, signal: AbortSignal, limit: number): Promise<T> {
  return scoped(undefined, (waiting) => {
    const overdue = untilAborted(signal).then(() => systemClock.sleep(limit, waiting));
    return Promise.race([task, overdue.then(() => Promise.reject(signal.reason))]);
  });
}

async function run(
  [invokedAs = '', ...args]: readonly string[],
  session: Session,
): Promise<{ exitCode: number; hasActed?: boolean }> {
  const { io } = session;
  let [exitCode, hasActed] = [0, false];
  const define = (parent: Command, definition: Definition): void => {
    const { usage, description, options, examples, handler, subcommands = [] } = definition;
    if (definition.heading) parent.commandsGroup(definition.heading);
    const command = parent.command(usage).description(description);
    for (const option of options) {
      command.addOption(option).on(`option:${option.name()}`, (value?: string) => {
        session.noteFlag(option.attributeName(), value === undefined ? `${option.long}` : `${option.long}=${value}`);
      });
    }
    for (const subcommand of subcommands) define(command, subcommand);
    command.addHelpText('after', () => describeExamples(program, examples));
    if (handler)
      command.action(async () => {
        hasActed = Boolean(definition.acts && !command.opts().dryRun);
        exitCode = await (await handler())(session, flagsOf(command) as never, command.args);
      });
  };

  const program = new Command(basename(invokedAs).startsWith('kubectl-') ? 'kubectl trueup' : 'trueup')
    .description('Makes Kubernetes clusters match what was declared.')
    .version(VERSION, '--version', 'print the version')
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({
      writeOut: (text) => session.out.raw(text),
      writeErr: (text) => session.err.raw(text),
      getOutHelpWidth: () => session.out.size.columns,
      getErrHelpWidth: () => session.err.size.columns,
      outputError: (text) => {
        // What follows a mistyped flag may be a secret parameter.
        const told = text.replace(/^(error: unknown option '[^=\n]*)=[^]*'/, "$1=…'");
        for (const line of told.trimEnd().split('\n')) session.err.line(line);
      },
    });
  program.addHelpText('after', () => `${describeExamples(program, FIRST_STEPS)}\n\n${EXIT_CODES}`);
  // Defining every command takes milliseconds, and only help, completion and a mistyped name need them all.
  const all = commands();
  const invoked = all.filter(({ usage }) => usage.split(' ')[0] === args[0]);
  for (const definition of invoked.length > 0 ? invoked : all) define(program, definition);
  program.helpCommand('help [command]', 'show the help of a command');
  if (args[0] === '__complete') {
    const lines = await (await import('./completion/complete.ts')).complete(program, args.slice(1), io.env);
    session.out.raw(lines.map((line) => `${line}\n`).join(''));
    return { exitCode: 0 };
  }

  try {
    const running = Promise.race([program.parseAsync(args, { from: 'user' }), io.crashed]);
    await unlessOverdue(running, session.signal, STOP_LIMIT);
    session.end([]);
    return { exitCode, hasActed };
  } catch (error) {
    if (error instanceof CommanderError) return { exitCode: error.exitCode === 0 ? 0 : 2 };
    session.end(explain(session.signal.aborted ? session.signal.reason : error, session));
    return { exitCode: 2 };
  } finally {
    await session.settled();
  }
}

/** In `history -n shop show 3`, the flag is parsed by `history`, and is meant for `show`. */
function flagsOf(command: Command): object {
  const given = (one: Command | null): [string, unknown][] =>
    Object.entries(one?.opts() ?? {}).filter(([name]) => one?.getOptionValueSource(name) === 'cli');
  const isOwn = (name: string): boolean => command.options.some((option) => option.attributeName() === name);
  const inherited = given(command.parent).filter(([name]) => isOwn(name));
  return { ...command.opts(), ...Object.fromEntries([...inherited, ...given(command)]) };
}

function describeExamples(program: Command, examples: readonly string[]): string {
  return `\nExamples:\n${examples.map((example) => `  ${program.name()} ${example}`).join('\n')}`;
}

function explain(error: unknown, { io, scrubCrash }: Session): readonly Problem[] {
  if (error instanceof TrueupError) return error.problems;
  if (io.env.TRUEUP_DEBUG && error instanceof Error)
    return [{ code: 'Unexpected', message: scrubCrash(error.stack ?? error.message) }];
  const hint = 'if this looks like a bug in trueup, TRUEUP_DEBUG=1 shows where it happened';
  return [{ code: 'Unexpected', message: scrubCrash(messageOf(error)), hint }];
}
