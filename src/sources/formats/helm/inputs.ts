// Finds the files that Helm reads from a chart and from its dependencies. A chart may hold others, such as a logo in Git
// LFS or encrypted values for a pipeline, and those are left alone.

import { basename, join, sep } from 'node:path';
import { attempt } from '../../../base/errors.ts';
import { findText, SOPS_VALUE } from '../../../objects/ciphertext.ts';
import { listAt, stringAt, type JsonObject } from '../../../objects/data/values.ts';
import { parseDocuments } from '../../../objects/yaml/documents.ts';
import { isFolder, readIfFile } from '../../files.ts';
import { Inputs, type Role } from '../../inputs.ts';
import { filesInArchive, unpackingBudget } from './archive.ts';
import { globPattern, helmIgnore } from './ignore.ts';
import { CRD_FILE, type ChartPart } from './chart.ts';

type ChartFiles = ChartPart['files'];

const DEPENDENCY = /^charts\/([^_./][^/]*)(?:\/(.+))?$/s;

/** `fetched` are dependencies that the chart's folder lacks, by their paths within it. */
export function chartInputs(
  chart: string,
  params: JsonObject,
  fetched: ReadonlyMap<string, Buffer> = new Map(),
): { inputs: Inputs; name: string; parts: ChartPart[] } {
  const finder = new ChartInputFinder(params);
  if (isFolder(chart)) finder.folder(chart, fetched);
  else finder.archive(chart, readIfFile(chart), '');
  const { inputs, parts } = finder;
  return {
    inputs,
    parts,
    name: stringAt(valueOf(parts.find(({ place }) => !place)?.files.get('Chart.yaml')?.()), 'name') ?? '',
  };
}

class ChartInputFinder {
  readonly inputs = new Inputs();
  readonly parts: ChartPart[] = [];
  readonly #params: JsonObject;
  readonly #budget = unpackingBudget();

  constructor(params: JsonObject) {
    this.#params = params;
  }

  folder(chart: string, fetched: ReadonlyMap<string, Buffer>): void {
    const start = join(chart, 'x').length - 1;
    const pathOf = (file: string): string => file.slice(start).replaceAll(sep, '/');
    const isIgnored = helmIgnore(String(readIfFile(join(chart, '.helmignore')) ?? ''));
    const files = this.inputs.filesIn(chart, (file) => basename(file) === '.git' || isIgnored(pathOf(file), file));
    const readers = files.map((file) => {
      let bytes: Buffer | undefined;
      return [pathOf(file), () => (bytes ??= readIfFile(file))] as const;
    });
    this.#chart(chart, '', new Map([...readers, ...inMemory(fetched)]), false);
    this.inputs.addFoldersOf(
      files.filter((file) => this.inputs.has(file)),
      chart,
    );
  }

