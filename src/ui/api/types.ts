// The contract of /api/v1: every route, document and event. The page imports these types.
//
// - A document that a command also prints has that command's kind and fields. So an only cluster's fields are at the
//   top, and a fleet's are under `clusters`: `document.clusters ?? [document]` reads both.
// - Every route takes `?context=NAME`, one of the session's `contexts`. The default is the session's `context`.
// - A POST has a JSON body, and the session's `csrfToken` in the header `X-CSRF-Token`.
// - A failure is an `ErrorDocument`: 400 bad input, 401 no login, 403 forbidden, 404 not found, 409 a stale plan,
//   422 cannot be done, 502 the cluster does not answer.

import type { ClusterState, ClusterStatus, ObjectEvent, RevisionComparison, RevisionContent } from '../../app/index.ts';
import type { ObjectRef, Problem } from '../../base/errors.ts';
import type {
  ApplyEvent,
  AppSummary,
  Change,
  Counts,
  FieldChange,
  ObjectStatus,
  PlannedHook,
  Revision,
} from '../../engine/index.ts';
import type { HubOverview } from '../../hub/index.ts';

export type { Change, ClusterState, ClusterStatus, Counts, FieldChange, ObjectRef, ObjectStatus, PlannedHook };
export type { ObjectEvent, Problem, Revision };

/** `{id}` is an app's `id`: two segments, which need no escaping. */
export interface Routes {
  'GET /api/v1/apps': { response: AppListDocument };
  'GET /api/v1/apps/{id}': { response: AppDocument };
  'GET /api/v1/apps/{id}/object': { query: ObjectQuery; response: ObjectDocument };
  'GET /api/v1/apps/{id}/logs': { query: LogsQuery; response: LogsDocument };
  'GET /api/v1/apps/{id}/history': { response: HistoryDocument };
  'GET /api/v1/apps/{id}/revision': { query: { revision: string }; response: RevisionDocument };
  /** Each is a revision's number, a release's ID or a commit. `to` is the latest by default. */
  'GET /api/v1/apps/{id}/diff': { query: { from: string; to?: string }; response: ComparisonDocument };
  /** Writes nothing. It is a POST since it may render a project, and sends dry runs. */
  'POST /api/v1/apps/{id}/plan': { body: ActionRequest; response: PlanDocument };
  /** Answers with one `RunEvent` a line (application/x-ndjson). The run goes on if the page leaves. */
  'POST /api/v1/apps/{id}/run': { body: RunRequest; response: RunEvent };
  'POST /api/v1/apps/{id}/pause': { body: { reason?: string }; response: OrderDocument };
  'POST /api/v1/apps/{id}/refresh': { body: Record<string, never>; response: OrderDocument };
  'GET /api/v1/hub': { response: HubDocument };
  /** Server-sent events, named as in `StreamEvents`. `app` is an `id`, and `hub=true` adds the hub. */
  'GET /api/v1/events': { query: { app?: string; hub?: 'true' }; response: StreamEvents };
  'GET /api/v1/session': { response: SessionDocument };
  /** `trueup ui` opens `/#token=TOKEN`. The page posts it here, with no CSRF header, and drops it from the address. */
  'POST /api/v1/session': { body: { token: string }; response: SessionDocument };
  'POST /api/v1/logout': { body: Record<string, never>; response: Document<'Logout'> };
  'GET /api/v1/openapi.json': { response: object };
}

export interface Document<Kind extends string> {
  readonly apiVersion: string;
  readonly kind: Kind;
  readonly warnings?: readonly Problem[];
  /** With status 200: what could not be read, or why a plan cannot run. */
  readonly errors?: readonly Problem[];
}

export interface ErrorDocument extends Document<'Error'> {
  readonly errors: readonly Problem[];
  /** With 401, on a server: where to send the browser. Add `?next=PATH`. Otherwise the user needs a new token. */
  readonly login?: string;
}

