// What scripts, dashboards and API servers see of trueup. In the snapshots of JSON, logs and metrics, a line that is
// added is a new field, and a line that changes or goes is a break. A count of requests may fall; a rise needs a reason.

import { describe, test } from 'vitest';
import { fixture } from '../support/fixture.js';
import { fleetFixture } from '../support/fleet.js';
import { repository } from '../support/git.js';
import { annotated, configMap, deployment, secret } from '../support/objects.js';
import { startService } from '../support/service.js';
import { transcript } from '../support/transcript.js';

const settings = (colour) => configMap('settings', { colour });
const login = (password) => secret('login', { password });
const CANARY = { clusterSelector: { matchLabels: { ring: 'canary' } } };

const project = (environment) => ({
  apiVersion: 'trueup.dev/v1',
  kind: 'Project',
  name: 'app',
  components: { app: { path: 'app.yaml' } },
  environments: { prod: environment },
});

/** Makes a relay deny the writes of one object, though not its dry runs. Returns the function that ends this. */
function denyWrites(relay, name) {
  relay.intercept = ({ isWrite, path }, { status }) =>
    isWrite && path.includes(`/${name}?`) && status(403, { reason: 'Forbidden', message: 'denied by the test' });
  return () => void (relay.intercept = undefined);
}

/** The Deployment is written only once: its controller's writes would race with later ones, and cause retries. */
async function fromRenderToDelete(t, { json, text }, { failing, namespace }) {
  const declare = (...objects) => t.write({ 'app.yaml': objects });
  const web = deployment('web', { replicas: 1 });

  declare(settings('teal'), login('first'), configMap('old'), web);
  await json('render', 'render');
  await json('diff of a new app', 'diff');
  await json('first apply', 'apply --wait');
  await json('unchanged apply', 'apply');
  await text('unchanged apply', 'apply');
  await json('status', 'status');
  await text('status', 'status');

  declare(settings('pink'), login('second'), web);
  await json('changed apply with a prune', 'apply');

  declare(settings('plum'), login('second'), web);
  await json('saving a plan', 'diff --out plan.json');
  await json('applying a saved plan', 'apply --plan plan.json');
  await json('rollback', 'rollback');

  declare(settings('pink'), login('second'), deployment('web', { replicas: -1 }));
  await json('refused apply', 'apply');
  await text('refused apply', 'apply');

  declare(settings('grey'), login('third'), web);
  const allow = denyWrites(failing, 'login');
  await json('failed apply', 'apply --rollback-on-failure');
  allow();
  await json('history', 'history');
  await text('history', 'history');

  declare(settings('lime'), configMap('new'), web);
  await text('diff of a change and a prune', 'diff');
  await text('changed apply with a prune', 'apply');
  await json('list', 'list', namespace);
  await json('pause with no sync', 'pause --reason incident');
  await json('resume with no sync', 'resume');
  await json('delete', 'delete');
  await json('status of a missing app', 'status');
}

/**
 * Takes a sync through its common events, and waits after each step for the entries that end the step. `clusters` has
 * the fields that pick each cluster's entries. `namespace` and `relay` belong to the last cluster, which drifts.
 */
async function syncFromGit(context, t, record, { environment, clusters, namespace, relay }) {
  const source = await repository(t);
  const guarded = configMap('guarded');
  const commit = (objects) => source.commit({ 'trueup.yaml': project(environment), 'app.yaml': objects });
  await commit([settings('teal'), guarded, configMap('old')]);
  t.write({ 'trueup.yaml': project(environment) });
  const sync = await startService(context, t, ['sync -e prod --leader-elect --max-prune 0', ...source.flags]);
  await sync.ready();

  const step = async (action, message, where = clusters) => {
    sync.mark();
    await action();
    for (const fields of where) await sync.logged(message, fields);
  };
  const drifting = clusters.slice(-1);
  const paint = (name, metadata) =>
    t.kubectl(
      'patch configmap',
      name,
      '--field-manager painter -n',
      namespace,
      '-p',
      JSON.stringify({ metadata, data: { colour: 'red' } }),
    );

  await step(() => commit('{'), 'source refused');
  await step(() => commit([settings('pink'), guarded, configMap('old')]), 'in step');
  await sync.ready();

  await step(() => paint('settings'), 'drift repaired', drifting);
  const allow = denyWrites(relay, 'old');
  await step(() => paint('old'), 'repair failed, and will be repeated', drifting);
  await step(allow, 'drift repaired', drifting);

  sync.mark();
  await commit([settings('pink'), guarded]);
  for (const fields of clusters) {
    await sync.logged('in step, but for a held prune', fields);
    await record.json(
      'allowing a held prune',
      `allow-prune --yes${fields.cluster ? ` --cluster ${fields.cluster}` : ''}`,
    );
    await sync.logged('in step', fields);
  }

  await step(() => record.json('pause', 'pause --reason incident'), 'paused');
  await step(() => paint('settings'), 'drift found', drifting);
  await step(() => record.json('resume', 'resume'), 'in step');
  await sync.ready();
  await record.json('status', 'status');
  await step(() => paint('guarded', annotated({ protect: 'true' })), 'drift left in place', drifting);

  await record.metrics(sync);
  await sync.stop();
  record.log(sync);
}

// Each of these tests runs some twenty-five commands, one after another.
describe.concurrent('what commands print and request', { timeout: 300_000 }, () => {
  test('for one cluster', async (context) => {
    const t = await fixture(context);
    const record = transcript(context, t, { name: 'cluster', target: '-e prod', relays: [t.relay] });
    t.write({ 'trueup.yaml': project({ context: 'sandbox', namespace: t.ns }) });
    await fromRenderToDelete(t, record, { failing: t.relay, namespace: `-n ${t.ns}` });
    await record.json('apply with no project', 'apply', `-a other -n ${t.ns} -f app.yaml`);
    await record.check();
  });

  test('for a fleet', async (context) => {
    const { t, relays, clusters, nsOf } = await fleetFixture(context);
    const record = transcript(context, t, { name: 'fleet', target: '-e prod', relays: Object.values(relays) });
    const overrides = [{ clusters: ['c'], resources: [{ name: 'settings' }], merge: { data: { region: 'us' } } }];
    // One cluster at a time, so that a failure in b always halts c.
    t.write({ 'trueup.yaml': project({ clusters, overrides, rollout: { waves: [CANARY, { maxParallel: 1 }] } }) });
    await fromRenderToDelete(t, record, { failing: relays.b, namespace: `--context a -n ${nsOf('a')}` });
    await record.check();
  });
});

// The sync's own requests would mix with those of the commands, so neither are counted.
describe.concurrent('what a sync logs and measures', () => {
  test('for one cluster', async (context) => {
    const t = await fixture(context);
    const record = transcript(context, t, { name: 'cluster-sync', target: '-e prod', relays: [] });
    const environment = { context: 'sandbox', namespace: t.ns };
    await syncFromGit(context, t, record, { environment, clusters: [{}], namespace: t.ns, relay: t.relay });
    await record.check();
  });

  test('for a fleet', async (context) => {
    const { t, relays, clusters, nsOf } = await fleetFixture(context);
    const record = transcript(context, t, { name: 'fleet-sync', target: '-e prod', relays: [] });
    await syncFromGit(context, t, record, {
      environment: { clusters: { a: clusters.a, b: clusters.b }, rollout: { waves: [{ ...CANARY, soak: '100ms' }] } },
      clusters: [{ cluster: 'a' }, { cluster: 'b' }],
      namespace: nsOf('b'),
      relay: relays.b,
    });
    await record.check();
  });
});