  archive(file: string, bytes: Buffer | undefined, place: string): void {
    this.inputs.add(file, 'data', bytes);
    const files = attempt(() => filesInArchive(bytes as Buffer, this.#budget));
    if (files) this.#chart(file, place, inMemory(files), true);
    else if (!this.inputs.isRefused) this.inputs.refuse({ file, message: 'is not a packaged chart, or is damaged' });
  }

  #chart(chart: string, place: string, files: ChartFiles, isPacked: boolean): void {
    this.parts.push({ place, path: chart, files: new Map([...files].filter(([path]) => !path.startsWith('charts/'))) });
    const dependencies = new Map<string, Map<string, () => Buffer | undefined>>();
    const others: string[] = [];
    const texts: string[] = [];
    for (const [path, read] of files) {
      const file = join(chart, path);
      const [, dependency, inner] = DEPENDENCY.exec(path) ?? [];
      const role = roleOf(path);
      if (dependency && inner)
        dependencies.set(dependency, (dependencies.get(dependency) ?? new Map()).set(inner, read));
      else if (dependency?.endsWith('.tgz'))
        this.archive(file, read(), `${place}charts/${dependency.replace(/\.tgz$/, '-tgz')}/`);
      else if (dependency) this.inputs.refuseLink(file, read());
      else if (!role) others.push(path);
      else {
        const bytes = read();
        this.inputs.add(file, role, bytes, { isPacked });
        if (path === 'values.yaml' && (bytes?.includes(SOPS_VALUE) || bytes?.includes('$ANSIBLE_VAULT;')))
          this.inputs.addParams(valueOf(bytes), file);
        if (path === 'values.yaml' || path.startsWith('templates/')) texts.push(String(bytes));
      }
    }
    const isRead = others.length > 0 ? readByTemplates(texts, this.#params) : undefined;
    for (const path of others) {
      if (isRead?.(path)) this.inputs.add(join(chart, path), 'data', files.get(path)?.(), { isPacked });
      // A link to a folder, such as `templates`, has no ending.
      else if (!isPacked && !path.includes('.')) this.inputs.refuseLink(join(chart, path), files.get(path)?.());
    }
    if (!isPacked) this.#checkDependencies(chart, files);
    for (const [name, inner] of dependencies)
      this.#chart(join(chart, 'charts', name), `${place}charts/${name}/`, inner, isPacked);
  }

  /** Helm misses only the top chart's dependencies, and takes an archive that was built before Chart.lock changed. */
  #checkDependencies(chart: string, files: ChartFiles): void {
    const [paths, hint] = [[...files.keys()], 'run `helm dependency build`'];
    const listIn = (file: string): unknown[] => listAt(valueOf(files.get(file)?.()), 'dependencies');
    const releaseOf = (version = ''): string[] => /^v?(\d+\.\d+\.\d+)/.exec(version)?.slice(1) ?? [];
    const [declared, locked] = [listIn('Chart.yaml'), listIn('Chart.lock')];
    for (const name of new Set(declared.flatMap((dependency) => stringAt(dependency, 'name') ?? []))) {
      const start = `charts/${name}`;
      const archives = paths.filter((path) => path.startsWith(`${start}-`) && /^[^/]+\/[^/]+\.tgz$/.test(path));
      const packed = archives.flatMap((path) => releaseOf(path.slice(start.length + 1)));
      const isEmpty = packed.length === 0 && !files.has(`${start}/Chart.yaml`);
      this.inputs.note({ file: join(chart, start, sep), isEmpty, hint: `${hint}, or take it out of Chart.yaml` });

      const releasesIn = (list: unknown[]): string[] =>
        list.flatMap((one) => (stringAt(one, 'name') === name ? releaseOf(stringAt(one, 'version')) : []));
      const [wanted] = releasesIn(locked);
      if (wanted && packed.length > 0 && !releasesIn([...locked, ...declared]).some((one) => packed.includes(one))) {
        const message = `has ${name} ${packed.join(', ')}, but Chart.lock asks for ${wanted}`;
        this.inputs.refuse({ file: join(chart, 'charts'), message, hint });
      }
    }
  }
}

function inMemory(files: ReadonlyMap<string, Buffer>): ChartFiles {
  return new Map([...files].map(([path, content]) => [path, () => content]));
}

function roleOf(path: string): Role | undefined {
  if (/^(Chart\.yaml|requirements\.yaml|values\.yaml|values\.schema\.json)$/.test(path)) return 'settings';
  if (CRD_FILE.test(path)) return 'manifest';
  if (!/^templates\/[^.]/.test(path) || path.endsWith('NOTES.txt')) return undefined;
  return /\/_[^/]*$/.test(path) ? 'data' : 'template';
}

function valueOf(bytes: Buffer | undefined): unknown {
  return bytes && attempt(() => parseDocuments(bytes.toString(), '', { repeatedKeys: 'last-wins' })[0]?.value);
}

/** A file is taken to be read if a pattern beside `.Files` matches it, or if a template or a value has its whole path. */
function readByTemplates(texts: readonly string[], params: JsonObject): (path: string) => boolean {
  const uses = texts.flatMap((text) => (text.includes('.Files') ? (text.match(/\.Files\b.*/g) ?? []) : []));
  const literals = uses.flatMap((use) => [...use.matchAll(/["`]([^"`]+)["`]/g)].map(([, literal = '']) => literal));
  // What printf fills in may be anything, but a pattern that is nothing else says nothing.
  const patterns = literals.flatMap((literal) =>
    /^(%[svd]|\W)*%[svd]\W*$/.test(literal) ? [] : globPattern(literal.replace(/%[svd]/g, '*')),
  );
  const isComputed = uses.some((use) => !/^\.Files\.\w+ +"/.test(use));
  const isNamed = (path: string): boolean =>
    findText(params, (text) => text === path) !== undefined ||
    texts.some((text) => [`"${path}"`, `'${path}'`, `: ${path}\n`, `- ${path}\n`].some((form) => text.includes(form)));
  return (path) => patterns.some((pattern) => pattern.test(path)) || (isComputed && isNamed(path));
}
