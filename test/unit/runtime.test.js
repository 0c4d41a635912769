import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseAddress, parseSize } from '../../src/cli/definitions/flags.ts';
import { openSyncRecord } from '../../src/engine/record/sync-record.ts';
import { ConflictBackoff, DEFAULT_CONFLICT_BACKOFF } from '../../src/runtime/conflict-backoff.ts';
import { Log, Runtime, serve } from '../../src/runtime/index.ts';
import { TokenBucket } from '../../src/runtime/rate-limit.ts';
import { WorkQueue } from '../../src/runtime/work-queue.ts';
import { pruneLimit } from '../../src/sync/plan-filters.ts';
import { storedSource } from '../../src/sync/stored-source.ts';
import { manualClock } from '../support/clock.js';
import { sampleJson } from '../support/samples.js';

function queueOf(workers, work, options) {
  const [clock, stop, runs] = [manualClock(), new AbortController(), []];
  const handle = async (key) => {
    const run = { key, start: clock.now(), end: Infinity };
    runs.push(run);
    await clock.sleep(10);
    run.end = clock.now();
    work?.(key);
  };
  const queue = new WorkQueue({
    workers,
    clock,
    signal: stop.signal,
    handle,
    onError: () => {},
    firstBackoff: 100,
    longestBackoff: 800,
    ...options,
  });
  return { clock, stop, runs, queue };
}

describe('the work queue', () => {
  test('merges, and puts changes ahead of resyncs', async () => {
    const { clock, runs, queue } = queueOf(1);
    for (const key of 'abc') queue.add(key, 'resync');
    for (const key of 'dcdd') queue.add(key);
    queue.add('d', 'resync');
    await clock.advance(100);
    expect(runs.map(({ key }) => key).join('')).toBe('dcab');
  });

  test('gives a freed worker to the next key, up to a limit, and still runs no key twice at once', async () => {
    const { clock, runs, queue } = queueOf(1, undefined, { mostInProgress: 3 });
    const started = () => runs.map(({ key }) => key).join('');
    for (const key of 'abcd') queue.add(key);
    await clock.advance(1);
    expect(started()).toBe('a');
    queue.add('a');
    for (const key of 'aa') queue.freeWorker(key);
    expect(started()).toBe('ab');
    for (const key of 'bc') queue.freeWorker(key);
    expect(started()).toBe('abc');
    await clock.advance(100);
    expect(started()).toBe('abcda');
  });

  test('backs off for one key alone, up to a limit, and stops with its signal', async () => {
    const { clock, stop, runs, queue } = queueOf(1, (key) => {
      if (key === 'bad') throw new Error('no');
    });
    queue.add('bad');
    await clock.advance(5000);
    const gaps = runs.slice(1).map((run, index) => run.start - runs[index].end);
    // Even with every pause at its longest, this many fit.
    expect(gaps.length).toBeGreaterThanOrEqual(8);
    for (const [index, gap] of gaps.entries())
      expect(gap / Math.min(100 * 2 ** index, 800)).toSatisfy((share) => share > 0.49 && share < 1.01);
    queue.add('good');
    await clock.advance(20);
    expect(runs.some(({ key }) => key === 'good')).toBe(true);
    stop.abort();
    const count = runs.length;
    await clock.advance(5000);
    expect(runs).toHaveLength(count);
  });

  test('never gives a key two workers, and works on each after its last add', () =>
    fc.assert(
      fc.asyncProperty(
        fc.array(fc.tuple(fc.constantFrom(...'abcd'), fc.constantFrom('change', 'resync'), fc.nat(15))),
        async (adds) => {
          const { clock, runs, queue } = queueOf(3);
          const added = new Map();
          for (const [key, urgency, pause] of adds) {
            added.set(key, runs.length);
            queue.add(key, urgency);
            await clock.advance(pause);
          }
          await clock.advance(1000);
          for (const [key, before] of added) expect(runs.slice(before).some((run) => run.key === key)).toBe(true);
          for (const [index, run] of runs.entries()) {
            const beside = runs.slice(0, index).filter(({ end }) => end > run.start);
            expect(beside.length).toBeLessThan(3);
            expect(beside.map(({ key }) => key)).not.toContain(run.key);
          }
        },
      ),
      { seed: 1 },
    ));
});

