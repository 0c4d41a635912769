// Compiling the command's own code would be a fifth of a short run, so V8's bytecode is kept from one run to the next.
// Node can do that itself only from release 22 on.

import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { cachedDataVersionTag } from 'node:v8';
import { Script } from 'node:vm';
import { cachePath, pruneCache, readCache, writeCache } from '../base/cache.ts';

/** Loads the bundle's CommonJS files, which are all in one folder. */
export class BundleLoader {
  readonly #folder: string;
  readonly #cacheFolder: () => string;
  readonly #requireOther: NodeJS.Require;
  readonly #modules = new Map<string, { exports: unknown }>();
  readonly #unsaved: { name: string; path: string; source: Buffer; script: Script }[] = [];

  /** V8 keeps only the functions that have run, so each `command` has a cache of its own. */
  constructor(folder: string, command: string, env: NodeJS.ProcessEnv) {
    this.#folder = folder;
    // The tag stands for V8's version and its flags, which may change during a run.
    this.#cacheFolder = () => cachePath(env, 'code', cachedDataVersionTag().toString(16), command);
    this.#requireOther = createRequire(`${folder}/`);
  }

  load(name: string): unknown {
    const known = this.#modules.get(name);
    if (known) return known.exports;
    const module = { exports: {} };
    this.#modules.set(name, module);
    const require = (id: string): unknown => (id.startsWith('./') ? this.load(id.slice(2)) : this.#requireOther(id));
    const filename = join(this.#folder, name);
    const run = this.#compile(name, filename).runInThisContext() as (...values: unknown[]) => void;
    run(module.exports, require, module, filename, this.#folder);
    return module.exports;
  }

  /** Stores the bytecode of the files that had none, in place of another release's. */
  save(): void {
    const folder = this.#cacheFolder();
    const due = this.#unsaved.filter(({ name, path }) => path === join(folder, name));
    if (due.length > 0) pruneCache(folder, (name) => !existsSync(join(this.#folder, name)));
    for (const { path, source, script } of due) writeCache(path, source, () => script.createCachedData());
  }

  #compile(name: string, filename: string): Script {
    const [source, path] = [readFileSync(filename), join(this.#cacheFolder(), name)];
    const cachedData = readCache(path, source);
    const wrapped = `(function (exports, require, module, __filename, __dirname) {${source.toString()}\n})`;
    const script = new Script(wrapped, { filename, cachedData });
    if (!cachedData || script.cachedDataRejected) this.#unsaved.push({ name, path, source, script });
    return script;
  }
}
