import { describe, expect, test } from 'vitest';
import { plainText } from '../../src/cli/terminal/stream.ts';
import { layoutWithFlags } from '../../src/cli/views/layout.ts';
import { changeLines } from '../../src/views/plan.ts';
import { shownRevisions } from '../../src/engine/record/fleet-release.ts';
import { findRevision, noSuchRevision } from '../../src/engine/record/revision-names.ts';

describe('the name of a revision', () => {
  const id = (start) => start.padEnd(40, 'e');
  const history = [
    { digest: 'aaaaaaaa', description: `commit ${id('0123456')}, only web` },
    { digest: 'bbbbbbbb', commit: { id: id('abcd1') } },
    { digest: 'cccccccc', commit: { id: id('abcd2') } },
    { digest: 'bbbbbbbb', commit: { id: id('abcd1') } },
    { digest: 'dddddddd', commit: { id: id('cccccccc') } },
    { digest: 'eeeeeeee', commit: { id: id('fade'), dirty: true } },
    { digest: 'ffffffff', commit: { id: id('1234') } },
    { digest: '99999999', number: 1234 },
  ].map((revision, index) => ({ number: index + 1, time: '2026-01-01T00:00:00Z', ...revision }));

  test.for([
    ['2', 2],
    [1234, 1234],
    ['bbbbbbbb', 4],
    ['0123456', 1],
    ['abcd1', 4],
    [id('abcd2'), 3],
    ['cccccccce', 5],
  ])('%j is revision %i', ([wanted, number]) => expect(findRevision(history, wanted).number).toBe(number));

  test.for([
    ['abcd', /fits commit abcd1e+ \(revision 2\) and commit abcd2e+ \(revision 3\)/],
    ['cccccccc', /fits release cccccccc \(revision 3\) and commit c+e+ \(revision 5\)/],
    ['1234', /fits commit 1234e+ \(revision 7\) and revision 1234/],
  ])('%s is ambiguous', ([wanted, message]) => expect(() => findRevision(history, wanted)).toThrow(message));

  test('is not a commit that was applied with changes on top', () => {
    expect(findRevision(history, 'fade')).toBeUndefined();
    expect(noSuchRevision(history, 'fade')).toContain('only with uncommitted changes');
  });

  test('is shown with the commit that release 0.1 kept in the description', () => {
    expect(shownRevisions(history)[0]).toMatchObject({
      commit: { id: id('0123456') },
      description: history[0].description,
    });
  });
});

describe('a diff', () => {
  const update = (name, count, place) => ({
    action: 'update',
    object: { kind: 'Widget', namespace: '', name },
    notes: ['first', 'second'],
    fields: Array.from({ length: count }, (_, index) => ({
      path: `${place}.f${index}`,
      type: 'add',
      after: 'x'.repeat(200),
    })),
  });
  const changes = [
    update('a', 800, 'spec.versions[name=v1.2].schema'),
    update('b', 2, 'spec'),
    update('c', 30, 'data'),
    update('d', 700, 'spec'),
  ];
  const shown = async (detail, some = changes) =>
    (await changeLines(some, 'prune', layoutWithFlags(detail))).map(plainText);

  test('has a line for each object in a summary', async () => {
    expect(await shown('summary')).toEqual([
      '~ update  Widget a: 800 fields in spec.versions[name=v1.2].schema; first; second',
      '~ update  Widget b: spec.f0, spec.f1; first; second',
      '~ update  Widget c: 30 fields in data; first; second',
      '~ update  Widget d: 700 fields in spec; first; second',
    ]);
  });

  test('folds its longest changes, and only as many as it takes', async () => {
    const lines = await shown('folded');
    expect(lines.filter((line) => line.includes('folded'))).toEqual([
      '    … folded: 800 fields in spec.versions[name=v1.2].schema; --full shows all',
    ]);
    expect(lines.filter((line) => line === '    second')).toHaveLength(4);
    expect(await shown('folded', changes.slice(1))).toEqual(await shown('clipped', changes.slice(1)));
  });

  test('leaves nothing out in full', async () => {
    const text = (letter) => Array.from({ length: 60 }, (_, index) => `${letter}${index}\n`).join('');
    const edit = {
      ...update('e', 0),
      fields: [{ path: 'data.file', type: 'change', before: text('a'), after: text('b') }],
    };
    const lines = await shown('full', [...changes, edit]);
    expect(lines.filter((line) => line.endsWith(`"${'x'.repeat(200)}"`))).toHaveLength(1532);
    expect(lines.at(-1)).toBe('        +b59');
  });
});
