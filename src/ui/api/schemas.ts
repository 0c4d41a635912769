// The shapes of the answers, for the OpenAPI description. The tests check every answer that they get against these.

import * as z from 'zod';
import { API_VERSION } from '../../base/formats.ts';
import type { RouteKey } from './routes.ts';

export const named = z.registry<{ id: string }>();

function define<Schema extends z.ZodType>(id: string, schema: Schema): Schema {
  named.add(schema as z.ZodType, { id });
  return schema;
}

const [text, count, flag, yes] = [z.string(), z.int(), z.boolean(), z.literal(true)];
const texts = z.array(text);
const oneOf = (words: string) => z.enum(words.split(' '));
/** The fields of the second shape may be absent. */
const shape = (required: z.ZodRawShape, optional: z.ZodRawShape = {}) =>
  z.object(required).extend(z.object(optional).partial().shape);

const object = define('ObjectRef', shape({ group: text, kind: text, namespace: text, name: text }));
const problem = define(
  'Problem',
  shape({ code: text, message: text }, { hint: text, object, cluster: text, clusters: texts, file: text, line: count }),
);
const problems = z.array(problem);
const action = oneOf('create update adopt replace delete keep release unchanged');
const counts = define('Counts', shape(Object.fromEntries(action.options.map((name) => [name, count]))));
const field = define(
  'FieldChange',
  shape(
    { path: text, type: oneOf('add remove change reorder') },
    { before: z.unknown(), after: z.unknown(), hidden: yes, generated: yes, takenFrom: texts },
  ),
);
const changes = z.array(
  define('Change', shape({ action, object, fields: z.array(field), notes: texts }, { unchecked: text, code: text })),
);
const hook = define('Hook', shape({ object, event: text }, { component: text }));
const rollout = shape({ id: text, clusters: texts });
const commit = shape({ id: text }, { subject: text, author: text, email: text, tag: text, dirty: yes });
const revision = define(
  'Revision',
  shape(
    {
      number: count,
      release: text,
      time: text,
      state: oneOf('succeeded failed waiting'),
      objects: count,
      changed: counts,
    },
    { ready: flag, description: text, commit, user: text, rollout, rolledBack: yes },
  ),
);
const lastRun = oneOf('running succeeded failed');

const appObject = shape(
  { namespace: text, name: text, source: shape({ url: text }, { ref: text, path: text }), isRemote: flag },
  { reason: text, attemptedCommit: text, pendingPlan: shape({ id: text, summary: text }), appSet: text },
);
const row = define(
  'App',
  shape(
    {
      id: text,
      name: text,
      namespace: text,
      objects: count,
      age: text,
      health: oneOf('healthy suspended progressing degraded unknown'),
      sync: oneOf('none running paused refused rolled-back held failing stopped dead unknown'),
      message: text.describe('Why it is not deployed or not healthy, or that it is.'),
      attention: oneOf('trouble waiting busy none'),
      drifted: flag,
      dependsOn: texts,
    },
    {
      lastRun,
      updated: text,
      created: text,
      healthReason: text,
      syncReason: text,
      commit: text,
      clusters: texts,
      appObject,
    },
  ),
);

const objectStatus: z.ZodType = define(
  'ObjectStatus',
  shape(
    {
      object,
      state: oneOf('ready progressing failed terminating missing unknown'),
      message: text,
      children: z.array(z.lazy(() => objectStatus)),
    },
    { suspended: yes, drift: text, kept: yes, protected: text },
  ),
);
const place = { namespace: text, name: text };
const sync = define(
  'SyncStatus',
  shape(
    { state: oneOf('running paused stopped'), source: text, problems },
    {
      commit: text,
      refused: shape({ problems }, { commit: text }),
      waiting: shape({ reason: text, message: text }, { commit: text }),
      heldPrune: shape({ id: text, count, objects: z.array(object) }, { appSize: count }),
      protectable: texts,
      pending: shape({ count, objects: z.array(object) }),
      owner: shape({ ...place, uid: text }, { lease: shape(place), hasAccepted: flag }),
      paused: text,
      dead: shape({}, { lastRenewed: text }),
      unconfirmed: text,
      differsFromSource: yes,
      sourceCommit: text,
    },
  ),
);
const status = {
  lastRun,
  revision: shape({ number: count, release: text }, { ready: flag, description: text, rollout }),
  rolledBack: shape({ number: count }, { description: text }),
  sync,
  ready: flag,
  drifted: flag,
  objects: z.array(objectStatus),
};

const document = (kind: string, required: z.ZodRawShape, optional: z.ZodRawShape = {}) =>
  define(
    `${kind}Document`,
    shape(
      { apiVersion: z.literal(API_VERSION), kind: z.literal(kind), ...required },
      { warnings: problems, errors: problems, ...optional },
    ),
  );
