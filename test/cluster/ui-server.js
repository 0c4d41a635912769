// Part of ui.test.js, whose control plane and provider it shares.

import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { CLIENT_SECRET } from '../../scripts/support/oidc-provider.js';
import { CONFIG_MAPS, SECRETS } from '../../src/kube/resource.ts';
import { ensureSessionKey } from '../../src/ui/auth/session-key.ts';
import { ok } from '../support/fixture.js';
import { configMap, secret } from '../support/objects.js';
import { eventually } from '../support/process.js';
import { sampleJson } from '../support/samples.js';
import { userAgent } from '../support/ui.js';

const RBAC = 'rbac.authorization.k8s.io';
const READ = ['get', 'list', 'watch'];
const settings = (colour) => configMap('settings', { colour });
const originOf = (server) => `http://${server.all('listening')[0].address}`;
const writesOf = ({ changes }) =>
  changes.flatMap(({ action, object }) => (action === 'unchanged' ? [] : `${action} ${object.name}`));

/** Gives a group of the provider's some rights in the fixture's namespace. */
async function grant(t, name, verbs, apiGroups = ['*']) {
  const [apiVersion, metadata] = [`${RBAC}/v1`, { name }];
  await t.create({ apiVersion, kind: 'Role', metadata, rules: [{ apiGroups, resources: ['*'], verbs }] });
  const [subjects, roleRef] = [[{ apiGroup: RBAC, kind: 'Group', name }], { apiGroup: RBAC, kind: 'Role', name }];
  const { body } = await t.create({ apiVersion, kind: 'RoleBinding', metadata, subjects, roleRef });
  // The server keeps a refusal for a while, so the right must be in force before the first request.
  const as = t.client.with({ impersonate: { user: 'anybody', groups: [name] } });
  await eventually(async () => as.list(await t.resourceOf('App'), { namespace: t.ns }).catch(() => false));
  return body;
}

