// Each set-up is given to kubectl and to trueup. A row says `connected`, or what trueup says where both must refuse.

import { generateKeyPairSync } from 'node:crypto';
import { createServer as createHttpServer } from 'node:http';
import { createSecureServer } from 'node:http2';
import { createServer as createHttpsServer, request as httpsRequest } from 'node:https';
import { connect as connectTcp } from 'node:net';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { WebhookClient } from '../../src/compose/hooks/webhook-client.ts';
import { certificatesIn } from '../../src/kube/transport/tls/roots.ts';
import { authority, bundle, certificate, EXTENSIONS, serving } from '../support/certificates.js';
import { bothClients, listening, outcomeOf } from '../support/connecting.js';

const CONNECTED = 'connected';
const UNKNOWN = 'is signed by an unknown authority';
const UNTRUSTED = 'is not trusted';
const { netscapeClient, keyUsage, extendedKeyUsage, onlyUnder, unknownAndCritical } = EXTENSIONS;
const PAST = [-2, -1];

const root = authority('root');
const issuing = authority('issuing', { issuer: root });
const stranger = authority('stranger');
const under = (issuer, options) => certificate({ issuer, ...options });
const leaf = under(issuing);
const inline = (...roots) => ({ 'certificate-authority-data': btoa(bundle(...roots)) });

async function expectBoth(t, outcome, kubectlError = /x509|tls|certificate/) {
  const [theirs, ours] = await Promise.all([t.kubectl(), t.trueup()]);
  expect(theirs, 'kubectl').toMatch(outcome === CONNECTED ? /^connected$/ : kubectlError);
  expect(ours, 'trueup').toMatch(outcome === CONNECTED ? /^connected$/ : outcome);
}

/** The URL of a proxy whose every tunnel leads to `port`, so that no name is ever looked up. */
async function tunnelTo(context, port, tls) {
  const proxy = (tls ? createHttpsServer(tls) : createHttpServer()).on('connect', (_, near) => {
    near.on('error', () => {}).write('HTTP/1.1 200 OK\r\n\r\n');
    near
      .pipe(connectTcp(port, '127.0.0.1'))
      .on('error', () => {})
      .pipe(near);
  });
  return `${tls ? 'https' : 'http'}://127.0.0.1:${await listening(context, proxy)}`;
}

/** Answers a GET from the API server, and logs in for the client as `kubectl proxy` does. */
function passOn({ token }, front, path, response) {
  const options = { ca: root.cert, headers: { authorization: `Bearer ${token}` } };
  httpsRequest(front.url + path, options, (answer) => answer.pipe(response.writeHead(answer.statusCode))).end();
}

