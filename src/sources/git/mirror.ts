// Follows several refs of one repository in a store that lasts, so that each fetch brings only what is new.

import { rm } from 'node:fs/promises';
import { inBackground, limiter } from '../../base/async.ts';
import { systemClock } from '../../base/clock.ts';
import { getOrSet, sortedUnique } from '../../base/collections.ts';
import { messageOf, problemsOf } from '../../base/errors.ts';
import { changesBetween, type ChangeTest } from './changes.ts';
import type { KeyFile } from './keys.ts';
import { outlineOf, type CommitOutline } from './outline.ts';
import type { GitContext } from './program.ts';
import { RefResolver, type ResolvedRef } from './refs.ts';
import { verifySignatures, type Signers } from './signatures.ts';
import { GitStore, listRefs, type FetchedRef, type GitAddress } from './store.ts';
import { TreeWriter, type WrittenTree } from './tree.ts';

/** What a ref stood for at one time. It is the same object for as long as the ref does not move. */
export interface MirroredRef extends FetchedRef {
  /** `place` is the caller's for as long as it likes. Writing to it again touches only the files that differ. */
  write(place: { readonly folder: string }): Promise<WrittenTree>;
  changesSince(commit: string): Promise<ChangeTest>;
  verify(keys: readonly KeyFile[], signed: Signers['signed']): Promise<void>;
}

/** The mirror remembers what the ref has stood for, for as long as the caller keeps this object. */
interface Followed {
  readonly name: string;
}

type Outcomes<Ref> = Map<Ref, MirroredRef | Error>;

/** Each fetch adds a pack, and git opens them all. */
const MOST_PACKS = 32;
/** A compaction spares these, since somebody may yet ask what has changed since. */
const RECENT_REFS = 8;
const REFUSAL_TIME = 10 * 60_000;
const EVERYTHING: ChangeTest = () => true;

/** Only one `update` or `tidy` may run at a time. */
export class GitMirror {
  readonly #context: GitContext;
  readonly #address: GitAddress;
  readonly #folder: string;
  readonly #inUse: () => Iterable<string>;
  readonly #resolvers = new WeakMap<Followed, RefResolver>();
  readonly #writers = new WeakMap<object, TreeWriter>();
  /** What the store holds, by name and id, oldest first. */
  readonly #fetched = new Map<string, MirroredRef>();
  /** What the update in progress will give, which its caller cannot yet say is in use. */
  readonly #undelivered = new Set<MirroredRef>();
  /** What each ref stood for when it was too large to fetch, so that polls do not download it again and again. */
  readonly #refusals = new WeakMap<Followed, { key: string; error: Error; until: number }>();
  readonly #limit = limiter(4);
  readonly #limitVerifying = limiter(2);
  #store: GitStore | undefined;
  #compactedBytes = 0;
  #hasGrown = false;

  /** `inUse` gives the commits that must stay. */
  constructor(context: GitContext, address: GitAddress, folder: string, inUse: () => Iterable<string>) {
    this.#context = context;
    this.#address = address;
    this.#folder = folder;
    this.#inUse = inUse;
  }

