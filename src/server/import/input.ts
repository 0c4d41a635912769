// The objects of the other tool that an import works from.

import { getOrSet } from '../../base/collections.ts';
import { failOn } from '../../base/errors.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client, ListRequest } from '../../kube/client.ts';
import { discover } from '../../kube/discovery.ts';
import { at, equal, own, stringAt } from '../../objects/data/values.ts';
import { keyFor, kindKeyOf, objectKey, refOf, splitApiVersion, type GroupKind } from '../../objects/identity.ts';
import { originOf, placeOf, setOrigin } from '../../objects/origin.ts';
import { bytesIn, isSecret } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';

type KindTest = (kind: GroupKind) => boolean;

export class PeerObjects {
  readonly #byKey: ReadonlyMap<string, KubeObject>;
  readonly #byKind = new Map<string, KubeObject[]>();

  /** Of two with one name, the later counts. */
  constructor(objects: readonly KubeObject[]) {
    this.#byKey = new Map(objects.map((object) => [objectKey(object), object]));
  }

  get all(): KubeObject[] {
    return [...this.#byKey.values()];
  }

  ofKind(kind: string): KubeObject[] {
    return getOrSet(this.#byKind, kind, () => this.all.filter((object) => kindKeyOf(object) === kind));
  }

  find(kind: string, namespace: string, name: string): KubeObject | undefined {
    return this.#byKey.get(keyFor(kind, namespace, name));
  }
}

export const namespaceOf = ({ metadata }: KubeObject): string => metadata.namespace ?? '';

/** The text of a Secret's or a ConfigMap's key, as a file or a cluster has it. */
export function dataIn(object: KubeObject, key: string): string | undefined {
  const text = own(isSecret(object) ? object.stringData : object.data, key);
  return typeof text === 'string' ? text : isSecret(object) ? bytesIn(object, key)?.toString() : undefined;
}

export function inNamespace(object: KubeObject, namespace: string): KubeObject {
  if (object.metadata.namespace) return object;
  const [placed, origin] = [{ ...object, metadata: { ...object.metadata, namespace } }, originOf(object)];
  if (origin) setOrigin(placed, origin);
  return placed;
}

/** Those of `loaded` that are of the tool's kinds, or that it may refer to. */
export function fromFiles(loaded: readonly object[], isOwnKind: KindTest, namespace: string): KubeObject[] {
  const isNamed = (item: object): item is KubeObject =>
    ['apiVersion', 'kind', 'metadata.name'].every((path) => stringAt(item, path)) &&
    typeof (at(item, 'metadata.namespace') ?? '') === 'string';
  const isPeers = (item: object): boolean =>
    isOwnKind({ ...splitApiVersion(stringAt(item, 'apiVersion') ?? ''), kind: stringAt(item, 'kind') ?? '' });
  const invalid = (item: object) => ({ code: 'InvalidObject', ...placeOf(originOf(item)) });
  const message = 'needs a kind, a metadata.name and any metadata.namespace as text';
  failOn(loaded.filter((item) => isPeers(item) && !isNamed(item)).map((item) => ({ ...invalid(item), message })));

  const objects = loaded
    .filter(isNamed)
    .filter((object) => isPeers(object) || ['Secret', 'ConfigMap'].includes(kindKeyOf(object)))
    .map((object) => inNamespace(object, namespace));
  const last = new PeerObjects(objects);
  const isContradicted = (object: KubeObject): boolean =>
    !equal(object.spec, last.find(kindKeyOf(object), namespaceOf(object), object.metadata.name)?.spec);
  failOn(
    objects.filter(isContradicted).map((object) => ({
      ...invalid(object),
      code: 'DuplicateObject',
      object: refOf(object),
      message: 'is declared twice, and the two differ',
      hint: "import one cluster's files at a time",
    })),
  );
  return objects;
}

/** What is in `namespace` may refer to other namespaces, so those are listed too, if that is allowed. */
export async function listKinds(
  client: Client,
  isWanted: KindTest,
  { namespace, labelSelector }: ListRequest,
): Promise<KubeObject[]> {
  const lists = (await discover(client))
    .kinds()
    .filter(isWanted)
    .map(async (resource) => {
      const everywhere = client.list(resource, { labelSelector });
      if (!namespace) return (await everywhere).items;
      const own = () => client.list(resource, { namespace, labelSelector });
      return ((await everywhere.catch(tolerate(403))) ?? (await own())).items;
    });
  return (await Promise.all(lists)).flat();
}
