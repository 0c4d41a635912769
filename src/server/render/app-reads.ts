// What the server reads from clusters for one rendering, always with the App's own clients.

import { TrueupError } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import { answerRead, type RelayedAnswer, type RelayedRead } from '../../kube/relayed-client.ts';
import { resourcePath, SECRETS } from '../../kube/resource.ts';
import { mapAt, stringAt } from '../../objects/data/values.ts';
import { readSecret } from '../tenant.ts';
import type { JobCluster, JobResult } from './protocol.ts';
import type { ObjectRead, RenderRequest } from './types.ts';

const MAY_HOLD_PARAMS = /^\/api\/v1\/namespaces\/[^/]+\/(secrets|configmaps)\/[^/]+$/;
/** A plugin's identity would have sops start a program. */
const AGE_IDENTITY = /\bAGE-SECRET-KEY-(PQ-)?1[0-9A-Z]+/g;

export class AppReads {
  readonly #request: RenderRequest;
  readonly #targets: readonly Client[];
  readonly #signal: AbortSignal;
  readonly #seen: (Pick<ObjectRead, 'client' | 'resourceVersion'> & { path: string })[] = [];

  constructor(request: RenderRequest, targets: readonly Client[], signal: AbortSignal) {
    this.#request = request;
    this.#targets = targets;
    this.#signal = signal;
  }

  async answer(cluster: JobCluster, read: RelayedRead): Promise<RelayedAnswer> {
    const client = cluster === 'home' ? this.#request.home : this.#targets[cluster];
    if (!client) return { problems: [{ code: 'Unexpected', message: 'the renderer asked for an unknown cluster' }] };
    const answer = await answerRead(client.with({ signal: this.#signal }), read);
    const resourceVersion =
      'response' in answer ? stringAt(answer.response.body, 'metadata.resourceVersion') : undefined;
    if (MAY_HOLD_PARAMS.test(read.path)) this.#seen.push({ path: read.path, client, resourceVersion });
    return answer;
  }

  /** Adds to the inputs those of the objects that parameters were looked for in. A chart's lookups are not among them. */
  recordParams(params: JobResult['params']): void {
    for (const one of params) {
      const wanted = resourcePath(one.resource, one.namespace, one.name);
      for (const { path, ...seen } of this.#seen) if (path === wanted) this.#record({ ...one, ...seen });
    }
  }

  async ageIdentities(): Promise<string[]> {
    const { app, home } = this.#request;
    const { secretRef } = app.spec.decryption ?? {};
    if (!secretRef) return [];
    const read = { resource: SECRETS, namespace: app.metadata.namespace, name: secretRef.name, client: home };
    const secret = await readSecret(home.with({ signal: this.#signal }), app, secretRef).catch((error: unknown) => {
      const isMissing = error instanceof TrueupError && error.code === 'SecretNotFound';
      if (isMissing) this.#record({ ...read, resourceVersion: undefined });
      throw error;
    });
    this.#record({ ...read, resourceVersion: secret.metadata.resourceVersion });
    // Without the NULs, a file that was saved as UTF-16 reads as ASCII.
    const texts = Object.values(mapAt(secret, 'data')).map((value) => atob(String(value)).replaceAll('\0', ''));
    const identities = texts.flatMap((text) => text.replace(/^\s*#.*/gm, '').match(AGE_IDENTITY) ?? []);
    if (identities.length > 0) return identities;
    const message = `spec.decryption names the Secret ${read.namespace}/${read.name}, which holds no age identity`;
    throw new TrueupError({ code: 'InvalidIdentity', message, hint: 'store what age-keygen prints in it' });
  }

  #record(read: ObjectRead): void {
    const { objects } = this.#request.inputs;
    const isSame = ({ client, resource, namespace, name }: ObjectRead): boolean =>
      client === read.client &&
      resource.kind === read.resource.kind &&
      namespace === read.namespace &&
      name === read.name;
    if (!objects.some(isSame)) objects.push(read);
  }
}
