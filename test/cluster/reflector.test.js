import { describe, expect, test } from 'vitest';
import { listAndWatch } from '../../src/kube/reflector.ts';
import { CONFIG_MAPS } from '../../src/kube/resource.ts';
import { fixture } from '../support/fixture.js';
import { eventually } from '../support/process.js';

const verbOf = ({ path }) => (path.includes('watch=') ? 'watch' : path.includes('NotOlderThan') ? 'confirm' : 'list');

/** Watches a namespace's ConfigMaps, spoils the first watch, and gives the requests up to the second. */
async function requestsAround(context, spoil, afterwards, options) {
  const t = await fixture(context);
  const watches = () => t.relay.requests.filter((request) => verbOf(request) === 'watch').length;
  t.relay.intercept = (request, faults) =>
    watches() === 1 && (verbOf(request) === 'watch' ? spoil(faults) : afterwards?.(request));
  const stop = new AbortController();
  context.onTestFinished(() => stop.abort());
  const client = t.cluster.client.with({ signal: stop.signal });
  listAndWatch(client, CONFIG_MAPS, { namespace: t.ns, ...options }, { replace() {}, update() {}, delete() {} }).catch(
    () => {},
  );
  await eventually(() => watches() === 2);
  return t.relay.requests;
}

describe.concurrent('a watch', () => {
  test.for([
    ['a lost connection', ({ drop }) => drop(), 'confirm'],
    ['a change that cannot be read', ({ status }) => status(500, { reason: 'StorageReadError' }), 'list'],
  ])('goes on after %s', async ([, spoil, verb], context) => {
    expect((await requestsAround(context, spoil)).map(verbOf)).toEqual(['list', 'watch', verb, 'watch']);
  });

  test('starts from a list if the server comes back at an earlier version', async (context) => {
    const fromTheFuture = (request) => void (request.path = request.path.replace(/resourceVersion=/, '$&99999'));
    const requests = await requestsAround(context, ({ drop }) => drop(), fromTheFuture);
    expect(requests.map(verbOf)).toEqual(['list', 'watch', 'confirm', 'list', 'watch']);
  });

  test('that stays silent is given up, and resumed without a list', async (context) => {
    const requests = await requestsAround(context, () => true, undefined, { silenceLimit: 2000 });
    expect(requests.slice(0, 3).map(verbOf)).toEqual(['list', 'watch', 'watch']);
  });

  test('waits for Retry-After', async (context) => {
    const [, refused, next] = await requestsAround(context, ({ status }) => status(429, {}, { 'retry-after': '1' }));
    expect(next.time - refused.time).toBeGreaterThanOrEqual(1000);
  });
});
