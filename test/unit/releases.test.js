import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { merged } from '../../src/app/each-target.ts';
import { chooseRelease, currentOf, hasRelease, historiesOf } from '../../src/app/fleet-history.ts';
import { releaseOf } from '../../src/app/release.ts';
import { rollOut } from '../../src/app/rollout/rollout.ts';
import { HINT_TABLES, withFlags, withFlagsThroughout } from '../../src/cli/hints/index.ts';
import { plainText } from '../../src/cli/terminal/stream.ts';
import { problemLines } from '../../src/cli/views/problems.ts';
import { decodeIndex } from '../../src/engine/record/history.ts';
import { releaseIn, shownRevisions } from '../../src/engine/record/fleet-release.ts';
import { configMap, secret } from '../support/objects.js';
import { samplePath } from '../support/samples.js';

describe('a rollout', () => {
  /** A wave is its clusters' letters. Returns each step as it starts: `a!` is waited for, and `a~` soaks. */
  async function stepsOf(waves, { unchanged = '', failing = '', failingSoak = '' } = {}) {
    const steps = [];
    const failures = await rollOut(
      waves.map(([clusters, rest]) => ({ clusters: clusters.split(''), soak: 0, maxParallel: Infinity, ...rest })),
      {
        signal: new AbortController().signal,
        hasWork: (cluster) => !unchanged.includes(cluster),
        deliver: async (cluster, { wait }) => {
          steps.push(wait ? `${cluster}!` : cluster);
          if (failing.includes(cluster)) throw new Error('failed');
        },
        // Where another cluster fails, a soak ends only by being aborted.
        soak: async (cluster, _, signal) => {
          steps.push(`${cluster}~`);
          if (failingSoak.includes(cluster)) throw new Error('failed');
          if (failingSoak) await new Promise((_resolve, reject) => signal.addEventListener('abort', reject));
        },
      },
    );
    return [steps.join(' '), [...failures.keys()].join('')];
  }
  const [SOAK, SERIAL] = [{ soak: 1 }, { maxParallel: 1 }];

  test.each([
    ['waits for every wave but the last', [['a'], ['b'], ['cd']], {}, ['a! b! c d', '']],
    [
      'soaks before the next wave, and not after the last',
      [
        ['a', SOAK],
        ['b', SOAK],
      ],
      {},
      ['a! a~ b', ''],
    ],
    ['does not wait on behalf of a wave with no work', [['a', SOAK], ['b']], { unchanged: 'b' }, ['a b', '']],
    ['waits for a canary that has no work left', [['a'], ['b']], { unchanged: 'a' }, ['a! b', '']],
    ['halts after a failure', [['a'], ['b']], { failing: 'a' }, ['a!', 'a']],
    ['halts within a throttled wave', [['abc', SERIAL]], { failing: 'b' }, ['a! b!', 'b']],
    ['checks the finished clusters of a throttled wave first', [['abc', SERIAL]], { unchanged: 'c' }, ['c! a! b!', '']],
    ['blames only the cluster that failed its soak', [['ab', SOAK], ['c']], { failingSoak: 'b' }, ['a! b! a~ b~', 'b']],
  ])('%s', async (_, waves, options, expected) => expect(await stepsOf(waves, options)).toEqual(expected));

  test('starts nothing after an abort', async () => {
    const [stop, started] = [new AbortController(), []];
    const deliver = async (cluster) => stop.abort(started.push(cluster));
    const waves = ['a', 'b'].map((cluster) => ({ clusters: [cluster], soak: 0, maxParallel: 1 }));
    await rollOut(waves, { signal: stop.signal, deliver });
    expect(started).toEqual(['a']);
  });
});

