// Finds the files that a kustomization reads, through its bases and its plugins' configurations.

import { existsSync, realpathSync } from 'node:fs';
import { isAbsolute, join, resolve } from 'node:path';
import { attempt } from '../../../base/errors.ts';
import { ALLOW_ANNOTATION } from '../../../objects/ciphertext.ts';
import { stringifyJson } from '../../../objects/data/json.ts';
import { decodeText } from '../../../objects/data/text.ts';
import { isMap, type JsonObject } from '../../../objects/data/values.ts';
import { flattenLists } from '../../../objects/lists.ts';
import { parseDocuments } from '../../../objects/yaml/documents.ts';
import type { SourceAccess } from '../../context.ts';
import { isFolder, KUSTOMIZATIONS, readIfFile } from '../../files.ts';
import { Inputs, type Role } from '../../inputs.ts';
import { isSopsFile } from '../sops.ts';

/** Kustomize fetches these even if there is a folder of that name. */
const REMOTE = /^([a-z][a-z0-9+.-]*:\/|git::|[\w.-]+@.*[:/]|github\.com[:/])/i;
/** A folder of plugin configurations that does more than this could compute any path. */
const ONLY_COLLECTS = /^(apiversion|kind|metadata|resources|bases|namespace|nameprefix|namesuffix)$/;
/** Kustomize puts a chart's names on Helm's command line and into paths, as they are. */
const PLAIN_NAME = /^\w[\w.+-]*$/;

interface Kustomization {
  /** The kustomization.yaml. */
  readonly file: string;
  readonly folder: string;
  /** The folder with its links resolved. Paths are relative to this. */
  readonly root: string;
}

export interface EncryptedFile {
  readonly file: string;
  readonly role: Role;
  readonly text: string;
  /** The kind that a generator makes of it. */
  readonly generates: GeneratedKind | undefined;
}

/** A chart that is downloaded for Kustomize. */
export interface RemoteChart {
  /** The kustomization that names it. */
  readonly file: string;
  readonly repository: string;
  readonly name: string;
  readonly version: string | undefined;
  /** Where Kustomize looks for it before it would download it. */
  readonly folder: string;
}

type GeneratedKind = 'ConfigMap' | 'Secret';

export interface KustomizationFiles {
  /** All but the charts and the files to decrypt. */
  readonly inputs: Inputs;
  /** Every file and folder that Kustomize opens, spelled as it does. */
  readonly paths: ReadonlySet<string>;
  readonly encrypted: readonly EncryptedFile[];
  /** The folders of the charts that are there, with their inline values. */
  readonly charts: ReadonlyMap<string, JsonObject>;
  /** Whether Kustomize would download a chart, and unpack it beside the kustomization. */
  readonly pullsChart: boolean;
  /** If the access checks each download, Helm must make none. */
  readonly remoteCharts: readonly RemoteChart[];
}

export function kustomizationFiles(folder: string, access: SourceAccess | undefined): KustomizationFiles {
  const finder = new KustomizationInputFinder(access);
  finder.folder(folder);
  return finder.result();
}

class KustomizationInputFinder {
  readonly inputs = new Inputs();
  readonly #access: SourceAccess | undefined;
  readonly #visited = new Set<string>();
  readonly #paths = new Set<string>();
  readonly #charts = new Map<string, JsonObject>();
  readonly #encrypted: EncryptedFile[] = [];
  readonly #remoteCharts: RemoteChart[] = [];
  /** The real paths of the files that Kustomize must get as they are, such as those that we have checked for paths. */
  readonly #verbatim = new Set<string>();
  #pullsChart = false;
  /** Whether a patch or a setting may annotate any generated object as holding ciphertext on purpose. */
  #mayAllowCiphertext = false;

  constructor(access: SourceAccess | undefined) {
    this.#access = access;
  }

