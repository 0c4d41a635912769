import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { describe, expect, test } from 'vitest';
import { TRUEUP } from '../../scripts/support/tools.js';
import { fixture, ok } from '../support/fixture.js';
import { configMap, crd, widget } from '../support/objects.js';
import { asText, eventually, run, scratchFolder } from '../support/process.js';

const ESCAPE = '\x1b]0;owned\x07\x9b2J\u202e';
const EXECUTED = /[\x07\x1b\x9b\u202e]/;
const hasScript = spawnSync('script', ['--version']).stdout?.includes('util-linux');

describe.concurrent('the command line', () => {
  test('reads standard input, files and folders together', async (context) => {
    const t = await fixture(context);
    t.write({
      'one.json': configMap('one'),
      'more/deep/two.YML': configMap('two'),
      'more/values.yaml': 'replicas: 3\n',
    });
    const result = await t.trueup(`apply -a app -n ${t.ns} -f one.json -f more -f -`, {
      input: asText(configMap('three')),
    });
    expect([ok(result), result.stderr]).toEqual([
      expect.stringContaining('3 created'),
      expect.stringContaining('more/values.yaml: skipped'),
    ]);
  });

  test('-o json prints one versioned document, on failure too, with large integers exact', async (context) => {
    const t = await fixture(context);
    const source = (size) => [crd(t.group), widget(t.group, 'w', { size })];
    expect(JSON.parse(ok(await t.apply(source(2n ** 53n), '-o json')))).toMatchObject({
      apiVersion: 'trueup.dev/v1',
      kind: 'Result',
      context: 'sandbox',
      app: 'app',
      state: 'succeeded',
      errors: [],
    });
    expect((await t.diff(source(2n ** 53n + 1n), '-o json')).stdout).toMatch(
      /"before": 9007199254740992,\s+"after": 9007199254740993/,
    );
    expect((await t.diff(source(2n ** 53n + 1n))).stdout).toContain('9007199254740992 → 9007199254740993');
    expect(JSON.parse((await t.diff('absent.yaml', '-o json')).stdout)).toMatchObject({
      kind: 'Plan',
      errors: [{ file: 'absent.yaml', message: 'no such file or folder' }],
    });
  });

  test('keys such as __proto__ are just keys', async (context) => {
    const t = await fixture(context);
    const source = (value) => [configMap('odd', JSON.parse(`{"__proto__":"${value}","constructor":"${value}"}`))];
    await t.converge(source('a'));
    expect(
      (await t.converge(source('b'))).details['ConfigMap/odd'].fields.map(({ path, before }) => [path, before]),
    ).toEqual([
      ['data.__proto__', 'a'],
      ['data.constructor', 'a'],
    ]);
    expect(Object.entries((await t.get('ConfigMap', 'odd')).data)).toEqual([
      ['__proto__', 'b'],
      ['constructor', 'b'],
    ]);
  });

  test('escapes from a manifest, a file name or the server are shown, not executed', async (context) => {
    const t = await fixture(context);
    ok(await t.apply([configMap('a', { short: 'x', long: 'x\ny' })]));
    const source = [configMap('a', { short: ESCAPE, long: `x\n${ESCAPE}` })];
    const printed = [
      await t.diff(source),
      await t.diff(source, '-o json'),
      await t.diff(`${ESCAPE}.yaml`),
      await t.trueup(`--${ESCAPE}`),
      await t.trueup('render -f -', { input: asText(source).replaceAll('\u202e', '') }),
    ];
    t.relay.intercept = (_, { status }) => status(403, { message: ESCAPE });
    for (const { all } of [...printed, await t.status()])
      expect([all.includes('owned'), all]).toEqual([true, expect.not.stringMatching(EXECUTED)]);
  });

  test('colours only where they are wanted', async (context) => {
    const t = await fixture(context);
    t.write({ 'a.yaml': configMap('a') });
    const coloured = async (env) =>
      (await t.trueup(`diff -a app -n ${t.ns} -f a.yaml`, { env })).stdout.includes('\x1b[32m+ create');
    expect([
      await coloured({}),
      await coloured({ FORCE_COLOR: '1' }),
      await coloured({ FORCE_COLOR: '1', NO_COLOR: '1' }),
    ]).toEqual([false, true, false]);
  });

  test.for([
    [['apply', '-a', 'app', '-f', 'a.yaml', '--context', ''], 'It is empty'],
    ['apply -a app -f a.yaml --context nowhere', 'the context "nowhere" does not exist'],
    ['apply -a App_1 -f a.yaml', 'is not a valid name for an app'],
    ['apply -a app -f a.yaml --timeout soon', 'must be a duration'],
    ['apply -a app -f a.yaml --concurrency 0', 'at least 1'],
    ['apply -a app a.yaml -f a.yaml', 'too many arguments'],
    ['delete -a app --dryrun', 'Did you mean --dry-run?'],
  ])('refuses %j', async ([args, message], context) => {
    const t = await fixture(context);
    t.write({ 'a.yaml': configMap('a') });
    const { code, stderr } = await t.trueup(args);
    expect([code, stderr, t.relay.writes()]).toEqual([2, expect.stringContaining(message), []]);
  });

  test('goes on applying when its reader leaves', async (context) => {
    const t = await fixture(context);
    t.options.ownProcess = true;
    const running = t.apply([configMap('a')]);
    running.child.stdout.destroy();
    running.child.stderr.destroy();
    expect([(await running).code, (await t.get('ConfigMap', 'a')).metadata.name]).toEqual([0, 'a']);
  });

  describe('a result that cannot be written', () => {
    const large = configMap('a', { text: 'x'.repeat(900_000) });
    const inShell = async (context, script) => {
      const t = await fixture(context);
      t.write({ 'a.yaml': large });
      const definition = `trueup() { '${process.execPath}' '${TRUEUP}' "$@"; }; set -o pipefail`;
      return run('bash', ['-c', `${definition}; ${script}`], { cwd: t.folder, env: { ...t.env, NS: t.ns } });
    };

    test.runIf(process.platform === 'linux').for([
      ['trueup render -f a.yaml > /dev/full', /^error: standard output cannot be written: ENOSPC/],
      ['trueup --version > /dev/full', /^error: standard output cannot be written/],
      ['ulimit -f 8; trueup render -f a.yaml > out', /^error: standard output cannot be written: EFBIG/],
      ['trueup apply -a app -n $NS -f a.yaml -o json > /dev/full', /cannot be written.*\n.*command succeeded/],
      ['ulimit -f 0; trueup diff -a app -n $NS -f a.yaml --out plan', /plan: cannot be written: EFBIG/],
      ['trueup render -f a.yaml | head -c 1', /^$/],
    ])('is an error: %s', async ([script, stderr], context) => {
      expect(await inShell(context, script)).toMatchObject({ code: 2, stderr: expect.stringMatching(stderr) });
    });

    test('is not mistaken for one that goes to a named pipe', async (context) => {
      const script =
        'mkfifo plan; cat plan >&2 & trueup diff -a app -n $NS -f a.yaml --out plan; test -p plan || kill $!';
      expect((await inShell(context, script)).stderr).toContain('"apiVersion"');
    });

    test('does not hold up a signal', async (context) => {
      const { folder, write } = scratchFolder(context);
      write({ 'a.yaml': large });
      const child = spawn(process.execPath, [TRUEUP, 'render', '-f', 'a.yaml', '--offline'], {
        cwd: folder,
        env: { HOME: folder },
      });
      await once(child.stdout, 'readable');
      child.stdout.on('readable', () => {});
      child.kill('SIGTERM');
      expect(await once(child, 'exit')).toEqual([2, null]);
    });
  });

  test('a signal ends a module that waits for a program', async (context) => {
    const { folder, write } = scratchFolder(context);
    // The program ends with this test's end of the pipe.
    write({
      'a.mjs': "import { execSync } from 'node:child_process';\nexecSync('echo started; cat', { stdio: 'inherit' });",
    });
    const child = spawn(process.execPath, [TRUEUP, 'render', '-f', 'a.mjs', '--offline'], {
      cwd: folder,
      env: { HOME: folder, PATH: process.env.PATH },
    });
    context.onTestFinished(() => void child.stdin.destroy());
    await once(child.stdout, 'readable');
    child.kill('SIGTERM');
    expect(await once(child, 'exit')).toEqual([null, 'SIGTERM']);
  });

  test.runIf(hasScript || process.env.CI)('on a terminal, a credential plugin can ask for a login', async (context) => {
    const t = await fixture(context);
    const apiVersion = 'client.authentication.k8s.io/v1';
    const credential = JSON.stringify({ apiVersion, kind: 'ExecCredential', status: { token: '%s' } });
    const args = ['-c', `echo Token: > /dev/tty; read token; printf '${credential}' "$token"`];
    const [{ user }] = t.config.users;
    t.config.users[0].user = { exec: { apiVersion, command: 'sh', args, interactiveMode: 'Always' } };
    t.write({ '.kubeconfig': t.config });
    const command = `'${process.execPath}' '${TRUEUP}' list -n ${t.ns}`;
    const running = run('script', ['-qec', command, '/dev/null'], { env: t.env, input: null });
    await eventually(() => running.output().includes('Token:'));
    running.child.stdin.write(`${user.token}\n`);
    ok(await running);
  });

  test.runIf(hasScript || process.env.CI).for(['-f a.yaml', '-f - < a.yaml'])(
    'on a terminal, asks before deleting (%s)',
    async (source, context) => {
      const t = await fixture(context);
      t.write({ 'a.yaml': configMap('a') });
      const onTerminal = async (answer, flags = '') => {
        const command = `'${process.execPath}' '${TRUEUP}' apply -a app -n ${t.ns} ${flags} ${source}`;
        const running = run('script', ['-qec', command, '/dev/null'], {
          cwd: t.folder,
          env: { ...t.env, TERM: 'xterm' },
          input: null,
        });
        if (answer) await eventually(() => running.output().includes('This will delete 1 object. Go on?'));
        if (answer) running.child.stdin.write(`${answer}\n`);
        return [(await running).code, await t.get('ConfigMap', 'b')];
      };
      ok(await t.apply([configMap('a'), configMap('b')]));
      expect(await onTerminal('n')).toEqual([2, expect.anything()]);
      expect(await onTerminal('y')).toEqual([0, undefined]);
      ok(await t.apply([configMap('a'), configMap('b')]));
      expect(await onTerminal(undefined, '--yes')).toEqual([0, undefined]);
    },
  );

  test.runIf(hasScript || process.env.CI)(
    'on a terminal, folds a long diff unless all is asked for',
    async (context) => {
      const t = await fixture(context);
      const keys = Object.fromEntries(Array.from({ length: 100 }, (_, index) => [`key-${index}`, 'x']));
      ok(await t.apply(['a', 'b'].map((name) => configMap(name, {}))));
      t.write({ 'app.yaml': ['a', 'b'].map((name) => configMap(name, keys)) });
      const diff = `'${process.execPath}' '${TRUEUP}' diff -a app -n ${t.ns} -f app.yaml`;
      const options = { cwd: t.folder, env: { ...t.env, TERM: 'xterm', NO_COLOR: '1' } };
      const { stdout } = await run('script', ['-qc', `${diff}; ${diff} --full`, '/dev/null'], options);
      const [folded, full] = stdout.split('Plan: 2 to update');
      expect(folded).toContain('… folded: 100 fields in data; --full shows all');
      expect(full.match(/\+ data.*key-/g)).toHaveLength(200);
    },
  );
});
