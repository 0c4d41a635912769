import { execFile } from 'node:child_process';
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
  maxBytes?: number;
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
  { env, cwd, input, signal, maxBytes = Infinity, takesLine }: ProgramOptions,
): Promise<ProgramResult> {
  return new Promise((resolve, reject) => {
    const options = { env, cwd, signal, maxBuffer: maxBytes, encoding: 'buffer' } as const;
    let [kept, partial] = ['', ''];
    const child = execFile(program, args, options, (error, stdout, printed) => {
      const stderr = takesLine ? kept + partial : printed.toString();
      if (error?.code === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER')
        resolve({ succeeded: false, stdout, stderr: `it printed more than the limit of ${maxBytes >> 20} MiB` });
      // The code of a program that ran is its exit status, or null if it was killed.
      else if (typeof error?.code === 'string') reject(error);
      else resolve({ succeeded: !error, stdout, stderr: stderr.slice(-16_384).trim() });
    });
    const decoder = takesLine && new TextDecoder();
    if (decoder)
      child.stderr?.on('data', (chunk: Buffer) => {
        const lines = (partial + decoder.decode(chunk, { stream: true })).split('\n');
        partial = lines.pop() ?? '';
        for (const line of lines) if (!takesLine(line)) kept += `${line}\n`;
      });
    child.stdin?.on('error', () => {}).end(input);
  });
}
