// The programs that render sources. A variable overrides each, such as TRUEUP_JSONNET=jrsonnet.

import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { codeOf, messageOf, TrueupError, type Problem } from '../../base/errors.ts';
import { runProgram, type ProgramOptions } from '../../base/programs.ts';
import { LIMITS } from '../../objects/data/limits.ts';
import { decodeText } from '../../objects/data/text.ts';
import type { ProgramContext } from '../context.ts';

const INSTALLING = {
  helm: '`brew install helm`, `conda install -c conda-forge kubernetes-helm`, or see https://helm.sh/docs/intro/install/',
  kustomize:
    '`brew install kustomize`, `conda install -c conda-forge kustomize`, or install kubectl, which has it built in',
  jsonnet: '`apt-get install jsonnet`, `brew install go-jsonnet`, or see https://jsonnet.org',
  sops: '`brew install sops`, `conda install -c conda-forge go-sops`, or see https://getsops.io',
};

type Tool = keyof typeof INSTALLING;

export function programFor(tool: Tool, { env }: ProgramContext): string {
  return env[`TRUEUP_${tool.toUpperCase()}`] || tool;
}

/** Runs a program for the source at `file`, and returns the text that it printed. */
export async function runTool(
  tool: Tool,
  command: readonly string[],
  file: string,
  context: ProgramContext,
  input?: string,
): Promise<string> {
  return decodeText(await outputOf(tool, command, file, context, { input }), file);
}

export async function outputOf(
  tool: Tool,
  [program = '', ...args]: readonly string[],
  file: string,
  context: ProgramContext,
  streams: Pick<ProgramOptions, 'input' | 'takesLine'> = {},
): Promise<Buffer> {
  const { env, signal, onWarning } = context;
  const hint = `to install ${tool}: ${INSTALLING[tool]}; TRUEUP_${tool.toUpperCase()} names another program`;
  const options = { env, signal, ...streams, maxBytes: LIMITS.fileBytes };
  const { succeeded, stdout, stderr } = await runProgram(program, args, options).catch((error: unknown) => {
    signal?.throwIfAborted();
    throw new TrueupError({ code: 'ProgramNotFound', file, message: needsProgram(program, error), hint });
  });
  if (!succeeded) {
    const failure = { code: 'RenderFailed', file, message: `${basename(program)} failed` };
    throw new TrueupError(stderr ? { ...failure, message: `${failure.message}:\n${stderr}` } : { ...failure, hint });
  }
  if (stderr) onWarning?.({ code: 'SuspiciousSource', file, message: `${basename(program)}: ${stderr}` });
  return stdout;
}

/** Runs `task`, and rewords the errors and warnings of the programs that it runs. */
export async function rewording<Context extends ProgramContext, Result>(
  context: Context,
  reword: (problem: Problem) => Problem,
  task: (context: Context) => Promise<Result>,
): Promise<Result> {
  try {
    return await task({ ...context, onWarning: (warning) => context.onWarning?.(reword(warning)) });
  } catch (error) {
    throw error instanceof TrueupError ? new TrueupError(error.problems.map(reword)) : error;
  }
}

export function needsProgram(program: string, error: unknown): string {
  return `needs ${program}, which ${codeOf(error) === 'ENOENT' ? 'was not found' : `cannot be run: ${messageOf(error)}`}`;
}

/** Runs `task` with a temporary file, for input that other users could read if it were on a command line. */
export function withPrivateFile<T>(name: string, text: string, task: (path: string) => Promise<T>): Promise<T> {
  return withPrivateFolder(async (folder) => {
    await writeFile(join(folder, name), text);
    return task(join(folder, name));
  });
}

export async function withPrivateFolder<T>(task: (folder: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), 'trueup-'));
  try {
    return await task(folder);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