test('a token bucket allows a burst, and then its rate', () => {
  const bucket = new TokenBucket({ perSecond: 2, burst: 3 }, 0);
  expect([0, 0, 0, 0, 400, 500, 500].map((now) => bucket.tryTake(now))).toEqual([
    true,
    true,
    true,
    false,
    false,
    true,
    false,
  ]);
  expect([60_000, 60_000, 60_000, 60_000, 60_000].map((now) => bucket.reserve(now))).toEqual([0, 0, 0, 500, 1000]);
});

test.each([
  ['one field, at once', () => 'x', 0, [0, 0, 0, 0, 0, 1000, 2000, 4000]],
  ['one field, a minute apart', () => 'x', 60_000, [0, 0, 0, 0, 0, 0, 0, 0]],
  ['another field each time', String, 0, [0, 0, 0, 0, 0, 0, 0, 0]],
])('rivalry: %s', (_, fieldAt, gap, expected) => {
  const rivalry = new ConflictBackoff(DEFAULT_CONFLICT_BACKOFF);
  let now = 0;
  const waits = expected.map((__, round) => {
    const wait = rivalry.waitFor('key', (now += gap));
    rivalry.repaired('key', [fieldAt(round)], (now += wait));
    return wait;
  });
  expect(waits).toEqual(expected);
});

test.each([
  [undefined, 4, 10],
  [undefined, 131, 65],
  [{ count: 0 }, 100, 0],
  [{ percent: 10 }, 55, 5],
])('--max-prune %j of %i objects is %i', (maxPrune, size, limit) => expect(pruneLimit(maxPrune, size)).toBe(limit));

test.each([
  ['8080', { host: '127.0.0.1', port: 8080 }],
  [':8080', { host: undefined, port: 8080 }],
  ['[::1]:0', { host: '::1', port: 0 }],
  ['localhost:1', { host: 'localhost', port: 1 }],
])('the address %s', (text, address) => expect(parseAddress(text)).toEqual(address));

test('a revision that a rollback by hand has made stands for the version that it restored', () => {
  const history = [
    { number: 1, digest: 'a', description: 'source version 1.0.0' },
    { number: 2, digest: 'b', description: 'source version 1.1.0' },
    { number: 3, digest: 'a', description: 'rollback to 1' },
    { number: 4, digest: 'c' },
  ];
  const versions = history.map((revision) => storedSource({ revision }, history).commit);
  expect(versions).toEqual(['1.0.0', '1.1.0', '1.0.0', undefined]);
});

test('a size is a quantity, and not a few bytes', () => {
  expect(['1Mi', '1.5Gi', '20G'].map(parseSize)).toEqual([2 ** 20, 1.5 * 2 ** 30, 2e10]);
  for (const text of ['', '10', '500m', '10GB', '-1Gi']) expect(() => parseSize(text), text).toThrow('such as 500Mi');
});

test('metrics with an address of their own are served only there', async (context) => {
  const [logged, stop] = [[], new AbortController()];
  context.onTestFinished(() => stop.abort());
  const address = parseAddress('0');
  await serve(
    new Runtime(new Log((entry) => logged.push(entry))),
    { listen: address, metricsListen: address },
    () => [],
    stop.signal,
  );
  const statuses = logged.flatMap((entry) =>
    ['/readyz', '/metrics'].map(async (path) => (await fetch(`http://${entry.address}${path}`)).status),
  );
  expect(await Promise.all(statuses)).toEqual([200, 404, 404, 200]);
});

test('a sync record of format 1 opens, and a newer one is refused', (context) => {
  const sample = sampleJson(context, 'sync-v1.json');
  expect(openSyncRecord(sample)).toMatchObject({
    paused: '2026-12-25T15:00:00Z: incident',
    allowedPrune: '0123456789abcdef',
    status: { state: 'paused', refused: { problems: [{ line: 3 }] }, heldPrune: { count: 11, appSize: 12 } },
  });
  expect(() => openSyncRecord({ ...sample, metadata: { annotations: { 'trueup.dev/format': '2' } } })).toThrow('newer');
});
