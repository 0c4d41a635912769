import { spawn } from 'node:child_process';
import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, join } from 'node:path';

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
  mostBytes?: number;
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
  { env, cwd, input, signal, mostBytes = Infinity }: ProgramOptions,
): Promise<ProgramResult> {
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, { env, cwd, signal });
    const chunks: Buffer[] = [];
    let [size, stderr] = [0, ''];
    child.stdout.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size <= mostBytes) chunks.push(chunk);
      else if (child.kill()) stderr = `it printed more than the limit of ${mostBytes >> 20} MiB`;
    });
    child.stderr.setEncoding('utf8').on('data', (text: string) => (stderr = (stderr + text).slice(-16_384)));
    child.stdin.on('error', () => {}).end(input);
    child
      .on('error', reject)
      .on('close', (code) =>
        resolve({ succeeded: code === 0 && size <= mostBytes, stdout: Buffer.concat(chunks), stderr: stderr.trim() }),
      );
  });
}
