import { randomBytes } from 'node:crypto';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { describe, expect, inject, test } from 'vitest';
import { decoded, has, ok } from '../support/fixture.js';
import { killAtWrite } from '../support/kill.js';
import { configMap, secret, widget } from '../support/objects.js';
import { eventually, run } from '../support/process.js';
import { samplePath } from '../support/samples.js';
import { atRest, costly, startService } from '../support/service.js';
import { ownedBy, PAUSE, refersTo, stateFixture } from '../support/state.js';

const MARKER = new RegExp(`planted-marker|${btoa('planted-mark')}`);
const login = (password = 'planted-marker', name = 'login') => secret(name, { password });
const bulky = (name, bytes) => ({ ...secret(name), data: { blob: randomBytes(bytes).toString('base64') } });
const names = async (s, ...args) => Object.keys(await s.saved(...args)).sort();

describe.concurrent('a checkpoint', () => {
  test('holds objects whole, and is restored paused, in order, with new owners, to another namespace', async (context) => {
    const s = await stateFixture(context);
    const { t } = s;
    await s.put({ ...login(), type: 'example.com/login', immutable: true });
    await s.put(login('unrelated', 'unrelated'));
    const conditions = [{ type: 'Ready', status: 'True', observedGeneration: 1 }];
    const away = { resourceRef: { apiVersion: 'v1', kind: 'Secret', name: 'unrelated', namespace: 'default' } };
    const a = await s.widget(
      'a',
      { id: 7, observedGeneration: 1, conditions, ...refersTo('login') },
      { finalizers: ['example.com/clean-up'] },
    );
    await s.widget('b', { id: 8, resources: [...refersTo('login').resources, away] }, ownedBy(a));
    await s.put({
      ...configMap('notes', {}, { ...ownedBy(a), labels: { owner: a.metadata.uid } }),
      binaryData: { raw: 'AAEC' },
    });

    const saved = await s.save(s.policy({ pause: PAUSE }));
    expect([ok(saved), saved.stderr]).toEqual([
      expect.stringContaining('4 objects'),
      expect.stringContaining('in another namespace'),
    ]);
    t.relay.reset();
    expect(ok(await s.save('--policy policy.yaml'))).toContain('No changes');
    const plan = ok(await s.state('restore', '-n', s.other, '--dry-run'));
    expect([plan.match(/^\+ create/gm).length, t.relay.writes()]).toEqual([5, []]);

    const restored = await s.state('restore', '-n', s.other);
    ok(restored);
    const writes = t.relay
      .writes()
      .map(
        ({ method, path, body }) => `${method} ${path.replace(/\?.*|.*\/namespaces\/[^/]+\//g, '')} ${body.toString()}`,
      );
    const [first, last] = [
      (pattern) => writes.findIndex((write) => pattern.test(write)),
      (pattern) => writes.findLastIndex((write) => pattern.test(write)),
    ];
    expect(first(/^POST secrets/)).toBeLessThan(first(/^POST widgets/));
    expect(
      writes.filter((write) => write.startsWith('POST widgets') && !write.includes('"example.com/paused":"true"')),
    ).toEqual([]);
    expect(last(/\/status |^POST|ownerReferences/)).toBeLessThan(first(/paused":null/));

    const there = (kind, name) => t.get(kind, name, s.other);
    const [newA, newB, notes] = await Promise.all([
      there(s.kind, 'a'),
      there(s.kind, 'b'),
      there('ConfigMap', 'notes'),
    ]);
    expect(newA.status).toEqual({ id: 7, conditions: [{ type: 'Ready', status: 'True' }], ...refersTo('login') });
    expect([Object.keys(newA.metadata.annotations), newA.metadata.finalizers]).toEqual([
      ['trueup.dev/restored-from'],
      ['example.com/clean-up'],
    ]);
    expect(newB.metadata).toMatchObject(ownedBy(newA));
    expect(notes).toMatchObject({
      binaryData: { raw: 'AAEC' },
      metadata: { ...ownedBy(newA), labels: { owner: newA.metadata.uid } },
    });
    expect(await there('Secret', 'login')).toMatchObject({
      type: 'example.com/login',
      immutable: true,
      data: { password: btoa('planted-marker') },
    });
    t.relay.reset();
    ok(await s.state('restore', '-n', s.other));
    ok(await s.state('diff', '-n', s.other));
    expect(t.relay.writes()).toEqual([]);

    await t.kubectl('delete secret login');
    await s.put(login('planted-marker-2'));
    await s.widget('a', { id: 9, ...refersTo('login') });
    const [diff, ...views] = await Promise.all([
      s.state('diff'),
      s.state('diff', '-o json'),
      s.state('show'),
      s.state('show', '-o json'),
      s.state('restore'),
    ]);
    expect([diff.code, diff.stdout]).toEqual([
      1,
      expect.stringMatching(/data.password: \(hidden\)[^]*status.id: 7 → 9/),
    ]);
    expect([diff, restored, ...views].map(({ all }) => all).join()).not.toMatch(MARKER);
  });

  test('is refused before any write if it is incomplete or damaged, or does not fit the cluster', async (context) => {
    const s = await stateFixture(context);
    const { t } = s;
    const refused = async (message, ...args) => {
      t.relay.reset();
      const { code, stderr } = await s.state('restore', ...args);
      expect([code, stderr, t.relay.writes()]).toEqual([2, expect.stringContaining(message), []]);
    };
    await Promise.all([s.put(login()), s.widget('a', { id: 1, ...refersTo('login') })]);
    ok(await s.save());
    await t.kubectl('delete secret login');
    const incomplete = await s.save();
    expect([incomplete.code, incomplete.stderr, await names(s)]).toEqual([
      1,
      expect.stringContaining('its last copy is kept'),
      ['a', 'login'],
    ]);
    await refused('the checkpoint is incomplete');
    await s.widget('a', { id: 2 });
    await refused('exists, and differs in status.id', '--revision 1');
    expect((await s.state('restore', '-n', s.other, '--allow-incomplete')).stderr).toContain('has no pause');
    expect(decoded(await t.get('Secret', 'login', s.other)).password).toBe('planted-marker');

    await t.kubectl(`delete crd widgets.${t.group}`);
    await eventually(async () =>
      (await s.state('restore', '--revision 1 --dry-run')).stderr.includes('does not serve'),
    );
    const piece = (await t.list('Secret', s.store)).find(
      ({ data }) => data.part && gunzipSync(Buffer.from(data.part, 'base64')).includes('"password"'),
    );
    await t.kubectl('replace --force -n', s.store, '-f -', {
      ...piece,
      metadata: { name: piece.metadata.name },
      data: { part: gzipSync('{}\n').toString('base64') },
    });
    await refused('the checkpoint is damaged', '--revision 1');
    await refused('the checkpoint is damaged', '--allow-incomplete');
  });

  test('is split in a store, which keeps the last few, and loses nothing to two writers or a kill', async (context) => {
    const s = await stateFixture(context);
    const { t } = s;
    const blobs = ['x', 'y', 'z'];
    await Promise.all([
      ...blobs.map((name) => s.put(bulky(name, 1_000_000))),
      s.widget('a', refersTo(...blobs)),
      s.put(configMap('plain', {}, { labels: { keep: 'yes' } })),
    ]);
    t.write({
      'maps.yaml': {
        apiVersion: 'trueup.dev/v1',
        kind: 'StatePolicy',
        kinds: [{ kind: 'configmaps', selector: { matchLabels: { keep: 'yes' } } }],
      },
    });
    // The second writer commits between the first one's pieces and its head.
    let rival;
    t.relay.intercept = async ({ isWrite, body }) =>
      void (isWrite && body.includes('"head"') && !rival && (await (rival = s.save('--policy maps.yaml'))));
    ok(await s.save());
    ok(await rival);
    expect(await names(s)).toEqual(['a', 'plain', ...blobs]);

    await s.widget('a', { id: 1, ...refersTo(...blobs) });
    expect(await killAtWrite(t, 2, true, () => s.save())).toBe(true);
    expect((await s.saved()).a.status.id).toBeUndefined();
    for (const id of [1, 2, 3, 4, 5]) {
      await s.widget('a', { id, ...refersTo('x') });
      expect(JSON.parse(ok(await s.save('-o json'))).bytesWritten).toBeLessThan(10_000);
    }
    const { checkpoints } = JSON.parse(ok(await t.trueup(['state list -o json', ...s.inStore])));
    expect(checkpoints.map(({ revision }) => revision)).toEqual([3, 4, 5, 6, 7]);
    expect((await t.list('Secret', s.store)).filter(({ data }) => data.part?.length > 1e6)).toHaveLength(1);
    ok(await s.state('restore', '-n', s.other));
    expect((await t.get('Secret', 'x', s.other)).data).toEqual((await t.get('Secret', 'x')).data);
  });

  test.runIf(has('age-keygen'))('is encrypted so that age reads it, and is plain only on request', async (context) => {
    const s = await stateFixture(context);
    const { t } = s;
    const keygen = (...args) => run(inject('tools')['age-keygen'], args, { cwd: t.folder });
    await Promise.all([
      keygen('-o', 'key.txt'),
      keygen('-o', 'wrong.txt'),
      s.put(login()),
      s.widget('a', refersTo('login')),
    ]);
    const recipient = ok(await keygen('-y', 'key.txt')).trim();
    expect((await s.save('--file cp.age')).stderr).toContain('must be encrypted');
    expect((await s.save('--file key.txt --plaintext')).stderr).toContain('is not a checkpoint');
    ok(await s.save('--file cp.age --recipient', recipient));
    ok(await s.save('--file cp.age --recipient', recipient));
    ok(
      await run(join(dirname(inject('tools')['age-keygen']), 'age'), ['-d', '-i', 'key.txt', '-o', 'cp.gz', 'cp.age'], {
        cwd: t.folder,
      }),
    );
    expect([
      statSync(join(t.folder, 'cp.age')).mode & 0o777,
      gunzipSync(readFileSync(join(t.folder, 'cp.gz'))).toString(),
    ]).toEqual([0o600, expect.stringMatching(MARKER)]);
    expect((await s.state('show', '--file cp.age --identity wrong.txt')).stderr).toContain(
      'not encrypted to that identity',
    );
    ok(await s.state('restore', '--file cp.age --identity key.txt -n', s.other));
    writeFileSync(
      join(t.folder, 'cp.gz'),
      gzipSync(
        gunzipSync(readFileSync(join(t.folder, 'cp.gz')))
          .toString()
          .replace('login', 'nigol'),
      ),
    );
    expect((await s.state('show', '--file cp.gz')).stderr).toContain('its checksum is wrong');

    ok(await s.save('--recipient', recipient));
    expect(
      (await t.list('Secret', s.store)).flatMap(({ data }) => (data.part ? atob(data.part).slice(0, 3) : [])),
    ).toEqual(['age', 'age']);
    expect((await s.save()).stderr).toContain('this one would not be');
    expect(ok(await s.save('--identity key.txt --recipient', recipient))).toContain('No changes');
    await t.kubectl('delete secret login');
    expect((await s.save('--recipient', recipient)).stderr).toContain('pass --identity');
  });

  test.for([
    [1, ['settings']],
    [2, ['reader', 'settings']],
  ])('of format %i opens, in a store and in a file, and a newer one is refused', async ([format, saved], context) => {
    const s = await stateFixture(context);
    const sample = (name) => samplePath(context, name);
    await s.t.kubectl('create namespace', s.store);
    await s.t.kubectl('create -n', s.store, '-f', sample(`checkpoint-store-v${format}.json`));
    expect([await names(s), await names(s, '--file', sample(`checkpoint-v${format}.gz`))]).toEqual([saved, saved]);
    writeFileSync(join(s.t.folder, 'newer.gz'), gzipSync('{"format":3}\n'));
    await s.widget('a');
    expect((await s.save('--file newer.gz --plaintext --start-over')).stderr).toContain(
      'newer than this release of trueup can read',
    );
  });
});

describe.concurrent('state watch', () => {
  test('follows what is referred to, keeps what is in transit, and writes nothing at rest', async (context) => {
    const s = await stateFixture(context);
    const { t } = s;
    await Promise.all([
      s.put(login()),
      s.widget('a', { id: 1, ...refersTo('login') }),
      s.widget('b', { id: 2, ...refersTo('login') }),
      s.widget('c', { id: 3 }),
    ]);
    const watch = await startService(context, t, ['state watch cp -n', t.ns, '--kind', s.kind, ...s.inStore]);
    const after = async (change) => {
      watch.mark();
      await change();
      return watch.logged('saved');
    };
    await watch.ready();
    await atRest(t.relay, 500);
    await s.put(login('other', 'unrelated'));
    await atRest(t.relay, 0);
    await after(() => s.put(login('planted-marker-2')));
    expect(costly(t.relay).filter((request) => !request.startsWith('GET'))).toHaveLength(3);
    ok(await s.state('diff'));

    await after(() => s.patch('c', { metadata: { annotations: { 'trueup.dev/moving': 'elsewhere' } } }));
    await after(() => t.kubectl('delete', s.kind, 'a c'));
    expect(await names(s)).toEqual(['b', 'c', 'login']);
    await after(() => t.kubectl('delete secret login'));
    expect([(await watch.probe('/readyz')).text, await names(s)]).toEqual([
      expect.stringContaining('incomplete'),
      ['b', 'c', 'login'],
    ]);
    await after(() => s.widget('b', { id: 2 }));
    expect(await names(s)).toEqual(['b', 'c']);
    await watch.stop();
    expect(watch.output()).not.toMatch(MARKER);
  });

  test('never erases a checkpoint for a source that is emptied, away, or built anew', async (context) => {
    const s = await stateFixture(context);
    const { t } = s;
    const all = [...'abcde'];
    await Promise.all(all.map((name) => s.widget(name, { id: name })));
    const watch = await startService(context, t, ['state watch cp -n', t.ns, '--kind', s.kind, ...s.inStore]);
    await watch.ready();
    // All at once, since the watch saves what is left a second after the last deletion.
    const [resource, widgets] = [await t.resourceOf(s.kind), await t.list(s.kind)];
    await Promise.all(widgets.map(({ metadata }) => t.client.delete(resource, metadata)));
    await watch.logged('not saved, and will be tried again', { problems: /none of the objects/ });
    await Promise.all(all.map((name) => s.put(widget(t.group, name, { size: 2 }))));
    await watch.ready();
    expect(Object.values(await s.saved()).map(({ status }) => status.id)).toEqual(all);
    await watch.stop();

    t.relay.intercept = ({ path }, faults) => path.includes('/widgets') && faults.status(403);
    expect((await s.save()).code).toBe(2);
    t.relay.intercept = undefined;
    await t.kubectl('create namespace', s.other);
    await s.put({ ...widget(t.group, 'a'), status: { id: 'fresh' } }, s.other);
    expect((await s.save('-n', s.other)).stderr).toContain('--start-over');
    expect(await names(s)).toEqual(all);
    ok(await s.save('-n', s.other, '--start-over'));
    expect(await names(s)).toEqual(['a']);
  });
});