export function testSharedUi(s, provider) {
  const signIn = async (context, name, groups, server = s.server) => {
    provider.running.users[name] = { groups };
    const agent = userAgent(context, originOf(server));
    expect(await agent.signInAs(name)).toBe('/');
    return agent;
  };

  test("takes an App through every action, with the user's own rights", async (context) => {
    const t = await s.fixture(context);
    const colourOf = async () => (await t.get('ConfigMap', 'settings'))?.data.colour;
    await Promise.all([grant(t, 'owners', ['*']), grant(t, 'readers', READ), grant(t, 'guests', READ, ['trueup.dev'])]);
    const spare = ['a', 'b'].map((name) => configMap(name));
    const commit = await t.repo.commit({
      'shop/all.yaml': [settings('red'), ...spare],
      'blog/a.yaml': configMap('blog'),
    });
    await t.app('shop', { approval: 'manual', maxPrune: 1 });
    await t.app('blog', { dependsOn: [{ name: 'shop' }] });
    const [owner, reader, guest] = await Promise.all(
      ['owner', 'reader', 'guest'].map((name) => signIn(context, name, [`${name}s`])),
    );
    const [id, blog] = [`${t.ns}/shop`, `${t.ns}/blog`];
    const offers = (action) => owner.until(`apps/${id}`, ({ actions }) => actions.includes(action));
    const stream = await owner.follow(`app=${id}`);
    const reasonOf = (key) => stream.rows.get(key)?.appObject.reason;
    await stream.until(() => reasonOf(id) === 'AwaitingApproval' && reasonOf(blog) === 'DependencyNotReady');
    expect([...stream.rows.values()]).toMatchObject([
      { id: blog, attention: 'waiting', dependsOn: [id], objects: 0, message: expect.stringContaining('the App shop') },
      { id, attention: 'waiting', sync: 'held', appObject: { source: { url: t.url, ref: 'main', path: 'shop' } } },
    ]);
    expect((await offers('approve')).actions).toEqual(['approve', 'pause', 'refresh']);

    const approve = { action: 'approve' };
    const first = await owner.post(`apps/${id}/plan`, approve);
    expect([first.commit, writesOf(first)]).toEqual([commit, ['create settings', 'create a', 'create b']]);
    expect(await reader.get(`apps/${id}`)).toMatchObject({ actions: [] });
    expect(await reader.post(`apps/${id}/plan`, approve)).toEqual({ ...first, plan: undefined });
    for (const [verb, body] of Object.entries({ run: { ...approve, plan: first.plan }, pause: {}, refresh: {} }))
      expect(await reader.tryPost(`apps/${id}/${verb}`, body), verb).toMatchObject({ status: 403, code: 'Forbidden' });

    const second = await t.repo.commit({ 'shop/all.yaml': [settings('blue'), ...spare] }, 'Paint it blue');
    await owner.post(`apps/${id}/refresh`);
    await t.until('shop', 'AwaitingApproval', { attemptedCommit: second });
    await owner.until(`apps/${id}`, ({ summary }) => summary.appObject.attemptedCommit === second);
    await eventually(async () => (await owner.post(`apps/${id}/plan`, approve)).commit === second);
    expect(await owner.tryPost(`apps/${id}/run`, { ...approve, plan: first.plan })).toMatchObject({ status: 409 });
    await owner.act(id, approve);
    await stream.until(() => reasonOf(blog) === 'Deployed' && stream.last('app').ready);
    expect(await colourOf()).toBe('blue');
    expect(s.server.all('action', { user: 'owner@example.com', action: 'approve', app: id })).toHaveLength(1);

    // A guest may read Apps, and no Secret, although the informers now hold them all.
    const isDeployed = ({ summary }) => summary.appObject.reason === 'Deployed';
    const closed = await guest.until(`apps/${id}`, isDeployed);
    expect(closed).toMatchObject({
      summary: { health: 'healthy', objects: 0 },
      errors: [{ code: 'Forbidden' }],
      actions: [],
    });
    expect(closed.objects).toBeUndefined();
    for (const path of ['history', `object?kind=ConfigMap&namespace=${t.ns}&name=settings`])
      expect((await guest.tryGet(`apps/${id}/${path}`)).status).toBe(403);

    await t.patchApp('shop', { spec: { approval: 'automatic' } });
    await t.until('shop', 'Deployed');
    await owner.post(`apps/${id}/pause`, { reason: 'an incident' });
    await t.until('shop', 'Paused');
    expect((await offers('resume')).sync.paused).toMatch(/: an incident \(by owner@example.com\)$/);
    const resume = { action: 'resume' };
    const quiet = await owner.post(`apps/${id}/plan`, resume);
    expect(quiet.hasChanges).toBe(false);
    const third = await t.push('shop', { 'shop/all.yaml': [settings('green'), ...spare] });
    await eventually(async () => (await owner.post(`apps/${id}/plan`, resume)).changes[0]?.fields.length);
    await t.client.patch(
      CONFIG_MAPS,
      { namespace: t.ns, name: 'a' },
      { data: { colour: 'edited' } },
      { fieldManager: 'x' },
    );
    expect((await owner.tryPost(`apps/${id}/run`, { ...resume, plan: quiet.plan })).status).toBe(409);
    const { plan } = await owner.act(id, resume);
    expect(plan).toMatchObject({
      commit: third,
      counts: { update: 2, unchanged: 1 },
      changes: [{ fields: [{ before: 'blue', after: 'green' }] }, { fields: [{ before: 'edited', takenFrom: ['x'] }] }],
    });
    await t.until('shop', 'Deployed', { commit: third });
    await eventually(async () => (await colourOf()) === 'green');

    await t.push('shop', { 'shop/all.yaml': [settings('green')] });
    await t.until('shop', 'PruneHeld');
    await offers('allow-prune');
    expect(writesOf((await owner.act(id, { action: 'allow-prune' })).plan).sort()).toEqual(['delete a', 'delete b']);
    await t.until('shop', 'Deployed');
    expect(await t.get('ConfigMap', 'a')).toBeUndefined();

    await owner.act(id, { action: 'rollback', revision: second });
    await stream.until(() => reasonOf(id) === 'RolledBack');
    const { revisions } = await reader.get(`apps/${id}/history`);
    expect(revisions.at(-1)).toMatchObject({ user: 'owner@example.com', commit: { subject: 'Paint it blue' } });
    expect([await colourOf(), [...stream.rows.keys()]]).toEqual(['blue', [blog, id]]);
  });

  test("opens an App's other cluster only to those who may read its kubeconfig", async (context) => {
    const [t, other] = await Promise.all([s.fixture(context), s.fixture(context)]);
    await Promise.all([grant(t, 'admins', ['*']), grant(t, 'visitors', READ, ['trueup.dev'])]);
    await t.create(secret('remote', { value: readFileSync(s.sandbox.kubeconfig, 'utf8') }));
    await t.repo.commit({ 'app/all.yaml': settings('red') });
    await t.app('app', { namespace: other.ns, kubeConfig: { secretRef: { name: 'remote' } } });
    ok(await t.apply([configMap('by-hand')]));
    await t.until('app', 'Deployed');
    const [admin, visitor] = await Promise.all(['admin', 'visitor'].map((name) => signIn(context, name, [`${name}s`])));
    const { apps } = await admin.until('apps', (list) => list.apps.length === 2 && list.apps[0].health === 'healthy');
    expect(apps).toMatchObject([{ id: `${t.ns}/app`, appObject: { isRemote: true } }, { id: `${t.ns}/trueup.app` }]);
    const documents = await Promise.all(apps.map(({ id }) => admin.get(`apps/${id}`)));
    expect(documents.map(({ objects }) => objects[0].object.name)).toEqual(['settings', 'by-hand']);
    const closed = await visitor.get(`apps/${t.ns}/app`);
    expect([closed.objects, closed.errors[0].code]).toEqual([undefined, 'Forbidden']);
  });

  test.sequential('signs in whom the provider vouches for, under no name of the system', async (context) => {
    const { running } = provider;
    context.onTestFinished(() => void (running.alter = undefined));
    const origin = originOf(s.server);
    expect(await userAgent(context, origin).tryGet('apps')).toMatchObject({
      status: 401,
      body: { login: '/auth/login' },
    });
    Object.assign(running.users, {
      ann: {},
      unverified: { email_verified: false },
      masked: { email: 'system:admin' },
      crowded: { groups: Array.from({ length: 600 }, () => randomUUID()) },
    });
    const key = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey;
    const withState = (url) => {
      if (url.pathname === '/auth/callback') url.searchParams.set('state', 'another');
      return url;
    };
    for (const [user, error, claims, tamper] of [
      ['ann', /"aud"/, { aud: 'another-client' }],
      ['ann', /"iss"/, { iss: 'http://127.0.0.1:1' }],
      ['ann', /"nonce"/, { nonce: 'another' }],
      ['ann', /"exp"/, { exp: 1 }],
      ['ann', /signature/, { key }],
      ['ann', /"state"/, {}, withState],
      ['stranger', /refused: access_denied/],
      ['unverified', /not verified/],
      ['masked', /nobody may sign in as "system:admin"/],
      ['crowded', /more groups/],
    ]) {
      running.alter = (given) => ({ ...given, ...claims });
      const agent = userAgent(context, origin);
      expect(new URL(await agent.signInAs(user, '/', tamper), origin).searchParams.get('login_error')).toMatch(error);
      expect((await agent.tryGet('apps')).status).toBe(401);
    }

    running.alter = ({ email: _email, groups: _groups, ...thin }) => thin;
    // These take more than one cookie.
    const groups = Array.from({ length: 100 }, () => randomUUID() + randomUUID()).sort();
    running.users.ann = { groups: [...groups, 'system:masters', ' system:masters'] };
    const agent = userAgent(context, origin);
    expect(await agent.signInAs('ann', '/apps/a/b?tab=history')).toBe('/apps/a/b?tab=history');
    expect(agent.session).toMatchObject({ mode: 'server', user: 'ann@example.com', groups, contexts: [] });
    expect(await agent.get('apps')).toMatchObject({ apps: [], namespaces: [] });
    expect(await agent.signInAs('ann', '//elsewhere.example')).toBe('/');
    expect((await agent.tryPost('session', { token: 'x' })).status).toBe(404);
  });

  test.sequential('shares sessions and plans with a later replica, and notices a lost right', async (context) => {
    const t = await s.fixture(context);
    const binding = await grant(t, 'staff', ['*']);
    for (const colour of ['red', 'blue']) ok(await t.apply([settings(colour)]));
    const [id, rollback] = [`${t.ns}/app`, { action: 'rollback' }];
    const before = await signIn(context, 'bob', ['staff']);
    const { plan } = await before.post(`apps/${id}/plan`, rollback);
    await s.server.stop();
    s.server = await s.start([], { timings: { staleAfter: 300 } });
    const agent = before.at(originOf(s.server));
    expect((await agent.post(`apps/${id}/run`, { ...rollback, plan })).at(-1).state).toBe('succeeded');

    const stream = await agent.follow(`app=${id}`);
    await stream.until(() => stream.rows.has(id) && stream.last('app'));
    await t.client.delete(await t.resourceOf('RoleBinding'), binding.metadata);
    await stream.until(() => stream.rows.size === 0 && stream.last('failure')?.status === 403);

    await t.client.create(
      SECRETS,
      secret('client', { clientSecret: `${CLIENT_SECRET}\n` }, { namespace: 'trueup-system' }),
    );
    const flags = '--oidc-client-id trueup-confidential --oidc-secret client --oidc-username-prefix sso: --read-only';
    const strict = await s.start([flags]);
    expect((await before.at(originOf(strict)).tryGet('session')).status).toBe(401);
    expect((await signIn(context, 'bob', [], strict)).session).toMatchObject({
      user: 'sso:bob@example.com',
      readOnly: true,
    });
    await strict.stop();

    const behindProxy = await s.start(['--ui-url https://trueup.example']);
    const [visitor, headers] = [userAgent(context, originOf(behindProxy)), { host: 'trueup.example' }];
    const login = await visitor.send('/auth/login', { headers });
    expect(Object.fromEntries(new URL(login.headers.location).searchParams)).toMatchObject({
      redirect_uri: 'https://trueup.example/auth/callback',
      code_challenge_method: 'S256',
    });
    expect(login.headers['set-cookie'][0]).toMatch(/^__Host-.*; HttpOnly; SameSite=Lax; Secure$/);
    expect((await visitor.tryGet('apps')).code).toBe('WrongHost');
    expect((await visitor.send('/metrics')).text).toContain('process_resident_memory_bytes');
    expect((await visitor.send('/metrics', { headers })).text).not.toContain('process_resident_memory_bytes');
    await behindProxy.stop();
  });

  test('opens the stored key of the sessions, and refuses a newer one', async (context) => {
    const t = await s.fixture(context);
    const { body } = await t.create(sampleJson(context, 'sessions-v1.json'));
    expect(String(await ensureSessionKey(t.client, t.ns))).toBe('a sample key, which seals nothing');
    await t.client.patch(SECRETS, body.metadata, { data: { key: btoa('short') } });
    await expect(ensureSessionKey(t.client, t.ns)).rejects.toThrow('has no key of 32 bytes');
    await t.client.patch(SECRETS, body.metadata, { metadata: { annotations: { 'trueup.dev/format': '2' } } });
    await expect(ensureSessionKey(t.client, t.ns)).rejects.toThrow('newer than this release of trueup can read');
  });
}
