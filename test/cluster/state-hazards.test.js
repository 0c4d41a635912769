// The ways in which a second look at a finished move, or a slip in a policy, could lose state.

import { describe, expect, test } from 'vitest';
import { decoded, ok } from '../support/fixture.js';
import { configMap, secret, widget } from '../support/objects.js';
import { killedIn, ownedBy, PAUSE, refersTo, stateFixture } from '../support/state.js';

const RULE = { pause: { ...PAUSE, acknowledged: 'true' } };
const FINALIZED = { finalizers: ['example.com/clean-up'] };
const isPaused = ({ metadata }) => metadata.annotations?.[PAUSE.annotation] === 'true';
const names = (objects) => objects.map(({ metadata }) => metadata.name);

const login = (name, password, metadata) => secret(name, { password }, metadata);
const resume = (s) => s.patch('a', { metadata: { annotations: { [PAUSE.annotation]: null } } });

/** The Widget owns one Secret, and only refers to another. */
async function moved(context, ...flags) {
  const s = await stateFixture(context);
  const a = await s.widget('a', { id: 1, ...refersTo('shared') }, FINALIZED);
  await Promise.all([s.put(login('own', 'first', ownedBy(a))), s.put(login('shared', 'first'))]);
  ok(await s.move(s.policy(RULE), ...flags));
  return { ...s, a };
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
    await s.t.kubectl(`delete widgets.${s.t.group}/a secret/own --wait=false -n`, s.other);
    expect((await s.move('--delete-source')).stderr.match(/\w+(?=: is no longer at the destination)/g)).toEqual([
      'a',
      'own',
    ]);
    expect(names(await s.t.list(s.kind))).toEqual(['a']);
  });

  test('the source is not removed if it has something newer', async (context) => {
    const s = await moved(context);
    await Promise.all([
      s.patch('a', { status: { id: 2 } }, { subresource: 'status' }),
      ...['own', 'late'].map((name) => s.put(login(name, 'second', ownedBy(s.a)))),
      s.put(login('shared', 'second')),
    ]);
    const { stderr } = await s.move('--delete-source');
    expect(stderr.match(/\w+: has \w+(?= at the source)/g).sort()).toEqual([
      'a: has changed',
      'late: has appeared',
      'own: has changed',
    ]);
    ok(await s.move('--delete-source --allow-incomplete'));
  });

  test('an abort looks where the objects went, and refuses if they have gone further', async (context) => {
    const s = await moved(context);
    const elsewhere = `${s.other}-2`;
    expect((await s.move('--abort --destination-gone --to-namespace', elsewhere)).stderr).toContain(
      'was started with another destination',
    );
    ok(
      await s.state(
        'move',
        '--policy policy.yaml -n',
        s.other,
        '--to sandbox --store-namespace',
        elsewhere,
        '--to-namespace',
        elsewhere,
      ),
    );
    expect((await s.move('--abort')).stderr).toContain('has been moved on from the destination');
    expect((await s.move('--abort --destination-gone')).stderr).toContain('which still answers');
    expect(isPaused(await s.t.get(s.kind, 'a'))).toBe(true);
  });

  test('an abort keeps the newer of each Secret, and leaves one that the destination needs', async (context) => {
    const s = await moved(context);
    const { t } = s;
    const rotate = (name, password, namespace) =>
      t.kubectl('patch secret', name, '-n', namespace, '-p', JSON.stringify({ stringData: { password } }));
    await Promise.all([
      rotate('shared', 'source', t.ns),
      rotate('own', 'source', t.ns),
      rotate('own', 'theirs', s.other),
    ]);
    expect((await s.move('--abort')).stderr).toContain('/own: differs at the destination');
    expect(isPaused(await t.get(s.kind, 'a', s.other))).toBe(false);
    await s.put({ ...widget(t.group, 'native'), status: refersTo('shared') }, s.other);
    ok(await s.move('--abort --allow-incomplete'));
    expect((await t.list('Secret')).map((one) => decoded(one).password)).toEqual(['theirs', 'source']);
    expect(names(await t.list('Secret', s.other))).toEqual(['shared']);
  });

  test('an abort takes back what the objects have brought forth, and not what they refer to', async (context) => {
    const s = await moved(context);
    const { t } = s;
    const there = (name, metadata) => s.put({ ...widget(t.group, name, {}, metadata), status: { id: name } }, s.other);
    await there('child', ownedBy(await t.get(s.kind, 'a', s.other)));
    await there('native');
    const resourceRef = { apiVersion: s.a.apiVersion, kind: 'Widget', name: 'native' };
    await s.patch('a', { status: { resources: [{ resourceRef }] } }, { subresource: 'status' }, s.other);
    ok(await s.move('--abort'));
    const active = async (namespace) => (await t.list(s.kind, namespace)).map((one) => [one.status.id, !isPaused(one)]);
    expect([await active(t.ns), await active(s.other)]).toEqual([
      [
        [1, true],
        ['child', true],
      ],
      [['native', true]],
    ]);
  });

  test('what was deleted at the destination stays paused, through an abort and another move', async (context) => {
    const s = await stateFixture(context);
    await Promise.all(['a', 'b'].map((name) => s.widget(name, { id: name }, { labels: { go: 'yes' } })));
    const policy = s.policy({ ...RULE, selector: { matchLabels: { go: 'yes' } } });
    ok(await s.move(policy));
    await s.t.kubectl(`delete widgets.${s.t.group} b -n`, s.other);
    await s.patch('a', { metadata: { labels: { go: 'no' } } }, {}, s.other);
    ok(await s.move('--abort'));
    expect((await s.t.list(s.kind)).map((one) => [isPaused(one), one.metadata.labels.go])).toEqual([
      [false, 'no'],
      [true, 'yes'],
    ]);
    ok(await s.move(policy));
    expect((await s.t.list(s.kind, s.other)).map(isPaused)).toEqual([true]);
  });
});

