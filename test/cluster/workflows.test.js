// The workflows of this repository, and the one for users. No forge runs them here.

import { chmodSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { load } from 'js-yaml';
import { expect, inject, test } from 'vitest';
import { ROOT, TRUEUP } from '../../scripts/support/tools.js';
import { fixture, has, ok } from '../support/fixture.js';
import { configMap } from '../support/objects.js';
import { run } from '../support/process.js';

const WORKFLOWS = ['.github/workflows', 'examples/ci'].flatMap((folder) =>
  readdirSync(join(ROOT, folder)).map((name) => `${folder}/${name}`),
);
const stepsOf = (file) =>
  Object.values(load(readFileSync(join(ROOT, file), 'utf8')).jobs).flatMap(({ steps }) => steps ?? []);

test.runIf(has('actionlint', 'shellcheck'))('the workflows and their scripts pass their linters', async () => {
  const { actionlint, shellcheck } = inject('tools');
  ok(await run(actionlint, [`-shellcheck=${shellcheck}`, '-pyflakes=', ...WORKFLOWS], { cwd: ROOT }));
  ok(await run(shellcheck, ['.ci/run', 'test/image/build-on-stand-ins.sh'], { cwd: ROOT }));
});

// actionlint refuses only the expressions that it knows to be a stranger's.
test.for(WORKFLOWS)('%s puts no expression into a script', (file) => {
  expect(stepsOf(file).filter((step) => step.run?.includes('${{'))).toEqual([]);
});

test("the example's scripts plan a change, fail on an error, and keep one comment", async (context) => {
  const t = await fixture(context);
  const bin = join(t.folder, 'bin');
  mkdirSync(bin);
  symlinkSync(TRUEUP, join(bin, 'trueup'));
  const project = { apiVersion: 'trueup.dev/v1', kind: 'Project', name: 'app', components: { a: { path: 'a.yaml' } } };
  t.write({
    'trueup.yaml': { ...project, environments: { prod: { context: t.config['current-context'], namespace: t.ns } } },
    'a.yaml': configMap('a', { text: '$(exit 3) `exit 4`' }),
    // It lists the comments that EXISTING names, and prints any other call with its body.
    'bin/gh': '#!/bin/sh\nif [ "$2" = --paginate ]; then echo "$EXISTING"; else echo "$4 $5"; cat "${7#body=@}"; fi\n',
  });
  chmodSync(join(bin, 'gh'), 0o755);
  const step = (name, env) => {
    const { run: script, env: declared } = stepsOf('examples/ci/plan.yml').find((each) => each.name === name);
    const PATH = [bin, dirname(process.execPath), process.env.PATH].join(delimiter);
    const runner = { HOME: t.env.HOME, PATH, RUNNER_TEMP: t.folder };
    return run('bash', ['-eo', 'pipefail', '-c', script], { cwd: t.folder, env: { ...runner, ...declared, ...env } });
  };
  const plan = () => step('Plan', { KUBECONFIG_TEXT: JSON.stringify(t.config) });
  const comment = async (EXISTING) => ok(await step('Comment', { GH_REPO: 'team/shop', NUMBER: '7', EXISTING }));

  ok(await plan());
  expect(await comment('')).toMatch(
    /^POST repos\/team\/shop\/issues\/7\/comments\n<!-- trueup plan prod -->\n[^]*create/,
  );
  t.write({ 'a.yaml': 'kind: [' });
  expect((await plan()).code).not.toBe(0);
  expect(await comment('41')).toMatch(/^PATCH repos\/team\/shop\/issues\/comments\/41\n[^]*a\.yaml/);
});