  result(): KustomizationFiles {
    const staysEncrypted = ({ file, generates }: EncryptedFile): boolean =>
      this.#verbatim.has(realpathSync.native(file)) || (generates !== undefined && this.#mayAllowCiphertext);
    for (const { file, role } of this.#encrypted.filter(staysEncrypted))
      this.inputs.add(file, role, undefined, { passesSops: true });
    const encrypted = this.#encrypted.filter((one) => !staysEncrypted(one));
    const charts = { charts: this.#charts, pullsChart: this.#pullsChart, remoteCharts: this.#remoteCharts };
    return { inputs: this.inputs, paths: this.#paths, encrypted, ...charts };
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
    this.#paths.add(resolve(file));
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
      for (const item of items('patches', 'patchesjson6902', 'replacements', 'openapi')) this.#settings(at, item);
      for (const item of items('configmapgenerator')) this.#settings(at, item, 'ConfigMap');
      for (const item of items('secretgenerator')) this.#settings(at, item, 'Secret');
      const [charts, older] = [items('helmcharts'), items('helmchartinflationgenerator')];
      // One entry of the older form sets the charts' folder for all.
      if (older.length > 0 && [...charts, ...older, ...items('helmglobals')].length > 1)
        this.#requireTrust(file, 'it has helmChartInflationGenerator beside other charts');
      for (const chart of [...charts, ...older]) this.#chart(at, chart, items('helmglobals'));
      this.#mayAllowCiphertext ||= mentionsAllowing(
        items('generatoroptions', 'commonannotations', 'patches', 'patchesstrategicmerge', 'transformers'),
      );
    }
  }

  /** A file of objects, or another kustomization. */
  #objects(at: Kustomization, path: unknown, user: Kustomization | undefined): void {
    const found = this.#find(at, path);
    if (found && isFolder(found)) return this.folder(found, user);
    if (!found) return;
    this.#add(found, 'manifest');
    if (user) for (const plugin of this.#documentsIn(found)) this.#plugin(user, plugin);
  }

  /** Only the built-in plugins run, unless the user's own script allows others. */
  #plugin(at: Kustomization, plugin: unknown): void {
    if (!itemsOf(plugin, 'apiversion').some((version) => String(version).includes('builtin'))) return;
    if (itemsOf(plugin, 'kind').includes('HelmChartInflationGenerator')) return this.#chart(at, plugin, []);
    for (const patch of itemsOf(plugin, 'paths')) this.#patch(at, patch);
    for (const path of itemsOf(plugin, 'targetfilepath')) this.#file(at, path, 'settings');
    for (const replacement of itemsOf(plugin, 'replacements')) this.#settings(at, replacement);
    const kinds = itemsOf(plugin, 'kind');
    const generates = (['ConfigMap', 'Secret'] as const).find((kind) => kinds.includes(`${kind}Generator`));
    this.#settings(at, plugin, generates);
  }

