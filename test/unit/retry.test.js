import { describe, expect, test } from 'vitest';
import { pollUntil, retryForever } from '../../src/base/retry.ts';
import { ApiError } from '../../src/kube/api-error.ts';
import { retryOnConflict } from '../../src/kube/retry-on-conflict.ts';

/** A clock whose sleeps end at once, and are recorded. */
function instantContext(signal) {
  const pauses = [];
  const clock = {
    now: () => pauses.reduce((sum, pause) => sum + pause, 0),
    sleep: async (milliseconds) => {
      signal?.throwIfAborted();
      pauses.push(milliseconds);
    },
  };
  return { clock, signal, pauses };
}

const failing = (errors) => async () => {
  if (errors.length > 0) throw errors.shift();
  return 'done';
};
const statuses = (...codes) => codes.map((code) => new ApiError(code, {}));

describe('retryOnConflict', () => {
  test('repeats the first conflict at once, and later ones after a pause', async () => {
    const [context, counts, task] = [instantContext(), [], failing(statuses(409, 409, 409))];
    expect(await retryOnConflict(context, (conflicts) => (counts.push(conflicts), task()))).toBe('done');
    expect([counts, context.pauses.length]).toEqual([[0, 1, 2, 3], 2]);
  });

  test.each([
    { codes: [409, 403, 409], options: {}, status: 403, left: 1 },
    { codes: [409, 409, 409], options: { attempts: 2 }, status: 409, left: 1 },
    { codes: [404, 409], options: { isConflict: (error) => error.status === 404 }, status: 409, left: 0 },
  ])('ends $codes with $status', async ({ codes, options, status, left }) => {
    const errors = statuses(...codes);
    await expect(retryOnConflict(instantContext(), failing(errors), options)).rejects.toMatchObject({ status });
    expect(errors).toHaveLength(left);
  });
});

describe('pollUntil', () => {
  test('returns the first result, even a falsy one', async () => {
    const [context, results] = [instantContext(), [undefined, false, 0]];
    expect(await pollUntil(context, { interval: 100 }, () => results.shift())).toBe(0);
    expect(context.pauses).toEqual([100, 100]);
  });

  test('checks one last time at the deadline', async () => {
    const [context, times] = [instantContext(), []];
    const check = () => void times.push(context.clock.now());
    expect(await pollUntil(context, { interval: 100, deadline: 250 }, check)).toBeUndefined();
    expect(times).toEqual([0, 100, 200, 250]);
  });
});

describe('retryForever', () => {
  test('reports each failure, and backs off up to the longest pause', async () => {
    const [context, seen] = [instantContext(), []];
    const options = { first: 100, longest: 400, onError: (error) => seen.push(error) };
    expect(await retryForever(context, options, failing([1, 2, 3, 4, 5]))).toBe('done');
    expect(seen).toEqual([1, 2, 3, 4, 5]);
    for (const [index, most] of [100, 200, 400, 400, 400].entries()) {
      expect(context.pauses[index]).toBeGreaterThanOrEqual(most / 2);
      expect(context.pauses[index]).toBeLessThanOrEqual(most);
    }
  });

  test('does not report the failure that an abort causes', async () => {
    const seen = [];
    const options = { first: 1, longest: 1, onError: (error) => seen.push(error) };
    await expect(retryForever(instantContext(AbortSignal.abort('stop')), options, failing([1]))).rejects.toBe('stop');
    expect(seen).toEqual([]);
  });
});
