// POST /webhook. Anybody may send one, so the answer is given before any App is looked at, and the work is bounded.

import type { IncomingMessage, ServerResponse } from 'node:http';
import { withTimeout } from '../../base/async.ts';
import { byText, groupBy } from '../../base/collections.ts';
import { messageOf, problemsOf } from '../../base/errors.ts';
import type { IndexFunc } from '../../kube/indexer.ts';
import { respond, type WorkQueue } from '../../runtime/index.ts';
import { keyOf, type AppObject } from '../api/types.ts';
import type { ServerContext } from '../context.ts';
import type { ReportFailure } from '../notify/failures.ts';
import { textIn } from '../notify/secrets.ts';
import { repositoryIdOf } from '../sources/repository-id.ts';
import { asTenant, readSecret } from '../tenant.ts';
import { ExpiringCache } from './expiring-cache.ts';
import { webhookEventOf, type WebhookEvent } from './webhook-events.ts';

const MAX_BODY_BYTES = 2 << 20;
/** Of all the requests that are being read or verified. */
const MAX_HELD_BYTES = 32 << 20;
const BODY_TIMEOUT = 10_000;
/** As many as a repository can have webhooks on GitHub. */
const MAX_SECRETS = 20;
const SECRETS_LIFETIME = 30_000;
/** The least time between two announcements for one repository. */
const ANNOUNCEMENT_GAP = 500;

interface RepositorySecrets {
  /** The key of the repository's oldest App, which hears of a wrong signature. */
  readonly app: string | undefined;
  readonly values: Promise<string[]>;
  /** Keeps a flood of wrong signatures out of the log. */
  isRefusalReported?: boolean;
}

const byRepository: IndexFunc = (app) => {
  const { forge, source } = (app as AppObject).spec;
  return forge && source.git ? [repositoryIdOf(source.git.url)] : [];
};

/** Every replica takes webhooks for every App, since a Service may send one to any. */
export class WebhookReceiver {
  readonly #context: ServerContext;
  readonly #reportFailure: ReportFailure;
  readonly #secrets: ExpiringCache<string, RepositorySecrets>;
  readonly #announcements: WorkQueue;
  #heldBytes = 0;

  constructor(context: ServerContext, reportFailure: ReportFailure) {
    const { runtime, signal } = context;
    const { clock } = context.client;
    this.#context = context;
    this.#reportFailure = reportFailure;
    this.#secrets = new ExpiringCache(clock, SECRETS_LIFETIME);
    this.#announcements = runtime.queue('pushes', {
      workers: Infinity,
      clock,
      signal,
      firstBackoff: 1000,
      longestBackoff: 60_000,
      handle: (repository) => context.announcePush(repository).then(() => clock.sleep(ANNOUNCEMENT_GAP, signal)),
      onError: (_, error) => runtime.log.write('warn', 'cannot announce a push', { error: messageOf(error) }),
    });
  }

  start(): void {
    const { apps, runtime } = this.#context;
    apps.addEventHandler({
      onChange: (app, old) => {
        if (app?.metadata.generation === old?.metadata.generation) return;
        for (const one of [app, old]) for (const id of one ? byRepository(one) : []) this.#secrets.delete(id);
      },
    });
    // A request fails only if its sender has gone away.
    runtime.routes.set('/webhook', (request, response) => {
      this.#serve(request, response).catch(() => request.destroy());
    });
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { client, signal } = this.#context;
    const answer = (status: number, text: string): void => respond(response, status, `${text}\n`);
    if (request.method !== 'POST') return respond(response.setHeader('allow', 'POST'), 405, 'only POST is allowed\n');
    const chunks: Buffer[] = [];
    let held = 0;
    const read = async (): Promise<'whole' | 'large' | 'busy'> => {
      for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
        if (response.headersSent || this.#heldBytes + chunk.length > MAX_HELD_BYTES) return 'busy';
        if (held + chunk.length > MAX_BODY_BYTES) return 'large';
        held += chunk.length;
        this.#heldBytes += chunk.length;
        chunks.push(chunk);
      }
      return 'whole';
    };
    try {
      const outcome = await withTimeout(client.clock, BODY_TIMEOUT, signal, read);
      if (outcome !== 'whole') response.setHeader('connection', 'close');
      if (outcome === undefined) return answer(408, `the body took more than ${BODY_TIMEOUT / 1000} seconds`);
      if (outcome === 'large') return answer(413, `the body is larger than ${MAX_BODY_BYTES >> 20} MiB`);
      if (outcome === 'busy') return answer(503, 'too many webhooks are under way');
      const event = webhookEventOf(request.headers, Buffer.concat(chunks));
      if ('status' in event) return answer(event.status, event.text);
      answer(202, 'if an App has this repository and this secret, the repository will be fetched');
      await this.#verify(event);
    } finally {
      this.#heldBytes -= held;
    }
  }

  async #verify({ urls, isSignedWith }: WebhookEvent): Promise<void> {
    for (const id of new Set(urls.map(repositoryIdOf))) {
      const secrets = this.#secrets.get(id, () => this.#readSecrets(id));
      // Nothing is kept of a repository that no App has, since anybody can make up more of them.
      if (!secrets.app) this.#secrets.delete(id);
      else if ((await secrets.values).some(isSignedWith)) this.#announcements.add(id);
      else if (!secrets.isRefusalReported) {
        secrets.isRefusalReported = true;
        const message = "a webhook for the App's repository was not signed with its webhookSecret";
        this.#reportFailure(secrets.app, 'WebhookRefused', [{ code: 'WebhookRefused', message }]);
      }
    }
  }

  /** The oldest Apps' Secrets count, so that a newcomer who names the same repository displaces none. */
  #readSecrets(repository: string): RepositorySecrets {
    const { apps, client } = this.#context;
    const all = (apps.byIndex(byRepository, repository) as AppObject[]).sort(
      byText(({ metadata }) => String(metadata.creationTimestamp)),
    );
    const readerOf = ({ metadata, spec }: AppObject): string =>
      [metadata.namespace, spec.serviceAccountName, spec.forge?.secretRef.name].join('/');
    const read = async ([app]: AppObject[]): Promise<string | undefined> => {
      if (!app?.spec.forge) return undefined;
      try {
        return textIn(await readSecret(asTenant(client, app), app, app.spec.forge.secretRef), 'webhookSecret');
      } catch (error) {
        this.#reportFailure(keyOf(app.metadata), 'WebhookRefused', problemsOf(error));
        return undefined;
      }
    };
    const reads = [...groupBy(all, readerOf).values()].slice(0, MAX_SECRETS).map(read);
    const values = Promise.all(reads).then((texts) => [...new Set(texts)].flatMap((text) => text ?? []));
    return { app: all[0] && keyOf(all[0].metadata), values };
  }
}