describe("a release's identity", () => {
  const spec = { name: 'app', fleet: { waves: [] }, source: {} };
  const objects = (colour, password) => [configMap('settings', { colour }), secret('login', { password })];
  const identify = (a, { b = a, known = [] } = {}) =>
    releaseOf(spec, { whole: new Map(Object.entries({ a, b })) }, [
      { parent: { history: known.map((release) => ({ release })) } },
    ]);

  test('depends on the objects, and not on their order or that of their keys', async () => {
    const shuffled = objects('teal', 'one').map((object) => Object.fromEntries(Object.entries(object).reverse()));
    const [first, second] = [await identify(objects('teal', 'one')), await identify(shuffled.reverse())];
    expect({ ...second, time: first.time }).toEqual(first);
    expect((await identify(objects('pink', 'one'))).id).not.toBe(first.id);
  });

  test('changes only the digest of the cluster whose objects change', async () => {
    const before = await identify(objects('teal', 'one'));
    const after = await identify(objects('teal', 'one'), { b: objects('teal', 'two') });
    expect(['a', 'b'].map((name) => after.clusters[name] === before.clusters[name])).toEqual([true, false]);
  });

  test('shows nothing that depends on a Secret, and numbers the releases that differ only in one', async () => {
    const first = await identify(objects('teal', 'one'));
    const guess = await identify(objects('teal', 'wrong'));
    expect([guess.id === first.id, guess.fingerprint === first.fingerprint]).toEqual([true, false]);
    const second = await identify(objects('teal', 'two'), { known: [first] });
    const later = ['three', 'one'].map((password) => identify(objects('teal', password), { known: [first, second] }));
    expect([second, ...(await Promise.all(later))].map(({ id }) => id)).toEqual([
      `${first.id}.2`,
      `${first.id}.3`,
      first.id,
    ]);
  });

  test('is the one that was given first, if separate runs numbered it differently', () => {
    const parentWith = (name, id, time) => ({
      target: { name },
      parent: { history: [{ release: { id, fingerprint: 'f', time } }] },
    });
    const histories = historiesOf([parentWith('a', 'x.2', '2'), parentWith('b', 'x.3', '1')]);
    expect(histories.map(({ revisions }) => revisions[0].release.id)).toEqual(['x.3', 'x.3']);
  });
});

