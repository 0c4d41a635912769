// Part of server.test.js, whose control plane it shares. It restarts the server, so it runs alone.
// A server with a real Gitea, and with receivers on loopback. unit/forges.test.js has the other forges' formats.

import { createHmac } from 'node:crypto';
import { expect, test } from 'vitest';
import { deferred } from '../../src/base/async.ts';
import { has } from '../support/fixture.js';
import { startGitea } from '../support/gitea.js';
import { configMap, secret } from '../support/objects.js';
import { asText, eventually } from '../support/process.js';
import { startReceiver } from '../support/receiver.js';

const notifiedOf = async (t) => (await t.get('App', 'shop')).status.notified ?? {};
const eventOn = (t, name, pattern) =>
  eventually(async () =>
    (await t.list('Event')).find(
      ({ involvedObject, reason, message }) => involvedObject.name === name && pattern.test(`${reason}: ${message}`),
    ),
  );

export function testForges(s) {
  const webhookUrl = () => `http://${s.server.all('listening')[0].address}/webhook`;

  test('a webhook needs its secret, and a receiver hears each event once, whatever fails', async (context) => {
    const t = await s.fixture(context);
    const released = deferred();
    let isDown = true;
    const { url, requests } = await startReceiver(context, ({ path }) => {
      if (path === '/slow') return released.promise;
      return path === '/flaky' && isDown ? { status: 500, body: 'private' } : {};
    });
    const heard = (name) => requests.filter(({ path }) => path === `/${name}`).map(({ json }) => json.event);
    const urls = {
      slow: `${url}/slow`,
      flaky: `${url}/flaky`,
      ops: `${url}/ops\n`,
      barred: url.replace('127.0.0.1', 'localhost'),
    };
    for (const [name, address] of Object.entries(urls)) await t.create(secret(name, { url: address }));
    await t.create(secret('forge', { webhookSecret: 'open-sesame' }));
    const notifications = Object.keys(urls).map((name) => ({ type: 'webhook', secretRef: { name } }));
    const forge = { type: 'github', secretRef: { name: 'forge' } };

    let refusals = 0;
    s.relay.intercept = ({ body }, faults) =>
      String(body).includes('"webhook/ops/') && refusals++ === 0 && faults.status(403);
    context.onTestFinished(() => (s.relay.intercept = undefined));
    await t.repo.commit({ 'shop/app.yaml': configMap('shop') });
    await t.app('shop', { interval: '1h', forge, notifications });
    await t.app('nosy', { serviceAccountName: 'nobody', notifications: [notifications[2]] });
    await eventOn(t, 'shop', /^NotificationFailed: the receiver of the Secret flaky answers with HTTP 500$/);
    await eventOn(t, 'shop', /^NotificationFailed: localhost:\d+ is not among the hosts/);
    await eventOn(t, 'nosy', /^NotificationFailed: .*nobody" cannot get resource "secrets"/);
    isDown = false;
    const notified = async (entry) => (await notifiedOf(t))[`webhook/${entry}`];
    await eventually(async () => (await notified('flaky/deployment')) && notified('ops/deployment'));
    await eventually(
      async () => heard('slow').length > 0 && (await notifiedOf(t))['commit-status']?.includes('success'),
    );
    expect([refusals, heard('ops'), await notified('slow/deployment')]).toEqual([2, ['deployment'], undefined]);
    released.resolve();

    const post = async (body, key, init) => {
      const signature = `sha256=${createHmac('sha256', key).update(body).digest('hex')}`;
      const headers = { 'x-github-event': 'push', 'x-hub-signature-256': signature };
      const response = await fetch(webhookUrl(), { method: 'POST', headers, body, ...init });
      return `${response.status} ${await response.text()}`;
    };
    const pushTo = (address) => JSON.stringify({ repository: { clone_url: address } });
    await t.repo.commit({ 'shop/app.yaml': 'kind: [' });
    s.relay.reset();
    const answers = await Promise.all([t.url, t.url, t.url, `${t.url}/other`].map((one) => post(pushTo(one), 'wrong')));
    await eventOn(t, 'shop', /^WebhookRefused: /);
    expect(s.relay.requests.filter(({ path }) => path.endsWith('/secrets/forge'))).toHaveLength(1);
    expect(await post(' '.repeat((2 << 20) + 1), '')).toMatch(/^413 /);
    expect(await post('', '', { method: 'GET', body: undefined })).toMatch(/^405 /);
    await t.until('shop', 'Deployed');
    answers.push(await post(pushTo(t.url), 'open-sesame'));
    expect([...new Set(answers)]).toEqual([expect.stringMatching(/^202 /)]);
    await eventually(() => notified('ops/failure'));

    await t.patchApp('shop', { spec: { approval: 'manual', notifications: [notifications[2]] } });
    await t.push('shop', { 'shop/app.yaml': configMap('shop', { colour: 'red' }) });
    const { pendingPlan } = await t.until('shop', 'AwaitingApproval');
    expect(await eventually(() => notified('ops/approval'))).toBe(pendingPlan.id);
    await t.patchApp('shop', { spec: { approval: 'automatic' } });
    const { commit } = await t.until('shop', 'Deployed');
    await eventually(async () => (await notified('ops/deployment')) === commit);
    expect(heard('ops')).toEqual(['deployment', 'failure', 'approval', 'recovery', 'deployment']);
    expect(await notified('flaky/deployment')).toBeUndefined();
    expect(s.server.output()).not.toMatch(/private|open-sesame|\/flaky"/);
    await t.kubectl('delete apps.trueup.dev --all');
  });

  test.runIf(has('gitea'))('with Gitea: a push, its status, and the plan of a pull request', async (context) => {
    const [t, gitea, chat] = await Promise.all([s.fixture(context), startGitea(context), startReceiver(context)]);
    const [owner, REPO] = [gitea.admin, '/repos/owner/shop'];
    const bot = await gitea.addUser('bot', ['write:repository', 'write:issue', 'read:user']);
    await owner.api('POST', '/user/repos', { name: 'shop', default_branch: 'main' });
    await owner.api('PUT', `${REPO}/collaborators/bot`, { permission: 'admin' });
    const commit = async (branch, contents, new_branch) => {
      const files = Object.entries(contents).map(([path, one]) => ({
        operation: 'upload',
        path,
        content: btoa(asText(one)),
      }));
      return (await owner.api('POST', `${REPO}/contents`, { branch, new_branch, files })).commit.sha;
    };
    const shop = (colour, password) => ({
      'shop/app.yaml': [configMap('shop', { colour }), secret('login', { password })],
    });
    const first = await commit('main', { ...shop('teal', 'first-password'), 'other/app.yaml': configMap('other') });
    const config = { url: webhookUrl(), content_type: 'json', secret: 'open-sesame' };
    const hook = await owner.api('POST', `${REPO}/hooks`, {
      type: 'gitea',
      active: true,
      events: ['push', 'pull_request'],
      config,
    });

    await t.create(secret('forge', { token: `${bot.token}\n`, webhookSecret: 'open-sesame' }));
    await t.create(secret('chat', { url: chat.url }));
    const git = { url: `${gitea.url}/owner/shop.git` };
    const forge = { type: 'gitea', secretRef: { name: 'forge' }, pullRequests: true };
    const notifications = [{ type: 'slack', secretRef: { name: 'chat' } }];
    await t.app('shop', { source: { git, path: 'shop' }, interval: '1h', forge, notifications });
    await t.app('other', { source: { git: { ...git, ref: 'main' }, path: 'other' }, interval: '1h', forge });
    const succeeded = (sha, count) =>
      eventually(async () => {
        const { state, statuses } = await owner.api('GET', `${REPO}/commits/${sha}/status`);
        return state === 'success' && statuses?.length === count && statuses.map((one) => one.context).sort();
      });
    expect(await succeeded(first, 2)).toEqual([`trueup/${t.ns}/other`, `trueup/${t.ns}/shop`]);

    // Pull request 1 is from a fork, and 2 is AGit's. Both would change the App, and neither needs the right to push.
    const topic = await commit('main', shop('red', 'second-password'), 'topic');
    await bot.api('POST', `${REPO}/forks`, {});
    await bot.api('POST', `${REPO}/pulls`, { base: 'main', head: 'bot:topic', title: 'fork' });
    await t.repo.git('fetch', git.url, 'topic');
    await t.repo.git('push', git.url.replace('//', `//owner:${owner.token}@`), 'FETCH_HEAD:refs/for/main/agit');
    const { number } = await owner.api('POST', `${REPO}/pulls`, { base: 'main', head: 'topic', title: 'red' });
    expect(number).toBe(3);
    const comments = (of = number) => owner.api('GET', `${REPO}/issues/${of}/comments`);
    const commented = (pattern) =>
      eventually(async () => (await comments()).find(({ user, body }) => user.login === 'bot' && pattern.test(body)));
    const { id, body } = await commented(/Plan/);
    expect(body.split('\n').filter(Boolean)).toEqual([
      `<!-- trueup.dev/v1 plan ${t.ns} -->`,
      '### trueup: Plan: 2 to update.',
      `\` App ${t.ns}/shop, commit ${topic.slice(0, 8)} \``,
      '```diff',
      `! update  ConfigMap ${t.ns}/shop`,
      '!     data.colour: "teal" → "red"',
      `! update  Secret ${t.ns}/login`,
      '!     data.password: (hidden)',
      '```',
    ]);
    expect((await t.get('ConfigMap', 'shop')).data).toEqual({ colour: 'teal' });

    // With an interval of an hour, only the webhook can bring this commit.
    const second = await commit('main', { 'shop/more.yaml': configMap('more') });
    expect(await succeeded(second, 1)).toEqual([`trueup/${t.ns}/shop`]);
    const behind = await commented(/prune +ConfigMap \S+\/more/);
    expect(behind).toMatchObject({ id, body: expect.stringContaining('warning: main has changed this App since') });
    await eventually(async () => (await notifiedOf(t))['slack/chat/deployment'] === second);
    await eventually(async () => (await notifiedOf(t))['commit-status'].includes(`${second} success`));
    await t.until('other', 'Deployed', { commit: second });

    await s.server.stop();
    gitea.requests.length = 0;
    s.relay.reset();
    s.server = await s.start();
    await eventually(() =>
      gitea.requests.some((one) => one.token === bot.token && one.path.includes('/comments') && one.isAnswered),
    );

    // The bot's token could edit this, which then is the only one with the marker.
    await owner.api('PATCH', `${REPO}/issues/comments/${id}`, { body: 'no marker' });
    const copy = await owner.api('POST', `${REPO}/issues/${number}/comments`, { body });
    await owner.api('PATCH', `${REPO}/hooks/${hook.id}`, { config: { ...config, url: webhookUrl() } });
    const broken = await commit('topic', { 'shop/app.yaml': 'kind: [' });
    const failed = await commented(/the plan was refused/);
    expect(failed.body).toMatch(new RegExp(`commit ${broken.slice(0, 8)} \`\n\n\`\`\`text\nerror: shop/app.yaml:1: `));
    expect((await comments()).find((one) => one.id === copy.id).body).toBe(body);

    const writes = gitea.requests.filter(({ token, method }) => token === bot.token && method !== 'GET');
    expect(writes.map(({ method, path }) => `${method} ${path}`)).toEqual([`POST /api/v1${REPO}/issues/3/comments`]);
    expect(s.relay.writes().filter((one) => String(one.body).includes('notified'))).toEqual([]);
    expect(chat.requests.map(({ json }) => json.text)).toEqual(
      [first, second].map((sha) => `App ${t.ns}/shop is deployed at ${sha.slice(0, 8)}`),
    );
    expect([await comments(1), await comments(2)]).toEqual([[], []]);

    const reading = {
      'shop/trueup.yaml': {
        apiVersion: 'trueup.dev/v1',
        kind: 'Project',
        name: 'shop',
        components: { app: { path: 'app.yaml', paramsFrom: [{ kind: 'Secret', name: 'chat' }], substitute: true } },
      },
    };
    await commit('topic', { ...shop('blue', 'first-password'), ...reading });
    const withheld = await commented(/takes parameters from the Secret \S+\/chat, and its base does not/);
    expect(withheld.body).not.toContain('blue');
    await commit('main', reading);
    await commented(/"teal" → "blue"/);
  });
}
