// Parameters come in named layers, which merge deeply: the last layer wins. Pure.

import { formatPath, type Path } from '../objects/data/path.ts';
import { isMap, own, type JsonObject } from '../objects/data/values.ts';
import { joinPatches, patchAt } from '../objects/merging/merge-patch.ts';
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
  /** The parameters that were encrypted in their file. */
  readonly decrypted?: JsonObject | undefined;
}

export function mergeLayers(layers: readonly Layer[]): JsonObject {
  return joinPatches(...layers.map(({ params }) => params));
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
    const isSecret = path.reduce<unknown>(own, layer?.decrypted) !== undefined;
    return {
      key: formatPath(path),
      value: isSecret ? '(hidden)' : value,
      from: layer?.name ?? '',
      place: layer?.placeOf?.(path),
    };
  });
}

/** One parameter, given as text. Its type depends on the value that it replaces. */
export interface Setting {
  /** The name of its layer. */
  readonly name: string;
  /** Undefined for every component. */
  readonly component: string | undefined;
  readonly path: readonly string[];
  readonly text: string;
}

/** What one run adds to a project's parameters: values files, and then settings. */
export interface Overrides {
  readonly files: readonly Layer[];
  readonly settings: readonly Setting[];
}

/** Adds a layer for each file, and for each setting that applies to `component`. */
export function withSettings(layers: readonly Layer[], { files, settings }: Overrides, component?: string): Layer[] {
  const all = [...layers, ...files];
  for (const { name, path, text } of settings.filter((setting) => [undefined, component].includes(setting.component))) {
    const value = valueOf(text, `${name} ${formatPath(path)}`, path.reduce<unknown>(own, mergeLayers(all)));
    all.push({ name, params: patchAt(path, value) });
  }
  return all;
}

/** Keeps the type of the replaced value, and never respells text: `tag=1.10` must not become 1.1. */
function valueOf(text: string, where: string, replaced: unknown): unknown {
  if (typeof replaced === 'string' && !text.startsWith('"')) return text;
  if (/^[[{"]/.test(text)) return parseDocuments(`- ${text}`, where).flatMap(({ value }) => value)[0];
  const value = resolvePlain(text);
  if (typeof replaced === typeof value && !Number.isNaN(value) && value !== null) return value;
  return /^(true|false|null|-?(0|[1-9]\d*))$/.test(text) ? value : text;
}
