import { basename } from 'node:path';
import { Command, CommanderError } from 'commander';
import { messageOf, TrueupError, type Problem } from '../base/errors.ts';
import { VERSION } from '../base/version.ts';
import { commands } from './definitions/commands.ts';
import type { Definition } from './definitions/definition.ts';
import type { Io } from './io.ts';
import { Session } from './session.ts';

const FIRST_STEPS = [
  'sandbox up',
  'diff -a shop -n shop -f manifests/',
  'apply -a shop -n shop -f manifests/ --create-namespace',
];
const EXIT_CODES = 'Exit codes: 0 done; 1 a difference, something unready, or an incomplete checkpoint; 2 an error.';

/** Runs a command line, which starts with the program's own name, and returns the exit code. */
export async function main([invokedAs = '', ...args]: readonly string[], io: Io): Promise<number> {
  const session = new Session(io);
  let exitCode = 0;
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
      command.action(
        async () => void (exitCode = await (await handler())(session, command.opts() as never, command.args)),
      );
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
        for (const line of text.trimEnd().split('\n')) session.err.line(line);
      },
    });
  program.addHelpText('after', () => `${describeExamples(program, FIRST_STEPS)}\n\n${EXIT_CODES}`);
  for (const definition of commands()) define(program, definition);
  program.helpCommand('help [command]', 'show the help of a command');
  if (args[0] === '__complete') {
    const lines = await (await import('./completion/complete.ts')).complete(program, args.slice(1), io.env);
    session.out.raw(lines.map((line) => `${line}\n`).join(''));
    return 0;
  }

  try {
    await Promise.race([program.parseAsync(args, { from: 'user' }), io.crashed]);
    session.end([]);
    return exitCode;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
    session.end(explain(session.signal.aborted ? session.signal.reason : error, io));
    return 2;
  }
}

function describeExamples(program: Command, examples: readonly string[]): string {
  return `\nExamples:\n${examples.map((example) => `  ${program.name()} ${example}`).join('\n')}`;
}

function explain(error: unknown, { env }: Io): readonly Problem[] {
  if (error instanceof TrueupError) return error.problems;
  if (env.TRUEUP_DEBUG && error instanceof Error)
    return [{ code: 'Unexpected', message: error.stack ?? error.message }];
  const hint = 'if this looks like a bug in trueup, TRUEUP_DEBUG=1 shows where it happened';
  return [{ code: 'Unexpected', message: messageOf(error), hint }];
}
