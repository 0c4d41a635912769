import type { Client } from './client.ts';

const REVIEW = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };

/** The name under which the server sees this client's requests. Undefined if it does not say. */
export async function whoAmI(client: Client): Promise<string | undefined> {
  if (client.policy.impersonate) return client.policy.impersonate.user;
  const response = await client
    .with({ retryTimeout: 2000, onRetry: undefined })
    .rest.send<{ status?: { userInfo?: { username?: string } } }>({
      method: 'POST',
      path: `/apis/${REVIEW.apiVersion}/selfsubjectreviews`,
      // A review is never stored. Saying so keeps it from being treated as a write.
      query: { dryRun: 'All' },
      body: () => JSON.stringify(REVIEW),
    })
    .catch(() => undefined);
  return response?.body.status?.userInfo?.username;
}
