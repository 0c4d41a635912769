// The package as users get it: installed outside the checkout.

import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { expect, inject, test } from 'vitest';
import { ROOT } from '../../scripts/support/tools.js';
import { fixture, ok } from '../support/fixture.js';
import { exec, installedProject } from '../support/installed.js';
import { configMap } from '../support/objects.js';
import { asText, run } from '../support/process.js';

const PROGRAM = `import { apply, connect, plan, type Change } from 'trueup';
interface ConfigMap { apiVersion?: string; kind?: string; metadata?: { name?: string }; data?: Record<string, string> }
const typed: ConfigMap = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'typed' } };
const planned = await plan(await connect(), { app: 'library', namespace: 'NAMESPACE', objects: [typed, { ...typed, metadata: { name: 'literal' }, immutable: true }] });
const changes: readonly Change[] = planned.changes;
for await (const event of apply(planned)) if (event.type === 'finished') console.log(event.result.state, changes.length);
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
