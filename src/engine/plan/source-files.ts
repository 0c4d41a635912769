// Remembers which file each member came from, and which files renderers read, in order to refuse one that is emptied.
//
// A file's name is the shortest end of its path that no other file of the source has, so that it is the same wherever
// the source lies and however it is spelled. If its whole path is the end of another's, the name starts with `./`, which
// stands for the folder that holds all the files.

import { basename, resolve, sep } from 'node:path';
import { getOrSet, groupBy, listSome, plural, sortedUnique } from '../../base/collections.ts';
import { describeRef, type Problem } from '../../base/errors.ts';
import type { EmptyFile } from '../../objects/empty-files.ts';
import { parseRefKey } from '../../objects/identity.ts';
import type { RendererInput } from '../../objects/renderer-inputs.ts';
import type { DesiredObject } from '../model/desired-object.ts';
import type { MemberFiles } from '../record/inventory.ts';
import type { ApplySetParent } from '../record/parent.ts';

/** Marks a values file among the recorded inputs as one that was empty. */
const KNOWN_EMPTY = 'empty:';

type Desired = ReadonlyMap<string, Pick<DesiredObject, 'file'>>;

/** An object with no file, as in a rollback, keeps the one that was recorded. So does one that its name still fits. */
export function memberFiles(
  desired: Desired,
  emptyFiles: readonly EmptyFile[],
  recorded: MemberFiles = new Map(),
): MemberFiles {
  const names = namesOf(filesOf(desired, emptyFiles));
  let files: Map<string, string> | undefined;
  for (const [key, { file }] of desired) {
    const { fitting = [], distinct = 0 } = (file !== undefined && names.get(file)) || {};
    const name = fitting[distinct];
    if (name && !fitting.includes(recorded.get(key) ?? '', distinct)) (files ??= new Map(recorded)).set(key, name);
  }
  return files ?? recorded;
}

/** `leaving` has the keys of the members that the source does not declare. */
export function emptiedFileProblems(
  leaving: readonly string[],
  desired: Desired,
  emptyFiles: readonly EmptyFile[],
  parent: Pick<ApplySetParent, 'inventory' | 'files'> | undefined,
): Problem[] {
  if (leaving.length === 0 || emptyFiles.length === 0) return [];
  const byFile = new Map<string | undefined, string[]>();
  // A member that an earlier run has kept was dropped from a sound source.
  for (const key of new Set(leaving))
    if (!parent?.inventory?.get(key)?.retired) getOrSet(byFile, parent?.files.get(key), () => []).push(key);
  const names = namesOf(filesOf(desired, emptyFiles));
  const describe = (keys: readonly string[]): string => listSome(keys.map((key) => describeRef(parseRefKey(key))));
  const unknown = byFile.get(undefined);
  const present = new Set([...names.values()].flatMap(({ fitting }) => fitting));
  const vanished = groupBy(
    [...byFile.keys()].flatMap((name) => (name && !present.has(name) ? name : [])),
    withoutVersion,
  );
  return emptyFiles.flatMap(({ file, isData }) => {
    const held = names.get(file)?.fitting.flatMap((name) => byFile.get(name) ?? []) ?? [];
    const problem = { code: 'InvalidSource', file, hint: 'restore the file, or delete the file to prune its objects' };
    if (held.length > 0)
      return {
        ...problem,
        message: `holds no object, but earlier declared ${plural(held.length, 'object')} of the app: ${describe(held)}`,
      };
    const [earlier] = isData
      ? []
      : (names.get(file)?.fitting.flatMap((name) => vanished.get(withoutVersion(name)) ?? []) ?? []);
    if (earlier)
      return {
        ...problem,
        message: `holds no object, but seems to take the place of ${earlier}, which held ${describe(byFile.get(earlier) ?? [])}`,
      };
    // Without a record, any file may have been theirs. Settings are given the benefit of the doubt.
    if (!unknown || isData) return [];
    return { ...problem, message: `holds no object, and may have held what would be pruned: ${describe(unknown)}` };
  });
}

/** A hook is no member, so a file that holds one is remembered as a renderer's input is. */
export function withHookFiles(
  { inputs, emptyFiles }: { inputs: readonly RendererInput[] | undefined; emptyFiles: readonly EmptyFile[] },
  hooks: readonly Pick<DesiredObject, 'origin'>[],
): readonly RendererInput[] | undefined {
  if (!inputs || hooks.length + emptyFiles.length === 0) return inputs;
  const known = new Set(inputs.map(({ file }) => file));
  const written = hooks.flatMap(({ origin }) =>
    origin?.lineOf([]) === undefined ? [] : { file: origin.file, isEmpty: false },
  );
  const empty = emptyFiles.map(({ file }) => ({ file, isEmpty: true, hint: 'restore the file, or delete it' }));
  return [...inputs, ...[...written, ...empty].filter(({ file }) => !known.has(file))];
}

