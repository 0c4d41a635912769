// Completes a command line. It reads the kubeconfig and the project, and never asks a cluster.

import type { Command, Option } from 'commander';
import type { Environment } from '../../base/programs.ts';
import { contextNames } from '../../kube/auth/kubeconfig.ts';
import { loadProjects } from '../../sources/index.ts';
import { SCRIPTS } from './scripts.ts';

type Candidate = readonly [value: string, description?: string];
type Given = ReadonlyMap<string, string>;

const FILES = ':files';
const TAKES_PATH = /[<[](file|files\.\.\.|path|folder)[>\]]/;

/** The last of `words` is the one being typed. Gives the lines that a script expects. */
export async function complete(program: Command, words: readonly string[], env: Environment): Promise<string[]> {
  const typed = words.at(-1) ?? '';
  const { command, given, awaited } = read(program, words.slice(0, -1));
  const [, flag] = awaited ? [] : (/^(--[^=]+)=/.exec(typed) ?? []);
  const option = awaited ?? optionNamed(command, flag);
  const isPath = option ? TAKES_PATH.test(option.flags) : !typed.startsWith('-') && TAKES_PATH.test(command.usage());
  if (isPath) return [FILES];

  const values = option && (await valuesOf(option, given, env).catch(() => []));
  const candidates = values?.map((value): Candidate => [flag ? `${flag}=${value}` : value]) ?? wordsOf(command, typed);
  return candidates
    .filter(([value]) => value.startsWith(typed) && !/\p{Cc}/u.test(value))
    .map((parts) => parts.join('\t'));
}

function optionNamed(command: Command, word: string | undefined): Option | undefined {
  return word ? command.options.find(({ long, short }) => word === long || word === short) : undefined;
}

/** `awaited` is the last flag, if its value is still to be typed. */
function read(program: Command, words: readonly string[]): { command: Command; given: Given; awaited?: Option } {
  let [command, awaited]: [Command, Option | undefined] = [program, undefined];
  const given = new Map<string, string>();
  for (const word of words) {
    const [name, value] = word.split(/=(.*)/);
    const option = optionNamed(command, name);
    if (awaited) given.set(awaited.name(), word);
    else if (option && value !== undefined) given.set(option.name(), value);
    else command = command.commands.find((subcommand) => subcommand.name() === word) ?? command;
    awaited = !awaited && option?.required && value === undefined ? option : undefined;
  }
  return { command, given, awaited };
}

function wordsOf(command: Command, typed: string): Candidate[] {
  const help = command.createHelp();
  if (typed.startsWith('-'))
    return help.visibleOptions(command).map(({ long = '', description }) => [long, description]);
  if (command.name() === 'completion') return [...SCRIPTS.keys()].map((shell) => [shell]);
  return help.visibleCommands(command).map((subcommand) => [subcommand.name(), subcommand.description()]);
}

async function valuesOf(option: Option, given: Given, env: Environment): Promise<readonly string[]> {
  const name = option.name();
  if (option.argChoices) return option.argChoices;
  if (name.endsWith('context') || option.flags.endsWith('<context>'))
    return contextNames({ kubeconfig: given.get('kubeconfig'), env });
  const project = await (await loadProjects()).findProject(given.get('project'));
  if (name === 'env' || name === 'against') return Object.keys(project?.environments ?? {});
  if (name === 'component') return Object.keys(project?.components ?? {});
  return name === 'cluster' || name === 'remove-from'
    ? Object.keys(project?.environments?.[given.get('env') ?? '']?.clusters ?? {})
    : [];
}
