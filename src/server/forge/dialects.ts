// How the APIs of GitHub, GitLab and Gitea differ. Paths are within the repository. Pure.

import * as z from 'zod';
import type { AppState } from '../notify/app-state.ts';
import type { ForgeSpec } from './address.ts';

export interface PullRequest {
  readonly number: number;
  readonly base: string;
  readonly branch: string;
  readonly head: string;
  /** Its author needed no right to push to the repository. */
  readonly isFromFork: boolean;
  /** If the list says so. */
  readonly mergeBase?: string | undefined;
}

export interface ForgeComment {
  readonly id: number;
  readonly author: number | undefined;
  readonly body: string;
}

export interface CommitStatus {
  readonly context: string;
  readonly state: AppState['phase'];
  readonly description: string;
}

interface Dialect {
  readonly statusBody: (status: CommitStatus) => object;
  /** The open ones, newest first. */
  readonly pullRequestsPath: string;
  readonly pullRequest: z.ZodType<PullRequest>;
  readonly mergeBase: (pull: PullRequest) => { path: string; schema: z.ZodType<string> };
  readonly commentsPath: (number: number) => string;
  readonly comment: z.ZodType<ForgeComment>;
  readonly commentEdit: (number: number, id: number) => { method: string; path: string };
}

export const COMMIT_ID = /^([0-9a-f]{40}|[0-9a-f]{64})$/;

const commit = z.string().regex(COMMIT_ID);
const withId = z.object({ id: z.int() }).nullish();
const side = z.object({ ref: z.string(), sha: z.string(), repo: withId });

const github: Dialect = {
  statusBody: (status) => status,
  pullRequestsPath: '/pulls?state=open',
  pullRequest: z
    .object({ number: z.int(), base: side, head: side, merge_base: z.string().nullish() })
    .transform(({ number, base, head, merge_base }) => ({
      number,
      base: base.ref,
      branch: head.ref,
      head: head.sha,
      // On Gitea, whoever can read a repository can push to refs/for/BRANCH. Such a head is in it, but is no branch.
      isFromFork: !head.repo || head.repo.id !== base.repo?.id || head.ref.startsWith('refs/'),
      mergeBase: commit.safeParse(merge_base).data,
    })),
  mergeBase: ({ base, head }) => ({
    path: `/compare/${encodeURIComponent(base)}...${encodeURIComponent(head)}?per_page=1`,
    schema: z.object({ merge_base_commit: z.object({ sha: commit }) }).transform((one) => one.merge_base_commit.sha),
  }),
  commentsPath: (number) => `/issues/${number}/comments`,
  comment: z
    .object({ id: z.int(), body: z.string().nullish(), user: withId })
    .transform(({ id, body, user }) => ({ id, body: body ?? '', author: user?.id })),
  commentEdit: (_, id) => ({ method: 'PATCH', path: `/issues/comments/${id}` }),
};

const gitlab: Dialect = {
  statusBody: ({ context, state, description }) => ({
    name: context,
    state: state === 'failure' ? 'failed' : state,
    description,
  }),
  pullRequestsPath: '/merge_requests?state=opened',
  pullRequest: z
    .object({
      iid: z.int(),
      target_branch: z.string(),
      source_branch: z.string(),
      sha: z.string().nullable(),
      source_project_id: z.int().nullable(),
      target_project_id: z.int(),
    })
    .transform((one) => ({
      number: one.iid,
      base: one.target_branch,
      branch: one.source_branch,
      head: one.sha ?? '',
      isFromFork: one.source_project_id !== one.target_project_id,
    })),
  mergeBase: ({ base, head }) => ({
    path: `/repository/merge_base?refs[]=${encodeURIComponent(base)}&refs[]=${encodeURIComponent(head)}`,
    schema: z.object({ id: commit }).transform(({ id }) => id),
  }),
  commentsPath: (number) => `/merge_requests/${number}/notes`,
  comment: z
    .object({ id: z.int(), body: z.string(), author: withId })
    .transform(({ id, body, author }) => ({ id, body, author: author?.id })),
  commentEdit: (number, id) => ({ method: 'PUT', path: `/merge_requests/${number}/notes/${id}` }),
};

export const DIALECTS: Readonly<Record<ForgeSpec['type'], Dialect>> = { github, gitlab, gitea: github };
