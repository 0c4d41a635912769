// Asks the API server what a user may do, so that its authorizer stays the only policy.

import { limiter } from '../base/async.ts';
import type { Client } from './client.ts';
import type { Resource } from './resource.ts';

const REVIEW = { apiVersion: 'authorization.k8s.io/v1', kind: 'SelfSubjectAccessReview' };
const CONCURRENCY = 32;
/** A user of one namespace is refused in every other, so refusals are asked about less often. */
const REFUSAL_LASTS = 3;

export interface Access {
  readonly verb: string;
  readonly resource: Pick<Resource, 'group' | 'plural'>;
  readonly subresource?: string;
  /** The default is every namespace. */
  readonly namespace?: string | undefined;
  readonly name?: string;
}

/** One user's rights. An answer is kept for as long as a cache may be stale. */
export class AccessReviews {
  readonly #client: Client;
  readonly #answers = new Map<string, { until: number; isAllowed: Promise<boolean> }>();

  constructor(client: Client) {
    this.#client = client.with({ limit: limiter(CONCURRENCY) });
  }

  allows({ verb, resource: { group, plural }, subresource, namespace, name }: Access): Promise<boolean> {
    const { clock, timings } = this.#client;
    const key = [verb, group, plural, subresource, namespace, name].join('/');
    const known = this.#answers.get(key);
    if (known && clock.now() < known.until) return known.isAllowed;

    const resourceAttributes = { verb, group, resource: plural, subresource, namespace, name };
    const answer = { until: Infinity, isAllowed: this.#ask(resourceAttributes) };
    this.#answers.set(key, answer);
    answer.isAllowed.then(
      (isAllowed) => (answer.until = clock.now() + timings.staleAfter * (isAllowed ? 1 : REFUSAL_LASTS)),
      () => this.#answers.delete(key),
    );
    return answer.isAllowed;
  }

  /** Asks about the whole cluster first, since one such answer then serves for every namespace. */
  async allowsListing(resource: Resource, namespace: string | undefined): Promise<boolean> {
    if (await this.allows({ verb: 'list', resource })) return true;
    return Boolean(namespace) && resource.namespaced && this.allows({ verb: 'list', resource, namespace });
  }

  async #ask(resourceAttributes: object): Promise<boolean> {
    const { body } = await this.#client.rest.send<{ status?: { allowed?: boolean } }>({
      method: 'POST',
      path: `/apis/${REVIEW.apiVersion}/selfsubjectaccessreviews`,
      // A review is never stored. Saying so keeps it from being treated as a write.
      query: { dryRun: 'All' },
      body: () => JSON.stringify({ ...REVIEW, spec: { resourceAttributes } }),
    });
    return body.status?.allowed === true;
  }
}