describe("a fleet's history", () => {
  /** What each release gives the clusters a, b and c, a character each. They were made in this order. */
  const RELEASES = { P: '111', Q: '222', R: '223', S: '323', T: '444', U: '115' };
  const timeOf = (second) => `2030-01-01T00:00:${String(second).padStart(2, '0')}`;

  /**
   * Each cluster's revisions are releases' letters. After a letter, `x` is failed, `n` never became ready, `<` is a
   * later rollback to it, and `u` an automatic one. `style` is how revisions are marked: by `release`, `rollout` or not.
   */
  function fleet(clusters, { style = 'release', killed = '', divided = false } = {}) {
    return Object.entries(clusters).map(([cluster, text]) => ({
      cluster,
      wasKilled: killed.includes(cluster),
      revisions: text
        .split(' ')
        .filter(Boolean)
        .map(([id, mark], index) => {
          const order = Object.keys(RELEASES).indexOf(id);
          const digests = Object.fromEntries(RELEASES[id].split('').map((digest, at) => ['abc'[at], digest]));
          const before = Object.values(RELEASES)[order - 1];
          const changed = ['a', 'b', 'c'].filter((name, at) => before?.[at] !== digests[name]);
          return {
            number: index + 1,
            description: id,
            digest: cluster + digests[cluster],
            time: `${timeOf('<u'.includes(mark) ? 50 : order)}Z`,
            state: mark === 'x' ? 'failed' : 'succeeded',
            ready: mark === 'n' ? false : undefined,
            undoes: mark === 'u' ? 'digest' : undefined,
            ...(style === 'release' && {
              release: { id, fingerprint: id, time: `${timeOf(order)}.000Z`, clusters: digests, divided },
            }),
            ...(style === 'rollout' && { rollout: { id: `${timeOf(order)}.000Z ${id}`, clusters: changed } }),
          };
        }),
    }));
  }
  const PROJECT = { targets: ['a', 'b', 'c'].map((name) => ({ name })) };
  function rollBack(clusters, { wanted, project = PROJECT, ...options } = {}) {
    const { revisions, warnings } = chooseRelease(fleet(clusters, options), wanted, project);
    return [
      ...[...revisions].map(([cluster, { description }]) => cluster + description),
      ...warnings.map(({ code }) => code),
    ].join(' ');
  }

  test.each([
    ['nobody, when all have the latest', { a: 'P Q', b: 'P Q', c: 'P Q' }, ''],
    ['a cluster that missed it', { a: 'P Q', b: 'P Q', c: 'P' }, 'c'],
    ['nobody, when it changed one cluster', { a: 'P Q', b: 'P Q', c: 'P Q R' }, ''],
    ['a cluster that missed an earlier one, which the latest did not change', { a: 'Q S', b: 'Q', c: 'Q' }, 'c'],
    ['nobody, after a rollback', { a: 'P Q P<', b: 'P Q P<', c: 'P Q P<' }, ''],
    ['nobody, after a rollback that one cluster did not need', { a: 'P Q U', b: 'P Q U', c: 'P Q U P<' }, ''],
  ])('has behind: %s', (_, clusters, expected) => {
    const histories = fleet(clusters);
    const current = currentOf(histories);
    const behind = histories.filter(({ cluster, revisions }) => !hasRelease(cluster, revisions.at(-1), current));
    expect(behind.map(({ cluster }) => cluster).join('')).toBe(expected);
  });

  test.each([
    ['every cluster that has the release', { a: 'P Q', b: 'P Q', c: 'P Q' }, {}, 'aP bP cP'],
    ['no cluster that missed it', { a: 'P Qx', b: 'P', c: 'P' }, {}, 'aP'],
    ['no cluster that it did not change', { a: 'P Q', b: 'P Q', c: 'P Q R' }, {}, 'cQ'],
    ['to a release that changed only another cluster', { a: 'Q S', b: 'Q', c: 'Q R' }, {}, 'aQ'],
    ['past a release that failed anywhere', { a: 'P Qx T', b: 'P Q T', c: 'P T' }, {}, 'aP bP cP'],
    ['past a release that never became ready', { a: 'P Qn T', b: 'P Qn T', c: 'P Qn T' }, {}, 'aP bP cP'],
    ['past a release that was rolled back', { a: 'Q T Qu', b: 'P Q', c: 'P Q' }, {}, 'bP cP NoRevision'],
    ['to a release that succeeded at its second try', { a: 'P Qx Pu Q T', b: 'P Q T', c: 'P Q T' }, {}, 'aQ bQ cQ'],
    ['a rollback itself', { a: 'P Q', b: 'P Q', c: 'P Q R Q<' }, {}, 'cR'],
    ['the cluster that an earlier rollback could not reach', { a: 'P Q P<', b: 'P Q P<', c: 'P Q' }, {}, 'cP'],
    [
      'a cluster that missed the one before to its own',
      { a: 'P Q T', b: 'P Q T', c: 'P T' },
      {},
      'aQ bQ cP IncompleteRelease',
    ],
    [
      'no cluster that saw neither the last release nor the one before',
      { a: 'P Q T Q<', b: 'P Q', c: 'P Q' },
      {},
      'aT IncompleteRelease IncompleteRelease',
    ],
    ['only the cluster in which a run was killed', { a: 'P Q', b: 'P Q', c: 'P Q' }, { killed: 'b' }, 'bQ'],
    ['by rollouts, with no release recorded', { a: 'P Q', b: 'P Q', c: 'P Q R' }, { style: 'rollout' }, 'cQ'],
    ['every cluster, with nothing recorded', { a: 'P Q', b: 'P Q', c: 'P Q R' }, { style: 'none' }, 'aP bP cQ'],
    ['to a number that is one release', { a: 'P Q T', b: 'P Q T', c: 'P Q R T' }, { wanted: 2 }, 'aQ bQ cQ'],
    ['to a release that added no revision somewhere', { a: 'Q T', b: 'Q T', c: 'Q R T' }, { wanted: 'R' }, 'aQ bQ cR'],
    ['with a warning, after a cluster has left', { a: 'P Q', b: 'P Q', c: '' }, {}, 'aP bP IncompleteRelease'],
  ])('rolls back %s', (_, clusters, options, expected) => expect(rollBack(clusters, options)).toBe(expected));

  const SMALLER = { targets: PROJECT.targets.slice(0, 2) };
  test.each([
    [{ a: 'P', b: 'P', c: 'P' }, {}, 'no cluster has a revision to roll back to'],
    [{ a: 'P Qx T', b: 'P T', c: 'P T' }, { wanted: 2 }, 'not the same release everywhere: Q in a; T in b, c'],
    [{ a: 'P Qx', b: 'P', c: 'P' }, { wanted: 2 }, 'release Q is in the history of a, but not of b, c'],
    [{ a: 'P', b: 'P', c: 'P' }, { wanted: 7 }, 'there is no revision 7'],
    [{ a: 'P Q', b: 'P Q' }, { project: SMALLER, divided: true }, 'release P was also for c'],
    [{ a: 'P Q', b: 'P Q', c: '' }, { divided: true }, 'would lose the replicas'],
    [
      { a: 'P Q', b: 'P Q' },
      { project: { ...SMALLER, placement: [{ maxClusters: 1 }] }, style: 'rollout' },
      'would lose',
    ],
  ])('refuses to roll back %j with %j', (clusters, options, message) =>
    expect(() => rollBack(clusters, options)).toThrow(message),
  );

  test('with releases opens, and shows neither fingerprints nor digests', (context) => {
    const history = decodeIndex(readFileSync(samplePath(context, 'releases-v1.json')));
    const shown = shownRevisions(history);
    expect(shown.map(({ release, ready, rolledBack }) => [release === shown[0].release, ready, rolledBack])).toEqual([
      [true, true, undefined],
      [false, false, true],
      [true, true, undefined],
    ]);
    const { fingerprint, clusters } = releaseIn(history[0]);
    for (const hidden of [fingerprint, clusters.a]) expect(JSON.stringify(shown)).not.toContain(hidden);
  });
});

