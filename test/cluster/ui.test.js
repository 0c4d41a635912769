// The web view's API, from `trueup ui` and from a server. The page has tests of its own, in a browser.

import { chmodSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startProvider } from '../../scripts/support/oidc-provider.js';
import { CONFIG_MAPS, EVENTS, SECRETS } from '../../src/kube/resource.ts';
import { ok } from '../support/fixture.js';
import { CANARY_FIRST, colour, fleetFixture, statesOf } from '../support/fleet.js';
import { annotated, autoscaler, configMap, deployment, job, secret, service, statefulSet } from '../support/objects.js';
import { eventually } from '../support/process.js';
import { isObjectWrite } from '../support/relay.js';
import { ownServer } from '../support/server.js';
import { loginAs } from '../support/service.js';
import { answered, startUi, userAgent } from '../support/ui.js';
import { testSharedUi } from './ui-server.js';

const provider = {};
beforeAll(async () => void (provider.running = await startProvider()));
afterAll(() => provider.running?.close());
const s = ownServer(() => ['--ui', ...provider.running.flags]);

const settings = (value) => configMap('settings', { colour: value });
const project = (fields) => ({ apiVersion: 'trueup.dev/v1', kind: 'Project', name: 'app', ...fields });
const edit = (t, resource, name, patch, namespace = t.ns) =>
  t.client.patch(resource, { namespace, name }, patch, { fieldManager: 'somebody' });
const writesOf = ({ changes }) =>
  changes.flatMap(({ action, object }) => (action === 'unchanged' ? [] : `${action} ${object.name}`));
const flat = (nodes = []) => nodes.flatMap((node) => [node, ...flat(node.children)]);
const queryOf = (fields) => new URLSearchParams(fields).toString();

