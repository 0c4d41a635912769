import { expect, test } from 'vitest';
import { redactedStatus } from '../../src/compose/hooks/redact.ts';
import { statusReaderFor } from '../../src/objects/readiness/rules.ts';
import { scrubberForValues } from '../../src/objects/redact.ts';

test.for([
  ['PostgresReady', 'PostgresReady'],
  ['Swordfish', 'Hidden'],
  ['user postgres', 'Hidden'],
  ['Done', 'Done'],
])("a condition's reason %s is stored as %s", ([reason, stored]) => {
  const scrub = scrubberForValues(['postgres', 'Swordfish']);
  const status = { user: 'postgres', conditions: [{ type: 'Ready', reason }] };
  expect(redactedStatus(status, scrub)).toEqual({ user: 'postgres', conditions: [{ type: 'Ready', reason: stored }] });
});

test("a SyncError overrides a rule of the user's own", async () => {
  const reader = await statusReaderFor([{ kind: 'Widget', ready: 'true' }]);
  const widget = (status) => ({
    apiVersion: 'example.com/v1',
    kind: 'Widget',
    metadata: { name: 'w' },
    status: { conditions: [{ type: 'SyncError', status, message: 'refused' }] },
  });
  expect(['True', 'False'].map((status) => reader.readinessOf(widget(status)).state)).toEqual(['progressing', 'ready']);
});