  /** One ref's failure is not another's. With `expectsNews`, branches are fetched without asking first if they moved. */
  async update<Ref extends Followed>(refs: readonly Ref[], expectsNews: boolean): Promise<Outcomes<Ref>> {
    const outcomes: Outcomes<Ref> = new Map();
    const resolvers = new Map<Ref, RefResolver>();
    this.#undelivered.clear();
    for (const ref of refs)
      try {
        resolvers.set(ref, this.#resolverOf(ref));
      } catch (error) {
        outcomes.set(ref, error as Error);
      }
    if (resolvers.size === 0 || (expectsNews && (await this.#fetchBranches(resolvers, outcomes)))) return outcomes;

    const patterns = new Set(['HEAD', ...[...resolvers.values()].flatMap((resolver) => resolver.patterns)]);
    // Naming the store keeps git from reading the settings of a repository that the process happens to run in.
    const listing = await listRefs(this.#context, this.#address, patterns, `--git-dir=${this.#folder}`);
    const moved = new Map<Ref, ResolvedRef>();
    for (const [ref, resolver] of resolvers) {
      const resolved = await resolver.resolve(listing).catch((error: unknown) => error as Error);
      const known = resolved instanceof Error ? resolved : this.#known(ref, keyOf(resolved));
      if (known) outcomes.set(ref, known);
      else moved.set(ref, resolved as ResolvedRef);
    }
    const [first] = moved.values();
    if (!first) return outcomes;
    const [id = first.id] = listing.values();
    const fetched = await this.#fetchEach(
      await this.#open(id),
      sortedUnique([...moved.values()].map(({ name }) => name)),
    );
    for (const [ref, resolved] of moved) {
      const outcome = fetched.get(resolved.name) as MirroredRef | Error;
      outcomes.set(ref, outcome);
      if (outcome instanceof Error && isTooLarge(outcome))
        this.#refusals.set(ref, { key: keyOf(resolved), error: outcome, until: systemClock.now() + REFUSAL_TIME });
    }
    return outcomes;
  }

  /** Drops old commits once they have piled up. */
  async tidy(): Promise<void> {
    if (!this.#store || !this.#hasGrown) return;
    this.#hasGrown = false;
    const { bytes, packs } = await this.#store.size();
    const room = (this.#context.limits?.repositoryBytes ?? Infinity) - this.#compactedBytes;
    if (bytes - this.#compactedBytes > room / 2) await this.#compact(this.#store, []);
    else if (packs > MOST_PACKS) await this.#compact(this.#store, [...this.#fetched.values()].slice(-RECENT_REFS));
  }

  #resolverOf(ref: Followed): RefResolver {
    const resolver = this.#resolvers.get(ref) ?? new RefResolver(ref.name, `${this.#address.name} (${ref.name})`);
    this.#resolvers.set(ref, resolver);
    return resolver;
  }

  #known(ref: Followed, key: string): MirroredRef | Error | undefined {
    const [fetched, refusal] = [this.#fetched.get(key), this.#refusals.get(ref)];
    if (fetched) this.#undelivered.add(fetched);
    return fetched ?? (refusal?.key === key && refusal.until > systemClock.now() ? refusal.error : undefined);
  }

  /** A store that has never had a commit may have been made for the wrong hash. */
  async #open(id: string): Promise<GitStore> {
    if (this.#store && this.#fetched.size > 0) return this.#store;
    await rm(this.#folder, { recursive: true, force: true });
    return (this.#store = await GitStore.create(this.#context, this.#address, this.#folder, id));
  }

  /** False if it takes a listing to say what the refs stand for. */
  async #fetchBranches<Ref>(resolvers: Map<Ref, RefResolver>, outcomes: Outcomes<Ref>): Promise<boolean> {
    const names = new Set([...resolvers.values()].map(({ branch }) => branch ?? ''));
    if (!this.#store || this.#fetched.size === 0 || names.has('')) return false;
    try {
      const fetched = await this.#fetch(this.#store, [...names]);
      for (const [ref, { branch = '' }] of resolvers) outcomes.set(ref, fetched.get(branch) as MirroredRef);
      return true;
    } catch (error) {
      if (messageOf(error).includes("couldn't find remote ref") || (names.size > 1 && isTooLarge(error))) return false;
      throw error;
    }
  }

  /** All together, or if that fails one by one, to find whose fault it is. */
  async #fetchEach(store: GitStore, names: readonly string[]): Promise<Outcomes<string>> {
    try {
      return await this.#fetch(store, names);
    } catch (error) {
      this.#context.signal.throwIfAborted();
      if (names.length === 1) return new Map(names.map((name) => [name, error as Error]));
    }
    const outcomes: Outcomes<string> = new Map();
    for (const name of names) for (const outcome of await this.#fetchEach(store, [name])) outcomes.set(...outcome);
    return outcomes;
  }

  async #fetch(store: GitStore, names: readonly string[]): Promise<Map<string, MirroredRef>> {
    this.#hasGrown = true;
    const refs = await store.fetch(names).catch(async (error: unknown) => {
      if (isTooLarge(error)) await this.#compact(store, this.#undelivered);
      throw error;
    });
    const mirrored = refs.map(async (ref) => {
      const known =
        this.#fetched.get(keyOf(ref)) ?? this.#mirrored(store, await this.#limit(() => store.describe(ref)));
      this.#fetched.set(keyOf(ref), known);
      this.#undelivered.add(known);
      return [ref.name, known] as const;
    });
    return new Map(await Promise.all(mirrored));
  }

  async #compact(store: GitStore, spared: Iterable<MirroredRef>): Promise<void> {
    const commits = new Set([...this.#inUse(), ...[...spared].map(({ commit }) => commit.id)]);
    for (const [key, { commit }] of this.#fetched) if (!commits.has(commit.id)) this.#fetched.delete(key);
    await store.compact([...this.#fetched.values()].map(({ id }) => id));
    this.#compactedBytes = (await store.size()).bytes;
  }

  #mirrored(store: GitStore, ref: FetchedRef): MirroredRef {
    const { id } = ref.commit;
    const changes = new Map<string, Promise<ChangeTest>>();
    let outlining: Promise<CommitOutline> | undefined;
    const outline = (): Promise<CommitOutline> =>
      (outlining ??= inBackground(
        outlineOf(store, id).catch((error: unknown) => {
          if (!isTooLarge(error)) outlining = undefined;
          throw error;
        }),
      ));
    const compare = async (from: string): Promise<ChangeTest> =>
      this.#limit(() => changesBetween(store, from, id, outline())).catch(() => EVERYTHING);
    return {
      ...ref,
      write: async (place) => {
        const writer = this.#writers.get(place) ?? new TreeWriter(place.folder);
        this.#writers.set(place, writer);
        return writer.write(store, await outline());
      },
      changesSince: async (from) => {
        if (from === id) return () => false;
        const isKnown = changes.has(from) || [...this.#fetched.values()].some(({ commit }) => commit.id === from);
        return isKnown ? getOrSet(changes, from, () => compare(from)) : EVERYTHING;
      },
      verify: (keys, signed) => this.#limitVerifying(() => verifySignatures(store, ref, keys, signed)),
    };
  }
}

function keyOf({ name, id }: ResolvedRef): string {
  return `${name} ${id}`;
}

function isTooLarge(error: unknown): boolean {
  return problemsOf(error)[0]?.code === 'LimitExceeded';
}
