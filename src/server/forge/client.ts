// One repository's API, with one token.

import * as z from 'zod';
import { attempt } from '../../base/errors.ts';
import { checkStatus, deliveryFailure, type OutboundClient, type OutboundRequest } from '../notify/http.ts';
import type { ForgeAddress } from './address.ts';
import { DIALECTS, type CommitStatus, type ForgeComment, type PullRequest } from './dialects.ts';

interface Page<Value> {
  readonly value: Value;
  readonly hasNext: boolean;
  readonly etag: string | undefined;
}

/** Gitea sends no more than 50. */
const PAGE_SIZE = 50;
const MAX_PULL_REQUEST_PAGES = 4;
const MAX_COMMENT_PAGES = 40;

export class ForgeClient {
  readonly #http: OutboundClient;
  readonly #address: ForgeAddress;
  readonly #token: string;
  readonly #signal: AbortSignal;
  /** The answers that are polled, by path, for their ETags. */
  readonly #polled = new Map<string, Page<unknown>>();
  #user: number | undefined;

  constructor(http: OutboundClient, address: ForgeAddress, token: string, signal: AbortSignal) {
    if (/[^!-~]/.test(token)) throw deliveryFailure("the forge's token has a space, or a character that is not ASCII");
    this.#http = http;
    this.#address = address;
    this.#token = token;
    this.#signal = signal;
  }

  get #dialect() {
    return DIALECTS[this.#address.type];
  }

  async setStatus(commit: string, status: CommitStatus): Promise<void> {
    const request = this.#request('POST', `/statuses/${commit}`, this.#dialect.statusBody(status));
    const response = await this.#http.send(request, this.#signal);
    // GitLab refuses to make a status pending that is so already.
    if (status.state === 'pending' && response.status === 400 && response.body.includes('Cannot transition')) return;
    checkStatus(request, response);
  }

  /** The newest of those that are open. */
  async pullRequests(): Promise<PullRequest[]> {
    const { pullRequestsPath, pullRequest } = this.#dialect;
    const pageAt = (query: string) => this.#poll(`${pullRequestsPath}&${query}`, z.array(pullRequest).max(PAGE_SIZE));
    return (await readPages(pageAt, MAX_PULL_REQUEST_PAGES)).items;
  }

  async defaultBranch(): Promise<string> {
    return (await this.#poll('', z.object({ default_branch: z.string() }))).value.default_branch;
  }

  /** The newest commit that the pull request has in common with its base. */
  async mergeBaseOf(pull: PullRequest): Promise<string> {
    const { path, schema } = this.#dialect.mergeBase(pull);
    return pull.mergeBase ?? (await this.#read(this.#request('GET', path), schema)).value;
  }

  /** Those by the token's user. Anybody else's may look the same, and an administrator's token could edit it. */
  async ownComments(number: number): Promise<ForgeComment[]> {
    const { commentsPath, comment } = this.#dialect;
    const whoAmI = this.#request('GET', '/user', undefined, '');
    const user = (this.#user ??= (await this.#read(whoAmI, z.object({ id: z.int() }))).value.id);
    const own = z.array(comment).transform((all) => all.filter(({ author }) => author === user));
    const pageAt = (query: string) => this.#read(this.#request('GET', `${commentsPath(number)}?${query}`), own);
    const { items, isWhole } = await readPages(pageAt, MAX_COMMENT_PAGES);
    if (isWhole) return items;
    throw deliveryFailure(`pull request ${number} has more than ${MAX_COMMENT_PAGES * PAGE_SIZE} comments`);
  }

  /** Edits the comment with this ID, or without one makes a new one. */
  async writeComment(number: number, id: number | undefined, body: string): Promise<void> {
    const { commentsPath, commentEdit } = this.#dialect;
    const { method, path } =
      id === undefined ? { method: 'POST', path: commentsPath(number) } : commentEdit(number, id);
    const request = this.#request(method, path, { body });
    checkStatus(request, await this.#http.send(request, this.#signal));
  }

  #request(method: string, path: string, body?: object, within = this.#address.repository): OutboundRequest {
    const url = new URL(this.#address.api + within + path);
    const headers = { authorization: `Bearer ${this.#token}`, accept: 'application/json' };
    return { peer: `${method} ${url.origin}${url.pathname}`, method, url, headers, body: body && JSON.stringify(body) };
  }

  async #poll<Value>(path: string, schema: z.ZodType<Value>): Promise<Page<Value>> {
    const known = this.#polled.get(path) as Page<Value> | undefined;
    const page = await this.#read(this.#request('GET', path), schema, known);
    this.#polled.set(path, page);
    return page;
  }

  async #read<Value>(request: OutboundRequest, schema: z.ZodType<Value>, known?: Page<Value>): Promise<Page<Value>> {
    const headers = { ...request.headers, ...(known?.etag && { 'if-none-match': known.etag }) };
    const response = await this.#http.send({ ...request, headers }, this.#signal);
    if (known && response.status === 304) return known;
    checkStatus(request, response);
    const parsed = schema.safeParse(attempt((): unknown => JSON.parse(response.body.toString())));
    if (!parsed.success)
      throw deliveryFailure(
        `${request.peer} does not answer like the API of ${this.#address.type}`,
        'check forge.type and forge.url',
      );
    return {
      value: parsed.data,
      hasNext: String(response.headers.link).includes('rel="next"'),
      etag: response.headers.etag,
    };
  }
}

/** Pages are asked for by number, since a link could lead the token elsewhere. */
async function readPages<Item>(
  pageAt: (query: string) => Promise<Page<Item[]>>,
  most: number,
): Promise<{ items: Item[]; isWhole: boolean }> {
  let items: Item[] = [];
  for (let page = 1; page <= most; page++) {
    const { value, hasNext } = await pageAt(`per_page=${PAGE_SIZE}&limit=${PAGE_SIZE}&page=${page}`);
    items = items.concat(value);
    if (!hasNext) return { items, isWhole: true };
  }
  return { items, isWhole: false };
}