describe.concurrent('a run that goes on from a kill looks again', () => {
  test('before it resumes the destination', async (context) => {
    const s = await stateFixture(context);
    await s.widget('a', { id: 1 });
    await killedIn(s, 'resuming', s.policy(RULE));
    await resume(s);
    expect((await s.move()).stderr).toContain('is no longer paused at the source');
    expect(isPaused(await s.t.get(s.kind, 'a', s.other))).toBe(true);
  });

  test('before it writes over the source', async (context) => {
    const s = await moved(context);
    await killedIn(s, 'returning', '--abort');
    await resume(s);
    await s.patch('a', { status: { id: 2 } }, { subresource: 'status' });
    expect((await s.move('--abort')).stderr).toContain('no longer held by this move');
    expect((await s.t.get(s.kind, 'a')).status.id).toBe(2);
  });

  test('before it resumes a source that has been removed', async (context) => {
    const s = await moved(context, '--delete-source');
    await killedIn(s, 'returning', '--abort');
    expect((await s.move('--abort --destination-gone')).stderr).toContain('the source has been removed');
    ok(await s.move('--abort'));
  });
});

test('an object that is made anew, and has no status, keeps its last Secrets with its last entry', async (context) => {
  const s = await stateFixture(context);
  await s.put(login('own', 'first', ownedBy(await s.widget('a', { id: 1 }))));
  ok(await s.save());
  await s.t.kubectl(`delete secret/own widgets.${s.t.group}/a`);
  await s.put(login('own', 'second', ownedBy(await s.widget('a'))));
  await s.save();
  ok(await s.state('restore', '-n', s.other));
  expect(decoded(await s.t.get('Secret', 'own', s.other)).password).toBe('first');
});

describe.concurrent('a move', () => {
  test('does not save over a checkpoint that has other objects of the kind', async (context) => {
    const s = await stateFixture(context);
    await Promise.all([s.widget('a', { id: 1 }, { labels: { go: 'yes' } }), s.widget('b', { id: 2 })]);
    ok(await s.save());
    const { stderr } = await s.move(s.policy({ ...RULE, selector: { matchLabels: { go: 'yes' } } }));
    expect(stderr).toContain('holds other objects');
  });
  test('refuses a misspelt status field, and a kind whose pause it may not find out', async (context) => {
    const s = await stateFixture(context);
    await s.widget('a', { id: 1 });
    const policy = s.policy({ ...RULE, status: ['ID'] });
    expect((await s.save(policy)).stderr).toContain('has status.ID, which the policy names');
    s.t.relay.reset();
    expect((await s.move(policy)).stderr).toContain("none of the policy's fields is in it");
    s.t.relay.intercept = ({ path }, { status }) => path.includes('/customresourcedefinitions/') && status(403);
    expect((await s.move('--kind', s.kind)).stderr).toContain(
      'says whether its objects can be paused, but you are not allowed to read that CRD',
    );
    expect(s.t.relay.writes().filter(({ path }) => !path.includes('/leases'))).toEqual([]);
  });

  test('leaves what another object owns too, and names what it does not save', async (context) => {
    const s = await stateFixture(context);
    const [a, b] = await Promise.all([s.widget('a', { id: 1 }, { labels: { go: 'yes' } }), s.widget('b', { id: 2 })]);
    const ownerReferences = [a, b].map((owner) => ({ ...ownedBy(owner).ownerReferences[0], controller: false }));
    await Promise.all([s.put(configMap('shared', {}, { ownerReferences })), s.widget('child', { id: 3 }, ownedBy(a))]);
    const result = await s.move(
      s.policy({ ...RULE, selector: { matchLabels: { go: 'yes' } }, recreated: ['Widget'] }),
      '--delete-source',
    );
    ok(result);
    expect(result.stderr).toContain('left without an owner when the source is removed: Widget child');
    expect([names(await s.t.list(s.kind)), Boolean(await s.t.get('ConfigMap', 'shared'))]).toEqual([
      ['b', 'child'],
      true,
    ]);
  });
});
