// Reads and writes the Secrets in which trueup keeps its own records. See docs/reference/formats.md.

import { TrueupError } from '../../base/errors.ts';
import { FORMAT_ANNOTATION, refuseNewer } from '../../base/formats.ts';
import { ApiError, hasStatus } from '../../kube/api-error.ts';
import type { Client, ListRequest, NamespacedName } from '../../kube/client.ts';
import { SECRETS } from '../../kube/resource.ts';
import { retryOnConflict } from '../../kube/retry-on-conflict.ts';
import { NEVER_STORED, Writer } from '../../kube/writer.ts';
import { mapAt } from '../../objects/data/values.ts';
import { mergePatch } from '../../objects/merging/merge-patch.ts';
import type { KubeObject, ObjectMeta, OwnerReference } from '../../objects/types.ts';
import { rejectedError } from '../model/rejections.ts';

/** What all the Secrets of one purpose have in common. */
export interface SecretType {
  /** The Secrets' `type`. */
  readonly type: string;
  /** For messages, such as "the app's sync record". */
  readonly description: string;
  /** The version that this release writes to the annotation `trueup.dev/format`, for a type that has it. */
  readonly format?: number;
  readonly immutable?: boolean;
  /** Throws if a Secret that has been read must be neither used nor overwritten. */
  readonly check?: (secret: KubeObject) => unknown;
  /** Called if a Secret cannot be created because its namespace is missing. The default is to fail with the 404. */
  readonly ensureNamespace?: (client: Client, where: { namespace: string }) => Promise<void>;
}

/** What a write sets. The Secret's other labels and annotations stay. */
export interface SecretContent extends Required<NamespacedName> {
  readonly labels?: Readonly<Record<string, string>>;
  /** Null removes an annotation. */
  readonly annotations?: Readonly<Record<string, string | null>> | undefined;
  readonly ownerReferences?: OwnerReference[];
  readonly data?: Readonly<Record<string, Buffer>>;
}

export interface SecretWriteOptions {
  /**
   * - `update`, the default, replaces all of the data. On a large Secret it takes a quarter of a patch's time.
   * - `patch` keeps the keys that the content lacks.
   * - `apply` is a server-side apply, whether or not the Secret exists.
   */
  readonly verb?: 'update' | 'patch' | 'apply';
  /** Asked after a conflict, with the Secret as it then is. The default is to write over it. */
  readonly shouldYield?: (current: KubeObject | undefined) => boolean;
}

// Strict validation parses a body twice, and these bodies hold nothing that a user wrote.
const WRITE = { metadataOnly: true, fieldValidation: 'Ignore' } as const;

/**
 * Every write either creates or has a precondition, so one that was delayed on its way cannot land after a later
 * one. A Secret of another type or a newer format is refused, and no rejection shows a Secret's data.
 */
export class SecretStore {
  readonly #writer: Writer;
  readonly #type: SecretType;

  constructor(client: Client, type: SecretType) {
    this.#writer = new Writer(client);
    this.#type = type;
  }

