// GitHub, GitLab and Slack, against their documented formats. cluster/forges.test.js has a real Gitea.

import { createHmac } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { systemClock } from '../../src/base/clock.ts';
import { planAsMarkdown } from '../../src/cli/views/plan-markdown.ts';
import { markdown } from '../../src/views/markdown.ts';
import { forgeAddressOf } from '../../src/server/forge/address.ts';
import { ForgeClient } from '../../src/server/forge/client.ts';
import { commentOf } from '../../src/server/forge/comment.ts';
import { commitStatusReceivers } from '../../src/server/forge/commit-status.ts';
import { SharedForge } from '../../src/server/forge/shared-forge.ts';
import { webhookEventOf } from '../../src/server/forge/webhook-events.ts';
import { OutboundClient } from '../../src/server/notify/http.ts';
import { notificationReceivers } from '../../src/server/notify/receivers.ts';
import { textIn } from '../../src/server/notify/secrets.ts';
import { manualClock } from '../support/clock.js';
import { eventually } from '../support/process.js';
import { startReceiver } from '../support/receiver.js';
import { sampleJson } from '../support/samples.js';

const [A, B, C] = ['a', 'b', 'c'].map((digit) => digit.repeat(40));
const { signal } = new AbortController();
const hmac = (secret, text) => createHmac('sha256', secret).update(text).digest('hex');
const httpClient = (notification, clock = systemClock) =>
  new OutboundClient({ variables: {}, allowedHosts: { notification } }, clock);
const secretWith = (values) => ({
  metadata: { name: 'ops' },
  data: Object.fromEntries(Object.entries(values).map(([key, value]) => [key, Buffer.from(value).toString('base64')])),
});

test.for([
  ['github', 'https://github.com/o/r.git', 'https://api.github.com/repos/o/r'],
  ['github', 'git@github.com:o/r.git', 'https://api.github.com/repos/o/r'],
  ['github', 'ssh://git@ssh.github.com:443/o/r', 'https://api.github.com/repos/o/r'],
  ['github', 'https://me:pw@ghe.example/o/r/', 'https://ghe.example/api/v3/repos/o/r'],
  ['gitea', 'https://x.example:3000/git/o/r.git', 'https://x.example:3000/git/api/v1/repos/o/r'],
  ['gitea', 'ssh://git@x.example:2222/o/r.git', 'https://x.example/api/v1/repos/o/r'],
  ['gitea', 'git@x.example:o/r', 'http://gitea.svc/api/v1/repos/o/r', 'http://gitea.svc/api/v1/'],
  ['gitea', 'https://x.example/o/r%2F..%3Fa', 'https://x.example/api/v1/repos/o/r%2F..%3Fa'],
  ['gitlab', 'https://gitlab.com/g/sub/r.git', 'https://gitlab.com/api/v4/projects/g%2Fsub%2Fr'],
  [
    'gitlab',
    'https://x.example/lab/g/r',
    'https://x.example/lab/api/v4/projects/g%2Fr',
    'https://x.example/lab/api/v4',
  ],
  ['gitlab', 'git@x.example:lab/r', 'https://x.example/lab/api/v4/projects/lab%2Fr', 'https://x.example/lab/api/v4'],
])('the API of %s for %s', ([type, gitUrl, expected, url]) => {
  const { api, repository } = forgeAddressOf({ type, url }, gitUrl);
  expect(api + repository).toBe(expected);
});

test('an address that leads to no API is refused', () => {
  expect(() => forgeAddressOf({ type: 'gitea' }, 'https://x.example/r.git')).toThrow('an owner and a name');
  expect(() => forgeAddressOf({ type: 'gitea', url: 'file:///a' }, 'https://x.example/o/r')).toThrow('not an http');
});

test("a Secret's value is read as editors and shells save it", () => {
  const saved = ['t0ken', 't0ken\n', ' t0ken\r\n', '\ufefft0ken', Buffer.from('\ufefft0ken\r\n', 'utf16le')];
  for (const token of saved) expect(textIn(secretWith({ token }), 'token')).toBe('t0ken');
  expect(textIn(secretWith({ token: '\n' }), 'token')).toBeUndefined();
});

