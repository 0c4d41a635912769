import { describe, expect, test } from 'vitest';
import { FairLimiter } from '../../src/runtime/fair-limiter.ts';
import { dependencyCycle, unmetDependency } from '../../src/server/app/dependencies.ts';
import { statusPatch } from '../../src/server/app/status.ts';
import { verdictOf } from '../../src/server/app/verdict.ts';
import { checkHost } from '../../src/server/hosts.ts';
import { SHARD_LEASES } from '../../src/server/options.ts';
import { replicaFor } from '../../src/server/shards.ts';
import { repositoryIdOf } from '../../src/server/sources/repository-id.ts';
import { sentenceOf } from '../../src/server/status.ts';
import { manualClock } from '../support/clock.js';

describe('dependencies', () => {
  const git = { url: 'https://git.example/all.git', ref: 'main' };
  const placeOf = (key) => ({
    name: key.split('/').at(-1),
    ...(key.includes('/') && { namespace: key.split('/')[0] }),
  });
  const app = (key, dependsOn = [], { source = { git }, metadata, ready = 'True', commit = 'new' } = {}) => ({
    metadata: { namespace: 'team', ...placeOf(key), generation: 1, ...metadata },
    spec: { source, dependsOn: dependsOn.map(placeOf) },
    status: { observedGeneration: 1, commit, conditions: [{ type: 'Ready', status: ready }] },
  });
  const among = (apps) => (key) => apps.find(({ metadata }) => `${metadata.namespace}/${metadata.name}` === key);
  const notReady = { message: 'waits for the App db, which is not ready', isAtOtherCommit: false };
  const behind = { message: 'waits for the App db, which is at another commit', isAtOtherCommit: true };

  test.for([
    ['is ready at the commit', {}, undefined],
    ['is not ready', { ready: 'False' }, notReady],
    ['is suspended', { ready: 'Unknown' }, notReady],
    ['was ready with an earlier spec', { metadata: { generation: 2 } }, notReady],
    ['is being deleted', { metadata: { deletionTimestamp: 'now' } }, notReady],
    ['is at another commit', { commit: 'old' }, behind],
    ['is so by SSH', { commit: 'old', source: { git: { ...git, url: 'git@git.example:all' } } }, behind],
    ['takes another branch', { commit: 'old', source: { git: { ...git, ref: 'stable' } } }, undefined],
    ['takes another repository', { commit: 'old', source: { git: { ...git, url: 'https://a.example/b' } } }, undefined],
    ['takes a chart', { commit: '1.0.0', source: { chart: {} } }, undefined],
  ])('one that %s', ([, db, expected]) => {
    expect(unmetDependency(app('web', ['db']), 'new', among([app('db', [], db)]))).toEqual(expected);
  });

  test('only its own namespace is told that an App is missing', () => {
    const messageFor = (key, apps) => unmetDependency(app('web', [key]), 'new', among(apps)).message;
    expect(messageFor('db', [])).toBe('waits for the App db, which does not exist');
    expect(messageFor('other/db', [])).toBe(messageFor('other/db', [app('other/db', [], { ready: 'False' })]));
  });

  test.for([
    [{ web: ['web'] }, 'web → web'],
    [{ web: ['db'], db: ['web'] }, 'web → db → web'],
    [{ web: ['a', 'db'], a: ['b'], b: ['db'], db: ['web'] }, 'web → db → web'],
    [{ web: ['x/a'], 'x/a': ['b'], 'x/b': ['c'], 'x/c': ['team/web'] }, 'web → x/a → … → web'],
    [{ web: ['a', 'b'], a: ['db'], b: ['db', 'missing'], db: [] }, undefined],
    [{ web: ['a'], a: ['b'], b: ['a'] }, undefined],
  ])('the cycle through web in %j', ([edges, expected]) => {
    const apps = Object.entries(edges).map(([key, dependsOn]) => app(key, dependsOn));
    expect(dependencyCycle(apps[0], among(apps))).toBe(expected);
  });
});