/** A run of some components adds to the recorded inputs, and a source with no loader, such as a revision, keeps them. */
export function recordedInputs(
  inputs: readonly RendererInput[] | undefined,
  recorded: readonly string[] = [],
  isPartial = false,
): readonly string[] {
  const [known, names] = [new Set(recorded), namesOf(inputs?.map(({ file }) => file) ?? [])];
  const current = (inputs ?? []).flatMap(({ file, isEmpty, isValues }) => {
    const { fitting = [], distinct = 0 } = names.get(file) ?? {};
    if (isEmpty && isValues) return `${KNOWN_EMPTY}${basename(file)}`;
    return isEmpty ? [] : (fitting.slice(distinct).find((name) => known.has(name)) ?? fitting[distinct] ?? []);
  });
  return !inputs || isPartial ? sortedUnique(recorded, current) : sortedUnique(current);
}

/** Nothing shows which objects an input went into, so it is refused whether or not anything would be pruned. */
export function emptiedInputProblems(
  inputs: readonly RendererInput[] = [],
  recorded: readonly string[] = [],
): Problem[] {
  if (!inputs.some(({ isEmpty }) => isEmpty)) return [];
  const [known, names] = [new Set(recorded), namesOf(inputs.map(({ file }) => file))];
  // A name that fits several inputs does not say which of them had content.
  const wasFilled = (file: string): boolean => {
    const { fitting = [], distinct = 0 } = names.get(file) ?? {};
    return fitting.slice(distinct).some((name) => known.has(name));
  };
  return inputs
    .filter(({ file, isEmpty }) => isEmpty && wasFilled(file))
    .map((input) => emptied(input, 'has been emptied'));
}

function emptied({ file, hint }: RendererInput, message: string): Problem {
  const wayOut = file.endsWith('/')
    ? 'if this is intended, remove the folder, or leave a .gitkeep in it'
    : 'if this is intended, remove the file and what refers to it, or leave a comment in it';
  return { code: 'InvalidSource', file, message, hint: hint ?? wayOut };
}

/**
 * For a run that would prune: the empty inputs that seem to stand for one that had content and is gone, as a failed
 * download of a new version does. A values file may have any name, since it is often a pipe or a temporary file.
 */
export function replacedInputProblems(
  inputs: readonly RendererInput[] = [],
  recorded: readonly string[] = [],
): Problem[] {
  const names = namesOf(inputs.map(({ file }) => file));
  const present = new Set([...names.values()].flatMap(({ fitting }) => fitting));
  const vanished = new Set(
    recorded.filter((name) => !present.has(name) && !name.startsWith(KNOWN_EMPTY)).map(withoutVersion),
  );
  const isSuccessor = ({ file, isValues }: RendererInput): boolean =>
    isValues
      ? vanished.size > 0 && !recorded.includes(`${KNOWN_EMPTY}${basename(file)}`)
      : (names.get(file)?.fitting ?? []).some((name) => vanished.has(withoutVersion(name)));
  return inputs
    .filter((input) => input.isEmpty && isSuccessor(input))
    .map((input) => emptied(input, 'is empty, and seems to take the place of one that was not'));
}

function withoutVersion(name: string): string {
  return name.replace(/\d+(\.\d+)*/g, '0');
}

function filesOf(desired: Desired, emptyFiles: readonly EmptyFile[]): Set<string> {
  const files = new Set(emptyFiles.map(({ file }) => file));
  for (const { file } of desired.values()) if (file !== undefined) files.add(file);
  return files;
}

/** For each file: the names that fit it, shortest first, and the index of the first that fits no other. */
function namesOf(files: Iterable<string>): Map<string, { fitting: string[]; distinct: number }> {
  // The origin of a generated object ends with its place in the output, as in `main.jsonnet (web.service)`.
  const resolved = new Map<string, string>();
  const pathOf = (name: string): string => getOrSet(resolved, name, () => resolve(name));
  const paths = new Map([...files].map((file) => [file, pathOf(file.replace(/ \(.*\)$/s, ''))]));
  const split = [...new Set(paths.values())].map((path) => [path, path.split(sep)] as const);
  const first = split[0]?.[1] ?? [];
  let depth = 0;
  while (split.length > 0 && split.every(([, steps]) => depth < steps.length - 1 && steps[depth] === first[depth]))
    depth++;

  const counts = new Map<string, number>();
  const ends = split.map(([path, steps]) => {
    const all: string[] = [];
    for (const step of steps.toReversed()) all.push(all.length > 0 ? `${step}/${all.at(-1)}` : step);
    for (const end of all) counts.set(end, (counts.get(end) ?? 0) + 1);
    // A run of the whole project may have recorded a longer name than a run of one component would.
    const within = steps.length - depth;
    return [path, all.toSpliced(within, 0, `./${all[within - 1]}`)] as const;
  });
  const byPath = new Map(
    ends.map(([path, fitting]) => [
      path,
      { fitting, distinct: fitting.findIndex((name) => (counts.get(name) ?? 1) === 1) },
    ]),
  );
  return new Map([...paths].map(([file, path]) => [file, byPath.get(path) ?? { fitting: [], distinct: 0 }]));
}
