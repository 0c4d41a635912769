// The package as users get it: installed outside the checkout.

import { existsSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { expect, inject, test } from 'vitest';
import { ROOT } from '../../scripts/support/tools.js';
import { fixture, has, ok } from '../support/fixture.js';
import { copySources, exec, installedProject, userEnv } from '../support/installed.js';
import { configMap } from '../support/objects.js';
import { asText, run, scratchFolder } from '../support/process.js';

const PROGRAM = `import { apply, connect, plan, type Change, type RolloutPlan } from 'trueup';
interface ConfigMap { apiVersion?: string; kind?: string; metadata?: { name?: string }; data?: Record<string, string> }
const typed: ConfigMap = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'typed' } };
const planned = await plan(await connect(), { app: 'library', namespace: 'NAMESPACE', objects: [typed, { ...typed, metadata: { name: 'literal' }, immutable: true }] });
const changes: readonly Change[] = planned.changes;
for await (const event of apply(planned)) if (event.type === 'finished') console.log(event.result.state, changes.length);
// The compiler must be able to write these types into a declaration.
export const later = async () => apply(planned);
export const shown = ({ changes, clusters }: RolloutPlan) => ({ changes, clusters });
// @ts-expect-error The client is not part of the API.
void (await connect()).client;
`;

const EXAMPLE = readFileSync(join(ROOT, 'examples/operator/website.ts'), 'utf8');
const MISTAKES = `defineController({
  name: 'mistakes',
  parent: { apiVersion: 'example.com/v1', kind: 'Other', spec: z.object({ size: z.int() }) },
  children: { jobs: { apiVersion: 'batch/v1', kind: 'Job', status: z.object({ active: z.int() }) } },
  sync({ parent, children }) {
    // @ts-expect-error The parent has no such field.
    void parent.spec.colour;
    // @ts-expect-error No such kind was declared.
    void children.pods;
    const active: number | undefined = children.jobs.one?.status?.active;
    return { children: [], status: { active } };
  },
});`;

test(
  'installed from a git URL, the command, the kubectl plugin and the library work',
  { timeout: 600_000 },
  async (context) => {
    const t = await fixture(context);
    const project = await installedProject();
    const files = {
      'website.ts': EXAMPLE + MISTAKES,
      'a.yaml': asText(configMap('a')),
      'program.ts': PROGRAM.replace('NAMESPACE', t.ns),
    };
    for (const [name, text] of Object.entries(files)) writeFileSync(join(project, name), text);
    const { version } = (await import('../../package.json')).default;

    const bin = join(project, 'node_modules', '.bin');
    const options = {
      cwd: project,
      env: { ...t.env, PATH: [bin, dirname(process.execPath), process.env.PATH].join(delimiter) },
    };
    expect(ok(await run(join(bin, 'trueup'), ['--version'], options))).toBe(`${version}\n`);
    expect(
      ok(await run(inject('tools').kubectl, ['trueup', 'apply', '-a', 'app', '-n', t.ns, '-f', 'a.yaml'], options)),
    ).toContain('1 created');
    expect(existsSync(join(project, 'node_modules/trueup/src'))).toBe(false);

    // With no types for Node, and no leave to skip ours.
    await exec(
      project,
      join(ROOT, 'node_modules/.bin/tsc'),
      '--strict',
      '--module',
      'nodenext',
      '--target',
      'es2023',
      '--declaration',
      'program.ts',
    );
    await exec(
      project,
      join(ROOT, 'node_modules/.bin/tsc'),
      ...'--strict --module nodenext --target es2023 --noEmit website.ts'.split(' '),
    );
    expect(ok(await run(join(bin, 'trueup'), ['install', 'controller', '-f', 'website.ts'], options))).toContain(
      'websites.example.com',
    );
    expect(ok(await run(process.execPath, ['program.js'], options))).toBe('succeeded 2\n');
  },
);

// npm warns of a tarball's `prepare` script, although it does not run it. So the package builds in `prepack` for a
// tarball, and in `postprepare` for a git URL, since `npm install` in the clone runs that even with no `prepare`.
test('packed from a fresh clone, it installs with no warning about scripts', { timeout: 600_000 }, async (context) => {
  const { folder } = scratchFolder(context);
  const [clone, prefix] = [join(folder, 'clone'), join(folder, 'prefix')];
  copySources(clone);
  symlinkSync(join(ROOT, 'node_modules'), join(clone, 'node_modules'));
  const tarball = (await exec(clone, 'npm', 'pack', '--silent')).trim().split('\n').at(-1);

  const install = ['install', '--global', '--prefix', prefix, '--prefer-offline', '--loglevel=warn', `./${tarball}`];
  const installed = await run('npm', install, { cwd: clone, env: userEnv() });
  expect(ok(installed)).toContain('added');
  expect(installed.all).not.toMatch(/script/i);
  expect(await exec(folder, join(prefix, 'bin/trueup'), 'render', '-f', join(ROOT, 'examples/yaml'))).toContain(
    'kind: Deployment',
  );
});

/** Uses every entry, a TypeScript source, and the parts that are loaded on demand. It must end by itself. */
const EVERY_ENTRY = `import { apply, formatPlan, openApp, savePlan, TrueupError, type RunResult } from 'trueup';
import { defineController } from 'trueup/controller';
import { saveState } from 'trueup/state';
import { startSandbox } from 'trueup/testing';
async function main(): Promise<void> {
  const app = await openApp({ app: 'NAME', namespace: 'NAMESPACE', paths: ['source.ts'] });
  const params = { name: 'NAME' };
  const planned = await app.plan({ params, saved: await savePlan(await app.plan({ params })) });
  const result: RunResult = await apply(planned);
  const sync = await app.startSync({ params });
  await sync.ready();
  await sync.stop();
  const error: unknown = await saveState(undefined as never, { name: '' }).catch((thrown: unknown) => thrown);
  console.log((await formatPlan(planned)).split('\\n')[1], result.state, error instanceof TrueupError, typeof defineController, typeof startSandbox);
  apply(planned);
}
void main();
`;
const SOURCE = `enum Colour { Teal = 'teal' }
export default ({ params }: { params: { name: string } }) =>
  ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: params.name }, data: { colour: Colour.Teal } });`;

test.for(['commonjs', 'esm-bundle', 'cjs-bundle'])(
  'a program works as %s, and one run that it does not read fails it',
  { timeout: 600_000 },
  async (name, context) => {
    const [format] = /^\w+(?=-bundle)/.exec(name) ?? [];
    context.skip(format !== undefined && !has('esbuild'), 'esbuild is not installed');
    const [t, project] = await Promise.all([fixture(context), installedProject()]);
    // The source, and a bundle, are in a folder with no node_modules.
    t.write({ 'source.ts': SOURCE });
    writeFileSync(join(project, `${name}.cts`), EVERY_ENTRY.replaceAll('NAMESPACE', t.ns).replaceAll('NAME', name));
    const program = format
      ? join(t.folder, `bundle.${format === 'esm' ? 'mjs' : 'cjs'}`)
      : join(project, `${name}.cjs`);
    const [tool, flags] = format
      ? [inject('tools').esbuild, `--bundle --platform=node --format=${format} --outfile=${program}`]
      : [join(ROOT, 'node_modules/.bin/tsc'), '--strict --module node16 --target es2023'];
    await exec(project, tool, ...flags.split(' '), `${name}.cts`);

    expect(await run(process.execPath, [program], { cwd: t.folder, env: t.env })).toMatchObject({
      stdout: `+ create  ConfigMap ${t.ns}/${name} succeeded true function function\n`,
      stderr: expect.stringMatching(/^.*\[NotApplied\].*apply\(\) was neither awaited nor read/),
      code: 1,
    });
  },
);
