// Kustomize builds a copy if it is to read other content than a file's, or would write into the kustomization's folder.

import {
  copyFileSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  realpathSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { getOrSet } from '../../../base/collections.ts';

/** Copies some paths to the same paths below `root`. Links stay links, so that Kustomize refuses what it would refuse. */
export class PartialCopy {
  readonly #root: string;
  readonly #realPaths = new Map<string, string>();
  readonly #wholeFolders = new Set<string>();

  constructor(root: string) {
    this.#root = root;
  }

  /** Copies a file, or a folder without what is in it. Returns the copy's path, with no link in it. */
  add(path: string): string {
    return join(this.#root, this.#add(resolve(path)));
  }

  addWhole(path: string): void {
    const real = this.#add(resolve(path));
    if (!lstatSync(real).isDirectory() || this.#wholeFolders.has(real)) return;
    this.#wholeFolders.add(real);
    for (const name of readdirSync(real))
      if (name !== '.git' && existsSync(join(real, name))) this.addWhole(join(real, name));
  }

  /** Writes a file that the original lacks. */
  addNew(path: string, bytes: Buffer): void {
    let folder = dirname(path);
    while (!existsSync(folder)) folder = dirname(folder);
    const copy = join(this.add(folder), relative(folder, path));
    mkdirSync(dirname(copy), { recursive: true });
    writeFileSync(copy, bytes);
  }

  #add(path: string): string {
    if (dirname(path) === path) return path;
    const place = join(this.#add(dirname(path)), basename(path));
    return getOrSet(this.#realPaths, place, () => {
      const [stats, copy] = [lstatSync(place), join(this.#root, place)];
      if (stats.isDirectory()) mkdirSync(copy);
      if (stats.isFile()) copyFileSync(place, copy);
      if (!stats.isSymbolicLink()) return place;
      const target = this.#add(realpathSync.native(place));
      symlinkSync(join(this.#root, target), copy);
      return target;
    });
  }
}