describe('webhooks', () => {
  const urls = ['https://x.example/o/r.git', 'git@x.example:o/r.git'];
  const json = JSON.stringify({ repository: { clone_url: urls[0], ssh_url: urls[1] }, ref: 'é' });
  const lab = JSON.stringify({ project: { git_http_url: urls[0], git_ssh_url: urls[1] } });
  const form = new URLSearchParams({ payload: json }).toString();
  const asForm = { 'content-type': 'application/x-www-form-urlencoded' };
  const github = (event, body) => ({ 'x-github-event': event, 'x-hub-signature-256': `sha256=${hmac('s', body)}` });

  test.for([
    ["GitHub's push", github('push', json), json],
    ["GitHub's pull request", github('pull_request', json), json],
    ["GitHub's form", { ...github('push', form), ...asForm }, form],
    ["Gitea's form", { 'x-gitea-event': 'push', 'x-gitea-signature': hmac('s', json), ...asForm }, form],
    ["GitLab's push", { 'x-gitlab-event': 'Push Hook', 'x-gitlab-token': 's' }, lab],
    ["GitLab's tag", { 'x-gitlab-event': 'Tag Push Hook', 'x-gitlab-token': 's' }, lab],
    ["GitLab's merge request", { 'x-gitlab-event': 'Merge Request Hook', 'x-gitlab-token': 's' }, lab],
  ])('%s is verified', ([, headers, body]) => {
    const event = webhookEventOf(headers, Buffer.from(body));
    expect(event.urls).toEqual(urls);
    expect(['s', 'ss', 'S', ''].map(event.isSignedWith)).toEqual([true, false, false, false]);
  });

  test('a changed body is not verified', () => {
    expect(webhookEventOf(github('push', json), Buffer.from(`${json} `)).isSignedWith('s')).toBe(false);
  });

  test.for([
    [400, {}, json],
    [200, github('ping', json), json],
    [401, { 'x-github-event': 'push' }, json],
    [400, github('push', '{'), '{'],
    [400, github('push', ''), '{"repository":{"clone_url":1}}'],
    [400, github('push', ''), JSON.stringify({ repository: { clone_url: 'x'.repeat(513) } })],
  ])('answers %i to %j', ([status, headers, body]) => {
    expect(webhookEventOf(headers, Buffer.from(body)).status).toBe(status);
  });
});

