// The ways in which a second look at a finished move, or a slip in a policy, could lose state.

import { describe, expect, test } from 'vitest';
import { ok } from '../support/fixture.js';
import { configMap } from '../support/objects.js';
import { ownedBy, PAUSE, stateFixture } from '../support/state.js';

const RULE = { pause: { ...PAUSE, acknowledged: 'true' } };
const FINALIZED = { finalizers: ['example.com/clean-up'] };
const isPaused = ({ metadata }) => metadata.annotations?.[PAUSE.annotation] === 'true';
const names = (objects) => objects.map(({ metadata }) => metadata.name);

async function moved(context) {
  const s = await stateFixture(context);
  await s.widget('a', { id: 1 }, FINALIZED);
  ok(await s.move(s.policy(RULE)));
  return s;
}

describe.concurrent('after a move', () => {
  test('what has been moved back is moved anew, and no abort overwrites it', async (context) => {
    const s = await moved(context);
    const { t } = s;
    ok(await s.state('move', '--policy policy.yaml -n', s.other, '--to sandbox --to-namespace', t.ns));
    await s.patch('a', { status: { id: 2 } }, { subresource: 'status' });
    expect((await s.move('--abort')).stderr).toContain('no longer held by this move');
    await s.patch('a', { status: { id: 2 } }, { subresource: 'status' }, s.other);
    expect((await s.move('--policy policy.yaml')).stderr).toContain('pausing the source');
    const both = await Promise.all([t.ns, s.other].map((namespace) => t.get(s.kind, 'a', namespace)));
    expect(both.map((one) => [isPaused(one), one.status.id])).toEqual([
      [true, 2],
      [false, 2],
    ]);
  });

  test('an object that comes late is an error, until it is moved too', async (context) => {
    const s = await moved(context);
    await s.widget('b', { id: 2 });
    const { code, stderr } = await s.move('--policy policy.yaml --delete-source');
    expect([code, stderr]).toEqual([2, expect.stringContaining('/b: is not part of this move')]);
    ok(await s.move('--policy policy.yaml --delete-source'));
    expect([names(await s.t.list(s.kind)), names(await s.t.list(s.kind, s.other))]).toEqual([[], ['a', 'b']]);
  });

  test('an abort neither resumes a terminating source, nor leaves both sides paused or active', async (context) => {
    const s = await moved(context);
    await s.t.kubectl(`delete widgets.${s.t.group} a --wait=false`);
    expect((await s.move('--abort')).stderr).toContain('is being deleted at the source');
    expect((await s.move('--abort --destination-gone')).stderr).toContain('which still answers');
    expect(isPaused(await s.t.get(s.kind, 'a', s.other))).toBe(false);
    ok(await s.move('--delete-source'));
    ok(await s.move('--abort'));
    expect(await s.t.get(s.kind, 'a')).toMatchObject({ status: { id: 1 }, metadata: FINALIZED });
  });

  test('the source is not removed if it has the last copy', async (context) => {
    const s = await moved(context);
    await s.t.kubectl(`delete widgets.${s.t.group} a --wait=false -n`, s.other);
    expect((await s.move('--delete-source')).stderr).toContain('is no longer at the destination');
    expect(names(await s.t.list(s.kind))).toEqual(['a']);
  });
});

describe.concurrent('a move', () => {
  test('refuses a misspelt status field, and a kind whose pause it may not find out', async (context) => {
    const s = await stateFixture(context);
    await s.widget('a', { id: 1 });
    const policy = s.policy({ ...RULE, status: ['ID'] });
    expect((await s.save(policy)).stderr).toContain('has status.ID, which the policy names');
    s.t.relay.reset();
    expect((await s.move(policy)).stderr).toContain("none of the policy's fields is in it");
    s.t.relay.intercept = ({ path }, { status }) => path.includes('/customresourcedefinitions/') && status(403);
    expect((await s.move('--kind', s.kind)).stderr).toContain('says whether it can be paused, and may not be read');
    expect(s.t.relay.writes().filter(({ path }) => !path.includes('/leases'))).toEqual([]);
  });

  test('leaves what another object owns too, and names what it does not save', async (context) => {
    const s = await stateFixture(context);
    const [a, b] = await Promise.all([s.widget('a', { id: 1 }, { labels: { go: 'yes' } }), s.widget('b', { id: 2 })]);
    const ownerReferences = [a, b].map((owner) => ({ ...ownedBy(owner).ownerReferences[0], controller: false }));
    await Promise.all([s.put(configMap('shared', {}, { ownerReferences })), s.widget('child', { id: 3 }, ownedBy(a))]);
    const result = await s.move(s.policy({ ...RULE, selector: { matchLabels: { go: 'yes' } } }), '--delete-source');
    ok(result);
    expect(result.stderr).toContain('left without an owner when the source is removed: Widget child');
    expect([names(await s.t.list(s.kind)), Boolean(await s.t.get('ConfigMap', 'shared'))]).toEqual([
      ['b', 'child'],
      true,
    ]);
  });
});
