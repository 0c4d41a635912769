// What a ref stands for: a branch, a tag, a commit, or the newest tag in a range of versions.

import { TrueupError, type Problem } from '../../base/errors.ts';

export interface ResolvedRef {
  /** The full name, such as `refs/heads/main`, or a commit. */
  readonly name: string;
  /** The object that it points to. */
  readonly id: string;
}

const TAGS = 'refs/tags/';
const COMMIT = /^([0-9a-f]{40}|[0-9a-f]{64})$/i;
const NAME = /^(?![-+])[^\s\p{Cc}:*?[\\^~]+$/u;
const RANGE_TERM = /^[\^~<>=!]{0,2}(v?[\dxX*][\w.*+-]*)?$|^-$/;
/** All three numbers, so that a tag such as `2024` is not taken for the newest version. */
const VERSION = /^v?\d+\.\d+\.\d+([-+]|$)/;
const AS_RANGE = 'a range of versions';

/** `1.x` and `v1` are only ever names. Otherwise deleting such a branch would hand its place to whoever may push a tag. */
function isRange(ref: string): boolean {
  const terms = ref.split(/[\s,]+|\|\|/);
  return /[\^~*<>=|\s]/.test(ref) && /[\d*]/.test(ref) && terms.every((term) => RANGE_TERM.test(term));
}

export function tagOf(name: string): string | undefined {
  return name.startsWith(TAGS) ? name.slice(TAGS.length) : undefined;
}

/** The ids of the refs that `git ls-remote` has printed, by their full names. */
export function parseListing(listing: string): Map<string, string> {
  return new Map([...listing.matchAll(/^(\w+)\t(.+)$/gm)].map(([, id = '', name = '']) => [name, id]));
}

/** What a name that is not found may have been meant as. */
const MISTAKES = [
  [/^v?\d+(\.[\dxX]+)+$|^v\d+$/, 'a range of versions has an operator or a star, as in ^1.2 or 1.*'],
  [/^[0-9a-f]{4,}$/i, 'a commit must be given as its full SHA'],
] as const;

/** Remembers what the ref first stood for, and refuses to let it become something else. */
export class RefResolver {
  /** The refs to ask the remote for. */
  readonly patterns: readonly string[];
  readonly #ref: string;
  readonly #repository: string;
  readonly #onWarning: ((warning: Problem) => void) | undefined;
  #meaning: string | undefined;
  #shadowed = '';

  constructor(ref: string, repository: string, onWarning?: (warning: Problem) => void) {
    this.patterns = [...(NAME.test(ref) ? [ref] : []), ...(isRange(ref) ? [`${TAGS}*`] : [])];
    if (this.patterns.length === 0)
      throw new TrueupError({
        code: 'InvalidArgument',
        message: `"${ref}" is not a branch, a tag or a commit, nor a range of versions`,
      });
    this.#ref = ref;
    this.#repository = repository;
    this.#onWarning = onWarning;
  }

  /** The full name, if the ref has stood for a branch. That wins over all else, so it can be fetched without a listing. */
  get branch(): string | undefined {
    return /^(HEAD$|refs\/heads\/)/.test(this.#meaning ?? '') ? this.#meaning : undefined;
  }

  async resolve(ids: ReadonlyMap<string, string>): Promise<ResolvedRef> {
    const ref = this.#ref;
    const isExact = ref === 'HEAD' || ref.startsWith('refs/') || COMMIT.test(ref);
    // Git itself prefers a tag, so whoever may push a tag could stand in for a protected branch.
    const names = ['', 'refs/heads/', 'refs/', TAGS, 'refs/remotes/']
      .map((prefix) => prefix + ref)
      .filter((candidate) => ids.has(candidate) || COMMIT.test(candidate));
    const [meaning, ...others] = isRange(ref) ? [...names, AS_RANGE] : names;
    if (meaning === undefined || (isExact && meaning !== ref))
      throw this.#failure('it has no such branch or tag', MISTAKES.find(([pattern]) => pattern.test(ref))?.[1]);
    if (this.#meaning && this.#meaning !== meaning)
      throw this.#failure(
        `${ref} referred to ${this.#meaning}, and now refers to ${meaning}`,
        'give a full ref name, such as refs/heads/main',
      );
    this.#meaning = meaning;
    this.#warnOfShadowed(meaning, others.join(' and '));
    const name = meaning === AS_RANGE ? await this.#newestTag([...ids.keys()]) : meaning;
    return { name, id: ids.get(name) ?? name.toLowerCase() };
  }

  #warnOfShadowed(used: string, shadowed: string): void {
    if (shadowed && shadowed !== this.#shadowed)
      this.#onWarning?.({
        code: 'SuspiciousSource',
        message: `${this.#ref} is ambiguous: ${COMMIT.test(used) ? 'the commit' : used} is used, and not ${shadowed}`,
        hint: 'delete the other, or give a full ref name, such as refs/heads/main',
      });
    this.#shadowed = shadowed;
  }

  async #newestTag(names: readonly string[]): Promise<string> {
    const { newestFirst, newestIn } = await import('../charts/versions.ts');
    const tags = names.flatMap((name) => tagOf(name) ?? []);
    const versions = newestFirst(tags.filter((tag) => VERSION.test(tag)));
    const newest = newestIn(this.#ref, versions);
    if (newest) return TAGS + newest;
    throw this.#failure(
      'it has no tag in that range',
      versions.length > 0 ? `its newest are ${versions.slice(0, 5).join(', ')}` : 'no tag is a version such as v1.2.3',
    );
  }

  #failure(cause: string, hint: string | undefined): TrueupError {
    return new TrueupError({ code: 'FetchFailed', message: `cannot fetch ${this.#repository}: ${cause}`, hint });
  }
}
