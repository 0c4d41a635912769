// Turns specs and renderings into plain data and back. V8's serializer keeps what is shared shared, and large integers
// whole, but it drops functions and what the loaders hide on objects and lists.

import type { AppSpec, Fleet, Rendering } from '../../app/index.ts';
import { getOrSet } from '../../base/collections.ts';
import type { DesiredState } from '../../engine/index.ts';
import type { Path } from '../../objects/data/path.ts';
import { emptyFilesOf, withEmptyFiles, type EmptyFile } from '../../objects/empty-files.ts';
import { originOf, placeOf, setOrigin, type DocumentText, type Origin } from '../../objects/origin.ts';
import { scrubberForValues, type Scrub } from '../../objects/redact.ts';
import { inputsOf, withInputs, type RendererInput } from '../../objects/renderer-inputs.ts';
import type { KubeObject } from '../../objects/types.ts';
import { lineFinderFor } from '../../objects/yaml/documents.ts';
import { ProjectEnvironment } from '../../sources/index.ts';

type Project = ProjectEnvironment['project'];

export interface PackedSpec extends Omit<AppSpec, 'source'> {
  /** Only as much of the project as names the environment, and says where it goes. */
  readonly project?: Omit<Project, 'origin'> & { readonly origin: PackedOrigin };
  readonly environment?: string | undefined;
}

export interface PackedRendering extends Pick<Rendering, 'provisional'> {
  readonly desired: ReadonlyMap<string, Omit<DesiredState, 'objects'> & { readonly objects: PackedList }>;
  readonly whole: ReadonlyMap<string, PackedList>;
  readonly origins: ReadonlyMap<object, PackedOrigin>;
}

interface PackedList {
  readonly items: object[];
  readonly emptyFiles: readonly EmptyFile[];
  readonly inputs: readonly RendererInput[] | undefined;
}

interface PackedOrigin extends Pick<Origin, 'file' | 'render' | 'generated' | 'scrubbed' | 'itemPath'> {
  readonly line: number | undefined;
  readonly document: PackedDocument | undefined;
}

interface PackedDocument extends Omit<DocumentText, 'lineAt'> {
  readonly firstLine: number;
}

/** The server parses a document to find a field's line. In a longer one, a problem names the object's first line. */
const LONGEST_DOCUMENT = 256 * 1024;

export function packSpec({ source, fleet, ...rest }: AppSpec, nameOf: (file: string) => string): PackedSpec {
  const packed = { ...rest, fleet: fleet && { ...fleet, placeOf: undefined } };
  if (!source.environment) return packed;
  const { project, name: environment, settings } = source.environment;
  const { context, server, namespace } = settings;
  const { apiVersion, kind, name, folder, origin } = project;
  const environments = environment === undefined ? {} : { [environment]: { context, server, namespace } };
  const outline = { apiVersion, kind, name, folder: nameOf(folder), components: {}, environments };
  const renamed = { ...origin, file: nameOf(origin.file) };
  return { ...packed, environment, project: { ...outline, origin: packOrigin(renamed, new Map()) } };
}

export function unpackSpec({ project, environment: name, fleet, ...rest }: PackedSpec): AppSpec {
  const origin = project && unpackOrigin(project.origin, new Map());
  const environment = project && origin && new ProjectEnvironment({ ...project, origin }, name);
  const placeOfRule: Fleet['placeOf'] = (path) => placeOf(origin, ['environments', name ?? '', ...path]);
  return {
    ...rest,
    fleet: fleet && { ...fleet, placeOf: placeOfRule },
    source: { app: rest.name, environment, overrides: { files: [], settings: [] }, isRemote: true },
  };
}

export function packRendering({ desired, whole, provisional }: Rendering): PackedRendering {
  const [origins, documents] = [new Map<object, PackedOrigin>(), new Map<DocumentText, PackedDocument>()];
  const pack = (list: readonly object[]): PackedList => {
    for (const object of list) {
      const origin = originOf(object);
      if (origin && !origins.has(object)) origins.set(object, packOrigin(origin, documents));
    }
    return { items: [...list], emptyFiles: emptyFilesOf(list), inputs: inputsOf(list) };
  };
  return {
    desired: mapped(desired, (state) => ({ ...state, objects: pack(state.objects) })),
    whole: mapped(whole, pack),
    provisional,
    origins,
  };
}

export function unpackRendering({ desired, whole, provisional, origins }: PackedRendering): Rendering {
  const scrubs = new Map<unknown, Scrub>();
  for (const [object, origin] of origins) setOrigin(object, unpackOrigin(origin, scrubs));
  return {
    desired: mapped(desired, (state) => ({ ...state, objects: unpackList(state.objects) })),
    whole: mapped(whole, (list) => unpackList(list) as KubeObject[]),
    provisional,
  };
}

function unpackList({ items, emptyFiles, inputs }: PackedList): object[] {
  if (emptyFiles.length > 0) withEmptyFiles(items, emptyFiles);
  return inputs ? withInputs(items, inputs) : items;
}

/** The items of a list share their document. */
function packOrigin(origin: Origin, documents: Map<DocumentText, PackedDocument>): PackedOrigin {
  const { file, render, generated, scrubbed, itemPath, document } = origin;
  const known = { file, render, generated, scrubbed, itemPath };
  if (!document || document.text.length > LONGEST_DOCUMENT)
    return { ...known, line: origin.lineOf([]), document: undefined };
  const { lineAt, ...text } = document;
  return {
    ...known,
    line: undefined,
    document: getOrSet(documents, document, () => ({ ...text, firstLine: lineAt(0) })),
  };
}

function unpackOrigin(packed: PackedOrigin, scrubs: Map<unknown, Scrub>): Origin {
  const { file, render, generated, scrubbed } = packed;
  const scrub = scrubbed && getOrSet(scrubs, scrubbed, () => scrubberForValues(scrubbed));
  return { file, render, generated, scrub, lineOf: lineFinderOf(packed) };
}

/** The server keeps one of these for each object, so it holds little, and parses nothing until a field is asked for. */
function lineFinderOf({ line, document, itemPath }: PackedOrigin): Origin['lineOf'] {
  if (!document) return () => line;
  let find: Origin['lineOf'] | undefined;
  return (path: Path) => (find ??= lineFinderFor(document, document.firstLine))([...(itemPath ?? []), ...path]);
}

function mapped<From, To>(map: ReadonlyMap<string, From>, change: (value: From) => To): Map<string, To> {
  return new Map([...map].map(([key, value]) => [key, change(value)]));
}
