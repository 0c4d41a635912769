// Kubernetes lets a few keyed lists repeat a key, such as one container port under two names. Pure.

import { EVERY_ITEM, locate, valuesAt, type Location, type Path } from './data/path.ts';
import { own } from './data/values.ts';
import { kindKeyOf } from './identity.ts';
import { podTemplatePath } from './pods.ts';
import type { KubeObject } from './types.ts';

export interface KeyedList {
  /** Containers are named, since admission may add others before them. */
  readonly path: Path;
  readonly items: readonly unknown[];
  readonly keyOf: (item: unknown) => string;
}

type Place = readonly [path: Path, keyOf: KeyedList['keyOf']];

const keyedBy =
  (field: string) =>
  (item: unknown): string =>
    JSON.stringify([own(item, field)]);
const portKey = (port: unknown): string => JSON.stringify([own(port, 'containerPort'), own(port, 'protocol') ?? 'TCP']);

const IN_POD_SPEC: readonly Place[] = [
  [['imagePullSecrets'], keyedBy('name')],
  [['hostAliases'], keyedBy('ip')],
  ...['initContainers', 'containers'].flatMap((list): Place[] => [
    [[list, EVERY_ITEM, 'ports'], portKey],
    [[list, EVERY_ITEM, 'env'], keyedBy('name')],
  ]),
];

export function listsWithRepeatedKeys(object: KubeObject): KeyedList[] {
  const kind = kindKeyOf(object);
  const template = podTemplatePath(kind);
  const places: Place[] = template ? IN_POD_SPEC.map(([path, keyOf]) => [[...template, 'spec', ...path], keyOf]) : [];
  if (kind === 'ServiceAccount') places.push([['secrets'], keyedBy('name')]);
  const byName = (location: Location): Path =>
    location.map((step, index) =>
      typeof step === 'number' ? { name: own(valuesAt(object, location.slice(0, index + 1))[0], 'name') } : step,
    );
  return places.flatMap(([path, keyOf]) =>
    locate(object, path).flatMap((location) => {
      const [items] = valuesAt(object, location);
      const repeats = Array.isArray(items) && new Set(items.map(keyOf)).size < items.length;
      return repeats ? { path: byName(location), items, keyOf } : [];
    }),
  );
}
