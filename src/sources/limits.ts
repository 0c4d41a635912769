import { TrueupError } from '../base/errors.ts';

/** What a repository or a registry that is not trusted may cost. */
export interface SourceLimits {
  /** For one run of git, or one download, in milliseconds. */
  readonly timeout: number;
  /** The fetched objects of one git repository, compressed. */
  readonly repositoryBytes: number;
  /** The files of one checkout, with its submodules, or of one archive. */
  readonly treeBytes: number;
  /** The same, as a count of files and folders. */
  readonly treeEntries: number;
}

export interface TreeSize {
  readonly bytes: number;
  readonly entries: number;
}

export function checkTreeSize(name: string, { bytes, entries }: TreeSize, limits: SourceLimits | undefined): void {
  if (!limits) return;
  if (entries > limits.treeEntries) throw tooLarge(name, `${limits.treeEntries} files and folders`);
  if (bytes > limits.treeBytes) throw tooLarge(name, `${inMebibytes(limits.treeBytes)} of files`);
}

export function tooLarge(name: string, limit: string): TrueupError {
  return new TrueupError({ code: 'LimitExceeded', message: `${name} has more than the limit of ${limit}` });
}

export function inMebibytes(bytes: number): string {
  return `${bytes / 2 ** 20} MiB`;
}
