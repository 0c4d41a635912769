// The files that a source is made from. A renderer takes most spoilt files for data, so they are checked before it runs.

import { basename, dirname, join, relative, resolve, sep } from 'node:path';
import { failOn, TrueupError, type Problem } from '../base/errors.ts';
import { ALLOW_ANNOTATION, allowsCiphertext, encrypterOf, findText, hasSopsValue } from '../objects/ciphertext.ts';
import { formatPath } from '../objects/data/path.ts';
import { mapAt, own } from '../objects/data/values.ts';
import { CachedDocument } from '../objects/document-cache.ts';
import { emptyFilesOf, withEmptyFiles, type EmptyFile } from '../objects/empty-files.ts';
import { originOf, placeOf } from '../objects/origin.ts';
import { inputsOf, withInputs, type RendererInput } from '../objects/renderer-inputs.ts';
import { filesIn, findUpwards, isBlank, readIfFile } from './files.ts';
import { isSopsFile } from './formats/sops.ts';
import { HEAD_BYTES, linkIn, placeholderIn, pointerIn } from './placeholders.ts';

/** What a renderer does with a file. */
export type Role =
  /** Takes objects from it. */
  | 'manifest'
  /** Makes objects of it, and may make none. */
  | 'template'
  /** Parses it: values, a patch, variables. */
  | 'settings'
  /** Takes it as it is, in any format. */
  | 'data'
  /** May or may not read it, and may decrypt it. */
  | 'mentioned';

interface FileOptions {
  /** The renderer only copies values, so validation can name the very field that SOPS encrypted. */
  readonly passesSops?: boolean;
  /** The file is in an archive, which is the input, and which the user cannot edit. */
  readonly isPacked?: boolean;
}

const DECRYPT_IT = `decrypt it first; or if this is intended, annotate the object that holds it ${ALLOW_ANNOTATION}: "true"`;
const REMOVE_IT = 'if this is intended, remove the file and what refers to it';

export class Inputs {
  readonly #inputs = new Map<string, RendererInput>();
  readonly #emptyFiles: EmptyFile[] = [];
  readonly #problems: Problem[] = [];
  /** These are problems unless an object says that it holds ciphertext on purpose. */
  readonly #encrypted: Problem[] = [];

