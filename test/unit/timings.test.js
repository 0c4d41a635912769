import { expect, test } from 'vitest';
import { DEFAULT_TIMINGS } from '../../src/base/timings.ts';

// The cluster tests shorten these, so only this test holds the real values.
test('the default waits', () => {
  expect(DEFAULT_TIMINGS).toEqual({
    leaseDuration: 12_000,
    stallLimit: 15_000,
    pingAfter: 4000,
    podGrace: 15_000,
    staleAfter: 10_000,
    quietBeforeLoss: 5000,
    reachTimeout: 8000,
    pluginTimeout: 30_000,
    certificateLifetime: 90 * 24 * 3_600_000,
    certificateOverlap: 300_000,
  });
});