describe.concurrent('certificates', () => {
  const selfSigned = certificate();
  const expiredRoot = authority('root', { days: PAST, keys: root.keys });
  const lastOfPath = authority('last', { maxPathLength: 0 });
  const [rsa, weak] = [1024, 512].map((modulusLength) =>
    authority('rsa', { keys: generateKeyPairSync('rsa', { modulusLength }) }),
  );
  const constrained = authority('constrained', { issuer: root, extensions: [onlyUnder('example')] });
  const BROKEN = '-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n';
  /** The chain of a server under `issuer`, which is sent too. */
  const through = (issuer, options) => [under(issuer, options), issuer];
  const named = (...hosts) => [under(root, { hosts })];

  // The roots, the chain that the server sends, the outcome, and a tls-server-name.
  const ROWS = Object.entries({
    'the root of a chain': [[root], [leaf, issuing], CONNECTED],
    'only the issuing authority': [[issuing], [leaf], CONNECTED],
    'only the issuing authority, with the whole chain sent': [[issuing], [leaf, issuing, root], CONNECTED],
    "only the server's own certificate": [[leaf], [leaf, issuing, root], CONNECTED],
    'a self-signed certificate': [[selfSigned], [selfSigned], CONNECTED],
    'a chain in disorder, with a stranger in it': [[root], [leaf, stranger, root, issuing], CONNECTED],
    'a bundle with text, CRLF and a broken block': [
      ['# ours\n', BROKEN, issuing.cert.replaceAll('\n', '\r\n')],
      [leaf],
      CONNECTED,
    ],
    'a root beside its expired copy': [[expiredRoot, root], [leaf, issuing], CONNECTED],
    'a root that an expired one has signed too': [
      [root],
      [leaf, issuing, authority('root', { issuer: stranger, keys: root.keys, days: PAST })],
      CONNECTED,
    ],
    'an old and a new root of one name': [[authority('root'), root, authority('root')], [leaf, issuing], CONNECTED],
    "a server that has its authority's name": [[rsa], [under(rsa, { name: 'rsa' })], CONNECTED],
    'a server with the Netscape type of a client': [
      [root],
      through(issuing, { extensions: [netscapeClient] }),
      CONNECTED,
    ],
    'a key usage that is not for TLS': [[root], [under(root, { extensions: [keyUsage(0x40)] })], CONNECTED],
    'any extended key usage': [[root], [under(root, { extensions: [extendedKeyUsage('any')] })], CONNECTED],
    'an empty name beside the address': [[root], named('', '127.0.0.1'), CONNECTED],
    'a wildcard over one label': [[root], named('*.SVC'), CONNECTED, 'Api.svc.'],
    'a name within the constraints': [
      [constrained],
      [under(constrained, { hosts: ['a.example'] })],
      CONNECTED,
      'a.example',
    ],

    'another authority': [[stranger], [leaf, issuing, root], UNKNOWN],
    'an issuer that is not sent': [[root], [leaf], UNKNOWN],
    "a forgery in the root's name": [[root], through(authority('root')), UNTRUSTED],
    'another self-signed certificate': [[certificate()], [selfSigned], UNTRUSTED],
    'an issuer that is a server': [[root], [...through(leaf, { name: 'other' }), issuing], UNTRUSTED],
    'an issuer that is a trusted server': [[leaf], through(leaf, { name: 'other' }), UNTRUSTED],
    'an issuer whose key may not sign certificates': [
      [root],
      through(authority('a', { issuer: root, extensions: [keyUsage(0x80)] })),
      UNTRUSTED,
    ],
    'an issuer for clients only': [
      [root],
      through(authority('a', { issuer: root, extensions: [extendedKeyUsage('client')] })),
      UNTRUSTED,
    ],
    'a path that is too long': [[lastOfPath], through(authority('a', { issuer: lastOfPath })), UNTRUSTED],
    'a name outside the constraints': [[constrained], [under(constrained, { hosts: ['a.test'] })], UNTRUSTED, 'a.test'],
    'an expired server': [[root], [under(root, { days: PAST })], 'has expired'],
    'a server that is not valid yet': [[root], [under(root, { days: [1, 2] })], 'not valid yet'],
    'an expired root': [[expiredRoot], [leaf, issuing], 'has expired'],
    'a certificate for clients': [
      [root],
      [under(root, { extensions: [extendedKeyUsage('client')] })],
      'not meant for a server',
    ],
    'an unknown critical extension': [[root], [under(root, { extensions: [unknownAndCritical] })], UNTRUSTED],
    'a key that is too short': [[weak], [under(weak)], UNTRUSTED],
    'a SHA-1 signature': [[root], [under(root, { hash: 'sha1' })], UNTRUSTED],
    'another address': [[root], named('127.0.0.2'), 'it is for IP Address:127.0.0.2'],
    'another name, in a chain that OpenSSL refuses': [[root], [under(root, { name: 'root' })], 'it is for', 'a.test'],
    'only a common name': [
      [root],
      [under(root, { name: 'a.test', hosts: [] })],
      'common name does not count',
      'a.test',
    ],
    'a wildcard within a label': [[root], named('a*.b.test'), 'it is for', 'api.b.test'],
    'a wildcard over two labels': [[root], named('*.b.test'), 'it is for', 'x.a.b.test'],
    'a name with a comma in it': [[root], named('x, DNS:a.test'), 'it is for', 'a.test'],
  });

  test.for(ROWS)('%s', async ([, [roots, chain, outcome, serverName]], context) => {
    const t = bothClients(context);
    const front = await t.front({ tls: serving(...chain) });
    t.configure({ server: front.url, 'tls-server-name': serverName, ...inline(...roots) });
    await expectBoth(t, outcome);
    expect(front.requests).toHaveLength(outcome === CONNECTED ? 2 : 0);

    // Metacontroller is written in Go too, so the same holds for a hook's caBundle.
    const port = await listening(
      context,
      createHttpsServer(serving(...chain), (_, response) => response.end(CONNECTED)),
    );
    const url = Object.assign(new URL('https://127.0.0.1'), serverName && { hostname: serverName });
    const hook = new WebhookClient({ url, timeout: 60_000 }, { host: '127.0.0.1', port });
    context.onTestFinished(() => hook.close());
    const post = { body: '{}', headers: {}, tls: { roots: certificatesIn(bundle(...roots)) }, signal: context.signal };
    expect(await hook.post(post).then(({ text }) => text, String), 'hook').toMatch(outcome);
  });

  test.for([
    ['SSL_CERT_FILE', { SSL_CERT_FILE: 'roots/issuing' }, {}, CONNECTED],
    ['SSL_CERT_DIR, whose files need no hashed names', { SSL_CERT_DIR: 'roots' }, {}, CONNECTED],
    ['the system, for an empty file', { SSL_CERT_DIR: 'roots' }, { 'certificate-authority': 'empty' }, CONNECTED],
    ['a file beside the kubeconfig', {}, { 'certificate-authority': 'roots/issuing' }, CONNECTED],
    ['the system, which lacks them', { SSL_CERT_FILE: 'roots/stranger' }, {}, UNKNOWN],
    ['the kubeconfig alone', { SSL_CERT_DIR: 'roots' }, inline(stranger), UNKNOWN],
    ['text that is no certificate', { SSL_CERT_DIR: 'roots' }, inline('text'), 'holds no certificate'],
  ])('roots from %s', async ([, variables, cluster, outcome], context) => {
    const t = bothClients(context);
    t.write({ 'roots/issuing': issuing.cert, 'roots/stranger': stranger.cert, empty: '' });
    for (const [name, path] of Object.entries(variables)) t.env[name] = join(t.folder, path);
    t.configure({ server: (await t.front({ tls: serving(leaf) })).url, ...cluster });
    await expectBoth(t, outcome);
  });

  test('a file of roots is read again for each connection, but not while it is being replaced', async (context) => {
    const t = bothClients(context);
    const front = await t.front({ tls: serving(leaf) });
    t.write({ ca: stranger.cert });
    t.configure({ server: front.url, 'certificate-authority': 'ca' });
    const cluster = await t.open();
    expect(await outcomeOf(cluster)).toMatch(UNKNOWN);
    t.write({ ca: issuing.cert });
    expect(await outcomeOf(cluster)).toBe(CONNECTED);

    t.write({ ca: issuing.cert.slice(0, 100) });
    front.intercept = (_, { drop }) => front.requests.length === 2 && drop();
    // The refusal took two connections, since OpenSSL is asked before a chain is refused.
    expect([await outcomeOf(cluster), front.connections]).toEqual([CONNECTED, 4]);
  });
});