describe('forges', () => {
  const side = (ref, sha, id) => ({ ref, sha, repo: id ? { id } : null });
  const mergeRequest = (iid, source_project_id) => ({
    iid,
    sha: B,
    source_branch: 'topic',
    target_branch: 'release/1',
    source_project_id,
    target_project_id: 1,
  });
  const FORGES = {
    github: {
      root: '/repos/o/r',
      list: '/pulls?state=open&',
      pulls: [1, 2, null].map((id, index) => ({
        number: index + 7,
        base: side('release/1', A, 1),
        head: side('topic', B, id),
      })),
      mergeBase: [`/compare/release%2F1...${B}?per_page=1`, { merge_base_commit: { sha: C } }],
      comments: ['/issues/7/comments', 'user'],
      edit: 'PATCH /repos/o/r/issues/comments/22',
      status: { context: 'c', state: 'failure', description: 'd' },
    },
    gitlab: {
      root: '/projects/o%2Fr',
      list: '/merge_requests?state=opened&',
      pulls: [mergeRequest(7, 1), mergeRequest(8, 2), mergeRequest(9, null)],
      mergeBase: [`/repository/merge_base?refs[]=release%2F1&refs[]=${B}`, { id: C }],
      comments: ['/merge_requests/7/notes', 'author'],
      edit: 'PUT /projects/o%2Fr/merge_requests/7/notes/22',
      status: { name: 'c', state: 'failed', description: 'd' },
    },
  };
  const clientOf = (type, url) =>
    new ForgeClient(httpClient(), forgeAddressOf({ type, url }, 'https://x.example/o/r.git'), 't0ken', signal);

  test.for(Object.keys(FORGES))('%s', async (type, context) => {
    const { root, list, pulls, mergeBase, comments, edit, status } = FORGES[type];
    const page = (number) => `per_page=50&limit=50&page=${number}`;
    const next = { link: '<https://elsewhere.example/>; rel="next"' };
    const comment = (id, user) => ({ id, body: 'plan', [comments[1]]: user && { id: user } });
    const answers = {
      '/user': { body: { id: 5 } },
      [root]: { body: { default_branch: 'main' }, headers: { etag: '"r"' } },
      [root + list + page(1)]: { body: pulls.slice(1), headers: { ...next, etag: '"1"' } },
      [root + list + page(2)]: { body: pulls.slice(0, 1), headers: { etag: '"2"' } },
      [root + mergeBase[0]]: { body: mergeBase[1] },
      [`${root}${comments[0]}?${page(1)}`]: { body: [comment(20, 6), comment(21, null)], headers: next },
      [`${root}${comments[0]}?${page(2)}`]: { body: [comment(22, 5)] },
    };
    const { url, requests } = await startReceiver(context, ({ method, path, headers }) => {
      const answer = method === 'GET' ? (answers[path] ?? { status: 404 }) : { status: 201 };
      return answer.headers?.etag && headers['if-none-match'] === answer.headers.etag ? { status: 304 } : answer;
    });
    const [client, clock] = [clientOf(type, url), manualClock()];
    const forge = new SharedForge(client, clock);

    const [open] = await Promise.all([forge.open(0), forge.open(0)]);
    expect(open.defaultBranch).toBe('main');
    expect(open.pulls).toEqual([{ number: 7, base: 'release/1', branch: 'topic', head: B, isFromFork: false }]);
    await clock.advance(1);
    expect(await forge.open(1)).toEqual(open);
    const etags = requests.map(({ headers }) => headers['if-none-match']);
    expect(etags).toEqual([undefined, undefined, undefined, '"1"', '"2"', '"r"']);
    expect(await forge.mergeBaseOf(open.pulls[0])).toBe(C);
    expect(await client.ownComments(7)).toEqual([{ id: 22, author: 5, body: 'plan' }]);

    await client.writeComment(7, undefined, 'new');
    await client.writeComment(7, 22, 'edited');
    await client.setStatus(A, { context: 'c', state: 'failure', description: 'd' });
    expect(requests.slice(-3).map(({ method, path, json }) => [`${method} ${path}`, json])).toEqual([
      [`POST ${root}${comments[0]}`, { body: 'new' }],
      [edit, { body: 'edited' }],
      [`POST ${root}/statuses/${A}`, status],
    ]);
    expect(new Set(requests.map(({ headers }) => headers.authorization))).toEqual(new Set(['Bearer t0ken']));
  });

  test('a token that cannot be a header is refused', () => {
    expect(() => new ForgeClient(httpClient(), {}, 'a\r\nb: c', signal)).toThrow('token has a space');
  });

  test("GitLab's refusal to repeat a pending status is no failure", async (context) => {
    const body = { message: 'Cannot transition status via :enqueue from :pending' };
    const client = clientOf('gitlab', (await startReceiver(context, () => ({ status: 400, body }))).url);
    await client.setStatus(A, { state: 'pending' });
    await expect(client.setStatus(A, { state: 'success' })).rejects.toThrow(/answers with HTTP 400$/);
    await expect(clientOf('github', (await startReceiver(context)).url).pullRequests()).rejects.toThrow(
      /\/pulls does not answer like the API of github$/,
    );
  });
});

