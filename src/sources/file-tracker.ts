// Detects changes to the files that a source was read from. `stat` works where notifications do not: through
// a mounted ConfigMap's links, on network disks, and for a file that an editor replaces.

import { readdirSync, readFileSync, readlinkSync, realpathSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { attempt } from '../base/errors.ts';
import type { SourceAccess } from './context.ts';
import { KEEPS_FOLDER } from './files.ts';

export class FileTracker implements SourceAccess {
  readonly #states = new Map<string, { only: RegExp | undefined; state: string }>();

  /** Records the state before the path is read, so that a change during the read is detected. */
  read(path: string, only?: RegExp): void {
    const known = this.#states.get(path);
    if (!known || (known.only && !only)) this.#states.set(path, { only, state: stateOf(path, only) });
  }

  run(): void {}

  hasChanged(): boolean {
    return [...this.#states].some(([path, { only, state }]) => stateOf(path, only) !== state);
  }

  /** A tracker of the same paths, in their present state. */
  again(): FileTracker {
    const tracker = new FileTracker();
    for (const [path, { only }] of this.#states) tracker.read(path, only);
    return tracker;
  }

  /** A file that another process has open for writing. Works on Linux only, for processes that we may inspect. */
  beingWritten(): string | undefined {
    const files = new Set(
      [...this.#states]
        .flatMap(([path, { only }]) => filesAt(path, only))
        .map((file) => attempt(() => realpathSync.native(file))),
    );
    const others = attempt(() => readdirSync('/proc'))?.filter(
      (pid) => /^\d+$/.test(pid) && Number(pid) !== process.pid,
    );
    for (const pid of others ?? []) {
      for (const descriptor of attempt(() => readdirSync(`/proc/${pid}/fd`)) ?? []) {
        const file = attempt(() => readlinkSync(`/proc/${pid}/fd/${descriptor}`));
        if (!file || !files.has(file) || !/\.(ya?ml|json)$/i.test(file)) continue;
        const [, flags = '0'] =
          /^flags:\s*(\d+)/m.exec(attempt(() => readFileSync(`/proc/${pid}/fdinfo/${descriptor}`, 'utf8')) ?? '') ?? [];
        if (parseInt(flags, 8) & WRITE_MODES) return file;
      }
    }
    return undefined;
  }
}

const WRITE_MODES = 0o3;
/** Git's and editors' files, packages, and a mounted ConfigMap's `..data` folders. */
const IGNORED = /^(\.git|node_modules|\.\..*|\..*\.sw.|.*~)$/;

function stateOf(path: string, only: RegExp | undefined): string {
  const states = filesAt(path, only).map((file) => {
    const stats = attempt(() => statSync(file));
    return stats?.isFile()
      ? `${file} ${stats.ino} ${stats.size} ${stats.mtimeMs} ${stats.ctimeMs}`
      : `${file} ${Boolean(stats)}`;
  });
  return states.join('\n');
}

/** Includes the folders, so that an empty folder differs from a missing one. */
function filesAt(path: string, only: RegExp | undefined, visited = new Set<string | undefined>()): string[] {
  const entries = attempt(() => readdirSync(path, { withFileTypes: true }));
  if (!entries || visited.size === visited.add(attempt(() => realpathSync.native(path))).size) return [path];
  const below = entries.flatMap((entry) => {
    const child = join(path, entry.name);
    if (entry.isFile() && KEEPS_FOLDER.test(entry.name)) return [child];
    if (IGNORED.test(entry.name) || (only && entry.name.startsWith('.'))) return [];
    if (!entry.isFile()) return filesAt(child, only, visited);
    return (only?.test(entry.name) ?? true) ? [child] : [];
  });
  return [path, ...below];
}