describe.concurrent('proxies', () => {
  const client = under(root, { name: 'client' });
  const forBoth = under(root, { hosts: ['127.0.0.1', 'api.test'] });
  const withCertificate = { 'client-certificate-data': btoa(client.cert), 'client-key-data': btoa(client.key) };

  test.for([
    ["under the cluster's authority", { proxy: serving(under(root)) }, CONNECTED],
    ["under the system's roots alone", { proxy: serving(under(stranger)) }, /the proxy 127.0.0.1:\d+ is not trusted/],
    ["under the system's roots, as the cluster is", { proxy: serving(under(stranger)), cluster: inline() }, CONNECTED],
    [
      'with insecure-skip-tls-verify',
      { proxy: serving(certificate()), cluster: { ...inline(), 'insecure-skip-tls-verify': true } },
      CONNECTED,
    ],
    [
      'that has the tls-server-name',
      { proxy: serving(under(root, { hosts: ['api.test'] })), cluster: { 'tls-server-name': 'api.test' } },
      CONNECTED,
    ],
    [
      'that lacks the tls-server-name',
      { proxy: serving(under(root)), cluster: { 'tls-server-name': 'api.test' } },
      /the proxy .* it is for/,
    ],
    [
      'that asks for the client certificate',
      { proxy: { ...serving(under(root)), requestCert: true, ca: root.cert }, user: withCertificate },
      CONNECTED,
    ],
  ])('an HTTPS proxy %s', async ([, { proxy, cluster, user }, outcome], context) => {
    const t = bothClients(context);
    const front = await t.front({ tls: serving(forBoth) });
    t.env.SSL_CERT_FILE = join(t.write({ system: bundle(root, stranger) }), 'system');
    const proxyUrl = await tunnelTo(context, front.port, proxy);
    t.configure(
      { server: 'https://api.test', 'proxy-url': proxyUrl, ...inline(root), ...cluster },
      { token: t.token, ...user },
    );
    await expectBoth(t, outcome);
  });

  test('a request to a server without TLS is passed on, not tunnelled, and carries no token', async (context) => {
    const t = bothClients(context);
    const front = await t.front({ http1: true, tls: serving(leaf, issuing) });
    const seen = [];
    const proxy = createHttpServer(({ url, headers }, response) => {
      seen.push([url, headers.host, headers['proxy-authorization'], headers.authorization]);
      passOn(t, front, new URL(url).pathname, response);
    });
    t.configure({
      server: 'http://api.test:8001',
      'proxy-url': `http://me:p%40ss@127.0.0.1:${await listening(context, proxy)}`,
    });
    await expectBoth(t, CONNECTED);
    const request = [
      'http://api.test:8001/api/v1/namespaces/default',
      'api.test:8001',
      `Basic ${btoa('me:p@ss')}`,
      undefined,
    ];
    expect(seen).toEqual([request, request]);
  });
});