  #patch(at: Kustomization, patch: unknown): void {
    if (!inlineObjects(patch)) this.#file(at, patch, 'settings');
  }

  /** The settings of a patch, a replacement or a generator. */
  #settings(at: Kustomization, item: unknown, generates?: GeneratedKind): void {
    if (typeof item === 'string') return this.#patch(at, item);
    const paths = (...names: string[]): unknown[] => names.flatMap((name) => itemsOf(item, name));
    const files = [
      ...paths('path', 'env', 'envs').map((path) => this.#file(at, path, 'settings', generates)),
      ...paths('files').map((source) => this.#file(at, String(source).replace(/^[^=]*=/, ''), 'data', generates)),
    ];
    if (mentionsAllowing(item)) for (const file of files) if (file) this.#verbatim.add(realpathSync.native(file));
  }

  /** Each field has a second name, from the older `helmChartInflationGenerator`. */
  #chart(at: Kustomization, chart: unknown, globals: readonly unknown[]): void {
    const textsIn = (maps: readonly unknown[], keys: string[]): string[] =>
      maps.flatMap((map) => keys.flatMap((key) => itemsOf(map, key).map(String)));
    const texts = (...keys: string[]): string[] => textsIn([chart], keys);
    const [names, versions] = [texts('name', 'chartname'), texts('version', 'chartversion')];
    if (textsIn([chart, ...globals], ['confighome', 'helmhome', 'nametemplate']).length > 0)
      this.#requireTrust(at.file, "it sets Helm's configHome or nameTemplate, which reach beyond the repository");
    if (![...names, ...texts('releasename')].every((name) => PLAIN_NAME.test(name)))
      this.#requireTrust(at.file, "a chart's or release's name could be taken for a path or a flag");
    for (const path of texts('valuesfile', 'additionalvaluesfiles', 'values')) {
      const found = this.#find(at, path);
      // Kustomize writes a copy of the values to disk, so they are not decrypted.
      if (found) this.inputs.add(found, 'settings');
      if (found) this.#verbatim.add(realpathSync.native(found));
    }

    const [repos, homes] = [texts('repo', 'chartrepourl'), textsIn([chart, ...globals], ['charthome'])];
    if ([names, versions, repos, homes].some((values) => values.length > 1))
      this.#requireTrust(at.file, "it gives a chart's location twice");
    const [[name = ''], [version], [repo], [home]] = [names, versions, repos, homes];
    const path = join(home || 'charts', repo && version ? `${name}-${version}` : '', name);
    const isThere = attempt(() => isFolder(resolve(at.root, path)));
    if (repo && !isThere) {
      this.#pullsChart = true;
      const folder = resolve(at.root, path);
      if (this.#access?.connect && !isAbsolute(path)) {
        this.#access.read(folder);
        return void this.#remoteCharts.push({ file: at.file, repository: repo, name, version, folder });
      }
      this.#requireTrust(at.file, 'it names a remote chart');
    }
    const found = this.#find(at, path);
    if (found && isThere) this.#charts.set(found, itemsOf(chart, 'valuesinline').find(isMap) ?? {});
  }

  #file(at: Kustomization, path: unknown, role: Role, generates?: GeneratedKind): string | undefined {
    const found = this.#find(at, path);
    if (found) this.#add(found, role, generates);
    return found;
  }

  #add(file: string, role: Role, generates?: GeneratedKind): void {
    const bytes = readIfFile(file);
    // Only a file with NULs in it can be UTF-16, and only an encrypted one is worth decoding otherwise.
    const text = bytes && (bytes.includes(0) || isSopsFile(bytes)) && attempt(() => decodeText(bytes, file));
    if (text && isSopsFile(Buffer.from(text))) return void this.#encrypted.push({ file, role, text, generates });
    this.inputs.add(file, role, bytes, { passesSops: true });
    this.#mayAllowCiphertext ||= role === 'settings' && bytes?.includes(ALLOW_ANNOTATION) === true;
  }

  /** Kustomize tries to fetch whatever is not a local file or folder, in more spellings than a pattern would know. */
  #find({ file, folder, root }: Kustomization, path: unknown): string | undefined {
    if (typeof path !== 'string' || path === '') return undefined;
    const target = REMOTE.test(path) ? undefined : resolve(root, path);
    if (target) this.#access?.read(target);
    // Kustomize does not tidy such a path, so a `..` after a link in it leads elsewhere than it seems to.
    if (isAbsolute(path)) this.#requireTrust(file, 'it names an absolute path');
    if (!target || !existsSync(target)) {
      const what = target ? `${path.replace(/.*@/s, '')}, which is not in the repository` : 'a remote source';
      this.#requireTrust(file, `it names ${what}`);
      return undefined;
    }
    this.#paths.add(target);
    const named = join(folder, path);
    return attempt(() => realpathSync.native(named)) === realpathSync.native(target) ? named : target;
  }

  /** A file that is spoilt is refused as that, which says more. */
  #requireTrust(file: string, why: string): void {
    if (!this.inputs.isRefused) this.#access?.run(file, why);
  }

  /** Kustomize has the last word on a file that we cannot read. */
  #documentsIn(file: string): unknown[] {
    this.#verbatim.add(realpathSync.native(file));
    const documents = attempt(() => parsed(decodeText(readIfFile(file) as Buffer, file)));
    if (!documents) this.#requireTrust(file, 'it is not valid YAML, so what it names cannot be checked');
    return documents ?? [];
  }
}

function mentionsAllowing(settings: unknown): boolean {
  return stringifyJson(settings ?? null).includes(ALLOW_ANNOTATION);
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