describe('the verdict', () => {
  const subject = { app: 'shop', noun: 'commit', reportOnly: false };
  const object = { kind: 'Deployment', namespace: 'team', name: 'web' };
  const problem = (code) => ({ code, message: 'it broke' });
  const report = ({ status, obstacle, ...sync } = {}, name) => ({
    target: { name },
    namespace: 'team',
    obstacle,
    sync: {
      objects: [{ object, state: 'ready' }],
      drifted: [],
      ...sync,
      status: { state: 'running', commit: 'old', problems: [], ...status },
    },
  });
  const refused = (code) => ({ commit: 'a'.repeat(40), problems: [problem(code)] });
  const plan = { id: 'abc', counts: { create: 2, unchanged: 5, delete: 0 }, hooks: [{}] };
  const failing = { status: { problems: [problem('Rejected')] } };

  test.for([
    ['Deployed', 'with 1 object ready', {}],
    ['Progressing', 'is being applied', { isBusy: true }],
    ['Progressing', 'is being applied', { ...failing, hasNewSource: true }],
    ['Progressing', 'is rendered again', { status: { problems: [problem('StaleRender')] } }],
    ['Progressing', 'is rendered again', { status: { refused: refused('StaleRender') } }],
    ['Progressing', 'team/web is missing', { objects: [{ object, state: 'missing' }] }],
    [
      'Unhealthy',
      'like 1 other object, has failed',
      { objects: ['missing', 'failed'].map((state) => ({ object, state })) },
    ],
    ['ApplyFailed', 'it broke', failing],
    ['ApplyFailed', 'it broke', { hasNewSource: true, status: { problems: [problem('WatchFailed')] } }],
    ['ApplyFailed', 'set spec.adopt', { status: { problems: [{ ...problem('AlreadyOwned'), hint: 'adopt it' }] } }],
    ['SourceRefused', 'set spec.createNamespace', { status: { refused: refused('AppNamespaceNotFound') } }],
    ['Conflict', 'it broke', { hasNewSource: true, status: { problems: [problem('AppConflict')] } }],
    ['Paused', '`trueup resume -a shop -n team`', { hasNewSource: true, status: { state: 'paused' } }],
    ['PruneHeld', 'a prune of 12 objects', { status: { heldPrune: { count: 12 } } }],
    ['SourceRefused', 'commit aaaaaaaa is refused: it broke', { status: { refused: refused('InvalidYaml') } }],
    ['RolledBack', 'aaaaaaaa was rolled back', { status: { refused: refused('RollbackHolds') } }],
    ['RolledBack', 'aaaaaaaa failed, and was', { status: { refused: refused('RolledBack') } }],
    ['OutsideWindow', 'the source waits', { status: { waiting: { reason: 'OutsideWindow', message: 'waits', plan } } }],
    ['AwaitingApproval', 'to create 2, run 1 hook', { status: { waiting: { reason: 'AwaitingApproval', plan } } }],
  ])('%s: %s', ([reason, words, state]) => {
    const expected = { reason, message: expect.stringContaining(words), commit: 'old' };
    expect(verdictOf(subject, [report(state)])).toMatchObject(expected);
  });

  test('drift counts if the App only reports', () => {
    const reports = [report({ drifted: [object] })];
    expect(verdictOf({ ...subject, reportOnly: true }, reports).reason).toBe('Drifted');
  });

  test.for([
    ['both are deployed', {}, {}, { reason: 'Deployed', commit: 'old' }],
    ['one is unknown', {}, { isProvisional: true }, undefined],
    ['one is unknown, and one fails', { isProvisional: true }, failing, { message: 'in west, it broke' }],
    ['one is busy, and one paused', { isBusy: true }, { status: { state: 'paused' } }, { reason: 'Paused' }],
    ['one does not answer', { isBusy: true }, { obstacle: { isFailure: true } }, { reason: 'Unreachable' }],
    ['they are at two commits', { isBusy: true, status: { commit: 'new' } }, {}, { commit: undefined }],
  ])('of a fleet in which %s', ([, east, west, expected]) => {
    const verdict = verdictOf(subject, [report(east, 'east'), report(west, 'west')]);
    expect(verdict).toEqual(expected && expect.objectContaining(expected));
  });
});

describe("an App's status", () => {
  const pendingPlan = { id: 'abc', summary: 'create 1' };
  const verdict = { reason: 'AwaitingApproval', message: 'it waits', commit: 'old', pendingPlan };
  const metadata = { generation: 3 };
  const stored = { metadata, status: statusPatch({ metadata }, verdict, 0) };

  test.for([
    ['the same verdict', {}, undefined],
    ['one that knows no commit', { commit: undefined }, undefined],
    ['a new commit', { commit: 'new' }, { commit: 'new' }],
    ['a rollback to no commit', { reason: 'RolledBack', commit: undefined }, expect.objectContaining({ commit: null })],
    ['one with no plan', { pendingPlan: undefined }, { pendingPlan: null }],
  ])('after %s', ([, change, patch]) => {
    expect(statusPatch(stored, { ...verdict, ...change }, 60_000)).toEqual(patch);
  });

  test.for([
    ['Deployed', 'True 1971, False 1971, False 1970'],
    ['Suspended', 'Unknown 1971, False 1971, False 1970'],
    ['Progressing', 'False 1970, True 1970, False 1970'],
    ['Unhealthy', 'False 1970, False 1971, True 1971'],
  ])('Ready, Reconciling and Stalled, a year later, when it is %s', ([reason, expected]) => {
    const { conditions } = statusPatch(stored, { ...verdict, reason }, Date.UTC(1971, 1));
    expect(conditions.map((one) => `${one.status} ${one.lastTransitionTime.slice(0, 4)}`).join(', ')).toBe(expected);
  });

  test.for([
    ['it\n  waits\u001b', 'It waits.'],
    ['shop/all.yaml:1: is it YAML?', 'shop/all.yaml:1: is it YAML?'],
    [`${'1'.repeat(999)}😀`, `${'1'.repeat(999)}…`],
  ])('its message is one sentence (%#)', ([clause, sentence]) => expect(sentenceOf(clause)).toBe(sentence));
});