describe.concurrent('gateways', () => {
  const everywhere = serving(under(root, { hosts: ['127.0.0.1', '::1', 'api.test', '*.api.test', 'other.test'] }));

  /** A front that is every host, since a proxy leads there. `redirect` gives a status and a location, or nothing. */
  async function gateway(context, redirect, options) {
    const t = bothClients(context);
    const front = await t.front({ tls: everywhere, ...options });
    front.intercept = (request, { status }) => {
      const [code, location, headers] = redirect(request) ?? [];
      request.path = request.path.replace(/^\/moved/, '');
      return code && status(code, {}, { location, ...headers });
    };
    t.configure({ server: 'https://api.test', 'proxy-url': await tunnelTo(context, front.port), ...inline(root) });
    return { ...t, front };
  }
  const movedTo =
    (code, origin, headers) =>
    ({ path }) =>
      path.startsWith('/moved') ? undefined : [code, `${origin}/moved${path}`, headers];

  test.for([
    [301, ''],
    [302, 'https://api.test:8443'],
    [303, '//eu.api.test'],
    [307, 'https://eu.api.test'],
    [308, ''],
  ])('a %i to %j is followed, with the token', async ([code, origin], context) => {
    await expectBoth(await gateway(context, movedTo(code, origin)), CONNECTED);
  });

  test('a loop of redirects ends', async (context) => {
    const t = await gateway(context, ({ path }) => [307, path]);
    await expectBoth(t, 'redirects a request 10 times', /stopped after 10 redirects/);
    expect(t.front.requests).toHaveLength(20);
  });

  // kubectl adds its token beneath Go's client, and so sends it wherever it is told to.
  test.for([
    ['https://other.test', /to https:\/\/other.test, which the credentials are not for/, [true, false]],
    ['http://api.test', /to http:\/\/api.test, which has no TLS/, [true]],
    ['file://', /something other than an http or https URL/, [true]],
  ])('the token does not follow to %s', async ([origin, outcome, hadToken], context) => {
    const t = await gateway(context, movedTo(307, origin));
    expect(await t.trueup()).toMatch(outcome);
    expect(t.front.requests.map(({ headers }) => 'authorization' in headers)).toEqual(hadToken);
  });

  test.for([
    [{}, { warning: Array.from({ length: 200 }, (_, n) => `299 - "${n}"`) }],
    [{ http1: true }, { 'set-cookie': 'x'.repeat(40_000) }],
  ])('an answer may have many or long headers (%j)', async ([options, headers], context) => {
    await expectBoth(await gateway(context, movedTo(307, '', headers), options), CONNECTED);
  });

  test.for([
    ['a name, without the port 443', { server: 'https://api.test' }, ['2.0', 'api.test', 'Bearer']],
    ['an IPv6 address', { server: 'https://[::1]:6443' }, ['2.0', '[::1]:6443', 'Bearer']],
    ['a login', { server: 'https://me:pw@api.test' }, ['2.0', 'api.test', 'Basic']],
    ['DISABLE_HTTP2', { server: 'https://api.test', env: { DISABLE_HTTP2: '1' } }, ['1.1', 'api.test', 'Bearer']],
  ])('a gateway gets the same request from both, given %s', async ([, { server, env }, expected], context) => {
    const t = bothClients(context);
    const front = await t.front({ http1: true, tls: everywhere });
    const seen = [];
    const gate = createSecureServer({ ...everywhere, allowHTTP1: true }, ({ httpVersion, headers, url }, response) => {
      seen.push([httpVersion, headers[':authority'] ?? headers.host, headers.authorization.split(' ')[0]]);
      passOn(t, front, url, response);
    });
    Object.assign(t.env, env);
    t.configure({ server, 'proxy-url': await tunnelTo(context, await listening(context, gate)), ...inline(root) });
    await expectBoth(t, CONNECTED);
    expect(seen).toEqual([expected, expected]);
  });
});

describe.concurrent('a kubeconfig with a field of the wrong type', () => {
  test.for([
    [
      'contexts: [{name: b, context: {namespace: 2024}}]',
      'contexts[0].context.namespace must be a string, not a number',
    ],
    ['contexts: [{name: no}]', 'contexts[0].name must be a string, not a boolean'],
    ['clusters: [{name: b, cluster: {insecure-skip-tls-verify: "true"}}]', 'must be a boolean, not a string'],
    ['users: [{name: b, user: {as-groups: admins}}]', 'users[0].user.as-groups must be a list, not a string'],
    ['users: [{name: b, user: {auth-provider: {config: {client-id: 7}}}}]', 'client-id must be a string'],
  ])('is refused: %s', async ([text, message], context) => {
    const t = bothClients(context);
    t.write({ kubeconfig: `current-context: a\n${text}\n` });
    await expectBoth(t, message, /cannot unmarshal/);
    expect(await t.trueup()).toContain('kubeconfig:2');
  });
});
