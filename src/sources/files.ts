import {
  constants,
  createReadStream,
  openSync,
  existsSync,
  readdirSync,
  readFileSync,
  realpathSync,
  statSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { unlessAborted } from '../base/async.ts';
import { attempt, codeOf, messageOf, TrueupError, type Problem } from '../base/errors.ts';
import { readAtMost } from '../base/streams.ts';
import { encrypterOf } from '../objects/ciphertext.ts';
import { LIMITS } from '../objects/data/limits.ts';
import { decodeText } from '../objects/data/text.ts';
import { parseDocuments, type YamlDocument } from '../objects/yaml/documents.ts';
import { HEAD_BYTES, placeholderIn } from './placeholders.ts';

/** Files that show a folder to be without manifests on purpose. */
export const KEEPS_FOLDER = /^(\.(git)?keep|\.gitignore|README(\.\w+)?)$/i;

export const PROJECT_FILE = 'trueup.yaml';

export const KUSTOMIZATIONS = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];

export function isFolder(path: string): boolean {
  return reading(path, () => statSync(path).isDirectory());
}

/** The files below a folder, in order of name. */
export function filesIn(
  folder: string,
  isSkipped: (path: string) => boolean,
  onEmptyFolder: (folder: string) => void,
  visited = new Set<string>(),
): string[] {
  const real = reading(folder, () => realpathSync.native(folder));
  if (visited.has(real)) return [];
  visited.add(real);
  const entries = reading(folder, () => readdirSync(folder, { withFileTypes: true }));
  if (entries.every(({ name }) => name === '.git' || name === '.DS_Store')) onEmptyFolder(folder);
  return entries
    .filter(({ name }) => !isSkipped(join(folder, name)))
    .sort((a, b) => (a.name < b.name ? -1 : 1))
    .flatMap((entry) => {
      const path = join(folder, entry.name);
      // A broken link is an error: the objects in its target would otherwise be pruned.
      const target = entry.isSymbolicLink() ? reading(path, () => statSync(path)) : entry;
      if (target.isDirectory()) return filesIn(path, isSkipped, onEmptyFolder, visited);
      return target.isFile() ? [path] : [];
    });
}

export function findUpwards(folder: string, name: string): string | undefined {
  if (existsSync(join(folder, name))) return join(folder, name);
  return dirname(folder) === folder ? undefined : findUpwards(dirname(folder), name);
}

export async function readDocuments(file: string, signal?: AbortSignal): Promise<YamlDocument[]> {
  return parseDocuments(textOf(await readBytes(file, signal), file, true), file);
}

/** The text of a YAML or JSON file. Throws if something else stands in its place. */
export function textOf(bytes: Buffer, file: string, isSettings: boolean): string {
  const tool = encrypterOf(bytes.toString('latin1', 0, HEAD_BYTES));
  const fault = tool
    ? { message: `is still encrypted by ${tool}`, hint: 'decrypt it first' }
    : placeholderIn(bytes, file, isSettings);
  if (fault) throw new TrueupError({ code: 'InvalidSource', file, ...fault });
  return decodeText(bytes, file);
}

export async function readBytes(path: string, signal?: AbortSignal): Promise<Buffer> {
  const stats = reading(path, () => statSync(path));
  // A pipe, such as the shell's `<(command)`, has no size to check beforehand.
  if (!stats.isFile()) return readStream(await streamOf(path, stats.isFIFO()), path, signal);
  if (stats.size > LIMITS.fileBytes) throw tooLarge(path);
  return reading(path, () => readFileSync(path));
}

/** A file stream waits for a pipe's writer in a way that keeps the process from exiting. Linux can poll a pipe instead. */
async function streamOf(path: string, isPipe: boolean): Promise<AsyncIterable<Uint8Array>> {
  if (!isPipe || process.platform !== 'linux') return createReadStream(path);
  const { Socket } = await import('node:net');
  const fd = reading(path, () => openSync(path, constants.O_RDONLY | constants.O_NONBLOCK));
  return new Socket({ fd, readable: true, writable: false });
}

/** Whether a file is as a failed command leaves it. */
export function isBlank(text: string): boolean {
  return /^\s*((---|null)\s*)?$/.test(text);
}

/** For a file that a renderer reads, and so reports if it is missing. Undefined unless it is a regular file. */
export function readIfFile(path: string, maxBytes: number = LIMITS.fileBytes): Buffer | undefined {
  const stats = attempt(() => statSync(path, { throwIfNoEntry: false }));
  return stats?.isFile() && stats.size <= maxBytes ? attempt(() => readFileSync(path)) : undefined;
}

export async function readStream(
  stream: AsyncIterable<Uint8Array | string>,
  name: string,
  signal?: AbortSignal,
): Promise<Buffer> {
  const bytes = await unlessAborted(signal, readAtMost(stream, LIMITS.fileBytes));
  if (!bytes) throw tooLarge(name);
  return bytes;
}

function tooLarge(file: string): TrueupError {
  const message = `is larger than the limit of ${LIMITS.fileBytes >> 20} MiB`;
  return new TrueupError({ code: 'LimitExceeded', file, message, hint: 'split it into several files' });
}

/** Turns a system error into a problem about `file`. */
function reading<Result>(file: string, action: () => Result): Result {
  try {
    return action();
  } catch (error) {
    throw new TrueupError(unreadable(file, error));
  }
}

function unreadable(file: string, error: unknown): Problem {
  const missing = { code: 'FileUnreadable', file, message: 'no such file or folder' };
  if (codeOf(error) !== 'ENOENT') return { ...missing, message: `cannot be read: ${messageOf(error)}` };
  if (/^https?:\/\//.test(file)) return { ...missing, code: 'SourceIsUrl', hint: 'download it first' };
  return file.startsWith('oci://') ? { ...missing, hint: '`helm pull` it first, and name the .tgz' } : missing;
}
