// Keeps a job inside its tree, and records which of the tree's paths it depends on.

import { existsSync, lstatSync, readdirSync, readlinkSync } from 'node:fs';
import { join, resolve, sep } from 'node:path';
import { attempt, TrueupError } from '../../../base/errors.ts';
import { confinedTo, type SourceAccess } from '../../../sources/index.ts';
import { checkHost } from '../../hosts.ts';
import type { ChartLogin, RenderJob } from '../protocol.ts';

export class TreeAccess implements SourceAccess {
  /** Relative to the tree's root. */
  readonly paths = new Set<string>();
  readonly hidesLookedUpSecrets: boolean;
  readonly #job: RenderJob;
  readonly #root: string;
  readonly #confined: SourceAccess;

  constructor(job: RenderJob) {
    const { tree, allowsCode } = job;
    this.#job = job;
    this.hidesLookedUpSecrets = job.isUnreviewed;
    this.#root = tree.folder;
    this.#confined = confinedTo(tree.folder, allowsCode);
  }

  read(path: string, only?: RegExp): void {
    this.#confined.read(path, only);
    this.#record(resolve(path));
  }

  run(file: string, why: string): void {
    this.#confined.run(file, why);
    // Nothing says what code reads.
    this.paths.add('.');
  }

  connect(url: URL): void {
    checkHost({ source: this.#job.sourceHosts, cluster: [], notification: [] }, 'source', url);
  }

  loginFor({ host }: URL): Partial<ChartLogin> {
    const { login } = this.#job.rendering ?? {};
    return login?.host === host ? login : {};
  }

  askKeyService(file: string): never {
    throw new TrueupError({
      code: 'InvalidSource',
      file,
      message: "names a key in a key service, which SOPS would ask with the server's own identity",
      hint: 'encrypt it to age keys only',
    });
  }

  /** Records where the path really is, the links on the way, and for a folder the targets of the links in it. */
  #record(path: string): void {
    if (this.paths.has('.')) return;
    const real = this.#follow(this.#root, path.slice(this.#root.length));
    if (this.#add(real) && real !== this.#root) this.#recordLinksIn(real);
  }

  #recordLinksIn(folder: string): void {
    for (const entry of attempt(() => readdirSync(folder, { withFileTypes: true })) ?? []) {
      const path = join(folder, entry.name);
      if (entry.isSymbolicLink()) this.#record(path);
      else if (entry.isDirectory()) this.#recordLinksIn(path);
      // Whether its folder is a Tanka environment depends on files in any folder above it.
      else if (entry.name === 'main.jsonnet') this.paths.add('.');
    }
  }

  /** Resolves `way` from a real path, a step at a time, as the system does. Its end need not exist. */
  #follow(start: string, way: string): string {
    return way.split(sep).reduce((folder, name) => {
      const path = join(folder, name);
      if (path === folder || !attempt(() => lstatSync(path, { throwIfNoEntry: false }))?.isSymbolicLink()) return path;
      // Where a link that was left out of the tree led is not known, so any commit may mend it.
      const isBroken = !existsSync(path);
      this.#add(isBroken ? this.#root : path);
      const target = isBroken ? '.' : readlinkSync(path);
      return this.#follow(target.startsWith(sep) ? sep : folder, target);
    }, start);
  }

  /** Whether the path is in the tree, and neither it nor a folder above it was known. */
  #add(path: string): boolean {
    if (!`${path}/`.startsWith(`${this.#root}/`)) return false;
    const names = path.slice(this.#root.length + 1).split(sep);
    if (names.some((_, index) => this.paths.has(names.slice(0, index + 1).join('/')))) return false;
    this.paths.add(names.join('/') || '.');
    return true;
  }
}
