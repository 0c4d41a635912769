// Finds the files that a kustomization reads, through its bases and its plugins' configurations.

import { existsSync, realpathSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { attempt } from '../../base/errors.ts';
import { decodeText } from '../../objects/data/text.ts';
import { isMap } from '../../objects/data/values.ts';
import { flattenLists } from '../../objects/lists.ts';
import { parseDocuments } from '../../objects/yaml/documents.ts';
import type { SourceAccess } from '../context.ts';
import { isFolder, KUSTOMIZATIONS, readIfFile } from '../files.ts';
import { Inputs, type Role } from '../inputs.ts';

/** Kustomize fetches these even if there is a folder of that name. */
const REMOTE = /^([a-z][a-z0-9+.-]*:\/|git::|[\w.-]+@.*[:/]|github\.com[:/])/i;
/** A folder of plugin configurations that does more than this could compute any path. */
const ONLY_COLLECTS = /^(apiversion|kind|metadata|resources|bases|namespace|nameprefix|namesuffix)$/;

interface Kustomization {
  /** The kustomization.yaml. */
  readonly file: string;
  readonly folder: string;
  /** The folder with its links resolved. Paths are relative to this. */
  readonly root: string;
}

export function kustomizationInputs(folder: string, access: SourceAccess | undefined): Inputs {
  const finder = new KustomizationInputFinder(access);
  finder.folder(folder);
  return finder.inputs;
}

class KustomizationInputFinder {
  readonly inputs = new Inputs();
  readonly #access: SourceAccess | undefined;
  readonly #visited = new Set<string>();

  constructor(access: SourceAccess | undefined) {
    this.#access = access;
  }

  /** With `user`, the folder's objects configure the plugins of that kustomization. */
  folder(folder: string, user?: Kustomization): void {
    this.#access?.read(folder);
    const root = realpathSync.native(folder);
    if (this.#visited.size === this.#visited.add(`${root}\0${user?.root}`).size) return;
    const file = KUSTOMIZATIONS.map((name) => join(folder, name)).find((path) => existsSync(path));
    // Kustomize refuses the folder, but would not say that it is a submodule.
    if (!file) return void attempt(() => this.inputs.filesIn(folder));
    const at = { file, folder, root };
    this.inputs.add(file, 'settings');
    for (const fields of this.#documentsIn(file)) {
      const items = (...names: string[]): unknown[] => names.flatMap((name) => itemsOf(fields, name));
      if (user && !Object.keys(Object(fields) as object).every((key) => ONLY_COLLECTS.test(folded(key))))
        this.#requireTrust(file, "it computes a plugin's configuration, which can name a remote source");
      for (const path of items('resources', 'bases', 'components')) this.#objects(at, path, user);
      for (const item of items('generators', 'transformers', 'validators')) {
        const inline = inlineObjects(item);
        for (const plugin of inline ?? []) this.#plugin(at, plugin);
        if (!inline) this.#objects(at, item, at);
      }
      for (const path of items('crds', 'configurations')) this.#file(at, path, 'settings');
      for (const patch of items('patchesstrategicmerge')) this.#patch(at, patch);
      for (const item of items(
        'patches',
        'patchesjson6902',
        'replacements',
        'openapi',
        'configmapgenerator',
        'secretgenerator',
      ))
        this.#settings(at, item);
      for (const chart of items('helmcharts', 'helmchartinflationgenerator')) this.#chart(at, chart);
    }
  }

  /** A file of objects, or another kustomization. */
  #objects(at: Kustomization, path: unknown, user: Kustomization | undefined): void {
    const found = this.#find(at, path);
    if (found && isFolder(found)) return this.folder(found, user);
    if (!found) return;
    this.inputs.add(found, 'manifest', undefined, { passesSops: true });
    if (user) for (const plugin of this.#documentsIn(found)) this.#plugin(user, plugin);
  }

  /** Only the built-in plugins run, unless the user's own script allows others. */
  #plugin(at: Kustomization, plugin: unknown): void {
    if (!itemsOf(plugin, 'apiversion').some((version) => String(version).includes('builtin'))) return;
    if (itemsOf(plugin, 'kind').includes('HelmChartInflationGenerator')) return this.#chart(at, plugin);
    for (const patch of itemsOf(plugin, 'paths')) this.#patch(at, patch);
    for (const path of itemsOf(plugin, 'targetfilepath')) this.#file(at, path, 'settings');
    for (const replacement of itemsOf(plugin, 'replacements')) this.#settings(at, replacement);
    this.#settings(at, plugin);
  }

  #patch(at: Kustomization, patch: unknown): void {
    if (!inlineObjects(patch)) this.#file(at, patch, 'settings');
  }

  /** The settings of a patch, a replacement or a generator. */
  #settings(at: Kustomization, item: unknown): void {
    if (typeof item === 'string') return this.#patch(at, item);
    for (const path of ['path', 'env', 'envs'].flatMap((name) => itemsOf(item, name))) this.#file(at, path, 'settings');
    for (const source of itemsOf(item, 'files')) this.#file(at, String(source).replace(/^[^=]*=/, ''), 'data');
  }

  #chart(at: Kustomization, chart: unknown): void {
    if (['repo', 'chartrepourl'].some((name) => itemsOf(chart, name).length > 0))
      this.#requireTrust(at.file, 'it names a remote chart');
    for (const path of ['valuesfile', 'additionalvaluesfiles'].flatMap((name) => itemsOf(chart, name)))
      this.#file(at, path, 'settings');
  }

  #file(at: Kustomization, path: unknown, role: Role): void {
    const found = this.#find(at, path);
    if (found) this.inputs.add(found, role, undefined, { passesSops: true });
  }

  /** Kustomize tries to fetch whatever is not a local file or folder, in more spellings than a pattern would know. */
  #find({ file, folder, root }: Kustomization, path: unknown): string | undefined {
    if (typeof path !== 'string' || path === '') return undefined;
    const target = REMOTE.test(path) ? undefined : resolve(root, path);
    if (target && relative(root, target).startsWith('..')) this.#access?.read(target);
    if (!target || !existsSync(target)) {
      const what = target ? `${path.replace(/.*@/s, '')}, which is not in the repository` : 'a remote source';
      this.#requireTrust(file, `it names ${what}`);
      return undefined;
    }
    const named = join(folder, path);
    return attempt(() => realpathSync.native(named)) === realpathSync.native(target) ? named : target;
  }

  /** A file that is spoilt is refused as that, which says more. */
  #requireTrust(file: string, why: string): void {
    if (!this.inputs.isRefused) this.#access?.run(file, why);
  }

  /** Kustomize has the last word on a file that we cannot read. */
  #documentsIn(file: string): unknown[] {
    const documents = attempt(() => parsed(decodeText(readIfFile(file) as Buffer, file)));
    if (!documents) this.#requireTrust(file, 'it is not valid YAML, so what it names cannot be checked');
    return documents ?? [];
  }
}

function parsed(text: string): unknown[] {
  return parseDocuments(text, '', { repeatedKeys: 'last-wins' }).flatMap(({ value }) => flattenLists(value));
}

/** Some fields take objects in place of a path. */
function inlineObjects(item: unknown): unknown[] | undefined {
  const objects = typeof item === 'string' && !REMOTE.test(item) ? attempt(() => parsed(item)) : undefined;
  return objects?.every(isMap) ? objects : undefined;
}

/** Go matches keys in any case, and takes `ſ` for `s`. */
function folded(key: string): string {
  return key.toUpperCase().toLowerCase();
}

function itemsOf(map: unknown, name: string): unknown[] {
  return Object.entries(isMap(map) ? map : {}).flatMap(([key, value]) => (folded(key) === name ? (value ?? []) : []));
}
