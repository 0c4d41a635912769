// The programs that render sources. The variable TRUEUP_NAME picks another for each, such as jrsonnet for jsonnet.

import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { codeOf, messageOf, TrueupError } from '../../base/errors.ts';
import { runProgram } from '../../base/programs.ts';
import { LIMITS } from '../../objects/data/limits.ts';
import { decodeText } from '../../objects/data/text.ts';
import type { SourceContext } from '../context.ts';

const INSTALLING = {
  helm: '`brew install helm`, `conda install -c conda-forge kubernetes-helm`, or see https://helm.sh/docs/intro/install/',
  kustomize:
    '`brew install kustomize`, `conda install -c conda-forge kustomize`, or install kubectl, which has it built in',
  jsonnet: '`apt-get install jsonnet`, `brew install go-jsonnet`, or see https://jsonnet.org',
  sops: '`brew install sops`, `conda install -c conda-forge go-sops`, or see https://getsops.io',
};

export type Tool = keyof typeof INSTALLING;

export function programFor(tool: Tool, { env }: SourceContext): string {
  return env[`TRUEUP_${tool.toUpperCase()}`] || tool;
}

/** Runs a program for the source at `file`, and returns what it printed. */
export async function runTool(
  tool: Tool,
  [program = '', ...args]: readonly string[],
  file: string,
  context: SourceContext,
  input?: string,
): Promise<string> {
  const { env, signal, onWarning } = context;
  const hint = `to install ${tool}: ${INSTALLING[tool]}; TRUEUP_${tool.toUpperCase()} names another program`;
  const { succeeded, stdout, stderr } = await runProgram(program, args, {
    env,
    signal,
    input,
    maxBytes: LIMITS.fileBytes,
  }).catch((error: unknown) => {
    signal?.throwIfAborted();
    throw new TrueupError({
      code: 'ProgramNotFound',
      file,
      message: `needs ${program}, which ${codeOf(error) === 'ENOENT' ? 'was not found' : `cannot be run: ${messageOf(error)}`}`,
      hint,
    });
  });
  if (!succeeded)
    throw new TrueupError({
      code: 'RenderFailed',
      file,
      message: `${basename(program)} failed${stderr && `:\n${stderr}`}`,
      ...(!stderr && { hint }),
    });
  if (stderr) onWarning?.({ code: 'SuspiciousSource', file, message: `${basename(program)}: ${stderr}` });
  return decodeText(stdout, file);
}

/** For input that must not go on a command line, where other users could read it. */
export async function withPrivateFile<Result>(
  name: string,
  content: string,
  task: (path: string) => Promise<Result>,
): Promise<Result> {
  const folder = await mkdtemp(join(tmpdir(), 'trueup-'));
  try {
    await writeFile(join(folder, name), content);
    return await task(join(folder, name));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