  add(file: string, role: Role, bytes = readIfFile(file), { passesSops, isPacked }: FileOptions = {}): void {
    if (!bytes || this.#inputs.has(file)) return;
    const head = bytes.toString('latin1', 0, HEAD_BYTES);
    const tool = encrypterOf(head) ?? (!passesSops && isSopsFile(bytes) ? 'SOPS' : undefined);
    if (tool && role !== 'mentioned')
      this.#encrypted.push({ code: 'InvalidSource', file, message: `is still encrypted by ${tool}`, hint: DECRYPT_IT });
    const placeholder = !tool && placeholderIn(bytes, file, role === 'manifest' || role === 'settings');
    if (placeholder) this.refuse({ file, ...placeholder });
    if (isPacked) return;

    // This is near enough for UTF-16 too.
    const text = (end?: number): string => bytes.toString('utf8', 0, end).replace(/[\0\ufffd]/g, '');
    const holds = (test: (text: string) => boolean): boolean => test(text(HEAD_BYTES)) || test(text());
    const isEmpty = !holds((start) => !isBlank(start));
    // Every object has a name, so this finds comments and empty lists without a second parse.
    const hasNoObject = role === 'manifest' && !holds((start) => /^(?![ \t]*#).*name/im.test(start));
    if (hasNoObject || (isEmpty && role === 'template')) this.#emptyFiles.push({ file, isData: false });
    this.note({ file, isEmpty: isEmpty || hasNoObject, ...(hasNoObject && { hint: REMOVE_IT }) });
  }

  /** Adds the inputs of a renderer that this one calls, and throws if any is spoilt. */
  include(other: Inputs): void {
    failOn(other.#problems);
    for (const input of other.#inputs.values()) this.note(input);
    const isNew = ({ file }: EmptyFile): boolean => !this.#emptyFiles.some((known) => known.file === file);
    this.#emptyFiles.push(...other.#emptyFiles.filter(isNew));
    this.#encrypted.push(...other.#encrypted);
  }

  has(file: string): boolean {
    return this.#inputs.has(file);
  }

  note(input: RendererInput): void {
    this.#inputs.set(input.file, input);
  }

  /** A template would take an encrypted `false` for true. `file` is where the parameters are, if they have one. */
  addParams(params: unknown, file?: string): void {
    for (const [tool, test] of [
      ['SOPS', hasSopsValue],
      ['Ansible Vault', (text: string) => encrypterOf(text) === 'Ansible Vault'],
    ] as const) {
      const path = findText(params, test);
      const message = path && `the parameter ${formatPath(path)} is still encrypted by ${tool}`;
      if (message) this.#encrypted.push({ code: 'InvalidSource', ...(file && { file }), message, hint: DECRYPT_IT });
    }
  }

  /**
   * Lists the files below a folder, and notes the folders that are empty. By default hidden entries are skipped: they are
   * editors' and git's files, or a mounted ConfigMap's second copy of each file.
   */
  filesIn(folder: string, isSkipped = (path: string) => /^(\.|node_modules$)/.test(basename(path))): string[] {
    return filesIn(folder, isSkipped, (empty) => {
      this.note({ file: join(empty, sep), isEmpty: true });
      if (isSubmodule(empty))
        this.refuse({
          file: empty,
          message: 'is a submodule that is not checked out',
          hint: 'fetch it with `git submodule update`',
        });
    });
  }

  /** Notes the folders between `root` and each of the files, so that it shows if one of them is emptied. */
  addFoldersOf(files: readonly string[], root: string): void {
    const depth = resolve(root).length;
    for (let folder of new Set(files.map(dirname))) {
      for (; resolve(folder).length > depth; folder = dirname(folder))
        this.note({ file: folder + sep, isEmpty: false });
    }
  }

  get isRefused(): boolean {
    return this.#problems.length > 0;
  }

  refuseLink(file: string, bytes: Buffer | undefined): void {
    const link = bytes && linkIn(bytes, file);
    if (link) this.refuse({ file, ...link });
  }

  refuse(problem: Omit<Problem, 'code'>): void {
    this.#problems.push({ code: 'InvalidSource', ...problem });
  }

  /** Runs the renderer unless an input is spoilt. The objects carry the inputs. */
  async render(renderer: () => Promise<object[]>): Promise<object[]> {
    failOn(this.#problems);
    const objects = await renderer().catch((error: unknown) => {
      throw error instanceof TrueupError ? new TrueupError([...this.#encrypted, ...error.problems]) : error;
    });
    const isMeant = (one: object): boolean =>
      (one instanceof CachedDocument ? one.read() : [one]).some(allowsCiphertext);
    if (this.#encrypted.length > 0 && !objects.some(isMeant)) failOn(this.#encrypted);
    return concatenated([objects, withInputs(withEmptyFiles([], this.#emptyFiles), [...this.#inputs.values()])]);
  }
}

function isSubmodule(folder: string): boolean {
  const path = resolve(folder);
  const list = findUpwards(dirname(path), '.gitmodules');
  if (!list) return false;
  const wanted = relative(dirname(list), path).replaceAll(sep, '/');
  return [...String(readIfFile(list)).matchAll(/^\s*path\s*=\s*"?(.+?)\/?"?\s*$/gm)].some(
    ([, listed]) => listed === wanted,
  );
}

/** Joins lists of objects, and the files that they carry. */
export function concatenated(lists: readonly (readonly object[])[], nameOf = (file: string) => file): object[] {
  const renamed = <Entry extends { file: string }>(entries: readonly Entry[]): Entry[] =>
    entries.map((entry) => ({ ...entry, file: nameOf(entry.file) }));
  const objects = withEmptyFiles(lists.flat(), renamed(lists.flatMap(emptyFilesOf)));
  return withInputs(objects, renamed(lists.flatMap((list) => inputsOf(list) ?? [])));
}

/** A copy of `objects` that carries the files of the list that they were made from. */
export function carrying<Item>(objects: readonly Item[], source: readonly object[]): Item[] {
  return withInputs(withEmptyFiles([...objects], emptyFilesOf(source)), inputsOf(source) ?? []);
}

/** People put other tools' ciphertext in a manifest for a workload to decrypt. */
const NEVER_WRITTEN_BY_HAND = ['git-crypt', 'Ansible Vault'];

/** Finds a pointer or ciphertext that has come into a ConfigMap or a Secret from a file that we did not see. */
export function spoiltValuesIn(object: unknown, isRendered: boolean): Problem[] {
  const kind = own(object, 'kind');
  if (kind !== 'ConfigMap' && kind !== 'Secret') return [];
  return ['data', 'stringData', 'binaryData'].flatMap((field) =>
    Object.entries(mapAt(object, field)).flatMap(([key, value]) => {
      const start = typeof value === 'string' ? value.slice(0, 512) : '';
      const isEncoded = field === (kind === 'Secret' ? 'data' : 'binaryData');
      const text = isEncoded ? Buffer.from(start, 'base64').toString('latin1') : start;
      const tool = encrypterOf(text);
      const isEncrypted = tool && (isRendered || NEVER_WRITTEN_BY_HAND.includes(tool)) && !allowsCiphertext(object);
      const fault = isEncrypted ? { message: `is still encrypted by ${tool}`, hint: DECRYPT_IT } : pointerIn(text);
      if (!fault) return [];
      const message = `${formatPath([field, key])} of ${kind} ${String(mapAt(object, 'metadata').name)} ${fault.message}`;
      return { code: 'InvalidSource', ...placeOf(originOf(object), [field, key]), ...fault, message };
    }),
  );
}
