import {
  chmodSync,
  lstatSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  symlinkSync,
  utimesSync,
} from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { deferred } from '../../src/base/async.ts';
import { DEFAULT_TIMINGS } from '../../src/base/timings.ts';
import { kubeconfigIn } from '../../src/kube/auth/kubeconfig-secret.ts';
import { loadRestConfig } from '../../src/kube/auth/kubeconfig.ts';
import { Cluster } from '../../src/kube/cluster.ts';
import { toYaml } from '../../src/objects/yaml/write.ts';
import { authority, certificate, serving } from '../support/certificates.js';
import { manualClock } from '../support/clock.js';
import { bothClients, listening, outcomeOf } from '../support/connecting.js';

const issuing = authority('issuing', { issuer: authority('root') });
const tls = serving(certificate({ issuer: issuing }));
const NOW = Math.floor(Date.now() / 1000);
const idToken = (exp) => `e30.${Buffer.from(JSON.stringify({ exp, name: 'zoë?' })).toString('base64url')}.c2ln`;
const EXPIRED = idToken(1);
/** What the issuer gives out the nth time. Each lasts an hour longer. */
const issued = (n) => ({ 'id-token': idToken(NOW + 3600 * n), 'refresh-token': `CANARY-${n}` });

/** An issuer that takes each refresh token once, and a gateway that takes its ID tokens. */
async function withIssuer(context, config) {
  const t = bothClients(context);
  const issuer = { requests: [], count: 0, intercept: undefined };
  const answer = async ({ url, headers }, form) => {
    if (url === '/realm/.well-known/openid-configuration') return [200, { token_endpoint: `${origin}/token?p=1` }];
    const intercepted = await issuer.intercept?.(headers);
    if (intercepted) return intercepted;
    if (form.refresh_token !== issued(issuer.count)['refresh-token'])
      return [400, { error: 'invalid_grant', error_description: `who is ${form.refresh_token}?` }];
    const { 'id-token': id_token, 'refresh-token': refresh_token } = issued(++issuer.count);
    return [200, { access_token: 'unused', id_token, refresh_token }];
  };
  const server = createServer(tls, async (request, response) => {
    const form = Object.fromEntries(new URLSearchParams(Buffer.concat(await request.toArray()).toString()));
    issuer.requests.push([request.method, request.url, request.headers.authorization, form]);
    const [status, body] = await answer(request, form);
    response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
  });
  const origin = `https://127.0.0.1:${await listening(context, server)}`;

  const front = await t.front({ tls });
  front.intercept = ({ headers }) => {
    if (headers.authorization === `Bearer ${issued(issuer.count)['id-token']}`)
      headers.authorization = `Bearer ${t.token}`;
  };
  t.write({ ca: issuing.cert });
  const provider = {
    'idp-issuer-url': `${origin}/realm/`,
    'idp-certificate-authority': join(t.folder, 'ca'),
    'client-id': 'the app',
    'client-secret': 'CANARY+/:',
    ...issued(0),
    'id-token': EXPIRED,
    ...config,
  };
  const cluster = { server: front.url, 'certificate-authority-data': btoa(issuing.cert) };
  const logIn = (tokens) =>
    t.configure(cluster, { 'auth-provider': { name: 'oidc', config: { ...provider, ...tokens } } });
  logIn();
  const load = () => loadRestConfig({ env: t.env });
  const clusterOf = (...args) => {
    const made = new Cluster(args[0], t.env, ...args.slice(1));
    context.onTestFinished(() => made.close());
    return made;
  };
  return { ...t, issuer, provider, logIn, load, clusterOf, stored: () => load().user['auth-provider'].config };
}

