// `trueup.dev/protect` on a live object, or on its Namespace, takes the object out of trueup's hands.

import { getOrSet } from '../../base/collections.ts';
import { TrueupError } from '../../base/errors.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { NAMESPACES } from '../../kube/resource.ts';
import { isKindCalled, refTo } from '../../objects/identity.ts';
import { isSwitchedOn, PROTECT_ANNOTATION } from '../../objects/well-known.ts';
import type { KubeObject, ObjectMeta, ObjectRef } from '../../objects/types.ts';
import { isMarkedKeep } from './ownership.ts';

/** Where the annotation is honoured, as `KIND` or `KIND/NAME`. Undefined is everywhere. */
export type Protectable = readonly string[] | undefined;

export const BY_NAMESPACE = `its Namespace is annotated ${PROTECT_ANNOTATION}`;

export function checkProtectable(protectable: Protectable): void {
  const malformed = protectable?.find((entry) => !/^[A-Za-z][\w.-]*(\/[^/\s]+)?$/.test(entry));
  if (malformed !== undefined)
    throw new TrueupError({ message: `"${malformed}" cannot be protectable`, hint: 'write KIND or KIND/NAME' });
}

export function isMarkedProtected(metadata: ObjectMeta | undefined): boolean {
  return isSwitchedOn(metadata?.annotations?.[PROTECT_ANNOTATION]);
}

/** Whether the object itself says that it must not be deleted. */
export function isSpared({ metadata }: KubeObject): boolean {
  return isMarkedKeep(metadata) || isMarkedProtected(metadata);
}

/** Reads each Namespace once, when it is first asked about. */
export class Protection {
  readonly #client: Client;
  readonly #protectable: Protectable;
  readonly #namespaces = new Map<string, Promise<ObjectMeta | undefined>>();

  constructor(client: Client, protectable: Protectable, knownNamespaces: Iterable<ObjectMeta> = []) {
    this.#client = client;
    this.#protectable = protectable;
    for (const metadata of knownNamespaces) this.#namespaces.set(metadata.name, Promise.resolve(metadata));
  }

  /** With no memory, for when a plan is carried out: a person may have read it for minutes. */
  afresh(client: Client): Protection {
    return new Protection(client, this.#protectable);
  }

  isProtectedItself(ref: ObjectRef, metadata: ObjectMeta): boolean {
    return isMarkedProtected(metadata) && this.#isHonouredOn(ref);
  }

  /** Why the object must be left as it is, if it must. */
  async reasonFor(ref: ObjectRef, metadata: ObjectMeta): Promise<string | undefined> {
    if (this.isProtectedItself(ref, metadata)) return `it is annotated ${PROTECT_ANNOTATION}`;
    const name = ref.namespace;
    if (!name || !(this.#isHonouredOn(ref) || this.#isHonouredOn(refTo(NAMESPACES, { name })))) return undefined;
    const namespace = await getOrSet(this.#namespaces, name, async () => {
      const live = await this.#client.get(NAMESPACES, { name }, { metadataOnly: true }).catch(tolerate(403));
      return live?.metadata;
    });
    return isMarkedProtected(namespace) ? BY_NAMESPACE : undefined;
  }

  #isHonouredOn(ref: ObjectRef): boolean {
    const matches = (entry: string): boolean => {
      const [kind = '', name = ref.name] = entry.split('/');
      return name === ref.name && isKindCalled(ref, kind);
    };
    return this.#protectable?.some(matches) ?? true;
  }
}