/** An only cluster's fields are at the top, and a fleet's are under `clusters`. */
const appDocument = (kind: string, perCluster: z.ZodRawShape, required: z.ZodRawShape = {}, more: z.ZodRawShape = {}) =>
  document(
    kind,
    { app: text, ...required },
    {
      context: text,
      server: text,
      namespace: text,
      environment: text,
      clusters: z.array(shape({ cluster: text }, perCluster)),
      ...Object.fromEntries(Object.entries(perCluster).filter(([name]) => !(name in required) && name !== 'app')),
      ...more,
    },
  );

const appList = document('AppList', { apps: z.array(row) }, { namespaces: texts });
const actions = oneOf('apply rollback approve resume allow-prune pause refresh');
const app = appDocument(
  'Status',
  {
    ...status,
    app: text,
    namespace: text,
    release: text,
    reason: text,
    state: oneOf('ready written drifted failed behind absent unreachable'),
  },
  { summary: row, actions: z.array(actions) },
  { waves: z.array(shape({ clusters: texts, soak: z.number() })) },
);
const copy = shape({ cluster: text, status: text }, { ready: flag, message: text, replicas: count });
const hub = document('Hub', {
  clusters: z.array(shape({ name: text }, { ready: flag, message: text })),
  objects: z.array(shape({ object, ready: flag, message: text, copies: z.array(copy) })),
});
const order = document('Order', { app: text, answered: flag });
const session = document(
  'Session',
  {
    mode: oneOf('local server'),
    version: text,
    user: text,
    groups: texts,
    readOnly: flag,
    csrfToken: text,
    context: text,
    contexts: texts,
  },
  { project: shape({ name: text, environments: z.array(shape({ name: text, id: text, isFleet: flag })) }) },
);
const manifests = z.array(z.record(text, z.unknown()));
const event = (type: string, required: z.ZodRawShape, optional: z.ZodRawShape = {}) =>
  shape({ type: z.literal(type), cluster: text, ...required }, optional);

export const failure = document('Error', {}, { login: text });

export const RESPONSES: Readonly<Record<RouteKey, z.ZodType>> = {
  'GET /api/v1/apps': appList,
  'GET /api/v1/apps/{id}': app,
  'GET /api/v1/apps/{id}/object': document(
    'Object',
    {
      object,
      drift: z.array(field),
      managers: z.array(shape({ manager: text }, { time: text })),
      events: z.array(shape({ type: text, reason: text, message: text, count, time: text, source: text })),
    },
    { yaml: text, containers: texts },
  ),
  'GET /api/v1/apps/{id}/logs': document('Logs', { container: text, lines: texts }),
  'GET /api/v1/apps/{id}/history': appDocument('History', { revisions: z.array(revision) }),
  'GET /api/v1/apps/{id}/revision': appDocument('Revision', { revision, objects: manifests, hooks: manifests }),
  'GET /api/v1/apps/{id}/diff': appDocument(
    'RevisionComparison',
    { from: revision, to: revision, hasChanges: flag, counts, changes },
    { hasChanges: flag },
  ),
  'POST /api/v1/apps/{id}/plan': appDocument(
    'Plan',
    {
      hasChanges: flag,
      counts,
      changes,
      hooks: z.array(hook),
      isShortened: yes,
      context: text,
      server: text,
      namespace: text,
      state: oneOf('planned unreachable'),
      reason: text,
    },
    { action: actions },
    { plan: text.describe('Absent if it cannot run, or if the user may not run it.'), commit: text },
  ),
  'POST /api/v1/apps/{id}/run': define(
    'RunEvent',
    z.union([
      event(
        'progress',
        { state: oneOf('queued writing soaking unchanged written ready removed failed halted') },
        { soak: z.number() },
      ),
      event('locked', { holder: text }),
      event('outcome', { object, action, state: oneOf('done failed skipped unknown') }, { reason: text, code: text }),
      event('hook', { object, event: text, state: oneOf('running succeeded failed') }, { component: text, log: texts }),
      event('waiting', { object, message: text }),
      event('settled', { object, state: oneOf('ready gone') }),
      event('warning', { warning: problem }),
      shape({ type: z.literal('done'), state: oneOf('succeeded failed'), errors: problems, warnings: problems }),
    ]),
  ),
  'POST /api/v1/apps/{id}/pause': order,
  'POST /api/v1/apps/{id}/refresh': order,
  'GET /api/v1/hub': hub,
  'GET /api/v1/events': define(
    'StreamEvents',
    shape(
      {},
      {
        apps: appList,
        changes: shape({ changed: z.array(row), removed: texts }),
        app,
        hub,
        failure: failure.extend({ topic: oneOf('apps app hub'), status: count }),
      },
    ).describe("The data of each event, by the event's name."),
  ),
  'GET /api/v1/session': session,
  'POST /api/v1/session': session,
  'POST /api/v1/logout': document('Logout', {}),
  'GET /api/v1/openapi.json': define('OpenApi', z.record(text, z.unknown())),
};
