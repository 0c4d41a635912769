// A chart and its dependencies as Helm reads them, with the archives among them opened.

import { createHash } from 'node:crypto';
import type { ChartValues } from './values.ts';

/** One chart, without its dependencies. */
export interface ChartPart {
  /** Where it is in the top chart, such as `charts/redis/`. Empty for that chart itself. */
  readonly place: string;
  /** The folder or the archive, for messages. */
  readonly path: string;
  /** By path within this chart. A file is read when it is first needed. */
  readonly files: ReadonlyMap<string, () => Buffer | undefined>;
}

export const CRD_FILE = /^crds\/.*\.(ya?ml|json)$/is;
const ALWAYS_READ = /^((Chart|requirements)\.(yaml|lock)|values\.yaml|values\.schema\.json|(templates|crds)\/.*)$/s;

export class Chart {
  readonly path: string;
  readonly name: string;
  readonly parts: readonly ChartPart[];
  readonly values: ChartValues;
  #files: Map<string, Buffer> | undefined;

  constructor(path: string, name: string, parts: readonly ChartPart[], values: ChartValues) {
    this.path = path;
    this.name = name;
    this.parts = parts;
    this.values = values;
  }

  /** The files that could affect a render, by path within the top chart. The others count only if a template may read them. */
  get files(): ReadonlyMap<string, Buffer> {
    const read = (isWanted: (path: string) => boolean): Map<string, Buffer> =>
      new Map(
        this.parts.flatMap(({ place, files }) =>
          [...files].flatMap(([path, bytes]) => (isWanted(path) ? [[place + path, bytes() ?? Buffer.alloc(0)]] : [])),
        ),
      );
    if (this.#files) return this.#files;
    this.#files = read((path) => ALWAYS_READ.test(path));
    return (this.#files = this.mentions(/\bFiles\b/) ? read(() => true) : this.#files);
  }

  /** Whether a template could hold this text. So could a value or a file, which `tpl` makes a template of. */
  mentions(text: RegExp | string): boolean {
    const holds = (content: string): boolean =>
      typeof text === 'string' ? content.includes(text) : text.test(content);
    const isText = (path: string): boolean => !/(^|\/)crds\/[^/]+$|\.md$/.test(path) || path.includes('templates/');
    return (
      holds(this.values.input) ||
      [...this.files].some(([path, bytes]) => isText(path) && holds(bytes.toString('latin1')))
    );
  }

  /** Of the files, the values, and whatever else is given. */
  digest(...others: string[]): string {
    const hash = createHash('sha256').update(JSON.stringify([this.values, others]));
    for (const [path, bytes] of [...this.files].sort(([a], [b]) => (a < b ? -1 : 1)))
      hash.update(`\0${path}\0${bytes.length}\0`).update(bytes);
    return hash.digest('hex');
  }

  /** Whether two renders of it could differ. */
  get mayGenerate(): boolean {
    return this.mentions(GENERATING);
  }

  get mayLookUp(): boolean {
    return this.mentions(/\blookup\b/);
  }
}

const GENERATING =
  /\b(rand(AlphaNum|Alpha|Numeric|Ascii|Bytes|Int)|uuidv4|shuffle|gen(PrivateKey|CA|SelfSignedCert|SignedCert)\w*|bcrypt|htpasswd|encryptAES)\b|[{(|=]-?\s*now\b|" +now\b/;
