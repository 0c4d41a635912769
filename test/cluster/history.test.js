// Commands that take their source from git, and what the history then tells.

import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { history } from '../../src/index.ts';
import { decoded, fixture, ok } from '../support/fixture.js';
import { colour, fleetFixture } from '../support/fleet.js';
import { canRun, repository, sshKey } from '../support/git.js';
import { configMap, deployment, secret } from '../support/objects.js';
import { eventually } from '../support/process.js';
import { startService } from '../support/service.js';

const MARKER = 'planted-marker';
const LEAK = new RegExp(`${MARKER}|${btoa(MARKER).slice(0, 16)}`);
const on = (t, command, ...args) => t.trueup([command, '-a app -n', t.ns, ...args]);
const revisionsOf = async (t) => JSON.parse(ok(await on(t, 'history -o json'))).revisions;
const annotated = (object, annotations) => ({ ...object, metadata: { ...object.metadata, annotations } });

describe.concurrent('a source in git', () => {
  test('is applied, recorded, shown, compared and rolled back to', async (context) => {
    const t = await fixture(context);
    const [repo, lib] = await Promise.all([repository(t), repository(t, 'lib')]);
    await repo.mount({ 'deploy/lib': ['../lib', await lib.commit({ 'shared.yaml': configMap('shared') })] });
    const version = (value) => ({
      'deploy/app.yaml': [
        configMap('settings', { colour: value, odd: '\x1b]0;owned\x07\u202e' }),
        secret('login', { token: `${MARKER}-${value}` }),
        annotated(secret('setup', { token: `${MARKER}-${value}` }), { 'trueup.dev/hook': 'test' }),
      ],
    });
    const git = ['--git', repo.folder, '--path deploy'];
    const first = await repo.commit(version('teal'), 'Start \x1b]0;owned\x07\u202e');
    await repo.git('tag', 'v1.0.0');
    const second = await repo.commit(version('pink'), 'Turn pink');
    expect(ok(await on(t, 'render', ...git))).toMatch(/colour: pink[^]*name: shared/);
    expect(ok(await on(t, 'apply', ...git, '--ref ^1'))).toContain(`commit ${first.slice(0, 8)} (v1.0.0)`);

    const diff = await on(t, 'diff', ...git, '-o summary --out plan.json');
    expect([diff.code, ...diff.stdout.split('\n').slice(1)]).toEqual([
      1,
      `~ update  ConfigMap ${t.ns}/settings: data.colour`,
      `~ update  Secret ${t.ns}/login: data.token`,
      'Plan: 2 to update, 1 unchanged.',
      '',
    ]);
    await repo.commit(version('red'));
    expect((await on(t, 'apply --plan plan.json', ...git, '--ref main')).stderr).toContain('the source has changed');
    ok(await on(t, 'apply --plan plan.json', '--git', repo.folder, '--as ada --as-group system:masters'));
    t.relay.reset();
    expect(ok(await on(t, 'apply', ...git, '--ref', second))).toContain('No changes');
    expect(t.relay.requests.filter(({ method }) => method !== 'GET')).toEqual([]);

    const [list, show, json, compared] = await Promise.all([
      on(t, 'history'),
      t.trueup(['history -a app -n', t.ns, 'show 1']),
      on(t, `history show ${second.slice(0, 7)} -o json`),
      on(t, 'history diff 1 2'),
    ]);
    expect(ok(list)).toMatch(new RegExp(`^2 .* ada +2 updated +${second.slice(0, 8)} +test +Turn pink$`, 'm'));
    expect(ok(show)).toMatch(
      /Subject: +Start \\u001b[^]*colour: teal[^]*token: \(hidden\)[^]*--- # hook\n[^]*name: setup/,
    );
    expect(JSON.parse(ok(json))).toMatchObject({
      kind: 'Revision',
      revision: { number: 2, user: 'ada', commit: { id: second, subject: 'Turn pink', author: 'test' } },
      objects: [{ data: { colour: 'pink' } }, { data: { token: '(hidden)' } }, { metadata: { name: 'shared' } }],
      hooks: [{ data: { token: '(hidden)' } }],
    });
    expect(compared.code).toBe(1);
    expect(compared.stdout).toMatch(/"teal" → "pink"[^]*login\n.*token: \(hidden\)\n.*setup: hook: test\n.*\(hidden\)/);
    const printed = [list, show, json, compared].map(({ all }) => all).join();
    expect(printed).not.toMatch(LEAK);
    expect(printed).not.toMatch(/[\x07\x1b\u202e]/);

    expect(ok(await on(t, 'rollback', first))).toContain('rollback to revision 1');
    expect(decoded(await t.get('Secret', 'login')).token).toBe(`${MARKER}-teal`);
    expect((await revisionsOf(t)).at(-1)).toMatchObject({ number: 3, commit: { id: first, tag: 'v1.0.0' } });
    expect(ok(await on(t, 'history diff 1'))).toContain('4 the same');
  });

  test('is as confined for a command as for a sync, and its errors name its own files', async (context) => {
    const t = await fixture(context);
    const repo = await repository(t);
    t.write({ 'outside.yaml': configMap('leaked') });
    await repo.mount({ far: ['https://other.example/lib', '1'.repeat(40)] });
    await repo.commit({
      'bad.yaml': deployment('web', { replicas: -1 }),
      'code.js': 'module.exports = []',
      'trueup.yaml': {
        apiVersion: 'trueup.dev/v1',
        kind: 'Project',
        name: 'app',
        components: { c: { path: join(t.folder, 'outside.yaml') } },
      },
    });
    for (const [command, error] of [
      ['apply -f bad.yaml', /error: bad.yaml:\d+: Deployment/],
      ['diff -f code.js', /code.js: is not loaded from a repository[^]*--allow-code/],
      ['render', /is outside the checkout/],
      ['apply --path far', /far: is a submodule at https:\/\/other.example\/lib, which is not on/],
    ]) {
      const { code, stderr } = await on(t, command, '--git', repo.folder);
      expect([code, stderr], command).toEqual([2, expect.stringMatching(error)]);
      expect(stderr).not.toContain('trueup-git-');
    }
    expect((await on(t, 'apply -f outside.yaml --signed-by keys')).stderr).toContain('--signed-by needs --git');
    expect(t.relay.writes()).toEqual([]);
  });

  test.runIf(canRun('ssh-keygen'))('is synced from signed tags, and its Pod gets the keys', async (context) => {
    const t = await fixture(context);
    const [repo, key] = await Promise.all([repository(t), sshKey(t, 'key')]);
    const release = async (tag, ...signing) => {
      const commit = await repo.commit({ 'app.yaml': configMap('a', { tag }) }, `Release ${tag}`);
      await repo.git(...signing, 'tag', signing.length > 0 ? '-sm' : '-m', tag, tag);
      return commit;
    };
    const flags = ['--git', repo.folder, '--ref ^1 --interval 200ms --signed-by', key.file];
    const good = await release('v1.0.0', ...key.signing);
    const { items } = JSON.parse(ok(await on(t, 'install sync -o json', ...flags)));
    const [{ args, volumeMounts }] = items.at(-1).spec.template.spec.containers;
    expect(items[0].data['keys-1']).toContain(readFileSync(key.file, 'utf8').split(' ')[1]);
    expect(args.filter((arg) => arg.includes('signed'))).toEqual([`--signed-by=${volumeMounts[1].mountPath}/keys-1`]);

    const sync = await startService(context, t, ['sync -a app -n', t.ns, ...flags]);
    await sync.ready();
    const unsigned = await release('v1.1.0');
    await sync.logged('source refused', { commit: unsigned, enforced: good, problems: /the tag v1.1.0 is not signed/ });
    await release('v1.2.0', ...key.signing);
    const subjects = async () =>
      (await history(t.cluster, { app: 'app', namespace: t.ns })).map(({ commit }) => commit.subject);
    await eventually(async () => (await subjects()).length > 1);
    expect(await subjects()).toEqual(['Release v1.0.0', 'Release v1.2.0']);
  });
});