export interface SessionDocument extends Document<'Session'> {
  readonly mode: 'local' | 'server';
  readonly version: string;
  readonly user: string;
  readonly groups: readonly string[];
  readonly readOnly: boolean;
  readonly csrfToken: string;
  readonly context: string;
  /** The kubeconfig's. Empty on a server. */
  readonly contexts: readonly string[];
  /** If `trueup ui` runs in a project's folder. Each environment is an app with all the routes of one. */
  readonly project?: {
    readonly name: string;
    readonly environments: readonly { readonly name: string; readonly id: string; readonly isFleet: boolean }[];
  };
}

/** What an App of `trueup server` adds to its app. */
export interface AppObjectSummary {
  readonly namespace: string;
  readonly name: string;
  /** Of its `Ready` condition, such as `Deployed` or `AwaitingApproval`. Absent until a server has seen it. */
  readonly reason?: string | undefined;
  readonly source: { readonly url: string; readonly ref?: string | undefined; readonly path?: string | undefined };
  readonly attemptedCommit?: string | undefined;
  readonly pendingPlan?: { readonly id: string; readonly summary: string } | undefined;
  readonly appSet?: string | undefined;
  /** It deploys to another cluster, or to a fleet. */
  readonly isRemote: boolean;
}

/** `lastRun` is absent, and `health` is `unknown`, for an App that has deployed nothing. */
export interface AppRow extends Omit<AppSummary, 'lastRun'>, Partial<Pick<AppSummary, 'lastRun'>> {
  readonly id: string;
  /** One sentence: why it is not deployed or not healthy, or that it is. */
  readonly message: string;
  /** `trouble`: something is wrong. `waiting`: for a person, a window or another app. `busy`: it is on its way. */
  readonly attention: 'trouble' | 'waiting' | 'busy' | 'none';
  /** Some member differs from what was last applied. */
  readonly drifted: boolean;
  /** The ids of the apps that it waits for. They may not exist, or be hidden from this user. */
  readonly dependsOn: readonly string[];
  /** The names of its fleet's clusters. */
  readonly clusters?: readonly string[] | undefined;
  readonly appObject?: AppObjectSummary | undefined;
}

export interface AppListDocument extends Document<'AppList'> {
  readonly apps: readonly AppRow[];
  /** Set for a user who may not list every namespace: the ones that are shown. */
  readonly namespaces?: readonly string[] | undefined;
}

export type PlannedAction = 'apply' | 'rollback' | 'approve' | 'resume' | 'allow-prune';
export type AppAction = PlannedAction | 'pause' | 'refresh';

export interface Header {
  readonly app: string;
  /** These three are absent for a fleet. */
  readonly context?: string | undefined;
  readonly server?: string | undefined;
  readonly namespace?: string | undefined;
  readonly environment?: string | undefined;
}

type PerCluster<Fields> = Partial<Fields> & { readonly clusters?: readonly (Fields & { readonly cluster: string })[] };

/** `trueup status -o json`, and more. An app that has deployed nothing has no `objects`. */
export interface AppDocument extends Document<'Status'>, Header, Partial<Omit<ClusterStatus, keyof Header | 'state'>> {
  readonly clusters?: readonly ClusterStatus[];
  readonly summary: AppRow;
  /** Those that make sense now, and that this user may take. */
  readonly actions: readonly AppAction[];
  /** For a fleet: its project's, or else those of its latest release. `soak` is in milliseconds. */
  readonly waves?: readonly { readonly clusters: readonly string[]; readonly soak: number }[] | undefined;
}

/** `cluster` is needed in a fleet. An empty `group` or `namespace` may be left out. */
export interface ObjectQuery {
  readonly cluster?: string | undefined;
  readonly group?: string | undefined;
  readonly kind: string;
  readonly namespace?: string | undefined;
  readonly name: string;
}

export interface ObjectDocument extends Document<'Object'> {
  readonly object: ObjectRef;
  /** The live object, without `managedFields`, and with secret values hidden. Absent if it does not exist. */
  readonly yaml?: string | undefined;
  /** For a member that has drifted: `before` is live, `after` is what was applied, `takenFrom` is who changed it. */
  readonly drift: readonly FieldChange[];
  /** When each field manager last wrote to it, newest first. */
  readonly managers: readonly { readonly manager: string; readonly time?: string | undefined }[];
  /** Newest first. */
  readonly events: readonly ObjectEvent[];
  /** For a Pod whose logs this user may read. */
  readonly containers?: readonly string[] | undefined;
}

