// Where a process keeps its certificates: in memory, and with a Service also in a Secret that its replicas share.

import { checkSecret, SecretStore } from '../../engine/index.ts';
import type { Client, NamespacedName } from '../../kube/client.ts';
import type { InformerCache } from '../../kube/informer-cache.ts';
import { SECRETS } from '../../kube/resource.ts';
import { equal, mapValues } from '../../objects/data/values.ts';
import type { KubeObject, OwnerReference } from '../../objects/types.ts';
import { installationLabels, type Log } from '../../runtime/index.ts';
import {
  CERTIFICATE_SECRET,
  certificatesIn,
  expiryOf,
  rotated,
  secretDataOf,
  secretNameFor,
  type Certificates,
} from './certificates.ts';
import type { Endpoint } from './webhooks.ts';

export interface CertificateStoreOptions {
  readonly endpoint: Endpoint;
  readonly cache: InformerCache;
  readonly log: Log;
  readonly owners: () => Promise<OwnerReference[]>;
}

export class CertificateStore {
  /** The last that were fit for use. They outlast a Secret that is deleted or spoilt, and restore it. */
  certificates: Certificates | undefined;
  readonly #options: CertificateStoreOptions;
  readonly #host: string;
  readonly #secretName: Required<NamespacedName> | undefined;

  constructor(options: CertificateStoreOptions) {
    const { endpoint, cache } = options;
    const { service } = endpoint;
    this.#options = options;
    this.#host = service ? `${service.name}.${service.namespace}.svc` : endpoint.url.hostname.replace(/^\[|\]$/g, '');
    this.#secretName = service && { namespace: service.namespace, name: secretNameFor(service) };
    if (this.#secretName) cache.informerFor(SECRETS, this.#secretName);
  }

  /** Takes the certificates from the Secret. Returns false if it has none, and throws if it must be left alone. */
  read(): boolean {
    const secret = this.#secret();
    if (secret) checkSecret(CERTIFICATE_SECRET, secret);
    const stored = this.#secretName ? secret && certificatesIn(secret, this.#host) : this.certificates;
    this.certificates = stored ?? this.certificates;
    return stored !== undefined;
  }

  /** Takes the step of a rotation that is due, or makes up for a lost Secret. Of replicas that race, the first wins. */
  async renew(client: Client, isSettled: boolean): Promise<void> {
    const { certificateLifetime } = client.timings;
    const [secret, isStored, now] = [this.#secret(), this.read(), client.clock.now()];
    const issue = async () => (await import('./issue.ts')).issueCertificate(this.#host, now, certificateLifetime);
    const before = this.certificates;
    const rotation = { now, certificateLifetime, issue, isSettled: isSettled && isStored, isForced: !isStored };
    const after = await rotated(before, rotation);
    if (this.#secretName) {
      if (!(await this.#write(client, this.#secretName, after, secret))) return;
    } else this.certificates = after;
    if (before && !isStored)
      this.#options.log.write('warn', 'certificate restored', { secret: this.#secretName?.name });
    if (after.current.cert !== before?.current.cert)
      this.#options.log.write('info', before ? 'certificate renewed' : 'certificate issued', {
        host: this.#host,
        expires: new Date(expiryOf(after.current)).toISOString(),
      });
  }

  #secret(): KubeObject | undefined {
    return this.#secretName && this.#options.cache.get(SECRETS, this.#secretName);
  }

  /** Returns whether this process has changed the Secret. */
  async #write(
    client: Client,
    name: Required<NamespacedName>,
    certificates: Certificates,
    live: KubeObject | undefined,
  ): Promise<boolean> {
    const { endpoint, cache, owners } = this.#options;
    const data = secretDataOf(certificates);
    if (
      equal(
        live?.data,
        mapValues(data, (bytes) => bytes.toString('base64')),
      )
    )
      return false;
    const store = new SecretStore(client, CERTIFICATE_SECRET);
    const content = {
      ...name,
      labels: installationLabels(endpoint.service?.name ?? ''),
      ownerReferences: await owners(),
      data,
    };
    // Unlike a create, an apply can be allowed for one name alone.
    const written = await store.write(content, live?.metadata, {
      verb: live ? 'update' : 'apply',
      shouldYield: () => true,
    });
    const stored = await store.get(name);
    if (stored) cache.assume(SECRETS, stored);
    this.read();
    return written !== undefined;
  }
}
