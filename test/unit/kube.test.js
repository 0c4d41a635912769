import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { limiter } from '../../src/base/async.ts';
import { systemClock } from '../../src/base/clock.ts';
import { parseDuration } from '../../src/cli/definitions/flags.ts';
import { ApiError, ConnectionError } from '../../src/kube/api-error.ts';
import { CredentialCache } from '../../src/kube/auth/credentials.ts';
import { Discovery } from '../../src/kube/discovery.ts';
import { runExecPlugin } from '../../src/kube/auth/exec-plugin.ts';
import { proxyFor } from '../../src/kube/transport/proxy.ts';
import { fieldIs, resourcePath, SECRETS } from '../../src/kube/resource.ts';
import { retryDelay, retryTimeoutFor } from '../../src/kube/retry.ts';
import { kindKey } from '../../src/objects/identity.ts';
import { certificate } from '../support/certificates.js';
import { manualClock } from '../support/clock.js';
import { scratchFolder } from '../support/process.js';

test.for([
  ['https://api.example', '', true],
  ['https://127.0.0.1:6443', '', false],
  ['https://localhost', '', false],
  ['http://api.example', '', false],
  ['https://api.example', '*', false],
  ['https://api.example', 'other, EXAMPLE', false],
  ['https://api.example', '.api.example', true],
  ['https://api.example', '*.example', false],
  ['https://notapi.example', 'api.example', true],
  ['https://api.example:6443', 'api.example:443', true],
  ['https://192.0.2.7', '192.0.2.0/24', false],
  ['https://192.0.2.7', '198.51.100.0/24,192.0.2.70,x/99', true],
  ['https://[2001:db8::1]', '2001:db8::/32', false],
])('%s with NO_PROXY=%j is proxied: %s', ([server, exempt, isProxied]) => {
  expect(proxyFor(new URL(server), undefined, { https_proxy: 'proxy.example:3128', NO_PROXY: exempt })?.host).toBe(
    isProxied ? 'proxy.example:3128' : undefined,
  );
});

test.for([
  [new ConnectionError({ code: 'Unreachable', message: 'lost' }), true],
  [new ApiError(429, {}), true],
  [new ApiError(500, { message: 'failed calling webhook "a": refused' }), true],
  [new ApiError(500, { message: 'failed to create typed patch object: timeout: expected string' }), false],
  [new ApiError(500, { message: 'etcdserver: request is too large' }), false],
  [new ApiError(403, {}), false],
  [new ApiError(403, { message: 'RBAC: clusterrole.rbac.authorization.k8s.io "deployer" not found' }), false],
  [new ApiError(403, { message: 'RBAC: [clusterrole.rbac.authorization.k8s.io "system:basic-user" not found]' }), true],
  [new TypeError('a bug'), false],
])('%s is retried: %s', ([error, isRetried]) => expect(retryTimeoutFor(error, true) > 0).toBe(isRetried));

test('the longest Retry-After is waited out several times', () => {
  const error = new ApiError(429, undefined, 32);
  expect(retryTimeoutFor(error, true) / retryDelay(9, error)).toBeGreaterThan(5);
});

test('of two resources with one kind, the last is used, and versions keep their order', () => {
  const served = ['v2/processedtemplates', 'v2/templates', 'v1/templates'].map((path) => {
    const [version, plural] = path.split('/');
    return { group: 'example.com', kind: 'Template', version, plural };
  });
  const discovery = new Discovery(served, []);
  expect([discovery.kinds(), discovery.versionsOf(kindKey(served[0]))]).toEqual([[served[1]], served.slice(1)]);
});

test.for([
  [{ token: 'a', expirationTimestamp: '2030-01-01T01:00:00+01:00' }, Date.UTC(2030, 0, 1)],
  [{ token: 'a', expirationTimestamp: '0001-01-01T00:00:00Z' }, undefined],
  [{ token: 'a', expirationTimestamp: null }, undefined],
  [{ token: 'a', clientCertificateData: 'b' }, 'the credential plugin echo gave only one of a certificate and its key'],
])("a plugin's answer %j comes to %s", async ([status, outcome], { signal }) => {
  const apiVersion = 'client.authentication.k8s.io/v1beta1';
  const exec = { apiVersion, command: 'echo', args: [JSON.stringify({ apiVersion, kind: 'ExecCredential', status })] };
  const issued = runExecPlugin(exec, {}, { env: process.env, signal, timeout: 60_000 });
  expect(await issued.then(({ expiresAt }) => expiresAt).catch(({ message }) => message)).toBe(outcome);
});

test('credentials in files are read again, but not while they are being replaced', async (context) => {
  const { folder, write } = scratchFolder(context);
  const [old, fresh] = ['old', 'fresh'].map((name) => {
    const { cert, key } = certificate({ name });
    return { cert, key };
  });
  const clock = manualClock();
  const [pair, token] = [
    { 'client-certificate': join(folder, 'cert'), 'client-key': join(folder, 'key') },
    { tokenFile: join(folder, 'token') },
  ].map((user) => new CredentialCache({ user }, clock, {}));
  const after = async (files) => {
    write(files);
    await clock.advance(60_000);
    const { cert, key } = await pair.get();
    return { cert, key, token: (await token.get()).authorization };
  };
  const first = await after({ ...old, token: 'a' });
  expect([first, pair.renewable]).toEqual([{ ...old, token: 'Bearer a' }, true]);
  rmSync(join(folder, 'token'));
  expect(await after({ cert: fresh.cert })).toEqual(first);
  expect(await after({ key: '', token: '' })).toEqual(first);
  expect(await after({ key: fresh.key, token: 'b' })).toEqual({ ...fresh, token: 'Bearer b' });
});

test('names stay text in paths and selectors', () => {
  expect(resourcePath(SECRETS, 'a', 'b/../c?d')).toBe('/api/v1/namespaces/a/secrets/b%2F..%2Fc%3Fd');
  expect(() => resourcePath(SECRETS, 'a', '')).toThrow('cannot be part');
  expect(fieldIs('metadata.name', 'a,b=c\\')).toBe('metadata.name=a\\,b\\=c\\\\');
});

test('a limiter keeps order and its limit through failures', async () => {
  const limit = limiter(2);
  const log = [];
  let running = 0;
  const task = (n) => async () => {
    log.push([n, ++running]);
    await systemClock.sleep(1);
    running--;
    if (n % 2) throw new Error('odd');
  };
  await Promise.allSettled([0, 1, 2, 3, 4].map((n) => limit(task(n))));
  expect([log.map(([n]) => n), Math.max(...log.map(([, count]) => count))]).toEqual([[0, 1, 2, 3, 4], 2]);
});

test.for([
  ['90', 90_000],
  ['1.5s', 1500],
  ['1h30m', 5_400_000],
  ['250ms', 250],
])('the duration %s', ([text, milliseconds]) => expect(parseDuration(text)).toBe(milliseconds));