  async get(name: NamespacedName): Promise<KubeObject | undefined> {
    const secret = await this.#writer.get(SECRETS, name);
    if (secret) checkSecret(this.#type, secret);
    return secret;
  }

  /** The Secrets are not checked. */
  async list(options: ListRequest): Promise<KubeObject[]> {
    return (await this.#writer.list(SECRETS, options)).items;
  }

  /**
   * Writes over `live`, the Secret as it was last seen, or creates it if that is undefined. After a conflict, it reads
   * the Secret and tries again. Returns the new metadata, or undefined if `shouldYield` said to give up.
   */
  write(
    content: SecretContent,
    live: ObjectMeta | undefined,
    { verb = 'update', shouldYield }: SecretWriteOptions = {},
  ): Promise<ObjectMeta | undefined> {
    const secret = this.#secretOf(content);
    const attempt = async (conflicts: number): Promise<ObjectMeta | undefined> => {
      if (conflicts === 0) return this.#send(secret, live, verb);
      const current = await this.get(content);
      // The conflict may be with our own write, which was repeated because its answer was lost.
      if (current && contains(current, secret)) return current.metadata;
      return shouldYield?.(current) ? undefined : this.#send(secret, current?.metadata, verb);
    };
    const isConflict = (error: unknown): boolean => hasStatus(error, 404, 409) && !isNamespaceMissing(error);
    return retryOnConflict(this.#writer, attempt, { isConflict }).catch((error: unknown) =>
      isNamespaceMissing(error) ? Promise.reject(error) : this.#fail(error, secret),
    );
  }

  /**
   * Changes a Secret that has not been read, for writers that each own some annotations, or all of the data. The
   * precondition is that the Secret has our type and format. Returns false if it does not exist.
   */
  async patch(content: Omit<SecretContent, 'labels'>): Promise<boolean> {
    const secret = this.#secretOf(content);
    const pathOf = (key: string): string => `/metadata/annotations/${key.replace('/', '~1')}`;
    const patch = [
      { op: 'test', path: '/type', value: this.#type.type },
      { op: 'test', path: pathOf(FORMAT_ANNOTATION), value: String(this.#type.format) },
      // A JSON Patch fails to remove a key that is not there, so the key is always added first.
      ...Object.entries(content.annotations ?? {}).flatMap(([key, value]) => [
        { op: 'add', path: pathOf(key), value: value ?? '' },
        ...(value === null ? [{ op: 'remove', path: pathOf(key) }] : []),
      ]),
      ...(content.data ? [{ op: 'add', path: '/data', value: secret.data }] : []),
    ];
    try {
      await this.#writer.patch(SECRETS, content, patch, WRITE);
      return true;
    } catch (error) {
      if (hasStatus(error, 404)) return false;
      // The server does not say which test failed, and reading the Secret does.
      if (hasStatus(error, 422)) await this.get(content);
      return this.#fail(error, secret);
    }
  }

  /** The precondition is the UID alone, so that somebody's new label does not keep the Secret. */
  async delete({ namespace = '', name, uid }: ObjectMeta): Promise<void> {
    await this.#writer
      .delete(SECRETS, { namespace, name, uid })
      .catch((error: unknown) => this.#fail(error, this.#secretOf({ namespace, name })));
  }

  /** A webhook may quote the stored Secret as well as what was sent, so that is read in order to hide it. */
  async #fail(error: unknown, object: KubeObject): Promise<never> {
    if (!(error instanceof ApiError)) throw error;
    const reading = this.#writer.with({ retryTimeout: 0 }).get(SECRETS, object.metadata);
    throw rejectedError(error, { object }, await reading.catch(() => undefined));
  }

  #secretOf({ namespace, name, labels = {}, annotations, ownerReferences, data = {} }: SecretContent): KubeObject {
    const { type, format, immutable } = this.#type;
    const marks = { ...annotations, ...(format && { [FORMAT_ANNOTATION]: String(format) }) };
    return {
      apiVersion: 'v1',
      kind: 'Secret',
      type,
      ...(immutable && { immutable }),
      metadata: {
        namespace,
        name,
        labels,
        annotations: marks as Record<string, string>,
        ...(ownerReferences && { ownerReferences }),
      },
      data: Object.fromEntries(Object.entries(data).map(([key, bytes]) => [key, bytes.toString('base64')])),
    };
  }

  async #send(secret: KubeObject, live: ObjectMeta | undefined, verb: SecretWriteOptions['verb']): Promise<ObjectMeta> {
    const writer = this.#writer;
    const resourceVersion = live?.resourceVersion ?? NEVER_STORED;
    const conditional = { ...secret, metadata: { ...secret.metadata, resourceVersion } };
    const whole = mergePatch({ metadata: { ...live, managedFields: undefined } }, secret) as KubeObject;
    const send = (): ReturnType<Writer['create']> => {
      if (verb === 'apply') return writer.apply(SECRETS, conditional, WRITE);
      if (!live) return writer.create(SECRETS, whole, WRITE);
      return verb === 'patch' ? writer.patch(SECRETS, live, conditional, WRITE) : writer.update(SECRETS, whole, WRITE);
    };
    const { body } = await send().catch(async (error: unknown) => {
      if (!isNamespaceMissing(error) || !this.#type.ensureNamespace) throw error;
      await this.#type.ensureNamespace(writer, { namespace: error.details.name });
      return send();
    });
    return body.metadata;
  }
}

/** The checks of `SecretStore.get`, for a Secret that came from an informer. */
export function checkSecret({ type, description, format, check }: SecretType, secret: KubeObject): void {
  const { namespace, name, annotations } = secret.metadata;
  check?.(secret);
  if (format) refuseNewer(description, annotations?.[FORMAT_ANNOTATION] ?? format, format);
  if (secret.type !== type)
    throw new TrueupError({
      code: 'AlreadyOwned',
      message: `the Secret ${namespace}/${name} exists, and is not ${description}`,
    });
}

function isNamespaceMissing(error: unknown): error is ApiError {
  return hasStatus(error, 404) && error.details.resource === 'namespaces';
}

function contains(current: KubeObject, wanted: KubeObject): boolean {
  return ['metadata.labels', 'metadata.annotations', 'data'].every((path) =>
    Object.entries(mapAt(wanted, path)).every(([key, value]) => (mapAt(current, path)[key] ?? null) === value),
  );
}
