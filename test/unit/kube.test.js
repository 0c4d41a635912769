import { expect, test } from 'vitest';
import { limiter } from '../../src/base/async.ts';
import { systemClock } from '../../src/base/clock.ts';
import { parseDuration } from '../../src/cli/flags.ts';
import { ApiError, ConnectionError } from '../../src/kube/api-error.ts';
import { proxyFor } from '../../src/kube/proxy.ts';
import { fieldIs, resourcePath, SECRETS } from '../../src/kube/resource.ts';
import { patienceFor } from '../../src/kube/retry.ts';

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
  [new ConnectionError('lost'), true],
  [new ApiError(429, {}), true],
  [new ApiError(500, { message: 'failed calling webhook "a": refused' }), true],
  [new ApiError(500, { message: 'failed to create typed patch object: timeout: expected string' }), false],
  [new ApiError(500, { message: 'etcdserver: request is too large' }), false],
  [new ApiError(403, {}), false],
  [new TypeError('a bug'), false],
])('%s is retried: %s', ([error, isRetried]) => expect(patienceFor(error, true) > 0).toBe(isRetried));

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
