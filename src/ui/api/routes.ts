// Every route of the API, with what it takes. The OpenAPI description is made from this table.

import * as z from 'zod';
import { TrueupError } from '../../base/errors.ts';
import type { Call } from './call.ts';
import { pauseApp, refreshApp } from './orders.ts';
import { postPlan } from './plans.ts';
import { getDiff, getHistory, getHub, getLogs, getObject, getRevision, getAppList } from './reads.ts';
import { getApp } from './status.ts';
import type { Routes } from './types.ts';

export type RouteKey = keyof Routes;

type InputOf<Key extends RouteKey> = Routes[Key] extends { query: infer Query }
  ? Query
  : Routes[Key] extends { body: infer Body }
    ? Body
    : object;

export interface Route<Key extends RouteKey> {
  readonly summary: string;
  /** Its query, or for a POST its body. */
  readonly input: z.ZodObject & z.ZodType<InputOf<Key>>;
  /** It changes something, so it is refused if the site is read-only, and goes on if the page leaves. */
  readonly acts?: true;
  /** Absent where the answer is a stream or is about the session, which the site writes itself. */
  readonly answer?: (call: Call, input: InputOf<Key>) => Promise<Routes[Key]['response']>;
}

const MOST_LOG_LINES = 5000;

const none = z.strictObject({});
const name = z.string().min(1).max(1024);
const optional = z.string().max(1024).optional();
const cluster = optional.describe('In a fleet, the name of the cluster.');
const revision = z
  .string()
  .regex(/^(\d{1,9}|[\da-f]{4,64}|[\da-f]{8}\.\d+)$/, "must be a revision's number, a release's ID or a commit")
  .describe("A revision's number, a release's ID or a commit.");
const plan = z.strictObject({
  action: z.enum(['apply', 'rollback', 'approve', 'resume', 'allow-prune']),
  revision: revision.optional(),
});
const tailLines = z
  .string()
  .refine((text) => /^[1-9]\d*$/.test(text) && Number(text) <= MOST_LOG_LINES, `must be from 1 to ${MOST_LOG_LINES}`);

export const ROUTES: { readonly [Key in RouteKey]: Route<Key> } = {
  'GET /api/v1/apps': { summary: 'List the apps that the user may see', input: none, answer: getAppList },
  'GET /api/v1/apps/{id}': {
    summary: "Read an app's status, with its objects as a tree",
    input: none,
    answer: (call) => getApp(call),
  },
  'GET /api/v1/apps/{id}/object': {
    summary: "Read one object of an app's tree, with its drift and its Events",
    input: z.strictObject({ cluster, group: optional, kind: name, namespace: optional, name }),
    answer: getObject,
  },
  'GET /api/v1/apps/{id}/logs': {
    summary: "Read the end of the log of one of an app's Pods",
    input: z.strictObject({
      cluster,
      namespace: name,
      name,
      container: name.optional(),
      previous: z.literal('true').optional(),
      tailLines: tailLines.optional(),
    }),
    answer: getLogs,
  },
  'GET /api/v1/apps/{id}/history': { summary: "List an app's revisions", input: none, answer: getHistory },
  'GET /api/v1/apps/{id}/revision': {
    summary: 'Read the objects of a revision',
    input: z.strictObject({ revision }),
    answer: getRevision,
  },
  'GET /api/v1/apps/{id}/diff': {
    summary: 'Compare two revisions',
    input: z.strictObject({ from: revision, to: revision.optional() }),
    answer: getDiff,
  },
  'POST /api/v1/apps/{id}/plan': { summary: 'Show what an action would write', input: plan, answer: postPlan },
  'POST /api/v1/apps/{id}/run': {
    summary: 'Carry out exactly the plan that was shown, and follow its progress',
    input: plan.extend({ plan: name.describe("The plan's ID.") }),
    acts: true,
  },
  'POST /api/v1/apps/{id}/pause': {
    summary: "Pause an app's sync",
    input: z.strictObject({ reason: z.string().trim().max(500).optional() }),
    acts: true,
    answer: pauseApp,
  },
  'POST /api/v1/apps/{id}/refresh': {
    summary: "Have an App's source fetched at once",
    input: none,
    acts: true,
    answer: refreshApp,
  },
  'GET /api/v1/hub': { summary: "List the hub's objects by cluster", input: none, answer: getHub },
  'GET /api/v1/events': {
    summary: 'Follow the list of apps, and optionally one app and the hub',
    input: z.strictObject({
      app: z
        .string()
        .regex(/^[\w.-]+\/[\w.-]+$/, "must be an app's id")
        .optional(),
      hub: z.literal('true').optional(),
    }),
  },
  'GET /api/v1/session': { summary: 'Read who is signed in, and what the site offers', input: none },
  'POST /api/v1/session': {
    summary: 'Exchange a one-time token for a session',
    input: z.strictObject({ token: name }),
  },
  'POST /api/v1/logout': { summary: 'End the session in this browser', input: none },
  'GET /api/v1/openapi.json': { summary: 'Read this description', input: none },
};

/** `id` is empty for a route that is about no app. */
export function matchRoute(method: string | undefined, path: string): { key: RouteKey; id: string } | undefined {
  const [, id = '', rest = ''] = /^\/api\/v1\/apps\/([\w.-]+\/[\w.-]+)(\/\w+)?$/.exec(path) ?? [];
  const key = `${method} ${id ? `/api/v1/apps/{id}${rest}` : path}`;
  return Object.hasOwn(ROUTES, key) ? { key: key as RouteKey, id } : undefined;
}

export function parseInput<Key extends RouteKey>(key: Key, given: unknown): InputOf<Key> {
  const result = (ROUTES[key].input as z.ZodType<InputOf<Key>>).safeParse(given);
  if (result.success) return result.data;
  throw new TrueupError(
    result.error.issues.map(({ path, message }) => ({
      code: 'InvalidArgument',
      message: path.length > 0 ? `${path.join('.')}: ${message}` : message,
    })),
  );
}