describe.concurrent('trueup ui', () => {
  test('lets in one browser for each address, and only from its own page', async (context) => {
    const t = await s.fixture(context);
    t.write({ browser: `#!/bin/sh\necho "$1" > '${t.folder}/opened'\n` });
    chmodSync(join(t.folder, 'browser'), 0o755);
    const running = t.trueup([`ui --read-only -n ${t.ns}`], { env: { BROWSER: join(t.folder, 'browser') } });
    context.onTestFinished(() => void running.child.kill('SIGTERM'));
    const opened = join(t.folder, 'opened');
    const address = await eventually(() => existsSync(opened) && readFileSync(opened, 'utf8').trim());
    const { origin, port, hash } = new URL(address);
    const [agent, token] = [userAgent(context, origin), hash.slice('#token='.length)];
    const outcome = async (answer) => answer.then(({ status, code }) => `${status} ${code}`);

    for (const path of ['apps', 'events', 'session', 'openapi.json', 'nothing'])
      expect(await outcome(agent.tryGet(path)), path).toBe('401 NotSignedIn');
    expect(await outcome(agent.tryPost('session', { token: `${token}x` }))).toBe('401 NotSignedIn');
    const { headers } = await agent.tryPost('session', { token });
    expect(headers['set-cookie'][0]).toMatch(/; HttpOnly; SameSite=Strict$/);
    expect(headers['content-security-policy']).toMatch(
      /^default-src 'none'; script-src 'self';.*frame-ancestors 'none'/,
    );
    expect(await outcome(userAgent(context, origin).tryPost('session', { token }))).toBe('401 NotSignedIn');
    await agent.load();
    expect(agent.session).toMatchObject({ mode: 'local', readOnly: true, contexts: [agent.session.context] });

    const id = `${t.ns}/app`;
    const plan = (body, more) => agent.tryPost(`apps/${id}/plan`, body, more);
    const rollback = { action: 'rollback' };
    for (const [expected, ask] of [
      ['403 WrongHost', () => agent.tryGet('apps', { host: `elsewhere.example:${port}` })],
      ['403 WrongHost', () => agent.tryGet('apps', { host: '127.0.0.1:1' })],
      ['200 undefined', () => agent.tryGet('apps', { host: `localhost:${port}` })],
      ['403 CrossSiteRequest', () => agent.tryGet('apps', { origin: 'http://127.0.0.1:1' })],
      ['403 CrossSiteRequest', () => agent.tryGet('apps', { 'sec-fetch-site': 'same-site' })],
      ['403 CrossSiteRequest', () => plan(rollback, { origin: 'null' })],
      ['403 CrossSiteRequest', () => plan(rollback, { 'x-csrf-token': '' })],
      ['403 CrossSiteRequest', () => plan(rollback, { 'x-csrf-token': token })],
      ['400 InvalidArgument', () => plan(rollback, { 'content-type': 'text/plain' })],
      ['400 InvalidArgument', () => plan('{')],
      ['400 InvalidArgument', () => plan({ action: 'delete' })],
      ['400 InvalidArgument', () => plan({ action: 'rollback', revision: '../1' })],
      ['413 RequestTooLarge', () => plan({ action: 'x'.repeat(17_000) })],
      ['400 InvalidArgument', () => agent.tryGet(`apps/${t.ns}/Not_a_name`)],
      ['400 InvalidArgument', () => agent.tryGet(`apps/${id}/logs?namespace=a&name=b&tailLines=5001`)],
      ['404 AppNotFound', () => agent.tryGet(`apps/${id}`)],
      ['404 NotFound', () => agent.tryGet('apps/_project/prod')],
      ['404 NotFound', () => agent.tryGet(`apps/${id}/run`)],
      ['404 ContextNotFound', () => agent.tryGet('apps?context=other')],
      ...['run', 'pause', 'refresh'].map((verb) => ['403 ReadOnly', () => agent.tryPost(`apps/${id}/${verb}`)]),
    ])
      expect(await outcome(ask()), String(ask)).toBe(expected);
    expect((await agent.send('/assets/none.js')).status).toBe(404);

    for (const value of ['red', 'blue']) ok(await t.apply([settings(value)]));
    expect(await agent.until(`apps/${id}`, ({ revision }) => revision?.number === 2)).toMatchObject({ actions: [] });
    const shown = await agent.post(`apps/${id}/plan`, rollback);
    expect([writesOf(shown), shown.plan]).toEqual([['update settings'], undefined]);

    const [name, sealed] = [...agent.cookies][0];
    const changed = new Map([[name, sealed.slice(0, 20) + (sealed[20] === 'A' ? 'B' : 'A') + sealed.slice(21)]]);
    expect(await outcome(userAgent(context, origin, changed).tryGet('apps'))).toBe('401 NotSignedIn');
    await agent.post('logout');
    expect(await outcome(agent.tryGet('apps'))).toBe('401 NotSignedIn');
    running.child.kill('SIGTERM');
    const { code, stdout } = await running;
    expect([code, new Set(stdout.trim().split('\n')).size, stdout.split('\n')[0]]).toEqual([0, 2, address]);
  });

  test('shows an app as the commands do, follows it, and shows no secret value', async (context) => {
    const t = await s.fixture(context);
    await t.create(secret('vars', { password: 'CANARY-parameter' }));
    const declare = (image, { simulate } = {}) => {
      const env = [{ name: 'URL', value: 'db://u:${password}@db' }];
      const container = {
        image,
        env,
        envFrom: [{ secretRef: { name: 'login' } }],
        resources: { limits: { cpu: '0.5' } },
      };
      const web = deployment('web', { container, simulate, replicas: 1 });
      t.write({
        'trueup.yaml': project({
          paramsFrom: [{ kind: 'Secret', name: 'vars' }],
          components: { all: { path: 'all.yaml', substitute: true } },
        }),
        'all.yaml': [web, autoscaler('web'), service('web'), secret('login', { token: `CANARY-${image}` })],
      });
    };
    const json = async (command) => JSON.parse((await t.trueup([command, `-n ${t.ns} -o json`])).stdout);
    const agent = await (await startUi(context, t, [`-n ${t.ns}`])).signIn();
    const id = `${t.ns}/app`;
    const stream = await agent.follow(`app=${id}&hub=true`);
    await stream.until(() => stream.last('failure')?.status === 404 && stream.last('apps') && stream.last('hub'));
    expect(await agent.get('hub')).toMatchObject({ clusters: [], objects: [] });
    for (const image of ['app:1', 'app:2']) {
      declare(image);
      ok(await t.trueup([`apply -n ${t.ns} --wait`]));
    }
    const podsOf = (document) => flat(document?.objects).filter(({ object }) => object.kind === 'Pod');
    const isAtRest = (app) =>
      app?.ready && app.revision?.number === 2 && app.revision.ready && podsOf(app).length === 1;
    await stream.until(() => isAtRest(stream.last('app')) && stream.rows.get(id)?.attention === 'none');
    expect(stream.last('app')).toMatchObject({
      summary: { id, message: 'The app is healthy, with 4 objects ready.', drifted: false },
      actions: ['rollback'],
    });
    const [pod] = podsOf(stream.last('app')).map(({ object }) => object);

    for (const [path, command] of [
      ['', 'status'],
      ['/history', 'history'],
      ['/revision?revision=1', 'history show 1'],
      ['/diff?from=2&to=1', 'history diff 2 1'],
    ]) {
      const document = await json(`${command} -a app`);
      expect(await agent.get(`apps/${id}${path}`), path).toMatchObject(document);
    }
    const [{ age: _, ...listed }] = (await json('list')).apps;
    expect((await agent.get('apps')).apps).toMatchObject([listed]);

    const involvedObject = { apiVersion: 'v1', kind: 'Pod', namespace: t.ns, name: pod.name };
    const event = { apiVersion: 'v1', kind: 'Event', metadata: { name: 'told', namespace: t.ns }, involvedObject };
    await t.client.create(EVENTS, {
      ...event,
      type: 'Warning',
      reason: 'Told',
      message: 'bad db://u:CANARY-parameter@db',
    });
    const shown = await agent.get(`apps/${id}/object?${queryOf(pod)}`);
    expect(shown.yaml).toMatch(/^apiVersion: v1\nkind: Pod\n[^]*name: URL\s+value: \(hidden\)/);
    expect(shown.events).toContainEqual(expect.objectContaining({ reason: 'Told', message: 'bad (hidden)' }));
    expect(shown.containers).toEqual(['main']);
    // The simulated node has no address, so the API server dials nothing.
    expect((await agent.tryGet(`apps/${id}/logs?${queryOf({ namespace: t.ns, name: pod.name })}`)).code).toBe(
      'LogUnavailable',
    );
    t.relay.intercept = ({ path }, { text }) =>
      path.includes('/log?') && text('first\n<b>CANARY-app:2</b>\nat db://u:CANARY-parameter@db\n');
    expect(
      await agent.get(`apps/${id}/logs?${queryOf({ namespace: t.ns, name: pod.name, tailLines: 2 })}`),
    ).toMatchObject({
      container: 'main',
      lines: ['<b>(hidden)</b>', 'at (hidden)'],
    });
    const objectOf = (kind, name, group = '') => `apps/${id}/object?${queryOf({ group, kind, namespace: t.ns, name })}`;
    expect((await agent.tryGet(objectOf('Secret', 'vars'))).status).toBe(404);

    await edit(t, SECRETS, 'login', { stringData: { token: 'CANARY-edited' } });
    const containers = [{ op: 'replace', path: '/spec/template/spec/containers/0/image', value: 'edited' }];
    await edit(t, await t.resourceOf('Deployment'), 'web', [
      ...containers,
      { op: 'add', path: '/spec/replicas', value: 2 },
    ]);
    await stream.until(() => /like 1 other object/.test(stream.rows.get(id).message) && stream.last('app').drifted);
    expect(stream.rows.get(id)).toMatchObject({ attention: 'trouble', drifted: true });
    expect(stream.rows.get(id).message).toContain('changed by somebody');
    const drifted = await agent.get(objectOf('Deployment', 'web', 'apps'));
    expect(drifted.drift).toEqual([
      {
        path: 'spec.template.spec.containers[name=main].image',
        type: 'change',
        before: 'edited',
        after: 'app:2',
        takenFrom: ['somebody'],
      },
    ]);
    expect(drifted.managers.map(({ manager }) => manager)).toEqual(expect.arrayContaining(['somebody', 'trueup']));
    expect(await agent.get(objectOf('Secret', 'login'))).toMatchObject({
      yaml: expect.stringContaining('token: (hidden)'),
      drift: [{ path: 'data.token', hidden: true, takenFrom: ['somebody'] }],
    });

    // This Pod stays, with a value that its StatefulSet no longer has.
    const store = (password) => {
      const db = statefulSet('db', { container: { env: [{ name: 'PASSWORD', value: password }] }, replicas: 1 });
      db.metadata.annotations = {
        'trueup.dev/hidden': 'spec.template.spec.containers[name=main].env[name=PASSWORD].value',
      };
      return { ...db, spec: { ...db.spec, updateStrategy: { type: 'OnDelete' } } };
    };
    const storePod = `apps/${t.ns}/store/object?${queryOf({ kind: 'Pod', namespace: t.ns, name: 'db-0' })}`;
    for (const password of ['CANARY-first', 'another value']) {
      t.write({ 'store.yaml': store(password) });
      ok(await t.trueup([`apply -a store -n ${t.ns} -f store.yaml`]));
      await agent.until(
        `apps/${t.ns}/store/object?${queryOf({ group: 'apps', kind: 'StatefulSet', namespace: t.ns, name: 'db' })}`,
        ({ yaml }) => yaml.includes(`eneration: ${password === 'CANARY-first' ? 1 : 2}`),
      );
      expect((await agent.until(storePod, ({ yaml }) => yaml)).yaml).toMatch(/name: PASSWORD\s+value: \(hidden\)/);
    }

    // Only its Pod says that this Deployment has failed.
    declare('app:3', { simulate: 'image-pull-error' });
    ok(await t.trueup([`apply -n ${t.ns}`]));
    await stream.until(() => stream.rows.get(id).health === 'degraded');
    expect(stream.rows.get(id).message).toMatch(/^Deployment \S+\/web: .*image/i);

    t.relay.intercept = (_request, { drop }) => drop();
    expect(await agent.tryGet(`apps/${id}`)).toMatchObject({ status: 502 });
    t.relay.intercept = undefined;
    ok(await t.delete());
    await stream.until(() => !stream.rows.has(id));
    expect(agent.seen).not.toMatch(/CANARY|Q0FOQVJZ/);
  });

  test('applies and rolls back exactly the plan that was shown, or nothing', async (context) => {
    const t = await s.fixture(context);
    const environments = { dev: { namespace: t.ns } };
    const declare = (...objects) =>
      t.write({
        'trueup.yaml': project({ components: { all: { path: 'all.yaml' } }, environments }),
        'all.yaml': objects,
      });
    declare(settings('red'), configMap('old'), job('migrate', {}, annotated({ hook: 'pre-apply' })));
    const agent = await (await startUi(context, t, [`-n ${t.ns}`])).signIn();
    const [id, apply] = ['_project/dev', { action: 'apply' }];
    expect(agent.session.project).toEqual({ name: 'app', environments: [{ name: 'dev', id, isFleet: false }] });
    expect(await agent.get(`apps/${id}`)).toMatchObject({
      summary: { message: 'Nothing has been deployed yet.' },
      actions: ['apply'],
    });
    const { plan, events } = await agent.act(id, apply);
    expect([writesOf(plan), plan.hooks.length]).toEqual([['create settings', 'create old'], 1]);
    expect(events).toContainEqual(expect.objectContaining({ type: 'hook', state: 'succeeded' }));
    expect(events.filter(({ type }) => type === 'outcome')).toHaveLength(2);

    const refused = async (change) => {
      declare(settings('blue'));
      const shown = await agent.post(`apps/${id}/plan`, apply);
      await change();
      t.relay.reset();
      expect(await agent.tryPost(`apps/${id}/run`, { ...apply, plan: shown.plan })).toMatchObject({ status: 409 });
      expect(t.relay.writes()).toEqual([]);
    };
    await refused(() => declare(settings('green')));
    await refused(() => edit(t, CONFIG_MAPS, 'settings', { data: { colour: 'edited' } }));

    // Another run gets in between the second plan and the Lease.
    const shown = await agent.post(`apps/${id}/plan`, apply);
    const diff = JSON.parse((await t.trueup(['diff -e dev -o json'])).stdout);
    expect(shown).toMatchObject(diff);
    t.relay.intercept = async ({ path, isWrite }) => {
      if (!isWrite || !path.includes('/leases')) return;
      t.relay.intercept = undefined;
      ok(await t.apply([settings('other'), configMap('old'), configMap('new')]));
    };
    const overtaken = await agent.post(`apps/${id}/run`, { ...apply, plan: shown.plan });
    expect(overtaken.at(-1)).toMatchObject({ state: 'failed', errors: [{ code: 'StalePlan' }] });
    expect(colour(await t.get('ConfigMap', 'settings'))).toBe('other');

    // Somebody edits an object after the run has begun.
    const checked = await agent.post(`apps/${id}/plan`, apply);
    t.relay.intercept = async (request) => {
      if (!isObjectWrite(request) || !request.path.includes('/configmaps/settings')) return;
      t.relay.intercept = undefined;
      await edit(t, CONFIG_MAPS, 'settings', { data: { colour: 'late' } });
    };
    const interrupted = await agent.post(`apps/${id}/run`, { ...apply, plan: checked.plan });
    expect(interrupted.at(-1).errors).toContainEqual(expect.objectContaining({ code: 'StalePlan' }));
    expect(colour(await t.get('ConfigMap', 'settings'))).toBe('late');

    declare({ ...settings('blue'), colour: 'no such field' });
    expect(await agent.post(`apps/${id}/plan`, apply)).not.toHaveProperty('plan');
    expect((await agent.tryPost(`apps/${t.ns}/app/plan`, apply)).code).toBe('NoSource');

    // The run goes on when the page has left.
    const rollback = { action: 'rollback', revision: '1' };
    const back = await agent.post(`apps/${t.ns}/app/plan`, rollback);
    expect(writesOf(back)).toEqual(['update settings', 'update old', 'delete new']);
    (await agent.open(`/api/v1/apps/${t.ns}/app/run`, agent.postOptions({ ...rollback, plan: back.plan }))).close();
    await agent.until(`apps/${id}/history`, ({ revisions }) => revisions.at(-1).description === 'rollback to 1');
    expect([colour(await t.get('ConfigMap', 'settings')), await t.get('ConfigMap', 'new')]).toEqual(['red', undefined]);
  });

  test('takes a fleet through its waves, and knows it without its project', async (context) => {
    const f = await fleetFixture(context, s.sandbox);
    f.declare([settings('red')], { rollout: CANARY_FIRST });
    ok(await f.run('apply'));
    f.declare([settings('blue')], { rollout: CANARY_FIRST });
    const agent = await (await startUi(context, f.t, ['--context a'])).signIn();
    const { plan, events } = await agent.act('_project/prod', { action: 'apply' });
    expect(plan.clusters.map(writesOf)).toEqual(Array(3).fill(['update settings']));
    const steps = events.flatMap(({ type, cluster, state }) =>
      type === 'progress' && state !== 'queued' ? `${cluster} ${state}` : [],
    );
    expect(steps.slice(0, 2)).toEqual(['a writing', 'a ready']);
    const isReady = ({ clusters }) =>
      clusters.every(({ state, revision }) => state === 'ready' && revision.number === 2);
    const status = await agent.until('apps/_project/prod', isReady);
    expect(status.waves.map(({ clusters }) => clusters)).toEqual([['a'], ['b', 'c']]);
    expect(new Set(status.clusters.map(({ release }) => release)).size).toBe(1);

    const id = `${f.nsOf('a')}/app`;
    const stream = await agent.follow(`app=${id}`);
    await stream.until(() => stream.rows.get(id)?.clusters && stream.last('app'));
    await edit(f.t, CONFIG_MAPS, 'settings', { data: { colour: 'edited' } }, f.nsOf('c'));
    // The sentence is read before the states, so it can be one event behind them.
    await stream.until(() => /^In c, ConfigMap \S+ has drifted/.test(stream.last('app').summary.message));
    expect(statesOf(stream.last('app')).c).toBe('drifted');
    const object = `apps/${id}/object?${queryOf({ kind: 'ConfigMap', namespace: f.nsOf('c'), name: 'settings' })}`;
    expect((await agent.get(`${object}&cluster=c`)).drift).toMatchObject([{ before: 'edited', after: 'blue' }]);
    expect((await agent.tryGet(object)).status).toBe(400);
    expect(stream.last('app').waves).toEqual(status.waves);
    stream.close();
    await agent.act(id, { action: 'rollback' });
    expect(await f.across('ConfigMap', 'settings', colour)).toEqual(['red', 'red', 'red']);
    expect((await agent.get(`apps/${id}/diff?from=${status.clusters[0].release}`)).clusters).toHaveLength(3);

    await agent.post(`apps/${id}/pause`, {});
    const restore = f.cutOff('b');
    const { summary, clusters } = await agent.until(`apps/${id}`, (app) => statesOf(app).b === 'unreachable');
    expect([summary.attention, summary.health, clusters.length]).toEqual(['trouble', 'unknown', 3]);
    const incomplete = await agent.post('apps/_project/prod/plan', { action: 'apply' });
    expect([incomplete.plan, incomplete.errors.at(-1).code]).toEqual([undefined, 'FleetIncomplete']);
    const { plan: resuming } = await agent.post(`apps/${id}/plan`, { action: 'resume' });
    const ran = await agent.post(`apps/${id}/run`, { action: 'resume', plan: resuming });
    expect(ran.at(-1)).toMatchObject({ state: 'failed', errors: [{ code: 'Unreachable', cluster: 'b' }] });
    restore();
    await agent.until(`apps/${id}`, (app) => statesOf(app).b === 'ready');
  });

  test('works for a kubeconfig that may read one namespace, and may not watch', async (context) => {
    const t = await s.fixture(context);
    ok(await t.apply([settings('red')]));
    await t.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'reader' } });
    await t.grant('reader', [{ apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list'] }]);
    const contexts = t.config.contexts.map((one) => ({ ...one, context: { ...one.context, namespace: t.ns } }));
    const login = await loginAs({ ...t, config: { ...t.config, contexts } }, 'reader');
    const agent = await (await startUi(context, t, [], { ...login, timings: { staleAfter: 300 } })).signIn();
    const id = `${t.ns}/app`;
    expect(await agent.until('apps', ({ apps }) => apps.length > 0)).toMatchObject({
      namespaces: [t.ns],
      apps: [{ id, health: 'healthy' }],
    });
    const stream = await agent.follow();
    await edit(t, CONFIG_MAPS, 'settings', { data: { colour: 'edited' } });
    await stream.until(() => stream.rows.get(id)?.drifted);
    expect(await agent.tryGet('apps/default/app')).toMatchObject({ status: 403, code: 'Forbidden' });
  });
});

describe.concurrent('trueup server --ui', () => testSharedUi(s, provider));

test('the tests have had an answer from every operation that is described', async (context) => {
  const agent = userAgent(context, `http://${s.server.all('listening')[0].address}`);
  provider.running.users.last = {};
  await agent.signInAs('last');
  const { paths } = await agent.get('openapi.json');
  const operations = Object.entries(paths).flatMap(([path, all]) =>
    Object.keys(all).map((method) => `${method} ${path}`),
  );
  expect(operations.filter((operation) => !answered.has(operation))).toEqual([]);
});