describe.concurrent('an oidc auth-provider', () => {
  const wantsForm = ({ authorization }) => authorization && [401, { error: 'invalid_client' }];

  test.for([
    ['an expired token', {}, undefined, 2],
    [
      'no token, and an inline authority',
      {
        'id-token': undefined,
        'idp-certificate-authority': undefined,
        'idp-certificate-authority-data': btoa(issuing.cert),
      },
      undefined,
      2,
    ],
    ['an issuer that wants the client in the form', {}, wantsForm, 3],
    ['a client with no secret', { 'client-secret': undefined }, wantsForm, 3],
  ])('sends and stores what kubectl does, given %s', async ([, config, intercept, requests], context) => {
    const t = await withIssuer(context, config);
    const afterRunning = async (client) => {
      t.logIn();
      Object.assign(t.issuer, { requests: [], count: 0, intercept });
      return { outcome: await client(), requests: t.issuer.requests, stored: t.stored() };
    };
    const theirs = await afterRunning(t.kubectl);
    expect(await afterRunning(t.trueup)).toEqual(theirs);
    expect(theirs).toMatchObject({ outcome: 'connected', requests: { length: requests }, stored: issued(1) });
  });

  test('refreshes once for a fleet, and leaves a file that kubectl goes on with', async (context) => {
    const t = await withIssuer(context);
    const [real, before] = [
      join(t.folder, 'real'),
      { ...JSON.parse(readFileSync(t.kubeconfig)), preferences: { colors: true } },
    ];
    t.write({ kubeconfig: `# ${'a long comment '.repeat(50)}\n${toYaml([before])}`, 'kubeconfig.refresh.lock': '' });
    utimesSync(`${t.kubeconfig}.refresh.lock`, 1, 1);
    renameSync(t.kubeconfig, real);
    symlinkSync(real, t.kubeconfig);
    chmodSync(real, 0o640);

    const clusters = await Promise.all([t.open(), t.open(), t.open()]);
    expect(new Set(await Promise.all([...clusters, ...clusters].map(outcomeOf)))).toEqual(new Set(['connected']));
    expect([await t.kubectl(), await t.trueup(), t.issuer.requests.length]).toEqual(['connected', 'connected', 2]);
    Object.assign(before.users[0].user['auth-provider'].config, issued(1));
    expect(readFileSync(real, 'utf8')).toBe(toYaml([before]));
    expect([lstatSync(t.kubeconfig).isSymbolicLink(), statSync(real).mode & 0o777]).toEqual([true, 0o640]);
    expect(readdirSync(t.folder).sort()).toEqual(['ca', 'kubeconfig', 'real']);
  });

  test('refreshes just before each expiry, and takes up a new login when its token is refused', async (context) => {
    const t = await withIssuer(context);
    const clock = manualClock();
    const cluster = t.clusterOf(t.load(), clock);
    const at = async (seconds) => {
      await clock.advance((NOW + seconds) * 1000 - clock.now());
      return [await outcomeOf(cluster), t.issuer.count];
    };
    expect([await at(0), await at(3589), await at(3591)]).toEqual([1, 1, 2].map((count) => ['connected', count]));
    t.logIn(issued((t.issuer.count = 7)));
    expect(await at(3600)).toEqual(['connected', 7]);

    const another = { 'client-id': 'another', ...issued(99) };
    t.logIn(another);
    expect([await at(3600 * 7), t.stored()]).toEqual([['connected', 8], expect.objectContaining(another)]);
  });

  test('stores the tokens that arrive after the connection is closed', async (context) => {
    const t = await withIssuer(context);
    const cluster = await t.open();
    t.issuer.intercept = () => cluster.close();
    void outcomeOf(cluster);
    await cluster.settled();
    expect(t.stored()).toMatchObject(issued(1));
  });

  test("of a hub's member reads no file, and keeps its tokens in memory", async (context) => {
    const t = await withIssuer(context);
    const clock = manualClock();
    await clock.advance(NOW * 1000);
    const member = () => {
      const secret = { kind: 'Secret', data: { value: readFileSync(t.kubeconfig, 'base64') } };
      return t.clusterOf(kubeconfigIn(secret, undefined, {})(), clock);
    };
    expect(await outcomeOf(member())).toMatch('is not trusted');
    t.logIn({ 'idp-certificate-authority-data': btoa(issuing.cert) });
    const cluster = member();
    expect(await outcomeOf(cluster)).toBe('connected');
    await clock.advance(3_600_000);
    expect([await outcomeOf(cluster), t.issuer.count, t.stored()['id-token']]).toEqual(['connected', 2, EXPIRED]);
  });

  test.for([
    [{ 'refresh-token': 'CANARY-spent' }, undefined, /cannot be refreshed at https:.*: it answers with invalid_grant/],
    [{}, () => [500, { error: 'CANARY-0' }], /it answers with HTTP 500/],
    [{}, () => [200, { access_token: 'CANARY' }], /its answer has no id_token/],
    [{ 'idp-certificate-authority': undefined }, undefined, /cannot be refreshed .* is not trusted/],
    [{ 'idp-issuer-url': undefined }, undefined, /needs an idp-issuer-url/],
    [{ 'refresh-token': undefined }, undefined, /the server refused the credentials/],
    [{ 'refresh-token': undefined, 'id-token': undefined }, undefined, /neither an id-token nor a refresh-token/],
  ])('that fails says why, shows no secret and changes no file (%#)', async ([config, intercept, message], context) => {
    const t = await withIssuer(context, config);
    const before = readFileSync(t.kubeconfig, 'utf8');
    t.issuer.intercept = intercept;
    const outcome = await t.trueup();
    expect([outcome, outcome.includes('CANARY')]).toEqual([expect.stringMatching(message), false]);
    expect([readFileSync(t.kubeconfig, 'utf8'), readdirSync(t.folder).sort()]).toEqual([before, ['ca', 'kubeconfig']]);
  });

  test('gives up on an issuer that hangs', async (context) => {
    const t = await withIssuer(context);
    t.issuer.intercept = () => deferred().promise;
    const cluster = t.clusterOf(t.load(), undefined, { ...DEFAULT_TIMINGS, pluginTimeout: 300 });
    expect(await outcomeOf(cluster)).toMatch('did not answer in');
  });
});