describe.concurrent('a local source', () => {
  test('records its commit and who ran it, and asks neither if nothing changes', async (context) => {
    const t = await fixture(context);
    const repo = await repository(t);
    const id = await repo.commit({ 'app.yaml': configMap('a') });
    const file = join(repo.folder, 'app.yaml');
    ok(await t.apply(file));

    t.relay.reset();
    const trace = join(t.folder, 'trace');
    ok(await t.trueup(['apply -o json -a app -n', t.ns, '-f', file], { env: { GIT_TRACE: trace } }));
    expect([existsSync(trace), t.relay.requests.filter(({ method }) => method !== 'GET')]).toEqual([false, []]);

    t.write({ 'repository/app.yaml': configMap('a', { colour: 'pink' }) });
    t.relay.intercept = ({ path }, faults) => path.includes('selfsubjectreviews') && faults.status(403);
    ok(await t.trueup(['apply -a app -n', t.ns, '-f', file], { env: { GIT_TRACE: trace } }));
    expect(existsSync(trace)).toBe(true);
    expect((await revisionsOf(t)).map(({ commit, user }) => [commit.id, commit.dirty, user])).toEqual([
      [id, undefined, expect.any(String)],
      [id, true, undefined],
    ]);
    expect(ok(await on(t, `rollback ${id} --dry-run`))).toContain('rollback to revision 1');
  });

  test('names one release of a fleet by its commit, even where that changed nothing', async (context) => {
    const f = await fleetFixture(context);
    const repo = await repository(f.t, '.');
    const release = async (value, inC) => {
      const overrides = [{ clusters: ['c'], resources: [{ name: 'settings' }], merge: { data: { colour: inC } } }];
      f.declare([configMap('settings', { colour: value })], { overrides });
      const commit = await repo.commit({});
      ok(await f.run('apply'));
      return commit;
    };
    const [first, second] = [
      await release('teal', 'teal'),
      await release('teal', 'red'),
      await release('pink', 'blue'),
    ];
    const compared = await f.json(`history diff ${first} ${second}`);
    expect(compared.clusters.map(({ to, hasChanges }) => [to.number, hasChanges])).toEqual([
      [1, false],
      [1, false],
      [2, true],
    ]);
    expect(
      ok(await f.run('history show', second))
        .match(/^In \w|colour: \w+/gm)
        .join(),
    ).toBe('In a,colour: teal,In b,colour: teal,In c,colour: red');
    expect((await f.run('history show 2')).stderr).toContain('is not the same release everywhere');
    ok(await f.run('rollback', second));
    expect(await f.across('ConfigMap', 'settings', colour)).toEqual(['teal', 'teal', 'red']);
  });
});