describe('notifications', () => {
  const appWith = (spec) => ({
    metadata: { namespace: 'team-a', name: 'shop', uid: 'u', generation: 1 },
    spec: { source: { git: { url: 'https://x.example/o/r' } }, ...spec },
    status: { notified: {} },
  });
  const receiver = (type, more) => ({ notifications: [{ type, secretRef: { name: 'ops' }, ...more }] });
  /** Gives the App each state in turn, as `REASON COMMIT PLAN`, and sends and records what is due. */
  const play = async (receiversOf, app, secret, states, http = httpClient()) => {
    for (const state of states) {
      const [reason, commit = 'a', id] = state.split(' ');
      Object.assign(app.status, {
        observedGeneration: reason.endsWith('?') ? 0 : 1,
        conditions: [
          { type: 'Ready', status: reason.startsWith('Deployed') ? 'True' : 'False', reason: reason.replace('?', '') },
        ],
        attemptedCommit: commit.repeat(40),
        pendingPlan: id && { id, summary: '1 to update' },
      });
      for (let notice; (notice = receiversOf(http, app)[0].notice);) {
        await notice.send?.(secret, signal);
        for (const [key, value] of Object.entries(notice.marks)) app.status.notified[key] = value ?? undefined;
      }
    }
  };
  const STORY = [
    'Deployed? a',
    'Progressing a',
    'Deployed a',
    'Progressing a',
    'Deployed a',
    'Suspended a',
    'Progressing b',
    'AwaitingApproval b p1',
    'Progressing b',
    'AwaitingApproval b p1',
    'AwaitingApproval b p2',
    'ApplyFailed b',
    'Progressing b',
    'Unhealthy b',
    'Deployed? c',
    'SourceRefused c',
    'Deployed c',
  ];

  test.for([
    [undefined, 'deployment a, approval b, approval b, failure b, failure c, recovery c, deployment c'],
    [['recovery'], 'recovery c'],
    [['deployment'], 'deployment a, deployment c'],
    [['failure'], 'failure b, failure c'],
  ])('a webhook that asks for %j hears each once, signed', async ([events, expected], context) => {
    const { url, requests } = await startReceiver(context);
    await play(notificationReceivers, appWith(receiver('webhook', { events })), secretWith({ url, token: 's' }), STORY);
    expect(requests.map(({ json }) => `${json.event} ${json.commit[0]}`).join(', ')).toBe(expected);
    expect(new Set(requests.map(({ json }) => json.id)).size).toBe(requests.length);
    for (const { headers, text } of requests) expect(headers['x-signature']).toBe(`sha256=${hmac('s', text)}`);
  });

  test("a commit's status does not go back to pending, and succeeds only for the current generation", async (context) => {
    const { url, requests } = await startReceiver(context);
    const app = appWith({ forge: { type: 'github', url, label: 'prod' } });
    await play(commitStatusReceivers, app, secretWith({ token: 't' }), STORY);
    expect(requests.map(({ path, json }) => `${json.state} ${path.at(-1)}`).join(', ')).toBe(
      'pending a, success a, pending b, pending b, failure b, failure c, success c',
    );
    expect(requests[3].json).toEqual({
      context: 'trueup/prod/team-a/shop',
      state: 'pending',
      description: 'Its plan waits for approval.',
    });
  });

  test("the webhook's format, which leaves out the status message", async (context) => {
    const { url, requests } = await startReceiver(context);
    const app = appWith(receiver('webhook', { label: 'prod' }));
    app.status.message = 'what a renderer said';
    await play(notificationReceivers, app, secretWith({ url }), ['AwaitingApproval a p1']);
    expect(requests[0].json).toEqual(sampleJson(context, 'notification-v1.json'));
  });

  test('Slack gets plain text within its limits', async (context) => {
    const { url, requests } = await startReceiver(context);
    const app = appWith(receiver('slack', { includeMessage: true }));
    app.status.message = `<!channel> <https://x.example|*here*> ${'&'.repeat(4000)}`;
    await play(notificationReceivers, app, secretWith({ url }), ['SourceRefused a']);
    const { blocks, ...rest } = requests[0].json;
    const text = 'App team-a/shop has failed at aaaaaaaa';
    expect(rest).toEqual({ text, mrkdwn: false, unfurl_links: false, unfurl_media: false });
    expect(blocks).toEqual(
      [
        text,
        'Its source cannot be fetched, rendered or planned.',
        expect.stringMatching(/^&lt;!channel&gt; &lt;https:\/\/x.example\|\*here\*&gt; (&amp;){500,590}…$/),
      ].map((one) => ({ type: 'section', text: { type: 'plain_text', text: one, emoji: false } })),
    );
  });

  test('a failure quotes neither the URL nor the answer, and no redirect is followed', async (context) => {
    const answers = {
      '/refuses': { status: 403, body: 'private' },
      '/redirects': { status: 307, headers: { location: '/target' } },
      '/floods': { body: 'x'.repeat((8 << 20) + 1) },
      '/hangs': new Promise(() => {}),
    };
    const { url, requests } = await startReceiver(context, ({ path }) => answers[path]);
    const failureOf = (to, http) =>
      play(notificationReceivers, appWith(receiver('slack')), secretWith({ url: to }), ['Deployed'], http).catch(
        ({ message }) => message.replace('the receiver of the Secret ops ', ''),
      );
    expect(await failureOf(`${url}/refuses`)).toBe('answers with HTTP 403');
    expect(await failureOf(`${url}/redirects`)).toBe('answers with HTTP 307');
    expect(await failureOf(`${url}/floods`)).toBe('answers with more than the limit of 8 MiB');
    expect(await failureOf(url.replace('http:', 'https:'))).toMatch(/^cannot be reached: [A-Z_]+$/);
    expect(await failureOf('hooks.example/T0/B0')).toBe('the url in the Secret ops is not an http or https URL');
    expect(await failureOf('')).toBe('the Secret ops has no url');
    expect(await failureOf(`${url}/forbidden`, httpClient(['hooks.example']))).toMatch(/^127[.\d:]+ is not among/);
    const clock = manualClock();
    const hanging = failureOf(`${url}/hangs`, httpClient(undefined, clock));
    await eventually(() => requests.length === 4);
    await clock.advance(30_000);
    expect(await hanging).toBe('did not answer in 30s');
    expect(requests.map(({ path }) => path)).toEqual(Object.keys(answers));
  });
});

