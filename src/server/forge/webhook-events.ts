// Reads the webhooks of GitHub, GitLab and Gitea. Pure.

import { createHmac, hash, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { attempt } from '../../base/errors.ts';
import { stringAt } from '../../objects/data/values.ts';

/** All that is taken from a webhook. */
export interface WebhookEvent {
  /** The repository's, for https and for ssh. */
  readonly urls: readonly string[];
  readonly isSignedWith: (secret: string) => boolean;
}

interface Sender {
  readonly eventHeader: string;
  readonly events: readonly string[];
  readonly urlPaths: readonly string[];
  readonly proofHeader: string;
  readonly proof: (secret: string, body: Buffer, payload: string) => string;
}

const LONGEST_URL = 512;

const hmac = (secret: string, text: Buffer | string): string => createHmac('sha256', secret).update(text).digest('hex');
const LIKE_GITHUB = { events: ['push', 'pull_request'], urlPaths: ['repository.clone_url', 'repository.ssh_url'] };

/** Gitea is first, since it sends GitHub's headers too. Of a form, it signs only the payload. */
const SENDERS: readonly Sender[] = [
  {
    ...LIKE_GITHUB,
    eventHeader: 'x-gitea-event',
    proofHeader: 'x-gitea-signature',
    proof: (secret, _, payload) => hmac(secret, payload),
  },
  {
    ...LIKE_GITHUB,
    eventHeader: 'x-github-event',
    proofHeader: 'x-hub-signature-256',
    proof: (secret, body) => `sha256=${hmac(secret, body)}`,
  },
  {
    eventHeader: 'x-gitlab-event',
    events: ['Push Hook', 'Tag Push Hook', 'Merge Request Hook'],
    urlPaths: ['project.git_http_url', 'project.git_ssh_url'],
    proofHeader: 'x-gitlab-token',
    proof: (secret) => secret,
  },
];

/** Refusals depend on the request alone, so they can be told to anybody. */
export function webhookEventOf(
  headers: IncomingHttpHeaders,
  body: Buffer,
): WebhookEvent | { status: number; text: string } {
  const sender = SENDERS.find(({ eventHeader }) => headers[eventHeader]);
  if (!sender) return { status: 400, text: 'this is not a webhook from GitHub, GitLab or Gitea' };
  if (!sender.events.includes(String(headers[sender.eventHeader])))
    return { status: 200, text: 'only pushes and pull requests are of interest' };
  const given = headers[sender.proofHeader];
  if (!given) return { status: 401, text: 'the webhook has no secret' };

  const isForm = headers['content-type']?.startsWith('application/x-www-form-urlencoded');
  const payload = isForm ? (new URLSearchParams(body.toString()).get('payload') ?? '') : body.toString();
  const document = attempt((): unknown => JSON.parse(payload));
  const urls = sender.urlPaths.flatMap((path) => stringAt(document, path) ?? []);
  if (urls.length === 0 || urls.some(({ length }) => length > LONGEST_URL))
    return { status: 400, text: 'the body is not JSON that names a repository' };
  // Hashes have one length, so the comparison does not even reveal the secret's.
  const digest = (text: string): Buffer => hash('sha256', text, 'buffer');
  const isSignedWith = (secret: string): boolean =>
    timingSafeEqual(digest(String(given)), digest(sender.proof(secret, body, payload)));
  return { urls, isSignedWith };
}