test.for([
  [undefined, 'https://any.example', true],
  [[], 'https://any.example', false],
  [[''], 'https://any.example', false],
  [['Git.Example'], 'ssh://git@GIT.example:2222/a', true],
  [['git.example'], 'https://git.example.org', false],
  [['git.example'], 'https://git.example@other.example', false],
  [['*.example'], 'https://a.b.example', true],
  [['*.example'], 'https://example', false],
  [['git.example:22'], 'ssh://git.example/a', true],
  [['git.example:443'], 'http://git.example', false],
  [['!git.example'], 'https://other.example', false],
  [['[::1]'], 'https://[::1]:8443', true],
])('the hosts %j allow %s: %s', ([source, url, isAllowed]) => {
  const check = () => checkHost({ source, cluster: ['*'] }, 'source', new URL(url));
  if (isAllowed) expect(check).not.toThrow();
  else expect(check).toThrow(`${new URL(url).host} is not among the hosts that the server allows for a source`);
});

test.for([
  ['https://user:token@Git.Example:8443/Team/shop.git/', true],
  ['ssh://git@git.example:2222/team/shop.git', true],
  ['git@git.example:team/shop.git', true],
  ['git.example:/team/shop/.git', true],
  ['https://git.example/team/shop-2', false],
  ['https://git.example/shop', false],
  ['https://other.example/team/shop', false],
  ['https://other.example/a@git.example/team/shop', false],
])('%s is the repository git.example/team/shop: %s', ([url, isSame]) => {
  expect(repositoryIdOf(url) === repositoryIdOf('https://git.example/team/shop')).toBe(isSame);
});

test('replicas agree on the shards, and a new one takes shards only for itself', () => {
  const ownersAmong = (...replicas) => SHARD_LEASES.map((shard) => replicaFor(shard, replicas));
  const [before, after] = [ownersAmong('a', 'b'), ownersAmong('a', 'b', 'c')];
  expect(ownersAmong('c', 'a', 'b')).toEqual(after);
  expect(new Set(after)).toEqual(new Set(['a', 'b', 'c']));
  expect(new Set(after.filter((owner, index) => owner !== before[index]))).toEqual(new Set(['c']));
  expect(replicaFor(SHARD_LEASES[0], [])).toBeUndefined();
});

test.for([
  ['tenants take turns', ['a1', 'a2', 'a3', 'a4', 'b1', 'b2'], 'a1@0 a2@10 b1@20 a3@30 b2@40 a4@50'],
  ['a slow task gives up its slot, and only once', ['a1 slow', 'a2 slow', 'a3', 'a4'], 'a1@0 a2@100 a3@200 a4@210'],
  ['a task that fails frees its slot', ['a1 fails', 'a2'], 'a1@0 a2@10'],
  ['one that is aborted loses its turn', ['a1', 'b1 aborted', 'a2 aborted', 'a3'], 'a1@0 a3@10'],
])('in a fair limiter, %s', async ([, tasks, expected]) => {
  const [clock, starts] = [manualClock(), []];
  const limiter = new FairLimiter({ clock, slots: 1, patience: 100 });
  const outcomes = Promise.allSettled(
    tasks.map((task) => {
      const [[name, trait], stop] = [task.split(' '), new AbortController()];
      const result = limiter.run(name[0], stop.signal, async () => {
        starts.push(`${name}@${clock.now()}`);
        await clock.sleep(trait === 'slow' ? 150 : 10);
        if (trait === 'fails') throw new Error(trait);
      });
      if (trait === 'aborted') stop.abort();
      return result;
    }),
  );
  await clock.advance(1000);
  expect(starts.join(' ')).toBe(expected);
  const rejected = (await outcomes).map(({ status }) => status === 'rejected');
  expect(rejected).toEqual(tasks.map((task) => /fails|aborted/.test(task)));
});
