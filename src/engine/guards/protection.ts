// `trueup.dev/protect` on a live object, or on its Namespace, stops trueup from updating or deleting the object.

import { getOrSet } from '../../base/collections.ts';
import { TrueupError, type ObjectRef } from '../../base/errors.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { NAMESPACES } from '../../kube/resource.ts';
import { isKindCalled, refTo } from '../../objects/identity.ts';
import type { ObjectMeta } from '../../objects/types.ts';
import { isSwitchedOn, PROTECT_ANNOTATION } from '../../objects/well-known.ts';
import type { SkipReason } from '../model/live-object.ts';
import type { Policy } from '../model/policy.ts';
import type { Owner } from './ownership.ts';

const BY_OWN_ANNOTATION: SkipReason = { code: 'Protected', message: `it is annotated ${PROTECT_ANNOTATION}` };
const BY_NAMESPACE: SkipReason = {
  code: 'NamespaceProtected',
  message: `its Namespace is annotated ${PROTECT_ANNOTATION}`,
};

export function checkProtectable(protectable: Policy['protectable']): void {
  const malformed = protectable?.find((entry) => !/^[A-Za-z][\w.-]*(\/[^/\s]+)?$/.test(entry));
  if (malformed !== undefined)
    throw new TrueupError({
      code: 'InvalidArgument',
      message: `"${malformed}" is not a valid entry in the list of protectable objects`,
      hint: 'write KIND or KIND/NAME',
    });
}

export function isMarkedProtected(metadata: ObjectMeta | undefined): boolean {
  return isSwitchedOn(metadata?.annotations?.[PROTECT_ANNOTATION]);
}

/** Reads each Namespace once, so it should last for one plan, run or reconcile and no longer. */
export class Protection {
  readonly #client: Client;
  readonly #protectable: Policy['protectable'];
  readonly #markOf: Owner['protectingMarkOf'];
  readonly #namespaces = new Map<string, Promise<ObjectMeta | undefined>>();

  constructor(
    client: Client,
    protectable: Policy['protectable'],
    owner?: Owner,
    knownNamespaces: Iterable<ObjectMeta> = [],
  ) {
    this.#markOf = owner?.protectingMarkOf;
    this.#client = client;
    this.#protectable = protectable;
    for (const metadata of knownNamespaces) this.#namespaces.set(metadata.name, Promise.resolve(metadata));
  }

  /** Why the object must be left as it is, if it must. */
  async reasonFor(ref: ObjectRef, metadata: ObjectMeta): Promise<SkipReason | undefined> {
    if (isMarkedProtected(metadata) && this.#isHonouredOn(ref)) return BY_OWN_ANNOTATION;
    const mark = this.#markOf?.(metadata);
    if (mark && this.#isHonouredOn(ref)) return { code: 'Protected', message: `it is marked ${mark}` };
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