export interface LogsQuery {
  readonly cluster?: string | undefined;
  readonly namespace: string;
  readonly name: string;
  readonly container?: string | undefined;
  readonly previous?: 'true' | undefined;
  /** The default is 500, and the most is 5000. */
  readonly tailLines?: string | undefined;
}

/** To follow a log, ask again. */
export interface LogsDocument extends Document<'Logs'> {
  readonly container: string;
  readonly lines: readonly string[];
}

/** Revisions are oldest first. */
export type HistoryDocument = Document<'History'> & Header & PerCluster<{ readonly revisions: readonly Revision[] }>;
export type RevisionDocument = Document<'Revision'> & Header & PerCluster<RevisionContent>;
export type ComparisonDocument = Document<'RevisionComparison'> &
  Header & { readonly hasChanges: boolean } & PerCluster<RevisionComparison & { readonly counts: Counts }>;

export interface ActionRequest {
  readonly action: PlannedAction;
  /** For `rollback`: a number, a release's ID or a commit. The default is the last good one before the current. */
  readonly revision?: string | undefined;
}

export interface PlanFields {
  readonly hasChanges: boolean;
  readonly counts: Counts;
  readonly changes: readonly Change[];
  readonly hooks?: readonly PlannedHook[];
  /** The plan was too large to store whole, so it lacks fields, and perhaps objects. `counts` are complete. */
  readonly isShortened?: true;
}

/** `trueup diff -o json`, and more. */
export interface PlanDocument extends Document<'Plan'>, Header, Partial<PlanFields> {
  readonly action: PlannedAction;
  /** To send with the run. Absent if the plan cannot run, and `errors` then say why, or if this user may not run it. */
  readonly plan?: string | undefined;
  /** For `approve`: what would be deployed. */
  readonly commit?: string | undefined;
  readonly clusters?: readonly (Partial<PlanFields> & {
    readonly cluster: string;
    readonly state: 'planned' | 'unreachable';
    readonly namespace?: string;
    readonly reason?: string;
  })[];
}

/** The same request that made the plan. If planning it again gives another plan, the answer is 409 `StalePlan`. */
export interface RunRequest extends ActionRequest {
  readonly plan: string;
}

/**
 * `cluster` is empty for an app that has no fleet. An `apply` or a `rollback` reports each object, and waits for
 * readiness. The other actions are carried out by the app's sync: they only end in `done`, and the event stream shows
 * the objects change.
 */
export type RunEvent =
  | (Exclude<ApplyEvent, { type: 'replanned' | 'finished' }> & { readonly cluster: string })
  | { readonly type: 'progress'; readonly cluster: string; readonly state: ClusterState; readonly soak?: number }
  /** Always the last. */
  | {
      readonly type: 'done';
      readonly state: 'succeeded' | 'failed';
      readonly errors: readonly Problem[];
      readonly warnings: readonly Problem[];
    };

export interface OrderDocument extends Document<'Order'>, Header {
  /** Whether a sync or a server has acknowledged it. If none has, it holds for any that starts later. */
  readonly answered: boolean;
}

/** Both lists are empty in a cluster that has no hub. */
export interface HubDocument extends Document<'Hub'>, HubOverview {}
export type HubCopy = HubOverview['objects'][number]['copies'][number];

/** By the event's name. A stream starts with the whole of each thing that it is about, so a reconnect misses nothing. */
export interface StreamEvents {
  apps: AppListDocument;
  /** Rows to replace or add, and ids to remove. */
  changes: { readonly changed: readonly AppRow[]; readonly removed: readonly string[] };
  /** The whole document, whenever it changes. */
  app: AppDocument;
  hub: HubDocument;
  /** That topic cannot be read for now. Its next event ends the failure. With `status` 401 the stream ends. */
  failure: ErrorDocument & { readonly topic: 'apps' | 'app' | 'hub'; readonly status: number };
}
