import { spawn } from 'node:child_process';
import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { onAbort } from './clock.ts';
import { attempt } from './errors.ts';

export type Environment = Readonly<Record<string, string | undefined>>;

export function findIn(folders: readonly (string | undefined)[], name: string): string | undefined {
  return folders.flatMap((folder) => (folder ? join(folder, name) : [])).find(isExecutable);
}

export function pathFolders(env: Environment): string[] {
  return env.PATH?.split(delimiter) ?? [];
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

export interface ProgramOptions {
  env: Environment;
  cwd?: string | undefined;
  input?: string | Uint8Array | undefined;
  signal?: AbortSignal | undefined;
  /** The program is stopped if it prints more than this. */
  maxBytes?: number;
  /** Stopping the program then stops those that it started too. It loses the terminal, so it cannot ask anything. */
  ownGroup?: boolean;
  /** Hears each line of standard error as it comes. A line that it takes is left out of the result. */
  takesLine?: ((line: string) => boolean) | undefined;
}

export interface ProgramResult {
  readonly succeeded: boolean;
  readonly stdout: Buffer;
  readonly stderr: string;
}

/** Runs a program to its end, with no shell between. Rejects only if it could not be started, or was aborted. */
export function runProgram(
  program: string,
  args: readonly string[],
  { env, cwd, input, signal, maxBytes = Infinity, ownGroup = false, takesLine }: ProgramOptions,
): Promise<ProgramResult> {
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, { env, cwd, signal, detached: ownGroup }).on('error', reject);
    const stop = (): void => {
      const { pid } = child;
      if (ownGroup && pid) attempt(() => process.kill(-pid));
      else if (pid) child.kill();
      child.stdout?.destroy();
      child.stderr?.destroy();
    };
    const forget = onAbort(signal, stop);
    const [chunks, decoder] = [[] as Buffer[], new TextDecoder()];
    let [size, kept, partial] = [0, '', ''];
    const fits = ({ length }: Buffer): boolean => {
      if ((size += length) > maxBytes) stop();
      return size <= maxBytes;
    };
    child.stdout?.on('data', (chunk: Buffer) => fits(chunk) && chunks.push(chunk));
    child.stderr?.on('data', (chunk: Buffer) => {
      if (!fits(chunk)) return;
      const lines = (partial + decoder.decode(chunk, { stream: true })).split('\n');
      partial = lines.pop() ?? '';
      for (const line of lines) if (!takesLine?.(line)) kept += `${line}\n`;
    });
    child.on('close', (code) => {
      forget();
      const excess = size > maxBytes && `it printed more than the limit of ${maxBytes >> 20} MiB`;
      const stderr = excess || shortened(kept + partial).trim();
      resolve({ succeeded: code === 0 && !excess, stdout: Buffer.concat(chunks), stderr });
    });
    child.stdin?.on('error', () => {}).end(input);
  });
}

/** Most programs say last why they failed. One that crashes says it first. */
function shortened(text: string): string {
  return text.length > 16_384 ? `${text.slice(0, 1024)}\n…\n${text.slice(-15_360)}` : text;
}
