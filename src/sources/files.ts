import { createReadStream, existsSync, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { codeOf, messageOf, TrueupError, type Problem } from '../base/errors.ts';
import { LIMITS } from '../objects/data/limits.ts';
import { decodeText } from '../objects/data/text.ts';
import { parseDocuments, type ParseOptions, type YamlDocument } from '../objects/yaml/documents.ts';

export function isFolder(path: string): boolean {
  return reading(path, () => statSync(path).isDirectory());
}

/**
 * The files below a folder, in order of name. Hidden entries are skipped: they are editors' and git's files, or
 * a mounted ConfigMap's second copy of each file.
 */
export function filesIn(folder: string, visited = new Set<string>()): string[] {
  const real = reading(folder, () => realpathSync.native(folder));
  if (visited.has(real)) return [];
  visited.add(real);
  const entries = reading(folder, () => readdirSync(folder, { withFileTypes: true }));
  return entries
    .filter(({ name }) => !name.startsWith('.') && name !== 'node_modules')
    .sort((a, b) => (a.name < b.name ? -1 : 1))
    .flatMap((entry) => {
      const path = join(folder, entry.name);
      // A broken link is an error: the objects in its target would otherwise be pruned.
      const target = entry.isSymbolicLink() ? reading(path, () => statSync(path)) : entry;
      if (target.isDirectory()) return filesIn(path, visited);
      return target.isFile() ? [path] : [];
    });
}

export function findUpwards(folder: string, name: string): string | undefined {
  if (existsSync(join(folder, name))) return join(folder, name);
  return dirname(folder) === folder ? undefined : findUpwards(dirname(folder), name);
}

export async function readDocuments(file: string, options?: ParseOptions): Promise<YamlDocument[]> {
  return parseDocuments(decodeText(await readBytes(file), file), file, options);
}

export async function readBytes(path: string): Promise<Uint8Array> {
  const stats = reading(path, () => statSync(path));
  // A pipe, such as the shell's `<(command)`, has no size to check beforehand.
  if (!stats.isFile()) return readStream(createReadStream(path), path);
  if (stats.size > LIMITS.fileBytes) throw tooLarge(path);
  return reading(path, () => readFileSync(path));
}

export async function readStream(stream: AsyncIterable<Uint8Array | string>, name: string): Promise<Uint8Array> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > LIMITS.fileBytes) throw tooLarge(name);
    chunks.push(typeof chunk === 'string' ? Buffer.from(chunk) : chunk);
  }
  return Buffer.concat(chunks);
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