describe('a problem', () => {
  test('that many clusters share names them all, and is shortened only as text', () => {
    const clusters = ['a', 'b', 'c', 'd', 'e', 'f'];
    const [problem, ...rest] = merged(clusters.map((cluster) => ({ code: 'Rejected', cluster, message: 'is wrong' })));
    expect([problem.cluster, problem.clusters, rest]).toEqual(['a, b, c, d, e, f', clusters, []]);
    expect(problemLines(problem, 'error').map(plainText)).toEqual(['error: clusters a, b, c and 3 more: is wrong']);
  });

  test('has its flags in one table only', () => {
    const codes = HINT_TABLES.flatMap((table) => Object.keys(table));
    expect(codes.filter((code, index) => codes.indexOf(code) !== index)).toEqual([]);
  });

  test("gets its flags wherever it is in a document, and a user's data gets none", () => {
    const problem = { code: 'FleetIncomplete', message: 'nothing was written' };
    const kept = { code: 'DataLoss', reason: 'it holds data', notes: ['it holds data', 'more'] };
    const theirs = { fields: [{ after: { errors: [problem] } }], object: { metadata: {}, errors: [problem] } };
    const consent = 'it holds data; --allow-data-loss deletes it';
    expect(withFlagsThroughout({ sync: { problems: [problem] }, changes: [kept], theirs })).toEqual({
      sync: { problems: [{ ...problem, hint: expect.stringContaining('--skip-unreachable') }] },
      changes: [{ code: 'DataLoss', reason: consent, notes: [consent, 'more'] }],
      theirs,
    });
    expect(withFlags({ code: 'constructor', message: 'stored' })).toEqual({ code: 'constructor', message: 'stored' });
  });
});