describe('comments', () => {
  const section = (app, outcome, count) => {
    const lines = [...Array.from({ length: count }, (_, index) => `+ create ConfigMap ${app}-${index}`), 'Plan.'];
    return { app, outcome, text: (room) => markdown({ heading: `App ${app}`, lines }, [], [], room) };
  };

  test('long plans are cut, short ones stay whole, and failures come first', () => {
    const sections = [...'abcd'].map((app) => section(app, 'changed', 5000));
    const text = commentOf('team-a', [section('e', 'unchanged', 0), ...sections, section('f', 'failed', 20)]);
    expect(text.length).toBeLessThan(65_536);
    expect(text.length).toBeGreaterThan(40_000);
    expect(text.match(/(?<=` App )\w/g).join('')).toBe('fabcde');
    expect(text.match(/more lines/g)).toHaveLength(4);
    expect(text).toContain('f-19');
  });

  test('Apps that do not fit are counted', () => {
    const text = commentOf(
      'team-a',
      Array.from({ length: 300 }, (_, index) => section(`a${index}`, 'changed', 100)),
    );
    expect(text.length).toBeLessThan(65_536);
    expect(text).toMatch(/… and 250 more Apps\.$/);
  });

  test("an error's text stays in its block, and begins no line that GitLab would take for a quick action", async () => {
    const errors = [{ code: 'RenderFailed', message: '@all\n```\n/merge\r/close', hint: 'a\n/approve' }];
    const text = (await planAsMarkdown({ heading: 'App a\n/merge', errors, warnings: [] }))(1000);
    expect(text).not.toMatch(/^\/|\r/m);
    expect(text).toMatch(/\n````text\nerror: @all\n[^]*\n````\n$/);
  });
});
