// Parameters come in named layers, which merge deeply: the last layer wins. Pure.

import type { Problem } from '../base/errors.ts';
import { child, formatPath, type Location, type Path } from '../objects/data/path.ts';
import { copyOf, drop, isMap, own, type JsonObject } from '../objects/data/values.ts';
import { joinPatches } from '../objects/merging/merge-patch.ts';
import type { RendererInput } from '../objects/renderer-inputs.ts';
import { parseDocuments } from '../objects/yaml/documents.ts';
import { resolvePlain } from '../objects/yaml/scalars.ts';

export interface Layer {
  /** Such as `environment prod`. */
  readonly name: string;
  readonly params: JsonObject;
  readonly placeOf?: (path: Path) => string | undefined;
  /** For a values file. */
  readonly input?: RendererInput;
  /** The parameters that were encrypted in their file, are a whole file or come from a cluster, and so are never shown. */
  readonly decrypted?: JsonObject | undefined;
  readonly isSetting?: boolean;
  /** It is for one component, and not inherited by all. */
  readonly isOwn?: boolean;
  readonly mayBeUnused?: boolean;
  /** Where it has numbers that were written as integers. */
  readonly integers?: readonly Location[];
}

const INTEGERS = Symbol('integers');

export function mergeLayers(layers: readonly Layer[]): JsonObject {
  const params = joinPatches(...layers.map((layer) => layer.params));
  return Object.defineProperty(params, INTEGERS, { value: layers.flatMap(({ integers = [] }) => integers) });
}

/** Where a setting has put an integer. Only Helm tells those from other numbers, so they are hidden on the map. */
export function integersOf(params: JsonObject): readonly Location[] {
  return (params as { [INTEGERS]?: readonly Location[] })[INTEGERS] ?? [];
}

export function withoutParams(params: JsonObject, paths: readonly Location[]): JsonObject {
  if (paths.length === 0) return params;
  const copy = copyOf(params);
  for (const path of paths) drop(path.slice(0, -1).reduce<unknown>(child, copy), [String(path.at(-1))]);
  return Object.defineProperty(copy, INTEGERS, { value: integersOf(params) });
}

/** Where a layer sets a parameter, as a problem names it. */
export function placeIn({ placeOf }: Layer, path: Path): Pick<Problem, 'file' | 'line'> {
  const [, file, line] = /^(.+?)(?::(\d+))?$/s.exec(placeOf?.(path) ?? '') ?? [];
  return { ...(file && { file }), ...(line && { line: Number(line) }) };
}

/** Each merged value, with the layer that set it. A decrypted value is hidden. */
export function explainLayers(
  layers: readonly Layer[],
): { key: string; value: unknown; from: string; place: string | undefined }[] {
  const leaves = (value: unknown, path: string[]): [string[], unknown][] =>
    isMap(value) && (path.length === 0 || Object.keys(value).length > 0)
      ? Object.entries(value).flatMap(([key, item]) => leaves(item, [...path, key]))
      : [[path, value]];
  return leaves(mergeLayers(layers), []).map(([path, value]) => {
    const layer = layers.findLast(({ params }) => path.reduce<unknown>(own, params) !== undefined);
    // A setting for one item of a list copies the others from the layers before it.
    const givers = layer?.isSetting && Array.isArray(value) ? layers : [layer];
    const isSecret = givers.some((one) => path.reduce<unknown>(own, one?.decrypted) !== undefined);
    return {
      key: formatPath(path),
      value: isSecret ? '(hidden)' : value,
      from: layer?.name ?? '',
      place: layer?.placeOf?.(path),
    };
  });
}

/** One parameter that a run sets. */
export interface Setting {
  /** The name of its layer. */
  readonly name: string;
  /** Undefined for every component. */
  readonly component: string | undefined;
  readonly path: Location;
  readonly value: unknown;
  readonly form:
    | 'text' // Its type depends on the value that it replaces.
    | 'typed' // Its integers stay integers in a chart, as do those of a text.
    | 'plain' // It is like a value in a values file.
    | 'files'; // It names a file or a list of files, until `readOverrides` puts their texts there.
}

export function filesOf({ form, value }: Setting): string[] {
  return form === 'files' ? ([value].flat() as string[]) : [];
}

/** The setting, with something else in the place of each file that it names. */
export function withFiles(setting: Setting, replace: (file: string) => string): Setting {
  if (setting.form !== 'files') return setting;
  const replaced = filesOf(setting).map((file) => replace(file));
  return { ...setting, value: Array.isArray(setting.value) ? replaced : replaced[0] };
}

/** What one run adds to a project's parameters: values files, and then settings. */
export interface Overrides {
  readonly files: readonly Layer[];
  readonly settings: readonly Setting[];
}

/** Adds a layer for each file, and for each setting that applies to `component`. */
export function withSettings(layers: readonly Layer[], { files, settings }: Overrides, component?: string): Layer[] {
  const all = [...layers, ...files];
  for (const setting of settings.filter((one) => [undefined, component].includes(one.component))) {
    const { name, path, form } = setting;
    const before = mergeLayers(all);
    const value =
      form === 'text'
        ? valueOf(setting.value as string, `${name} ${formatPath(path)}`, path.map(String).reduce<unknown>(own, before))
        : setting.value;
    const layerOf = (item: unknown): Layer => ({
      name,
      params: patchFor(path, item, before) as JsonObject,
      isSetting: true,
      isOwn: setting.component !== undefined,
    });
    // As in Helm, a map that is given for a key as JSON replaces the one that was there.
    if (form === 'plain' && path.length > 0 && isMap(value)) all.push(layerOf(null));
    const layer = layerOf(value);
    const integers = form === 'text' || form === 'typed' ? integersIn(value, path) : [];
    all.push({ ...layer, integers, decrypted: form === 'files' ? layer.params : undefined });
  }
  return all;
}

/** Lists do not merge, so the patch for an item has all of its list, padded with nulls. */
function patchFor([step, ...rest]: Location, value: unknown, before: unknown, isInList = false): unknown {
  if (step === undefined) return value;
  if (typeof step === 'string')
    return { ...(isInList && isMap(before) && before), [step]: patchFor(rest, value, own(before, step), isInList) };
  const list: unknown[] = Array.isArray(before) ? before : [];
  const padded = Array.from<unknown, unknown>(
    { length: Math.max(list.length, step + 1) },
    (_, index) => list[index] ?? null,
  );
  return padded.with(step, patchFor(rest, value, list[step], true));
}

export function integersIn(value: unknown, path: Location = []): Location[] {
  if (typeof value === 'bigint' || Number.isSafeInteger(value)) return [path];
  const entries = Array.isArray(value) ? [...value.entries()] : Object.entries(isMap(value) ? value : {});
  return entries.flatMap(([key, item]) => integersIn(item, [...path, key]));
}

/** Keeps the type of the replaced value, and never respells text: `tag=1.10` must not become 1.1. */
function valueOf(text: string, where: string, replaced: unknown): unknown {
  if (typeof replaced === 'string' && !text.startsWith('"')) return text;
  if (/^[[{"]/.test(text)) return parseDocuments(`- ${text}`, where).flatMap(({ value }) => value)[0];
  const value = resolvePlain(text);
  if (typeof replaced === typeof value && !Number.isNaN(value) && value !== null) return value;
  return /^(true|false|null|-?(0|[1-9]\d*))$/.test(text) ? value : text;
}
